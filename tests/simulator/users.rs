//! What people do to a workflow and its pods, and the upsets that have a set time.

use std::sync::Arc;

use jiff::SignedDuration;
use podreeve_engine::edit;
use podreeve_engine::pod::Pod;
use podreeve_engine::reconciler::Event;
use podreeve_model::manifest::WARM_PODS;
use podreeve_model::status::{HOLDS, Workflow, names};
use serde_json::{Value, json};

use crate::checks::{is_within, nodes, text};
use crate::kubelet::index_of;
use crate::weather::{Holding, Upset};
use crate::world::World;

pub const NAMESPACE: &str = "default";
pub const NAME: &str = "w";
pub const UID: &str = "workflow-0";

impl World {
    pub fn submit(&mut self) {
        let mut metadata = json!({"namespace": NAMESPACE, "name": NAME, "uid": UID, "creationTimestamp": self.now_in_seconds()});
        if let Some(Holding { when, until, lifted_at }) = self.weather.holding {
            let until = self.now() + SignedDuration::from_millis(until as i64);
            metadata["annotations"] =
                json!({HOLDS: json!({"holds": [{"when": when, "until": until}]}).to_string()});
            self.at(lifted_at, |world| world.edit(json!({"metadata": {"annotations": {HOLDS: null}}})));
        }
        if self.sample.warm_pods > 0 {
            metadata["annotations"][WARM_PODS] = self.sample.warm_pods.to_string().into();
        }
        let (version, spec) = (podreeve_model::manifest::API_VERSION, &self.sample.spec);
        self.put_workflow(Some(
            json!({"apiVersion": version, "kind": "Workflow", "metadata": metadata, "spec": spec}),
        ));
    }

    fn edit(&mut self, patch: Value) {
        if let Some(mut workflow) = self.api.workflow.as_deref().cloned() {
            json_patch::merge(&mut workflow, &patch);
            self.put_workflow(Some(workflow));
        }
    }

    pub fn upset(&mut self, upset: Upset) {
        let pods: Vec<_> =
            self.api.pods.values().filter(|pod| pod.metadata.labels[names::COMPLETED] != "true").collect();
        let victim = (!pods.is_empty()).then(|| self.dice.pick(&pods).clone());
        self.upset_with(upset, victim);
    }

    /// A pod is being sent a start.
    pub fn upset_start(&mut self, at: usize) {
        let earlier = self.history.starts_sent;
        self.history.starts_sent += 1;
        let due = self.weather.upsets_at_starts.iter().find(|(_, number)| *number == earlier);
        if let Some(&(upset, _)) = due {
            self.after(0..6, move |world| {
                world.upset_with(upset, world.api.pod_by_uid(&world.cluster.sandboxes[at].uid))
            });
        }
    }

    fn upset_with(&mut self, upset: Upset, victim: Option<Arc<Pod>>) {
        self.note("upset", || {
            format!("{upset:?}, with {:?} at hand", victim.as_ref().map(|pod| &pod.metadata.uid))
        });
        self.count("upsets");
        if let (Upset::DeletePod | Upset::ForceDeletePod | Upset::Evict | Upset::Reject, Some(pod)) =
            (upset, &victim)
        {
            self.cluster.sandboxes[index_of(&pod.metadata.uid)].is_upset = true;
        }
        match (upset, victim.map(|pod| (index_of(&pod.metadata.uid), pod))) {
            (Upset::Crash, _) => self.crash(),
            (Upset::Annotate, _) => self.edit(json!({"metadata": {"annotations": {"seen": "yes"}}})),
            (Upset::Suspend, _) => {
                self.edit(json!({"spec": {"suspend": true}}));
                self.after(10..20_000, |world| world.upset(Upset::Resume));
            }
            (Upset::Resume, _) => self.edit(json!({"spec": {"suspend": null}})),
            (Upset::Stop, _) if self.history.is_terminated => {}
            (Upset::Stop, _) => self.edit(json!({"spec": {"shutdown": "Stop"}})),
            (Upset::Terminate, _) => {
                self.edit(json!({"spec": {"shutdown": "Terminate"}}));
                self.check_terminate();
            }
            (Upset::DeleteWorkflow, _)
                if self.api.workflow.as_ref().is_some_and(|it| !it["metadata"]["finalizers"].is_null()) =>
            {
                self.edit(json!({"metadata": {"deletionTimestamp": self.now_in_seconds()}}));
            }
            (Upset::DeleteWorkflow, _) => {
                match self.dice.percent(70) {
                    true => self.put_workflow(None),
                    false => self.edit(json!({"metadata": {"deletionTimestamp": self.now_in_seconds()}})),
                }
                self.collect_garbage();
            }
            (Upset::RivalOverQuota, _) => self.tell(Event::QuotaExceeded),
            (_, None) => {}
            (Upset::Disconnect, Some((at, _))) => (0..self.cluster.sandboxes[at].containers.len())
                .for_each(|index| self.break_connection(at, index)),
            (Upset::Restart, Some((at, _))) => self.restart(at),
            (Upset::DeletePod, Some((_, pod))) => drop(self.delete_pod(&pod.metadata.name, &Value::Null)),
            (Upset::ForceDeletePod, Some((_, pod))) => {
                drop(self.delete_pod(&pod.metadata.name, &json!({"gracePeriodSeconds": 0})));
            }
            (Upset::Evict, Some((at, _))) => self.kill(at, 0, "Evicted"),
            (Upset::Reject, Some((at, _))) => self.reject(at),
            (Upset::NodeHiccup, Some((at, _))) => self.cut_node(at, false),
            (Upset::NodeLoss, Some((at, _))) => self.cut_node(at, true),
        }
    }

    /// As `podreeve restart`.
    fn restart(&mut self, at: usize) {
        let Some(stored) = self.api.workflow.as_deref().filter(|_| !self.api.is_workflow_deleted()) else {
            return;
        };
        let mut workflow = Workflow::decode(stored.clone()).expect("it can be read");
        let sandbox = &self.cluster.sandboxes[at];
        let assigned = workflow
            .state
            .warm_pods
            .get(&sandbox.uid)
            .map(|pod| pod.attempts.keys().cloned().collect::<Vec<_>>());
        let attempt = match assigned.filter(|nodes| !nodes.is_empty()) {
            Some(nodes) => workflow.state.attempt(&self.dice.pick(&nodes)),
            None => sandbox.attempt.clone(),
        };
        if edit::restart(&mut workflow, &attempt).is_ok() {
            self.count("restarts");
            self.history.restarted.insert(attempt);
            self.put_workflow(Some(workflow.to_json().expect("it can be written")));
        }
    }

    /// Plans what people do on seeing what the controller has written.
    pub fn answer_write(&mut self, before: &Value, after: &Value) {
        for (id, node) in nodes(after) {
            if node["message"] == "suspended until resumed" && before["status"]["nodes"][id].is_null() {
                let id = id.clone();
                self.after(10..5000, move |world| world.resume_node(&id));
            }
        }
        if matches!(text(&after["status"]["phase"]), "Failed" | "Error")
            && std::mem::take(&mut self.weather.retries)
        {
            let delay = self.dice.pick(&[1..50, 50..20_000]);
            self.after(delay, Self::retry);
        }
    }

    fn resume_node(&mut self, id: &str) {
        if self
            .api
            .workflow
            .as_ref()
            .is_some_and(|workflow| workflow["status"]["nodes"][id]["phase"] == "Running")
        {
            self.note("user", || format!("resumes {id}"));
            self.edit(json!({"status": {"nodes": {id: {"phase": "Succeeded", "finishedAt": self.now_in_seconds()}}}}));
        }
    }

    /// As `argo retry`: drops what failed and the exit handler, reopens what held them, and deletes
    /// their pods without waiting for those to go.
    fn retry(&mut self) {
        let Some(stored) = self.api.workflow.clone().filter(|_| !self.api.is_workflow_deleted()) else {
            return;
        };
        self.note("user", || "retries the workflow".into());
        self.count("argo retries");
        let mut workflow = Value::clone(&stored);
        let mut dropped = Vec::new();
        for (id, node) in nodes(&stored) {
            let name = text(&node["name"]);
            let around = || nodes(&stored).map(|(_, it)| it).filter(|it| is_within(name, text(&it["name"])));
            let is_hook = is_within(name, "w.onExit") || is_within(name, "w.hooks");
            if !is_hook && around().any(|it| it["phase"] == "Succeeded") {
                continue;
            }
            let holds_others =
                |it: &Value| matches!(text(&it["type"]), "Steps" | "StepGroup" | "DAG" | "TaskGroup");
            if is_hook || !around().all(holds_others) {
                dropped.push(id.as_str());
            } else {
                let reopened = json!({"phase": "Running", "message": null, "finishedAt": null});
                json_patch::merge(&mut workflow["status"]["nodes"][id], &reopened);
            }
        }
        if let Some(Value::Object(kept)) = workflow["status"].get_mut("nodes") {
            kept.retain(|id, _| !dropped.contains(&id.as_str()));
            for (_, field) in kept.values_mut().filter_map(Value::as_object_mut).flatten() {
                if let Value::Array(edges) = field {
                    edges.retain(|edge| !dropped.contains(&text(edge)));
                }
            }
        }
        let status =
            json!({"phase": "", "message": null, "startedAt": self.now_in_seconds(), "finishedAt": null});
        let metadata = json!({"labels": {names::COMPLETED: null}});
        json_patch::merge(
            &mut workflow,
            &json!({"metadata": metadata, "spec": {"shutdown": null}, "status": status}),
        );
        self.history.is_terminated = false;
        self.put_workflow(Some(workflow));
        for pod in self.api.pods.values().cloned().collect::<Vec<_>>() {
            if pod.node_id().is_some_and(|id| dropped.contains(&id)) {
                self.delete_pod(&pod.metadata.name, &Value::Null).expect("the pod is there");
            }
        }
    }
}
