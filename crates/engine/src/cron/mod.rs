//! What a CronWorkflow needs next, from it and its workflows as they are stored. No I/O.
//!
//! A run's name is made of its scheduled time, so it cannot be created twice, and the status is
//! worked out from the workflows that exist. So a crash between any two steps loses nothing.

mod conditions;
mod workflow;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::{
    API_VERSION, ConcurrencyPolicy, CronWorkflowSpec, Kind, Metadata, Schedule, argo_types, unknown_fields,
};
use podreeve_model::status::{Condition, names, whole_seconds};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::workflow::{Trigger, new_workflow};

/// With no `startingDeadlineSeconds`, how late a run may start. It covers a restart or a change of leader.
const CATCH_UP: SignedDuration = SignedDuration::from_mins(5);
/// The least that a deadline allows: nothing starts in the very instant that it is due.
const MIN_DEADLINE: SignedDuration = SignedDuration::from_secs(2);
pub const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(2);
const NAME_LIMIT: usize = Kind::CronWorkflow.longest_name();
const SCHEDULE_ANNOTATION: &str = "podreeve.dev/schedule";

#[derive(Debug, PartialEq)]
pub enum CronAction {
    /// A merge patch of the CronWorkflow.
    Save(Value),
    Create(Value),
    Terminate(String),
    Delete(String),
    /// There is nothing to do until then, or until something changes.
    Rest(Option<Timestamp>),
}

argo_types! {
    pub struct Cron {
        pub metadata: Metadata,
        pub status: CronStatus,
    }

    pub struct CronStatus {
        pub active: Vec<Value>,
        pub last_scheduled_time: Option<Timestamp>,
        pub conditions: Vec<Condition>,
        pub succeeded: u64,
        pub failed: u64,
        pub phase: String,
    }

    /// What Argo's status has no place for.
    pub struct ScheduleAnnotation {
        /// The schedule that was last in force, which is none while suspended.
        pub schedule: String,
        /// When that came into force. Intervals count from here.
        pub origin: Option<Timestamp>,
        /// The last time that was passed over.
        pub skipped: Option<Timestamp>,
    }
}

/// One of its workflows.
struct Run {
    metadata: Metadata,
    scheduled: Option<Timestamp>,
}

impl Run {
    fn phase(&self) -> Option<&str> {
        let label = |key| self.metadata.labels.get(key).map(String::as_str);
        label(names::PHASE).filter(|_| label(names::COMPLETED) == Some("true"))
    }
}

/// What has been done for this CronWorkflow since it was last at rest, and does not show in what is stored.
#[derive(Default)]
pub struct CronProgress {
    pub terminated: Vec<String>,
    /// Why the API server would not have the run that is due.
    pub refusal: Option<String>,
    /// The same, if that is trouble with our access. The run is then tried again until its deadline.
    pub denial: Option<String>,
}

/// `local` is the controller's time zone, which holds for a CronWorkflow that names none.
pub fn decide(
    object: &Value,
    workflows: &[Value],
    done: &CronProgress,
    now: Timestamp,
    local: &TimeZone,
) -> CronAction {
    let stored = Cron::deserialize(object).unwrap_or_else(|_| Cron {
        metadata: Metadata::deserialize(&object["metadata"]).unwrap_or_default(),
        ..Cron::default()
    });
    let runs = runs_of(&stored, workflows);
    let stored_mark = stored
        .metadata
        .annotations
        .get(SCHEDULE_ANNOTATION)
        .and_then(|text| serde_json::from_str::<ScheduleAnnotation>(text).ok());
    // A copy of a CronWorkflow has its annotations, and must not catch up on times before it was made.
    let stored_mark = stored_mark.filter(|mark| mark.origin >= stored.metadata.creation_timestamp);
    let (mut cron, mut mark) = (
        Cron { status: take_stock(&stored, &runs), ..stored.clone() },
        stored_mark.clone().unwrap_or_default(),
    );
    // An expression that fails now may hold at the next scheduled time.
    let mut next_time = None;
    let step = read_spec(object, &stored, local).and_then(|(spec, schedules)| {
        next_time = first_after(&schedules, mark.origin.unwrap_or(now), now);
        let stopped = conditions::must_stop(&spec, &cron, now)?;
        cron.status.phase = if stopped { "Stopped" } else { "Active" }.into();
        let written = if stopped || spec.suspend {
            String::new()
        } else {
            json!([spec.timezone, spec.schedules, spec.schedule]).to_string()
        };
        if stored_mark.is_none() || mark.schedule != written {
            let origin = if stored_mark.is_none() {
                stored.metadata.creation_timestamp
            } else {
                Some(whole_seconds(now))
            };
            mark = ScheduleAnnotation { schedule: written, origin, skipped: None };
        }
        let schedules = if mark.schedule.is_empty() { &[] } else { &schedules[..] };
        let step = Scheduler { object, spec: &spec, schedules, runs: &runs, done, now }
            .next(&mut cron, &mut mark)?;
        Ok(surplus(&spec, &runs).filter(|_| matches!(step, CronAction::Rest(_))).unwrap_or(step))
    });
    cron.status.conditions.retain(|condition| condition.kind != "SpecError");
    cron.status.conditions.extend(step.as_ref().err().map(|message| condition("SpecError", message)));
    if cron.status == stored.status && stored_mark.unwrap_or_default() == mark {
        return step.unwrap_or(CronAction::Rest(next_time));
    }
    let CronStatus { active, last_scheduled_time, conditions, succeeded, failed, phase } = cron.status;
    CronAction::Save(json!({
        "metadata": {"resourceVersion": stored.metadata.resource_version, "annotations": {SCHEDULE_ANNOTATION: json!(mark).to_string()}},
        "status": {
            "active": active, "lastScheduledTime": last_scheduled_time, "conditions": conditions,
            "succeeded": succeeded, "failed": failed, "phase": phase,
        },
    }))
}

fn first_after(schedules: &[Schedule], origin: Timestamp, time: Timestamp) -> Option<Timestamp> {
    schedules.iter().filter_map(|schedule| schedule.next(origin, time)).min()
}

fn read_spec(
    object: &Value,
    cron: &Cron,
    local: &TimeZone,
) -> Result<(CronWorkflowSpec, Vec<Schedule>), String> {
    if cron.metadata.name.len() > NAME_LIMIT {
        return Err(format!("a CronWorkflow's name may have at most {NAME_LIMIT} characters"));
    }
    // A run would get what is left of it after the cut.
    podreeve_model::manifest::depth::check(&object["spec"]["workflowSpec"])
        .map_err(|error| format!("spec.workflowSpec {error}"))?;
    // What else is wrong with the workflow's own spec shows on each run, as for any workflow.
    let mut own = object["spec"].as_object().cloned().unwrap_or_default();
    own.remove("workflowSpec");
    let own = Value::Object(own);
    if let Some(problem) = unknown_fields::<CronWorkflowSpec>(&own, "spec").first() {
        return Err(problem.to_string());
    }
    let spec: CronWorkflowSpec =
        serde_path_to_error::deserialize(&own).map_err(|error| format!("spec.{error}"))?;
    let written = spec.schedules.iter().chain(Some(&spec.schedule).filter(|schedule| !schedule.is_empty()));
    let parse = |text: &String| {
        Schedule::parse(text, &spec.timezone, local)
            .map_err(|cause| format!("{text:?} is not a schedule: {cause}"))
    };
    match written.map(parse).collect::<Result<Vec<_>, _>>()? {
        schedules if schedules.is_empty() => Err("it needs at least one entry in `schedules`".into()),
        schedules => Ok((spec, schedules)),
    }
}

/// Oldest first.
fn runs_of(cron: &Cron, workflows: &[Value]) -> Vec<Run> {
    let owned = |workflow: &&Value| {
        let mut owners = workflow["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        owners.any(|owner| owner["uid"] == *cron.metadata.uid)
    };
    let run = |metadata: Metadata| Run {
        scheduled: metadata.annotations.get(names::SCHEDULED_TIME).and_then(|time| time.parse().ok()),
        metadata,
    };
    let mut runs: Vec<_> = workflows
        .iter()
        .filter(owned)
        .flat_map(|workflow| Metadata::deserialize(&workflow["metadata"]))
        .map(run)
        .collect();
    runs.sort_by_key(|run| (run.scheduled, run.metadata.creation_timestamp));
    runs
}

/// Counts the runs that have finished since the status was written, and lists those that have not.
fn take_stock(cron: &Cron, runs: &[Run]) -> CronStatus {
    let before = &cron.status;
    let mut status = CronStatus { active: Vec::new(), ..before.clone() };
    for run @ Run { metadata, scheduled } in runs {
        let uncounted = *scheduled > before.last_scheduled_time
            || before.active.iter().any(|active| active["uid"] == *metadata.uid);
        match run.phase() {
            None if metadata.deletion_timestamp.is_some() => {}
            None => status.active.push(json!({
                "apiVersion": API_VERSION, "kind": "Workflow",
                "namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid,
            })),
            Some("Succeeded") => status.succeeded += u64::from(uncounted),
            Some(_) => status.failed += u64::from(uncounted),
        }
        if *scheduled > status.last_scheduled_time {
            status.last_scheduled_time = *scheduled;
            status.conditions.retain(|condition| condition.kind != "SubmissionError");
        }
    }
    status
}

/// Deletes the oldest finished run that is past the history limits.
fn surplus(spec: &CronWorkflowSpec, runs: &[Run]) -> Option<CronAction> {
    let limits = [
        (true, spec.successful_jobs_history_limit.unwrap_or(3)),
        (false, spec.failed_jobs_history_limit.unwrap_or(1)),
    ];
    limits.into_iter().find_map(|(succeeded, limit)| {
        let kept = runs.iter().rev().filter(|run| run.metadata.deletion_timestamp.is_none());
        let finished =
            kept.filter(|run| run.phase().is_some_and(|phase| (phase == "Succeeded") == succeeded));
        finished.skip(limit.try_into().ok()?).last().map(|run| CronAction::Delete(run.metadata.name.clone()))
    })
}

fn condition(kind: &str, message: &str) -> Condition {
    Condition { kind: kind.into(), status: "True".into(), message: message.into() }
}

struct Scheduler<'a> {
    object: &'a Value,
    spec: &'a CronWorkflowSpec,
    schedules: &'a [Schedule],
    runs: &'a [Run],
    done: &'a CronProgress,
    now: Timestamp,
}

impl Scheduler<'_> {
    fn next(&self, cron: &mut Cron, mark: &mut ScheduleAnnotation) -> Result<CronAction, String> {
        let (origin, now, policy) = (mark.origin.unwrap_or(self.now), self.now, self.spec.concurrency_policy);
        let following = |time: &Timestamp| first_after(self.schedules, origin, *time);
        let rest = CronAction::Rest(following(&now));
        let deadline =
            self.spec.starting_deadline_seconds.filter(|seconds| *seconds > 0).map(SignedDuration::from_secs);
        let oldest = now.checked_sub(deadline.unwrap_or(CATCH_UP).max(MIN_DEADLINE)).ok();
        let settled = [mark.origin, mark.skipped, cron.status.last_scheduled_time, oldest]
            .into_iter()
            .flatten()
            .max()
            .unwrap_or(now);
        let mut missed =
            std::iter::successors(following(&settled), following).take_while(|time| *time <= now);
        // With a deadline, as in Argo, only the latest is made up for. Nor is there room for more unless runs may overlap.
        let all = deadline.is_none() && policy == ConcurrencyPolicy::Allow;
        let Some(due) = (if all { missed.next() } else { missed.last() }) else { return Ok(rest) };

        let mut active =
            self.runs.iter().filter(|run| run.phase().is_none() && run.metadata.deletion_timestamp.is_none());
        if let Some(reason) = &self.done.denial {
            cron.status.conditions = vec![condition("SubmissionError", reason)];
            return Ok(CronAction::Rest(Some(now + RETRY_AFTER)));
        } else if let Some(reason) = &self.done.refusal {
            cron.status.conditions = vec![condition("SubmissionError", reason)];
        } else if conditions::may_run(self.spec, cron, now)? {
            let replaced = active.clone().find(|run| !self.done.terminated.contains(&run.metadata.name));
            match (policy, replaced) {
                // With a deadline it may still start, if the run in its way ends in time.
                (ConcurrencyPolicy::Forbid, Some(_)) if deadline.is_some() => return Ok(rest),
                (ConcurrencyPolicy::Forbid, _) if active.next().is_some() => {}
                (ConcurrencyPolicy::Replace, Some(run)) => {
                    return Ok(CronAction::Terminate(run.metadata.name.clone()));
                }
                _ => return Ok(CronAction::Create(new_workflow(self.object, Trigger::Schedule, due))),
            }
        }
        mark.skipped = Some(due);
        Ok(rest)
    }
}
