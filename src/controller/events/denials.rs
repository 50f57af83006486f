//! Events for the writes that the cluster refuses. A status that cannot be written cannot say so itself.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use podreeve_engine::reconciler::{Denial, WorkflowRef};
use podreeve_model::manifest::API_VERSION;
use podreeve_model::status::names::WRITE_REFUSED;
use serde_json::{Value, json};

use super::event::{EventBudget, about};

/// A cluster keeps an Event for an hour, and may have refused the last one too.
const REPEAT_AFTER: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub struct Denials {
    /// When each was last told of, by its object's UID and version. `why` goes by the version.
    told: BTreeMap<(String, String), Timestamp>,
    event_budget: EventBudget,
}

impl Denials {
    pub fn events(&mut self, subject: &WorkflowRef, denials: &[Denial], now: Timestamp) -> Vec<Value> {
        self.told.retain(|_, told| now < *told + REPEAT_AFTER);
        let mut events = Vec::new();
        for denial in denials {
            let (api_version, kind, name, uid) = match &denial.pod {
                Some(pod) => ("v1", "Pod", &pod.name, &pod.uid),
                None => (API_VERSION, "Workflow", &subject.name, &subject.uid),
            };
            let key = (uid.clone(), denial.resource_version.clone());
            if !self.told.contains_key(&key) && (denial.pod.is_none() || self.event_budget.take(now)) {
                self.told.insert(key, now);
                let object = json!({
                    "apiVersion": api_version, "kind": kind, "namespace": subject.namespace, "name": name,
                    "uid": uid, "resourceVersion": denial.resource_version,
                });
                events.push(about(object, WRITE_REFUSED, true, &denial.message, now));
            }
        }
        events
    }
}
