//! A container that was made ahead: it waits for one start, and is then an ordinary one.

use std::fs;

use nix::sys::signal::Signal;
use podreeve_protocol::{Cause, Directive, Hold, Point, Spec, Start, Warm};

use crate::controller::{line, start};
use crate::pod::{Pod, ROLES, children, value, wait_for};

#[test]
fn a_start_gives_an_ordinary_report_record_and_status() {
    for role in ROLES {
        let pod = Pod::new();
        let (socket, running) = pod.main().role(role).warm(Warm::Ahead);
        let mut peer = socket.accept_waiting();
        peer.start(Start {
            spec: Spec { result: true, ..Spec::default() },
            ..start("a/0/0", "echo out; echo err >&2; exit 3")
        });
        let report = peer.report_where(|report| report.record.is_some());
        assert_eq!((report.waiting, report.attempt), (false, None));
        peer.direct(Directive::Received);

        let ended = running.end().expect(Cause::Exited, 3);
        assert_eq!((ended.log(), &*ended.stderr), ("out\n", "err\n"));
        assert_eq!(
            (Some(ended.record()), &ended.record().result),
            (report.record.as_ref(), &Some(value("out")))
        );
        assert!(!ended.record().unused);
    }
}

#[test]
fn the_command_is_expanded_and_found_with_the_starts_variables() {
    let pod = Pod::new();
    let prepare = r#"mkdir bin; printf '#!/bin/sh\necho "$@" $BOTH $IMAGE ${PODREEVE_SPEC_VALUE_POD-gone}' >bin/show
        chmod +x bin/show
        export IMAGE=image BOTH=pod PODREEVE_SPEC_VALUE_BOTH=pod PODREEVE_SPEC_VALUE_POD=pod"#;
    let (socket, running) = pod.main().prepared(prepare).warm(Warm::Ahead);
    let variables = [("PATH", pod.path("bin").to_str().unwrap()), ("BOTH", "$(POD)")]
        .map(|(name, value)| (name.into(), value.into()));
    socket.accept_waiting().start(Start {
        command: ["show", "$(BOTH)", "$(POD)", "$(IMAGE)", "$$(POD)"].map(Into::into).into(),
        variables: variables.into(),
        ..start("a/0/0", "")
    });
    assert_eq!(
        running.end().expect(Cause::Exited, 0).log(),
        "$(POD) pod $(IMAGE) $(POD) $(POD) image gone\n"
    );
}

#[test]
fn only_one_start_is_taken_on_any_connection() {
    let pod = Pod::new();
    let (socket, running) = pod.main().warm(Warm::Ahead);
    let first = start("a/0/0", "echo ran; touch up; exec sleep 600");
    let mut peer = socket.accept_waiting();
    peer.start(first.clone());
    peer.start(first.clone());
    pod.wait_for("up");
    drop(peer);

    let mut peer = socket.accept();
    assert!(!peer.report_where(|_| true).waiting);
    peer.start(first);
    peer.start(start("b/0/0", "echo other"));
    peer.direct(Directive::Terminate);
    assert_eq!(running.end().expect(Cause::Stopped, 143).log(), "ran\n");
}

#[test]
fn with_no_start_it_ends_unused_and_takes_none_once_stopping() {
    for cause in [Cause::Stopped, Cause::Signalled] {
        let pod = Pod::new();
        let (socket, running) = pod.main().warm(Warm::Ahead);
        let mut peer = socket.accept_waiting();
        let late = line(Directive::Start(start("a/0/0", "touch ran").into()));
        if cause == Cause::Stopped {
            peer.say(&(line(Directive::Terminate) + &late));
        } else {
            running.signal(Signal::SIGTERM);
        }
        let report = peer.report_where(|report| report.record.is_some());
        assert!(report.waiting && report.stopping);
        assert!(running.end().expect_untried(cause, 0).record().unused);
        assert!(!pod.has("ran"));
    }
}

#[test]
fn a_waiting_container_holds_its_lock_and_reaps() {
    let pod = Pod::new();
    let (socket, running) = pod.main().prepared("mkfifo go; cat go &").warm(Warm::Ahead);
    let _peer = socket.accept_waiting();
    assert_eq!(children(running.pid()).len(), 1);
    pod.write("go", "");
    wait_for("the orphan to be reaped", || children(running.pid()).is_empty().then_some(()));

    let second = pod.main().with(|spec| spec.warm = Some(Warm::Ahead)).start(&[]);
    let second = second.end().expect_untried(Cause::Failed, 125);
    assert!(second.note().contains("has been started before") && !second.record().unused);
}

#[test]
fn the_deadline_and_the_hold_are_those_of_the_start() {
    let pod = Pod::new();
    let (socket, running) = pod.main().warm(Warm::Ahead);
    let mut peer = socket.accept_waiting();
    // By the time that this has ended, the executor has waited for longer than the deadline.
    let clock = pod.container("clock").with(|spec| spec.deadline_millis = Some(300));
    clock.start(&["sleep", "600"]).end();

    let hold = Hold { before: Some(i64::MAX / 2), ..Hold::default() };
    let sent = std::time::Instant::now();
    let spec = Spec { deadline_millis: Some(300), hold, ..Spec::default() };
    peer.start(Start { spec, ..start("a/0/0", "touch ran") });
    let report = peer.report_where(|report| report.record.is_some());
    assert!(sent.elapsed().as_millis() >= 300);
    assert_eq!(report.hold, hold);
    running.end().expect_untried(Cause::Deadline, 143);
}

#[test]
fn a_hold_that_comes_before_the_start_stands() {
    let pod = Pod::new();
    let (socket, running) = pod.main().warm(Warm::Ahead);
    let mut peer = socket.accept_waiting();
    peer.direct(Directive::Hold(Hold { after: Some(i64::MAX / 2), ..Hold::default() }));
    peer.start(start("a/0/0", "true"));
    peer.report_where(|report| report.held.is_some());
    peer.direct(Directive::Release { point: Point::After });
    running.end().expect(Cause::Exited, 0);
}

#[test]
fn the_command_starts_in_the_working_directory_as_it_is_by_then() {
    for is_replaced in [true, false] {
        let pod = Pod::new();
        let (socket, running) = pod.main().prepared("mkdir work; cd work").warm(Warm::Ahead);
        let mut peer = socket.accept_waiting();
        fs::rename(pod.path("work"), pod.path("old")).unwrap();
        is_replaced.then(|| fs::create_dir(pod.path("work")).unwrap());
        peer.start(start("a/0/0", "touch here"));
        running.end().expect(Cause::Exited, 0);
        assert!(pod.has("work/here"));
    }
}

#[test]
fn a_start_that_cannot_be_run_fails_with_the_reason() {
    let plain = start("a/0/0", "touch ran");
    for (start, reason) in [
        (Start { command: Vec::new(), ..plain.clone() }, "the command is empty"),
        (Start { variables: [("A".into(), "\0".into())].into(), ..plain.clone() }, "a variable holds a NUL"),
        (Start { spec: Spec { version: 9, ..Spec::default() }, ..plain.clone() }, "the spec has version 9"),
        (Start { spec: Spec { after: vec!["main".into()], ..Spec::default() }, ..plain }, "wait for itself"),
    ] {
        let pod = Pod::new();
        let (socket, running) = pod.main().warm(Warm::Ahead);
        socket.accept_waiting().start(start);
        let ended = running.end().expect_untried(Cause::Failed, 125);
        assert!(ended.note().contains(reason), "{}", ended.note());
    }
}
