//! Times the hand-off: a record arrives, a write stores it, and the pods that this write allows are created.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use podreeve_engine::reconciler::{Event, RequestKind};
use podreeve_model::status::AttemptId;

/// Each field is when a record arrived, and the record moves from one to the next.
#[derive(Default)]
pub(super) struct HandOff {
    heard: Option<Timestamp>,
    saving: Option<Timestamp>,
    saved: Option<Timestamp>,
    creating: BTreeMap<AttemptId, Timestamp>,
}

impl HandOff {
    /// Returns the time taken, if this event ends a hand-off.
    pub fn handle(&mut self, event: &Event, now: Timestamp) -> Option<SignedDuration> {
        match event {
            Event::Report { report, .. } if report.record.is_some() => self.heard = Some(now),
            Event::Done(RequestKind::SaveWorkflow, Ok(_)) => self.saved = self.saving.take(),
            Event::Done(RequestKind::SaveWorkflow, Err(_)) => self.heard = self.saving.take().or(self.heard),
            Event::Done(RequestKind::CreatePod(attempt), result) => {
                let heard = self.creating.remove(attempt).filter(|_| result.is_ok());
                return heard.map(|heard| now.duration_since(heard));
            }
            _ => {}
        }
        None
    }

    /// Call it with all that one poll has asked for. A pod that is asked for later has waited for
    /// something else too, and is not timed.
    pub fn asked<'a>(&mut self, requests: impl Iterator<Item = &'a RequestKind>) {
        let saved = self.saved.take();
        for kind in requests {
            match kind {
                RequestKind::SaveWorkflow => self.saving = self.heard.take(),
                RequestKind::CreatePod(attempt) => {
                    self.creating.extend(saved.map(|heard| (attempt.clone(), heard)))
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use podreeve_engine::reconciler::RequestError;
    use podreeve_protocol::Report;
    use serde_json::{Value, json};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn saving_a_record() -> HandOff {
        let report: Report =
            serde_json::from_value(json!({"record": {"cause": "exited", "finishedAt": 0}})).unwrap();
        let mut hand_off = HandOff::default();
        hand_off.handle(&Event::Report { pod_uid: "uid".into(), report: report.into() }, at(1));
        hand_off.asked([&RequestKind::SaveWorkflow].into_iter());
        hand_off
    }

    fn create(hand_off: &mut HandOff, second: i64) -> Option<i64> {
        let kind = RequestKind::CreatePod(AttemptId { node: "next".into(), epoch: 0, replacement: 0 });
        hand_off.asked([&kind].into_iter());
        hand_off.handle(&Event::Done(kind, Ok(Value::Null)), at(second)).map(|took| took.as_secs())
    }

    #[test]
    fn it_runs_from_the_record_to_the_pod_through_a_write_that_failed() {
        let mut hand_off = saving_a_record();
        hand_off.handle(&Event::Done(RequestKind::SaveWorkflow, Err(RequestError::Conflict)), at(2));
        hand_off.asked([&RequestKind::SaveWorkflow].into_iter());
        hand_off.handle(&Event::Done(RequestKind::SaveWorkflow, Ok(Value::Null)), at(3));
        assert_eq!(create(&mut hand_off, 5), Some(4));
    }

    #[test]
    fn a_pod_that_follows_a_suspension_is_not_timed() {
        let mut hand_off = saving_a_record();
        hand_off.handle(&Event::Done(RequestKind::SaveWorkflow, Ok(Value::Null)), at(2));
        hand_off.asked([].into_iter());
        assert_eq!(create(&mut hand_off, 3600), None);
    }
}
