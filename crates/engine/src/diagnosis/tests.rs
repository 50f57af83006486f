//! What the cluster tests cannot arrange cheaply: crowds, missing rights, and others' odd pods.

use jiff::Timestamp;
use podreeve_model::status::{AccessProblem, Reason, names};
use podreeve_protocol::Inspection;
use serde_json::{Value, json};

use super::lingering::{ExaminedPod, Lingering};
use super::*;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn facts(now: i64) -> Facts {
    Facts { now: at(now), flags: SuggestedFlags::Cluster(String::new()), ..Facts::default() }
}

fn id(name: &str) -> String {
    names::node_ids("w", name).next().unwrap()
}

/// A running workflow, whose nodes began at second 0 and run the template `work`.
fn workflow(work: Value, nodes: impl IntoIterator<Item = (String, &'static str, String)>) -> Workflow {
    let node = |(name, phase, message): (String, _, _)| {
        let full = format!("w.{name}");
        let node = json!({
            "id": id(&full), "name": full, "displayName": name, "phase": phase, "message": message,
            "startedAt": at(0), "templateName": "work", "templateScope": "local/w",
        });
        (id(&full), node)
    };
    let nodes: serde_json::Map<_, _> = nodes.into_iter().map(node).collect();
    let status = json!({"phase": "Running", "startedAt": at(0), "nodes": nodes});
    Workflow::decode(json!({"metadata": {"name": "w"}, "spec": {"templates": [work]}, "status": status}))
        .unwrap()
}

fn running(status: Value, facts: &Facts) -> Vec<Topic> {
    let workflow = workflow(json!({"name": "work"}), [("a".into(), "Running", String::new())]);
    let metadata = json!({"annotations": {names::NODE_ID: id("w.a")}});
    let pod = json!({"metadata": metadata, "spec": {"nodeName": "n"}, "status": status});
    of_workflow(&workflow, &[serde_json::from_value(pod).unwrap()], facts).iter().map(|it| it.topic).collect()
}

#[test]
fn a_crowd_of_steps_is_a_few_findings_that_leave_none_out() {
    let quota = |step| {
        Wait::CreateRefused { problem: AccessProblem::Quota }
            .with(format!("pods \"p{step}\" is forbidden: exceeded quota: q"))
    };
    let image = |step| Wait::kubernetes("ErrImagePull", &format!("no image {step}"));
    let step =
        |step| (format!("s({step})"), "Pending", if step < 500 { quota(step) } else { image(step) }.message);
    let findings = of_workflow(&workflow(json!({"name": "work"}), (0..1000).map(step)), &[], &facts(5));
    let found: Vec<_> = findings.iter().map(|it| (it.topic.label(), it.subjects.len())).collect();
    assert_eq!(
        found,
        [("quota", 500), ("image", 1), ("image", 1), ("image", 1), ("image", 1), ("image", 496)]
    );
    assert_eq!(podreeve_model::text::brief_list(&findings[0].subjects), "s(0), s(1), s(2) and 497 more");
}

#[test]
fn the_first_deadline_bounds_a_wait_and_none_is_claimed_that_cannot_be_read() {
    let deadline = |work| {
        let waiting = workflow(work, [("a".into(), "Pending", Wait::Unscheduled.to_string())]);
        of_workflow(&waiting, &[], &facts(5)).remove(0).deadline
    };
    let both = json!({"name": "work", "timeout": "1h", "pendingTimeout": "90"});
    assert_eq!(deadline(both), Deadline::At(at(90), "its pendingTimeout fails it".into()));
    assert_eq!(deadline(json!({"name": "work"})), Deadline::None);
    assert_eq!(
        deadline(json!({"name": "work", "timeout": "{{inputs.parameters.limit}}"})),
        Deadline::Unknown
    );
    assert_eq!(deadline(json!({"name": "another"})), Deadline::Unknown);
}

#[test]
fn with_no_right_to_the_lease_an_outcome_that_nobody_stores_shows_the_controllers_absence() {
    let main = json!({"name": "main", "state": {"terminated": {"finishedAt": at(100)}}});
    let ended = json!({"phase": "Succeeded", "containerStatuses": [main]});
    assert_eq!(running(ended.clone(), &facts(102)), [Topic::Wait(Reason::Stopping)]);
    assert_eq!(running(ended, &facts(130))[0], Topic::NoController);
}

#[test]
fn processes_stand_below_their_parents_and_those_that_ignore_the_signal_are_marked() {
    let process = |(pid, depth, on_stop)| json!({"pid": pid, "depth": depth, "command": "sh", "state": "sleeping", "onStop": on_stop, "residentBytes": 1024, "cpuMillis": 0});
    let all = [(7, 0, "handles"), (8, 1, "default"), (9, 2, "ignores"), (10, 1, "default")].map(process);
    let inspection: Inspection =
        serde_json::from_value(json!({"stopSignal": "SIGTERM", "processes": all})).unwrap();
    let expected = [
        " 7 sh  (handles SIGTERM, 1 KiB, 0.0s CPU)",
        " 8 ├─sh  (1 KiB, 0.0s CPU)",
        " 9 │ └─sh  (IGNORES SIGTERM, 1 KiB, 0.0s CPU)",
        "10 └─sh  (1 KiB, 0.0s CPU)",
    ];
    assert_eq!(processes::tree(&inspection), expected);
}

#[test]
fn another_pod_lingers_only_once_the_container_that_does_its_work_has_ended_for_good() {
    let lingers = |policy: &str, containers: &[(&str, Option<i32>)]| {
        let status = |(name, code): &(&str, Option<i32>)| match code {
            Some(code) => json!({"name": name, "state": {"terminated": {"exitCode": code}}}),
            None => json!({"name": name, "state": {"running": {}}}),
        };
        let all: Vec<_> = containers.iter().map(status).collect();
        let pod = json!({"spec": {"restartPolicy": policy, "containers": all}, "status": {"containerStatuses": all}});
        let finding = ExaminedPod::read(&pod).unwrap().lingers(None, &facts(0));
        finding.is_some_and(|finding| finding.topic == Topic::Lingering(Lingering::MainEnded))
    };
    assert!(lingers("Never", &[("job", Some(1)), ("proxy", None)]));
    assert!(lingers("OnFailure", &[("istio-proxy", None), ("job", Some(0))]));
    assert!(lingers("Never", &[("wait", None), ("main", Some(0))]));
    assert!(!lingers("OnFailure", &[("job", Some(1)), ("proxy", None)]));
    assert!(!lingers("Never", &[("job", None), ("fetch", Some(0))]));
    assert!(!lingers("Always", &[("server", Some(0)), ("proxy", None)]));
}

#[test]
fn a_pod_that_was_made_ahead_is_no_steps_until_it_is_given_one() {
    let mut workflow = workflow(json!({"name": "work"}), [("a".into(), "Pending", String::new())]);
    let annotations = json!({
        names::NODE_ID: id("w.a"), names::NODE_NAME: "w.a", "podreeve.dev/attempt": r#"{"warm": "digest"}"#,
    });
    let pod = json!({"metadata": {"uid": "p", "annotations": annotations}, "status": {"phase": "Running"}});
    let pods: [Pod; 1] = [serde_json::from_value(pod).unwrap()];
    let has_pod = |workflow: &Workflow| Outline::new(workflow, &pods).pods().count() == 1;
    assert!(!has_pod(&workflow));
    let findings = of_step(&workflow, &pods[0], &facts(5));
    assert_eq!(findings[0].what, "it was made ahead for w.a, and waits for its command");
    workflow.state.warm_pods.entry("p".into()).or_default().attempts.entry(id("w.a")).or_default();
    assert!(has_pod(&workflow));
}
