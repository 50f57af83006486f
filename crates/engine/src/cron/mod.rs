//! Decides a CronWorkflow's next action, from the stored object and the workflows that it owns.
//!
//! A run is named after its scheduled time, so it cannot be created twice, and the status is worked
//! out from the workflows that exist. So a crash between any two actions loses nothing.

mod conditions;
mod runs;
mod scheduler;
mod timetable;
mod workflow;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use podreeve_model::manifest::{CronWorkflowSpec, Kind, Metadata, Schedule, argo_types, unknown_fields};
use podreeve_model::status::{Condition, awaits_archiving, whole_seconds};
use serde::Deserialize;
use serde_json::{Value, json};

use self::runs::{excess_history, owned_runs, updated_status};
use self::scheduler::{Scheduler, first_after};
pub use self::timetable::Timetable;
pub use self::workflow::{Trigger, new_workflow};

pub const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(2);
/// Finished runs are not watched, so one that waits to be archived is looked at again this often.
const ARCHIVING_POLL: SignedDuration = SignedDuration::from_secs(10);
const NAME_LIMIT: usize = Kind::CronWorkflow.longest_name();
pub const SCHEDULE_ANNOTATION: &str = "podreeve.dev/schedule";

#[derive(Debug, PartialEq)]
pub enum CronAction {
    /// A merge patch of the CronWorkflow.
    Save(Value),
    Create(Value),
    Terminate(String),
    Delete(String),
    /// There is nothing to do until then, or until something changes.
    Wait(Option<Timestamp>),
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

    /// The scheduler's own state, kept in an annotation because Argo's status has no fields for it.
    pub struct ScheduleAnnotation {
        /// The schedule that was last in force. It is empty while the CronWorkflow is suspended or stopped.
        pub schedule: String,
        /// When that came into force. Intervals count from here.
        pub origin: Option<Timestamp>,
        /// The latest scheduled time whose run was skipped.
        pub skipped: Option<Timestamp>,
    }
}

impl Cron {
    /// A status that cannot be read counts as empty.
    pub fn read(object: &Value) -> Self {
        Self::deserialize(object).unwrap_or_else(|_| Self {
            metadata: Metadata::deserialize(&object["metadata"]).unwrap_or_default(),
            ..Self::default()
        })
    }

    fn schedule_annotation(&self) -> Option<ScheduleAnnotation> {
        let state: ScheduleAnnotation =
            serde_json::from_str(self.metadata.annotations.get(SCHEDULE_ANNOTATION)?).ok()?;
        // A copy of a CronWorkflow has its annotations, and must not catch up on times before it was made.
        (state.origin >= self.metadata.creation_timestamp).then_some(state)
    }
}

/// What the caller has done in this reconcile that the stored objects do not show.
#[derive(Default)]
pub struct CronProgress {
    pub terminated: Vec<String>,
    /// Why the API server rejected the run that is due. That run is skipped.
    pub refusal: Option<String>,
    /// Why the controller may not create the run that is due. That run is tried again until its deadline.
    pub denial: Option<String>,
}

/// `local` is the controller's time zone, which holds for a CronWorkflow that names none.
pub fn decide(
    object: &Value,
    workflows: &[Value],
    progress: &CronProgress,
    now: Timestamp,
    local: &TimeZone,
) -> CronAction {
    let stored = Cron::read(object);
    let (runs, stored_state) = (owned_runs(&stored, workflows), stored.schedule_annotation());
    let (mut cron, mut state) = (
        Cron { status: updated_status(&stored, &runs), ..stored.clone() },
        stored_state.clone().unwrap_or_default(),
    );
    // An expression that fails now may hold at the next scheduled time.
    let mut next_time = None;
    let action = read_spec(object, &stored, local).and_then(|(spec, schedules)| {
        next_time = first_after(&schedules, state.origin.unwrap_or(now), now);
        let stopped = conditions::must_stop(&spec, &cron, now)?;
        cron.status.phase = if stopped { "Stopped" } else { "Active" }.into();
        let written = if stopped || spec.suspend {
            String::new()
        } else {
            json!([spec.timezone, spec.schedules, spec.schedule]).to_string()
        };
        if stored_state.is_none() || state.schedule != written {
            let origin = if stored_state.is_none() {
                stored.metadata.creation_timestamp
            } else {
                Some(whole_seconds(now))
            };
            state = ScheduleAnnotation { schedule: written, origin, skipped: None };
        }
        let schedules = if state.schedule.is_empty() { &[] } else { &schedules[..] };
        let action = Scheduler { object, spec: &spec, schedules, runs: &runs, progress, now }
            .next(&mut cron, &mut state)?;
        let (CronAction::Wait(wake), excess) = (&action, excess_history(&spec, &runs)) else {
            return Ok(action);
        };
        Ok(match excess.iter().find(|run| !awaits_archiving(&run.metadata.labels)) {
            Some(run) => CronAction::Delete(run.metadata.name.clone()),
            None if excess.is_empty() => action,
            None => CronAction::Wait(wake.iter().copied().chain([now + ARCHIVING_POLL]).min()),
        })
    });
    cron.status.conditions.retain(|condition| condition.kind != "SpecError");
    cron.status.conditions.extend(action.as_ref().err().map(|message| condition("SpecError", message)));
    if cron.status == stored.status && stored_state.unwrap_or_default() == state {
        return action.unwrap_or(CronAction::Wait(next_time));
    }
    let CronStatus { active, last_scheduled_time, conditions, succeeded, failed, phase } = cron.status;
    CronAction::Save(json!({
        "metadata": {"resourceVersion": stored.metadata.resource_version, "annotations": {SCHEDULE_ANNOTATION: json!(state).to_string()}},
        "status": {
            "active": active, "lastScheduledTime": last_scheduled_time, "conditions": conditions,
            "succeeded": succeeded, "failed": failed, "phase": phase,
        },
    }))
}

fn read_spec(
    object: &Value,
    cron: &Cron,
    local: &TimeZone,
) -> Result<(CronWorkflowSpec, Vec<Schedule>), String> {
    if cron.metadata.name.len() > NAME_LIMIT {
        return Err(format!("a CronWorkflow's name may have at most {NAME_LIMIT} characters"));
    }
    // A spec that nests too deeply was truncated when it was read, and must not run in that form.
    podreeve_model::manifest::depth::check(&object["spec"]["workflowSpec"])
        .map_err(|error| format!("spec.workflowSpec {error}"))?;
    // Any other fault in `workflowSpec` is reported by each run, as for any workflow.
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

fn condition(kind: &str, message: &str) -> Condition {
    Condition { kind: kind.into(), status: "True".into(), message: message.into() }
}
