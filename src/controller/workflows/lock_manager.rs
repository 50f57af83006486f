//! The I/O around the lock table: reads semaphores' sizes from ConfigMaps, and decides when to review the table.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use podreeve_engine::locks::Locks;
use podreeve_engine::reconciler::RequestError;
use podreeve_model::status::Lock;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::controller::api::Api;
use crate::controller::timer::sleep_until;
use crate::kubernetes::kinds;

/// How soon a resized semaphore takes effect. ConfigMaps are read only while something waits.
const READ_EVERY: SignedDuration = SignedDuration::from_secs(2);
/// A review visits every lock request, so the time between reviews grows with their number: ten reviews a second at
/// 2,000 requests. That keeps their cost to a small part of a core.
const INTERVAL_PER_REQUEST: SignedDuration = SignedDuration::from_micros(50);
const MAX_UNTHROTTLED_REQUESTS: usize = 200;

pub struct LockManager {
    pub table: Locks,
    api: Api,
    /// No review is made before this. At first it is the time until which the previous leader's writes may still
    /// store a grant.
    not_before: Timestamp,
    /// Whether a review has been postponed until `not_before`.
    is_due: bool,
    reads: JoinSet<(Lock, Result<Value, RequestError>)>,
    reading: BTreeSet<Lock>,
    /// The semaphores that have been asked for since `next_read` was set.
    asked: BTreeSet<Lock>,
    next_read: Option<Timestamp>,
}

impl LockManager {
    pub fn new(api: Api, doubt_until: Timestamp) -> Self {
        let (table, reads, reading, asked) = Default::default();
        Self { table, api, not_before: doubt_until, is_due: true, reads, reading, asked, next_read: None }
    }

    /// Grants what can be granted. Returns the UIDs of the workflows whose grants have changed.
    pub fn review(&mut self, now: Timestamp) -> BTreeSet<String> {
        self.is_due = now < self.not_before;
        if self.is_due {
            return BTreeSet::new();
        }
        if let requests @ MAX_UNTHROTTLED_REQUESTS.. = self.table.claims() {
            self.not_before = now + INTERVAL_PER_REQUEST * i32::try_from(requests).unwrap_or(i32::MAX);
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
                self.reads.spawn(async move {
                    (semaphore, api.of(kinds::CONFIG_MAPS, &namespace).get(&name).await)
                });
            }
        }
        changed
    }

    /// Waits until there is a reason for another review. Safe to cancel.
    pub async fn review_due(&mut self) {
        tokio::select! {
            Some(Ok((semaphore, read))) = self.reads.join_next() => {
                self.reading.remove(&semaphore);
                match &read {
                    Ok(config_map) => self.table.resize(&semaphore, Ok(config_map)),
                    Err(failure @ (RequestError::NotFound | RequestError::Refused(_))) => self.table.resize(&semaphore, Err(failure.to_string())),
                    Err(failure) => self.table.cannot_read(&semaphore, failure.problem(), &failure.to_string()),
                }
            }
            () = sleep_until(self.is_due.then_some(self.not_before)) => {}
            () = sleep_until(self.next_read) => (self.asked, self.next_read) = (BTreeSet::new(), None),
        }
    }
}

#[cfg(test)]
mod tests {
    use podreeve_model::status::{LockRequest, StateAnnotation};

    use super::*;

    #[tokio::test]
    async fn a_long_queue_is_not_reviewed_for_each_arrival_and_each_is_still_answered() {
        const COUNT: usize = 3000;
        let silent = tower::service_fn(|_| {
            std::future::pending::<kube::Result<hyper::Response<kube::client::Body>>>()
        });
        let mut now = Timestamp::UNIX_EPOCH;
        let mut manager = LockManager::new(Api::new(kube::Client::new(silent, "").into()), now);
        let locks = [Lock::Mutex { namespace: "n".into(), name: "m".into() }].into();
        let request = LockRequest { locks, priority: 0, since: None, held: false, turn: 0 };
        let state = StateAnnotation {
            lock_requests: [(String::new(), request)].into(),
            ..StateAnnotation::default()
        };
        let (mut visits, mut answered) = (0, 0);
        for uid in 0..COUNT {
            now += SignedDuration::from_millis(1);
            manager.table.see(&uid.to_string(), &state);
            let changed = manager.review(now).len();
            (visits, answered) = (visits + if changed > 0 { uid + 1 } else { 0 }, answered + changed);
        }
        assert!(visits < 30 * COUNT, "{visits}");
        assert!(manager.is_due);
        manager.review_due().await;
        assert_eq!(answered + manager.review(manager.not_before).len(), COUNT);
    }
}
