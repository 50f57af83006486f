//! Gives new values to a workflow's parameters.

use std::sync::Arc;

use podreeve_model::manifest::Parameter;
use podreeve_model::status::Workflow;
use serde_json::{Value, json};

/// Names with their values. Of two with one name, the later counts.
pub type ParameterValues = [(String, String)];

/// Sets the values in the workflow's spec, and in the copy of it that the status keeps.
pub(super) fn set_parameters(workflow: &mut Workflow, values: &ParameterValues) {
    for (name, value) in values {
        let mut spec = json!({"arguments": workflow.written_spec()["arguments"]});
        set_parameter(&mut spec, name, value);
        workflow.edit_spec("arguments", spec["arguments"].take());

        if let Some(stored) = &mut workflow.status.stored_workflow_template_spec {
            let parameters = &mut Arc::make_mut(stored).arguments.parameters;
            parameters.retain(|parameter| parameter.name != *name);
            parameters.push(Parameter::new(name, value.as_str()));
        }
    }
}

/// Sets one of `arguments.parameters`. A spec of the wrong shape is left as it is, for validation to report.
pub fn set_parameter(spec: &mut Value, name: &str, value: &str) -> Option<()> {
    let arguments = spec.as_object_mut()?.entry("arguments").or_insert(Value::Null);
    let arguments = or_if_null(arguments, json!({})).as_object_mut()?;
    let parameters =
        or_if_null(arguments.entry("parameters").or_insert(Value::Null), json!([])).as_array_mut()?;
    match parameters.iter_mut().find(|parameter| parameter["name"] == name).and_then(Value::as_object_mut) {
        Some(parameter) => {
            parameter.remove("valueFrom");
            parameter.insert("value".into(), value.into());
        }
        None => parameters.push(json!({"name": name, "value": value})),
    }
    Some(())
}

fn or_if_null(value: &mut Value, default: Value) -> &mut Value {
    if value.is_null() {
        *value = default;
    }
    value
}
