//! Asking the driver for a request about some other object. A later pass finds the answer in its world.

use podreeve_model::status::Wait;
use serde_json::Value;

use super::{Answer, ErrandId, ObjectKind, Pass, Snag, Verb};

impl<'a> Pass<'a> {
    /// The object that an errand gives, or `None` if there is none. The errand is asked for until then.
    pub(super) fn errand(
        &mut self,
        verb: Verb,
        kind: ObjectKind,
        name: &str,
        body: Value,
    ) -> Result<Option<&'a Value>, Snag> {
        self.ask(ErrandId { verb, kind, name: name.to_owned() }, body)
    }

    pub(super) fn ask(&mut self, id: ErrandId, body: Value) -> Result<Option<&'a Value>, Snag> {
        let action = id.to_string();
        let reason = match self.world.answers.get(&id) {
            Some(Answer::Found(object)) => return Ok(Some(object)),
            Some(Answer::Absent) => return Ok(None),
            Some(Answer::Refused(reason)) => return Err(Snag::Fault(format!("cannot {action}: {reason}"))),
            Some(Answer::Waiting(trouble, said)) => {
                Wait::ErrandFailed { action, trouble: *trouble }.with(said)
            }
            None => Wait::Errand { action }.into(),
        };
        if !self.plan.errands.contains_key(&id) {
            self.budget.prepare(id.name.len() + super::budget::size_in_memory(&body));
        }
        self.plan.errands.insert(id, body);
        Err(Snag::Wait(reason))
    }

    /// Asks for several errands side by side.
    pub(super) fn all_errands(
        &mut self,
        errands: impl Iterator<Item = (Verb, ObjectKind, String, Value)>,
    ) -> Result<(), Snag> {
        let snags: Vec<_> = errands
            .filter_map(|(verb, kind, name, body)| self.errand(verb, kind, &name, body).err())
            .collect();
        snags.into_iter().min_by_key(|snag| matches!(snag, Snag::Wait(_))).map_or(Ok(()), Err)
    }
}
