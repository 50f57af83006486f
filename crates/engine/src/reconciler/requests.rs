//! Keeps each job to one request at a time, with a rest after each that fails.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::Trouble;
use serde_json::Value;

use super::{Failure, Job, MOST_REQUESTS, Request};

const FIRST_REST: SignedDuration = SignedDuration::from_millis(100);
/// Short enough that a freed quota or a recovered API server is noticed soon.
const LONGEST_REST: SignedDuration = SignedDuration::from_secs(5);
/// So that a policy which refuses thousands of pods is asked twenty times a second, and not thousands.
const REST_PER_DENIAL: SignedDuration = SignedDuration::from_millis(50);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rest {
    pub failures: u32,
    pub until: Timestamp,
}

impl Rest {
    pub fn lengthen(&mut self, now: Timestamp) {
        self.until = now + (FIRST_REST * (1 << self.failures.min(8))).min(LONGEST_REST);
        self.failures += 1;
    }
}

#[derive(Debug, Default)]
pub(super) struct Jobs {
    running: BTreeSet<Job>,
    resting: BTreeMap<Job, Rest>,
    /// Those about the workflow and its pods whose last answer was a refusal of our access.
    pub denied: BTreeMap<Job, (Trouble, String)>,
    pub requests: Vec<Request>,
}

/// What came of asking for a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Asked {
    Started,
    Running,
    Resting(Timestamp),
}

impl Asked {
    /// When to ask again, unless a reply comes to prompt that.
    pub fn again(self) -> Option<Timestamp> {
        match self {
            Self::Resting(until) => Some(until),
            Self::Started | Self::Running => None,
        }
    }
}

impl Jobs {
    pub fn ask(&mut self, job: Job, now: Timestamp, body: impl FnOnce() -> Vec<u8>) -> Asked {
        match self.resting_until(&job).filter(|until| *until > now) {
            _ if self.running.contains(&job) => Asked::Running,
            Some(until) => Asked::Resting(until),
            None => {
                self.running.insert(job.clone());
                self.requests.push(Request { job, body: body() });
                Asked::Started
            }
        }
    }

    pub fn is_running(&self, job: &Job) -> bool {
        self.running.contains(job)
    }

    pub fn any_running(&self, test: impl Fn(&Job) -> bool) -> bool {
        self.running.iter().any(test)
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    /// Whether one more pod may be created or looked for. A slow registry or a long write takes no room.
    pub fn has_room_to_launch(&self) -> bool {
        self.count(|job| matches!(job, Job::CreatePod(_) | Job::FindPod(..) | Job::Pod(..))) < MOST_REQUESTS
    }

    /// Whether one more pod may be tended. Creates that hang in a webhook must not hold up a stop.
    pub fn has_room_to_tend(&self) -> bool {
        self.count(|job| matches!(job, Job::Pod(..))) < MOST_REQUESTS
    }

    fn count(&self, test: impl Fn(&Job) -> bool) -> usize {
        self.running.iter().filter(|job| test(job)).count()
    }

    pub fn resting_until(&self, job: &Job) -> Option<Timestamp> {
        self.resting.get(job).map(|rest| rest.until)
    }

    pub fn done(&mut self, job: &Job, result: &Result<Value, Failure>) {
        self.running.remove(job);
        match (job, result) {
            (Job::ReadWorkflow | Job::SaveWorkflow | Job::Pod(..), Err(Failure::Denied(trouble, said))) => {
                self.denied.insert(job.clone(), (*trouble, said.clone()))
            }
            _ => self.denied.remove(job),
        };
    }

    /// Holds a job back, for longer each time.
    pub fn rest(&mut self, job: &Job, now: Timestamp) {
        let rest = self.resting.entry(job.clone()).or_default();
        rest.lengthen(now);
        rest.until =
            rest.until.max(now + REST_PER_DENIAL * i32::try_from(self.denied.len()).unwrap_or(i32::MAX));
    }

    pub fn refresh(&mut self, job: &Job) {
        self.resting.remove(job);
        self.denied.remove(job);
    }
}
