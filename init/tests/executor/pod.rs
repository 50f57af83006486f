//! Starts executors as a pod's containers, with a temporary folder as their working directory.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use podreeve_protocol::{Captured, Cause, Output, Record, Spec, Warm};
use tempfile::TempDir;

use crate::controller::Socket;

pub const EXECUTOR: &str = env!("CARGO_BIN_EXE_podreeve-init");
/// How long a condition may take on a loaded machine. Whatever must not be waited for takes far longer.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const FOR_EVER_MILLIS: u64 = 3_600_000;
/// Shell that does nothing, while letting traps run. A child forked as the signal comes misses it, so each is brief.
pub const IDLE: &str = "while :; do sleep 0.1 & wait; done";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Pid1,
    Subreaper,
}

pub const ROLES: [Role; 2] = [Role::Pid1, Role::Subreaper];

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(Duration::from_millis(5));
    }
}

pub fn output(name: &str, default: Option<&str>) -> Output {
    Output { name: name.into(), path: name.into(), default: default.map(Into::into) }
}

pub fn value(text: &str) -> Captured {
    Captured::Value(text.into())
}

pub struct Pod(TempDir);

impl Pod {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn wait_for(&self, name: &str) {
        wait_for(name, || self.has(name).then_some(()));
    }

    /// The processes that work in this pod's folder, as all that a test starts do.
    pub fn processes(&self) -> Vec<Pid> {
        let folder = self.0.path().canonicalize().unwrap();
        pids()
            .filter(|pid| fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd == folder))
            .collect()
    }

    pub fn main(&self) -> Container<'_> {
        self.container("main")
    }

    pub fn container(&self, name: &str) -> Container<'_> {
        let spec = Spec {
            container: name.into(),
            shared: Some(self.path("shared")),
            message_path: Some(self.path(&format!("{name}.message"))),
            message_limit: 8 << 20,
            grace_millis: FOR_EVER_MILLIS,
            ..Spec::default()
        };
        Container { pod: self, spec, role: Role::Pid1, wrapper: Vec::new(), stdin: None, stdout: None }
    }
}

pub struct Container<'a> {
    pod: &'a Pod,
    spec: Spec,
    role: Role,
    wrapper: Vec<String>,
    stdin: Option<Stdio>,
    stdout: Option<Stdio>,
}

impl<'a> Container<'a> {
    pub fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Spec)) -> Self {
        change(&mut self.spec);
        self
    }

    /// Puts a program in front of the executor, inside the namespace.
    pub fn under(mut self, words: &[&str]) -> Self {
        self.wrapper.extend(words.iter().map(|word| word.to_string()));
        self
    }

    /// Runs `script` in the process that then becomes the executor.
    pub fn prepared(self, script: &str) -> Self {
        self.under(&["sh", "-ec", &format!("{script}\nexec \"$@\""), "sh"])
    }

    pub fn stdin(self, stdin: impl Into<Stdio>) -> Self {
        Self { stdin: Some(stdin.into()), ..self }
    }

    pub fn stdout(self, stdout: impl Into<Stdio>) -> Self {
        Self { stdout: Some(stdout.into()), ..self }
    }

    /// Starts it with no command, and with a channel of its own.
    pub fn warm(self, warm: Warm) -> (Socket, Running<'a>) {
        let socket = Socket::named(self.pod, &format!("{}.socket", self.spec.container));
        let running =
            self.with(|spec| (spec.warm, spec.channel) = (Some(warm), socket.channel.clone())).start(&[]);
        (socket, running)
    }

    pub fn shell(self, script: &str) -> Running<'a> {
        self.start(&["sh", "-c", script])
    }

    pub fn start(self, command: &[&str]) -> Running<'a> {
        let mut words = Vec::new();
        if self.role == Role::Pid1 {
            words.extend(["unshare", "--pid", "--mount-proc", "--kill-child"]);
            words.extend((!geteuid().is_root()).then_some("--map-root-user"));
        }
        words.extend(self.wrapper.iter().map(String::as_str));
        words.extend([EXECUTOR, "--"]);
        words.extend(command);

        let name = self.spec.container.clone();
        let log = |stream| File::create(self.pod.path(&format!("{name}.{stream}"))).unwrap();
        let process = Command::new(words[0])
            .args(&words[1..])
            .current_dir(self.pod.path(""))
            .envs(self.spec.to_variables().unwrap())
            .stdin(self.stdin.unwrap_or_else(Stdio::null))
            .stdout(self.stdout.unwrap_or(log("stdout").into()))
            .stderr(log("stderr"))
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {}: {error}", words[0]));
        Running { pod: self.pod, name, role: self.role, process }
    }
}

pub struct Running<'a> {
    pod: &'a Pod,
    name: String,
    role: Role,
    process: Child,
}

impl Running<'_> {
    pub fn pid(&self) -> Pid {
        let started = Pid::from_raw(self.process.id() as i32);
        match self.role {
            Role::Pid1 => wait_for("the namespace's first process", || children(started).pop()),
            Role::Subreaper => started,
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    #[track_caller]
    pub fn end(mut self) -> Ended {
        let status = wait_for("the executor to exit", || self.process.try_wait().unwrap());
        let read = |kind| fs::read(self.pod.path(&format!("{}.{kind}", self.name))).unwrap_or_default();
        let stderr = String::from_utf8_lossy(&read("stderr")).into_owned();
        assert!(
            !stderr.starts_with("unshare: unshare failed"),
            "these tests need root or user namespaces: {stderr}"
        );
        let message = Record::from_message(&String::from_utf8_lossy(&read("message")));
        Ended { status: status.code(), stdout: read("stdout"), stderr, message }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            let stderr = fs::read_to_string(self.pod.path(&format!("{}.stderr", self.name)));
            eprintln!("{}'s standard error: {stderr:?}", self.name);
        }
    }
}

#[derive(Debug)]
pub struct Ended {
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
    pub message: Option<Record>,
}

impl Ended {
    #[track_caller]
    pub fn record(&self) -> &Record {
        self.message.as_ref().unwrap_or_else(|| panic!("no termination message: {self:?}"))
    }

    #[track_caller]
    pub fn note(&self) -> &str {
        self.record().message.as_deref().unwrap_or_default()
    }

    pub fn log(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    /// The command ran, and both the record and the executor's status say how it ended.
    #[track_caller]
    pub fn expect(self, cause: Cause, code: i32) -> Self {
        let record = self.record();
        assert_eq!(
            (record.cause, record.exit_code, self.status),
            (cause, Some(code), Some(code)),
            "{}",
            self.stderr
        );
        assert!(record.started_at.is_some());
        self
    }

    #[track_caller]
    pub fn expect_untried(self, cause: Cause, status: i32) -> Self {
        let record = self.record();
        assert_eq!((record.cause, self.status), (cause, Some(status)), "{}", self.stderr);
        assert_eq!((record.exit_code, record.started_at), (None, None));
        self
    }
}

fn pids() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw)
}

/// The children of `parent`, zombies included.
pub fn children(parent: Pid) -> Vec<Pid> {
    let line = format!("\nPPid:\t{parent}\n");
    pids()
        .filter(|pid| fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|s| s.contains(&line)))
        .collect()
}
