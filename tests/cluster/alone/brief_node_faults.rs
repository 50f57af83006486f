//! A node that is away for less than `nodeLostSeconds`.
//!
//! These tests mostly wait, and have no time limit. So two checks that load the controller, and that start
//! no pod, run meanwhile.

use std::thread;

use super::faults::Fault::*;
use super::faults::{Faults, check_through};
use super::nodes::start_on_node2;
use super::{memory, throttling};
use crate::harness::*;
use crate::why::finds;

#[test]
fn a_step_that_dies_in_a_quick_reboot_is_not_started_again_and_memory_is_reused() {
    let cluster = Cluster::alone();
    let workflow = start_on_node2(&cluster);
    let (costly, leader) = (cluster.another_namespace(), cluster.leader());
    thread::scope(|scope| {
        scope.spawn(move || memory::check_reuse(&costly, || leader.heap_megabytes()));
        cluster.crash(2);
        cluster.mend();
        workflow.succeeds();
        assert_eq!(cluster.marks.lines("started"), ["0", "1"]);
    });
}

#[test]
fn a_node_is_cut_off_and_comes_back_while_a_namespaces_creates_hang() {
    let cluster = Cluster::alone();
    cluster.configure(json!({"nodeLostSeconds": "3600"}));
    let (slow, other) = (cluster.another_namespace(), cluster.another_namespace());
    thread::scope(|scope| {
        scope.spawn(move || throttling::check_hanging_creates_leave_room(&slow, &other));
        check_through(
            &cluster,
            &[Cut, NotReady, Mend],
            &[
                a_node_that_is_back_within_the_bound_loses_nothing,
                why_names_a_lost_node,
                a_container_that_cannot_be_stopped_counts_as_overdue_until_it_has_ended,
            ],
        );
    });
}

fn a_node_that_is_back_within_the_bound_loses_nothing(ns: &Namespace, faults: &Faults) {
    let workflow = ns.submit(
        "{nodeSelector: {kubernetes.io/hostname: node2}, templates: [{name: work, container: {sh: 'mark ran; await go'}}]}",
    );
    workflow.reaches("", "Running");
    faults.until(NotReady);
    ns.marks.set("go");
    faults.until(Mend);
    workflow.succeeds();
    assert_eq!(ns.marks.count("ran"), 1);
}

fn why_names_a_lost_node(ns: &Namespace, faults: &Faults) {
    let workflow = ns.submit(
        "{nodeSelector: {kubernetes.io/hostname: node2}, templates: [{name: work, container: {sh: await go}}]}",
    );
    wait_until("the kubelet's word", || running_containers(&workflow.pod("")) == ["main"]);
    faults.until(NotReady);
    let expected = ["node2, is not Ready", ", in 5", "when the attempt is given up\n"];
    finds(ns, &[&workflow.name], "node-lost: w-", &expected);

    // One who may only view the namespace can read neither the node nor the settings. The status has the limit.
    let viewer = ns.viewer();
    let flag = format!("--kubeconfig={}", viewer.path().display());
    finds(ns, &[&workflow.name, &flag], "node-lost: w-", &expected);
    ns.marks.set("go");
}

/// The metric that says that the first promise is not being kept.
fn a_container_that_cannot_be_stopped_counts_as_overdue_until_it_has_ended(ns: &Namespace, faults: &Faults) {
    let workflow = ns.submit(
        r#"
        nodeSelector: {kubernetes.io/hostname: node2}
        podSpecPatch: "terminationGracePeriodSeconds: 1"
        templates: [{name: work, container: {sh: sleep 600}}]
        "#,
    );
    wait_until("the kubelet to show it", || running_containers(&workflow.pod("")) == ["main"]);
    assert_eq!(metric("podreeve_containers_overdue"), 0.0);
    faults.until(Cut);
    workflow.edit(json!({"shutdown": "Terminate"}));
    wait_until("it to be overdue", || metric("podreeve_containers_overdue") == 1.0);

    faults.until(Mend);
    wait_until("the workflow to end", || workflow.is_finished());
    wait_until("none to be overdue", || metric("podreeve_containers_overdue") == 0.0);
}
