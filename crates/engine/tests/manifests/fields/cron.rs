//! What the scheduler does with a CronWorkflow that has a run of each kind, and another due.

use jiff::SignedDuration;
use jiff::tz::TimeZone;
use podreeve_engine::cron::{CronAction, CronProgress, decide};
use podreeve_model::status::names;
use serde_json::{Value, json};

use crate::driver::{START, object};

pub fn effects(spec: &Value) -> Value {
    let (mut cron, now) = (object("CronWorkflow", spec), START + SignedDuration::from_secs(90));
    let run = |phase: &str| {
        let labels = json!({names::PHASE: phase, names::COMPLETED: (phase != "Running").to_string()});
        json!({"metadata": {"name": phase, "uid": phase, "labels": labels, "ownerReferences": [{"uid": "1"}]}})
    };
    let mut runs = Vec::from(["Succeeded", "Failed", "Running"].map(run));
    let (mut progress, mut actions) = (CronProgress::default(), Vec::new());
    loop {
        let action = decide(&cron, &runs, &progress, now, &TimeZone::UTC);
        // What it saves has a copy of its schedule.
        if !matches!(action, CronAction::Save(_)) {
            actions.push(format!("{action:?}"));
        }
        match action {
            CronAction::Save(patch) => json_patch::merge(&mut cron, &patch),
            CronAction::Create(run) => runs.push(run),
            CronAction::Terminate(name) => progress.terminated.push(name),
            CronAction::Delete(name) => runs.retain(|run| run["metadata"]["name"] != name),
            CronAction::Wait(_) => return json!([actions, cron["status"]]),
        }
    }
}
