//! The times that a CronWorkflow's schedules name, for a user who asks about past or coming runs.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use podreeve_model::manifest::Schedule;
use serde_json::Value;

use super::scheduler::first_after;
use super::{Cron, read_spec};

pub struct Timetable {
    schedules: Vec<Schedule>,
    origin: Timestamp,
}

impl Timetable {
    /// Fails with the message of the CronWorkflow's `SpecError`. `local` is the controller's time zone.
    pub fn of(object: &Value, local: &TimeZone) -> Result<Self, String> {
        let cron = Cron::read(object);
        let (_, schedules) = read_spec(object, &cron, local)?;
        let origin = cron.schedule_annotation().and_then(|state| state.origin);
        Ok(Self { schedules, origin: origin.or(cron.metadata.creation_timestamp).unwrap_or_default() })
    }

    /// The times after `time`, in order. A time that several schedules name comes once.
    pub fn after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        let next = |time: &Timestamp| first_after(&self.schedules, self.origin, *time);
        std::iter::successors(next(&time), next)
    }
}
