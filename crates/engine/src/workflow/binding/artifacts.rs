//! Gives each of a template's input artifacts its location.

use podreeve_model::manifest::{Artifact, Template};

use crate::workflow::artifacts::references::{apply_sub_path, resolve};
use crate::workflow::call::Call;
use crate::workflow::error::WaitOrError;
use crate::workflow::variables::{Env, Locals, Renderer, Resolver};

/// The input artifacts as the node holds them. `locals` has the parameters already.
pub fn bind_artifacts(
    call: Call,
    template: &Template,
    locals: &Locals,
    resolver: Resolver,
) -> Result<Vec<Artifact>, WaitOrError> {
    let env = Env::values(locals, call.inline_env());
    let bind = |declared: &Artifact| {
        let place = format!("{}:{}", call.name, declared.name);
        let own: Artifact = Renderer::new(resolver, Some(&env), &place).render_all(declared)?;
        let outer = Renderer::new(resolver, call.env, &place).or(locals);
        let named = |given: &&Artifact| outer.render(&given.name).is_ok_and(|name| name == own.name);
        let arguments = call.arguments.unwrap_or(&resolver.library.spec.arguments);
        let given = arguments.artifacts.iter().find(named).map(|given| resolve(given, &outer));
        match given.transpose()?.flatten().filter(Artifact::has_location) {
            Some(given) => {
                let optional = own.optional || given.optional;
                apply_sub_path(Artifact { optional, ..own.referring_to(&given) })
            }
            None if own.has_location() => apply_sub_path(Artifact { artifact_gc: None, ..own }),
            None if own.optional => Ok(own),
            None => Err(WaitOrError::Error("no artifact was supplied".into())),
        }
    };
    let within =
        |input: &Artifact, error: WaitOrError| error.within(&format!("inputs.artifacts.{}", input.name));
    template.inputs.artifacts.iter().map(|input| bind(input).map_err(|error| within(input, error))).collect()
}

/// Adds `outputs.artifacts.NAME.path`. A path that cannot be rendered is reported with its pod.
pub fn set_output_paths(call: Call, template: &Template, locals: &mut Locals, resolver: Resolver) {
    for output in template.outputs.artifacts.iter().filter(|output| !output.path.is_empty()) {
        let env = Env::values(locals, call.inline_env());
        let renderer = Renderer::new(resolver, Some(&env), call.name);
        if let (Ok(name), Ok(path)) = (renderer.render(&output.name), renderer.render(&output.path)) {
            locals.set(format!("outputs.artifacts.{name}.path"), path);
        }
    }
}
