//! Looks into a running container from a second process, such as one that `kubectl exec` starts.
//!
//! All is read from `/proc`, so this needs nothing of the container's executor, and cannot disturb it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::SigSet;
use nix::sys::stat::{Mode, umask};
use nix::unistd::getpid;
use podreeve_protocol::{Inspection, Process, ProcessState, Reaction, Spec, Usage};

use super::activity::Counters;
use super::arguments::{self, Invocation};
use super::cgroup::Cgroup;
use super::descendants::{self, MILLIS_PER_TICK};
use super::environment::Environment;
use super::shared::{ACTIVE, SharedVolume};
use super::start_summary::StartSummary;
use super::{now, program, signals, wait_channel};

const MAX_PROCESSES: usize = 500;
const MAX_COMMAND_LENGTH: usize = 300;
/// In order of preference. The last is for an image that has only busybox's own name.
const SHELLS: [&[&str]; 4] = [&["bash"], &["sh"], &["/bin/sh"], &["busybox", "sh"]];

fn find_executor() -> Result<i32, String> {
    let me = getpid().as_raw();
    let all = descendants::list(me).ok_or("this container has no /proc of its own")?;
    // It is the container's first process, but has the number 1 only if the pod shares no namespace.
    let mounts = |pid: i32| fs::read_link(format!("/proc/{pid}/ns/mnt")).ok();
    let own_mounts = mounts(me);
    let ours = all.iter().filter(|process| process.pid != me && mounts(process.pid) == own_mounts);
    Ok(ours.min_by_key(|process| (process.started, process.pid)).ok_or("no executor runs here")?.pid)
}

pub fn this_container() -> Result<Inspection, String> {
    let executor = find_executor()?;
    let (inspection, start) = (tree(executor), StartSummary::of(executor).unwrap_or_default());
    let mut usage = usage(executor, &inspection, start.earlier_cpu_millis);
    if let (Some(usage), Some(working_set)) = (&mut usage, Cgroup::open().and_then(|it| it.working_set())) {
        usage.memory_bytes = working_set;
    }
    // An executor that watches for a stall knows more than one look can tell.
    let spec = match start.watched_in {
        None => spec(executor).filter(|spec| spec.stall_millis.is_some()),
        shared => Some(Spec { shared, ..Spec::default() }),
    };
    let watched = spec.and_then(|spec| SharedVolume::of(&spec).ok()??.age(ACTIVE));
    if let Some(idle) = usage.as_mut().and_then(|usage| usage.idle_millis.as_mut()).filter(|idle| **idle > 0)
    {
        *idle = watched.map_or(*idle, |age| age.as_millis() as u64);
    }
    Ok(Inspection { usage, ..inspection })
}

/// Looks from outside into the container whose executor is the child of `parent`, as in a local run.
pub fn inspect_child(parent: i32) -> Option<Inspection> {
    let executor = descendants::of(parent)?.first()?.pid;
    let inspection = tree(executor);
    Some(Inspection { usage: usage(executor, &inspection, 0), ..inspection })
}

fn usage(executor: i32, tree: &Inspection, earlier_cpu_millis: u64) -> Option<Usage> {
    let mut counters = Counters::of(executor)?;
    counters.cpu_millis = counters.cpu_millis.saturating_sub(earlier_cpu_millis);
    let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    let started = descendants::read(tree.processes.first().map_or(executor, |it| it.pid))?.started;
    let age = Duration::from_millis(((uptime * 1000.0) as u64).saturating_sub(started * MILLIS_PER_TICK));
    Some(Usage {
        time: now(),
        cpu_millis: counters.cpu_millis,
        memory_bytes: tree.processes.iter().map(|process| process.resident_bytes).sum(),
        read_bytes: counters.read_bytes,
        written_bytes: counters.written_bytes,
        idle_millis: counters.idle(age).map(|idle| idle.as_millis() as u64),
    })
}

/// An executor's descendants, without their usage as a whole.
pub fn tree(executor: i32) -> Inspection {
    let signal = spec(executor).and_then(|spec| signals::stop_signal(&spec).ok()).unwrap_or(libc::SIGTERM);
    let (all, me) = (descendants::of(executor).unwrap_or_default(), getpid().as_raw());
    let mut children = BTreeMap::<i32, Vec<_>>::new();
    for process in all.iter().rev().filter(|process| process.pid != me) {
        children.entry(process.parent).or_default().push(process);
    }
    let mut inspection = Inspection { stop_signal: signals::name(signal), ..Inspection::default() };
    let mut below =
        |parent, depth| children.remove(&parent).into_iter().flatten().map(move |child| (child, depth));
    let mut stack: Vec<_> = below(executor, 0).collect();
    while let Some((process, depth)) = stack.pop() {
        stack.extend(below(process.pid, depth + 1));
        match inspection.processes.len() {
            MAX_PROCESSES => inspection.omitted += 1,
            _ => inspection.processes.extend(describe(process, depth, signal)),
        }
    }
    inspection
}

/// The executor's spec and flags, as it read them itself.
fn spec(executor: i32) -> Option<Spec> {
    let variables = strings(executor, "environ");
    let variable = |name: &str| {
        variables
            .iter()
            .find_map(|entry| Some(entry.to_str()?.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    };
    let spec = Spec::from_variables(variable).ok()?.unwrap_or_default();
    let Ok(Invocation::Run { flags, .. }) = arguments::parse(strings(executor, "cmdline").split_off(1))
    else {
        return None;
    };
    Some(flags.apply(spec))
}

/// The strings in one of a process's files, and at least one.
fn strings(pid: i32, file: &str) -> Vec<OsString> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    bytes.split(|byte| *byte == 0).map(|string| OsStr::from_bytes(string).into()).collect()
}

/// `None` if it has gone.
fn describe(process: &descendants::Process, depth: usize, signal: i32) -> Option<Process> {
    let status = fs::read(format!("/proc/{}/status", process.pid)).ok()?;
    let status = String::from_utf8_lossy(&status);
    let field =
        |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim();
    let is_in = |set| u64::from_str_radix(field(set), 16).is_ok_and(|set| set >> (signal - 1) & 1 == 1);
    let reactions =
        [("SigIgn:", Reaction::Ignores), ("SigCgt:", Reaction::Handles), ("SigBlk:", Reaction::Blocks)];

    let words = strings(process.pid, "cmdline").join(OsStr::new(" "));
    let command = match words.to_string_lossy().trim_end() {
        "" => format!("[{}]", field("Name:")),
        words if words.len() > MAX_COMMAND_LENGTH => {
            format!("{}…", &words[..words.floor_char_boundary(MAX_COMMAND_LENGTH)])
        }
        words => words.into(),
    };
    Some(Process {
        pid: process.pid,
        depth,
        command,
        state: match field("State:").chars().next()? {
            'R' => ProcessState::Running,
            'D' => ProcessState::Uninterruptible,
            'T' | 't' => ProcessState::Stopped,
            'Z' | 'X' => ProcessState::Zombie,
            _ => ProcessState::Sleeping,
        },
        on_stop: reactions.into_iter().find(|(set, _)| is_in(set)).map_or(Reaction::Default, |(_, it)| it),
        waits_for: wait_channel::describe(process.pid),
        resident_bytes: field("VmRSS:").trim_end_matches(" kB").parse::<u64>().unwrap_or(0) * 1024,
        cpu_millis: process.cpu_ticks * MILLIS_PER_TICK,
    })
}

/// Becomes a shell, or returns why not. A runtime starts this process with the container's variables
/// and in its working folder, so without the spec, and with a start's variables, the shell has just what the command had.
pub fn shell(mask: Mode) -> String {
    let start = find_executor().ok().and_then(StartSummary::of).unwrap_or_default();
    let environment = Environment::with(&start.variables);
    let found = SHELLS.iter().find_map(|words| {
        Some((program::find(words[0].as_ref(), &environment).ok().filter(|file| file.exists())?, &words[1..]))
    });
    let Some((file, arguments)) = found else {
        return "the image has no shell; `kubectl debug --target` can bring one".into();
    };
    let mut shell = Command::new(&file);
    shell.env_clear().envs(environment.iter());
    umask(mask);
    let _ = SigSet::empty().thread_set_mask();
    format!("cannot run {}: {}", file.display(), shell.args(arguments).exec())
}
