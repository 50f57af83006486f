//! Gives each of a template's input parameters its value.

use podreeve_model::manifest::{self, Parameter, ValueFrom};
use podreeve_model::status::names;
use podreeve_template::Error;

use crate::workflow::call::Call;
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::requests::{ObjectKind, ObjectRequests};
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

/// The value that the caller gives, if it gives one.
fn argument(
    call: Call,
    input: &Parameter,
    locals: &Locals,
    resolver: Resolver,
    requests: &mut ObjectRequests,
) -> Result<Option<String>, WaitOrError> {
    let Some(argument) = manifest::parameter(&call.arguments.parameters, &input.name) else {
        return Ok(None);
    };
    let Some(env) = call.env else { return Ok(argument.value.clone().map(|value| value.0)) };
    let place = format!("{}:{}", call.name, input.name);
    // As in Argo, a variable that the caller lacks, such as `retries`, is read from the called template.
    let renderer = Renderer::new(resolver, Some(env), &place).or(locals);
    match (argument.value.as_ref().or(argument.default.as_ref()), &argument.value_from) {
        (_, Some(source)) if argument.value.is_none() && source.config_map_key_ref.is_some() => {
            let source = renderer.render_all(&**source)?;
            config_map_value(&source, requests).map(Some)
        }
        (Some(text), _) => match renderer.render(text) {
            // The argument reads the output of a step that did not run, so the template's own value applies.
            Err(Error::Absent(_)) if input.value.is_some() || input.default.is_some() => Ok(None),
            rendered => Ok(Some(rendered?)),
        },
        (None, _) => Ok(None),
    }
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
