//! `ttlStrategy`: when a finished workflow is deleted.
//!
//! Finished workflows are not held in memory, so a label says when to look at one again.

use super::names::EXPIRY_LABEL;
use super::{Phase, Workflow};

impl Workflow {
    /// Sets or removes the expiry label, according to the workflow's phase and its `ttlStrategy`.
    pub fn mark_expiry(&mut self) {
        self.state.expiry = self.expiry();
        match self.state.expiry {
            Some(time) => self.metadata.labels.insert(EXPIRY_LABEL.into(), time.to_string()),
            None => self.metadata.labels.remove(EXPIRY_LABEL),
        };
    }

    /// Whether `ttlStrategy` has been edited since the label was written. A user's edit of the label itself
    /// is left alone.
    pub fn has_stale_expiry(&self) -> bool {
        let labelled = || self.metadata.labels.get(EXPIRY_LABEL)?.parse().ok();
        self.spec.is_ok() && self.state.expiry.or_else(labelled) != self.expiry()
    }

    fn expiry(&self) -> Option<i64> {
        let own = self.spec.as_ref().ok().and_then(|spec| spec.ttl_strategy.as_ref());
        let joined = self.running_spec().and_then(|spec| spec.ttl_strategy.as_ref());
        let strategies = || own.into_iter().chain(joined);
        let particular = match self.status.phase? {
            Phase::Succeeded => strategies().find_map(|strategy| strategy.seconds_after_success),
            Phase::Failed | Phase::Error => strategies().find_map(|strategy| strategy.seconds_after_failure),
            _ => return None,
        };
        let seconds =
            particular.or_else(|| strategies().find_map(|strategy| strategy.seconds_after_completion))?;
        Some(self.status.finished_at?.as_second().saturating_add(seconds.max(0)))
    }
}
