//! `artifactGC`: which of a workflow's stored artifacts are to be deleted, and when.
//!
//! The status stores each such artifact with its complete rule. A finalizer keeps the workflow until they are
//! all deleted, and a label lets the controller find the workflow without holding it in memory.

use std::borrow::Cow;

use super::{CHECKPOINT_NAME, Node, NodeId, Workflow, has_pod, names};
use crate::manifest::{Artifact, ArtifactGc, GcStrategy, Metadata};

/// Argo's name for it, so that Argo's tools and instructions apply.
const FINALIZER: &str = "workflows.argoproj.io/artifact-gc";
/// Its value is the strategy of the first artifact to fall due.
pub const ARTIFACT_GC_LABEL: &str = "podreeve.dev/artifact-gc";
const CONDITION: &str = "ArtifactGCError";
/// The most artifacts in one batch, since the list is passed in a pod's environment.
const BATCH_LIMIT: usize = 500;

/// Artifacts that one pod can delete.
#[derive(Debug, PartialEq)]
pub struct ArtifactGcBatch {
    pub rule: ArtifactGc,
    /// Each with its node, and with its whole location.
    pub artifacts: Vec<(NodeId, Artifact)>,
}

impl ArtifactGcBatch {
    /// A pod that is being stopped saves its checkpoint, so these must wait until the workflow's pods have ended.
    pub fn has_checkpoints(&self) -> bool {
        self.artifacts.iter().any(|(_, artifact)| artifact.name == CHECKPOINT_NAME)
    }
}

/// Whether a workflow with this metadata has artifacts that are due for deletion, or a finalizer to remove.
pub fn has_garbage_due(metadata: &Metadata) -> bool {
    let strategy = metadata.labels.get(ARTIFACT_GC_LABEL).and_then(|text| text.parse().ok());
    // While one of these is there, Kubernetes would delete or disown the pod that does the work.
    let cascading = metadata.finalizers.iter().any(|name| name == "foregroundDeletion" || name == "orphan");
    metadata.finalizers.iter().any(|name| name == FINALIZER)
        && !cascading
        && strategy.is_some_and(|strategy| is_due(strategy, metadata))
}

fn is_due(strategy: GcStrategy, metadata: &Metadata) -> bool {
    let deleted = metadata.deletion_timestamp.is_some();
    match strategy {
        GcStrategy::Never | GcStrategy::Unset => false,
        GcStrategy::OnWorkflowDeletion => deleted,
        GcStrategy::OnWorkflowCompletion => {
            deleted || metadata.labels.get(names::COMPLETED).is_some_and(|completed| completed == "true")
        }
    }
}

impl Workflow {
    /// Adds the finalizer and the label for an artifact that has just been stored with this strategy.
    pub fn expect_garbage(&mut self, strategy: GcStrategy) {
        if !strategy.deletes() {
            return;
        }
        let metadata = &mut self.metadata;
        let mut first = strategy;
        if metadata.finalizers.iter().any(|name| name == FINALIZER) {
            let known = metadata.labels.get(ARTIFACT_GC_LABEL).and_then(|text| text.parse().ok());
            first = known.map_or(strategy, |known| strategy.min(known));
        } else {
            metadata.finalizers.push(FINALIZER.into());
        }
        metadata.labels.insert(ARTIFACT_GC_LABEL.into(), first.to_string());
    }

    /// The next batch of artifacts that are due, all with the same service account and pod metadata.
    pub fn garbage(&self) -> Option<ArtifactGcBatch> {
        let outputs =
            self.collectable().map(|(node, artifact, rule)| (&*node.id, Cow::Borrowed(artifact), rule));
        let checkpoints = self.checkpoints().map(|(step, artifact, rule)| (step, Cow::Owned(artifact), rule));
        let mut due = outputs
            .chain(checkpoints)
            .filter(|(_, _, rule)| is_due(rule.strategy, &self.metadata))
            .peekable();
        let rule = due.peek()?.2.clone();
        let alike = due.filter(|(_, _, other)| {
            (&other.service_account_name, &other.pod_metadata)
                == (&rule.service_account_name, &rule.pod_metadata)
        });
        let artifacts =
            alike.take(BATCH_LIMIT).map(|(node, artifact, _)| (node.to_owned(), self.located(&artifact)));
        Some(ArtifactGcBatch { rule: rule.clone(), artifacts: artifacts.collect() })
    }

    /// Notes that these artifacts have gone.
    pub fn mark_deleted(&mut self, garbage: &ArtifactGcBatch) {
        for (node, gone) in &garbage.artifacts {
            if gone.name == CHECKPOINT_NAME {
                self.state.checkpoints.remove(node);
            }
            let outputs = self.status.nodes.get_mut(node).and_then(|node| node.outputs.as_mut());
            let artifacts = outputs.into_iter().flat_map(|outputs| &mut outputs.artifacts);
            artifacts
                .filter(|artifact| artifact.name == gone.name)
                .for_each(|artifact| artifact.deleted = true);
        }
        self.status.conditions.retain(|condition| condition.kind != CONDITION);
        self.review_garbage();
    }

    /// Notes why artifacts could not be deleted. With `give_up`, the workflow is no longer kept for them.
    pub fn mark_undeletable(&mut self, reason: String, give_up: bool) {
        self.status.set_condition(CONDITION, reason);
        if give_up {
            self.release_garbage();
        }
    }

    /// Updates the label for the artifacts that are left, or removes it and the finalizer if none are.
    pub fn review_garbage(&mut self) {
        let of_checkpoints = self.checkpoints().next().map(|(_, _, rule)| rule.strategy);
        match self.collectable().map(|(_, _, rule)| rule.strategy).chain(of_checkpoints).min() {
            Some(first) => drop(self.metadata.labels.insert(ARTIFACT_GC_LABEL.into(), first.to_string())),
            None => self.release_garbage(),
        }
    }

    fn release_garbage(&mut self) {
        self.metadata.finalizers.retain(|name| name != FINALIZER);
        self.metadata.labels.remove(ARTIFACT_GC_LABEL);
    }

    /// The artifacts that are still to be deleted, with their nodes and their rules. They are only what
    /// this workflow's own pods stored: a cache's outputs are another workflow's.
    pub fn collectable(&self) -> impl Iterator<Item = (&Node, &Artifact, ArtifactGc)> {
        let ran = self.status.nodes.values().filter(|node| has_pod(node));
        ran.flat_map(|node| {
            let artifacts = node.outputs.iter().flat_map(|outputs| &outputs.artifacts);
            let left = artifacts.filter(|artifact| !artifact.deleted);
            left.filter_map(move |artifact| Some((node, artifact, artifact.deletion_rule()?)))
        })
    }

    /// The artifact with its complete location. The status stores only the key of one that is in the
    /// workflow's repository.
    pub fn located(&self, artifact: &Artifact) -> Artifact {
        let (own, chosen) = (artifact.location(), self.status.artifact_repository_ref.as_ref());
        match chosen.and_then(|chosen| chosen.artifact_repository.location().ok()?) {
            Some(repository) if own.is_key_only() => artifact.clone().at(repository.with_key(own.key())),
            _ => artifact.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn completed(nodes: Value) -> Workflow {
        let repository = json!({"artifactRepository": {"s3": {"bucket": "ours"}}});
        let status = json!({"nodes": nodes, "artifactRepositoryRef": repository});
        let metadata = json!({"labels": {names::COMPLETED: "true"}});
        let mut workflow = Workflow::decode(json!({"metadata": metadata, "status": status})).unwrap();
        workflow.expect_garbage(GcStrategy::OnWorkflowCompletion);
        workflow.expect_garbage(GcStrategy::OnWorkflowDeletion);
        workflow
    }

    fn artifact(name: &str, strategy: &str, account: &str) -> Value {
        let rule = json!({"strategy": strategy, "serviceAccountName": account});
        json!({"name": name, "s3": {"key": name}, "artifactGC": rule})
    }

    fn collect(workflow: &mut Workflow) -> Vec<String> {
        assert!(has_garbage_due(&workflow.metadata));
        let garbage = workflow.garbage().unwrap();
        workflow.mark_deleted(&garbage);
        let place = |artifact: &Artifact| artifact.s3.as_ref().map(|s3| format!("{}/{}", s3.bucket, s3.key));
        garbage.artifacts.iter().filter_map(|(_, artifact)| place(artifact)).collect()
    }

    #[test]
    fn each_artifact_goes_at_its_own_time_and_under_its_own_account() {
        let artifacts = [
            artifact("a", "OnWorkflowCompletion", "x"),
            artifact("b", "OnWorkflowCompletion", "y"),
            artifact("c", "OnWorkflowCompletion", "x"),
            artifact("d", "OnWorkflowDeletion", "x"),
            artifact("e", "Never", "x"),
        ];
        let mut workflow =
            completed(json!({"n": {"id": "n", "type": "Pod", "outputs": {"artifacts": artifacts}}}));
        assert_eq!(collect(&mut workflow), ["ours/a", "ours/c"]);
        assert_eq!(collect(&mut workflow), ["ours/b"]);
        assert!(!has_garbage_due(&workflow.metadata));
        assert_eq!(workflow.metadata.finalizers, [FINALIZER]);
        workflow.metadata.deletion_timestamp = Some(jiff::Timestamp::UNIX_EPOCH);
        assert_eq!(collect(&mut workflow), ["ours/d"]);
        assert!(workflow.metadata.finalizers.is_empty());
    }

    #[test]
    fn outputs_that_came_from_a_cache_or_another_run_are_left() {
        let outputs = json!({"artifacts": [artifact("a", "OnWorkflowCompletion", "")]});
        let mut workflow = completed(json!({
            "hit": {"id": "hit", "type": "Pod", "memoizationStatus": {"hit": true}, "outputs": outputs},
            "copied": {"id": "copied", "type": "Skipped", "outputs": outputs},
        }));
        assert_eq!(workflow.garbage(), None);
        workflow.review_garbage();
        assert!(workflow.metadata.finalizers.is_empty());
    }
}
