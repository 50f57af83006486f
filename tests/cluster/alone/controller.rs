//! A controller that is ended, frozen or cut off loses no step and repeats none.

use crate::harness::*;

/// The first step's output is too large for a termination message, so its executor must find a leader.
const RELAY: &str = r#"
    nodeSelector: {kubernetes.io/hostname: node2}
    retryStrategy: {limit: 2, retryPolicy: Always}
    templates:
      - name: main
        steps: [[{name: first, template: first}], [{name: second, template: second}]]
      - name: first
        container: {sh: "mark ran first; await go; seq 5000 >/tmp/large"}
        outputs: {parameters: [{name: large, valueFrom: {path: /tmp/large}}]}
      - {name: second, container: {sh: mark ran second}}
"#;

/// Checks that a workflow that is in its first step when `upset` happens ends as if nothing had.
#[track_caller]
pub fn check_survives(cluster: &Namespace, upset: impl FnOnce()) {
    let workflow = cluster.submit(RELAY);
    workflow.reaches("first(0)", "Running");
    upset();
    cluster.marks.set("go");
    workflow.succeeds();
    assert_eq!(cluster.marks.lines("ran"), ["first", "second"]);
    assert_eq!(text(&workflow.node("first(0)")["outputs"]["parameters"][0]["value"]).lines().count(), 5000);
    assert_eq!(cluster.pod_creates().len(), 2);
}

#[test]
fn a_standby_takes_over_from_a_frozen_leader_which_does_no_harm_when_it_thaws() {
    let cluster = Cluster::alone();
    check_survives(&cluster, || {
        let leader = cluster.leader();
        leader.signal(Signal::SIGSTOP);
        let frozen = Timestamp::now();
        let successor = leader.successor();
        leader.signal(Signal::SIGCONT);
        assert_ne!(successor.pod, leader.pod);
        assert_within(20, frozen, time(&successor.lease["acquireTime"]), "the takeover");
    });
}

#[test]
fn a_standby_takes_over_within_3_seconds_of_a_clean_exit() {
    let cluster = Cluster::alone();
    check_survives(&cluster, || {
        let leader = cluster.leader();
        leader.signal(Signal::SIGTERM);
        let asked = Timestamp::now();
        assert_within(3, asked, time(&leader.successor().lease["acquireTime"]), "the takeover");
    });
}

#[test]
fn a_controller_that_cannot_reach_the_api_server_carries_on_when_it_can() {
    let cluster = Cluster::alone();
    check_survives(&cluster, || {
        cluster.cut(1);
        cluster.marks.set("go");
        cluster.node_not_ready(1);
        cluster.mend();
    });
}

#[test]
fn a_workflow_is_not_taken_for_deleted_while_its_kind_is_not_served() {
    let cluster = Cluster::alone();
    let workflow = cluster.submit(
        r#"
        templates:
          - {name: main, steps: [[{name: short, template: short}, {name: long, template: long}]]}
          - {name: short, container: {sh: await soon}}
          - {name: long, container: {sh: "mark started; await go"}}
        "#,
    );
    workflow.reaches("short", "Running");
    workflow.reaches("long", "Running");
    cluster.stop_serving_workflows();
    cluster.marks.set("soon");
    let refused =
        |entry: &Value| entry["objectRef"]["name"] == workflow.name && entry["responseStatus"]["code"] == 404;
    wait_until("the controller to be told 404 three times", || {
        cluster.controller_requests().iter().filter(|entry| refused(entry)).count() >= 3
    });
    cluster.serve_workflows();
    cluster.marks.set("go");
    workflow.succeeds();
    assert_eq!(cluster.marks.count("started"), 1);
}
