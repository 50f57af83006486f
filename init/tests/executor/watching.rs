//! Stalls, progress and checkpoints: what the executor sees of a command while it runs.

use std::fs::{self, File};
use std::net::TcpListener;

use podreeve_protocol::{Cause, Checkpoint, OutputArtifact, snapshot_lock};

use crate::controller::Socket;
use crate::pod::{Container, Pod, ROLES, wait_for};

fn stalling(container: Container, millis: u64) -> Container {
    container.with(|spec| spec.stall_millis = Some(millis))
}

#[test]
fn an_idle_command_is_stopped_and_the_record_says_what_each_process_waits_for() {
    for role in ROLES {
        let (pod, server) = (Pod::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let port = server.local_addr().unwrap().port();
        let script = format!("echo begun; sleep 600 | cat & cat </dev/tcp/127.0.0.1/{port}; :");
        let ended = stalling(pod.main().role(role), 1000).start(&["bash", "-c", &script]).end();
        let ended = ended.expect(Cause::Deadline, 143);
        assert!(ended.record().stalled);
        for words in [
            "no output, progress, CPU or I/O for 1s\n",
            "` waits for a child\n  ",
            "`sleep 600` waits for a timer",
            "`cat` waits for input from a pipe",
            &format!("`cat` waits for input from 127.0.0.1:{port}"),
        ] {
            assert!(ended.note().contains(words), "{words:?} is not in {}", ended.note());
        }
        assert!(pod.processes().is_empty());
    }
}

#[test]
fn a_loop_that_only_polls_is_a_stall_and_exiting_with_0_does_not_hide_it() {
    let pod = Pod::new();
    let ended = stalling(pod.main(), 2000).shell("trap 'exit 0' TERM; while :; do sleep 1; done").end();
    assert_eq!((ended.record().stalled, ended.record().exit_code, ended.status), (true, Some(0), Some(143)));
}

#[test]
fn a_command_that_computes_or_writes_is_no_stall() {
    let pods = [(); 3].map(|()| Pod::new());
    let work =
        ["while :; do :; done", "while :; do echo; sleep 0.2; done", "while :; do echo >f; sleep 0.2; done"];
    let start =
        |(pod, work)| stalling(Pod::main(pod), 2000).with(|it| it.deadline_millis = Some(5000)).shell(work);
    for running in pods.iter().zip(work).map(start).collect::<Vec<_>>() {
        assert!(!running.end().expect(Cause::Deadline, 143).record().stalled);
    }
}

#[test]
fn a_container_has_not_stalled_while_another_of_its_set_works() {
    let pod = Pod::new();
    let worker =
        stalling(pod.container("worker"), 2000).shell("while [ ! -e enough ]; do echo; sleep 0.1; done");
    pod.wait_for("shared/active");
    let waiting = stalling(pod.main(), 2000).shell("sleep 5; touch enough");
    waiting.end().expect(Cause::Exited, 0);
    worker.end().expect(Cause::Exited, 0);
}

#[test]
fn the_last_valid_line_of_the_progress_file_is_reported() {
    let pod = Pod::new();
    let socket = Socket::new(&pod);
    let script = r#"say() { until [ -e "$1" ]; do sleep 0.05; done; printf "$2" >>"$ARGO_PROGRESS_FILE"; }
        say first '1/8\n2/8\r\n9/8\nsoon\n'; say second '5/8'; say last '\n7/8\n'; exit 3"#;
    let container = pod.main().prepared("export ARGO_PROGRESS_FILE=$PWD/shared/progress");
    let running = container.with(|spec| spec.channel = socket.channel.clone()).shell(script);
    let mut peer = socket.accept();
    peer.report_where(|report| report.ready);
    for (file, progress) in [("first", "2/8"), ("second", "5/8")] {
        pod.write(file, "");
        peer.report_where(|report| report.progress.as_deref() == Some(progress));
    }
    pod.write("last", "");
    assert_eq!(peer.report_where(|report| report.record.is_some()).progress.as_deref(), Some("7/8"));
    assert_eq!(running.end().expect(Cause::Exited, 3).record().signals, [0; 0]);
}

fn with_checkpoint<'a>(pod: &'a Pod, interval_millis: Option<u64>) -> Container<'a> {
    let (path, copy) = (pod.path("state"), pod.path("private/last"));
    let folder = OutputArtifact { path, copy, in_volume: false, open_up: false, borrowed_root: false };
    fs::create_dir(pod.path("private")).unwrap();
    let checkpoint = Checkpoint { folder, snapshot: pod.path("private/snapshot"), interval_millis };
    pod.main().with(|spec| spec.checkpoint = Some(checkpoint))
}

#[test]
fn a_checkpoint_is_left_for_the_helper_unless_the_command_succeeds() {
    for code in [0, 1] {
        let pod = Pod::new();
        let script = format!("[ -z \"$(ls -A state)\" ] && echo 7 >state/count && exit {code}; exit 9");
        with_checkpoint(&pod, None).shell(&script).end().expect(Cause::Exited, code);
        assert_eq!(
            fs::read_to_string(pod.path("private/last/count")).ok(),
            (code == 1).then(|| "7\n".into())
        );
    }
}

#[test]
fn the_helper_runs_for_each_snapshot_and_none_changes_while_it_is_read() {
    let pod = Pod::new();
    let main = with_checkpoint(&pod, Some(50)).shell("until [ -e enough ]; do sleep 0.05; done");
    let helper =
        pod.container("helper").with(|it| (it.behind, it.uploads_snapshots) = (vec!["main".into()], true));
    let helper = helper.shell("echo $0 >>calls");
    let save = |count| {
        pod.write("draft", count);
        fs::rename(pod.path("draft"), pod.path("state/count")).unwrap();
    };
    let lock_if_it_holds = |count: &str| {
        let lock = File::open(snapshot_lock(&pod.path("private/snapshot"))).ok()?;
        lock.lock_shared().unwrap();
        let saved = fs::read_to_string(pod.path("private/snapshot/count")).ok()?;
        (saved == count && pod.has("private/snapshot.staged")).then_some(lock)
    };
    pod.wait_for("state");
    save("1");
    let lock = wait_for("the first snapshot", || lock_if_it_holds("1"));
    save("2");
    wait_for("the helper", || {
        fs::read_to_string(pod.path("calls")).ok().filter(|it| it.contains("--snapshot"))
    });
    assert_eq!(pod.read("private/snapshot/count"), "1");
    drop(lock);
    wait_for("the second snapshot", || lock_if_it_holds("2"));
    pod.write("enough", "");
    main.end().expect(Cause::Exited, 0);
    helper.end().expect(Cause::Exited, 0);
    assert_eq!(pod.read("calls").lines().last(), Some("sh"));
}
