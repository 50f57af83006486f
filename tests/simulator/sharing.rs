//! Locks and caches: the real table of locks, and a rival workflow that wants the same mutexes.

use podreeve::controller::warden::Event;
use podreeve::engine::Grant;
use podreeve::locks::Locks;
use podreeve::status::{Claim, Ledger, Lock};
use serde_json::{Value, json};

use crate::checks::{Promise, is_within, nodes, text};
use crate::dice::Dice;
use crate::users::{NAMESPACE, UID};
use crate::world::{World, clock_at};

const RIVAL: &str = "rival";
const OF_WORKFLOW: &str = "whole";
const OF_STEPS: &str = "step";

/// The leader's table, and the version of the workflow that it has seen.
#[derive(Default)]
pub struct Keeper {
    table: Locks,
    version: u64,
}

/// Gives some workflows locks and a cache. Neither changes whether they succeed.
pub fn adorn(spec: &mut Value, mut dice: Dice) {
    let (locked, memoized) = (dice.percent(15), dice.percent(8));
    if locked && dice.percent(40) {
        spec["synchronization"] = json!({"mutex": {"name": OF_WORKFLOW}});
    }
    for template in spec["templates"].as_array_mut().into_iter().flatten() {
        if template["container"].is_null() || template["daemon"] == true {
            continue;
        }
        if locked && template["pendingTimeout"].is_null() {
            template["synchronization"] = json!({"mutexes": [{"name": OF_STEPS}]});
        }
        if memoized {
            template["memoize"] = json!({"key": "{{pod.name}}", "cache": {"configMap": {"name": "cache"}}});
        }
    }
}

fn mutex(name: &str) -> Lock {
    Lock::Mutex { namespace: NAMESPACE.into(), name: name.into() }
}

impl World {
    /// From time to time the rival claims both mutexes, and holds them for a while once it has them.
    pub fn plan_rival(&mut self) {
        for _ in 0..3 * usize::from(self.sample.spec.to_string().contains("synchronization")) {
            self.after(0..20_000, |world| {
                let (locks, since) = ([OF_WORKFLOW, OF_STEPS].map(mutex).into(), Some(world.stamp()));
                world.rival.claims.entry(String::new()).or_insert(Claim { locks, since, ..Claim::default() });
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
                keeper.table.see(UID, &Ledger::of(workflow));
            }
            Some(_) => {}
            None => keeper.table.forget(UID),
        }
        self.review_locks();
    }

    fn review_locks(&mut self) {
        let now = self.now();
        let Some(leader) = &mut self.controller.leader else { return };
        if self.rival.claims.is_empty() && !self.sample.spec.to_string().contains("synchronization") {
            return;
        }
        if now < leader.doubt_until {
            let time = clock_at(leader.doubt_until);
            return self.at(time, self.in_this_term(Self::review_locks));
        }
        let table = &mut leader.locks.table;
        table.see(RIVAL, &self.rival);
        table.review();
        let (ours, granted) =
            (table.grants(UID), table.grants(RIVAL).values().any(|grant| *grant == Grant::Granted));
        self.tell(Event::Grants(ours));
        if let Some(claim) = self.rival.claims.values_mut().find(|claim| granted && !claim.held) {
            claim.held = true;
            self.note("rival", || "holds the mutexes".into());
            self.count("locks held by a rival");
            if let Some(workflow) = self.api.workflow.clone() {
                self.check_locks(&workflow);
            }
            self.after(1..6000, |world| {
                world.rival.claims.clear();
                world.review_locks();
            });
        }
    }

    /// No mutex has two holders in what is stored.
    pub fn check_locks(&mut self, workflow: &Value) {
        let own = Some(Ledger::of(workflow)).filter(|_| !self.api.is_workflow_deleted()).unwrap_or_default();
        let held = || own.claims.values().chain(self.rival.claims.values()).filter(|claim| claim.held);
        let holders = |name: &&str| held().filter(|claim| claim.locks.contains(&mutex(name))).count();
        if let Some(name) = [OF_WORKFLOW, OF_STEPS].iter().find(|name| holders(name) > 1) {
            self.breach(Promise::ALockHasOneHolder, format!("the mutex {name} is held twice"));
        }
    }

    /// A pod is asked for only under the locks that the warden's stored workflow holds for it.
    pub fn check_locked(&mut self, node_name: &str) {
        if !self.sample.spec.to_string().contains("synchronization") {
            return;
        }
        let stored = self.leader().warden.as_ref().and_then(|warden| warden.workflow()?.to_json().ok());
        let workflow = stored.unwrap_or_default();
        let claims = Ledger::of(&workflow).claims;
        let holds = |holder: &str| claims.get(holder).is_some_and(|claim| claim.held);
        let is_locked = |node: &Value| {
            let mut templates = workflow["spec"]["templates"].as_array().into_iter().flatten();
            templates.any(|it| it["name"] == node["templateName"] && !it["synchronization"].is_null())
        };
        let own = nodes(&workflow).any(|(_, node)| node["name"] == node_name && is_locked(node));
        let covered =
            nodes(&workflow).any(|(id, node)| is_within(node_name, text(&node["name"])) && holds(id));
        if (own && !covered) || (!workflow["spec"]["synchronization"].is_null() && !holds("")) {
            self.breach(Promise::ALockHasOneHolder, format!("{node_name} gets a pod without its lock"));
        }
    }
}
