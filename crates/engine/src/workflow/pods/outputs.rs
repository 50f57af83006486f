//! Turns what a pod's executor has reported into its node's outputs.

use podreeve_model::config::Config;
use podreeve_model::manifest::{self, Outputs, Parameter, Template};
use podreeve_protocol::Captured;

use super::attempt;
use crate::workflow::artifacts::{ArtifactRepository, stored_artifacts};
use crate::workflow::call::{BoundCall, Call};
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::world::Collected;
use crate::workflow::variables::{Renderer, Resolver};

const ARTIFACTS_WITHHELD: &str = "the list of stored artifacts is too large for the termination message, \
                                  and the executor could not reach the controller";

pub struct CollectedOutputs {
    pub outputs: Outputs,
    /// The first reason that the outputs are incomplete.
    pub missing: Option<String>,
}

/// Joins what the executor sent with what the node `id` holds already. The termination message may have room
/// for less than an earlier report had.
pub fn collect(
    id: &str,
    call: Call,
    bound: &BoundCall,
    collected: &Collected,
    resolver: Resolver,
    config: &Config,
) -> Result<CollectedOutputs, WaitOrError> {
    let (env, stored) = (call.body_env(bound), resolver.nodes.get(id).outputs.as_deref());
    let renderer = Renderer::new(resolver, Some(&env), call.name);
    let wants_result = attempt::wants_result(call, &bound.template);
    let mut all = result_and_parameters(&bound.template, &renderer, wants_result, collected, stored)?;
    match stored {
        Some(stored) if !stored.artifacts.is_empty() => all.outputs.artifacts.clone_from(&stored.artifacts),
        _ if collected.artifacts_withheld => _ = all.missing.get_or_insert(ARTIFACTS_WITHHELD.into()),
        _ if collected.artifacts.is_empty() => {}
        _ => {
            // A new renderer gives random functions the values that they had when the attempt was rendered.
            let (renderer, spec) = (Renderer::new(resolver, Some(&env), call.name), &resolver.library.spec);
            let template = renderer.render_all(&attempt::body(&bound.template))?;
            let rule = renderer.render_all(&spec.artifact_gc)?;
            let repository = ArtifactRepository::new(&resolver.nodes.workflow.status, spec, config);
            all.outputs.artifacts =
                stored_artifacts(repository, &template, rule.as_ref(), &collected.artifacts, &renderer)?;
        }
    }
    Ok(all)
}

fn result_and_parameters(
    template: &Template,
    renderer: &Renderer,
    wants_result: bool,
    collected: &Collected,
    stored: Option<&Outputs>,
) -> Result<CollectedOutputs, WaitOrError> {
    let mut missing = None;
    let mut take = |what: String, captured: Option<&Captured>, stored: Option<&str>| {
        let reason = match (captured, stored) {
            (Some(Captured::Value(value)), _) => return Some(value.clone()),
            (_, Some(value)) => return Some(value.to_owned()),
            (Some(Captured::Unavailable(reason)), None) => reason,
            (Some(Captured::Withheld) | None, None) => {
                "it is too large for the termination message, and the executor could not reach the controller"
            }
        };
        missing.get_or_insert(format!("{what}: {reason}"));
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
        let mut output: Parameter = renderer.render_all(declared)?;
        if output.value_from.is_some() {
            let stored = stored
                .and_then(|stored| manifest::parameter(&stored.parameters, &output.name)?.value.as_deref());
            let what = format!("output parameter {}", output.name);
            output.value = take(what, collected.parameters.get(&output.name), stored).map(Into::into);
        }
        outputs.parameters.push(output);
    }
    Ok(CollectedOutputs { outputs, missing })
}
