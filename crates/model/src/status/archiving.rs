//! The label by which the controller hands a finished workflow to the archive, and keeps it until it is there.

use std::collections::BTreeMap;

use super::Workflow;
use super::names::{ARCHIVING_PENDING, ARCHIVING_STATUS, PERSISTED};
use crate::config::Persistence;

/// Whether a workflow with these labels must not be deleted yet.
pub fn awaits_archiving(labels: &BTreeMap<String, String>) -> bool {
    labels.get(ARCHIVING_STATUS).is_some_and(|status| status == ARCHIVING_PENDING)
}

impl Workflow {
    /// For the write that ends the workflow, so that it is never finished and free to delete before it is archived.
    pub fn mark_for_archiving(&mut self, settings: &Persistence) {
        let labels = &mut self.metadata.labels;
        labels.remove(ARCHIVING_STATUS);
        if settings.archives(labels) {
            labels.insert(ARCHIVING_STATUS.into(), ARCHIVING_PENDING.into());
        }
    }

    /// Whether this is the archive's copy.
    pub fn is_from_archive(&self) -> bool {
        self.metadata.labels.get(ARCHIVING_STATUS).is_some_and(|status| status == PERSISTED)
    }
}
