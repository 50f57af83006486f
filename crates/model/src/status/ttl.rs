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
            Phase::Failed => strategies().find_map(|strategy| strategy.seconds_after_failure),
            // As in Argo, `secondsAfterFailure` is only for the phase Failed.
            Phase::Error => None,
            _ => return None,
        };
        let seconds =
            particular.or_else(|| strategies().find_map(|strategy| strategy.seconds_after_completion))?;
        Some(self.status.finished_at?.as_second().saturating_add(seconds.max(0)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_phase_has_its_own_time_and_an_error_goes_by_completion() {
        let expiry = |phase: &str, strategy: &serde_json::Value| {
            let status = json!({"phase": phase, "finishedAt": "1970-01-01T00:00:00Z"});
            let object = json!({"metadata": {}, "spec": {"ttlStrategy": strategy}, "status": status});
            Workflow::decode(object).unwrap().expiry()
        };
        let all = json!({"secondsAfterSuccess": 1, "secondsAfterFailure": 2, "secondsAfterCompletion": 3});
        let phases = ["Succeeded", "Failed", "Error", "Running"];
        assert_eq!(phases.map(|phase| expiry(phase, &all)), [Some(1), Some(2), Some(3), None]);
        assert_eq!(expiry("Error", &json!({"secondsAfterFailure": 2})), None);
    }
}
