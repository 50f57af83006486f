//! The requests under way: at most one of each kind, with a backoff after each that fails.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use podreeve_model::config::{Config, MAX_POD_REQUESTS_IN_FLIGHT};
use podreeve_model::status::AccessProblem;
use serde_json::Value;

use super::{PodRef, PodVerb, Request, RequestError, RequestKind};
use crate::pod::Pod;

const MIN_BACKOFF: SignedDuration = SignedDuration::from_millis(100);
/// Short enough that a freed quota or a recovered API server is noticed soon.
const MAX_BACKOFF: SignedDuration = SignedDuration::from_secs(5);
/// So that a policy which refuses thousands of pods is asked twenty times a second, and not thousands.
const BACKOFF_PER_DENIAL: SignedDuration = SignedDuration::from_millis(50);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Backoff {
    failures: u32,
    pub until: Timestamp,
}

impl Backoff {
    pub fn lengthen(&mut self, now: Timestamp) {
        self.until = now + (MIN_BACKOFF * (1 << self.failures.min(8))).min(MAX_BACKOFF);
        self.failures += 1;
    }
}

#[derive(Debug, Default)]
pub(super) struct Requests {
    running: BTreeSet<RequestKind>,
    backoffs: BTreeMap<RequestKind, Backoff>,
    /// The requests about the workflow and its pods whose last answer was a refusal of our access.
    pub denied: BTreeMap<RequestKind, (AccessProblem, String)>,
    unsent: Vec<Request>,
    /// `maxPodRequestsInFlight`, as of the last poll.
    max_pod_requests: usize,
}

/// What came of [`Requests::send`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RequestState {
    Started,
    Running,
    BackingOff(Timestamp),
}

impl RequestState {
    /// When to try again. `None` if a reply will come.
    pub fn retry_at(self) -> Option<Timestamp> {
        match self {
            Self::BackingOff(until) => Some(until),
            Self::Started | Self::Running => None,
        }
    }
}

impl Requests {
    pub fn configure(&mut self, config: &Config) {
        self.max_pod_requests = config.max_pod_requests_in_flight.unwrap_or(MAX_POD_REQUESTS_IN_FLIGHT);
    }

    /// Starts a request, unless one of that kind is under way or backing off.
    pub fn send(
        &mut self,
        kind: RequestKind,
        now: Timestamp,
        body: impl FnOnce() -> Vec<u8>,
    ) -> RequestState {
        match self.backoff_until(&kind).filter(|until| *until > now) {
            _ if self.running.contains(&kind) => RequestState::Running,
            Some(until) => RequestState::BackingOff(until),
            None => {
                self.running.insert(kind.clone());
                self.unsent.push(Request { kind, body: body() });
                RequestState::Started
            }
        }
    }

    /// As [`Self::send`]. Returns when to try again.
    pub fn send_json(&mut self, kind: RequestKind, now: Timestamp, body: &Value) -> Option<Timestamp> {
        self.send(kind, now, || body.to_string().into_bytes()).retry_at()
    }

    pub fn read_pod(&mut self, pod: &Pod, now: Timestamp) -> Option<Timestamp> {
        self.send(RequestKind::Pod(PodRef::of(pod), PodVerb::Read), now, Vec::new).retry_at()
    }

    /// The UID keeps the patch from landing on a later pod of the same name.
    pub fn patch_pod(&mut self, pod: &Pod, mut patch: Value, now: Timestamp) -> Option<Timestamp> {
        patch["metadata"]["uid"] = pod.metadata.uid.clone().into();
        self.send_json(RequestKind::Pod(PodRef::of(pod), PodVerb::Patch), now, &patch)
    }

    /// The UID is a precondition here, for the same reason.
    pub fn delete_pod(&mut self, pod: &Pod, mut options: Value, now: Timestamp) -> Option<Timestamp> {
        options["preconditions"]["uid"] = pod.metadata.uid.clone().into();
        self.send_json(RequestKind::Pod(PodRef::of(pod), PodVerb::Delete), now, &options)
    }

    pub fn take_unsent(&mut self) -> Vec<Request> {
        std::mem::take(&mut self.unsent)
    }

    pub fn is_running(&self, kind: &RequestKind) -> bool {
        self.running.contains(kind)
    }

    pub fn count_running(&self, test: impl Fn(&RequestKind) -> bool) -> usize {
        self.running.iter().filter(|kind| test(kind)).count()
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    /// Whether one more pod may be created or looked for. A slow registry or a long status write does not count.
    pub fn has_room_to_launch(&self) -> bool {
        self.count_running(|kind| {
            matches!(kind, RequestKind::CreatePod(_) | RequestKind::FindPod(..) | RequestKind::Pod(..))
        }) < self.max_pod_requests
    }

    /// Whether one more pod may be read, patched or deleted. Creates that hang in a webhook must not hold up a stop.
    pub fn has_room_to_sync(&self) -> bool {
        self.count_running(|kind| matches!(kind, RequestKind::Pod(..))) < self.max_pod_requests
    }

    pub fn done(&mut self, kind: &RequestKind, result: &Result<Value, RequestError>) {
        self.running.remove(kind);
        match (kind, result) {
            (
                RequestKind::ReadWorkflow | RequestKind::SaveWorkflow | RequestKind::Pod(..),
                Err(RequestError::Denied(problem, said)),
            ) => self.denied.insert(kind.clone(), (*problem, said.clone())),
            _ => self.denied.remove(kind),
        };
    }

    pub fn backoff_until(&self, kind: &RequestKind) -> Option<Timestamp> {
        self.backoffs.get(kind).map(|backoff| backoff.until)
    }

    /// Holds the next request of this kind back, for longer each time.
    pub fn back_off(&mut self, kind: &RequestKind, now: Timestamp) {
        let backoff = self.backoffs.entry(kind.clone()).or_default();
        backoff.lengthen(now);
        let denials = i32::try_from(self.denied.len()).unwrap_or(i32::MAX);
        backoff.until = backoff.until.max(now + BACKOFF_PER_DENIAL * denials);
    }

    /// Forgets the earlier failures of this kind.
    pub fn reset(&mut self, kind: &RequestKind) {
        self.backoffs.remove(kind);
        self.denied.remove(kind);
    }
}
