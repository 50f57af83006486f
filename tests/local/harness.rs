//! Starts `podreeve run` in a scratch folder, and reads what it prints.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use serde_json::Value;
use tempfile::TempDir;

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(180);
const UNPRIVILEGED: u32 = 54321;

/// The program, named by an inherited descriptor, since that user may not reach the target folder.
pub fn program() -> String {
    static PROGRAM: LazyLock<File> = LazyLock::new(|| {
        let file = File::open(env!("CARGO_BIN_EXE_podreeve")).unwrap();
        fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty())).unwrap();
        file
    });
    format!("/proc/self/fd/{}", PROGRAM.as_raw_fd())
}

/// A Workflow called `w` that starts at `main`. `spec` is the rest of its spec, at any indentation.
pub fn workflow(spec: &str) -> String {
    let indent = spec
        .lines()
        .find(|line| !line.trim().is_empty())
        .map_or(0, |line| line.len() - line.trim_start().len());
    let lines: String =
        spec.lines().map(|line| format!("  {}\n", line.get(indent..).unwrap_or(""))).collect();
    format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Workflow\nmetadata: {{name: w}}\nspec:\n  entrypoint: main\n{lines}"
    )
}

/// A Workflow of one shell script.
pub fn script(source: &str) -> String {
    let source = Value::from(source);
    workflow(&format!(
        "templates: [{{name: main, script: {{image: busybox, command: [sh, -e], source: {source}}}}}]"
    ))
}

pub fn run(manifests: &str) -> Outcome {
    Scratch::new().start(manifests, &["-o", "json"]).finish()
}

/// A folder that the run's user owns. It is the run's working folder and home, and holds its `$TMPDIR`.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        give_away(scratch.path());
        fs::create_dir(scratch.temporary()).unwrap();
        give_away(&scratch.temporary());
        scratch
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn temporary(&self) -> PathBuf {
        self.path().join("tmp")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        let folder = path.parent().unwrap();
        fs::create_dir_all(folder).unwrap();
        fs::write(&path, content).unwrap();
        give_away(folder);
        give_away(&path);
        path
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path()).env("TMPDIR", self.temporary()).env("NO_COLOR", "1");
        command.env("HOME", self.path());
        for variable in ["XDG_STATE_HOME", "XDG_CACHE_HOME", "DOCKER_CONFIG"] {
            command.env_remove(variable);
        }
        command.process_group(0).stdin(Stdio::null());
        if geteuid().is_root() {
            command.uid(UNPRIVILEGED).gid(UNPRIVILEGED);
        }
        command
    }

    pub fn podreeve(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(&program());
        command.arg("run").args(arguments);
        command
    }

    pub fn start(&self, manifests: &str, arguments: &[&str]) -> Running {
        self.write("w.yaml", manifests);
        Running::start(self.podreeve(arguments).arg("w.yaml"))
    }

    pub fn is_swept(&self) -> bool {
        fs::read_dir(self.temporary()).unwrap().next().is_none()
    }
}

fn give_away(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(UNPRIVILEGED), Some(UNPRIVILEGED)).unwrap();
    }
}

pub struct Running {
    child: Child,
    output: Option<JoinHandle<String>>,
    lines: mpsc::Receiver<String>,
    errors: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut output, errors) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let output = thread::spawn(move || {
            let mut bytes = Vec::new();
            output.read_to_end(&mut bytes).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = BufReader::new(errors).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Self { child, output: Some(output), lines, errors: String::new() }
    }

    pub fn feed(mut self, input: &str) -> Self {
        self.child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        self
    }

    /// Waits until standard error holds `text`.
    pub fn wait_for(&mut self, text: &str) {
        while !self.errors.contains(text) {
            assert!(self.read_line(), "the run ended without saying {text:?}:\n{}", self.errors);
        }
    }

    /// Signals the run's process group, as a terminal does.
    pub fn signal(&self, signal: Signal) {
        killpg(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    /// The hundredths of a second that the run itself has spent in user mode.
    pub fn processor_ticks(&self) -> u64 {
        let figures = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        figures.rsplit_once(") ").unwrap().1.split(' ').nth(11).unwrap().parse().unwrap()
    }

    pub fn finish(mut self) -> Outcome {
        while self.read_line() {}
        let code = self.child.wait().unwrap().code();
        let output = self.output.take().unwrap().join().unwrap();
        let workflow = serde_json::from_str(&output).unwrap_or_default();
        Outcome { code, output, errors: std::mem::take(&mut self.errors), workflow }
    }

    fn read_line(&mut self) -> bool {
        match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => self.errors.extend([&line, "\n"]),
            Err(mpsc::RecvTimeoutError::Disconnected) => return false,
            Err(mpsc::RecvTimeoutError::Timeout) => panic!("the run hangs after:\n{}", self.errors),
        }
        true
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Outcome {
    pub code: Option<i32>,
    pub output: String,
    pub errors: String,
    /// Standard output as JSON, or null.
    pub workflow: Value,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.errors);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.errors.contains(text), "{text:?} is not in:\n{}", self.errors);
        self
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Value> {
        self.workflow["status"]["nodes"].as_object().into_iter().flat_map(|nodes| nodes.values())
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> &Value {
        let found = self.nodes().find(|node| node["name"] == name);
        let Some(node) = found else { panic!("there is no node {name}:\n{}", self.errors) };
        node
    }

    #[track_caller]
    pub fn phases<const N: usize>(&self, names: [&str; N]) -> [&str; N] {
        names.map(|name| self.node(name)["phase"].as_str().unwrap())
    }

    #[track_caller]
    pub fn input(&self, node: &str, name: &str) -> &str {
        parameter(&self.node(node)["inputs"], name)
    }

    #[track_caller]
    pub fn output(&self, node: &str, name: &str) -> &str {
        parameter(&self.node(node)["outputs"], name)
    }

    /// The lines that one step printed, in a run with `-o json`.
    pub fn log(&self, label: &str) -> Vec<&str> {
        self.errors.lines().filter_map(|line| line.strip_prefix(label)?.strip_prefix(": ")).collect()
    }
}

#[track_caller]
pub fn parameter<'a>(side: &'a Value, name: &str) -> &'a str {
    let found =
        side["parameters"].as_array().into_iter().flatten().find(|parameter| parameter["name"] == name);
    let Some(value) = found.and_then(|found| found["value"].as_str()) else { panic!("no {name} in {side}") };
    value
}

/// A long time to `sleep` that no other test uses, by which a step's processes can be found.
pub struct Marker(pub String);

impl Marker {
    pub fn new() -> Self {
        Self(fastrand::u32(100_000_000..1_000_000_000).to_string())
    }

    pub fn processes(&self) -> usize {
        self.ids().count()
    }

    /// Waits for a marked process, and ends it.
    pub fn end(&self) {
        eventually("the process has started", || self.processes() > 0);
        self.ids().for_each(|id| nix::sys::signal::kill(Pid::from_raw(id), Signal::SIGTERM).unwrap());
    }

    fn ids(&self) -> impl Iterator<Item = i32> {
        let command = format!("sleep\0{}\0", self.0).into_bytes();
        let ids = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        ids.filter(move |id| fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|found| found == command))
    }

    /// The marked process's parent, its parent's parent, and so on.
    pub fn ancestors(&self) -> impl Iterator<Item = Pid> {
        let parent = |id: &i32| {
            let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
            status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
        };
        std::iter::successors(self.ids().next(), parent).skip(1).map(Pid::from_raw)
    }
}

#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came true that {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
