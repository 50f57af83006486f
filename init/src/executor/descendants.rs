//! Finds and signals every process below the executor, and no other.
//!
//! `kill(-1)` will not do: it also reaches `preStop` hooks, `kubectl exec` sessions and, in a shared
//! process namespace, the other containers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use nix::unistd::{Pid, getpgid, getpid};

use super::sys;

/// `/proc` counts time in hundredths of a second, on every architecture that Kubernetes has.
pub const MILLIS_PER_TICK: u64 = 10;

/// A process, or one of its threads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    group: i32,
    pub is_runnable: bool,
    pub cpu_ticks: u64,
    /// Those of the children that it has reaped.
    pub reaped_cpu_ticks: u64,
    /// The CPU on which it last ran.
    pub processor: usize,
    /// In ticks since the machine's start.
    pub started: u64,
}

/// Sends each of `signals`, in order, to all descendants. `command` leads the command's group.
pub fn signal(command: Pid, signals: &[i32]) {
    let send = |target| signals.iter().for_each(|signal| sys::kill(target, *signal));
    let me = getpid().as_raw();
    let Some(processes) = list(me) else {
        return send(if me == 1 { -1 } else { -command.as_raw() });
    };
    let (ours, others) = split(me, processes);

    // The kernel signals a group as one, so a child that was forked since the listing is not missed.
    let mixed: BTreeSet<_> = others.iter().map(|process| process.group).collect();
    let groups: BTreeSet<_> = ours
        .iter()
        .map(|process| process.group)
        .filter(|group| *group > 1 && !mixed.contains(group))
        .collect();
    groups.iter().for_each(|group| send(-group));

    // That leaves those that share a group with a process that is not ours, and those that have just changed group.
    for process in ours {
        if getpgid(Some(Pid::from_raw(process.pid))).is_ok_and(|group| !groups.contains(&group.as_raw())) {
            send(process.pid);
        }
    }
}

/// All processes, or `None` if `/proc` is absent or has another namespace's numbers.
pub fn list(me: i32) -> Option<Vec<Process>> {
    if fs::read_link("/proc/self").ok()?.to_str()?.parse() != Ok(me) {
        return None;
    }
    let pids =
        fs::read_dir("/proc").ok()?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut processes: BTreeMap<i32, Process> = pids.filter_map(|pid| Some((pid, read(pid)?))).collect();

    // A parent may have ended between the reading of its child and its own. The child has a new one.
    let stale =
        processes.values().filter(|process| process.parent != 0 && !processes.contains_key(&process.parent));
    let fresh: Vec<_> = stale.filter_map(|process| Some((process.pid, read(process.pid)?))).collect();
    processes.extend(fresh);
    Some(processes.into_values().collect())
}

/// The descendants of `root`, each after its parent.
pub fn of(root: i32) -> Option<Vec<Process>> {
    Some(split(root, list(getpid().as_raw())?).0)
}

pub fn threads(pid: i32) -> Vec<Process> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let read = |entry: fs::DirEntry| {
        parse(entry.file_name().to_str()?.parse().ok()?, &fs::read(entry.path().join("stat")).ok()?)
    };
    entries.filter_map(read).collect()
}

pub fn read(pid: i32) -> Option<Process> {
    parse(pid, &fs::read(format!("/proc/{pid}/stat")).ok()?)
}

/// Reads `PID (NAME) STATE PARENT GROUP ...`, where the name is any bytes that the process chose.
fn parse(pid: i32, stat: &[u8]) -> Option<Process> {
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    let is_runnable = fields.next()? == "R";
    let (parent, group) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let mut ticks = |skipped| fields.nth(skipped).and_then(|field| field.parse::<u64>().ok()).unwrap_or(0);
    // Fields 14 to 17, 22 and 39 of proc_pid_stat(5).
    let (cpu_ticks, reaped_cpu_ticks) = (ticks(8) + ticks(0), ticks(0) + ticks(0));
    let (started, processor) = (ticks(4), ticks(16) as usize);
    Some(Process { pid, parent, group, is_runnable, cpu_ticks, reaped_cpu_ticks, started, processor })
}

/// The descendants of `root`, and the rest.
fn split(root: i32, processes: Vec<Process>) -> (Vec<Process>, Vec<Process>) {
    let mut by_parent = BTreeMap::<i32, Vec<Process>>::new();
    for process in processes {
        by_parent.entry(process.parent).or_default().push(process);
    }
    let mut ours = by_parent.remove(&root).unwrap_or_default();
    let mut visited = 0;
    while let Some(process) = ours.get(visited) {
        ours.extend(by_parent.remove(&process.pid).unwrap_or_default());
        visited += 1;
    }
    (ours, by_parent.into_values().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_name_cannot_change_its_parent() {
        let process = parse(7, b"7 (a) S 1 1 \xff\n) S 5 6 6 0 -1 0 0 0 0 0 30 12 2 1 20 0 1 0 900 0");
        let times = Process { cpu_ticks: 42, reaped_cpu_ticks: 3, started: 900, ..Process::default() };
        assert_eq!(process, Some(Process { pid: 7, parent: 5, group: 6, ..times }));
    }

    #[test]
    fn descent_is_followed_whatever_the_order_of_numbers() {
        let processes = [(1, 0), (3, 90), (4, 1), (10, 1), (90, 10)];
        let (ours, others) = split(
            10,
            processes.map(|(pid, parent)| Process { pid, parent, group: pid, ..Process::default() }).into(),
        );
        let pids = |processes: Vec<Process>| processes.iter().map(|process| process.pid).collect::<Vec<_>>();
        assert_eq!((pids(ours), pids(others)), (vec![90, 3], vec![1, 4, 10]));
    }
}
