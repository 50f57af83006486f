//! The I/O around the table of locks: the sizes of semaphores, and the time before which none is granted.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::task::JoinSet;

use super::api::{self, Api};
use super::warden::Failure;
use super::worker::sleep_until;
use crate::locks::Locks;
use crate::status::Lock;

/// How soon a resized semaphore takes effect. ConfigMaps are read only while something waits.
const READ_EVERY: SignedDuration = SignedDuration::from_secs(2);

pub struct LockKeeper {
    pub table: Locks,
    api: Api,
    /// An earlier leader's write may yet store a grant that we have not seen.
    doubt_until: Timestamp,
    reads: JoinSet<(Lock, Result<Value, Failure>)>,
    reading: BTreeSet<Lock>,
    /// The semaphores that have been asked for since `next_read` was set.
    asked: BTreeSet<Lock>,
    next_read: Option<Timestamp>,
}

impl LockKeeper {
    pub fn new(api: Api, doubt_until: Timestamp) -> Self {
        let (table, reads, reading, asked) = Default::default();
        Self { table, api, doubt_until, reads, reading, asked, next_read: Some(doubt_until) }
    }

    /// The workflows whose grants have changed.
    pub fn review(&mut self) -> BTreeSet<String> {
        let now = Timestamp::now();
        if now < self.doubt_until {
            self.next_read = Some(self.doubt_until);
            return BTreeSet::new();
        }
        let changed = self.table.review();
        let wanted = self.table.wanted_semaphores();
        self.asked.retain(|semaphore| wanted.contains(semaphore));
        for semaphore in wanted {
            self.next_read.get_or_insert(now + READ_EVERY);
            if let Lock::Semaphore { namespace, name, .. } = semaphore.clone()
                && self.asked.insert(semaphore.clone())
                && self.reading.insert(semaphore.clone())
            {
                let api = self.api.clone();
                self.reads
                    .spawn(async move { (semaphore, api.of(api::CONFIG_MAPS, &namespace).get(&name).await) });
            }
        }
        changed
    }

    /// Returns when a review is called for. Safe to cancel.
    pub async fn news(&mut self) {
        tokio::select! {
            Some(Ok((semaphore, read))) = self.reads.join_next() => {
                self.reading.remove(&semaphore);
                match &read {
                    Ok(config_map) => self.table.resize(&semaphore, Ok(config_map)),
                    Err(failure @ (Failure::NotFound | Failure::Refused(_))) => self.table.resize(&semaphore, Err(failure.to_string())),
                    Err(failure) => self.table.cannot_read(&semaphore, failure.trouble(), &failure.to_string()),
                }
            }
            () = sleep_until(self.next_read) => (self.asked, self.next_read) = (BTreeSet::new(), None),
        }
    }
}
