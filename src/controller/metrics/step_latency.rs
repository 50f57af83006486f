//! Measures `hand_off_seconds`: the time from the arrival of a step's record, through the write that stores it, to
//! the creation of the pods that follow.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use podreeve_engine::reconciler::{Event, RequestKind};
use podreeve_model::status::AttemptId;

/// Each field holds the time at which a record arrived. That time moves down the fields as the record is processed.
#[derive(Default)]
pub(super) struct StepLatency {
    received: Option<Timestamp>,
    saving: Option<Timestamp>,
    saved: Option<Timestamp>,
    creating: BTreeMap<AttemptId, Timestamp>,
}

impl StepLatency {
    /// Returns the latency, if this event is the creation of a pod that is being timed.
    pub fn handle(&mut self, event: &Event, now: Timestamp) -> Option<SignedDuration> {
        match event {
            Event::Report { report, .. } if report.record.is_some() => self.received = Some(now),
            Event::Done(RequestKind::SaveWorkflow, Ok(_)) => self.saved = self.saving.take(),
            Event::Done(RequestKind::SaveWorkflow, Err(_)) => {
                self.received = self.saving.take().or(self.received)
            }
            Event::Done(RequestKind::CreatePod(attempt), result) => {
                let received = self.creating.remove(attempt).filter(|_| result.is_ok());
                return received.map(|received| now.duration_since(received));
            }
            _ => {}
        }
        None
    }

    /// Takes all the requests of one poll. A pod that is requested in a later poll than the one after the write has
    /// waited for something else too, and is not timed.
    pub fn record_requests<'a>(&mut self, requests: impl Iterator<Item = &'a RequestKind>) {
        let saved = self.saved.take();
        for kind in requests {
            match kind {
                RequestKind::SaveWorkflow => self.saving = self.received.take(),
                RequestKind::CreatePod(attempt) => {
                    self.creating.extend(saved.map(|received| (attempt.clone(), received)))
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

    fn saving_a_record() -> StepLatency {
        let report: Report =
            serde_json::from_value(json!({"record": {"cause": "exited", "finishedAt": 0}})).unwrap();
        let mut step_latency = StepLatency::default();
        step_latency.handle(&Event::Report { pod_uid: "uid".into(), report: report.into() }, at(1));
        step_latency.record_requests([&RequestKind::SaveWorkflow].into_iter());
        step_latency
    }

    fn create(step_latency: &mut StepLatency, second: i64) -> Option<i64> {
        let kind = RequestKind::CreatePod(AttemptId { node: "next".into(), epoch: 0, replacement: 0 });
        step_latency.record_requests([&kind].into_iter());
        step_latency.handle(&Event::Done(kind, Ok(Value::Null)), at(second)).map(|took| took.as_secs())
    }

    #[test]
    fn it_runs_from_the_record_to_the_pod_through_a_write_that_failed() {
        let mut step_latency = saving_a_record();
        step_latency.handle(&Event::Done(RequestKind::SaveWorkflow, Err(RequestError::Conflict)), at(2));
        step_latency.record_requests([&RequestKind::SaveWorkflow].into_iter());
        step_latency.handle(&Event::Done(RequestKind::SaveWorkflow, Ok(Value::Null)), at(3));
        assert_eq!(create(&mut step_latency, 5), Some(4));
    }

    #[test]
    fn a_pod_that_follows_a_suspension_is_not_timed() {
        let mut step_latency = saving_a_record();
        step_latency.handle(&Event::Done(RequestKind::SaveWorkflow, Ok(Value::Null)), at(2));
        step_latency.record_requests([].into_iter());
        assert_eq!(create(&mut step_latency, 3600), None);
    }
}
