//! Makes a Workflow from a CronWorkflow, for its schedule or for a user who starts one now.

use jiff::Timestamp;
use podreeve_model::manifest::API_VERSION;
use podreeve_model::status::{names, whole_seconds};
use serde_json::{Value, json};

/// The start of the labels that say who created an object.
const CREATOR: &str = "workflows.argoproj.io/creator";

/// What starts a CronWorkflow's run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The run is named after its time, so that it cannot be created twice. The CronWorkflow owns it,
    /// and passes on its creator labels.
    Schedule,
    /// A user submits the run, and names it. Unlike in Argo, the CronWorkflow does not own it: the scheduler
    /// takes each run that it owns for a scheduled one, and would skip a run that was due before it.
    Manual,
}

/// The Workflow object for one run of `cron`. `time` becomes its `workflow.scheduledTime`.
pub fn new_workflow(cron: &Value, trigger: Trigger, time: Timestamp) -> Value {
    let (name, given) =
        (cron["metadata"]["name"].as_str().unwrap_or_default(), &cron["spec"]["workflowMetadata"]);
    let entries = |map: &Value| map.as_object().cloned().unwrap_or_default();

    // A run belongs to the same controller as its CronWorkflow, whatever `workflowMetadata` says.
    let mut labels = entries(&given["labels"]);
    labels.remove(names::INSTANCE_ID);
    let is_inherited =
        |key: &str| key == names::INSTANCE_ID || (trigger == Trigger::Schedule && key.starts_with(CREATOR));
    labels.extend(entries(&cron["metadata"]["labels"]).into_iter().filter(|(key, _)| is_inherited(key)));
    labels.insert(names::CRON_WORKFLOW.into(), name.into());

    let mut annotations = entries(&given["annotations"]);
    annotations.insert(names::SCHEDULED_TIME.into(), json!(whole_seconds(time)));

    let mut metadata = json!({"labels": labels, "annotations": annotations});
    if given["finalizers"].is_array() {
        metadata["finalizers"] = given["finalizers"].clone();
    }
    if trigger == Trigger::Schedule {
        metadata["name"] = format!("{name}-{}", time.as_second()).into();
        metadata["ownerReferences"] = json!([{
            "apiVersion": API_VERSION, "kind": "CronWorkflow", "name": name, "uid": cron["metadata"]["uid"],
            "controller": true, "blockOwnerDeletion": true,
        }]);
    }
    json!({"apiVersion": API_VERSION, "kind": "Workflow", "metadata": metadata, "spec": cron["spec"]["workflowSpec"]})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manual_run_lacks_only_the_name_the_owner_and_the_creator() {
        let cron = json!({
            "metadata": {"name": "c", "uid": "1", "labels": {names::INSTANCE_ID: "blue", CREATOR: "ann", "own": "x"}},
            "spec": {
                "workflowSpec": {"entrypoint": "main"},
                "workflowMetadata": {
                    "labels": {"team": "data", names::INSTANCE_ID: "red"},
                    "annotations": {"note": "y"},
                    "finalizers": ["example.com/keep"],
                },
            },
        });
        let [mut scheduled, manual] = [Trigger::Schedule, Trigger::Manual]
            .map(|trigger| new_workflow(&cron, trigger, Timestamp::UNIX_EPOCH));
        let shared = json!({
            "labels": {"team": "data", names::INSTANCE_ID: "blue", names::CRON_WORKFLOW: "c"},
            "annotations": {"note": "y", names::SCHEDULED_TIME: "1970-01-01T00:00:00Z"},
            "finalizers": ["example.com/keep"],
        });
        assert_eq!(manual["metadata"], shared);

        let metadata = &scheduled["metadata"];
        let own = [&metadata["name"], &metadata["ownerReferences"][0]["uid"], &metadata["labels"][CREATOR]];
        assert_eq!(own, ["c-0", "1", "ann"]);
        let without_own =
            json!({"metadata": {"name": null, "ownerReferences": null, "labels": {CREATOR: null}}});
        json_patch::merge(&mut scheduled, &without_own);
        assert_eq!(scheduled, manual);
    }
}
