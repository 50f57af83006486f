//! Who gets which mutex or semaphore, among all workflows. No I/O.
//!
//! The table knows only what workflows have stored, so a new one is rebuilt by showing it them. A
//! grant lives here until its workflow has stored it, and nothing starts under it before then.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use podreeve_model::status::{AccessProblem, Lock, LockRequest, StateAnnotation, Wait};
use serde_json::Value;

use crate::workflow::{Grant, Grants};

#[derive(Default)]
pub struct Locks {
    /// By the workflow's UID.
    workflows: BTreeMap<String, WorkflowLocks>,
    /// The sizes of the semaphores that are waited for, or the answer for the requests on one that has none.
    sizes: BTreeMap<Lock, Result<usize, Grant>>,
    arrivals: u64,
}

#[derive(Default)]
struct WorkflowLocks {
    epoch: u32,
    entries: BTreeMap<String, Entry>,
}

struct Entry {
    request: LockRequest,
    /// Orders the requests of one second.
    arrival: u64,
    grant: Option<Grant>,
}

impl Entry {
    fn holds(&self) -> bool {
        self.request.held || self.grant == Some(Grant::Granted)
    }
}

impl Locks {
    /// Takes in what a workflow has stored. Later versions must be shown after earlier ones.
    pub fn see(&mut self, uid: &str, state: &StateAnnotation) {
        let mut before =
            self.workflows.remove(uid).filter(|before| before.epoch == state.epoch).unwrap_or_default();
        let mut workflow = WorkflowLocks { epoch: state.epoch, entries: BTreeMap::new() };
        for (holder, request) in &state.lock_requests {
            self.arrivals += 1;
            let known = before
                .entries
                .remove(holder)
                .filter(|known| (&known.request.locks, known.request.turn) == (&request.locks, request.turn));
            let (arrival, grant) = known.map_or((self.arrivals, None), |known| (known.arrival, known.grant));
            workflow.entries.insert(holder.clone(), Entry { request: request.clone(), arrival, grant });
        }
        if !workflow.entries.is_empty() {
            self.workflows.insert(uid.to_owned(), workflow);
        }
    }

    /// A workflow has gone, but its pods may not have. It keeps what it holds until it is forgotten.
    /// Returns whether it is in the table, and so must be forgotten later.
    pub fn withdraw(&mut self, uid: &str) -> bool {
        let Some(workflow) = self.workflows.get_mut(uid) else { return false };
        workflow.entries.retain(|_, entry| entry.holds());
        true
    }

    pub fn forget(&mut self, uid: &str) {
        self.workflows.remove(uid);
    }

    /// How many requests there are, held or not.
    pub fn claims(&self) -> usize {
        self.workflows.values().map(|workflow| workflow.entries.len()).sum()
    }

    /// The semaphores whose sizes matter just now. They are to be read at once, and again from time to time.
    pub fn wanted_semaphores(&self) -> BTreeSet<Lock> {
        let waiting = self.entries().filter(|(_, _, entry)| !entry.holds());
        let locks = waiting.flat_map(|(_, _, entry)| &entry.request.locks);
        locks.filter(|lock| matches!(lock, Lock::Semaphore { .. })).cloned().collect()
    }

    /// Takes a semaphore's size from its ConfigMap, or from the reason that there is none.
    pub fn resize(&mut self, semaphore: &Lock, config_map: Result<&Value, String>) {
        let Lock::Semaphore { name, key, .. } = semaphore else { return };
        let size = config_map.and_then(|config_map| {
            let size = &config_map["data"][key];
            let number = size.as_str().map_or(size.as_u64(), |text| text.trim().parse().ok());
            number
                .and_then(|number| number.try_into().ok())
                .ok_or_else(|| format!("its key {key:?} is not a whole number"))
        });
        self.sizes.insert(
            semaphore.clone(),
            size.map_err(|reason| Grant::Refused(format!("the semaphore's ConfigMap {name:?}: {reason}"))),
        );
    }

    /// Its ConfigMap cannot be read just now. A size that is known stands meanwhile.
    pub fn cannot_read(&mut self, semaphore: &Lock, problem: AccessProblem, said: &str) {
        if !matches!(self.sizes.get(semaphore), Some(Ok(_))) {
            let wait = Wait::LockUnreadable { lock: semaphore.to_string(), problem }.with(said);
            self.sizes.insert(semaphore.clone(), Err(Grant::Waiting(wait)));
        }
    }

    pub fn grants(&self, uid: &str) -> Grants {
        let Some(workflow) = self.workflows.get(uid) else { return Grants::new() };
        let answered = workflow.entries.iter().filter_map(|(holder, entry)| {
            Some(((workflow.epoch, holder.clone(), entry.request.turn), entry.grant.clone()?))
        });
        answered.collect()
    }

    /// Grants what can be, by priority and then in order. Returns the workflows whose grants have changed.
    pub fn review(&mut self) -> BTreeSet<String> {
        let mut holders: BTreeMap<&Lock, usize> = BTreeMap::new();
        let mut holding = BTreeSet::new();
        for (uid, _, entry) in self.entries().filter(|(_, _, entry)| entry.holds()) {
            entry.request.locks.iter().for_each(|lock| *holders.entry(lock).or_default() += 1);
            holding.insert(uid);
        }
        let mut waiting: Vec<_> = self.entries().filter(|(_, _, entry)| !entry.holds()).collect();
        waiting.sort_by_key(|(_, _, entry)| {
            (Reverse(entry.request.priority), entry.request.since, entry.arrival)
        });
        let mut reserved: BTreeMap<&Lock, usize> = BTreeMap::new();
        let mut decided = Vec::new();
        for (uid, holder, entry) in waiting {
            // A request keeps its place in the queue of each of its locks, or one that needs several
            // could starve. But it may be waiting for a workflow that holds a lock already, so such
            // a workflow goes ahead of it.
            let obstacle = entry.request.locks.iter().filter_map(|lock| {
                let ahead = if holding.contains(uid) { 0 } else { reserved.get(lock).copied().unwrap_or(0) };
                self.obstacle(lock, holders.get(lock).copied().unwrap_or(0), ahead)
            });
            let grant =
                obstacle.min_by_key(|grant| matches!(grant, Grant::Waiting(_))).unwrap_or(Grant::Granted);
            for lock in &entry.request.locks {
                match grant {
                    Grant::Granted => *holders.entry(lock).or_default() += 1,
                    Grant::Waiting(_) => *reserved.entry(lock).or_default() += 1,
                    Grant::Refused(_) => {}
                }
            }
            if entry.grant.as_ref() != Some(&grant) {
                decided.push((uid.clone(), holder.clone(), grant));
            }
        }
        let mut changed = BTreeSet::new();
        for (uid, holder, grant) in decided {
            if let Some(entry) =
                self.workflows.get_mut(&uid).and_then(|workflow| workflow.entries.get_mut(&holder))
            {
                entry.grant = Some(grant);
                changed.insert(uid);
            }
        }
        // The next request gets a fresh reading.
        let wanted = self.wanted_semaphores();
        self.sizes.retain(|semaphore, _| wanted.contains(semaphore));
        changed
    }

    /// What keeps a request from `lock`, if anything does.
    fn obstacle(&self, lock: &Lock, holders: usize, ahead: usize) -> Option<Grant> {
        let size = match (lock, self.sizes.get(lock)) {
            (Lock::Mutex { .. }, _) => 1,
            (Lock::Semaphore { .. }, Some(Ok(size))) => *size,
            (Lock::Semaphore { .. }, Some(Err(answer))) => return Some(answer.clone()),
            (Lock::Semaphore { .. }, None) => {
                return Some(Grant::Waiting(Wait::LockSize { lock: lock.to_string() }.into()));
            }
        };
        // Holders are not named: each handover would then rewrite every workflow in the queue.
        let free = size.saturating_sub(holders);
        (free <= ahead).then(|| Grant::Waiting(Wait::LockTaken { lock: lock.to_string(), free, size }.into()))
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &String, &Entry)> {
        self.workflows.iter().flat_map(|(uid, workflow)| {
            workflow.entries.iter().map(move |(holder, entry)| (uid, holder, entry))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mutex(name: &str) -> Lock {
        Lock::Mutex { namespace: "n".into(), name: name.into() }
    }

    /// Shows a workflow with requests of (holder, locks, priority, held), and says who has been granted what.
    fn see(locks: &mut Locks, uid: &str, claims: &[(&str, &[Lock], i32, bool)]) -> Vec<String> {
        let request = |&(holder, locks, priority, held): &(&str, &[Lock], i32, bool)| {
            (
                holder.to_owned(),
                LockRequest { locks: locks.iter().cloned().collect(), priority, since: None, held, turn: 0 },
            )
        };
        locks.see(
            uid,
            &StateAnnotation {
                lock_requests: claims.iter().map(request).collect(),
                ..StateAnnotation::default()
            },
        );
        granted(locks)
    }

    fn granted(locks: &mut Locks) -> Vec<String> {
        locks.review();
        let granted = locks.entries().filter(|(_, _, entry)| entry.grant == Some(Grant::Granted));
        granted.map(|(uid, holder, _)| format!("{uid}{holder}")).collect()
    }

    #[test]
    fn a_freed_lock_goes_by_priority_and_then_in_order() {
        let (locks, a) = (&mut Locks::default(), &[mutex("a")][..]);
        for (uid, priority, held) in
            [("holder", 0, true), ("z-first", 0, false), ("y-second", 0, false), ("urgent", 5, false)]
        {
            assert!(see(locks, uid, &[("", a, priority, held)]).is_empty());
        }
        assert_eq!(see(locks, "holder", &[]), ["urgent"]);
        assert_eq!(see(locks, "urgent", &[]), ["z-first"]);
    }

    #[test]
    fn a_claim_for_two_keeps_its_place_but_never_blocks_a_holder() {
        let (locks, both) = (&mut Locks::default(), [mutex("a"), mutex("b")]);
        see(locks, "holder", &[("", &both[..1], 0, true)]);
        assert!(see(locks, "both", &[("", &both, 0, false)]).is_empty());
        assert!(see(locks, "late", &[("", &both[1..], 0, false)]).is_empty());
        assert_eq!(
            see(locks, "holder", &[("", &both[..1], 0, true), ("/step", &both[1..], 0, false)]),
            ["holder/step"]
        );
        assert_eq!(see(locks, "holder", &[]), ["both"]);
    }

    #[test]
    fn a_semaphore_follows_its_size() {
        let (locks, gate) = (
            &mut Locks::default(),
            &[Lock::Semaphore { namespace: "n".into(), name: "m".into(), key: "k".into() }][..],
        );
        assert!(
            see(locks, "w", &[("1", gate, 0, false), ("2", gate, 0, false), ("3", gate, 0, false)])
                .is_empty()
        );
        locks.resize(&gate[0], Ok(&json!({"data": {"k": "1"}})));
        assert_eq!(granted(locks), ["w1"]);
        locks.resize(&gate[0], Ok(&json!({"data": {"k": "2"}})));
        assert_eq!(granted(locks), ["w1", "w2"]);
        locks.resize(&gate[0], Ok(&json!({"data": {"k": "many"}})));
        locks.review();
        assert!(
            matches!(&locks.grants("w")[&(0, "3".into(), 0)], Grant::Refused(reason) if reason.contains("not a whole number"))
        );
    }
}
