//! Works out the outputs of a steps or DAG template from those of its steps.

use podreeve_model::manifest::{Artifact, Outputs, Parameter, Template};

use crate::workflow::artifacts::references::resolve;
use crate::workflow::error::WaitOrError;
use crate::workflow::variables::Renderer;

pub fn evaluate(template: &Template, renderer: &Renderer) -> Result<Option<Outputs>, WaitOrError> {
    let parameter = |declared: &Parameter| {
        let within = |error: WaitOrError| error.within(&format!("outputs.parameters.{}", declared.name));
        let value = parameter_value(declared, renderer).map_err(within)?;
        Ok(Parameter {
            global_name: renderer.render(&declared.global_name)?,
            ..Parameter::new(&declared.name, value)
        })
    };
    let artifact = |declared: &Artifact| {
        let within = |error: WaitOrError| error.within(&format!("outputs.artifacts.{}", declared.name));
        resolve(declared, renderer).map_err(within).transpose()
    };
    let outputs = Outputs {
        parameters: template.outputs.parameters.iter().map(parameter).collect::<Result<_, WaitOrError>>()?,
        artifacts: template.outputs.artifacts.iter().filter_map(artifact).collect::<Result<_, _>>()?,
        ..Outputs::default()
    };
    Ok(Some(outputs).filter(|outputs| *outputs != Outputs::default()))
}

fn parameter_value(declared: &Parameter, renderer: &Renderer) -> Result<String, WaitOrError> {
    let Some(source) = &declared.value_from else {
        return Ok(renderer.render(declared.value.as_deref().unwrap_or_default())?);
    };
    let value = if !source.expression.is_empty() {
        renderer
            .render(&source.expression)
            .and_then(|expression| podreeve_template::evaluate_text(&expression, renderer.context()))
    } else if source.parameter.contains("{{") {
        renderer.render(&source.parameter)
    } else {
        renderer.render(&format!("{{{{{}}}}}", source.parameter))
    };
    match (value, &source.default) {
        (Err(_), Some(default)) => Ok(renderer.render(default)?),
        (value, _) => Ok(value?),
    }
}
