//! The flags for a Job or a plain Pod: `--await`, `--quit`, `--stall` and `--verbose`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use crate::pod::{EXECUTOR, Pod};

fn executor(pod: &Pod, flags: &[&str], script: &str) -> Command {
    let mut command = Command::new(EXECUTOR);
    command.args(flags).args(["--", "sh", "-c", script]).current_dir(pod.path("")).stderr(Stdio::piped());
    command
}

/// Answers one request, and returns its first line.
fn answer(server: &TcpListener, status: u16) -> String {
    let (mut connection, _) = server.accept().unwrap();
    let lines = BufReader::new(&connection).lines().map(Result::unwrap);
    let mut head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    write!(connection, "HTTP/1.1 {status} \r\ncontent-length: 0\r\n\r\n").unwrap();
    head.swap_remove(0)
}

#[test]
fn the_command_runs_between_its_proxys_start_and_end() {
    let (pod, [port, proxy]) = (Pod::new(), [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()));
    let [number, proxys] = [&port, &proxy].map(|it| it.local_addr().unwrap().port().to_string());
    let [ready, quit] = ["ready", "quitquitquit"].map(|path| format!("http://localhost:{proxys}/{path}"));
    let flags = ["--await", &number, "--await", &ready, "--await", "./token", "--quit", &quit];
    let running = executor(&pod, &flags, "cp token ran && exit 3").spawn().unwrap();

    port.accept().unwrap();
    assert_eq!([503, 200].map(|status| answer(&proxy, status)), ["GET /ready HTTP/1.1"; 2]);
    pod.write("token", "");
    assert_eq!(answer(&proxy, 200), "POST /quitquitquit HTTP/1.1");
    assert!(pod.has("ran"));
    assert_eq!(running.wait_with_output().unwrap().status.code(), Some(3));
}

#[test]
fn a_wait_that_is_cut_short_is_named_and_the_proxy_is_still_told_to_quit() {
    let (pod, proxy) = (Pod::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let quit = format!("http://{}/shutdown", proxy.local_addr().unwrap());
    let flags = ["--await=./never", "--deadline=0.2", "--quit", &quit];
    let running = executor(&pod, &flags, "touch ran").spawn().unwrap();
    assert_eq!(answer(&proxy, 200), "POST /shutdown HTTP/1.1");
    let ended = running.wait_with_output().unwrap();
    assert_eq!(ended.stderr, b"podreeve-init: stopped while waiting for ./never\n");
    assert_eq!((ended.status.code(), pod.has("ran")), (Some(143), false));
}

#[test]
fn a_stall_is_explained_in_the_log() {
    let ended = executor(&Pod::new(), &["--stall", "500ms"], "exec sleep 600").output().unwrap();
    let log = String::from_utf8(ended.stderr).unwrap();
    assert!(
        log.contains("the command has stalled") && log.contains("`sleep 600` waits for a timer"),
        "{log}"
    );
    assert_eq!(ended.status.code(), Some(143));
}

#[test]
fn verbose_explains_each_signal_and_reap() {
    let script = "trap 'kill $PPID' USR1; kill -USR1 $PPID; while :; do sleep 0.1; done";
    let ended = executor(&Pod::new(), &["--verbose"], script).output().unwrap();
    let log = String::from_utf8(ended.stderr).unwrap();
    let mut rest = log.as_str();
    for words in [
        "started sh as process",
        "received SIGUSR1, and passed it on",
        "received SIGTERM, which stops the command",
        "sending SIGTERM to every process",
        "reaped process",
    ] {
        rest = rest.split_once(words).unwrap_or_else(|| panic!("{words:?} is not in its place in {log}")).1;
    }
}
