//! Reading, creating and deleting the objects that the engine asks for.

use jiff::Timestamp;
use podreeve_model::status::AccessProblem;
use serde_json::Value;

use super::{Poll, Reconciler, RequestError, RequestKind, json_body};
use crate::workflow::{Answer, ObjectRequest, Verb};

impl Reconciler {
    pub(super) fn send_object_requests(&mut self, round: &mut Poll) {
        let is_open = |(id, _): &(&ObjectRequest, &Value)| {
            matches!(self.answers.get(*id), None | Some(Answer::Waiting(..)))
        };
        for (id, body) in self.object_requests.iter().filter(is_open).chain(self.kept.stale()) {
            // Two requests about one object could overtake each other.
            let busy = self.requests.any_running(
                |kind| matches!(kind, RequestKind::Object(other) if (other.kind, &other.name) == (id.kind, &id.name)),
            );
            if !busy {
                round.wake_at(
                    self.requests
                        .ask(RequestKind::Object(id.clone()), round.now, || json_body(body.clone()))
                        .again(),
                );
            }
        }
    }

    pub(super) fn object_request_done(
        &mut self,
        kind: &RequestKind,
        id: &ObjectRequest,
        result: Result<Value, RequestError>,
        now: Timestamp,
    ) {
        if let (Verb::Apply(_), Ok(object)) = (id.verb, &result) {
            self.kept.wrote(id, object);
        }
        // Whoever changed it may do so again at once, so even a success is followed by a rest.
        if self.kept.wanted.contains_key(id) {
            self.requests.rest(kind, now);
            return drop(result.inspect_err(|failure| tracing::warn!(%failure, "cannot {id} again yet")));
        }
        let ours = |object: &Value| {
            let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            owners.any(|owner| owner["uid"] == *self.subject.uid)
        };
        let answer = match (id.verb, result) {
            (Verb::Read | Verb::Apply(_) | Verb::Merge(_), Ok(object)) => Answer::Found(object),
            (Verb::Create, Ok(object)) if !object["metadata"]["deletionTimestamp"].is_null() => {
                Answer::Waiting(AccessProblem::Unavailable, "an earlier one is still being deleted".into())
            }
            (Verb::Create, Ok(object)) if ours(&object) => Answer::Found(object),
            (Verb::Create, Ok(_)) => Answer::Waiting(
                AccessProblem::Unavailable,
                "one of that name exists, and is not this workflow's".into(),
            ),
            (Verb::Delete, Ok(_)) | (Verb::Read | Verb::Delete, Err(RequestError::NotFound)) => {
                Answer::Absent
            }
            (_, Err(RequestError::Refused(reason))) => Answer::Refused(reason),
            (_, Err(failure)) => Answer::Waiting(failure.trouble(), failure.to_string()),
        };
        if matches!(answer, Answer::Waiting(..)) {
            self.requests.rest(kind, now);
        } else {
            self.requests.refresh(kind);
        }
        // The engine may have stopped asking, and must not find a stale answer when it asks again.
        if self.object_requests.contains_key(id) {
            self.answers.insert(id.clone(), answer);
            self.dirty = true;
        }
    }
}
