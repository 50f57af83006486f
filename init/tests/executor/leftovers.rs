//! Nothing of one item of a reused container reaches the next.

use std::fs;

use podreeve_protocol::{
    Cause, Directive, OutputArtifact, PROGRESS_VARIABLE, Record, Script, Spec, Start, Warm,
};

use crate::controller::{Peer, start};
use crate::pod::{Pod, ROLES, children, output};

fn with_scratch(attempt: &str, script: &str, scratch: &[&str]) -> Start {
    Start { scratch: scratch.iter().map(Into::into).collect(), ..start(attempt, script) }
}

/// Runs an item, and says whether the executor was still waiting by the time of its record.
fn run(peer: &mut Peer, start: Start) -> (Record, bool) {
    peer.start(start);
    let mut waiting = true;
    loop {
        let report = peer.report_where(|_| true);
        match (report.attempt, report.record) {
            (Some(_), Some(record)) => return (record, waiting),
            (Some(_), None) => {}
            (None, _) => waiting = report.waiting,
        }
    }
}

fn names(pod: &Pod, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(pod.path(folder)).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn an_items_processes_end_with_it() {
    for role in ROLES {
        let pod = Pod::new();
        let (socket, running) = pod.main().role(role).warm(Warm::Reused);
        let script =
            "setsid sh -c 'trap \"\" TERM; touch up; exec sleep 600' & until test -e up; do sleep 0.01; done";
        let spec = Spec { grace_millis: 50, ..Spec::default() };
        let (record, waiting) = run(&mut socket.accept_waiting(), Start { spec, ..start("a", script) });
        assert!(record.has_succeeded() && waiting);
        assert_eq!(children(running.pid()), []);
    }
}

#[test]
fn usage_is_each_items_own() {
    let pod = Pod::new();
    let (socket, _running) = pod.main().warm(Warm::Reused);
    let mut peer = socket.accept_waiting();
    let large = peer.run(start("a", "dd if=/dev/zero of=/dev/null bs=128M count=20 status=none; :"));
    let small = peer.run(start("b", "true"));
    assert!(
        large.peak_memory_bytes >= 128 << 20 && small.peak_memory_bytes < 64 << 20,
        "{large:?} {small:?}"
    );
    assert!(small.cpu_millis < large.cpu_millis, "{large:?} {small:?}");
}

/// The counters are played by files, since a user who is not root cannot make a cgroup.
#[test]
fn the_cgroups_kills_and_peak_count_for_the_item_in_which_they_rose() {
    let pod = Pod::new();
    let prepare = r"echo 0::/ >group; mount --bind group /proc/1/cgroup; mount -t tmpfs none /sys/fs/cgroup
        cd /sys/fs/cgroup; echo oom_kill 0 >memory.events; echo 1000 >memory.peak
        printf 'inactive_file 0\nactive_file 0\n' >memory.stat";
    let (socket, _running) = pod.main().prepared(prepare).warm(Warm::Reused);
    let mut peer = socket.accept_waiting();
    let killed = peer.run(start("a", "echo oom_kill 1 >memory.events; echo 5000000000 >memory.peak; exit 1"));
    assert_eq!((killed.cause, killed.peak_memory_bytes), (Cause::OutOfMemory, 5_000_000_000));
    let failed = peer.run(start("b", "exit 1"));
    assert_eq!((failed.cause, failed.peak_memory_bytes < 1 << 30), (Cause::Exited, true));
    assert_eq!(peer.run(start("c", "echo 6000000000 >memory.peak")).peak_memory_bytes, 6_000_000_000);
}

#[test]
fn progress_and_the_termination_message_are_each_items_own() {
    let pod = Pod::new();
    let progress = format!("export {PROGRESS_VARIABLE}=$PWD/progress");
    let (socket, _running) = pod.main().prepared(&progress).warm(Warm::Reused);
    let mut peer = socket.accept_waiting();
    let mut failing = |attempt, script| {
        peer.start(start(attempt, script));
        let report = peer.report_where(|report| report.record.is_some());
        (report.progress, report.record.unwrap().message)
    };
    let first = failing("a", "echo 1/2 >progress; echo sorry >main.message; exit 1");
    assert_eq!(first, (Some("1/2".into()), Some("sorry".into())));
    assert_eq!(failing("b", "exit 1"), (None, None));
}

#[test]
fn the_executors_own_files_are_those_of_the_latest_item() {
    let pod = Pod::new();
    let (socket, _running) = pod.main().prepared("mkdir private").warm(Warm::Reused);
    let mut peer = socket.accept_waiting();
    let stage = OutputArtifact {
        path: "out".into(),
        copy: pod.path("private/copy"),
        in_volume: false,
        open_up: true,
        borrowed_root: false,
    };
    let spec = Spec { stages: vec![stage], log: Some(pod.path("private/log")), ..Spec::default() };
    let script = Some(Script { path: pod.path("private/script"), source: String::new() });
    let first = with_scratch("a/0/0", "echo first; mkdir -m 700 out", &["out"]);
    peer.run(Start { spec: Spec { script, ..spec.clone() }, ..first });
    assert_eq!(names(&pod, "private"), ["copy", "copy.modes", "copy.staged", "log", "script"]);

    peer.run(Start { spec, ..with_scratch("b/0/0", "echo second", &["out"]) });
    assert_eq!(names(&pod, "private"), ["copy.staged", "log"]);
    assert_eq!([pod.read("private/copy.staged"), pod.read("private/log")], ["absent", "second\n"]);
    assert_eq!(names(&pod, "shared"), ["item-b_0_0", "main.lock"]);
}

#[test]
fn declared_outputs_are_put_back_as_they_were_and_no_link_is_followed() {
    let pod = Pod::new();
    let prepare = "mkdir -p kept work/empty work/swapped work/real; echo precious >kept/file; cd work; ln -s real alias";
    let container = pod.main().prepared(prepare).under(&["setpriv", "--bounding-set=-all"]);
    let (socket, _running) = container.warm(Warm::Reused);
    let mut peer = socket.accept_waiting();
    let scratch = ["file", "new/deep/file", "tree/", "link", "via/file", "empty", "swapped", "alias/file"];
    let script = "set -e; touch file alias/file other; mkdir -p new/deep tree/closed; touch new/deep/file tree/closed/file
        chmod 555 tree/closed; ln -s ../kept link; ln -s ../kept via; ln -s ../../kept empty/link; touch empty/.hidden
        rmdir swapped; ln -s ../kept swapped";
    let (record, waiting) = run(&mut peer, with_scratch("a", script, &scratch));
    assert!(record.has_succeeded() && waiting, "{record:?}");

    let (record, waiting) = run(&mut peer, with_scratch("b", "true", &scratch));
    assert!(record.has_succeeded() && waiting, "{record:?}");
    assert_eq!(names(&pod, "work"), ["alias", "empty", "other", "real", "swapped"]);
    assert!(["work/empty", "work/swapped", "work/real"].iter().all(|folder| names(&pod, folder).is_empty()));
    assert_eq!(pod.read("kept/file"), "precious\n");
}

#[test]
fn an_output_that_the_image_had_makes_the_item_the_last() {
    for (prepare, path) in [
        ("echo image >out", "out"),
        ("mkdir out; touch out/file", "out"),
        ("ln -s nowhere out", "out"),
        ("mkdir out; touch out/file", "absent/../out"),
    ] {
        let pod = Pod::new();
        let (socket, running) = pod.main().prepared(prepare).warm(Warm::Reused);
        let mut peer = socket.accept_waiting();
        let (record, waiting) = run(&mut peer, with_scratch("a", "true", &[path]));
        assert!(record.has_succeeded() && !waiting, "{prepare}");
        peer.start(start("b", "touch ran"));
        peer.direct(Directive::Terminate);
        assert_eq!(peer.report_where(|report| report.record.is_some()).attempt, None);
        running.end().expect_untried(Cause::Stopped, 0);
        assert!(pod.path("out").symlink_metadata().is_ok() && !pod.has("ran"));
    }
}

#[test]
fn an_item_fails_rather_than_run_with_the_output_of_the_one_before() {
    let pod = Pod::new();
    let (socket, _running) = pod.main().warm(Warm::Reused);
    let mut peer = socket.accept_waiting();
    // A mount point cannot be removed.
    assert!(peer.run(with_scratch("a", "echo first >out; mount --bind out out", &["out"])).has_succeeded());
    let spec = Spec { outputs: vec![output("out", None)], ..Spec::default() };
    let (record, waiting) = run(&mut peer, Start { spec, ..with_scratch("b", "touch ran", &["out"]) });
    assert_eq!((record.cause, record.exit_code, waiting), (Cause::Failed, None, false));
    assert!(record.message.unwrap().starts_with("cannot remove what the previous item left at"));
    assert!(record.outputs.is_empty() && !pod.has("ran"));
}

#[test]
fn an_item_that_removes_the_working_directory_does_not_fail_the_next() {
    let pod = Pod::new();
    let (socket, _running) = pod.main().prepared("mkdir work; cd work").warm(Warm::Reused);
    let mut peer = socket.accept_waiting();
    assert!(peer.run(start("a", "rmdir ../work")).has_succeeded());
    assert!(peer.run(start("b", "touch here")).has_succeeded() && pod.has("work/here"));
}
