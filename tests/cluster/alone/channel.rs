//! The channel is the fast path, never the only one.

use std::thread;

use super::faults::Fault::*;
use super::faults::{Faults, check_through};
use crate::harness::*;
use crate::why::finds;
use crate::{sidecars, stopping, warm};

#[test]
fn the_channel_is_blocked_and_comes_back() {
    check_through(
        &Cluster::alone(),
        &[BlockChannel, Mend],
        &[
            outputs_that_fit_the_termination_message_are_passed_on,
            a_large_output_is_offered_until_it_is_back,
            why_names_a_blocked_channel,
            steps_and_items_fall_back_to_ordinary_pods,
        ],
    );
}

#[test]
fn with_the_channel_blocked_every_way_to_stop_goes_through_the_kubelet() {
    let cluster = Cluster::alone();
    cluster.block_channel();
    // These have time limits, so only two run at once, beside a sidecar that waits out its grace period.
    let rows: [&[fn(&Namespace)]; 3] = [
        &[sidecars::check_injected_sidecar],
        &[stopping::check_stop, stopping::check_terminate, stopping::check_deletion],
        &[stopping::check_pods_that_have_not_started, stopping::check_workflow_deadline],
    ];
    thread::scope(|scope| {
        for row in rows {
            let checks: Vec<_> = row.iter().map(|check| (check, cluster.another_namespace())).collect();
            scope.spawn(move || checks.into_iter().for_each(|(check, ns)| check(&ns)));
        }
    });
}

fn outputs_that_fit_the_termination_message_are_passed_on(ns: &Namespace, faults: &Faults) {
    faults.until(BlockChannel);
    let workflow = ns.submit(
        r#"
        templates:
          - name: main
            steps:
              - - {name: make, template: make}
              - - name: show
                  template: show
                  arguments: {parameters: [{name: text, value: "{{steps.make.outputs.result}} {{steps.make.outputs.parameters.file}}"}]}
          - name: make
            container: {sh: "echo by; echo kubelet >/tmp/file"}
            outputs: {parameters: [{name: file, valueFrom: {path: /tmp/file}}]}
          - name: show
            inputs: {parameters: [{name: text}]}
            container: {sh: "echo {{inputs.parameters.text}}"}
        "#,
    );
    workflow.succeeds();
    assert_eq!(workflow.log("show"), "by kubelet\n");
}

fn a_large_output_is_offered_until_it_is_back(ns: &Namespace, faults: &Faults) {
    faults.until(BlockChannel);
    let workflow = ns.submit(
        r#"
        templates:
          - name: make
            container: {sh: "seq 5000 >/tmp/large; mark done"}
            outputs: {parameters: [{name: large, valueFrom: {path: /tmp/large}}]}
        "#,
    );
    ns.marks.wait("done", 1);
    // Long enough for the first to have ended too, if anything let it.
    ns.submit("templates: [{name: work, container: {sh: 'true'}}]").succeeds();
    assert!(!workflow.is_finished());

    faults.until(Mend);
    workflow.succeeds();
    assert_eq!(text(&workflow.node("")["outputs"]["parameters"][0]["value"]).lines().count(), 5000);
    assert_eq!(ns.marks.count("done"), 1);
}

fn why_names_a_blocked_channel(ns: &Namespace, faults: &Faults) {
    let began = Timestamp::now();
    let large = ns.submit(
        r#"
        templates:
          - name: make
            container: {sh: "mark started; await go; seq 5000 >/tmp/large"}
            outputs: {parameters: [{name: large, valueFrom: {path: /tmp/large}}]}
        "#,
    );
    large.reaches("", "Running");
    ns.marks.wait("started", 1);
    faults.until(BlockChannel);
    ns.marks.set("go");
    let unheard = ns.submit("templates: [{name: work, container: {sh: await end}}]");
    finds(ns, &[&large.name], "channel: w-", &["nothing runs but the executor"]);
    finds(ns, &[&unheard.name], "channel: w-", &["cannot reach the controller"]);
    let logged =
        |line: &str| [&unheard.name, "node=", r#"cause="channel""#].iter().all(|it| line.contains(it));
    assert!(log_since(began).lines().any(logged));

    ns.marks.set("end");
    faults.until(Mend);
    large.succeeds();
    unheard.succeeds();
}

fn steps_and_items_fall_back_to_ordinary_pods(ns: &Namespace, faults: &Faults) {
    faults.until(BlockChannel);
    warm::check_unheard(ns);
}
