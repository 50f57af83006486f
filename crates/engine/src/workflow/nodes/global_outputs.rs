//! Copies a finished node's outputs that have a `globalName` to the workflow's outputs.

use podreeve_model::manifest::{Artifact, Parameter};
use podreeve_model::status::Status;

pub fn export(status: &mut Status, id: &str) {
    let Some(outputs) = &status.nodes[id].outputs else { return };
    for output in
        outputs.artifacts.iter().filter(|output| !output.global_name.is_empty() && output.has_location())
    {
        let name = output.global_name.clone();
        let globals = &mut status.outputs.get_or_insert_default().artifacts;
        globals.retain(|global| global.name != name);
        globals.push(Artifact { name, ..Artifact::default() }.referring_to(output));
    }
    for output in outputs.parameters.iter().filter(|output| !output.global_name.is_empty()) {
        let Some(value) = output.value.clone() else { continue };
        let globals = &mut status.outputs.get_or_insert_default().parameters;
        match globals.iter_mut().find(|global| global.name == output.global_name) {
            Some(global) => global.value = Some(value),
            None => globals.push(Parameter::new(&output.global_name, value)),
        }
    }
}
