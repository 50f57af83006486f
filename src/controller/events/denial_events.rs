//! Events for the writes that the cluster denies. If the status cannot be written, only an Event can tell the user.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use podreeve_engine::reconciler::{Denial, WorkflowRef};
use podreeve_model::manifest::API_VERSION;
use podreeve_model::status::names::WRITE_REFUSED;
use serde_json::{Value, json};

use super::transition_events::{EventBudget, event_about};

/// Events are repeated, since a cluster deletes them after an hour, and may have denied the last one too.
const REPEAT_AFTER: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub struct DenialEvents {
    /// When each denial's Event was last sent, by its object's UID and resource version. `why` shows an Event only
    /// while its version is the current one.
    last_sent: BTreeMap<(String, String), Timestamp>,
    event_budget: EventBudget,
}

impl DenialEvents {
    pub fn events(&mut self, subject: &WorkflowRef, denials: &[Denial], now: Timestamp) -> Vec<Value> {
        self.last_sent.retain(|_, last_sent| now < *last_sent + REPEAT_AFTER);
        let mut events = Vec::new();
        for denial in denials {
            let (api_version, kind, name, uid) = match &denial.pod {
                Some(pod) => ("v1", "Pod", &pod.name, &pod.uid),
                None => (API_VERSION, "Workflow", &subject.name, &subject.uid),
            };
            let key = (uid.clone(), denial.resource_version.clone());
            if !self.last_sent.contains_key(&key) && (denial.pod.is_none() || self.event_budget.take(now)) {
                self.last_sent.insert(key, now);
                let object = json!({
                    "apiVersion": api_version, "kind": kind, "namespace": subject.namespace, "name": name,
                    "uid": uid, "resourceVersion": denial.resource_version,
                });
                events.push(event_about(object, WRITE_REFUSED, true, &denial.message, now));
            }
        }
        events
    }
}
