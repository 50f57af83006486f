//! Locks, caches and metrics: the real table of locks, and a rival workflow that wants the same ones.

use podreeve_engine::locks::Locks;
use podreeve_engine::reconciler::Event;
use podreeve_engine::workflow::{Grant, Sample};
use podreeve_model::status::{Lock, LockRequest, StateAnnotation};
use serde_json::{Value, json};

use crate::checks::{Promise, is_within, nodes, text};
use crate::dice::Dice;
use crate::users::{NAMESPACE, UID};
use crate::world::{World, clock_at};

const RIVAL: &str = "rival";
const OF_WORKFLOW: &str = "whole";
const OF_STEPS: &str = "step";
const SEMAPHORE_SIZE: usize = 2;

/// The leader's table, and the version of the workflow that it has seen.
#[derive(Default)]
pub struct Keeper {
    table: Locks,
    version: u64,
}

/// Gives some workflows locks, a cache and a counter. None changes whether they succeed.
pub fn adorn(spec: &mut Value, mut dice: Dice) {
    let (locked, memoized) = (dice.percent(15), dice.percent(8));
    if locked && dice.percent(40) {
        spec["synchronization"] = json!({"mutex": {"name": OF_WORKFLOW}});
    }
    let (shared, counted) = (dice.percent(50), dice.percent(15));
    for template in spec["templates"].as_array_mut().into_iter().flatten() {
        if template["container"].is_null() || template["daemon"] == true {
            continue;
        }
        if locked && template["pendingTimeout"].is_null() {
            template["synchronization"] = match shared {
                true => json!({"semaphores": [{"configMapKeyRef": {"name": OF_STEPS, "key": "size"}}]}),
                false => json!({"mutexes": [{"name": OF_STEPS}]}),
            };
        }
        if counted {
            let labels = json!([{"key": "node", "value": "{{node.name}}"}]);
            let counter =
                json!({"name": "ends", "help": "Ends", "labels": labels, "counter": {"value": "1"}});
            template["metrics"] = json!({"prometheus": [counter]});
        }
        if memoized {
            template["memoize"] = json!({"key": "{{pod.name}}", "cache": {"configMap": {"name": "cache"}}});
        }
    }
}

/// Each lock, with the most holders that it may have.
fn locks() -> [(Lock, usize); 3] {
    let mutex = |name: &str| Lock::Mutex { namespace: NAMESPACE.into(), name: name.into() };
    let semaphore =
        Lock::Semaphore { namespace: NAMESPACE.into(), name: OF_STEPS.into(), key: "size".into() };
    [(mutex(OF_WORKFLOW), 1), (mutex(OF_STEPS), 1), (semaphore, SEMAPHORE_SIZE)]
}

impl World {
    /// From time to time the rival claims every lock, and holds them for a while once it has them.
    pub fn plan_competitor(&mut self) {
        for _ in 0..3 * usize::from(self.sample.spec.to_string().contains("synchronization")) {
            self.after(0..20_000, |world| {
                let (locks, since) = (locks().map(|(lock, _)| lock).into(), Some(world.now_in_seconds()));
                world.competitor.lock_requests.entry(String::new()).or_insert(LockRequest {
                    locks,
                    since,
                    ..LockRequest::default()
                });
                world.review_locks();
            });
        }
    }

    /// What the dispatcher does with a workflow. Its watch is in order, so an early event is not shown.
    pub fn show_locks(&mut self, workflow: Option<&Value>) {
        let keeper = &mut self.leader().locks;
        match workflow.map(|it| (it, text(&it["metadata"]["resourceVersion"]).parse().unwrap_or(0))) {
            Some((workflow, version)) if version >= keeper.version => {
                keeper.version = version;
                keeper.table.see(UID, &StateAnnotation::of(workflow));
            }
            Some(_) => {}
            None => keeper.table.forget(UID),
        }
        self.review_locks();
    }

    fn review_locks(&mut self) {
        let now = self.now();
        let Some(leader) = &mut self.controller.leader else { return };
        if self.competitor.lock_requests.is_empty()
            && !self.sample.spec.to_string().contains("synchronization")
        {
            return;
        }
        if now < leader.doubt_until {
            let time = clock_at(leader.doubt_until);
            return self.at(time, self.in_this_term(Self::review_locks));
        }
        let table = &mut leader.locks.table;
        table.see(RIVAL, &self.competitor);
        for semaphore in table.wanted_semaphores() {
            table.resize(&semaphore, Ok(&json!({"data": {"size": SEMAPHORE_SIZE.to_string()}})));
        }
        table.review();
        let (ours, granted) =
            (table.grants(UID), table.grants(RIVAL).values().any(|grant| *grant == Grant::Granted));
        self.tell(Event::Grants(ours));
        if let Some(claim) = self.competitor.lock_requests.values_mut().find(|claim| granted && !claim.held) {
            claim.held = true;
            self.note("rival", || "holds the locks".into());
            self.count("locks held by a rival");
            if let Some(workflow) = self.api.workflow.clone() {
                self.check_locks(&workflow);
            }
            self.after(1..6000, |world| {
                world.competitor.lock_requests.clear();
                world.review_locks();
            });
        }
    }

    /// No lock has too many holders in what is stored.
    pub fn check_locks(&mut self, workflow: &Value) {
        let own = Some(StateAnnotation::of(workflow))
            .filter(|_| !self.api.is_workflow_deleted())
            .unwrap_or_default();
        let held = || {
            own.lock_requests
                .values()
                .chain(self.competitor.lock_requests.values())
                .filter(|claim| claim.held)
        };
        let holders = |lock: &Lock| held().filter(|claim| claim.locks.contains(lock)).count();
        if let Some((lock, most)) = locks().iter().find(|(lock, most)| holders(lock) > *most) {
            self.breach(Promise::NoLockIsOverdrawn, format!("{lock} has more holders than {most}"));
        }
    }

    /// A crash may lose a count, but no node's end is counted twice in one run of the workflow.
    pub fn check_sample(&mut self, sample: &Sample, runs: u32) {
        self.count("samples");
        let counted = self.history.counted.entry(sample.labels["node"].clone()).or_default();
        *counted += 1;
        if *counted > runs {
            self.breach(Promise::NothingIsCountedTwice, format!("{:?}", sample.labels));
        }
    }

    /// A pod is asked for only under the locks that the reconciler's stored workflow holds for it.
    pub fn check_locked(&mut self, node_name: &str) {
        if !self.sample.spec.to_string().contains("synchronization") {
            return;
        }
        let stored =
            self.leader().reconciler.as_ref().and_then(|reconciler| reconciler.workflow()?.to_json().ok());
        let workflow = stored.unwrap_or_default();
        let claims = StateAnnotation::of(&workflow).lock_requests;
        let holds = |holder: &str| claims.get(holder).is_some_and(|claim| claim.held);
        let is_locked = |node: &Value| {
            let mut templates = workflow["spec"]["templates"].as_array().into_iter().flatten();
            templates.any(|it| it["name"] == node["templateName"] && !it["synchronization"].is_null())
        };
        let own = nodes(&workflow).any(|(_, node)| node["name"] == node_name && is_locked(node));
        let covered =
            nodes(&workflow).any(|(id, node)| is_within(node_name, text(&node["name"])) && holds(id));
        if (own && !covered) || (!workflow["spec"]["synchronization"].is_null() && !holds("")) {
            self.breach(Promise::NoLockIsOverdrawn, format!("{node_name} gets a pod without its lock"));
        }
    }
}
