//! Output artifacts: the store, and a collector that works from the real `artifactGC` rules beside the reconciler.

use std::collections::BTreeSet;

use podreeve_engine::pod::WATCH_LABEL;
use podreeve_model::manifest::CHECKPOINT;
use podreeve_model::status::{StateAnnotation, Workflow, has_garbage_due};
use serde_json::{Value, json};

use crate::checks::{Promise, nodes, text};
use crate::dice::Dice;
use crate::world::World;

pub const NAME: &str = "file";

#[derive(Default)]
pub struct Store {
    /// Each is the name of the node whose pod stored it.
    pub keys: BTreeSet<String>,
    /// Those that the workflow's status showed when it was last stored.
    listed: BTreeSet<String>,
    pub checkpoints: BTreeSet<String>,
    is_collecting: bool,
}

/// Gives the steps of some workflows an artifact or a checkpoint. That does not change whether they succeed.
pub fn adorn(spec: &mut Value, mut dice: Dice) {
    let (has_artifacts, has_checkpoints) = (dice.percent(12), dice.percent(12));
    for template in spec["templates"].as_array_mut().into_iter().flatten() {
        let is_step = !template["container"].is_null() && template["daemon"] != true;
        if is_step && has_checkpoints {
            template["annotations"][CHECKPOINT] = "/state".into();
        }
        if is_step && has_artifacts {
            let strategy = dice.pick(&["OnWorkflowCompletion", "OnWorkflowDeletion"]);
            let s3 = json!({"endpoint": "store", "bucket": "b", "key": "{{node.name}}"});
            template["outputs"]["artifacts"] =
                json!([{"name": NAME, "path": "/file", "s3": s3, "artifactGC": {"strategy": strategy}}]);
        }
    }
}

/// The keys and strategies of the artifacts that the workflow's own pods have stored, and that are said to be there.
fn listed(workflow: &Value) -> impl Iterator<Item = (&str, &str)> {
    let ran = nodes(workflow).filter(|(_, node)| node["memoizationStatus"]["hit"] != true);
    ran.filter(|(_, node)| node["type"] == "Pod")
        .map(|(_, node)| &node["outputs"]["artifacts"][0])
        .filter(|artifact| !artifact.is_null() && artifact["deleted"] != true)
        .map(|artifact| (text(&artifact["s3"]["key"]), text(&artifact["artifactGC"]["strategy"])))
}

impl World {
    /// The workflow has been stored.
    pub fn show_garbage(&mut self, workflow: &Value) {
        self.store.listed = listed(workflow).map(|(key, _)| key.to_owned()).collect();
        if !workflow["metadata"]["finalizers"].is_null()
            && !std::mem::replace(&mut self.store.is_collecting, true)
        {
            self.after(1..3000, Self::collect);
        }
    }

    fn read_if_due(&self) -> Option<Workflow> {
        let workflow = Workflow::decode(self.api.workflow.as_deref()?.clone()).expect("it can be read");
        has_garbage_due(&workflow.metadata).then_some(workflow)
    }

    fn collect(&mut self) {
        let Some(workflow) = self.read_if_due() else { return self.store.is_collecting = false };
        let garbage = workflow.garbage();
        let has_pods = self.api.pods.values().any(|pod| pod.metadata.labels.contains_key(WATCH_LABEL));
        if has_pods && garbage.as_ref().is_some_and(|garbage| garbage.has_checkpoints()) {
            return self.after(2000..2001, Self::collect);
        }
        for (_, artifact) in garbage.iter().flat_map(|garbage| &garbage.artifacts) {
            self.count("artifacts deleted");
            self.store.keys.remove(artifact.location().key());
            self.store.checkpoints.remove(artifact.location().key());
        }
        self.after(10..3000, move |world| {
            world.store.is_collecting = false;
            let Some(mut workflow) = world.read_if_due() else { return };
            match &garbage {
                Some(garbage) => workflow.mark_deleted(garbage),
                None => workflow.review_garbage(),
            }
            world.note("collector", || format!("leaves the finalizers {:?}", workflow.metadata.finalizers));
            world.put_workflow(Some(workflow.to_json().expect("it can be written")));
        });
    }

    /// Nothing more is going to happen.
    pub fn check_artifacts(&mut self) {
        let workflow = self.api.workflow.clone().unwrap_or_default();
        let kept: BTreeSet<_> = listed(&workflow)
            .filter(|(_, strategy)| *strategy == "OnWorkflowDeletion")
            .map(|(key, _)| key)
            .collect();
        let is_held = !workflow["metadata"]["finalizers"].is_null();
        let steps = StateAnnotation::of(&workflow).checkpoints;
        let is_listed =
            |key: &&String| is_held && steps.iter().any(|step| key.ends_with(&format!("/{step}.tgz")));
        if let Some(key) = self.store.checkpoints.iter().find(|key| !is_listed(key)) {
            self.breach(Promise::ArtifactsGoWhenDue, format!("nothing will delete {key}"));
        }
        if is_held
            && (self.api.is_workflow_deleted()
                || kept.is_empty() && steps.is_empty() && self.history.epoch < 2)
        {
            self.breach(Promise::NothingIsLeftOver, "the workflow has a finalizer".into());
        }
        if let Some(key) = kept.iter().find(|key| !is_held || !self.store.keys.contains(**key)) {
            self.breach(Promise::ArtifactsGoWhenDue, format!("{key} has gone, or nothing will delete it"));
        }
        let mut left = self.store.listed.intersection(&self.store.keys);
        if let Some(key) = left.find(|key| !kept.contains(key.as_str())) {
            self.breach(Promise::ArtifactsGoWhenDue, format!("{key} is still there"));
        }
    }
}
