//! A reused container: its items' reports, directives and log, and how it ends.

use nix::sys::signal::Signal;
use podreeve_protocol::{Cause, Directive, Hold, LogMark, Point, Record, Spec, Start, Warm};

use crate::controller::{item, line, start};
use crate::pod::{Pod, ROLES, output, value, wait_for};

#[test]
fn each_item_has_its_own_record_and_its_own_lines_of_the_log() {
    for role in ROLES {
        let pod = Pod::new();
        let (socket, running) = pod.main().role(role).warm(Warm::Reused);
        let mut peer = socket.accept_waiting();
        let first = peer.run(Start {
            variables: [("FRUIT".into(), "pear".into())].into(),
            spec: Spec { result: true, outputs: vec![output("out", None)], ..Spec::default() },
            ..start("a/0/0", "echo $FRUIT >out; printf unfinished; exit 3")
        });
        let second = peer.run(start("b/0/0", "echo ${FRUIT-none}; echo error >&2"));
        assert_eq!((first.exit_code, &first.result), (Some(3), &Some(value("unfinished"))));
        assert_eq!(first.outputs["out"], value("pear"));
        assert!(second.has_succeeded() && second.result.is_none() && !pod.has("main.message"));
        peer.direct(item("b/0/0", Directive::Received));
        peer.direct(Directive::Terminate);

        let ended = running.end().expect_untried(Cause::Stopped, 0);
        let begin =
            |attempt: &str| LogMark::Begin { attempt: attempt.into(), name: format!("step {attempt}") };
        let end = |attempt: &str, record| LogMark::End { attempt: attempt.into(), record };
        let first = Record { result: None, outputs: Default::default(), ..first };
        let (a, b) = ((begin("a/0/0"), end("a/0/0", first)), (begin("b/0/0"), end("b/0/0", second)));
        assert_eq!(ended.log(), format!("{}\nunfinished{}\n{}\nnone\nerror\n{}\n", a.0, a.1, b.0, b.1));
        assert_eq!((&*ended.stderr, ended.record().unused), ("", false));
    }
}

#[test]
fn an_attempt_starts_once_and_never_beside_another() {
    let pod = Pod::new();
    let (socket, _running) = pod.main().warm(Warm::Reused);
    let mut peer = socket.accept_waiting();
    let counted = |attempt| start(attempt, &format!("echo {attempt} >>ran"));
    peer.run(counted("a"));
    peer.direct(item("a", Directive::Stored));
    peer.start(counted("a"));
    peer.start(start("b", "echo b >>ran; touch up; exec sleep 600"));
    pod.wait_for("up");
    peer.start(counted("b"));
    peer.start(counted("c"));
    peer.direct(item("b", Directive::Terminate));
    peer.item_record("b");

    drop(peer);
    let mut peer = socket.accept_waiting();
    peer.start(counted("a"));
    peer.start(counted("b"));
    // It was ignored while another ran, so it is still new.
    peer.run(counted("c"));
    assert_eq!(pod.read("ran"), "a\nb\nc\n");
}

#[test]
fn a_new_connection_has_the_unstored_items_then_the_running_one_then_the_executor() {
    let pod = Pod::new();
    let (socket, _running) = pod.main().warm(Warm::Reused);
    let mut peer = socket.accept_waiting();
    let [a, _, c] = ["a", "b", "c"].map(|attempt| peer.run(start(attempt, "true")));
    peer.direct(item("a", Directive::Received));
    peer.direct(item("b", Directive::Stored));
    peer.direct(Directive::Stored);
    peer.start(start("d", "until test -e go; do sleep 0.01; done"));
    peer.report_where(|report| report.attempt.as_deref() == Some("d") && report.ready);
    drop(peer);

    let mut peer = socket.accept();
    let told = [(); 4].map(|()| peer.report_where(|_| true)).map(|it| (it.attempt, it.waiting, it.record));
    let about = |attempt: &str, record| (Some(attempt.to_owned()), false, record);
    assert_eq!(told, [about("a", Some(a)), about("c", Some(c)), about("d", None), (None, true, None)]);

    // An item that ends with no connection is kept too.
    drop(peer);
    pod.write("go", "");
    pod.wait_for("shared/item-d/main.record");
    assert!(socket.accept().item_record("d").has_succeeded());
}

#[test]
fn no_record_is_lost_while_the_controller_does_not_read() {
    let pod = Pod::new();
    let (socket, _running) = pod.main().warm(Warm::Reused);
    let mut peer = socket.accept_waiting();
    // The first record is more than the socket holds, so the executor's write is stuck while the others run.
    let spec = Spec { result: true, value_limit: 3_000_000, ..Spec::default() };
    let attempts = [("a", "printf %03000000d 0"), ("b", "echo b"), ("c", "echo c"), ("d", "echo d")];
    for (attempt, script) in attempts {
        wait_for("the start to be taken", || {
            peer.start(Start { spec: spec.clone(), ..start(attempt, script) });
            pod.has(&format!("shared/item-{attempt}/main.record")).then_some(())
        });
    }
    assert!(peer.item_record("a").has_succeeded());
    for attempt in ["b", "c", "d"] {
        assert_eq!(peer.item_record(attempt).result, Some(value(attempt)));
    }
}

#[test]
fn a_deadline_a_stall_a_hold_or_a_stop_concerns_one_item() {
    let pod = Pod::new();
    let (socket, _running) = pod.main().warm(Warm::Reused);
    let mut peer = socket.accept_waiting();
    let sleeper = |attempt, spec| Start { spec, ..start(attempt, "exec sleep 600") };
    let late = peer.run(sleeper("a", Spec { deadline_millis: Some(50), ..Spec::default() }));
    assert_eq!((late.cause, late.stalled), (Cause::Deadline, false));
    assert!(peer.run(sleeper("b", Spec { stall_millis: Some(100), ..Spec::default() })).stalled);

    let hold = Hold { before: Some(i64::MAX / 2), ..Hold::default() };
    peer.start(Start { spec: Spec { hold, ..Spec::default() }, ..start("c", "true") });
    assert_eq!(peer.report_where(|report| report.held.is_some()).attempt.unwrap(), "c");
    peer.direct(item("b", Directive::Terminate));
    peer.direct(item("c", Directive::Release { point: Point::Before }));
    assert!(peer.item_record("c").has_succeeded());

    peer.start(sleeper("d", Spec { hold, ..Spec::default() }));
    peer.report_where(|report| report.held.is_some());
    peer.direct(item("d", Directive::Terminate));
    let stopped = peer.item_record("d");
    assert_eq!((stopped.cause, stopped.exit_code), (Cause::Stopped, None));
    assert!(peer.run(start("e", "true")).has_succeeded());
}

#[test]
fn terminate_stops_the_running_item_and_then_the_executor() {
    let pod = Pod::new();
    let (socket, running) = pod.main().warm(Warm::Reused);
    let mut peer = socket.accept_waiting();
    peer.start(start("a", "exec sleep 600"));
    peer.report_where(|report| report.ready);
    peer.say(&(line(Directive::Terminate) + &line(Directive::Start(start("b", "touch ran").into()))));
    let first = peer.report_where(|report| report.record.is_some());
    assert_eq!((first.attempt.unwrap(), first.record.unwrap().cause), ("a".into(), Cause::Stopped));
    let own = peer.report_where(|report| report.record.is_some());
    assert_eq!((own.attempt, own.waiting), (None, false));
    running.end().expect_untried(Cause::Stopped, 0);
    assert!(!pod.has("ran"));
}

#[test]
fn after_a_signal_the_records_are_offered_until_they_are_stored() {
    let pod = Pod::new();
    let (socket, running) = pod.main().warm(Warm::Reused);
    let mut peer = socket.accept_waiting();
    peer.run(start("a", "true"));
    peer.start(Start {
        spec: Spec { grace_millis: 600_000, ..Spec::default() },
        ..start("b", "exec sleep 600")
    });
    peer.report_where(|report| report.ready);
    running.signal(Signal::SIGTERM);
    assert_eq!(peer.item_record("b").cause, Cause::Signalled);
    assert_eq!(peer.record().cause, Cause::Signalled);
    peer.direct(Directive::Stored);
    peer.direct(item("b", Directive::Stored));
    drop(peer);

    let mut peer = socket.accept();
    assert!(peer.item_record("a").has_succeeded());
    peer.direct(item("a", Directive::Stored));
    assert_eq!(running.end().expect_untried(Cause::Signalled, 143).record().signals, [15]);
}

#[test]
fn the_offer_ends_with_the_kubelets_grace_period() {
    let pod = Pod::new();
    let (socket, running) = pod.main().with(|spec| spec.grace_millis = 100).warm(Warm::Reused);
    socket.accept_waiting().run(start("a", "true"));
    drop(socket);
    running.signal(Signal::SIGTERM);
    running.end().expect_untried(Cause::Signalled, 143);
}

#[test]
fn its_own_record_says_whether_every_item_is_stored() {
    for (answer, all_stored) in [(Directive::Received, false), (Directive::Stored, true)] {
        let pod = Pod::new();
        let (socket, running) = pod.main().warm(Warm::Reused);
        let mut peer = socket.accept_waiting();
        peer.run(start("a", "true"));
        peer.direct(item("a", answer));
        peer.direct(Directive::Terminate);
        assert_eq!(running.end().expect_untried(Cause::Stopped, 0).record().all_stored, all_stored);
    }
}

#[test]
fn one_that_has_had_no_item_is_unused() {
    let pod = Pod::new();
    let (socket, running) = pod.main().warm(Warm::Reused);
    socket.accept_waiting().direct(Directive::Terminate);
    assert!(running.end().expect_untried(Cause::Stopped, 0).record().unused);
}

#[test]
fn a_sidecar_and_a_helper_follow_main_in_each_item_whichever_starts_first() {
    let pod = Pod::new();
    let containers = ["main", "helper", "sidecar"].map(|name| pod.container(name).warm(Warm::Reused));
    let mut peers = containers.each_ref().map(|(socket, _)| socket.accept_waiting());
    for (attempt, order) in [("a", [0, 1, 2]), ("b", [2, 1, 0]), ("c", [1, 0, 2])] {
        // The sidecar writes main's declared output, which main's executor must by then have cleared.
        let main = start(attempt, "until test -s out; do sleep 0.01; done; cat out >>seen");
        let (behind, follow) = (vec!["main".into()], vec!["main".into(), "helper".into()]);
        let starts = [
            Start { scratch: vec!["out".into()], ..main },
            Start { spec: Spec { behind, ..Spec::default() }, ..start(attempt, "echo helper >>seen") },
            Start {
                spec: Spec { follow, ..Spec::default() },
                ..start(attempt, &format!("echo {attempt} >out; exec sleep 600"))
            },
        ];
        for index in order {
            peers[index].start(starts[index].clone());
            peers[index].report_where(|report| report.attempt.as_deref() == Some(attempt));
        }
        let causes = peers.each_mut().map(|peer| peer.item_record(attempt).cause);
        assert_eq!(causes, [Cause::Exited, Cause::Exited, Cause::Followed]);
    }
    assert_eq!(pod.read("seen"), "a\nhelper\nb\nhelper\nc\nhelper\n");
}
