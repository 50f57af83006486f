//! The time of a pass, and the earliest deadline for which the driver must start another.

use jiff::{SignedDuration, Timestamp};

pub struct Clock {
    now: Timestamp,
    wake: Option<Timestamp>,
}

impl Clock {
    pub fn new(now: Timestamp) -> Self {
        Self { now, wake: None }
    }

    /// Whether `time` has come. If not, the plan asks the driver for a pass at that time.
    pub fn has_come(&mut self, time: Timestamp) -> bool {
        let has_come = time <= self.now;
        if !has_come {
            self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
        }
        has_come
    }

    pub fn wake(&self) -> Option<Timestamp> {
        self.wake
    }
}

/// The end of `duration` from a stored time. That time has lost its fraction of a second, so one
/// second is added: a wait may be that much longer than asked, and is never shorter.
pub fn after(start: Option<Timestamp>, duration: SignedDuration) -> Timestamp {
    let slack = SignedDuration::from_secs(duration.is_positive().into());
    start.unwrap_or_default().checked_add(duration.saturating_add(slack)).unwrap_or(Timestamp::MAX)
}
