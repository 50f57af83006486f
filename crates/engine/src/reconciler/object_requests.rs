//! Reading, creating and deleting the objects that the engine asks for.

use jiff::Timestamp;
use podreeve_model::status::Trouble;
use serde_json::Value;

use super::{Failure, Job, Round, Warden, json_body};
use crate::workflow::{Answer, ErrandId, Verb};

impl Warden {
    pub(super) fn run_errands(&mut self, round: &mut Round) {
        let is_open =
            |(id, _): &(&ErrandId, &Value)| matches!(self.answers.get(*id), None | Some(Answer::Waiting(..)));
        for (id, body) in self.errands.iter().filter(is_open).chain(self.kept.stale()) {
            // Two requests about one object could overtake each other.
            let busy = self.jobs.any_running(
                |job| matches!(job, Job::Errand(other) if (other.kind, &other.name) == (id.kind, &id.name)),
            );
            if !busy {
                round.wake_at(
                    self.jobs.ask(Job::Errand(id.clone()), round.now, || json_body(body.clone())).again(),
                );
            }
        }
    }

    pub(super) fn errand_done(
        &mut self,
        job: &Job,
        id: &ErrandId,
        result: Result<Value, Failure>,
        now: Timestamp,
    ) {
        if let (Verb::Apply(_), Ok(object)) = (id.verb, &result) {
            self.kept.wrote(id, object);
        }
        // Whoever changed it may do so again at once, so even a success is followed by a rest.
        if self.kept.wanted.contains_key(id) {
            self.jobs.rest(job, now);
            return drop(result.inspect_err(|failure| tracing::warn!(%failure, "cannot {id} again yet")));
        }
        let ours = |object: &Value| {
            let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            owners.any(|owner| owner["uid"] == *self.subject.uid)
        };
        let answer = match (id.verb, result) {
            (Verb::Read | Verb::Apply(_) | Verb::Merge(_), Ok(object)) => Answer::Found(object),
            (Verb::Create, Ok(object)) if !object["metadata"]["deletionTimestamp"].is_null() => {
                Answer::Waiting(Trouble::Unavailable, "an earlier one is still being deleted".into())
            }
            (Verb::Create, Ok(object)) if ours(&object) => Answer::Found(object),
            (Verb::Create, Ok(_)) => Answer::Waiting(
                Trouble::Unavailable,
                "one of that name exists, and is not this workflow's".into(),
            ),
            (Verb::Delete, Ok(_)) | (Verb::Read | Verb::Delete, Err(Failure::NotFound)) => Answer::Absent,
            (_, Err(Failure::Refused(reason))) => Answer::Refused(reason),
            (_, Err(failure)) => Answer::Waiting(failure.trouble(), failure.to_string()),
        };
        if matches!(answer, Answer::Waiting(..)) {
            self.jobs.rest(job, now);
        } else {
            self.jobs.refresh(job);
        }
        // The engine may have stopped asking, and must not find a stale answer when it asks again.
        if self.errands.contains_key(id) {
            self.answers.insert(id.clone(), answer);
            self.dirty = true;
        }
    }
}
