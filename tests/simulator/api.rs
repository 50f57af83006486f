//! The API server and its garbage collector: versions, conflicts, finalizers, deletion and quota.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::SignedDuration;
use podreeve_engine::pod::{Container, Pod, WATCH_LABEL};
use podreeve_engine::reconciler::RequestError;
use podreeve_engine::workflow::ObjectKind;
use podreeve_model::status::{AccessProblem, names};
use serde::Deserialize;
use serde_json::Value;

use crate::watch::{Change, Feed};
use crate::world::World;

#[derive(Default)]
pub struct Api {
    version: u64,
    pub workflow: Option<Arc<Value>>,
    /// By name.
    pub pods: BTreeMap<String, Arc<Pod>>,
    /// Whatever object requests have created.
    pub objects: BTreeMap<(ObjectKind, String), Value>,
}

impl Api {
    fn next_version(&mut self) -> String {
        self.version += 1;
        self.version.to_string()
    }

    pub fn pod_by_uid(&self, uid: &str) -> Option<Arc<Pod>> {
        self.pods.values().find(|pod| pod.metadata.uid == uid).cloned()
    }

    pub fn is_workflow_deleted(&self) -> bool {
        self.workflow.as_ref().is_none_or(|workflow| !workflow["metadata"]["deletionTimestamp"].is_null())
    }
}

impl World {
    /// Stores the workflow. With `None`, or once its deletion waits for no finalizer, removes it.
    pub fn put_workflow(&mut self, mut workflow: Option<Value>) {
        let is_held = |workflow: &Value| !workflow["metadata"]["finalizers"].is_null();
        if self.api.is_workflow_deleted() && self.api.workflow.as_deref().is_some_and(is_held) {
            workflow = workflow.filter(is_held);
            workflow.is_none().then(|| self.collect_garbage());
        }
        let workflow = workflow.map(|mut workflow| {
            self.show_garbage(&workflow);
            workflow["metadata"]["resourceVersion"] = self.api.next_version().into();
            Arc::new(workflow)
        });
        let selected = |workflow: &Arc<Value>| workflow["metadata"]["labels"][names::COMPLETED] != "true";
        let before = std::mem::replace(&mut self.api.workflow, workflow.clone());
        match workflow.filter(selected) {
            Some(workflow) => self.publish(Feed::Workflows, Change::Workflow(workflow)),
            None if before.filter(selected).is_some() => self.publish(Feed::Workflows, Change::WorkflowLeft),
            None => {}
        }
    }

    /// An update. It is answered with the metadata alone.
    pub fn replace_workflow(&mut self, next: Value) -> Result<Value, RequestError> {
        let stored = self.api.workflow.clone().ok_or(RequestError::NotFound)?;
        if stored["metadata"]["resourceVersion"] != next["metadata"]["resourceVersion"] {
            return Err(RequestError::Conflict);
        }
        self.check_write(&stored, &next);
        self.answer_write(&stored, &next);
        self.put_workflow(Some(next));
        Ok(serde_json::json!({"metadata": {"resourceVersion": self.api.version.to_string()}}))
    }

    /// Stores a pod, and removes it if that was all that its deletion waited for.
    pub fn put_pod(&mut self, mut pod: Pod) -> Arc<Pod> {
        pod.metadata.resource_version = self.api.next_version();
        let pod = Arc::new(pod);
        let (name, uid) = (pod.metadata.name.clone(), pod.metadata.uid.clone());
        let gone =
            pod.metadata.deletion_grace_period_seconds == Some(0) && pod.metadata.finalizers.is_empty();
        let before = if gone { self.api.pods.remove(&name) } else { self.api.pods.insert(name, pod.clone()) };
        let selected = |pod: &Pod| pod.metadata.labels.contains_key(WATCH_LABEL);
        if !gone && selected(&pod) {
            self.publish(Feed::Pods, Change::Pod(pod.clone()));
        } else if before.is_some_and(|before| selected(&before)) {
            self.publish(Feed::Pods, Change::PodLeft(uid.clone()));
        }
        if gone {
            self.note("api", || format!("{uid} is gone"));
        }
        self.tell_kubelet(uid);
        pod
    }

    pub fn create_pod(&mut self, manifest: &Value) -> Result<Arc<Pod>, RequestError> {
        let mut pod = Pod::deserialize(manifest).expect("the controller sends a pod");
        let used = self.api.pods.values().filter(|pod| !pod.is_terminal()).count();
        let quota = self.weather.quota.filter(|_| self.is_stormy() || self.weather.keeps_quota);
        if quota.is_some_and(|quota| used >= quota) {
            self.count("quota refusals");
            return Err(RequestError::Denied(AccessProblem::Quota, "exceeded quota: pods".into()));
        }
        if self.api.pods.contains_key(&pod.metadata.name) {
            self.history.needless_creates +=
                u32::from(pod.attempt_info().is_some_and(|it| it.warm.is_empty()));
            return Err(RequestError::AlreadyExists);
        }
        pod.metadata.uid = format!("pod-{}", self.cluster.sandboxes.len());
        pod.status.phase = "Pending".into();
        if self.weather.injects_sidecar {
            pod.spec.containers.push(Container { name: "mesh".into(), ..Container::default() });
        }
        self.note("api", || {
            let name = pod.metadata.annotations.get(names::NODE_NAME).unwrap_or(&pod.metadata.name);
            let info = pod.attempt_info().unwrap_or_default();
            let kind = match (info.warm.is_empty(), info.fallback.as_str()) {
                (false, _) => ", and warm".into(),
                (true, "") => String::new(),
                (true, fallback) => format!(", and ordinary because {fallback}"),
            };
            format!("{} is {name}{kind}", pod.metadata.uid)
        });
        self.add_sandbox(&pod, manifest);
        self.check_create(&pod);
        if self.api.is_workflow_deleted() {
            self.collect_garbage();
        }
        Ok(self.put_pod(pod))
    }

    /// A strategic merge patch, as far as the controller's need one.
    pub fn patch_pod(&mut self, name: &str, mut patch: Value) -> Result<Arc<Pod>, RequestError> {
        let stored = self.api.pods.get(name).ok_or(RequestError::NotFound)?.clone();
        if patch["metadata"]["uid"].as_str().is_some_and(|uid| uid != stored.metadata.uid) {
            return Err(RequestError::Refused("metadata.uid: field is immutable".into()));
        }
        let metadata = patch["metadata"].as_object_mut();
        let removed = metadata.and_then(|metadata| metadata.remove("$deleteFromPrimitiveList/finalizers"));
        let removed = removed.as_ref().and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let mut object = serde_json::json!(*stored);
        json_patch::merge(&mut object, &patch);
        let mut pod = Pod::deserialize(object).expect("a patch leaves a pod");
        pod.metadata.finalizers.retain(|finalizer| removed.iter().all(|removed| removed != finalizer));
        Ok(if pod == *stored { stored } else { self.put_pod(pod) })
    }

    /// `options` are Kubernetes' `DeleteOptions`.
    pub fn delete_pod(&mut self, name: &str, options: &Value) -> Result<Arc<Pod>, RequestError> {
        let stored = self.api.pods.get(name).ok_or(RequestError::NotFound)?.clone();
        let differs =
            |field: &str, own: &str| options["preconditions"][field].as_str().is_some_and(|it| it != own);
        if differs("uid", &stored.metadata.uid)
            || differs("resourceVersion", &stored.metadata.resource_version)
        {
            return Err(RequestError::Conflict);
        }
        let grace = match stored.spec.node_name.is_empty() || stored.is_terminal() {
            true => 0,
            false => options["gracePeriodSeconds"].as_i64().unwrap_or(stored.grace_seconds()),
        };
        let earlier = stored.metadata.deletion_grace_period_seconds;
        if earlier.is_some_and(|earlier| earlier <= grace) {
            return Ok(stored);
        }
        // A shorter grace period counts from the first request.
        let from = stored.metadata.deletion_timestamp.unwrap_or(self.now_in_seconds());
        let mut pod = Pod::clone(&stored);
        pod.metadata.deletion_timestamp =
            Some(from + SignedDuration::from_secs(grace - earlier.unwrap_or(0)));
        pod.metadata.deletion_grace_period_seconds = Some(grace);
        Ok(self.put_pod(pod))
    }

    /// Deletes, in a while, what the deleted workflow owned.
    pub fn collect_garbage(&mut self) {
        self.after(10..4000, |world| {
            world.api.objects.clear();
            for name in world.api.pods.keys().cloned().collect::<Vec<_>>() {
                world.delete_pod(&name, &Value::Null).expect("the pod is there");
            }
        });
    }
}
