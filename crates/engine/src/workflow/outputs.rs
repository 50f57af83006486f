//! A node's outputs: collected from its pod, or worked out from its steps.

use podreeve_model::manifest::{
    Outputs, Parameter, Template, {self},
};
use podreeve_protocol::Captured;
use podreeve_template;

use super::frame::Frame;
use super::variables::{Env, Scope};
use super::{Collected, Pass, WaitOrError};

/// The outputs of a pod, and the first reason that they are not complete.
pub(super) struct CollectedOutputs {
    pub outputs: Outputs,
    pub lack: Option<String>,
}

/// Joins what the executor sent with what its node holds from an earlier, fuller report.
pub(super) fn collect_outputs(
    template: &Template,
    scope: &Scope,
    wants_result: bool,
    collected: &Collected,
    stored: Option<&Outputs>,
) -> Result<CollectedOutputs, WaitOrError> {
    let mut lack = None;
    let mut take = |what: String, captured: Option<&Captured>, stored: Option<&str>| {
        let reason = match (captured, stored) {
            (Some(Captured::Value(value)), _) => return Some(value.clone()),
            (_, Some(value)) => return Some(value.to_owned()),
            (Some(Captured::Unavailable(reason)), None) => reason,
            (Some(Captured::Withheld) | None, None) => {
                "it is too large for the termination message, and the executor could not reach the controller"
            }
        };
        lack.get_or_insert(format!("{what}: {reason}"));
        None
    };
    let mut outputs = Outputs::default();
    if wants_result {
        let stored = stored.and_then(|stored| stored.result.as_deref());
        outputs.result = take("outputs.result".into(), collected.result.as_ref(), stored);
    } else if let Some(Captured::Value(body)) = collected.result.as_ref().filter(|_| template.http.is_some())
    {
        outputs.result = Some(body.clone());
    }
    for declared in &template.outputs.parameters {
        let mut output: Parameter = scope.render_all(declared)?;
        if output.value_from.is_some() {
            let stored = stored
                .and_then(|stored| manifest::parameter(&stored.parameters, &output.name)?.value.as_deref());
            let what = format!("output parameter {}", output.name);
            output.value = take(what, collected.parameters.get(&output.name), stored).map(Into::into);
        }
        outputs.parameters.push(output);
    }
    Ok(CollectedOutputs { outputs, lack })
}

impl Pass<'_> {
    /// The outputs of a steps or DAG template that has succeeded.
    pub(super) fn scope_outputs(&self, frame: &Frame, env: &Env) -> Result<Option<Outputs>, WaitOrError> {
        let scope = self.variables(Some(env), frame.name);
        let output = |declared: &Parameter| {
            let within = |snag: WaitOrError| snag.within(&format!("outputs.parameters.{}", declared.name));
            let value = derive(declared, &scope).map_err(within)?;
            Ok(Parameter {
                global_name: scope.render(&declared.global_name)?,
                ..Parameter::new(&declared.name, value)
            })
        };
        let parameters: Vec<_> =
            frame.template.outputs.parameters.iter().map(output).collect::<Result<_, WaitOrError>>()?;
        let artifacts = super::artifacts::of_scope(frame.template, &scope)?;
        let outputs = Outputs { parameters, artifacts, ..Outputs::default() };
        Ok(Some(outputs).filter(|outputs| *outputs != Outputs::default()))
    }
}

fn derive(declared: &Parameter, scope: &Scope) -> Result<String, WaitOrError> {
    let Some(source) = &declared.value_from else {
        return Ok(scope.render(declared.value.as_deref().unwrap_or_default())?);
    };
    let value = if !source.expression.is_empty() {
        scope
            .render(&source.expression)
            .and_then(|expression| podreeve_template::evaluate_text(&expression, scope.context()))
    } else if source.parameter.contains("{{") {
        scope.render(&source.parameter)
    } else {
        scope.render(&format!("{{{{{}}}}}", source.parameter))
    };
    match (value, &source.default) {
        (Err(_), Some(default)) => Ok(scope.render(default)?),
        (value, _) => Ok(value?),
    }
}
