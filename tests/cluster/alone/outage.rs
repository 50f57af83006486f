//! What happens while the controller is down is neither lost nor repeated.
//!
//! A check lets the kubelet restart before it begins a long wait, so that those waits overlap.

use super::faults::Fault::*;
use super::faults::{Faults, check_through};
use crate::harness::*;
use crate::sidecars::EXECUTOR_KILLED;
use crate::why::finds;

#[test]
fn the_controller_is_down_and_a_kubelet_restarts_meanwhile() {
    check_through(
        &Cluster::alone(),
        &[StopController, StopKubelet, Mend, StartController],
        &[
            a_pod_that_succeeds_and_is_deleted_while_the_controller_is_down_has_succeeded,
            sidecars_and_deadlines_need_no_controller,
            a_workflow_that_is_deleted_while_the_controller_is_down_strands_no_pod,
            terminating_the_workflows_leaves_nothing_that_needs_the_controller_to_be_installed,
            a_running_pod_that_a_restarted_kubelet_rejects_is_not_taken_for_one_that_never_ran,
            why_names_an_absent_controller,
        ],
    );
}

fn a_pod_that_succeeds_and_is_deleted_while_the_controller_is_down_has_succeeded(
    ns: &Namespace,
    faults: &Faults,
) {
    let workflow = ns.submit(
        r#"
        templates:
          - name: work
            retryStrategy: {limit: 2, retryPolicy: Always}
            container: {sh: "mark ran; await go; echo kept >/tmp/word"}
            outputs: {parameters: [{name: word, valueFrom: {path: /tmp/word}}]}
        "#,
    );
    workflow.reaches("(0)", "Running");
    faults.until(StopController);
    ns.marks.set("go");
    assert_eq!(workflow.ended_pod("(0)")["status"]["phase"], "Succeeded");
    ns.all("Pod").delete(&workflow.pod_name("(0)"));

    faults.until(StartController);
    workflow.succeeds();
    assert_eq!(workflow.node("(0)")["outputs"]["parameters"][0]["value"], "kept");
    assert_eq!(ns.marks.count("ran"), 1);
    wait_until("the pod to go", || workflow.pods().is_empty());
}

fn sidecars_and_deadlines_need_no_controller(ns: &Namespace, faults: &Faults) {
    let ordinary = ns.submit(
        "templates: [{name: work, container: {sh: await go}, sidecars: [{name: server, sh: 'mark serving; sleep 600'}]}]",
    );
    let killed = ns.submit(EXECUTOR_KILLED);
    let late = ns.submit(
        "templates: [{name: work, activeDeadlineSeconds: 45, container: {sh: 'mark serving; sleep 600'}}]",
    );
    ns.marks.wait("serving", 3);
    faults.until(StopController);
    ns.marks.set("go");
    for workflow in [&ordinary, &killed] {
        let pod = workflow.ended_pod("");
        assert_within(5, container_end(&pod, "main"), container_end(&pod, "server"), "the sidecar's end");
    }
    faults.until(Mend);
    late.ended_pod("");

    faults.until(StartController);
    ordinary.succeeds();
    killed.ends("Failed");
    late.ends("Failed");
    late.assert_node("", "Failed", "deadline");
}

fn a_workflow_that_is_deleted_while_the_controller_is_down_strands_no_pod(ns: &Namespace, faults: &Faults) {
    let workflow = ns.submit("templates: [{name: work, container: {sh: sleep 600}}]");
    workflow.reaches("", "Running");
    faults.until(StopController);
    ns.all("Workflow").delete(&workflow.name);
    faults.until(Mend);
    wait_until("the step to end", || ns.marks.processes() == 0);

    faults.until(StartController);
    wait_until("the pod to go", || workflow.pods().is_empty());
}

fn terminating_the_workflows_leaves_nothing_that_needs_the_controller_to_be_installed(
    ns: &Namespace,
    faults: &Faults,
) {
    let running = ns.submit("templates: [{name: work, container: {sh: sleep 600}}]");
    let pending =
        ns.submit("{nodeSelector: {pool: absent}, templates: [{name: work, container: {sh: 'true'}}]}");
    running.reaches("", "Running");
    pending.pod("");
    for workflow in [running, pending] {
        workflow.edit(json!({"shutdown": "Terminate"}));
    }
    wait_until("no pod to be watched", || ns.all("Pod").labelled("podreeve.dev/watched-for").is_empty());
    faults.until(StopController);

    let namespaces = Collection::cluster_wide("Namespace");
    namespaces.delete(&ns.name);
    faults.until(Mend);
    wait_until("the namespace to go", || namespaces.find(&ns.name).is_none());
}

fn a_running_pod_that_a_restarted_kubelet_rejects_is_not_taken_for_one_that_never_ran(
    ns: &Namespace,
    faults: &Faults,
) {
    let label = |value: Value| {
        Collection::cluster_wide("Node").patch("node2", json!({"metadata": {"labels": {&ns.name: value}}}));
    };
    label("here".into());
    let workflow = ns.submit(&format!(
        r#"
        nodeSelector: {{{}: here}}
        templates:
          - name: work
            initContainers: [{{name: prepare, sh: "mark preparing; await go"}}]
            container: {{sh: "mark ran; exec sleep 600"}}
        "#,
        ns.name
    ));
    ns.marks.wait("preparing", 1);
    faults.until(StopController);
    ns.marks.set("go");
    ns.marks.wait("ran", 1);
    faults.until(StopKubelet);
    label(Value::Null);
    faults.until(Mend);
    workflow.ended_pod("");
    assert_eq!(workflow.node("")["phase"], "Pending");

    faults.until(StartController);
    workflow.ends("Failed");
    workflow.assert_node("", "Failed", "pod rejected by its node");
    assert_eq!((ns.pod_creates().len(), ns.marks.count("ran")), (1, 1));
}

fn why_names_an_absent_controller(ns: &Namespace, faults: &Faults) {
    faults.until(StopController);
    let unserved = ns.submit("templates: [{name: wait, suspend: {}}]");
    finds(ns, &[&unserved.name], "no-controller: the workflow", &["nobody renews its Lease"]);
    faults.until(StartController);
    assert!(!finds(ns, &[&unserved.name], "suspension: w-", &[]).contains("no-controller"));
}
