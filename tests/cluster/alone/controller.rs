//! A controller that is down, killed, frozen or cut off loses no step and repeats none.

use crate::harness::*;
use crate::sidecars::EXECUTOR_KILLED;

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
fn a_standby_takes_over_from_a_crashed_leader_within_20_seconds() {
    let cluster = Cluster::alone();
    check_survives(&cluster, || {
        let leader = cluster.leader();
        leader.signal(Signal::SIGKILL);
        let killed = Timestamp::now();
        assert_within(20, killed, time(&leader.successor().lease["acquireTime"]), "the takeover");
    });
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
fn a_pod_that_succeeds_and_is_deleted_while_the_controller_is_down_has_succeeded() {
    let cluster = Cluster::alone();
    let workflow = cluster.submit(
        r#"
        templates:
          - name: work
            retryStrategy: {limit: 2, retryPolicy: Always}
            container: {sh: "mark ran; await go; echo kept >/tmp/word"}
            outputs: {parameters: [{name: word, valueFrom: {path: /tmp/word}}]}
        "#,
    );
    workflow.reaches("(0)", "Running");
    cluster.stop_controller();
    cluster.marks.set("go");
    assert_eq!(workflow.ended_pod("(0)")["status"]["phase"], "Succeeded");
    cluster.all("Pod").delete(&workflow.pod_name("(0)"));

    cluster.start_controller();
    workflow.succeeds();
    assert_eq!(workflow.node("(0)")["outputs"]["parameters"][0]["value"], "kept");
    assert_eq!(cluster.marks.count("ran"), 1);
    wait_until("the pod to go", || workflow.pods().is_empty());
}

#[test]
fn sidecars_and_deadlines_need_no_controller() {
    let cluster = Cluster::alone();
    let ordinary = cluster.submit(
        "templates: [{name: work, container: {sh: await go}, sidecars: [{name: server, sh: 'mark serving; sleep 600'}]}]",
    );
    let killed = cluster.submit(EXECUTOR_KILLED);
    let late = cluster.submit(
        "templates: [{name: work, activeDeadlineSeconds: 45, container: {sh: 'mark serving; sleep 600'}}]",
    );
    cluster.marks.wait("serving", 3);
    cluster.stop_controller();
    cluster.marks.set("go");
    for workflow in [&ordinary, &killed] {
        let pod = workflow.ended_pod("");
        assert_within(5, container_end(&pod, "main"), container_end(&pod, "server"), "the sidecar's end");
    }
    late.ended_pod("");

    cluster.start_controller();
    ordinary.succeeds();
    killed.ends("Failed");
    late.ends("Failed");
    late.assert_node("", "Failed", "deadline");
}

#[test]
fn a_workflow_that_is_deleted_while_the_controller_is_down_strands_no_pod() {
    let cluster = Cluster::alone();
    let workflow = cluster.submit("templates: [{name: work, container: {sh: sleep 600}}]");
    workflow.reaches("", "Running");
    cluster.stop_controller();
    cluster.all("Workflow").delete(&workflow.name);
    wait_until("the step to end", || cluster.marks.processes() == 0);

    cluster.start_controller();
    wait_until("the pod to go", || workflow.pods().is_empty());
}

#[test]
fn terminating_the_workflows_leaves_nothing_that_needs_the_controller_to_be_installed() {
    let cluster = Cluster::alone();
    let running = cluster.submit("templates: [{name: work, container: {sh: sleep 600}}]");
    let pending =
        cluster.submit("{nodeSelector: {pool: absent}, templates: [{name: work, container: {sh: 'true'}}]}");
    running.reaches("", "Running");
    pending.pod("");
    for workflow in [running, pending] {
        workflow.edit(json!({"shutdown": "Terminate"}));
    }
    wait_until("no pod to be watched", || cluster.all("Pod").labelled("podreeve.dev/watched-for").is_empty());
    cluster.stop_controller();

    let namespaces = Collection::cluster_wide("Namespace");
    namespaces.delete(&cluster.name);
    wait_until("the namespace to go", || namespaces.find(&cluster.name).is_none());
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
