//! Which workflows may start: under the limits on parallelism, and where no Argo controller serves them. No I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::managers;
use super::rival::Rivals;
use super::watch::{Change, Stub};
use crate::config::Config;
use crate::status::{StatedWait, Wait};

/// On a namespace, it takes the place of `namespaceParallelism`.
pub const LIMIT_LABEL: &str = "workflows.argoproj.io/parallelism-limit";
/// How long one write to a status shows that an Argo controller serves its namespace.
const WRITE_COUNTS_FOR: SignedDuration = SignedDuration::from_mins(1);

/// Higher priority first, and then the older.
type Rank = (Reverse<i64>, String, String);

#[derive(Default)]
pub struct Admission {
    /// By UID.
    admitted: HashMap<String, Admitted>,
    per_namespace: HashMap<String, usize>,
    waiting: BTreeMap<Rank, Waiting>,
    ranks: HashMap<String, Rank>,
    /// The value of each namespace's [`LIMIT_LABEL`].
    limits: HashMap<String, String>,
    /// By namespace, the workflow that Argo last wrote to, and until when that counts.
    argo_writes: BTreeMap<String, (String, Timestamp)>,
    /// As of the last review, with those writes.
    rivals: Rivals,
}

struct Admitted {
    namespace: String,
    is_running: bool,
}

struct Waiting {
    namespace: String,
    /// A client has set its phase. It is let in only once its warden has stored Pending, so that it
    /// goes through the same start as any other.
    is_running: bool,
    /// What its warden was last told.
    reason: Option<StatedWait>,
}

impl Admission {
    /// Notes an unfinished workflow. One that is `inherited` was let in by an earlier leader, if it is Running.
    pub fn see(&mut self, workflow: &Value, inherited: bool) {
        let text = |field: &str| workflow["metadata"][field].as_str().unwrap_or_default().to_owned();
        let (uid, namespace) = (text("uid"), text("namespace"));
        let is_running = match workflow["status"]["phase"].as_str() {
            Some("Succeeded" | "Failed" | "Error") => return self.forget(&uid),
            phase => phase == Some("Running"),
        };
        if let Some(admitted) = self.admitted.get_mut(&uid) {
            let was_running = std::mem::replace(&mut admitted.is_running, is_running);
            if was_running || !is_running || !managers::client_set_phase(workflow) {
                return;
            }
            self.forget(&uid);
        }
        let reason = self.ranks.remove(&uid).and_then(|rank| self.waiting.remove(&rank)?.reason);
        if is_running && inherited {
            return self.admit(uid, Admitted { namespace, is_running });
        }
        let rank = (
            Reverse(workflow["spec"]["priority"].as_i64().unwrap_or(0)),
            text("creationTimestamp"),
            uid.clone(),
        );
        self.waiting.insert(rank.clone(), Waiting { namespace, is_running, reason });
        self.ranks.insert(uid, rank);
    }

    /// Notes whether an Argo controller has lately written to a workflow.
    pub fn see_writers(&mut self, workflow: &Value, now: Timestamp) {
        let text = |field: &str| workflow["metadata"][field].as_str().unwrap_or_default().to_owned();
        let until = managers::last_write_by_argo(workflow)
            .map(|time| time.clamp(Timestamp::UNIX_EPOCH, now) + WRITE_COUNTS_FOR);
        if let Some(until) = until.filter(|until| *until > now) {
            let (_, latest) = self.argo_writes.entry(text("namespace")).or_insert((text("name"), until));
            *latest = until.max(*latest);
        }
    }

    pub fn see_namespaces(&mut self, change: Change<Stub>) {
        let namespaces = match change {
            Change::Listed(all) => {
                self.limits.clear();
                all
            }
            Change::Applied(namespace) => vec![namespace],
            Change::Left(namespace) => return drop(self.limits.remove(&namespace.metadata.name)),
        };
        let limit = |Stub { mut metadata }| Some((metadata.name, metadata.labels.remove(LIMIT_LABEL)?));
        self.limits.extend(namespaces.into_iter().filter_map(limit));
    }

    pub fn forget(&mut self, uid: &str) {
        if let Some(rank) = self.ranks.remove(uid) {
            self.waiting.remove(&rank);
        }
        if let Some(Admitted { namespace, .. }) = self.admitted.remove(uid) {
            self.per_namespace.entry(namespace).and_modify(|count| *count -= 1);
            self.per_namespace.retain(|_, count| *count > 0);
        }
    }

    /// Why a workflow must wait, if it must.
    pub fn reason(&self, uid: &str) -> Option<StatedWait> {
        match self.admitted.get(uid) {
            Some(admitted) => self.rival(&admitted.namespace),
            None => self.waiting.get(self.ranks.get(uid)?)?.reason.clone(),
        }
    }

    /// When a review is due, though nothing has changed.
    pub fn wake(&self) -> Option<Timestamp> {
        self.argo_writes.values().map(|(_, until)| *until).min()
    }

    /// Lets in those that fit. Returns each workflow whose [`reason`](Self::reason) has changed.
    pub fn review(&mut self, config: &Config, rivals: &Rivals, now: Timestamp) -> Vec<String> {
        self.argo_writes.retain(|_, (_, until)| *until > now);
        let writes = self.argo_writes.iter();
        let writes =
            writes.map(|(namespace, (name, _))| (namespace.clone(), format!("its write to workflow {name}")));
        let before = std::mem::replace(&mut self.rivals, writes.chain(rivals.clone()).collect());
        let mut changed = Vec::new();
        if before != self.rivals {
            let affected = self
                .admitted
                .iter()
                .filter(|(_, it)| before.get(&it.namespace) != self.rivals.get(&it.namespace));
            changed.extend(affected.map(|(uid, _)| uid.clone()));
        }
        for (rank, waiting) in std::mem::take(&mut self.waiting) {
            let reason = match waiting.is_running {
                true => Some(Wait::Unadmitted.into()),
                false => self.rival(&waiting.namespace).or_else(|| self.limit(config, &waiting.namespace)),
            };
            if reason != waiting.reason {
                changed.push(rank.2.clone());
            }
            if reason.is_some() {
                self.waiting.insert(rank, Waiting { reason, ..waiting });
            } else {
                self.ranks.remove(&rank.2);
                self.admit(rank.2, Admitted { namespace: waiting.namespace, is_running: false });
            }
        }
        changed
    }

    fn rival(&self, namespace: &str) -> Option<StatedWait> {
        self.rivals.get(namespace).map(|sign| Wait::ArgoController.with(format_args!("{sign} shows that")))
    }

    /// The limit that leaves no room for one more workflow of this namespace. As in Argo, 0 is no limit.
    fn limit(&self, config: &Config, namespace: &str) -> Option<StatedWait> {
        let full = |limit: Option<usize>, count: usize| limit.filter(|limit| (1..=count).contains(limit));
        let postponed = |setting: &str, limit| Wait::Postponed { setting: setting.into(), limit }.into();
        if let Some(limit) = full(config.parallelism, self.admitted.len()) {
            return Some(postponed("parallelism", limit));
        }
        let here = self.per_namespace.get(namespace).copied().unwrap_or(0);
        let Some(value) = self.limits.get(namespace) else {
            return full(config.namespace_parallelism, here)
                .map(|limit| postponed("namespaceParallelism", limit));
        };
        let wait = || Wait::NamespaceLimit { value: value.clone() };
        match value.parse() {
            Ok(limit) => full(Some(limit), here).map(|_| wait().into()),
            Err(_) => Some(wait().with("that is not a whole number")),
        }
    }

    fn admit(&mut self, uid: String, admitted: Admitted) {
        *self.per_namespace.entry(admitted.namespace.clone()).or_default() += 1;
        self.admitted.insert(uid, admitted);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn written_by(manager: &str, phase: &str) -> Value {
        let label = crate::status::names::PHASE;
        let fields = json!({"f:status": {}, "f:metadata": {"f:labels": {format!("f:{label}"): {}}}});
        let entry = json!({"manager": manager, "time": NOW, "fieldsV1": fields});
        let metadata =
            json!({"uid": "a", "namespace": "x", "labels": {label: phase}, "managedFields": [entry]});
        json!({"metadata": metadata, "status": {"phase": phase}})
    }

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
            admission.see(&json!({"metadata": {"uid": uid, "namespace": namespace}, "spec": {"priority": priority}, "status": {"phase": phase}}), true);
        }
        assert_eq!(admission.review(&config, &Rivals::new(), NOW), ["c", "e", "d"]);
        admission.forget("b");
        admission.review(&config, &Rivals::new(), NOW);
        assert_eq!(admission.reason("e"), None);
        assert!(admission.reason("c").unwrap().message.ends_with("namespaceParallelism is 1"));
        assert!(admission.reason("d").unwrap().message.ends_with("parallelism is 2"));
    }

    #[test]
    fn a_phase_that_a_client_has_set_must_be_taken_back_even_where_there_is_room() {
        let mut admission = Admission::default();
        for (manager, phase, expected) in [
            ("podreeve", "Running", Some(Wait::Unadmitted)),
            ("podreeve", "Pending", None),
            ("kubectl", "Running", Some(Wait::Unadmitted)),
            ("podreeve", "Pending", None),
            ("podreeve", "Running", None),
        ] {
            admission.see(&written_by(manager, phase), false);
            admission.review(&Config::default(), &Rivals::new(), NOW);
            assert_eq!(admission.reason("a").map(|it| it.wait), expected, "{phase} by {manager}");
        }
    }

    #[test]
    fn a_write_by_argo_counts_for_a_minute() {
        let mut admission = Admission::default();
        admission.see(&written_by("podreeve", "Running"), true);
        admission.see_writers(&written_by(managers::ARGO_CONTROLLER, "Pending"), NOW);
        assert_eq!(admission.wake(), Some(NOW + WRITE_COUNTS_FOR));
        for (now, expected) in [(NOW, Some(Wait::ArgoController)), (NOW + WRITE_COUNTS_FOR, None)] {
            assert_eq!(admission.review(&Config::default(), &Rivals::new(), now), ["a"]);
            assert_eq!(admission.reason("a").map(|it| it.wait), expected);
        }
    }
}
