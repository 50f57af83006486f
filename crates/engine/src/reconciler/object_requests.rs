//! Reads, creates and deletes the objects that the engine asks for, and restores those that someone changes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use podreeve_model::json::is_owned_by;
use podreeve_model::status::{AccessProblem, names};
use serde_json::Value;

use super::context::{Context, Poll};
use super::requests::Requests;
use super::store::{version, version_of};
use super::{RequestError, RequestKind};
use crate::workflow::{Answer, ObjectKind, ObjectRequest, Verb};

type ObjectKey = (ObjectKind, String);

#[derive(Default)]
pub(super) struct ObjectRequests {
    /// What the engine waits for, each with its body.
    wanted: BTreeMap<ObjectRequest, Value>,
    answers: BTreeMap<ObjectRequest, Answer>,
    /// The requests that have been done, and are done again whenever their object is changed or deleted.
    maintained: BTreeMap<ObjectRequest, Value>,
    /// The version that our last write left. A new reconciler knows of none, and so writes each object once.
    written: BTreeMap<ObjectKey, u128>,
    /// The newest version that the watch has shown.
    seen: BTreeMap<ObjectKey, u128>,
}

impl ObjectRequests {
    pub fn answers(&self) -> &BTreeMap<ObjectRequest, Answer> {
        &self.answers
    }

    pub fn want(
        &mut self,
        wanted: BTreeMap<ObjectRequest, Value>,
        maintained: BTreeMap<ObjectRequest, Value>,
    ) {
        if wanted.is_empty() {
            self.answers.clear();
        }
        (self.wanted, self.maintained) = (wanted, maintained);
    }

    /// Answers are kept while any request is pending. That is too long for a `memoize` cache, once this workflow
    /// or the last holder of a lock may have written to it.
    pub fn forget_caches(&mut self) {
        self.answers.retain(|request, answer| match (request.verb, request.kind, answer) {
            (Verb::Read, ObjectKind::ConfigMap, Answer::Absent) => false,
            (Verb::Read, ObjectKind::ConfigMap, Answer::Found(object)) => {
                object["metadata"]["labels"][names::CONFIG_MAP_TYPE] != "Cache"
            }
            _ => true,
        });
    }

    pub fn cancel(&mut self) {
        self.wanted.clear();
        self.maintained.clear();
    }

    pub fn changed(&mut self, kind: ObjectKind, name: String, resource_version: &str) {
        let seen = self.seen.entry((kind, name)).or_default();
        *seen = version(resource_version).max(*seen);
    }

    /// The watch has started over and may have missed a change, so each maintained object is written again.
    pub fn relisted(&mut self) {
        self.written.clear();
    }

    pub fn send(&self, requests: &mut Requests, poll: &mut Poll) {
        let unanswered = self
            .wanted
            .iter()
            .filter(|(it, _)| matches!(self.answers.get(it), None | Some(Answer::Waiting(..))));
        let stale = self.maintained.iter().filter(|(it, _)| {
            let key = (it.kind, it.name.clone());
            self.written.get(&key).is_none_or(|written| Some(written) < self.seen.get(&key))
        });
        for (request, body) in unanswered.chain(stale) {
            // Two requests about one object could overtake each other.
            let is_same = |other: &ObjectRequest| (other.kind, &other.name) == (request.kind, &request.name);
            if requests.count_running(|kind| matches!(kind, RequestKind::Object(other) if is_same(other)))
                == 0
            {
                poll.wake_at(requests.send_json(RequestKind::Object(request.clone()), poll.now, body));
            }
        }
    }

    pub fn replied(
        &mut self,
        context: &mut Context,
        request: &ObjectRequest,
        result: Result<Value, RequestError>,
        now: Timestamp,
    ) {
        let kind = &RequestKind::Object(request.clone());
        if let (Verb::Apply(_), Ok(object)) = (request.verb, &result) {
            self.written.insert((request.kind, request.name.clone()), version_of(object));
        }
        if let (Verb::Merge(_), Ok(_)) = (request.verb, &result) {
            self.forget_caches();
        }
        // Whoever changed the object may do so again at once, so even a success is followed by a backoff.
        if self.maintained.contains_key(request) {
            context.requests.back_off(kind, now);
            return drop(
                result.inspect_err(|failure| tracing::warn!(%failure, "cannot {request} again yet")),
            );
        }
        let answer = answer(request.verb, result, &context.workflow_ref.uid);
        match answer {
            Answer::Waiting(..) => context.requests.back_off(kind, now),
            _ => context.requests.reset(kind),
        }
        // The engine may have stopped asking, and must not find a stale answer when it asks again.
        if self.wanted.contains_key(request) {
            self.answers.insert(request.clone(), answer);
            context.dirty = true;
        }
    }
}

fn answer(verb: Verb, result: Result<Value, RequestError>, workflow_uid: &str) -> Answer {
    match (verb, result) {
        (Verb::Read | Verb::Apply(_) | Verb::Merge(_), Ok(object)) => Answer::Found(object),
        (Verb::Create, Ok(object)) if !object["metadata"]["deletionTimestamp"].is_null() => {
            Answer::Waiting(AccessProblem::Unavailable, "an earlier one is still being deleted".into())
        }
        (Verb::Create, Ok(object)) if is_owned_by(&object, workflow_uid) => Answer::Found(object),
        (Verb::Create, Ok(_)) => Answer::Waiting(
            AccessProblem::Unavailable,
            "one of that name exists, and is not this workflow's".into(),
        ),
        (Verb::Delete, Ok(_)) | (Verb::Read | Verb::Delete, Err(RequestError::NotFound)) => Answer::Absent,
        (_, Err(RequestError::Refused(reason))) => Answer::Refused(reason),
        (_, Err(failure)) => Answer::Waiting(failure.problem(), failure.to_string()),
    }
}
