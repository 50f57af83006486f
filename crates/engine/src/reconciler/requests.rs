//! Keeps each job to one request at a time, with a rest after each that fails.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::AccessProblem;
use serde_json::Value;

use super::{MAX_REQUESTS, Request, RequestError, RequestKind};

const FIRST_REST: SignedDuration = SignedDuration::from_millis(100);
/// Short enough that a freed quota or a recovered API server is noticed soon.
const MAX_BACKOFF: SignedDuration = SignedDuration::from_secs(5);
/// So that a policy which refuses thousands of pods is asked twenty times a second, and not thousands.
const REST_PER_DENIAL: SignedDuration = SignedDuration::from_millis(50);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Backoff {
    pub failures: u32,
    pub until: Timestamp,
}

impl Backoff {
    pub fn lengthen(&mut self, now: Timestamp) {
        self.until = now + (FIRST_REST * (1 << self.failures.min(8))).min(MAX_BACKOFF);
        self.failures += 1;
    }
}

#[derive(Debug, Default)]
pub(super) struct Requests {
    running: BTreeSet<RequestKind>,
    resting: BTreeMap<RequestKind, Backoff>,
    /// Those about the workflow and its pods whose last answer was a refusal of our access.
    pub denied: BTreeMap<RequestKind, (AccessProblem, String)>,
    pub requests: Vec<Request>,
}

/// What came of asking for a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RequestState {
    Started,
    Running,
    Resting(Timestamp),
}

impl RequestState {
    /// When to ask again, unless a reply comes to prompt that.
    pub fn again(self) -> Option<Timestamp> {
        match self {
            Self::Resting(until) => Some(until),
            Self::Started | Self::Running => None,
        }
    }
}

impl Requests {
    pub fn ask(&mut self, kind: RequestKind, now: Timestamp, body: impl FnOnce() -> Vec<u8>) -> RequestState {
        match self.resting_until(&kind).filter(|until| *until > now) {
            _ if self.running.contains(&kind) => RequestState::Running,
            Some(until) => RequestState::Resting(until),
            None => {
                self.running.insert(kind.clone());
                self.requests.push(Request { kind, body: body() });
                RequestState::Started
            }
        }
    }

    pub fn is_running(&self, kind: &RequestKind) -> bool {
        self.running.contains(kind)
    }

    pub fn any_running(&self, test: impl Fn(&RequestKind) -> bool) -> bool {
        self.running.iter().any(test)
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    /// Whether one more pod may be created or looked for. A slow registry or a long write takes no room.
    pub fn has_room_to_launch(&self) -> bool {
        self.count(|kind| {
            matches!(kind, RequestKind::CreatePod(_) | RequestKind::FindPod(..) | RequestKind::Pod(..))
        }) < MAX_REQUESTS
    }

    /// Whether one more pod may be tended. Creates that hang in a webhook must not hold up a stop.
    pub fn has_room_to_tend(&self) -> bool {
        self.count(|kind| matches!(kind, RequestKind::Pod(..))) < MAX_REQUESTS
    }

    fn count(&self, test: impl Fn(&RequestKind) -> bool) -> usize {
        self.running.iter().filter(|kind| test(kind)).count()
    }

    pub fn resting_until(&self, kind: &RequestKind) -> Option<Timestamp> {
        self.resting.get(kind).map(|rest| rest.until)
    }

    pub fn done(&mut self, kind: &RequestKind, result: &Result<Value, RequestError>) {
        self.running.remove(kind);
        match (kind, result) {
            (
                RequestKind::ReadWorkflow | RequestKind::SaveWorkflow | RequestKind::Pod(..),
                Err(RequestError::Denied(trouble, said)),
            ) => self.denied.insert(kind.clone(), (*trouble, said.clone())),
            _ => self.denied.remove(kind),
        };
    }

    /// Holds a job back, for longer each time.
    pub fn rest(&mut self, kind: &RequestKind, now: Timestamp) {
        let rest = self.resting.entry(kind.clone()).or_default();
        rest.lengthen(now);
        rest.until =
            rest.until.max(now + REST_PER_DENIAL * i32::try_from(self.denied.len()).unwrap_or(i32::MAX));
    }

    pub fn refresh(&mut self, kind: &RequestKind) {
        self.resting.remove(kind);
        self.denied.remove(kind);
    }
}
