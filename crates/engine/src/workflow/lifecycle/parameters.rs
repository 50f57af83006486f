//! Gives the workflow's own parameters the values that a run stores.

use std::sync::Arc;

use podreeve_model::manifest::ValueFrom;

use crate::workflow::binding::config_map_value;
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::requests::ObjectRequests;
use crate::workflow::nodes::NodeStore;
use crate::workflow::templates::Library;
use crate::workflow::variables::parameters::{reads_only_constants, replace_known_tags, tagged_value};
use crate::workflow::variables::{Renderer, Resolver};

/// Fills in the values that come from a default or a ConfigMap, and replaces the tags that are the same everywhere.
pub fn resolve(
    nodes: &NodeStore,
    library: &mut Library,
    requests: &mut ObjectRequests,
) -> Result<(), WaitOrError> {
    let mut unread = Vec::new();
    for index in 0..library.spec.arguments.parameters.len() {
        let mut parameter = library.spec.arguments.parameters[index].clone();
        if parameter.value.is_none() {
            match parameter.value_from.take().filter(|source| source.config_map_key_ref.is_some()) {
                Some(source) => unread.push((index, *source)),
                None => parameter.value = parameter.default.take(),
            }
        }
        let renderer = Renderer::new(Resolver::new(nodes, library), None, &parameter.name);
        let pinned = tagged_value(&parameter).map(|text| pin_constants(text, &renderer));
        if let Some(value) = pinned.or(parameter.value.map(|value| value.0)) {
            set_value(library, index, value);
        }
    }
    read_config_maps(unread, nodes, library, requests)
}

/// The result is scanned where the parameter is used, so a value that could start a tag is not put in it.
fn pin_constants(text: &str, renderer: &Renderer) -> String {
    replace_known_tags(text, |tag| {
        let value = reads_only_constants(tag).then(|| renderer.render(tag).ok())??;
        (!value.contains("{{") && !value.ends_with('{')).then_some(value)
    })
}

/// One ConfigMap's value may name another, in any order, so each round reads those whose names are known.
fn read_config_maps(
    mut unread: Vec<(usize, ValueFrom)>,
    nodes: &NodeStore,
    library: &mut Library,
    requests: &mut ObjectRequests,
) -> Result<(), WaitOrError> {
    loop {
        let (before, mut first_error) = (unread.len(), None);
        for (index, written) in std::mem::take(&mut unread) {
            let name = &library.spec.arguments.parameters[index].name;
            let within = |error: WaitOrError| error.within(&format!("parameter {name}"));
            match render_source(&written, &Renderer::new(Resolver::new(nodes, library), None, name)) {
                Ok(source) => {
                    let value = config_map_value(&source, requests).map_err(within)?;
                    set_value(library, index, value);
                }
                Err(error) => {
                    first_error.get_or_insert(within(error));
                    unread.push((index, written));
                }
            }
        }
        if unread.len() == before {
            return first_error.map_or(Ok(()), Err);
        }
    }
}

fn render_source(written: &ValueFrom, renderer: &Renderer) -> Result<ValueFrom, WaitOrError> {
    let source = renderer.render_all(written)?;
    // A tag is left if it came with a parameter, and reads one that has no value yet.
    let reference = source.config_map_key_ref.clone().unwrap_or_default();
    match [reference.name, reference.key].into_iter().find(|text| text.contains("{{")) {
        Some(text) => Err(WaitOrError::Error(format!("configMapKeyRef: a tag in {text:?} has no value"))),
        None => Ok(source),
    }
}

fn set_value(library: &mut Library, index: usize, value: String) {
    if library.spec.arguments.parameters[index].value.as_deref() != Some(&value) {
        Arc::make_mut(&mut library.spec).arguments.parameters[index].value = Some(value.into());
    }
}
