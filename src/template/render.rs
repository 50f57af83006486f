//! Replaces the tags in a text, or in all the texts of a JSON value.

use serde_json::Value;

use super::error::{Error, Fault, Outcome};
use super::expr::Evaluator;
use super::limits::{Limit, MAX_VALUE};
use super::{Context, Tag, TagBody, go_json, is_argo_variable, tags};

/// Replaces tags once: what replaces a tag is never scanned. A tag of Argo's with no value is
/// [`Error::Unresolved`]; any other is replaced if it is known, and otherwise left as it is.
pub fn render(text: &str, context: Context) -> Result<String, Error> {
    Renderer::new(context).text(text)
}

/// Does as [`render`] for every string and every key inside `value`, under one set of limits. After an
/// error, `value` is partly rendered.
pub fn render_json(value: &mut Value, context: Context) -> Result<(), Error> {
    let mut renderer = Renderer::new(context);
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) if text.contains("{{") => *text = renderer.text(text)?,
            Value::Array(items) => pending.extend(items.iter_mut().rev()),
            Value::Object(fields) => {
                let tagged: Vec<String> = fields.keys().filter(|key| key.contains("{{")).cloned().collect();
                let moved: Vec<_> = tagged.iter().filter_map(|key| fields.remove_entry(key)).collect();
                for (key, field) in moved {
                    fields.insert(renderer.text(&key)?, field);
                }
                pending.extend(fields.values_mut().rev());
            }
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }
    Ok(())
}

struct Renderer<'a> {
    context: Context<'a>,
    evaluator: Evaluator<'a>,
    inserted: usize,
}

impl<'a> Renderer<'a> {
    fn new(context: Context<'a>) -> Self {
        Self { context, evaluator: Evaluator::new(context), inserted: 0 }
    }

    fn text(&mut self, text: &str) -> Result<String, Error> {
        let mut output = String::with_capacity(text.len());
        let mut done = 0;
        let mut tags = tags(text).peekable();
        while let Some(Tag { mut range, body }) = tags.next() {
            let (TagBody::Variable(source) | TagBody::Expression(source)) = body;
            let about = |fault: Fault| fault.about(source);
            let mut value = self.value(body).map_err(about)?;

            let next = tags.peek().map_or(text.len(), |tag| tag.range.start);
            if let Some(inner) = &value
                && let Some((head, tail)) = enclosing(&text[done..range.start], &text[range.end..next])
            {
                let name = format!("{head}{inner}{tail}");
                value = self.value(TagBody::Variable(name.trim())).map_err(about)?;
                range = range.start - head.len() - 2..range.end + tail.len() + 2;
            }

            output.push_str(&text[done..range.start]);
            done = range.end;
            output.push_str(value.as_deref().unwrap_or(&text[range]));
        }
        output.push_str(&text[done..]);
        Ok(output)
    }

    /// `None` leaves the tag as it is.
    fn value(&mut self, body: TagBody) -> Outcome<Option<String>> {
        let found = match body {
            TagBody::Expression(expression) => self.evaluator.tag_text(expression),
            TagBody::Variable(name) => match self.context.variables.get(name) {
                Some(Value::String(text)) => Ok(text),
                Some(Value::Null) => Err(Fault::Absent(name.into())),
                Some(other) => Ok(go_json(&other)),
                None => Err(Fault::Unresolved(name.into())),
            },
        };
        match found {
            Ok(text) => {
                self.inserted += text.len();
                Limit::Value.unless(self.inserted <= MAX_VALUE)?;
                Ok(Some(text))
            }
            Err(Fault::Unresolved(name)) if !is_argo_variable(&name) => Ok(None),
            Err(fault) => Err(fault),
        }
    }
}

/// The two ends of a name of Argo's that is written around a tag, as in `{{workflow.parameters.{{item}}}}`.
/// Both come from the manifest, so a value can choose a variable there but never start an expression.
fn enclosing<'t>(before: &'t str, after: &'t str) -> Option<(&'t str, &'t str)> {
    let (_, head) = before.rsplit_once("{{")?;
    let (tail, _) = after.split_once("}}")?;
    is_argo_variable(head.trim_start()).then_some((head, tail))
}
