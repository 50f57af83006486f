//! What a WorkflowEventBinding makes of an event. No I/O.

use std::collections::BTreeMap;

use podreeve_engine::edit;
use podreeve_model::manifest::Kind;
use podreeve_template::{Context, Variables, evaluate, evaluate_bool};
use serde::Deserialize;
use serde_json::{Value, json};

/// What a binding's expressions can read.
pub struct Event(Value);

#[derive(Deserialize)]
pub struct Binding {
    event: Selection,
    submit: Option<Submit>,
}

#[derive(Deserialize)]
struct Selection {
    selector: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Submit {
    workflow_template_ref: TemplateRef,
    #[serde(default)]
    metadata: MetadataExpressions,
    #[serde(default)]
    arguments: Arguments,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TemplateRef {
    name: String,
    #[serde(default)]
    cluster_scope: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MetadataExpressions {
    name: String,
    generate_name: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    parameters: Vec<Parameter>,
    artifacts: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parameter {
    name: String,
    value: Option<Value>,
    value_from: Option<ValueFrom>,
}

#[derive(Deserialize)]
struct ValueFrom {
    event: String,
}

/// The workflow that a binding asks for.
#[derive(Debug)]
pub struct Submission {
    pub kind: Kind,
    pub template: String,
    /// A merge patch of the Workflow that runs the template.
    pub patch: Value,
}

impl Event {
    /// Of the `headers`, whose names are in lower case, only those that start with `x-` are kept.
    pub fn new<'a>(
        namespace: &str,
        discriminator: &str,
        headers: impl IntoIterator<Item = (&'a str, &'a str)>,
        payload: Value,
    ) -> Self {
        let mut metadata = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in headers.into_iter().filter(|(name, _)| name.starts_with("x-")) {
            metadata.entry(name).or_default().push(value);
        }
        let mut event = json!({"namespace": namespace, "discriminator": discriminator, "metadata": metadata});
        event["payload"] = payload;
        Self(event)
    }
}

/// Gives only the part that is asked for, so a large payload does not count toward an expression's limits.
impl Variables for Event {
    fn get(&self, name: &str) -> Option<Value> {
        name.split('.').try_fold(&self.0, |value, key| value.get(key)).cloned()
    }

    fn names(&self, _: &str) -> Vec<String> {
        Vec::new()
    }
}

impl Binding {
    pub fn of_spec(spec: &Value) -> Result<Self, String> {
        serde_path_to_error::deserialize(spec).map_err(|error| format!("its spec cannot be read: {error}"))
    }

    /// `None` if it does not select the event, or submits nothing.
    pub fn apply(&self, context: Context) -> Result<Option<Submission>, String> {
        let is_selected = evaluate_bool(&self.event.selector, context)
            .map_err(|error| format!("event.selector: {error}"))?;
        let Some(submit) = self.submit.as_ref().filter(|_| is_selected) else { return Ok(None) };
        let mut spec = json!({});
        for parameter in &submit.arguments.parameters {
            let value = parameter.text(context);
            let value = value.map_err(|error| format!("parameter {:?}: {error}", parameter.name))?;
            edit::set_parameter(&mut spec, &parameter.name, &value);
        }
        if !submit.arguments.artifacts.is_empty() {
            spec["arguments"]["artifacts"] = json!(submit.arguments.artifacts);
        }
        Ok(Some(Submission {
            kind: Kind::of_template(submit.workflow_template_ref.cluster_scope),
            template: submit.workflow_template_ref.name.clone(),
            patch: json!({"metadata": submit.metadata.evaluate(context)?, "spec": spec}),
        }))
    }
}

impl Parameter {
    /// Anything but a string becomes its JSON.
    fn text(&self, context: Context) -> Result<String, String> {
        let value = match (&self.value_from, &self.value) {
            (Some(from), _) => evaluate(&from.event, context).map_err(|error| error.to_string())?,
            (None, Some(value)) => value.clone(),
            (None, None) => return Err("it needs valueFrom.event, or a value".into()),
        };
        Ok(if let Value::String(text) = value { text } else { value.to_string() })
    }
}

impl MetadataExpressions {
    fn evaluate(&self, context: Context) -> Result<Value, String> {
        let text = |field: &str, expression: &str| match evaluate(expression, context) {
            Ok(text @ Value::String(_)) => Ok(text),
            Ok(_) => Err(format!("submit.metadata.{field}: {expression:?} does not give a string")),
            Err(error) => Err(format!("submit.metadata.{field}: {error}")),
        };
        let mut metadata = json!({});
        for (field, expression) in [("name", &self.name), ("generateName", &self.generate_name)] {
            if !expression.is_empty() {
                metadata[field] = text(field, expression)?;
            }
        }
        for (field, expressions) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            for (key, expression) in expressions {
                metadata[field][key] = text(&format!("{field}.{key}"), expression)?;
            }
        }
        Ok(metadata)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(selector: &str, mut submit: Value) -> Result<Option<Value>, String> {
        let headers = [("x-kind", "push"), ("x-kind", "tag"), ("authorization", "Bearer secret")];
        let payload = json!({"ref": "main", "size": 3, "commits": [{"id": "c1"}], "labels": {"a.b": "c"}});
        let event = Event::new("ci", "builds", headers, payload);
        submit["workflowTemplateRef"] = json!({"name": "build"});
        let binding = Binding::of_spec(&json!({"event": {"selector": selector}, "submit": submit}))?;
        let context = Context { variables: &event, now: jiff::Timestamp::UNIX_EPOCH, seed: 0 };
        Ok(binding.apply(context)?.map(|submission| submission.patch))
    }

    #[test]
    fn a_selector_reads_the_payload_the_address_and_the_x_headers() {
        for (selector, expected) in [
            (r#"payload.ref == "main" && discriminator == "builds" && namespace == "ci""#, true),
            (r#"metadata["x-kind"] == ["push", "tag"]"#, true),
            (r#"payload.commits[0].id == "c1" && payload.labels["a.b"] == "c""#, true),
            (r#"metadata["x-other"] == ["push"]"#, false),
            (r#""authorization" in metadata"#, false),
            (r#"payload.absent == "main""#, false),
            (r#"payload.absent?.inner == "main""#, false),
        ] {
            assert_eq!(apply(selector, json!({})).unwrap().is_some(), expected, "{selector}");
        }
        assert!(apply("payload.size", json!({})).unwrap_err().starts_with("event.selector: "));
    }

    #[test]
    fn a_parameter_is_text_or_json() {
        for (expression, expected) in [
            ("payload.ref", "main"),
            ("payload.size", "3"),
            ("payload.commits", r#"[{"id":"c1"}]"#),
            ("payload.absent", "null"),
        ] {
            let parameters = json!([{"name": "p", "valueFrom": {"event": expression}}]);
            let patch = apply("true", json!({"arguments": {"parameters": parameters}})).unwrap().unwrap();
            assert_eq!(patch["spec"]["arguments"]["parameters"], json!([{"name": "p", "value": expected}]));
        }
    }

    #[test]
    fn metadata_takes_only_strings() {
        let metadata = json!({"name": "'at-' + payload.ref", "labels": {"ref": "payload.ref"}});
        let patch = apply("true", json!({"metadata": metadata})).unwrap().unwrap();
        assert_eq!(patch["metadata"], json!({"name": "at-main", "labels": {"ref": "main"}}));
        let error = apply("true", json!({"metadata": {"labels": {"size": "payload.size"}}})).unwrap_err();
        assert_eq!(error, r#"submit.metadata.labels.size: "payload.size" does not give a string"#);
    }
}
