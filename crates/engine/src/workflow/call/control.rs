//! What a caller hands down to its calls: whether they may start, and whether they must stop.

use jiff::Timestamp;
use podreeve_model::status::{StatedWait, StopReason};

use super::progress::Progress;

#[derive(Clone, Debug, Default)]
pub struct Control {
    /// Nothing starts, and what runs is ended.
    pub stop_reason: Option<StopReason>,
    /// Nothing starts yet, for this reason.
    pub hold: Option<StatedWait>,
    /// When the workflow's own deadline will stop it.
    pub deadline: Option<Timestamp>,
    pub exit_handler: bool,
    pub depth: usize,
}

impl Control {
    pub fn stopped_if(&self, scope_has_ended: bool) -> Self {
        Self {
            stop_reason: self.stop_reason.or(scope_has_ended.then_some(StopReason::ScopeEnded)),
            ..self.clone()
        }
    }

    pub fn held(&self, reason: Option<StatedWait>) -> Self {
        Self { hold: self.hold.clone().or(reason), ..self.clone() }
    }

    /// The workflow's deadline does not apply to an exit handler, and only Terminate stops it.
    pub fn for_exit_handler(&self) -> Self {
        Self {
            stop_reason: self.stop_reason.filter(|stop_reason| *stop_reason == StopReason::Terminate),
            hold: self.hold.clone().filter(|_| self.stop_reason.is_none()),
            deadline: None,
            exit_handler: true,
            depth: self.depth,
        }
    }

    /// What becomes of a call that has no node yet, if it may not start.
    pub fn blocker(&self) -> Option<Progress> {
        let dropped = self.stop_reason.map(|stop_reason| Progress::Dropped(stop_reason.outcome()));
        dropped.or_else(|| self.hold.clone().map(Progress::Held))
    }
}
