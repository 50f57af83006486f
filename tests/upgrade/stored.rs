//! Every field that a release has stored is read, means what it meant, and is written back.

use std::fs;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use podreeve_engine::cron::{CronAction, CronProgress, decide};
use podreeve_engine::pod::AttemptInfo;
use podreeve_engine::reconciler::{Event, PodVerb, Reconciler, RequestKind, WorkflowRef};
use podreeve_model::status::{HOLDS, Holds, Wait, Workflow};
use serde_json::{Value, json};

use crate::{exchange, fixture, object, shared_state};

const STATE: &str = "podreeve.dev/state";

fn all_in(folder: &str) -> Vec<Value> {
    let files = fs::read_dir(fixture(folder)).unwrap().map(|entry| entry.unwrap().file_name());
    files.map(|name| object(&fixture(folder), name.to_str().unwrap())).collect()
}

fn unpack(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| {
        serde_json::from_reader(GzDecoder::new(&BASE64_STANDARD.decode(text).unwrap()[..])).unwrap()
    })
}

/// A workflow with its state and its nodes as plain JSON. The state's version is left out.
fn unpacked(mut workflow: Value) -> Value {
    if let Some(state) = workflow["metadata"]["annotations"].get_mut(STATE) {
        *state = unpack(state.as_str().unwrap());
        state.as_object_mut().unwrap().remove("version");
    }
    if let Some(nodes) = workflow["status"].as_object_mut().unwrap().remove("compressedNodes") {
        workflow["status"]["nodes"] = unpack(nodes.as_str().unwrap());
    }
    workflow
}

/// Later versions may add fields.
#[track_caller]
fn assert_keeps(new: &Value, old: &Value, path: &str) {
    match old {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, old)| assert_keeps(&new[name], old, &format!("{path}.{name}")))
        }
        _ => assert_eq!(new, old, "at {path}"),
    }
}

#[test]
fn a_stored_workflow_is_written_back_whole() {
    let exchanged = exchange::versions().into_iter().map(|version| object(&version, "workflow.json"));
    let running = all_in("9d91ad9/cluster").into_iter().map(|mut stored| stored["workflow"].take());
    for stored in exchanged.chain(running).chain(all_in("9d91ad9/written")) {
        let written = Workflow::decode(stored.clone()).unwrap().encode().unwrap();
        assert_keeps(&unpacked(serde_json::from_slice(&written).unwrap()), &unpacked(stored), "");
    }
}

#[test]
fn the_annotations_of_a_pod_and_of_holds_are_read_whole() {
    let mut info = object(&fixture("9d91ad9"), "stamp.json");
    let read = json!(serde_json::from_value::<AttemptInfo>(info.clone()).unwrap());
    // It chose the pods whose Events were read, and now every pod's are.
    info.as_object_mut().unwrap().remove("mountsObjects");
    assert_keeps(&read, &info, "stamp");
    let workflow = Workflow::decode(object(&fixture("9d91ad9/written"), "every-field.json")).unwrap();
    let holds = Holds::of(&workflow).unwrap().to_annotation().unwrap();
    assert_keeps(&unpack(&holds), &unpack(&workflow.metadata.annotations[HOLDS]), "holds");
}

#[test]
fn a_cron_workflow_keeps_its_counts_and_its_interval() {
    let mut cron = object(&fixture("9d91ad9"), "cron-workflow.json");
    cron["status"]["active"] = json!([]);
    let last: Timestamp = cron["status"]["lastScheduledTime"].as_str().unwrap().parse().unwrap();
    // Whatever was not understood would be saved anew.
    let next = last + jiff::SignedDuration::from_secs(2);
    assert_eq!(
        decide(&cron, &[], &CronProgress::default(), last, &TimeZone::UTC),
        CronAction::Wait(Some(next))
    );
}

#[test]
fn every_cause_and_wait_means_what_it_meant() {
    let workflow = Workflow::decode(object(&fixture("9d91ad9/written"), "causes-and-waits.json")).unwrap();
    let meanings = fs::read_to_string(fixture("9d91ad9/causes-and-waits.jsonl")).unwrap();
    assert_eq!(meanings.lines().count(), workflow.status.nodes.len());
    for meant in meanings.lines().map(unpack) {
        let node = &workflow.status.nodes[meant["id"].as_str().unwrap()];
        let wait = &node.wait;
        let read = json!({
            "id": node.id,
            "reason": wait.as_ref().map(|wait| wait.reason().label()),
            "routine": wait.as_ref().map(Wait::is_routine),
            "cause": node.own_cause().map(|cause| cause.label()),
            "disrupted": node.was_disrupted(),
            "halted": node.was_stopped(),
        });
        assert_eq!(read, meant, "{}", node.message);
    }
}

/// A change of this file is a change of the stored format.
#[test]
fn migrated_causes_and_waits_are_stored_with_their_values() {
    let migrated = Workflow::decode(object(&fixture("9d91ad9/written"), "causes-and-waits.json")).unwrap();
    let stored = migrated.to_json().unwrap();
    let state = unpack(stored["metadata"]["annotations"][STATE].as_str().unwrap());
    let lines =
        |list: &str| state[list].as_array().unwrap().iter().map(|it| format!("{it}\n")).collect::<String>();
    assert_eq!(lines("causes") + &lines("waits"), include_str!("migrated.jsonl"));
    assert_eq!(Workflow::decode(stored).unwrap().status, migrated.status);
}

#[test]
fn taking_up_a_stored_workflow_neither_starts_nor_ends_a_pod() {
    for stored in all_in("9d91ad9/cluster") {
        let metadata = &stored["workflow"]["metadata"];
        let text = |field: &str| metadata[field].as_str().unwrap().to_owned();
        let [namespace, name, uid] = ["namespace", "name", "uid"].map(text);
        let now: Timestamp = text("creationTimestamp").parse().unwrap();
        let mut reconciler = Reconciler::new(WorkflowRef { namespace, name, uid }, now);
        reconciler.handle(Event::Workflow(stored["workflow"].clone()), now);
        for pod in stored["pods"].as_array().unwrap() {
            reconciler.handle(Event::Pod(Arc::new(serde_json::from_value(pod.clone()).unwrap())), now);
        }
        let before = Workflow::decode(stored["workflow"].clone()).unwrap();
        for request in reconciler.poll(&shared_state(), now + jiff::SignedDuration::from_secs(1)).requests {
            let acts = matches!(
                request.kind,
                RequestKind::CreatePod(_) | RequestKind::FindPod(..) | RequestKind::Pod(_, PodVerb::Delete)
            );
            assert!(!acts, "{}: {:?}", before.name(), request.kind);
            if request.kind == RequestKind::SaveWorkflow {
                let after = Workflow::decode(serde_json::from_slice(&request.body).unwrap()).unwrap();
                let phases = |of: &Workflow| of.status.nodes.values().map(|it| it.phase).collect::<Vec<_>>();
                assert_eq!(phases(&after), phases(&before), "{}", before.name());
            }
        }
        assert_eq!(reconciler.workflow().unwrap().status.phase, before.status.phase);
    }
}
