//! A step on a node that has gone is lost after a bound, and never taken for one that did not run.

use jiff::ToSpan;

use super::faults::Fault::*;
use super::faults::{Faults, check_through};
use crate::harness::*;

const LOST_SECONDS: i64 = 5;

fn impatient() -> Cluster {
    let cluster = Cluster::alone();
    cluster.configure(json!({"nodeLostSeconds": LOST_SECONDS.to_string()}));
    cluster
}

/// Starts a step whose first attempt runs on node2 for ten minutes, and whose second ends at once on node1.
pub fn start_on_node2(ns: &Namespace) -> Workflow<'_> {
    let workflow = ns.submit(
        r#"
        templates:
          - name: work
            retryStrategy: {limit: 1}
            podSpecPatch: |
              terminationGracePeriodSeconds: 1
              nodeSelector: {kubernetes.io/hostname: "node{{=2 - asInt(retries)}}"}
            container: {sh: "mark started {{retries}}; [ {{retries}} = 1 ] || sleep 600"}
        "#,
    );
    workflow.reaches("(0)", "Running");
    ns.marks.wait("started", 1);
    workflow
}

#[track_caller]
fn check_lost_and_retried(workflow: &Workflow, not_ready: Timestamp) {
    let due = not_ready + LOST_SECONDS.seconds();
    workflow.succeeds();
    workflow.assert_node("(0)", "Error", "node lost");
    let lost = time(&workflow.node("(0)")["finishedAt"]);
    assert!(lost >= due, "the step was given up at {lost}, before {due}");
    assert_within(5, due, lost, "giving the step up");
}

/// Checks that the first attempt neither runs on nor starts again once its node is back.
#[track_caller]
fn check_nothing_comes_back(ns: &Namespace, workflow: &Workflow) {
    wait_until("the lost pod to go", || workflow.pods().iter().all(|pod| pod["spec"]["nodeName"] != "node2"));
    wait_until("its processes to go", || ns.marks.processes() == 0);
    assert_eq!(ns.marks.lines("started"), ["0", "1"]);
    workflow.assert_node("(0)", "Error", "node lost");
}

#[test]
fn a_node_crashes() {
    check_through(
        &impatient(),
        &[Crash, NotReady, Mend],
        &[
            a_step_on_a_crashed_node_is_lost_and_retried,
            a_daemon_whose_node_crashes_comes_back_at_the_same_address,
        ],
    );
}

fn a_step_on_a_crashed_node_is_lost_and_retried(ns: &Namespace, faults: &Faults) {
    let workflow = start_on_node2(ns);
    check_lost_and_retried(&workflow, faults.until(NotReady));
    faults.until(Mend);
    check_nothing_comes_back(ns, &workflow);
}

fn a_daemon_whose_node_crashes_comes_back_at_the_same_address(ns: &Namespace, faults: &Faults) {
    let server = r#"retryStrategy: {limit: 1}
            nodeSelector: {kubernetes.io/hostname: "node{{=2 - asInt(retries)}}"}"#;
    let workflow =
        ns.submit(&crate::daemons::serving(server, "nodeSelector: {kubernetes.io/hostname: node1}"));
    ns.marks.wait("answers", 1);
    faults.until(NotReady);
    assert_eq!(ns.marks.wait("answers", 2)[1], workflow.pod_name("server(1)"));
    ns.marks.set("go");
    workflow.succeeds();
    workflow.assert_node("server(0)", "Error", "node lost");
}

#[test]
fn a_node_is_cut_off() {
    check_through(
        &impatient(),
        &[Cut, NotReady, Mend],
        &[
            a_step_on_a_node_that_is_cut_off_is_lost_and_is_ended_when_the_node_is_back,
            a_pod_on_a_lost_node_is_never_replaced_as_one_that_did_not_run,
        ],
    );
}

fn a_step_on_a_node_that_is_cut_off_is_lost_and_is_ended_when_the_node_is_back(
    ns: &Namespace,
    faults: &Faults,
) {
    let workflow = start_on_node2(ns);
    check_lost_and_retried(&workflow, faults.until(NotReady));
    assert_ne!(ns.marks.processes(), 0, "the cut was meant to leave the step running");
    faults.until(Mend);
    check_nothing_comes_back(ns, &workflow);
}

fn a_pod_on_a_lost_node_is_never_replaced_as_one_that_did_not_run(ns: &Namespace, faults: &Faults) {
    let workflow = ns.submit(
        r#"
        nodeSelector: {kubernetes.io/hostname: node2}
        templates:
          - name: work
            initContainers: [{name: prepare, sh: "mark preparing; await go"}]
            container: {sh: mark ran}
        "#,
    );
    ns.marks.wait("preparing", 1);
    faults.until(Cut);
    // The kubelet goes on to main, and can tell nobody.
    ns.marks.set("go");
    faults.until(NotReady);
    workflow.ends("Error");
    workflow.assert_node("", "Error", "node lost");
    assert_eq!(ns.pod_creates().len(), 1);
}

#[test]
fn a_deleted_pod_that_outstays_its_deadline_is_lost_before_its_node_is() {
    let cluster = impatient();
    // An executor that is connected would be proof of life.
    cluster.block_channel();
    let workflow = start_on_node2(&cluster);
    let pod = workflow.pod_name("(0)");
    cluster.cut(2);
    cluster.all("Pod").delete(&pod);
    let due = time(&cluster.all("Pod").get(&pod)["metadata"]["deletionTimestamp"]) + LOST_SECONDS.seconds();
    let lost = time(&workflow.reaches("(0)", "Error")["finishedAt"]);
    assert!(lost >= due, "the step was given up at {lost}, before {due}");
    assert_within(5, due, lost, "giving the step up");
    workflow.succeeds();
    cluster.mend();
    check_nothing_comes_back(&cluster, &workflow);
}

/// A step on this node that runs until it is told to go, with these tolerations.
fn start_on<'a>(cluster: &'a Cluster, node: u8, tolerations: &str) -> Workflow<'a> {
    let workflow = cluster.submit(&format!(
        r#"
        nodeSelector: {{kubernetes.io/hostname: node{node}}}
        tolerations: [{tolerations}]
        templates: [{{name: work, container: {{sh: "mark started; await go"}}}}]
        "#
    ));
    wait_until("its pod to run", || workflow.pod("")["status"]["phase"] == "Running");
    workflow
}

#[test]
fn a_step_on_a_node_that_is_not_ready_is_kept_while_it_is_connected_or_tolerates_that() {
    let cluster = impatient();
    let toleration = "key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute";
    let [plain, deleted] = [(); 2].map(|()| start_on(&cluster, 2, ""));
    let patient = start_on(&cluster, 2, &format!("{{{toleration}, tolerationSeconds: 300}}"));
    let [endless, stopped] = [(); 2].map(|()| start_on(&cluster, 2, "{operator: Exists}"));
    cluster.stop_kubelet(2);
    let since = cluster.node_not_ready(2);
    plain.says("", "the pod's executor is connected");
    assert_contains(&cluster.podreeve(&["why", &plain.name]).succeeds(), "executor is connected");

    // With no kubelet to end it, its executor does, and only then is the pod given up.
    cluster.all("Pod").force_delete(&deleted.name);
    deleted.ends("Error");
    assert!(time(&deleted.status()["finishedAt"]) >= since + LOST_SECONDS.seconds());
    assert_eq!(deleted.node("")["outputs"]["exitCode"], "143");
    plain.assert_node("", "Running", "executor is connected");

    cluster.block_channel();
    plain.ends("Error");
    plain.assert_node("", "Error", "node lost");
    patient.says("", &format!("given up at {}", since + 300.seconds()));
    endless.says("", "the pod tolerates that");
    stopped.edit(json!({"shutdown": "Terminate"}));
    stopped.ends("Failed");

    cluster.mend();
    cluster.marks.set("go");
    patient.succeeds();
    endless.succeeds();
    assert_eq!(cluster.marks.count("started"), 5);
}

#[test]
fn no_step_is_lost_when_most_nodes_are_not_ready_at_once() {
    let cluster = Cluster::alone();
    // More than the two nodes can be apart in turning not Ready.
    cluster.configure(json!({"nodeLostSeconds": "10"}));
    cluster.block_channel();
    let workflow = start_on(&cluster, 2, "");
    cluster.stop_kubelet(1);
    cluster.stop_kubelet(2);
    let due = cluster.node_not_ready(2) + 12.seconds();
    workflow.says("", "the control plane is the likelier fault");
    wait_until("the time at which it would have been given up", || Timestamp::now() > due);
    assert_contains(
        &cluster.podreeve(&["why", &workflow.name]).succeeds(),
        "half of the nodes are Ready again",
    );
    cluster.mend();
    cluster.marks.set("go");
    workflow.succeeds();
    assert_eq!(cluster.marks.count("started"), 1);
}
