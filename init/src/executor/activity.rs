//! Tells a step that works from one that is idle, by the counters that the kernel keeps for its processes.
//!
//! A step is idle while it writes nothing, and computes and reads no more than a loop around `sleep` does.
//! Output and progress are writes like any other, so they need not pass through the executor to be seen.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use super::descendants::{self, MILLIS_PER_TICK, Process};
use super::wait_channel;

/// A fiftieth of a core, and never so little that the rounding of ticks could reach it.
const IDLE_CPU_MILLIS_PER_SECOND: u64 = 20;
const IDLE_CPU_MILLIS_AT_LEAST: u64 = 50;
/// Starting a program reads a few kilobytes.
const IDLE_READ_BYTES_PER_SECOND: u64 = 32 * 1024;
/// Keep-alives and probes.
const IDLE_NETWORK_BYTES_PER_SECOND: u64 = 1024;

/// The totals of an executor's descendants, including those that have ended.
#[derive(Clone, Default)]
pub struct Counters {
    pub cpu_millis: u64,
    pub read_bytes: u64,
    pub written_bytes: u64,
    /// The time on a CPU of the threads that are there now, which is exact.
    run_nanos: u64,
    /// The same for processes whose reads and writes are hidden from us, as another user's are.
    hidden_run_nanos: u64,
    /// `recv` and `send` count as neither reads nor writes, so this is all of the pod's traffic, if a process has
    /// a socket.
    network_bytes: Option<u64>,
    runnable: BTreeSet<i32>,
    threads: Vec<(i32, Process)>,
}

impl Counters {
    /// `None` if there is no `/proc` of this namespace.
    pub fn of(executor: i32) -> Option<Self> {
        let processes = descendants::of(executor)?;
        let mut ticks = descendants::read(executor)?.reaped_cpu_ticks;
        let mut counters = Self::default();
        for Process { pid, cpu_ticks, reaped_cpu_ticks, .. } in &processes {
            ticks += cpu_ticks + reaped_cpu_ticks;
            let threads = descendants::threads(*pid);
            let nanos = |thread: &Process| number(&format!("{pid}/task/{}/schedstat", thread.pid), "");
            let run_nanos: u64 = threads.iter().filter_map(nanos).sum();
            counters.run_nanos += run_nanos;
            match ["rchar:", "wchar:"].map(|key| number(&format!("{pid}/io"), key)) {
                [Some(read), Some(written)] => {
                    counters.read_bytes += read;
                    counters.written_bytes += written;
                }
                _ => counters.hidden_run_nanos += run_nanos,
            }
            counters.runnable.extend(threads.iter().filter(|it| it.is_runnable).map(|it| it.pid));
            counters.threads.extend(threads.into_iter().map(|thread| (*pid, thread)));
        }
        counters.cpu_millis = ticks * MILLIS_PER_TICK;
        let has_socket = processes.iter().any(|process| wait_channel::sockets(process.pid).next().is_some());
        counters.network_bytes = has_socket.then(|| network_bytes(executor));
        Some(counters)
    }

    /// Whether more has happened since `earlier` than an idle step does in `period`.
    pub fn exceed(&self, earlier: &Self, period: Duration) -> bool {
        let allowed = |per_second: u64| (period.as_secs_f64() * per_second as f64) as u64;
        let cpu = allowed(IDLE_CPU_MILLIS_PER_SECOND).max(IDLE_CPU_MILLIS_AT_LEAST);
        let has_traffic = self.network_bytes.is_some_and(|bytes| {
            bytes.saturating_sub(earlier.network_bytes.unwrap_or(0)) > allowed(IDLE_NETWORK_BYTES_PER_SECOND)
        });
        // A total falls when an orphan ends, and that is activity too.
        (self.written_bytes, self.hidden_run_nanos) != (earlier.written_bytes, earlier.hidden_run_nanos)
            || self.cpu_millis.saturating_sub(earlier.cpu_millis) > cpu
            || self.read_bytes.saturating_sub(earlier.read_bytes) > allowed(IDLE_READ_BYTES_PER_SECOND)
            || (has_traffic && self.run_nanos != earlier.run_nanos)
    }

    /// Whether a thread wanted the CPU both then and now. One that is throttled computes, however little it gets.
    pub fn is_still_runnable(&self, earlier: &Self) -> bool {
        !self.runnable.is_disjoint(&earlier.runnable)
    }

    /// How long the step has been idle at least, from this one look at it. `age` is the time since its start.
    pub fn idle(&self, age: Duration) -> Option<Duration> {
        if self.threads.is_empty() {
            None
        } else if !self.runnable.is_empty() {
            Some(Duration::ZERO)
        } else if !self.exceed(&Self::default(), age) {
            Some(age)
        } else {
            self.since_last_run()
        }
    }

    /// The scheduler notes when each thread last ran, by the clock of the CPU that it ran on. Those clocks
    /// drift apart, so this thread goes to each such CPU to read the present time there.
    fn since_last_run(&self) -> Option<Duration> {
        let last_run = |task: &str| number(&format!("{task}/sched"), "se.exec_start");
        let mut latest = BTreeMap::new();
        for (pid, thread) in &self.threads {
            let millis = latest.entry(thread.processor).or_insert(0);
            *millis = last_run(&format!("{pid}/task/{}", thread.pid))?.max(*millis);
        }
        let this_thread = Pid::from_raw(0);
        let allowed = sched_getaffinity(this_thread).ok()?;
        let since = latest.into_iter().filter_map(|(processor, millis)| {
            let mut only = CpuSet::new();
            only.set(processor).and_then(|()| sched_setaffinity(this_thread, &only)).ok()?;
            Some(last_run("thread-self")?.saturating_sub(millis))
        });
        let since = since.min();
        let _ = sched_setaffinity(this_thread, &allowed);
        since.map(Duration::from_millis)
    }
}

/// The first whole number after `key`, in a file under `/proc`.
fn number(file: &str, key: &str) -> Option<u64> {
    let text = fs::read(format!("/proc/{file}")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split(|next: char| !next.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

/// The bytes that all interfaces have received and sent.
fn network_bytes(pid: i32) -> u64 {
    let table = fs::read_to_string(format!("/proc/{pid}/net/dev")).unwrap_or_default();
    let rows = table.lines().filter_map(|line| Some(line.rsplit_once(':')?.1));
    rows.flat_map(|row| row.split_whitespace().step_by(8)).filter_map(|it| it.parse::<u64>().ok()).sum()
}
