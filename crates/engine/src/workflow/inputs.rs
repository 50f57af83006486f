//! Giving each of a template's inputs its value.

use podreeve_model::manifest::{
    Arguments, Parameter, Template, ValueFrom, {self},
};
use podreeve_model::status::names;
use podreeve_template::Error;
use serde_json::Value;

use super::call::Call;
use super::variables::{Env, Locals};
use super::{ObjectKind, Pass, Verb, WaitOrError};

impl Pass<'_> {
    /// The inputs as the node holds them. Their values are added to `locals`.
    pub(super) fn bind_inputs(
        &mut self,
        call: Call,
        template: &Template,
        locals: &mut Locals,
    ) -> Result<Option<Arguments>, WaitOrError> {
        let mut inputs = template.inputs.clone();
        let place = |input: &Parameter| format!("inputs.parameters.{}", input.name);
        let (mut passed, mut open) = (Vec::new(), Vec::new());
        for (index, input) in inputs.parameters.iter().enumerate() {
            match self.argument(call, input, locals).map_err(|snag| snag.within(&place(input)))? {
                Some(value) => passed.push((index, value)),
                None => open.push(index),
            }
        }
        // The rest take their own values, which may read one another in any order.
        loop {
            for (index, value) in passed.drain(..) {
                locals.set(place(&inputs.parameters[index]), value.as_str());
                inputs.parameters[index].value = Some(value.into());
            }
            let mut first_snag = None;
            open.retain(|&index| {
                let input = &inputs.parameters[index];
                match self.own_value(call, input, locals) {
                    Ok(value) => passed.push((index, value)),
                    Err(snag) => drop(first_snag.get_or_insert(snag.within(&place(input)))),
                }
                passed.last().is_none_or(|(last, _)| *last != index)
            });
            if passed.is_empty() {
                first_snag.map_or(Ok(()), Err)?;
                locals.set_inputs(Some(&inputs));
                inputs.artifacts = self.bind_artifacts(call, template, locals)?;
                locals.set_input_artifacts(&inputs.artifacts);
                return Ok(Some(inputs).filter(|inputs| *inputs != Arguments::default()));
            }
        }
    }

    /// The value that the caller gives, if it gives one.
    fn argument(
        &mut self,
        call: Call,
        input: &Parameter,
        locals: &Locals,
    ) -> Result<Option<String>, WaitOrError> {
        let Some(argument) = manifest::parameter(&call.arguments.parameters, &input.name) else {
            return Ok(None);
        };
        let Some(env) = call.env else { return Ok(argument.value.clone().map(|value| value.0)) };
        let place = format!("{}:{}", call.name, input.name);
        // Argo leaves `{{retries}}` and its kin for the template to fill in, if the caller has none.
        let scope = self.variables(Some(env), &place).or(locals);
        match (argument.value.as_ref().or(argument.default.as_ref()), &argument.value_from) {
            (_, Some(source)) if argument.value.is_none() && source.config_map_key_ref.is_some() => {
                let source = scope.render_all(&**source)?;
                self.config_map_value(&source).map(Some)
            }
            (Some(text), _) => match scope.render(text) {
                // The output of a step that did not run.
                Err(Error::Absent(_)) if input.value.is_some() || input.default.is_some() => Ok(None),
                rendered => Ok(Some(rendered?)),
            },
            (None, _) => Ok(None),
        }
    }

    fn own_value(&mut self, call: Call, input: &Parameter, locals: &Locals) -> Result<String, WaitOrError> {
        let env = Env::values(locals, call.inline_env());
        let scope = self.variables(Some(&env), &format!("{}:{}", call.name, input.name));
        let source = input.value_from.as_deref().filter(|source| source.config_map_key_ref.is_some());
        match (&input.value, source, &input.default) {
            (Some(text), _, _) | (None, None, Some(text)) => Ok(scope.render(text)?),
            (None, Some(source), default) => {
                let source =
                    ValueFrom { default: source.default.clone().or(default.clone()), ..source.clone() };
                let source = scope.render_all(&source)?;
                self.config_map_value(&source)
            }
            (None, None, None) => Err(WaitOrError::Fault("no value was supplied".into())),
        }
    }

    /// The value of a `configMapKeyRef` whose tags are replaced.
    pub(super) fn config_map_value(&mut self, source: &ValueFrom) -> Result<String, WaitOrError> {
        let reference = source.config_map_key_ref.clone().unwrap_or_default();
        let (name, key) = (&reference.name, &reference.key);
        // The label is its owner's consent to be read with the controller's rights.
        let found = match self.object_request(Verb::Read, ObjectKind::ConfigMap, name, Value::Null)? {
            None => Err(format!("ConfigMap {name:?} does not exist")),
            Some(map) if map["metadata"]["labels"][names::CONFIG_MAP_TYPE] != "Parameter" => {
                Err(format!("ConfigMap {name:?} needs the label {}: Parameter", names::CONFIG_MAP_TYPE))
            }
            Some(map) => {
                map["data"][key].as_str().ok_or_else(|| format!("ConfigMap {name:?} has no key {key:?}"))
            }
        };
        let default = source.default.as_deref().or(reference.optional.then_some(""));
        found.or_else(|reason| default.ok_or(WaitOrError::Fault(reason))).map(str::to_owned)
    }
}
