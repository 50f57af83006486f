//! A local pod's status, kept as a kubelet keeps it, so that it is judged as a cluster's pod is.

use jiff::Timestamp;

use super::kubelet::{ADDRESS, Change, NODE_NAME};
use crate::engine::{Observation, State};
use crate::pod::{self, ContainerState, ContainerStatus, Pod, Reports, Running, Terminated};
use crate::status::Cause;

pub struct PodState {
    pod: Pod,
    reports: Reports,
    refusal: Option<String>,
    /// Whether the run has asked for its end.
    pub stopping: bool,
}

impl PodState {
    /// A pod that has just been given its place.
    pub fn admitted(mut pod: Pod) -> Self {
        pod.spec.node_name = NODE_NAME.into();
        (pod.status.phase, pod.status.pod_ip) = ("Running".into(), ADDRESS.into());
        pod.status.start_time = Some(Timestamp::now());
        Self { pod, reports: Reports::new(), refusal: None, stopping: false }
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Refused(reason) => drop(self.refusal.get_or_insert(reason)),
            Change::Started { container } => {
                let running = Some(Running { started_at: Some(Timestamp::now()) });
                self.set(container, ContainerState { running, ..ContainerState::default() });
            }
            Change::Reported(report) => {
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
            Change::Exited { container, code, message } => {
                let reason = if code == 0 { "Completed" } else { "Error" }.into();
                let terminated = Some(Terminated { exit_code: code, reason, message });
                self.set(container, ContainerState { terminated, ..ContainerState::default() });
            }
            Change::Ended => {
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

    fn set(&mut self, name: String, state: ContainerState) {
        let Pod { spec, status, .. } = &mut self.pod;
        let is_init = spec.init_containers.iter().any(|init| init.name == name);
        let statuses =
            if is_init { &mut status.init_container_statuses } else { &mut status.container_statuses };
        statuses.retain(|status| status.name != name);
        statuses.push(ContainerStatus {
            container_id: name.clone(),
            name,
            state,
            ..ContainerStatus::default()
        });
    }

    pub fn observation(&self) -> Observation {
        let mut observation = pod::observe(&self.pod, (&self.reports).into());
        // Two causes that a pod's status has no words for.
        if let State::Ended(ending) = &mut observation.state {
            if let Some(refusal) = &self.refusal {
                (ending.cause, ending.exit_code) = (Cause::Fault(refusal.clone()), None);
            } else if self.stopping && self.pod.status.container_statuses.is_empty() {
                ending.cause = Cause::Stopped;
            }
        }
        observation
    }
}
