//! Gives each of a template's input parameters its value.

use std::collections::BTreeMap;

use podreeve_model::manifest::{self, Parameter, ValueFrom};
use podreeve_model::status::names;
use podreeve_template::Error;

use crate::workflow::call::Call;
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::requests::{ObjectKind, ObjectRequests};
use crate::workflow::variables::parameters::{reads_parameter, tagged_value};
use crate::workflow::variables::{Env, Locals, Renderer, Resolver};

/// Fills in the values of `inputs`, and adds them to `locals`.
pub fn bind_parameters(
    call: Call,
    inputs: &mut [Parameter],
    locals: &mut Locals,
    resolver: Resolver,
    requests: &mut ObjectRequests,
) -> Result<(), WaitOrError> {
    let field = |input: &Parameter| format!("inputs.parameters.{}", input.name);
    let (mut resolved, mut unresolved) = (Vec::new(), Vec::new());
    for (index, input) in inputs.iter().enumerate() {
        match argument(call, input, locals, resolver, requests)
            .map_err(|error| error.within(&field(input)))?
        {
            Some(value) => resolved.push((index, value)),
            None => unresolved.push(index),
        }
    }
    // The others take the template's own values. Those may read one another in any order, so each round
    // resolves what it can, until a round resolves nothing.
    loop {
        for (index, value) in resolved.drain(..) {
            locals.set(field(&inputs[index]), value.as_str());
            inputs[index].value = Some(value.into());
        }
        let mut first_error = None;
        unresolved.retain(|&index| match own_value(call, &inputs[index], locals, resolver, requests) {
            Ok(value) => {
                resolved.push((index, value));
                false
            }
            Err(error) => {
                first_error.get_or_insert(error.within(&field(&inputs[index])));
                true
            }
        });
        if resolved.is_empty() {
            return first_error.map_or(Ok(()), Err);
        }
    }
}

/// Gives new values to the `stored` inputs of a node that a retry has reopened, since the retry may have changed the
/// workflow's parameters. An input keeps its value if it reads no parameter, or cannot be worked out now.
pub fn rebind_parameters(
    call: Call,
    declared: &[Parameter],
    stored: &mut [Parameter],
    locals: &mut Locals,
    resolver: Resolver,
) {
    // With no answers, a value that came from a ConfigMap cannot be worked out.
    let answers = BTreeMap::new();
    let requests = &mut ObjectRequests::new(&answers, resolver.nodes.budget);
    let is_stale =
        |written: &Parameter| written.value.iter().chain(&written.default).any(|it| reads_parameter(it));
    let given = |input: &Parameter| {
        let arguments = call.arguments.unwrap_or(&resolver.library.spec.arguments);
        manifest::parameter(&arguments.parameters, &input.name)
    };
    // The template's own values come last, because they may read the others.
    let mut inputs: Vec<_> =
        declared.iter().zip(stored).filter(|(input, old)| input.name == old.name).collect();
    inputs.sort_by_key(|(input, _)| given(input).is_none());
    for (input, stored) in inputs {
        let value = match given(input) {
            Some(written) if call.arguments.is_none() || is_stale(written) => {
                argument(call, input, locals, resolver, requests).ok().flatten()
            }
            None if is_stale(input) => own_value(call, input, locals, resolver, requests).ok(),
            Some(_) | None => None,
        };
        if let Some(value) = value {
            locals.set(format!("inputs.parameters.{}", input.name), value.as_str());
            stored.value = Some(value.into());
        }
    }
}

/// The value that the caller gives, if it gives one.
fn argument(
    call: Call,
    input: &Parameter,
    locals: &Locals,
    resolver: Resolver,
    requests: &mut ObjectRequests,
) -> Result<Option<String>, WaitOrError> {
    let place = format!("{}:{}", call.name, input.name);
    // As in Argo, a variable that the caller lacks, such as `retries`, is read from the called template.
    let renderer = Renderer::new(resolver, call.env, &place).or(locals);
    let arguments = call.arguments.unwrap_or(&resolver.library.spec.arguments);
    let Some(argument) = manifest::parameter(&arguments.parameters, &input.name) else { return Ok(None) };
    if call.arguments.is_none() {
        let tag = format!("{{{{workflow.parameters.{}}}}}", argument.name);
        return match tagged_value(argument) {
            Some(_) => Ok(Some(renderer.render(&tag)?)),
            None => Ok(argument.value.clone().map(|value| value.0)),
        };
    }
    match (argument.value.as_ref().or(argument.default.as_ref()), &argument.value_from) {
        (_, Some(source)) if argument.value.is_none() && source.config_map_key_ref.is_some() => {
            let source = renderer.render_all(&**source)?;
            config_map_value(&source, requests).map(Some)
        }
        (Some(text), _) => match renderer.render(text) {
            // The argument reads the output of a step that did not run, so the template's own value applies.
            Err(Error::Absent(_)) if has_own_value(input) => Ok(None),
            rendered => Ok(Some(rendered?)),
        },
        (None, _) => Ok(None),
    }
}

fn has_own_value(input: &Parameter) -> bool {
    let is_from_map = input.value_from.as_ref().is_some_and(|source| source.config_map_key_ref.is_some());
    input.value.is_some() || input.default.is_some() || is_from_map
}

fn own_value(
    call: Call,
    input: &Parameter,
    locals: &Locals,
    resolver: Resolver,
    requests: &mut ObjectRequests,
) -> Result<String, WaitOrError> {
    let env = Env::values(locals, call.inline_env());
    let renderer = Renderer::new(resolver, Some(&env), &format!("{}:{}", call.name, input.name));
    let source = input.value_from.as_deref().filter(|source| source.config_map_key_ref.is_some());
    match (&input.value, source, &input.default) {
        (Some(text), _, _) | (None, None, Some(text)) => Ok(renderer.render(text)?),
        (None, Some(source), default) => {
            let source = ValueFrom { default: source.default.clone().or(default.clone()), ..source.clone() };
            let source = renderer.render_all(&source)?;
            config_map_value(&source, requests)
        }
        (None, None, None) => Err(WaitOrError::Error("no value was supplied".into())),
    }
}

/// The value of a `configMapKeyRef` whose tags are replaced.
pub fn config_map_value(source: &ValueFrom, requests: &mut ObjectRequests) -> Result<String, WaitOrError> {
    let reference = source.config_map_key_ref.clone().unwrap_or_default();
    let (name, key) = (&reference.name, &reference.key);
    // The label is its owner's consent to be read with the controller's rights.
    let found = match requests.read(ObjectKind::ConfigMap, name)? {
        None => Err(format!("ConfigMap {name:?} does not exist")),
        Some(map) if map["metadata"]["labels"][names::CONFIG_MAP_TYPE] != "Parameter" => {
            Err(format!("ConfigMap {name:?} needs the label {}: Parameter", names::CONFIG_MAP_TYPE))
        }
        Some(map) => {
            map["data"][key].as_str().ok_or_else(|| format!("ConfigMap {name:?} has no key {key:?}"))
        }
    };
    let default = source.default.as_deref().or(reference.optional.then_some(""));
    found.or_else(|reason| default.ok_or(WaitOrError::Error(reason))).map(str::to_owned)
}
