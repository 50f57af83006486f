//! Where a step's checkpoint is kept, and the promise that it goes when the workflow does.

use super::Workflow;
use crate::manifest::{Archive, Artifact, ArtifactGc, GcStrategy, Location, Tar, join_key};

/// What messages call it. No artifact of a manifest can have this name.
pub const CHECKPOINT_NAME: &str = "(checkpoint)";

impl Workflow {
    /// The checkpoint of the step whose Retry node, or only Pod node, has this id. Its key starts with the fixed
    /// part of the repository's `keyFormat`, since the store's credentials may reach nothing else.
    pub fn checkpoint(&self, step: &str, repository: Location) -> Artifact {
        let format = repository.key();
        let prefix =
            format.split_once("{{").map_or(format, |(text, _)| text.rsplit_once('/').unzip().0.unwrap_or(""));
        let key = join_key(prefix, &format!("podreeve-checkpoints/{}/{step}.tgz", self.metadata.uid));
        // It is packed within a grace period.
        let archive = Archive { tar: Some(Tar { compression_level: Some(1) }), ..Archive::default() };
        let artifact = Artifact {
            name: CHECKPOINT_NAME.into(),
            archive: Some(archive),
            optional: true,
            ..Artifact::default()
        };
        artifact.at(repository.with_key(&key))
    }

    /// Notes, before the step has a pod, that it may leave a checkpoint. Returns whether that is new.
    pub fn expect_checkpoint(&mut self, step: &str) -> bool {
        self.expect_garbage(GcStrategy::OnWorkflowDeletion);
        self.state.checkpoints.insert(step.into())
    }

    pub fn forget_checkpoint(&mut self, step: &str) {
        if self.state.checkpoints.remove(step) && self.state.checkpoints.is_empty() {
            self.review_garbage();
        }
    }

    /// The checkpoints that may exist, each with its step, and the rule under which they are deleted.
    pub(super) fn checkpoints(&self) -> impl Iterator<Item = (&str, Artifact, ArtifactGc)> {
        let spec = self.running_spec();
        let account = spec.map(|spec| spec.service_account_name.clone()).unwrap_or_default();
        let own = ArtifactGc { strategy: GcStrategy::OnWorkflowDeletion, ..ArtifactGc::default() };
        let mut rule =
            ArtifactGc::join(Some(&own), spec.and_then(|spec| spec.artifact_gc.as_ref())).unwrap_or(own);
        // The workflow has not asked for `artifactGC`, so the account that saved them may be the only one that can.
        if rule.service_account_name.is_empty() && !account.contains("{{") {
            rule.service_account_name = account;
        }
        let chosen = self.status.artifact_repository_ref.as_ref();
        let repository = chosen.and_then(|chosen| chosen.artifact_repository.location().ok()?);
        self.state.checkpoints.iter().filter_map(move |step| {
            Some((step.as_str(), self.checkpoint(step, repository.clone()?), rule.clone()))
        })
    }
}
