//! The stages of steps that ran in warm pods, whose own times lie before the steps'.

use podreeve_model::status::names;
use podreeve_protocol::Record;
use serde_json::{Value, json};

use super::tests::{at, id, workflow};
use super::*;

fn record(from_millis: i64, to_millis: i64) -> Record {
    let times =
        json!({"cause": "exited", "startedAt": from_millis, "finishedAt": to_millis, "peakMemoryBytes": 7});
    serde_json::from_value(times).unwrap()
}

/// It was created at second 1 and scheduled at 2. `info` goes into its `AttemptInfo`.
fn pod(node: &str, mut info: Value, state: Value) -> Pod {
    info["roles"] = json!({"main": "main"});
    let annotations = json!({names::NODE_ID: id(node), "podreeve.dev/attempt": info.to_string()});
    let pod = json!({
        "metadata": {"uid": node, "creationTimestamp": at(1), "annotations": annotations},
        "spec": {"nodeName": "n"},
        "status": {
            "phase": if state["running"].is_null() { "Succeeded" } else { "Running" },
            "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": at(2)}],
            "containerStatuses": [{"name": "main", "containerID": "c", "state": state}],
        },
    });
    serde_json::from_value(pod).unwrap()
}

fn ahead(container_start: i64, record: &Record) -> Pod {
    let end = json!({"startedAt": at(container_start), "message": record.to_message(4096)});
    pod("", json!({"warm": "digest"}), json!({"terminated": end}))
}

fn stages(attempt: &Attempt) -> String {
    let lasting = attempt.spans.iter().filter(|span| !span.duration().is_zero());
    let words = lasting.map(|span| format!("{} {}", span.duration().as_millis(), span.stage.label()));
    words.collect::<Vec<_>>().join(", ")
}

#[test]
fn a_step_in_a_pod_made_ahead_counts_from_when_it_was_due_and_so_does_its_record() {
    for (container_start, command_start, expected) in
        [(4, 20_700, "9300 running"), (24, 24_400, "4400 starting, 5600 running")]
    {
        let (workflow, mut facts) = (workflow(&[("", "Pod", 20, 30, &[])]), Facts::default());
        let pods = [ahead(container_start, &record(command_start, 30_000))];
        let attempt = &Timeline::of(&workflow, &pods, &facts).attempts[0];
        assert_eq!((&*stages(attempt), &attempt.pod), (expected, &PodKind::Ahead));
        facts.recorded.insert(id(""), AttemptRecord::of(&pods[0], &facts));
        assert_eq!(stages(&Timeline::of(&workflow, &[], &facts).attempts[0]), expected);
    }
}

#[test]
fn a_pod_that_ended_unused_is_no_steps() {
    let pods = [ahead(4, &Record { unused: true, started_at: None, ..record(0, 25_000) })];
    let attempt = &Timeline::of(&workflow(&[("", "Pod", 20, 30, &[])]), &pods, &Facts::default()).attempts[0];
    assert_eq!((&*stages(attempt), &attempt.pod, attempt.usage), ("10000 unknown", &PodKind::Ordinary, None));
}

#[test]
fn an_item_waits_for_its_pod_and_its_turn_and_has_its_own_times_and_memory() {
    let info = json!({"warm": "digest", "reuse": {"group": "g", "step": "s"}});
    let pod = pod(".shared", info, json!({"running": {"startedAt": at(4)}}));
    let mut facts = Facts { now: at(40), ..Facts::default() };
    let ended = |from, to| ItemContainer { began: None, record: Some(record(from, to)) };
    let runs = ItemContainer { began: Some(at(12)), record: None };
    for (node, main) in [(".a", ended(4200, 9000)), (".b", ended(9000, 12_000)), (".c", runs)] {
        let item = ItemRecord::new(&pod, &[("main".into(), main)].into(), &facts);
        facts.items.insert(id(node), item);
    }
    let nodes = [(".a", "Pod", 1, 9, &[][..]), (".b", "Pod", 1, 12, &[]), (".c", "Pod", 1, 12, &[])];
    let mut workflow = workflow(&nodes);
    workflow.status.nodes.get_mut(&id(".c")).unwrap().phase = Phase::Running;
    let attempts = Timeline::of(&workflow, &[pod], &facts).attempts;
    let expected = [
        "1000 scheduling, 2200 starting, 4800 running",
        "1000 scheduling, 3000 starting, 4000 queued, 3000 running",
        "1000 scheduling, 3000 starting, 7000 queued, 28000 running",
    ];
    assert_eq!(attempts.iter().map(stages).collect::<Vec<_>>(), expected);
    let peaks: Vec<_> = attempts.iter().map(|it| it.usage.map(|usage| usage.peak_memory_bytes)).collect();
    assert_eq!(peaks, [Some(7), Some(7), None]);
    assert!(attempts.iter().all(|attempt| attempt.pod == PodKind::Reused));
}

#[test]
fn steps_that_fell_back_for_one_reason_share_a_sentence() {
    let names: Vec<_> = (0..6).map(|item| format!(".s({item}:x)")).collect();
    let nodes: Vec<_> = names.iter().map(|name| (&**name, "Pod", 1, 9, &[][..])).collect();
    let ordinary = |name: &String| pod(name, json!({"fallback": "it is a daemon"}), json!({}));
    let timeline =
        Timeline::of(&workflow(&nodes), &Vec::from_iter(names.iter().map(ordinary)), &Facts::default());
    let expected = ".s(0:x), .s(1:x), .s(2:x) and 3 more: an ordinary pod, because it is a daemon";
    assert_eq!(timeline.fallbacks(), [expected]);
}
