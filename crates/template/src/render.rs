//! Replaces the tags in a text, or in all the texts of a JSON value.

use serde_json::Value;

use super::error::{Error, Evaluated, RawError};
use super::expr::Evaluator;
use super::limits::{EvaluationLimit, MAX_VALUE};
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
        let mut output = Rendered::default();
        let mut done = 0;
        for Tag { range, body } in tags(text) {
            self.copy(&text[done..range.start], &mut output)?;
            done = range.end;
            output.text.push_str(self.value(body)?.as_deref().unwrap_or(&text[range]));
        }
        self.copy(&text[done..], &mut output)?;
        Ok(output.text)
    }

    /// Copies what stands between tags, which may open or close a name of Argo's that is written around
    /// them: `{{workflow.parameters.{{item}}}}`. Its braces come from the manifest, so a value can choose
    /// a variable there, but never start a tag.
    fn copy(&mut self, mut between: &str, output: &mut Rendered) -> Result<(), Error> {
        if let Some(open) = output.open
            && let Some((tail, rest)) = between.split_once("}}")
        {
            let name = output.text.split_off(open) + tail;
            output.text.extend(self.value(TagBody::Variable(name[2..].trim()))?);
            (output.open, between) = (None, rest);
        }
        if let Some(at) = between.rfind("{{") {
            output.open = is_argo_variable(between[at + 2..].trim_start()).then_some(output.text.len() + at);
        }
        output.text.push_str(between);
        Ok(())
    }

    /// `None` leaves the tag as it is.
    fn value(&mut self, body: TagBody) -> Result<Option<String>, Error> {
        let (source, found) = match body {
            TagBody::Expression(expression) => (expression, self.evaluator.tag_text(expression)),
            TagBody::Variable(name) => (name, self.variable(name)),
        };
        match found {
            Ok(text) => {
                self.inserted += text.len();
                EvaluationLimit::Value
                    .unless(self.inserted <= MAX_VALUE)
                    .map_err(|error| error.about(source))?;
                Ok(Some(text))
            }
            Err(RawError::Unresolved(name)) if !is_argo_variable(&name) => Ok(None),
            Err(error) => Err(error.about(source)),
        }
    }

    fn variable(&self, name: &str) -> Evaluated<String> {
        match self.context.variables.get(name) {
            Some(Value::String(text)) => Ok(text),
            Some(Value::Null) => Err(RawError::Absent(name.into())),
            Some(other) => Ok(go_json(&other)),
            None => Err(RawError::Unresolved(name.into())),
        }
    }
}

#[derive(Default)]
struct Rendered {
    text: String,
    /// Where in `text` a tag around other tags began.
    open: Option<usize>,
}
