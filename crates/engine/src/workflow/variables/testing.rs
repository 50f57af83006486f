//! Gives unit tests a [`Renderer`] that reads an empty workflow.

use jiff::Timestamp;
use podreeve_model::status::Workflow;
use serde_json::json;

use super::env::{Env, Locals};
use super::renderer::Renderer;
use super::resolver::Resolver;
use crate::workflow::budget::Budget;
use crate::workflow::nodes::NodeStore;
use crate::workflow::templates::Library;

pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub fn with_renderer<T>(locals: &Locals, test: impl FnOnce(&Renderer) -> T) -> T {
    let metadata = json!({"name": "w", "namespace": "n", "uid": "1", "resourceVersion": "1"});
    let object =
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": metadata, "spec": {}});
    let (mut workflow, budget) = (Workflow::decode(object).unwrap(), Budget::default());
    let nodes = NodeStore::new(&mut workflow, None, &budget, NOW);
    let library = Library { spec: Default::default(), cache: Default::default(), budget: &budget };
    test(&Renderer::new(Resolver::new(&nodes, &library), Some(&Env::values(locals, None)), "w"))
}
