//! Neither a flood of the channel nor a change of its certificates fails a step.

use std::collections::VecDeque;
use std::thread;

use super::controller::check_survives;
use crate::harness::*;

const CLOSED: &str = r#"podreeve_channel_refusals_total{code="closed"}"#;

#[test]
fn an_address_that_floods_and_stalls_keeps_no_executor_waiting() {
    let (cluster, caller) = (Cluster::alone(), Caller::new());
    let closed = metric(CLOSED);
    // Too large for a termination message, so it needs the channel.
    let workflow = cluster.submit(
        r#"
        templates:
          - name: main
            steps: [[{name: gate, template: gate}], [{name: make, template: make}]]
          - {name: gate, container: {sh: await go}}
          - name: make
            container: {sh: "seq 5000 >/tmp/large; mark made"}
            outputs: {parameters: [{name: large, valueFrom: {path: /tmp/large}}]}
        "#,
    );
    let marks = &cluster.marks;
    thread::scope(|scope| {
        let step = scope.spawn(|| {
            wait_until("the flood to be over its share", || metric(CLOSED) > closed + 500.0);
            marks.set("go");
            workflow.succeeds();
        });
        let mut stalled = VecDeque::new();
        for _ in (0..200_000).take_while(|_| !step.is_finished()) {
            assert!(caller.call(Some("not-a-token")).is_err());
            stalled.push_front(caller.dial());
            stalled.truncate(200);
        }
        assert!(step.is_finished(), "the flood ended first");
    });
    // A stalled greeting lasts 10 s, so it has not waited for one.
    let stored = time(&workflow.node("make")["finishedAt"]);
    assert_within(3, cluster.marks.time("made"), stored, "the record's way");
}

#[test]
fn a_step_outlives_two_rotations_of_the_authority_and_a_change_of_leader() {
    let cluster = Cluster::alone();
    let (secrets, shell) = (cluster.controller_objects("Secret"), Shell::new(&cluster));
    let certificate = || Some(secrets.find("podreeve-ca")?["data"]["ca.crt"].take());
    let rotate = crate::docs::Page::read("docs/security.md").take("delete secret");
    check_survives(&cluster, || {
        for _ in 0..2 {
            let before = certificate();
            shell.run(&rotate);
            wait_until("a new authority", || certificate().is_some() && certificate() != before);
        }
        // Its executor must connect again, and to a process that never had the key that it trusts.
        cluster.stop_controller();
        cluster.start_controller();
    });
    // A leader that goes on leading gives the new authority to new pods, and serves it.
    let before = certificate();
    shell.run(&rotate);
    wait_until("a new authority", || certificate().is_some() && certificate() != before);
    wait_until("it to be served", || Caller::new().call(None).err() == Some(Some(401)));
    check_survives(&cluster.another_namespace(), || ());
}
