//! A server that a test runs on this machine. It ends with the test, and a test that fails prints its log.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::{fs, thread};

use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::{Signal, wait_for, wait_until};

pub struct Process {
    child: Child,
    log: NamedTempFile,
    /// What ends it at once.
    pub kill_signal: Signal,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let file = || log.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::null()).stdout(file()).stderr(file()).spawn();
        let child =
            child.unwrap_or_else(|error| panic!("{:?} cannot be run: {error}", command.get_program()));
        Self { child, log, kill_signal: Signal::SIGKILL }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    /// Fails at once if the process ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        wait_until(what, || {
            assert_eq!(self.child.try_wait().unwrap(), None, "it ended while the test waited for {what}");
            holds()
        });
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, words: &str) {
        let path = self.log.path().to_owned();
        self.wait_until(words, || fs::read_to_string(&path).is_ok_and(|log| log.contains(words)));
    }

    /// Waits for it to fail, and returns all that it wrote.
    #[track_caller]
    pub fn fails(mut self) -> String {
        let status = wait_for("it to exit", || self.child.try_wait().unwrap());
        assert!(status.code().is_some_and(|code| code != 0), "it ended with {status}");
        self.log()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = nix::sys::signal::kill(Pid::from_raw(self.child.id() as i32), self.kill_signal);
            let _ = self.child.wait();
        }
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().map(|line| format!("{line:.400}")).collect();
            eprintln!("---- a server's log\n{}", lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}

/// Below the ports that the kernel hands out, so that nothing takes it while its server is down.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(20_000..29_000).into());
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}
