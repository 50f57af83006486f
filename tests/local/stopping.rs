//! Ctrl-C, deadlines, and the waits that must not become hangs.

use std::cell::RefCell;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::openpty;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::harness::{Running, Scratch, eventually, run, workflow};

/// `main` and its exit handler, as shell commands.
fn with_handler(main: &str, handler: &str) -> String {
    workflow(&format!(
        r#"
        onExit: handler
        templates:
        - {{name: main, container: {{image: busybox, command: [sh, -c, "{main}"]}}}}
        - {{name: handler, container: {{image: busybox, command: [sh, -c, "{handler}"]}}}}
        "#
    ))
}

#[test]
fn ctrl_c_stops_the_steps_gracefully_and_runs_the_exit_handler() {
    let manifest = with_handler("sleep 9999 & trap 'echo tidied; exit' TERM; echo up; wait", "echo handled");
    let scratch = Scratch::new();
    let mut running = scratch.start(&manifest, &["-o", "json"]);
    running.wait_for("w: up");
    running.signal(Signal::SIGINT);
    let outcome = running.finish().exits(1).says("w: tidied").says(": handled");
    assert_eq!(outcome.phases(["w", "w.onExit"]), ["Failed", "Succeeded"]);
    assert_eq!(outcome.workflow["spec"]["shutdown"], "Stop");
}

#[test]
fn a_second_ctrl_c_ends_the_exit_handler_too() {
    let scratch = Scratch::new();
    let mut running =
        scratch.start(&with_handler("echo up; sleep 9999", "echo handling; sleep 9999"), &["-o", "json"]);
    for line in ["w: up", ": handling"] {
        running.wait_for(line);
        running.signal(Signal::SIGINT);
    }
    let outcome = running.finish().exits(1);
    assert_eq!(outcome.phases(["w", "w.onExit"]), ["Failed", "Failed"]);
    assert_eq!(outcome.workflow["spec"]["shutdown"], "Terminate");
}

fn stubborn(grace: u32) -> String {
    workflow(&format!(
        r#"
        podSpecPatch: '{{"terminationGracePeriodSeconds": {grace}}}'
        templates: [{{name: main, container: {{image: busybox, command: [sh, -c, "trap '' TERM; echo up; sleep 9999"]}}}}]
        "#
    ))
}

#[test]
fn a_step_that_ignores_term_is_killed_after_its_grace_period() {
    let scratch = Scratch::new();
    let mut running = scratch.start(&stubborn(1), &["-o", "json"]);
    running.wait_for("w: up");
    running.signal(Signal::SIGTERM);
    assert_eq!(running.finish().exits(1).phases(["w"]), ["Failed"]);
}

#[test]
fn a_third_ctrl_c_does_not_wait_for_the_grace_period() {
    let scratch = Scratch::new();
    let mut running = scratch.start(&stubborn(9999), &["-o", "json"]);
    for line in ["w: up", "podreeve: stopping", "podreeve: terminating"] {
        running.wait_for(line);
        running.signal(Signal::SIGINT);
    }
    assert_eq!(running.finish().exits(1).workflow["status"]["phase"], "Failed");
    assert!(scratch.is_swept());
}

#[test]
fn a_step_ends_at_its_deadline() {
    let outcome = run(&workflow(
        "templates: [{name: main, activeDeadlineSeconds: 1, container: {image: busybox, command: [sleep, '9999']}}]",
    ));
    assert_eq!(outcome.exits(1).says("deadline").phases(["w"]), ["Failed"]);
}

const APPROVAL: &str = r#"
    templates:
    - name: main
      steps:
      - [{name: gate, template: gate}]
      - [{name: go, template: say, arguments: {parameters: [{name: text, value: "{{steps.gate.outputs.parameters.to}} {{steps.gate.outputs.parameters.note}}"}]}}]
    - name: gate
      suspend: {}
      outputs:
        parameters:
        - {name: to, enum: [staging, production], valueFrom: {supplied: {}}}
        - {name: note, valueFrom: {supplied: {}, default: none}}
    - name: say
      inputs: {parameters: [{name: text}]}
      container: {image: busybox, command: [echo, "{{inputs.parameters.text}}"]}
    "#;

#[test]
fn a_suspend_that_nobody_can_resume_fails_and_says_why() {
    let outcome = run(&workflow(APPROVAL)).exits(1).says("standard input is not a terminal");
    assert_eq!(outcome.phases(["w[0].gate"]), ["Failed"]);
}

#[test]
fn a_workflow_that_starts_suspended_does_not_hang() {
    run(&workflow("suspend: true\ntemplates: [{name: main, suspend: {duration: 0}}]"))
        .exits(2)
        .says("standard input is not a terminal");
}

/// Runs `APPROVAL` on a terminal on which `typed` is typed.
fn answered(typed: &str) -> crate::harness::Outcome {
    let scratch = Scratch::new();
    scratch.write("w.yaml", workflow(APPROVAL));
    let terminal = openpty(None, None).unwrap();
    let running = Running::start(scratch.podreeve(&["w.yaml", "-o", "json"]).stdin(terminal.slave));
    let mut keyboard = File::from(terminal.master);
    keyboard.write_all(typed.as_bytes()).unwrap();
    running.finish()
}

#[test]
fn a_terminal_is_asked_to_resume_and_for_the_supplied_outputs() {
    let outcome = answered("y\nelsewhere\nproduction\n\n").exits(0);
    assert_eq!(outcome.input("w[1].go", "text"), "production none");
}

#[test]
fn a_suspend_that_is_declined_fails() {
    assert_eq!(answered("n\n").exits(1).phases(["w[0].gate"]), ["Failed"]);
}

#[test]
fn more_steps_than_start_at_once_can_wait_for_each_other() {
    let count = 4 * std::thread::available_parallelism().unwrap().get() + 2;
    let manifest = workflow(
        "
        volumes: [{name: all, persistentVolumeClaim: {claimName: all}}]
        templates:
        - name: main
          steps: [[{name: s, template: meet, withSequence: {count: COUNT}}]]
        - name: meet
          script:
            image: busybox
            command: [sh, -e]
            volumeMounts: [{name: all, mountPath: /all}]
            source: touch /all/$HOSTNAME; until set -- /all/*; [ $# = COUNT ]; do sleep 0.2; done
        ",
    );
    run(&manifest.replace("COUNT", &count.to_string())).exits(0).says("waiting for a turn");
}

#[test]
fn ctrl_c_is_obeyed_when_nothing_reads_the_output() {
    let scratch = Scratch::new();
    scratch.write("w.yaml", with_handler("yes", "yes | head -c 9999999"));
    let (unread, output) = std::io::pipe().unwrap();
    let mut command = scratch.podreeve(&["w.yaml"]);
    let child =
        command.stdout(output.try_clone().unwrap()).stderr(output.try_clone().unwrap()).spawn().unwrap();
    let child = RefCell::new(child);
    eventually("the pipe is full", || {
        poll(&mut [PollFd::new(output.as_fd(), PollFlags::POLLOUT)], 0u8) == Ok(0)
    });
    killpg(Pid::from_raw(child.borrow().id().cast_signed()), Signal::SIGINT).unwrap();
    eventually("the run has ended", || child.borrow_mut().try_wait().unwrap().is_some());
    assert_eq!(child.into_inner().wait().unwrap().code(), Some(1));
    eventually("its folder is gone", || scratch.is_swept());
    drop(unread);
}

#[test]
fn ctrl_c_is_obeyed_during_a_pass_that_would_go_on_to_a_limit() {
    let manifest = workflow(
        r#"
        templates:
        - name: main
          steps:
          - [{name: first, template: say}]
          - [{name: s, template: say, withSequence: {count: 1000}, when: "{{= let l = 1..1000; all(l, all(l, true)) }}"}]
        - {name: say, container: {image: busybox, command: [echo, up]}}
        "#,
    );
    let scratch = Scratch::new();
    let mut running = scratch.start(&manifest, &["-o", "json"]);
    running.wait_for("first: up");
    // Only that pass takes so much of the processor.
    eventually("the pass is under way", || running.processor_ticks() > 50);
    running.signal(Signal::SIGINT);
    assert_eq!(running.finish().exits(1).workflow["status"]["message"], "Stopped with strategy 'Stop'");
}
