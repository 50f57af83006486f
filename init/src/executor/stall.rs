//! Finds that a command has been idle for as long as it may be, and says what its processes wait for.

use std::fmt::Write;
use std::future::pending;
use std::time::Duration;

use nix::unistd::getpid;
use podreeve_protocol::ProcessState;
use tokio::time::{Instant, sleep};

use super::activity::Counters;
use super::shared::{ACTIVE, SharedVolume};
use super::{complain, duration, inspect};

/// The counters are read this many times in one timeout, so a stall is found at most a tenth late.
const LOOKS: u32 = 10;
const LOOK_INTERVAL: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(30));
/// The tree goes into a node's message, and should fit in a termination message.
const MAX_PROCESSES: usize = 12;
const MAX_LINE_LENGTH: usize = 80;

/// Returns the message once the command has stalled. It has not while any container of its `containerSet` works.
pub async fn detect(timeout: Duration, shared: Option<&SharedVolume>) -> String {
    let me = getpid().as_raw();
    let Some(mut last) = Counters::of(me) else {
        complain("a stall cannot be detected, since this container has no /proc of its own");
        return pending().await;
    };
    let (mut active, mut active_at) = (last.clone(), Instant::now());
    shared.inspect(|shared| shared.post(ACTIVE));
    loop {
        sleep((timeout / LOOKS).clamp(LOOK_INTERVAL.0, LOOK_INTERVAL.1)).await;
        let Some(now) = Counters::of(me) else { continue };
        if now.exceed(&active, timeout) || now.is_still_runnable(&last) {
            (active, active_at) = (now.clone(), Instant::now());
            shared.inspect(|shared| shared.post(ACTIVE));
        }
        last = now;
        let of_any_container = || shared.and_then(|shared| shared.age(ACTIVE)).unwrap_or(timeout);
        if active_at.elapsed() >= timeout && of_any_container() >= timeout {
            return message(me, timeout);
        }
    }
}

fn message(executor: i32, timeout: Duration) -> String {
    let mut text = format!("no output, progress, CPU or I/O for {}", duration::format(timeout));
    let inspection = inspect::tree(executor);
    let cut = |text: &str| -> String {
        text.chars().take(MAX_LINE_LENGTH).map(|next| if next.is_control() { ' ' } else { next }).collect()
    };
    for process in inspection.processes.iter().take(MAX_PROCESSES) {
        let doing = match (process.state, &process.waits_for) {
            (ProcessState::Stopped, _) => "is stopped".into(),
            (ProcessState::Zombie, _) => "has ended".into(),
            (_, Some(awaited)) => format!("waits for {}", cut(awaited)),
            (_, None) => "sleeps".into(),
        };
        let indent = "  ".repeat(process.depth);
        let _ = write!(text, "\n{indent}{} `{}` {doing}", process.pid, cut(&process.command));
    }
    if let more @ 1.. = (inspection.processes.len() + inspection.omitted).saturating_sub(MAX_PROCESSES) {
        let _ = write!(text, "\nand {more} more processes");
    }
    text
}
