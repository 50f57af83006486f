//! How far one call has come, and the same for a set of calls.

use podreeve_model::status::{Node, Outcome, Phase, StatedWait};

/// Where a call stands.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// It has no node yet, for this reason.
    Held(StatedWait),
    /// It has no node and will get none.
    Dropped(Outcome),
    Running,
    /// It is a daemon, and is up.
    Serving,
    Finished(Phase),
}

impl Progress {
    pub fn of(node: &Node) -> Self {
        match node.phase {
            phase if phase.is_finished() => Self::Finished(phase),
            _ if node.daemoned => Self::Serving,
            _ => Self::Running,
        }
    }
}

/// Where a set of calls stands.
#[derive(Debug, Default)]
pub struct Summary {
    /// A call has yet to end. A daemon that is up does not count.
    pub running: bool,
    /// A daemon is up.
    pub serving: bool,
    /// Why something has not started.
    pub held: Option<StatedWait>,
    /// Why something will never start.
    pub dropped: Option<Outcome>,
    /// A daemon that was up, and is being replaced.
    pub daemon_down: Option<StatedWait>,
    /// A daemon that was up, and has failed for good.
    pub daemon_failed: Option<Outcome>,
}

impl From<Progress> for Summary {
    fn from(progress: Progress) -> Self {
        let mut summary = Self::default();
        summary.count(progress);
        summary
    }
}

impl Summary {
    pub fn count(&mut self, progress: Progress) {
        match progress {
            Progress::Held(reason) => drop(self.held.get_or_insert(reason)),
            Progress::Dropped(outcome) => drop(self.dropped.get_or_insert(outcome)),
            Progress::Running => self.running = true,
            Progress::Serving => self.serving = true,
            Progress::Finished(_) => {}
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.running |= other.running;
        self.serving |= other.serving;
        self.held = self.held.take().or(other.held);
        self.dropped = self.dropped.take().or(other.dropped);
        self.daemon_down = self.daemon_down.take().or(other.daemon_down);
        self.daemon_failed = self.daemon_failed.take().or(other.daemon_failed);
    }

    /// Whether the calls have all ended and left nothing for their caller to act on.
    pub fn is_empty(&self) -> bool {
        let has_daemon = self.serving || self.daemon_down.is_some() || self.daemon_failed.is_some();
        self.is_settled() && !has_daemon && self.dropped.is_none()
    }

    /// Whether there is nothing more to wait for.
    pub fn is_settled(&self) -> bool {
        !self.running && self.held.is_none()
    }
}
