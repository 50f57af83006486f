//! Decides whether a run is due, and whether its deadline, `when` and the concurrency policy let it start.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::{ConcurrencyPolicy, CronWorkflowSpec, Schedule};
use serde_json::Value;

use super::runs::Run;
use super::{
    Cron, CronAction, CronProgress, RETRY_AFTER, ScheduleAnnotation, Trigger, condition, conditions,
    new_workflow,
};

/// With no `startingDeadlineSeconds`, how late a run may start. It covers a restart or a change of leader.
const CATCH_UP: SignedDuration = SignedDuration::from_mins(5);
/// A shorter deadline is raised to this, because no run starts in the very instant that it is due.
const MIN_DEADLINE: SignedDuration = SignedDuration::from_secs(2);

/// The earliest time after `time` in any of the schedules. `@every` counts from `origin`.
pub fn first_after(schedules: &[Schedule], origin: Timestamp, time: Timestamp) -> Option<Timestamp> {
    schedules.iter().filter_map(|schedule| schedule.next(origin, time)).min()
}

pub struct Scheduler<'a> {
    pub object: &'a Value,
    pub spec: &'a CronWorkflowSpec,
    pub schedules: &'a [Schedule],
    pub runs: &'a [Run],
    pub progress: &'a CronProgress,
    pub now: Timestamp,
}

impl Scheduler<'_> {
    /// Records a run that is skipped in `state`, and one that cannot be created in the conditions of `cron`.
    pub fn next(&self, cron: &mut Cron, state: &mut ScheduleAnnotation) -> Result<CronAction, String> {
        let (origin, now, policy) =
            (state.origin.unwrap_or(self.now), self.now, self.spec.concurrency_policy);
        let next_after = |time: &Timestamp| first_after(self.schedules, origin, *time);
        let wait = CronAction::Wait(next_after(&now));
        let deadline =
            self.spec.starting_deadline_seconds.filter(|seconds| *seconds > 0).map(SignedDuration::from_secs);
        let oldest = now.checked_sub(deadline.unwrap_or(CATCH_UP).max(MIN_DEADLINE)).ok();
        let handled_until = [state.origin, state.skipped, cron.status.last_scheduled_time, oldest]
            .into_iter()
            .flatten()
            .max()
            .unwrap_or(now);
        let mut missed =
            std::iter::successors(next_after(&handled_until), next_after).take_while(|time| *time <= now);
        // Every missed run starts only if there is no deadline and runs may overlap. Otherwise only the latest does.
        let starts_all = deadline.is_none() && policy == ConcurrencyPolicy::Allow;
        let Some(due) = (if starts_all { missed.next() } else { missed.last() }) else { return Ok(wait) };

        let mut active = self.runs.iter().filter(|run| run.is_active());
        if let Some(reason) = &self.progress.denial {
            cron.status.conditions = vec![condition("SubmissionError", reason)];
            return Ok(CronAction::Wait(Some(now + RETRY_AFTER)));
        } else if let Some(reason) = &self.progress.refusal {
            cron.status.conditions = vec![condition("SubmissionError", reason)];
        } else if conditions::may_run(self.spec, cron, now)? {
            let replaced = active.clone().find(|run| !self.progress.terminated.contains(&run.metadata.name));
            match (policy, replaced) {
                // The run is not skipped yet, because the active run may end before the deadline.
                (ConcurrencyPolicy::Forbid, Some(_)) if deadline.is_some() => return Ok(wait),
                (ConcurrencyPolicy::Forbid, _) if active.next().is_some() => {}
                (ConcurrencyPolicy::Replace, Some(run)) => {
                    return Ok(CronAction::Terminate(run.metadata.name.clone()));
                }
                _ => return Ok(CronAction::Create(new_workflow(self.object, Trigger::Schedule, due))),
            }
        }
        state.skipped = Some(due);
        Ok(wait)
    }
}
