//! `podreeve-init inspect`, run beside an executor as `kubectl exec` would run it.

use std::fs::File;
use std::io::Write;
use std::process::{Command, Stdio};

use nix::unistd::geteuid;
use podreeve_protocol::{Inspection, Reaction, Start, Warm};

use crate::controller::start;
use crate::pod::{EXECUTOR, Pod, Running, wait_for};

fn enter(container: &Running) -> Command {
    let mut enter = Command::new("nsenter");
    enter.args(["--pid", "--mount", "--target", &container.pid().to_string()]);
    enter.args(["--user", "--preserve-credentials"].into_iter().filter(|_| !geteuid().is_root()));
    enter
}

fn inspect(container: &Running) -> Inspection {
    let ended = enter(container).args([EXECUTOR, "inspect"]).output().unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    serde_json::from_slice(&ended.stdout).unwrap()
}

#[test]
fn the_tree_shows_what_each_process_does_about_the_stop_signal() {
    let pod = Pod::new();
    let script =
        "trap : USR1; (trap '' USR1; exec sleep 601) & (trap '' TERM; exec sleep 602) & touch up; wait";
    let running = pod.main().with(|spec| spec.stop_signal = Some("USR1".into())).shell(script);
    pod.wait_for("up");
    let inspection = wait_for("both to sleep", || {
        let asleep =
            |it: &Inspection| it.processes.iter().skip(1).all(|child| child.command.starts_with("sleep"));
        Some(inspect(&running)).filter(asleep)
    });
    let tree: Vec<_> =
        inspection.processes.iter().map(|it| (it.depth, it.command.clone(), it.on_stop)).collect();
    let expected = [
        (0, format!("sh -c {script}"), Reaction::Handles),
        (1, "sleep 601".into(), Reaction::Ignores),
        (1, "sleep 602".into(), Reaction::Default),
    ];
    assert_eq!((&*inspection.stop_signal, &tree[..]), ("SIGUSR1", &expected[..]));
}

#[test]
fn the_shell_has_the_containers_variables_without_the_spec() {
    let mut command = Command::new(EXECUTOR);
    command.args(["inspect", "--shell"]).envs([("PODREEVE_SPEC_0", "e30="), ("OWN", "kept")]);
    let mut shell = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let typed = b"echo $OWN ${PODREEVE_SPEC_0-gone}; grep SigBlk /proc/self/status; exit 7";
    shell.stdin.take().unwrap().write_all(typed).unwrap();
    let ended = shell.wait_with_output().unwrap();
    let printed = String::from_utf8(ended.stdout).unwrap();
    assert_eq!((ended.status.code(), &*printed), (Some(7), "kept gone\nSigBlk:\t0000000000000000\n"));
}

#[test]
fn the_idle_time_counts_from_the_last_work() {
    let pod = Pod::new();
    let running = pod.main().shell("mkfifo go; read line <go; echo worked >done; exec sleep 600");
    let idle = || inspect(&running).usage.and_then(|usage| usage.idle_millis);
    pod.wait_for("go");
    wait_for("a second of idling", || idle().filter(|millis| *millis >= 1000));
    let woken = std::time::Instant::now();
    pod.write("go", "\n");
    let written = || inspect(&running).usage.filter(|usage| usage.written_bytes == 7);
    wait_for("its write to be counted", written);
    let millis = wait_for("more idling", || idle().filter(|millis| *millis >= 100));
    // The scheduler's clock moves in ticks.
    assert!(u128::from(millis) <= woken.elapsed().as_millis() + 20, "{millis}");
}

#[test]
fn a_warm_container_shows_its_step_and_gives_the_shell_the_starts_variables() {
    for warm in [Warm::Ahead, Warm::Reused] {
        let pod = Pod::new();
        let (socket, running) = pod.main().warm(warm);
        let mut peer = socket.accept_waiting();
        assert_eq!(inspect(&running).processes, []);
        let busy = "dd if=/dev/zero of=/dev/null bs=128M count=20 status=none";
        let earlier = (warm == Warm::Reused).then(|| peer.run(start("a", busy)));
        let variables = [("FRUIT".into(), "pear".into())].into();
        peer.start(Start { variables, ..start("b", "exec sleep 600") });
        let is_asleep = |it: &Inspection| it.processes.first().is_some_and(|it| it.command == "sleep 600");
        let usage = wait_for("the command", || Some(inspect(&running)).filter(is_asleep)).usage.unwrap();
        assert!(earlier.is_none_or(|earlier| usage.cpu_millis < earlier.cpu_millis / 2), "{usage:?}");

        pod.write("typed", "echo $FRUIT $OWN");
        let mut shell = enter(&running);
        shell.args([EXECUTOR, "inspect", "--shell"]).envs([("OWN", "kept"), ("FRUIT", "apple")]);
        let ended = shell.stdin(File::open(pod.path("typed")).unwrap()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&ended.stdout), "pear kept\n");
    }
}
