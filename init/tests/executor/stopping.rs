//! Ending a command that has not ended: by signal, directive or deadline.

use std::io;

use nix::sys::signal::Signal;
use podreeve_protocol::{Captured, Cause, Directive};

use crate::controller::Socket;
use crate::pod::{IDLE, Pod, ROLES, Role, output, value, wait_for};

/// Shell that starts a process which leaves `NAME.up` when it is ready and `NAME.termed` on TERM.
fn witness(name: &str, launcher: &str, then: &str) -> String {
    format!("{launcher} sh -c 'trap \": >{name}.termed; exit\" TERM; {then} : >{name}.up; {IDLE}' &")
}

#[test]
fn the_stop_signal_reaches_every_descendant() {
    for role in ROLES {
        let pod = Pod::new();
        let stop_self = "(kill -STOP $$; until grep -q State:.T /proc/$$/status; do :; done; : >stopped.up) & wait; sleep 600 & wait;";
        let script = [
            witness("plain", "", ""),
            witness("session", "setsid", ""),
            format!("({})", witness("orphan", "setsid", "")),
            witness("stopped", "setsid", stop_self),
            "wait".into(),
        ];
        let running = pod.main().role(role).shell(&script.join("\n"));
        let names = ["plain", "session", "orphan", "stopped"];
        names.iter().for_each(|name| pod.wait_for(&format!("{name}.up")));
        running.signal(Signal::SIGTERM);

        assert_eq!(running.end().expect(Cause::Signalled, 143).record().signals, [libc::SIGTERM]);
        names.iter().for_each(|name| assert!(pod.has(&format!("{name}.termed")), "{name} as {role:?}"));
        assert_eq!(pod.processes(), []);
    }
}

#[test]
fn no_other_process_in_a_shared_namespace_is_signalled() {
    let pod = Pod::new();
    // The stranger is in the executor's own process group, and dies of USR1 only if nothing came first.
    let others = r#"sleep 600 & "$@"; kill -USR1 $!; wait $!; echo "stranger: $?""#;
    let container = pod.main().under(&["sh", "-c", others, "sh"]);
    let ended = container.shell("sleep 600 & kill -TERM $PPID; wait").end();
    assert_eq!(ended.record().cause, Cause::Signalled);
    assert_eq!(ended.log(), format!("stranger: {}\n", 128 + libc::SIGUSR1));
}

#[test]
fn descendants_are_stopped_even_with_no_proc() {
    let pod = Pod::new();
    let script = witness("session", "setsid", "") + " wait";
    let running = pod.main().prepared("mount -t tmpfs none /proc").shell(&script);
    pod.wait_for("session.up");
    running.signal(Signal::SIGTERM);
    running.end().expect(Cause::Signalled, 143);
    assert!(pod.has("session.termed"));
}

#[test]
fn a_grandchild_finishes_cleaning_up_after_its_parent_has_gone() {
    for role in ROLES {
        let pod = Pod::new();
        let clean_up = "while kill -0 $PPID 2>/dev/null; do sleep 0.01; done; echo done >cleaned; exit";
        pod.write("worker", format!("trap '{clean_up}' TERM; : >up; {IDLE}"));
        let container = pod.main().role(role).with(|spec| spec.outputs = vec![output("cleaned", None)]);
        let running = container.shell("sh worker; :");
        pod.wait_for("up");
        running.signal(Signal::SIGTERM);
        assert_eq!(running.end().expect(Cause::Signalled, 143).record().outputs["cleaned"], value("done"));
    }
}

#[test]
fn everything_is_killed_when_the_grace_period_ends() {
    for role in ROLES {
        let pod = Pod::new();
        let script = "trap '' TERM; : >up; while :; do setsid sleep 600 & sleep 0.01; done";
        let running = pod.main().role(role).with(|spec| spec.grace_millis = 100).shell(script);
        pod.wait_for("up");
        running.signal(Signal::SIGTERM);
        assert_eq!(running.end().expect(Cause::Signalled, 137).note(), "");
        assert_eq!(pod.processes(), []);
    }
}

#[test]
fn under_a_controller_a_signalled_container_fails_even_if_its_command_exits_0() {
    let pod = Pod::new();
    let socket = Socket::new(&pod);
    let container = pod.main().with(|spec| spec.channel = socket.channel.clone());
    drop(socket);
    let running = container.shell("trap 'exit 0' TERM; : >up; while :; do sleep 0.01; done");
    pod.wait_for("up");
    running.signal(Signal::SIGTERM);
    let ended = running.end();
    assert_eq!((ended.record().exit_code, ended.status), (Some(0), Some(143)));
}

#[test]
fn a_command_that_exits_0_when_asked_to_stop_was_still_stopped() {
    for sent in [Signal::SIGTERM, Signal::SIGQUIT] {
        let pod = Pod::new();
        let container = pod.main().with(|spec| spec.stop_signal = Some("SIGQUIT".into()));
        let running = container.shell("trap 'exit 0' QUIT; ulimit -c 0; : >up; while :; do sleep 0.01; done");
        pod.wait_for("up");
        running.signal(sent);
        assert_eq!(running.end().expect(Cause::Signalled, 0).record().signals, [sent as i32]);
    }
}

#[test]
fn an_unknown_stop_signal_is_refused_before_the_command_starts() {
    let ended = Pod::new().main().with(|spec| spec.stop_signal = Some("SOON".into())).start(&["true"]).end();
    assert_eq!(ended.expect_untried(Cause::Failed, 125).note(), r#"the stop signal "SOON" is not a signal"#);
}

#[test]
fn the_deadline_stops_the_command() {
    for role in ROLES {
        let ended = Pod::new()
            .main()
            .role(role)
            .with(|spec| spec.deadline_millis = Some(200))
            .start(&["sleep", "600"])
            .end();
        // On a loaded machine the deadline can come before the command has started.
        assert_eq!((ended.record().cause, ended.status), (Cause::Deadline, Some(143)));
        assert!(ended.record().signals.is_empty());
        assert!(ended.record().stopped_at.is_some_and(|stopped| stopped <= ended.record().finished_at));
    }
}

#[test]
fn the_longest_times_are_never_and_not_a_crash() {
    let pod = Pod::new();
    let container =
        pod.main().with(|spec| (spec.deadline_millis, spec.grace_millis) = (Some(u64::MAX), u64::MAX));
    container.shell("kill -TERM $PPID; exec sleep 600").end().expect(Cause::Signalled, 143);
}

#[test]
fn a_terminate_directive_completes_though_the_controller_dies() {
    let pod = Pod::new();
    let socket = Socket::new(&pod);
    let container = pod.main().with(|spec| {
        (spec.channel, spec.grace_millis, spec.result) = (socket.channel.clone(), 300, true);
        spec.outputs = vec![output("up", None)];
    });
    let running = container.shell("trap '' TERM; echo so far; : >up; sleep 600");
    pod.wait_for("up");
    let mut peer = socket.accept();
    peer.direct(Directive::Terminate);
    peer.report_where(|report| report.stopping);
    drop((peer, socket));

    let ended = running.end().expect(Cause::Stopped, 137);
    assert_eq!((&ended.record().result, &ended.record().outputs["up"]), (&Some(value("so far")), &value("")));
    assert_eq!(ended.stderr, "");
}

#[test]
fn the_first_cause_stands_and_the_stop_signal_is_sent_once() {
    let pod = Pod::new();
    let socket = Socket::new(&pod);
    let script = "trap 'echo term; : >termed' TERM; trap 'exit 5' PROF; : >up; while :; do sleep 0.01; done";
    let running = pod.main().with(|spec| spec.channel = socket.channel.clone()).shell(script);
    pod.wait_for("up");
    let mut peer = socket.accept();
    peer.direct(Directive::Terminate);
    pod.wait_for("termed");
    // Pending signals are taken in the order of their numbers, and PROF's is the higher.
    running.signal(Signal::SIGTERM);
    running.signal(Signal::SIGPROF);
    assert_eq!(peer.record().signals, [libc::SIGTERM, libc::SIGPROF]);
    drop((peer, socket));
    assert_eq!(running.end().expect(Cause::Stopped, 5).log(), "term\n");
}

#[test]
fn a_log_that_nobody_reads_does_not_hold_up_a_stop() {
    let pod = Pod::new();
    let (_unread, log) = io::pipe().unwrap();
    let container = pod.main().stdout(log).with(|spec| (spec.result, spec.grace_millis) = (true, 0));
    // More than the log's pipe holds, and less than that and the executor's together.
    let running = container.shell("trap '' TERM; head -c 100000 /dev/zero; : >up; exec sleep 600");
    pod.wait_for("up");
    running.signal(Signal::SIGTERM);
    let stuck = Captured::Unavailable("standard output is stuck, as the log is not being read".into());
    assert_eq!(running.end().expect(Cause::Signalled, 137).record().result, Some(stuck));
}

#[test]
fn the_command_does_not_outlive_a_killed_executor() {
    let pod = Pod::new();
    let running = pod.main().role(Role::Subreaper).shell(": >up; exec sleep 600");
    pod.wait_for("up");
    running.signal(Signal::SIGKILL);
    wait_for("the command to end", || pod.processes().is_empty().then_some(()));
}
