//! Containers that follow or come after each other, and second starts.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use podreeve_protocol::{Cause, Directive};

use crate::controller::Socket;
use crate::pod::{Container, IDLE, Pod, ROLES, Running, value};

/// A running sidecar, which prints the `*.done` files that there are when it is asked to stop.
fn sidecar<'a>(pod: &'a Pod, container: Container<'a>, followed: &[&str]) -> Running<'a> {
    let container =
        container.with(|spec| spec.follow = followed.iter().map(|name| name.to_string()).collect());
    let running = container
        .shell(&format!("trap 'echo *.done; exit 0' TERM; trap ': >awake' USR1; : >sidecar.up; {IDLE}"));
    pod.wait_for("sidecar.up");
    running
}

/// A round trip through the sidecar's executor, which shows that it is still looking after the command.
fn assert_still_running(pod: &Pod, sidecar: &Running) {
    sidecar.signal(Signal::SIGUSR1);
    pod.wait_for("awake");
    fs::remove_file(pod.path("awake")).unwrap();
}

fn after<'a>(pod: &'a Pod, name: &str, earlier: &[&str]) -> Container<'a> {
    pod.container(name).with(|spec| spec.after = earlier.iter().map(|name| name.to_string()).collect())
}

#[test]
fn a_sidecar_starts_first_and_ends_once_all_that_it_follows_have() {
    for role in ROLES {
        let pod = Pod::new();
        let sidecar = sidecar(&pod, pod.container("sidecar").role(role), &["a", "b"]);
        pod.container("a").role(role).shell(": >a.done; exit 1").end();
        assert_still_running(&pod, &sidecar);
        pod.container("b").role(role).shell(": >b.done").end();
        assert_eq!(sidecar.end().expect(Cause::Followed, 0).log(), "a.done b.done\n");
    }
}

#[test]
fn a_sidecar_ends_when_mains_executor_is_killed() {
    for role in ROLES {
        let pod = Pod::new();
        let main = pod.main().role(role).shell(": >up; exec sleep 600");
        pod.wait_for("up");
        let sidecar = sidecar(&pod, pod.container("sidecar").role(role), &["main"]);
        main.signal(Signal::SIGKILL);
        sidecar.end().expect(Cause::Followed, 0);
    }
}

#[test]
fn a_sidecar_follows_on_a_node_that_has_run_out_of_inotify_instances() {
    let pod = Pod::new();
    // The limit belongs to a user namespace, so only this container is affected.
    let container = pod.container("sidecar").under(&["unshare", "--map-root-user"]);
    let sidecar =
        sidecar(&pod, container.prepared("echo 0 >/proc/sys/user/max_inotify_instances"), &["main"]);
    pod.main().start(&["true"]).end();
    sidecar.end().expect(Cause::Followed, 0);
}

#[test]
fn a_sidecar_that_comes_too_late_is_not_started() {
    let pod = Pod::new();
    pod.main().start(&["true"]).end();
    let sidecar =
        pod.container("sidecar").with(|spec| spec.follow = vec!["main".into()]).start(&["sleep", "600"]);
    sidecar.end().expect_untried(Cause::Followed, 143);
}

#[test]
fn dependants_go_at_the_record_and_sidecars_stay_until_it_is_delivered() {
    let pod = Pod::new();
    let socket = Socket::new(&pod);
    let sidecar = sidecar(&pod, pod.container("sidecar"), &["main"]);
    let next = after(&pod, "next", &["main"]).start(&["cat", "main.done"]);
    let main = pod.main().with(|spec| (spec.channel, spec.message_path) = (socket.channel.clone(), None));
    let main = main.shell("echo made >main.done");
    let mut peer = socket.accept();
    peer.record();

    assert_eq!(next.end().expect(Cause::Exited, 0).log(), "made\n");
    assert_still_running(&pod, &sidecar);
    pod.write("stored.done", "");
    peer.direct(Directive::Stored);
    assert_eq!(main.end().status, Some(0));
    assert_eq!(sidecar.end().expect(Cause::Followed, 0).log(), "main.done stored.done\n");
}

#[test]
fn a_diamond_runs_in_order() {
    let pod = Pod::new();
    let graph: [(&str, &[&str]); 4] = [("d", &["b", "c"]), ("c", &["a"]), ("b", &["a"]), ("a", &[])];
    let running = graph.map(|(name, earlier)| {
        let running = after(&pod, name, earlier).shell(&format!("echo {name} >>order"));
        pod.wait_for(&format!("shared/{name}.lock"));
        running
    });
    for running in running {
        running.end().expect(Cause::Exited, 0);
    }
    assert!(["a\nb\nc\nd\n", "a\nc\nb\nd\n"].contains(&&*pod.read("order")));
}

#[test]
fn whatever_is_not_a_recorded_success_skips_all_that_come_after() {
    let endings =
        [("exit 1", None), ("trap 'exit 0' TERM", Some(Signal::SIGTERM)), (":", Some(Signal::SIGKILL))];
    for (script, signal) in endings {
        let pod = Pod::new();
        let second = after(&pod, "second", &["never", "first"]).start(&["true"]);
        let third = after(&pod, "third", &["second"]).start(&["true"]);
        let first = pod.container("first").shell(&format!("{script}; : >up; {IDLE}"));
        if let Some(signal) = signal {
            pod.wait_for("up");
            first.signal(signal);
        }
        let second = second.end().expect_untried(Cause::Skipped, 125);
        assert_eq!((second.note(), &*second.stderr), (r#"container "first" did not succeed"#, ""));
        third.end().expect_untried(Cause::Skipped, 125);
    }
}

#[test]
fn a_waiting_executor_holds_its_lock_and_can_be_stopped() {
    let pod = Pod::new();
    let socket = Socket::new(&pod);
    let signalled = after(&pod, "signalled", &["never"]).start(&["true"]);
    let directed = after(&pod, "directed", &["never"])
        .with(|spec| spec.channel = socket.channel.clone())
        .start(&["true"]);
    let late = after(&pod, "late", &["never"]).with(|spec| spec.deadline_millis = Some(50)).start(&["true"]);

    pod.wait_for("shared/signalled.lock");
    signalled.signal(Signal::SIGTERM);
    signalled.end().expect_untried(Cause::Signalled, 143);
    socket.accept().direct(Directive::Terminate);
    directed.end().expect_untried(Cause::Stopped, 143);
    late.end().expect_untried(Cause::Deadline, 143);
}

#[test]
fn a_second_start_reports_the_first_starts_record() {
    let pod = Pod::new();
    let start = || pod.main().with(|spec| spec.result = true).shell("echo ran | tee -a runs; exit 3").end();
    let first = start().expect(Cause::Exited, 3);
    fs::remove_file(pod.path("main.message")).unwrap();
    let second = start().expect(Cause::Exited, 3);
    assert_eq!(second.record(), first.record());
    assert_eq!((&second.record().result, &*pod.read("runs")), (&Some(value("ran")), "ran\n"));
}

#[test]
fn a_second_start_with_no_first_record_is_refused() {
    let pod = Pod::new();
    let first = pod.main().shell(": >up; exec sleep 600");
    pod.wait_for("up");
    let refused = || {
        let ended = pod.main().shell(": >twice").end().expect_untried(Cause::Failed, 125);
        assert_eq!(
            ended.note(),
            r#"container "main" has been started before, and its command is not run twice"#
        );
        assert!(!pod.has("twice") && !pod.has("shared/main.record"));
    };
    refused();
    first.signal(Signal::SIGKILL);
    first.end();
    refused();
}

#[test]
fn of_many_starts_at_once_only_one_runs() {
    let pod = Pod::new();
    for running in [(); 8].map(|()| pod.main().shell("echo ran >>runs")) {
        running.end();
    }
    assert_eq!(pod.read("runs"), "ran\n");
}

#[test]
fn what_is_shared_can_be_used_by_other_users_whatever_the_umask() {
    let pod = Pod::new();
    pod.main().prepared("umask 077").start(&["true"]).end().expect(Cause::Exited, 0);
    let mode = |name| fs::metadata(pod.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["shared", "shared/main.lock", "shared/main.record"].map(mode), [0o777, 0o644, 0o644]);
    assert_eq!(fs::read_dir(pod.path("shared")).unwrap().count(), 2);
}

#[test]
fn a_wait_that_could_never_end_is_refused() {
    let pod = Pod::new();
    for (container, message) in [
        (after(&pod, "a", &["a"]), r#"container "a" cannot wait for itself"#),
        (after(&pod, "b", &["../x"]), r#""../x" is not a container's name"#),
        (
            after(&pod, "c", &["a"]).with(|spec| spec.shared = None),
            "waiting for another container needs a shared folder",
        ),
    ] {
        let ended = container.start(&["true"]).end().expect_untried(Cause::Failed, 125);
        assert_eq!((ended.note(), &ended.stderr), (message, &format!("podreeve-init: {message}\n")));
    }
}

fn behind<'a>(pod: &'a Pod, earlier: &[&str]) -> Container<'a> {
    pod.container("helper").with(|spec| spec.behind = earlier.iter().map(|name| name.to_string()).collect())
}

#[test]
fn a_container_behind_another_runs_though_that_one_is_killed() {
    let pod = Pod::new();
    let main = pod.main().shell(": >up; exec sleep 600");
    let helper = behind(&pod, &["main"]).shell("echo tidied");
    pod.wait_for("up");
    main.signal(Signal::SIGKILL);
    assert_eq!(helper.end().expect(Cause::Exited, 0).log(), "tidied\n");
}

#[test]
fn a_container_behind_another_finishes_after_a_stop_and_waits_for_none_that_has_not_started() {
    let pod = Pod::new();
    let helper = behind(&pod, &["never"]).with(|spec| spec.deadline_millis = Some(0)).shell("echo tidied");
    assert_eq!(helper.end().expect(Cause::Deadline, 0).log(), "tidied\n");
}
