//! Which workflows may start: under the limits on parallelism, and where no Argo controller serves them. No I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use podreeve_model::config::Config;
use podreeve_model::status::{StatedWait, Wait};
use serde_json::Value;

use super::watch::{PartialObjectMetadata, WatchEvent};
use crate::managed_fields;

/// On a namespace, it takes the place of `namespaceParallelism`.
pub const LIMIT_LABEL: &str = "workflows.argoproj.io/parallelism-limit";
/// How long one write to a status shows that an Argo controller serves its namespace.
const WRITE_COUNTS_FOR: SignedDuration = SignedDuration::from_mins(1);
/// How many of a namespace's queue are told when another of two limits has become the one that holds them.
/// That can happen at each workflow's end, and each that is told writes its status.
const FRONT: usize = 16;

/// For each namespace in which Argo serves our workflows, what shows that.
pub type ArgoControllers = BTreeMap<String, String>;

/// Higher priority first, and then the older.
type Rank = (Reverse<i64>, String, String);

#[derive(Default)]
pub struct Admission {
    /// By UID.
    admitted: HashMap<String, Admitted>,
    waiting: HashMap<String, Waiting>,
    /// Those that have a workflow which is admitted or queued.
    namespaces: HashMap<String, Namespace>,
    /// The first in the queue of each namespace that has room, with that namespace.
    heads: BTreeMap<Rank, String>,
    /// The namespaces that have changed since the last review, and how many of each queue must be told.
    touched: BTreeMap<String, usize>,
    /// The workflows that have had no reason yet.
    arrived: Vec<String>,
    /// `parallelism` and `namespaceParallelism`, as of the last review.
    settings: [Option<usize>; 2],
    /// The value of each namespace's [`LIMIT_LABEL`].
    limits: HashMap<String, String>,
    /// By namespace, the workflow that Argo last wrote to, and until when that counts.
    argo_writes: BTreeMap<String, (String, Timestamp)>,
    /// As of the last review, with those writes.
    argo_controllers: ArgoControllers,
    #[cfg(test)]
    visits: usize,
}

#[derive(Default)]
struct Namespace {
    admitted: usize,
    queue: BTreeSet<Rank>,
    /// Its entry in `heads`.
    head: Option<Rank>,
}

struct Admitted {
    namespace: String,
    is_running: bool,
}

struct Waiting {
    namespace: String,
    rank: Rank,
    /// A client has set its phase. It is let in only once its reconciler has stored Pending, so that it
    /// goes through the same start as any other.
    is_running: bool,
    /// What its reconciler was last told.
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
            if was_running || !is_running || !managed_fields::client_set_phase(workflow) {
                return;
            }
            self.forget(&uid);
        }
        let before = self.dequeue(&uid);
        if is_running && inherited {
            return self.admit(uid, Admitted { namespace, is_running });
        }
        let rank = (
            Reverse(workflow["spec"]["priority"].as_i64().unwrap_or(0)),
            text("creationTimestamp"),
            uid.clone(),
        );
        if !is_running {
            self.touch(&namespace).queue.insert(rank.clone());
        }
        if before.as_ref().is_none_or(|before| before.is_running != is_running) {
            self.arrived.push(uid.clone());
        }
        let reason = before.and_then(|before| before.reason);
        self.waiting.insert(uid, Waiting { namespace, rank, is_running, reason });
    }

    /// Notes whether an Argo controller has lately written to a workflow.
    pub fn see_writers(&mut self, workflow: &Value, now: Timestamp) {
        let text = |field: &str| workflow["metadata"][field].as_str().unwrap_or_default().to_owned();
        let until = managed_fields::last_write_by_argo(workflow)
            .map(|time| time.clamp(Timestamp::UNIX_EPOCH, now) + WRITE_COUNTS_FOR);
        if let Some(until) = until.filter(|until| *until > now) {
            let (_, latest) = self.argo_writes.entry(text("namespace")).or_insert((text("name"), until));
            *latest = until.max(*latest);
        }
    }

    pub fn see_namespaces(&mut self, change: WatchEvent<PartialObjectMetadata>) {
        let limit = |PartialObjectMetadata { mut metadata }| {
            Some((metadata.name, metadata.labels.remove(LIMIT_LABEL)?))
        };
        match change {
            WatchEvent::Listed(all) => {
                self.limits = all.into_iter().filter_map(limit).collect();
                self.touch_all();
            }
            WatchEvent::Applied(namespace) => {
                self.touched.insert(namespace.metadata.name.clone(), usize::MAX);
                self.limits.extend(limit(namespace));
            }
            WatchEvent::Left(PartialObjectMetadata { metadata }) => {
                self.limits.remove(&metadata.name);
                self.touched.insert(metadata.name, usize::MAX);
            }
        }
    }

    pub fn forget(&mut self, uid: &str) {
        self.dequeue(uid);
        if let Some(Admitted { namespace, .. }) = self.admitted.remove(uid) {
            self.touch(&namespace).admitted -= 1;
        }
    }

    /// Why a workflow must wait, if it must.
    pub fn reason(&self, uid: &str) -> Option<StatedWait> {
        match self.admitted.get(uid) {
            Some(admitted) => self.argo_controller(&admitted.namespace),
            None => self.waiting.get(uid)?.reason.clone(),
        }
    }

    /// When a review is due, though nothing has changed.
    pub fn wake(&self) -> Option<Timestamp> {
        self.argo_writes.values().map(|(_, until)| *until).min()
    }

    /// Lets in those that fit. Returns each workflow whose [`reason`](Self::reason) has changed.
    pub fn review(
        &mut self,
        config: &Config,
        argo_controllers: &ArgoControllers,
        now: Timestamp,
    ) -> Vec<String> {
        self.argo_writes.retain(|_, (_, until)| *until > now);
        let writes = self.argo_writes.iter();
        let writes =
            writes.map(|(namespace, (name, _))| (namespace.clone(), format!("its write to workflow {name}")));
        let before =
            std::mem::replace(&mut self.argo_controllers, writes.chain(argo_controllers.clone()).collect());
        let mut changed = Vec::new();
        if before != self.argo_controllers {
            let affected = self
                .admitted
                .iter()
                .filter(|(_, it)| before.get(&it.namespace) != self.argo_controllers.get(&it.namespace));
            changed.extend(affected.map(|(uid, _)| uid.clone()));
        }
        let settings = [config.parallelism, config.namespace_parallelism];
        if std::mem::replace(&mut self.settings, settings) != settings || before != self.argo_controllers {
            self.touch_all();
        }
        for namespace in self.touched.keys().cloned().collect::<Vec<_>>() {
            self.set_head(&namespace);
        }
        while self.overall_limit().is_none()
            && let Some(((_, _, uid), namespace)) = self.heads.pop_first()
        {
            changed.extend(self.dequeue(&uid).and_then(|it| it.reason).map(|_| uid.clone()));
            self.admit(uid, Admitted { namespace: namespace.clone(), is_running: false });
            self.set_head(&namespace);
        }
        let mut to_tell = std::mem::take(&mut self.arrived);
        for (name, count) in std::mem::take(&mut self.touched) {
            let Some(namespace) = self.namespaces.get(&name) else { continue };
            to_tell.extend(namespace.queue.iter().take(count).map(|(_, _, uid)| uid.clone()));
            if namespace.admitted == 0 && namespace.queue.is_empty() {
                self.namespaces.remove(&name);
            }
        }
        changed.extend(to_tell.into_iter().filter(|uid| self.update_reason(uid)));
        changed
    }

    /// Returns whether it has changed.
    fn update_reason(&mut self, uid: &str) -> bool {
        #[cfg(test)]
        (self.visits += 1);
        let reason = self.waiting.get(uid).and_then(|waiting| match waiting.is_running {
            true => Some(Wait::Unadmitted.into()),
            false => self.obstacle(&waiting.namespace).or_else(|| self.overall_limit()),
        });
        self.waiting.get_mut(uid).is_some_and(|it| std::mem::replace(&mut it.reason, reason) != it.reason)
    }

    fn set_head(&mut self, name: &str) {
        #[cfg(test)]
        (self.visits += 1);
        let has_room = self.obstacle(name).is_none();
        let Some(namespace) = self.namespaces.get_mut(name) else { return };
        if let Some(head) = namespace.head.take() {
            self.heads.remove(&head);
        }
        namespace.head = namespace.queue.first().filter(|_| has_room).cloned();
        self.heads.extend(namespace.head.clone().map(|head| (head, name.to_owned())));
    }

    fn touch(&mut self, namespace: &str) -> &mut Namespace {
        self.touched.entry(namespace.into()).or_insert(FRONT);
        self.namespaces.entry(namespace.into()).or_default()
    }

    fn touch_all(&mut self) {
        self.touched.extend(self.namespaces.keys().map(|name| (name.clone(), usize::MAX)));
    }

    fn dequeue(&mut self, uid: &str) -> Option<Waiting> {
        let waiting = self.waiting.remove(uid)?;
        self.touch(&waiting.namespace).queue.remove(&waiting.rank);
        Some(waiting)
    }

    fn argo_controller(&self, namespace: &str) -> Option<StatedWait> {
        self.argo_controllers
            .get(namespace)
            .map(|sign| Wait::ArgoController.with(format_args!("{sign} shows that")))
    }

    fn overall_limit(&self) -> Option<StatedWait> {
        full(self.settings[0], self.admitted.len()).map(|limit| postponed("parallelism", limit))
    }

    /// What leaves no room for one more workflow of this namespace, even if the controller has some.
    fn obstacle(&self, namespace: &str) -> Option<StatedWait> {
        self.argo_controller(namespace).or_else(|| self.namespace_limit(namespace))
    }

    fn namespace_limit(&self, namespace: &str) -> Option<StatedWait> {
        let here = self.namespaces.get(namespace).map_or(0, |it| it.admitted);
        let Some(value) = self.limits.get(namespace) else {
            return full(self.settings[1], here).map(|limit| postponed("namespaceParallelism", limit));
        };
        let wait = || Wait::NamespaceLimit { value: value.clone() };
        match value.parse() {
            Ok(limit) => full(Some(limit), here).map(|_| wait().into()),
            Err(_) => Some(wait().with("that is not a whole number")),
        }
    }

    fn admit(&mut self, uid: String, admitted: Admitted) {
        self.touch(&admitted.namespace).admitted += 1;
        self.admitted.insert(uid, admitted);
    }
}

/// The limit, if `count` has reached it. As in Argo, 0 is no limit.
fn full(limit: Option<usize>, count: usize) -> Option<usize> {
    limit.filter(|limit| (1..=count).contains(limit))
}

fn postponed(setting: &str, limit: usize) -> StatedWait {
    Wait::Postponed { setting: setting.into(), limit }.into()
}

#[cfg(test)]
mod tests;
