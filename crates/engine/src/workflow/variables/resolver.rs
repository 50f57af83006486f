//! A read-only view of the workflow, in which `workflow.*`, `steps.*` and `tasks.*` are looked up.

use podreeve_model::manifest::Outputs;
use serde_json::Value;

use crate::workflow::nodes::NodeStore;
use crate::workflow::templates::Library;

#[derive(Clone, Copy)]
pub struct Resolver<'a> {
    pub nodes: &'a NodeStore<'a>,
    pub library: &'a Library<'a>,
}

impl<'a> Resolver<'a> {
    pub fn new(nodes: &'a NodeStore<'a>, library: &'a Library<'a>) -> Self {
        Self { nodes, library }
    }
}

/// The variable for the output artifact of that name.
pub fn artifact_variable(outputs: Option<&Outputs>, name: &str) -> Option<Value> {
    serde_json::to_value(outputs?.artifacts.iter().find(|artifact| artifact.name == name)?).ok()
}
