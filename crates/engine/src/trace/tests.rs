//! Which spans are given out, and when, for versions of a workflow that are given.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use podreeve_model::status::{Workflow, names};
use serde_json::{Map, json};

use super::*;
use crate::diagnosis::Event;
use crate::pod::Pod;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn id(name: &str) -> String {
    names::node_ids("w", name).next().unwrap()
}

/// A DAG with one task, and the phases of the two.
fn workflow(run: u32, whole: &str, task: &str) -> Workflow {
    let node = |name: &str, kind: &str, phase: &str| {
        let node = json!({
            "id": id(name), "name": name, "displayName": name.trim_start_matches("w."), "templateName": "main",
            "type": kind, "phase": phase, "message": "said", "startedAt": at(0),
            "finishedAt": (phase != "Running").then(|| at(9)),
        });
        (id(name), node)
    };
    let nodes = Map::from_iter([node("w", "DAG", whole), node("w.task", "Pod", task)]);
    let metadata = json!({"name": "w", "uid": "1", "resourceVersion": format!("{run}{whole}{task}")});
    let mut workflow =
        Workflow::decode(json!({"metadata": metadata, "status": {"phase": whole, "nodes": nodes}})).unwrap();
    workflow.state.epoch = run + u32::from(workflow.status.is_finished());
    workflow
}

fn pod(phase: &str) -> Arc<Pod> {
    let ended = json!({"terminated": {"startedAt": at(6), "finishedAt": at(9)}});
    let pod = json!({
        "metadata": {"uid": "p", "creationTimestamp": at(1), "annotations": {names::NODE_ID: id("w.task")}},
        "spec": {"nodeName": "n"},
        "status": {
            "phase": phase,
            "conditions": [{"type": "PodScheduled", "lastTransitionTime": at(2)}],
            "containerStatuses": [{"name": "main", "containerID": "c", "state": ended}],
        },
    });
    Arc::new(serde_json::from_value(pod).unwrap())
}

fn poll(recorder: &mut TraceRecorder, workflow: Option<&Workflow>) -> Vec<Span> {
    let mut spans = Vec::new();
    recorder.poll(workflow, at(10), &mut |span| spans.push(span));
    spans
}

fn names_of(spans: &[Span]) -> Vec<&str> {
    spans.iter().map(|span| span.name.as_str()).collect()
}

#[test]
fn a_step_is_sent_once_with_its_stages_when_its_pod_has_ended_and_a_new_leader_sends_the_rest() {
    let recorder = &mut TraceRecorder::default();
    recorder.see_pod(&pod("Running"));
    for (reason, second) in [("Pulling", 3), ("Pulled", 5), ("Pulling", 4)] {
        recorder.see_pull("p", Event { reason: reason.into(), first: at(second), ..Event::default() });
    }
    let failed = workflow(0, "Running", "Failed");
    assert_eq!(poll(recorder, Some(&workflow(0, "Running", "Running"))), []);
    assert_eq!(poll(recorder, Some(&failed)), []);
    recorder.see_pod(&pod("Failed"));
    let step = poll(recorder, Some(&failed));
    let starts: Vec<_> =
        step.iter().map(|span| format!("{} {}", span.name, span.start.as_second())).collect();
    let expected = "queued 0, scheduling 1, starting 2, pulling 3, starting 5, running 6, stopping 9, task 0";
    assert_eq!(starts.join(", "), expected);
    let (task, stages) = step.split_last().unwrap();
    assert!(stages.iter().all(|stage| stage.parent == Some(task.id)));
    assert_eq!(task.error.as_deref(), Some("said"));
    assert_eq!(BTreeSet::from_iter(step.iter().map(|span| span.id)).len(), step.len());
    let context = format!("00-{}-{}-01", hex(&task.trace), hex(&task.id));
    assert_eq!(Trace::new("1", 0).traceparent(&id("w.task"), 1.0), context);
    recorder.see_pod(&pod("Failed"));
    assert_eq!(poll(recorder, Some(&failed)), []);

    let next_leader = &mut TraceRecorder::default();
    assert_eq!(poll(next_leader, Some(&failed)), []);
    let rest = poll(next_leader, Some(&workflow(0, "Failed", "Failed")));
    assert_eq!(names_of(&rest), ["main", "w"]);
    assert_eq!([task.parent, rest[0].parent, rest[1].parent], [Some(rest[0].id), Some(rest[1].id), None]);
    assert_eq!(poll(&mut TraceRecorder::default(), Some(&workflow(0, "Failed", "Failed"))), []);
}

#[test]
fn an_item_of_a_reused_pod_has_the_stages_that_it_reported() {
    let (recorder, mut reused) = (&mut TraceRecorder::default(), Pod::clone(&pod("Running")));
    let info = json!({"warm": "digest", "reuse": {"step": "task"}, "roles": {"main": "main"}});
    reused.metadata.annotations = [("podreeve.dev/attempt".into(), info.to_string())].into();
    reused.spec.containers = serde_json::from_value(json!([{"name": "main"}])).unwrap();
    recorder.see_pod(&reused.into());
    poll(recorder, Some(&workflow(0, "Running", "Running")));
    let record = json!({"cause": "exited", "startedAt": 8000, "finishedAt": 9000});
    let report = json!({"container": "main", "attempt": format!("{}/0/0", id("w.task")), "record": record});
    recorder.see_report("p", &serde_json::from_value(report).unwrap());
    let step = poll(recorder, Some(&workflow(0, "Running", "Succeeded")));
    let running = step.iter().find(|span| span.name == "running").unwrap();
    assert_eq!((running.start, running.end), (at(8), at(9)));
    assert!(step.last().unwrap().attributes.contains(&("podreeve.warm", "reused".into())));
}

#[test]
fn a_retry_has_spans_of_its_own_under_the_first_run() {
    let recorder = &mut TraceRecorder::default();
    let [first, second] = [0, 1].map(|run| {
        poll(recorder, Some(&workflow(run, "Running", "Running")));
        poll(recorder, Some(&workflow(run, "Failed", "Failed")))
    });
    assert_eq!(names_of(&first), names_of(&second));
    assert!(first.iter().zip(&second).all(|(a, b)| a.trace == b.trace && a.id != b.id));
    assert_eq!(second.last().unwrap().parent, Some(first.last().unwrap().id));
}

#[test]
fn deleting_a_workflow_ends_its_open_spans() {
    let recorder = &mut TraceRecorder::default();
    poll(recorder, Some(&workflow(0, "Running", "Running")));
    let spans = poll(recorder, None);
    assert_eq!(names_of(&spans), ["main", "task", "w"]);
    assert!(spans.iter().all(|span| span.error.is_some() && span.end == at(10)));
    assert_eq!(poll(recorder, None), []);
}

#[test]
fn the_ratio_is_the_share_of_traces_that_are_sampled() {
    let count = |ratio| (0..1000).filter(|uid| Trace::new(&uid.to_string(), 0).is_sampled(ratio)).count();
    assert_eq!((count(0.0), count(1.0)), (0, 1000));
    assert!((200..300).contains(&count(0.25)));
    assert!(Trace::new("1", 0).traceparent("w", 0.0).ends_with("-00"));
}
