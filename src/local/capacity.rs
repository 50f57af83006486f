//! Decides when one more pod may start, so that a wide fan-out cannot exhaust the machine.
//!
//! A fixed limit on running pods would deadlock steps that wait for each other, as a server and its clients
//! do. So a pod takes one of the machine's slots only for its first second. Short steps then run a few at a
//! time, and long ones join gradually, for as long as memory and file descriptors last.

use std::collections::BTreeMap;
use std::time::Duration;

use podreeve_model::status::{AttemptId, Wait};
use tokio::time::Instant;

const SETTLING_TIME: Duration = Duration::from_secs(1);
const SLOTS_PER_PROCESSOR: usize = 4;
/// A pod with one container takes six file descriptors. The others are room for sidecars.
const DESCRIPTORS_PER_POD: u64 = 16;
const MEMORY_RESERVE: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    Slots(usize),
    Memory,
    Descriptors(usize),
}

impl Shortage {
    pub fn wait(self) -> Wait {
        match self {
            Self::Slots(places) => Wait::LocalTurn { places },
            Self::Memory => Wait::LocalMemory { mebibytes: MEMORY_RESERVE >> 20 },
            Self::Descriptors(places) => Wait::LocalDescriptors { places },
        }
    }
}

pub struct Capacity {
    slots: usize,
    max_running: usize,
    running: BTreeMap<AttemptId, Instant>,
}

impl Capacity {
    /// Also raises the limit on open files as far as it goes, as container runtimes do.
    pub fn for_this_machine() -> Self {
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        let descriptors = crate::network::open_files::raise_limit();
        let max_running = usize::try_from(descriptors / DESCRIPTORS_PER_POD).unwrap_or(usize::MAX).max(1);
        Self { slots: processors * SLOTS_PER_PROCESSOR, max_running, running: BTreeMap::new() }
    }

    /// Gives `attempt` a slot, or says what is lacking. If no pod runs, a lack of memory is ignored, because
    /// waiting would free none.
    pub fn admit(&mut self, attempt: &AttemptId, now: Instant) -> Result<(), Shortage> {
        if self.running.len() >= self.max_running {
            Err(Shortage::Descriptors(self.max_running))
        } else if self.settling(now).count() >= self.slots {
            Err(Shortage::Slots(self.slots))
        } else if !self.running.is_empty() && free_memory().is_some_and(|bytes| bytes < MEMORY_RESERVE) {
            Err(Shortage::Memory)
        } else {
            self.running.insert(attempt.clone(), now);
            Ok(())
        }
    }

    pub fn release(&mut self, attempt: &AttemptId) {
        self.running.remove(attempt);
    }

    /// When to ask again, if no pod has ended by then.
    pub fn next_chance(&self, now: Instant) -> Instant {
        self.settling(now).min().unwrap_or(now + SETTLING_TIME)
    }

    /// When each slot that is taken comes free.
    fn settling(&self, now: Instant) -> impl Iterator<Item = Instant> {
        self.running.values().map(|start| *start + SETTLING_TIME).filter(move |end| *end > now)
    }
}

fn free_memory() -> Option<u64> {
    let figures = std::fs::read_to_string("/proc/meminfo").ok()?;
    let line = figures.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attempt(node: &str) -> AttemptId {
        AttemptId { node: node.into(), epoch: 0, replacement: 0 }
    }

    #[test]
    fn a_slot_comes_free_when_its_pod_ends_or_settles() {
        let mut capacity = Capacity { slots: 1, max_running: 2, running: BTreeMap::new() };
        let start = Instant::now();
        assert_eq!(capacity.admit(&attempt("a"), start), Ok(()));
        assert_eq!(capacity.admit(&attempt("b"), start), Err(Shortage::Slots(1)));
        capacity.release(&attempt("a"));
        assert_eq!(capacity.admit(&attempt("b"), start), Ok(()));

        let later = capacity.next_chance(start);
        assert_eq!(capacity.admit(&attempt("c"), later), Ok(()));
        assert_eq!(capacity.admit(&attempt("d"), later + SETTLING_TIME), Err(Shortage::Descriptors(2)));
    }
}
