//! Answers the engine's object requests, locks and caches at once, in place of a cluster's namespace.

use std::collections::BTreeMap;

use jiff::Timestamp;
use podreeve_engine::locks::Locks;
use podreeve_engine::workflow::{self, ObjectRequest, Observation, Plan, Verb, World};
use podreeve_model::config::Config;
use podreeve_model::status::{AttemptId, Workflow};

use super::objects::{Caches, Objects};

/// A run shares its locks and its caches with no other.
pub struct Namespace<'a> {
    config: &'a Config,
    objects: &'a Objects,
    locks: Locks,
    caches: Caches,
    engine: workflow::Cache,
}

impl<'a> Namespace<'a> {
    pub fn new(config: &'a Config, objects: &'a Objects) -> Self {
        Self {
            config,
            objects,
            locks: Locks::default(),
            caches: Caches::default(),
            engine: workflow::Cache::default(),
        }
    }

    /// As [`workflow::advance`], but the plan that is returned has no object requests. Each call is for the same workflow.
    pub fn advance(
        &mut self,
        workflow: &mut Workflow,
        attempts: &BTreeMap<AttemptId, Observation>,
        now: Timestamp,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Plan {
        let (objects, mut answers) = (self.objects, BTreeMap::new());
        loop {
            let world = World {
                now,
                config: self.config,
                attempts,
                answers: &answers,
                grants: &self.locks.grants(""),
                queued: None,
                has_services: false,
            };
            let plan = workflow::advance_cached(workflow, &world, &mut self.engine, is_interrupted);
            self.locks.see("", &workflow.state);
            for semaphore in self.locks.wanted_semaphores() {
                self.locks.resize(&semaphore, objects.semaphore(&semaphore));
            }
            if self.locks.review().is_empty() && plan.object_requests.is_empty() {
                return plan;
            }
            let writes = plan.object_requests.keys().any(|request| matches!(request.verb, Verb::Merge(_)));
            for (object_request, object) in plan.object_requests {
                let answer = self
                    .caches
                    .answer(&object_request, &object)
                    .unwrap_or_else(|| objects.answer(&object_request, &object));
                answers.insert(object_request, answer);
            }
            // What has been written must be read afresh.
            if writes {
                answers.retain(|object_request: &ObjectRequest, _| object_request.verb != Verb::Read);
            }
        }
    }
}
