//! A local pod's status, kept as a kubelet keeps it, so that it is judged as a cluster's pod is.

use std::collections::BTreeMap;

use jiff::Timestamp;
use podreeve_engine::pod::{self, ContainerState, ContainerStatus, Pod, Reports, Running, Terminated};
use podreeve_engine::workflow::{Observation, State};
use podreeve_model::status::{Cause, Outcome};
use serde_json::{Value, json};

use super::kubelet::{ADDRESS, NODE_NAME, PodChange};

const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

/// What precedes the shim's process id in a running container's `containerID`.
const SHIM: &str = "shim://";

/// Looks into a container of a run that is under way, given its pod as the history has it.
pub fn inspect(pod: &Pod, container: &str) -> Option<podreeve_protocol::Inspection> {
    let shim = pod.container(container)?.container_id.strip_prefix(SHIM)?.parse().ok();
    podreeve_init::inspect_child(shim.filter(|id| *id > 0)?)
}

pub struct PodState {
    pod: Pod,
    reports: Reports,
    refusal: Option<String>,
    /// For the history: each container's image.
    images: BTreeMap<String, Value>,
    /// Whether the run has asked for its end.
    pub stopping: bool,
}

impl PodState {
    /// A pod that has just been admitted to run.
    pub fn admitted(mut pod: Pod, manifest: &Value) -> Self {
        pod.spec.node_name = NODE_NAME.into();
        (pod.status.phase, pod.status.pod_ip) = ("Running".into(), ADDRESS.into());
        pod.status.start_time = Some(Timestamp::now());
        let containers =
            CONTAINER_LISTS.iter().filter_map(|list| manifest["spec"][list].as_array()).flatten();
        let images =
            containers.filter_map(|it| Some((it["name"].as_str()?.into(), it["image"].clone()))).collect();
        Self { pod, reports: Reports::new(), refusal: None, images, stopping: false }
    }

    pub fn apply(&mut self, change: PodChange) {
        match change {
            PodChange::Refused(reason) => drop(self.refusal.get_or_insert(reason)),
            PodChange::Started { container, shim } => {
                let running = Some(Running { started_at: Some(Timestamp::now()) });
                self.set(
                    container,
                    format!("{SHIM}{shim}"),
                    ContainerState { running, ..ContainerState::default() },
                );
            }
            PodChange::Reported(report) => {
                // Any process of the pod can write to its socket, so what is kept is bounded.
                let spec = &self.pod.spec;
                if spec
                    .init_containers
                    .iter()
                    .chain(&spec.containers)
                    .any(|known| known.name == report.container)
                {
                    self.reports.insert(report.container.clone(), *report);
                }
            }
            PodChange::Exited { container, code, message } => {
                let reason = if code == 0 { "Completed" } else { "Error" }.into();
                let started_at =
                    self.pod.container(&container).and_then(|it| it.state.running.as_ref()?.started_at);
                let finished_at = Some(Timestamp::now());
                let terminated =
                    Some(Terminated { exit_code: code, reason, message, started_at, finished_at });
                self.set(
                    container.clone(),
                    container,
                    ContainerState { terminated, ..ContainerState::default() },
                );
            }
            PodChange::Ended => {
                let succeeded = |container: &pod::Container| {
                    self.pod
                        .container(&container.name)
                        .and_then(|it| it.terminated())
                        .is_some_and(|end| end.exit_code == 0)
                };
                let phase =
                    if self.pod.spec.containers.iter().all(succeeded) { "Succeeded" } else { "Failed" };
                self.pod.status.phase = phase.into();
            }
        }
    }

    fn set(&mut self, name: String, container_id: String, state: ContainerState) {
        let Pod { spec, status, .. } = &mut self.pod;
        let is_init = spec.init_containers.iter().any(|init| init.name == name);
        let statuses =
            if is_init { &mut status.init_container_statuses } else { &mut status.container_statuses };
        statuses.retain(|status| status.name != name);
        statuses.push(ContainerStatus { container_id, name, state, ..ContainerStatus::default() });
    }

    /// The pod as an API server would show it, but without commands and variables.
    pub fn to_json(&self) -> Value {
        let (mut pod, admitted) = (json!(self.pod), self.pod.status.start_time);
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        (pod["metadata"]["creationTimestamp"], pod["metadata"]["finalizers"]) = (json!(admitted), json!([]));
        pod["metadata"]["uid"] = self.pod.metadata.name.clone().into();
        pod["status"]["conditions"] =
            json!([{"type": "PodScheduled", "status": "True", "lastTransitionTime": admitted}]);
        if let Some(refusal) = &self.refusal {
            pod["status"]["message"] = refusal.as_str().into();
        }
        for (name, container) in named(&mut pod["spec"], CONTAINER_LISTS) {
            container["image"] = json!(self.images.get(&name));
        }
        for (_, status) in named(&mut pod["status"], ["initContainerStatuses", "containerStatuses"]) {
            // Our own view leaves a 0 out, and Kubernetes does not.
            if let Some(Value::Object(ending)) = status.pointer_mut("/state/terminated") {
                ending.entry("exitCode").or_insert(0.into());
            }
        }
        pod
    }

    pub fn observation(&self) -> Observation {
        let mut observation = pod::observe(&self.pod, (&self.reports).into());
        // A pod's status cannot show that the pod was refused, or was stopped before any container started.
        if let State::Ended(ending) = &mut observation.state {
            if let Some(refusal) = &self.refusal {
                (ending.outcome, ending.exit_code) = (Outcome::error(refusal), None);
            } else if self.stopping && self.pod.status.container_statuses.is_empty() {
                ending.outcome = Cause::Stopped.into();
            }
        }
        observation
    }
}

/// The items of two of an object's lists, each with its name.
fn named<'a>(object: &'a mut Value, lists: [&str; 2]) -> impl Iterator<Item = (String, &'a mut Value)> {
    let fields = object.as_object_mut().into_iter().flatten();
    let chosen = fields.filter(move |(field, _)| lists.contains(&field.as_str()));
    let items = chosen.filter_map(|(_, list)| list.as_array_mut()).flatten();
    items.map(|item| (item["name"].as_str().unwrap_or_default().to_owned(), item))
}
