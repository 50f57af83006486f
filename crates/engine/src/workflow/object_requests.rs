//! Asking the driver for a request about some other object. A later pass finds the answer in its world.

use podreeve_model::status::Wait;
use serde_json::Value;

use super::{Answer, ObjectKind, ObjectRequest, Pass, Verb, WaitOrError};

impl<'a> Pass<'a> {
    /// The object that an object request gives, or `None` if there is none. The object request is asked for until then.
    pub(super) fn object_request(
        &mut self,
        verb: Verb,
        kind: ObjectKind,
        name: &str,
        body: Value,
    ) -> Result<Option<&'a Value>, WaitOrError> {
        self.ask(ObjectRequest { verb, kind, name: name.to_owned() }, body)
    }

    pub(super) fn ask(&mut self, id: ObjectRequest, body: Value) -> Result<Option<&'a Value>, WaitOrError> {
        let action = id.to_string();
        let reason = match self.world.answers.get(&id) {
            Some(Answer::Found(object)) => return Ok(Some(object)),
            Some(Answer::Absent) => return Ok(None),
            Some(Answer::Refused(reason)) => {
                return Err(WaitOrError::Fault(format!("cannot {action}: {reason}")));
            }
            Some(Answer::Waiting(trouble, said)) => {
                Wait::ErrandFailed { action, trouble: *trouble }.with(said)
            }
            None => Wait::Errand { action }.into(),
        };
        if !self.plan.object_requests.contains_key(&id) {
            self.budget.prepare(id.name.len() + super::budget::size_in_memory(&body));
        }
        self.plan.object_requests.insert(id, body);
        Err(WaitOrError::Wait(reason))
    }

    /// Asks for several object requests side by side.
    pub(super) fn all_object_requests(
        &mut self,
        object_requests: impl Iterator<Item = (Verb, ObjectKind, String, Value)>,
    ) -> Result<(), WaitOrError> {
        let snags: Vec<_> = object_requests
            .filter_map(|(verb, kind, name, body)| self.object_request(verb, kind, &name, body).err())
            .collect();
        snags.into_iter().min_by_key(|snag| matches!(snag, WaitOrError::Wait(_))).map_or(Ok(()), Err)
    }
}
