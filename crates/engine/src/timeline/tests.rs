//! Stages and critical paths, from times that are given.

use podreeve_model::status::names;
use podreeve_protocol::{self, Record};
use serde_json::{Value, json};

use super::*;

pub(super) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub(super) fn id(name: &str) -> String {
    names::node_ids("w", &format!("w{name}")).next().unwrap()
}

/// Each node is its name after the workflow's, its type, its start and end, and its children.
pub(super) fn workflow(nodes: &[(&str, &str, i64, i64, &[&str])]) -> Workflow {
    let node = |(name, kind, start, end, children): &(&str, &str, i64, i64, &[&str])| {
        let node = json!({
            "id": id(name), "name": format!("w{name}"), "displayName": name, "type": kind, "phase": "Succeeded",
            "startedAt": at(*start), "finishedAt": at(*end), "hostNodeName": "n",
            "children": children.iter().map(|child| id(child)).collect::<Vec<_>>(),
            "nodeFlag": {"retried": name.contains("try(")},
        });
        (id(name), node)
    };
    let end = nodes.iter().map(|node| node.3).max().map(at);
    let nodes: serde_json::Map<_, _> = nodes.iter().map(node).collect();
    let status = json!({"phase": "Succeeded", "startedAt": at(0), "finishedAt": end, "nodes": nodes});
    Workflow::decode(json!({"metadata": {"name": "w"}, "status": status})).unwrap()
}

fn critical(nodes: &[(&str, &str, i64, i64, &[&str])]) -> Vec<String> {
    let attempts = Timeline::of(&workflow(nodes), &[], &Facts::default()).attempts;
    attempts.into_iter().filter(|attempt| attempt.critical).map(|attempt| attempt.label).collect()
}

#[test]
fn the_critical_path_takes_the_dependency_that_ended_last() {
    let path = critical(&[
        ("", "DAG", 0, 30, &[".a", ".aside"]),
        (".a", "Pod", 0, 5, &[".quick", ".slow"]),
        (".aside", "Pod", 0, 20, &[]),
        (".quick", "Pod", 5, 8, &[".join"]),
        (".slow", "Pod", 5, 20, &[".join"]),
        (".join", "Pod", 20, 30, &[]),
    ]);
    assert_eq!(path, [".a", ".slow", ".join"]);
}

#[test]
fn the_critical_path_crosses_back_offs_slots_and_the_exit_handler_which_have_no_edges() {
    let path = critical(&[
        ("", "DAG", 0, 40, &[".try", ".aside", ".slot"]),
        (".try", "Retry", 0, 30, &[".try(0)", ".try(1)"]),
        (".try(0)", "Pod", 0, 5, &[]),
        (".aside", "Pod", 0, 25, &[]),
        (".try(1)", "Pod", 25, 30, &[]),
        (".slot", "Pod", 30, 40, &[]),
        (".onExit", "Pod", 44, 50, &[]),
    ]);
    assert_eq!(path, [".try(0)", ".try(1)", ".slot", ".onExit"]);
}

#[test]
fn steps_within_one_second_keep_their_order() {
    let path = critical(&[
        ("", "DAG", 0, 0, &[".z"]),
        (".z", "Pod", 0, 0, &[".m"]),
        (".m", "Pod", 0, 0, &[".a"]),
        (".a", "Pod", 0, 0, &[]),
    ]);
    assert_eq!(path, [".z", ".m", ".a"]);
}

#[test]
fn an_attempts_time_is_divided_among_its_stages_and_so_is_the_critical_paths() {
    let record: Record = serde_json::from_value(json!({
        "cause": podreeve_protocol::Cause::Stopped, "startedAt": 20_500, "stoppedAt": 30_000, "finishedAt": 33_000,
        "peakMemoryBytes": 4096, "cpuMillis": 1500,
    }))
    .unwrap();
    let ended =
        |name: &str, end: Value| json!({"name": name, "containerID": name, "state": {"terminated": end}});
    let pod = json!({
        "metadata": {"uid": "p", "creationTimestamp": at(2), "annotations": {names::NODE_ID: id("")}},
        "spec": {"nodeName": "n"},
        "status": {
            "phase": "Failed",
            "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": at(7)}],
            "containerStatuses": [ended("main", json!({"message": record.to_message(4096)})), ended("mesh", json!({"finishedAt": at(36)}))],
        },
    });
    let event = |reason: &str, second| json!({"involvedObject": {"uid": "p"}, "reason": reason, "firstTimestamp": at(second), "lastTimestamp": at(second)});
    let mut facts = Facts::default();
    facts.add_events(&[event("Pulled", 19), event("Pulling", 8)]);
    let timeline =
        Timeline::of(&workflow(&[("", "Pod", 0, 40, &[])]), &[serde_json::from_value(pod).unwrap()], &facts);

    let shares = timeline.critical_shares().into_iter();
    let shares = shares.map(|(stage, time)| {
        format!("{} {}", format_duration(time), stage.map_or("between steps", Stage::label))
    });
    assert_eq!(
        shares.collect::<Vec<_>>().join(", "),
        "2s queued, 5s scheduling, 11s pulling, 2.5s starting, 9.5s running, 6s stopping, 4s between steps"
    );
    let attempt = &timeline.attempts[0];
    let times: Vec<_> =
        Stage::ALL.into_iter().filter_map(|stage| attempt.time_in(stage)).map(format_duration).collect();
    assert_eq!(times, ["2s", "5s", "11s", "2.5s", "9.5s", "6s"]);
    let usage = attempt.usage.unwrap();
    assert_eq!((usage.peak_memory_bytes, usage.cpu.as_millis(), attempt.cause), (4096, 1500, "completed"));
}
