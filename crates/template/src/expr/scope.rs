//! Shows flat dotted variables to an expression as nested maps, building only what it reads.

use std::collections::BTreeMap;

use super::value::Value;
use crate::Variables;
use crate::error::Evaluated;
use crate::limits::{EvaluationLimit, MAX_DEPTH, Meter};
use crate::tag::ROOTS;

/// The last words of names that are both a value (JSON, or a time) and the start of other names. In an
/// expression the longer names win, as in Argo: `workflow.parameters` is a map.
const ALSO_MAPS: [&str; 6] =
    ["item", "parameters", "artifacts", "labels", "annotations", "creationTimestamp"];
/// What one look-up in [`Variables`] costs, in steps.
const LOOKUP: usize = 50;

/// Adds `key` to a dotted path if it can be part of one. Dots nest, so a key with a dot cannot.
pub fn extend(path: &mut String, key: &Value) -> bool {
    match key {
        Value::Text(key) if !key.is_empty() && !key.contains('.') => {
            path.extend([if path.is_empty() { "" } else { "." }, key]);
            true
        }
        _ => false,
    }
}

#[derive(Clone)]
pub enum Found {
    Value(Value),
    /// The map that would hold it exists.
    NoKey,
    Nothing,
}

pub struct NestedVariables<'a> {
    variables: &'a dyn Variables,
    seen: BTreeMap<String, Found>,
}

impl<'a> NestedVariables<'a> {
    pub fn new(variables: &'a dyn Variables) -> Self {
        Self { variables, seen: BTreeMap::new() }
    }

    /// The empty path is `$env`.
    pub fn find(&mut self, path: &str, meter: &mut Meter) -> Evaluated<Found> {
        meter.scan(path.len())?;
        if let Some(found) = self.seen.get(path) {
            return Ok(found.clone());
        }
        EvaluationLimit::Depth.unless(path.split('.').count() <= MAX_DEPTH)?;
        meter.allocate(path.len())?;
        let value = if path.is_empty() { Some(self.everything(meter)?) } else { self.exactly(path, meter)? };
        let found = match value {
            Some(value) => Found::Value(value),
            None => self.in_ancestor(path, meter)?,
        };
        self.seen.insert(path.into(), found.clone());
        Ok(found)
    }

    fn exactly(&self, path: &str, meter: &mut Meter) -> Evaluated<Option<Value>> {
        let own = self.get(path, meter)?;
        if own.is_some() && !path.rsplit('.').next().is_some_and(|last| ALSO_MAPS.contains(&last)) {
            return Ok(own);
        }
        let names = self.names(path, meter)?;
        let mut leaves = Vec::new();
        for name in &names {
            leaves.extend(name.get(path.len() + 1..).zip(self.get(name, meter)?));
        }
        if leaves.is_empty() { Ok(own) } else { nest(leaves, 1).map(Some) }
    }

    /// Looks inside the nearest variable on the way to `path`, which may be a JSON object.
    fn in_ancestor(&self, path: &str, meter: &mut Meter) -> Evaluated<Found> {
        for (dot, _) in path.rmatch_indices('.') {
            let Some(ancestor @ Value::Map(_)) = self.get(&path[..dot], meter)? else { continue };
            let mut found = Found::Value(ancestor);
            for key in path[dot + 1..].split('.') {
                found = match found {
                    Found::Value(Value::Map(fields)) => {
                        fields.get(key).cloned().map_or(Found::NoKey, Found::Value)
                    }
                    _ => Found::Nothing,
                };
            }
            return Ok(found);
        }
        Ok(match path.rsplit_once('.') {
            Some((parent, _)) if !self.names(parent, meter)?.is_empty() => Found::NoKey,
            _ => Found::Nothing,
        })
    }

    fn everything(&self, meter: &mut Meter) -> Evaluated<Value> {
        let mut roots = Vec::new();
        for root in ROOTS.into_iter().chain(["retries", "lastRetry"]) {
            roots.extend(self.exactly(root, meter)?.map(|value| (root, value)));
        }
        Value::map(roots)
    }

    fn get(&self, name: &str, meter: &mut Meter) -> Evaluated<Option<Value>> {
        meter.step(LOOKUP)?;
        meter.scan(name.len())?;
        let value = self.variables.get(name).as_ref().map(Value::from_serde).transpose()?;
        meter.allocate(value.as_ref().map_or(0, Value::size))?;
        Ok(value)
    }

    fn names(&self, prefix: &str, meter: &mut Meter) -> Evaluated<Vec<String>> {
        let names = self.variables.names(prefix);
        meter.step(LOOKUP + names.len())?;
        Ok(names)
    }
}

fn nest(leaves: Vec<(&str, Value)>, depth: usize) -> Evaluated<Value> {
    EvaluationLimit::Depth.unless(depth <= MAX_DEPTH)?;
    let mut fields = BTreeMap::new();
    let mut branches = BTreeMap::<&str, Vec<_>>::new();
    for (name, value) in leaves {
        match name.split_once('.') {
            Some((key, rest)) => branches.entry(key).or_default().push((rest, value)),
            None => _ = fields.insert(name, value),
        }
    }
    for (key, leaves) in branches {
        fields.insert(key, nest(leaves, depth + 1)?);
    }
    Value::map(fields)
}
