//! Which workflows may start, under the ConfigMap's `parallelism` and `namespaceParallelism`. No I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use crate::config::Config;
use crate::status::{StatedWait, Wait};

/// Higher priority first, and then the older.
type Rank = (Reverse<i64>, String, String);

#[derive(Default)]
pub struct Admission {
    /// The namespace of each workflow that has been let in, by UID.
    admitted: HashMap<String, String>,
    per_namespace: HashMap<String, usize>,
    waiting: BTreeMap<Rank, Waiting>,
    ranks: HashMap<String, Rank>,
}

struct Waiting {
    namespace: String,
    /// What its warden was last told.
    reason: Option<StatedWait>,
}

impl Admission {
    /// Notes an unfinished workflow.
    pub fn see(&mut self, workflow: &Value) {
        let text = |field: &str| workflow["metadata"][field].as_str().unwrap_or_default().to_owned();
        let (uid, namespace) = (text("uid"), text("namespace"));
        if self.admitted.contains_key(&uid) {
            return;
        }
        let reason = self.ranks.remove(&uid).and_then(|rank| self.waiting.remove(&rank)?.reason);
        if !matches!(workflow["status"]["phase"].as_str(), None | Some("" | "Pending")) {
            return self.admit(uid, namespace);
        }
        let rank = (
            Reverse(workflow["spec"]["priority"].as_i64().unwrap_or(0)),
            text("creationTimestamp"),
            uid.clone(),
        );
        self.waiting.insert(rank.clone(), Waiting { namespace, reason });
        self.ranks.insert(uid, rank);
    }

    pub fn forget(&mut self, uid: &str) {
        if let Some(rank) = self.ranks.remove(uid) {
            self.waiting.remove(&rank);
        }
        if let Some(namespace) = self.admitted.remove(uid) {
            self.per_namespace.entry(namespace).and_modify(|count| *count -= 1);
            self.per_namespace.retain(|_, count| *count > 0);
        }
    }

    /// Why a workflow must wait, if it must.
    pub fn reason(&self, uid: &str) -> Option<StatedWait> {
        self.waiting.get(self.ranks.get(uid)?)?.reason.clone()
    }

    /// Lets in those that fit. Returns each workflow whose [`reason`](Self::reason) has changed.
    pub fn review(&mut self, config: &Config) -> Vec<String> {
        let mut changed = Vec::new();
        for (rank, waiting) in std::mem::take(&mut self.waiting) {
            let full = |limit: Option<usize>, count: usize| limit.filter(|limit| (1..=count).contains(limit));
            let here = self.per_namespace.get(&waiting.namespace).copied().unwrap_or(0);
            let limit = full(config.parallelism, self.admitted.len()).map(|limit| ("parallelism", limit));
            let limit = limit
                .or(full(config.namespace_parallelism, here).map(|limit| ("namespaceParallelism", limit)));
            let reason =
                limit.map(|(setting, limit)| Wait::Postponed { setting: setting.into(), limit }.into());
            if reason != waiting.reason {
                changed.push(rank.2.clone());
            }
            if reason.is_some() {
                self.waiting.insert(rank, Waiting { reason, ..waiting });
            } else {
                self.ranks.remove(&rank.2);
                self.admit(rank.2, waiting.namespace);
            }
        }
        changed
    }

    fn admit(&mut self, uid: String, namespace: String) {
        *self.per_namespace.entry(namespace.clone()).or_default() += 1;
        self.admitted.insert(uid, namespace);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_freed_slot_goes_to_the_highest_priority_whose_namespace_has_room() {
        let config = Config { parallelism: Some(2), namespace_parallelism: Some(1), ..Config::default() };
        let mut admission = Admission::default();
        for (uid, namespace, priority, phase) in [
            ("a", "x", 0, "Running"),
            ("b", "y", 0, "Running"),
            ("c", "x", 9, ""),
            ("d", "y", 1, ""),
            ("e", "z", 5, ""),
        ] {
            admission.see(&json!({"metadata": {"uid": uid, "namespace": namespace}, "spec": {"priority": priority}, "status": {"phase": phase}}));
        }
        assert_eq!(admission.review(&config), ["c", "e", "d"]);
        admission.forget("b");
        admission.review(&config);
        assert_eq!(admission.reason("e"), None);
        assert!(admission.reason("c").unwrap().message.ends_with("namespaceParallelism is 1"));
        assert!(admission.reason("d").unwrap().message.ends_with("parallelism is 2"));
    }
}
