//! A container's variables, and the `$(NAME)` references to them, by the kubelet's rules.

use std::collections::BTreeMap;

use super::downward;
use super::error::PodError;
use super::spec::{Container, Pod, Reference, VariableSource};
use crate::local::objects::{DataKind, LookupError, Objects};

#[derive(Debug, Default)]
pub struct Environment(pub BTreeMap<String, String>);

impl Environment {
    /// `envFrom` comes first, then `env` in order: a later entry wins, and sees only earlier ones.
    pub fn of(pod: &Pod, container: &Container, objects: &Objects) -> Result<Self, PodError> {
        let mut environment = Self::default();
        for source in &container.env_from {
            let references =
                [(DataKind::ConfigMap, &source.config_map_ref), (DataKind::Secret, &source.secret_ref)];
            for (kind, reference) in references {
                let Some(Reference { name, optional, .. }) = reference else { continue };
                for (key, value) in objects.data(kind, name, *optional)?.unwrap_or_default() {
                    environment
                        .set(format!("{}{key}", source.prefix), String::from_utf8_lossy(&value).into())?;
                }
            }
        }
        for variable in &container.env {
            let value = match &variable.value_from {
                Some(source) if variable.value.is_empty() => look_up(source, pod, container, objects)?,
                _ => Some(environment.expand(&variable.value)),
            };
            if let Some(value) = value {
                environment.set(variable.name.clone(), value)?;
            }
        }
        Ok(environment)
    }

    fn set(&mut self, name: String, value: String) -> Result<(), PodError> {
        let fault = if name.is_empty() || name.contains(['=', '\0']) {
            "its name is empty or holds `=`"
        } else if value.contains('\0') {
            "its value holds a NUL byte"
        } else {
            self.0.insert(name, value);
            return Ok(());
        };
        Err(PodError::invalid(format!("variable {name:?}"), fault))
    }

    /// Replaces each `$(NAME)` that is known, and `$$` with `$`. A value is not scanned again.
    pub fn expand(&self, text: &str) -> String {
        podreeve_protocol::expand(text, |name| self.0.get(name).cloned())
    }
}

/// `None` if the source is optional and absent.
fn look_up(
    source: &VariableSource,
    pod: &Pod,
    container: &Container,
    objects: &Objects,
) -> Result<Option<String>, PodError> {
    let (kind, Reference { name, key, optional }) = match source {
        VariableSource { field_ref: Some(field), .. } => {
            return downward::field(pod, &field.field_path).map(Some);
        }
        VariableSource { resource_field_ref: Some(selector), .. } => {
            return downward::resource(pod, &container.name, selector).map(Some);
        }
        VariableSource { config_map_key_ref: Some(reference), .. } => (DataKind::ConfigMap, reference),
        VariableSource { secret_key_ref: Some(reference), .. } => (DataKind::Secret, reference),
        _ => return Err(PodError::Unsupported(format!("a valueFrom of this kind, in {},", container.name))),
    };
    match objects.data(kind, name, *optional)?.and_then(|mut data| data.remove(key)) {
        Some(value) => Ok(Some(String::from_utf8_lossy(&value).into())),
        None if *optional => Ok(None),
        None => Err(LookupError::NoKey(kind, name.clone(), key.clone()).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_expanded_once_and_unknown_ones_stay() {
        let environment = Environment([("A".into(), "$(B)".into()), ("B".into(), "b".into())].into());
        let cases = [
            ("$(B)-$(B)", "b-b"),
            ("$(A)", "$(B)"),
            ("$$(B)", "$(B)"),
            ("$$$(B)", "$b"),
            ("$$$$", "$$"),
            ("$(date +%s $$)", "$(date +%s $$)"),
            ("$B ${B} $() $", "$B ${B} $() $"),
            ("$(B $$", "$(B $"),
        ];
        for (text, expected) in cases {
            assert_eq!(environment.expand(text), expected, "{text}");
        }
    }
}
