//! Adapts the container of a `resource` or an `http` template to a machine that has no image of Podreeve.

use std::env;

use podreeve_engine::pod::PROGRAM_PATH;
use podreeve_engine::pod::task::{SUBCOMMAND, Task, Work};
use podreeve_protocol::{SPEC_VARIABLE, Spec};

use super::OWN_IMAGE;
use super::error::PodError;
use crate::local::sandbox::{ContainerPlan, THIS_PROGRAM};

/// Returns whether the container acts on a cluster. Then it needs the user's files and variables, as a
/// kubeconfig's credential plugin does, and gets no sandbox: it runs nothing of the manifest's.
pub fn adapt(plan: &mut ContainerPlan, image: &str, kube_context: Option<&str>) -> Result<bool, PodError> {
    let Some(arguments) = &mut plan.arguments else { return Ok(false) };
    let [_, program, subcommand, _] = &mut arguments[..] else { return Ok(false) };
    if (image, program.as_str(), subcommand.as_str()) != (OWN_IMAGE, PROGRAM_PATH, SUBCOMMAND) {
        return Ok(false);
    }
    *program = THIS_PROGRAM.into();

    let spec = Spec::from_variables(|name| plan.environment.get(name).cloned()).ok().flatten();
    let task = spec.and_then(|spec| serde_json::from_str::<Task>(&spec.script?.source).ok());
    if !task.is_some_and(|task| matches!(task.work, Work::Resource(_))) {
        return Ok(false);
    }
    let refusal = || PodError::Unsupported("without --kube-context, a resource template".into());
    arguments.push(format!("--kube-context={}", kube_context.ok_or_else(refusal)?));
    plan.environment.retain(|name, _| name.starts_with(SPEC_VARIABLE));
    let own = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    plan.environment.extend(own.filter(|(name, _)| !name.starts_with(SPEC_VARIABLE)));
    // KUBECONFIG may be a relative path.
    plan.working_directory = env::current_dir()?;
    Ok(true)
}
