//! The scheduler, the nodes and their kubelets.
//!
//! A [`Sandbox`] is what really runs. The API server learns of it only when the kubelet next writes.

use std::collections::BTreeSet;
use std::sync::Arc;

use podreeve_engine::pod::{
    AttemptInfo, ContainerStatus, MAIN, Pod, PodCondition, Running, Terminated, Waiting,
};
use podreeve_engine::reconciler::{Event, NodeHealth};
use podreeve_model::status::{AttemptId, names};
use serde_json::{Value, json};

use crate::executor::{Container, Life};
use crate::weather::Fault;
use crate::workflows::{MISSING_IMAGE, UNSCHEDULABLE_IMAGE};
use crate::world::{World, clock_at};

const NODES: usize = 3;
const REJECTED: &str = "NodeAffinity";

#[derive(Default)]
pub struct Cluster {
    /// One for each pod that there has ever been. Its index is in the pod's UID.
    pub sandboxes: Vec<Sandbox>,
    nodes: [Link; NODES],
}

/// Whether a node can reach the rest. Its containers run on either way.
#[derive(Clone, Copy, Default, PartialEq)]
enum Link {
    #[default]
    Up,
    Hiccup,
    Lost,
}

pub struct Sandbox {
    pub uid: String,
    pub info: AttemptInfo,
    /// A reused pod has no node, and so an empty name and id.
    pub attempt: AttemptId,
    pub node_name: String,
    pub created_at: u64,
    /// The leader's term at that time.
    pub term: u64,
    /// The controller has had no answer to its create.
    pub is_unanswered: bool,
    /// Its create took effect after the workflow had been deleted.
    pub is_orphan: bool,
    /// The attempts whose starts it has been sent.
    pub offered: BTreeSet<AttemptId>,
    /// The init containers come first.
    pub containers: Vec<Container>,
    inits: usize,
    host: Option<usize>,
    admitted: bool,
    /// The grace period, once the kubelet is ending it.
    killing: Option<i64>,
    reason: &'static str,
    status_is_due: bool,
    pub grace_seconds: i64,
    /// Its node has been away for long enough to be given up, so little is promised of it.
    pub lost: bool,
    /// Someone other than the controller is ending it.
    pub is_upset: bool,
    /// The controller has asked for it to end.
    pub is_dismissed: bool,
    pub was_refused_a_patch: bool,
}

impl Sandbox {
    pub fn main(&self) -> &Container {
        self.containers.iter().find(|container| container.name == MAIN).expect("every pod has one")
    }

    pub fn is_warm(&self) -> bool {
        !self.info.warm.is_empty()
    }

    /// A workflow's end does not wait for a warm pod that the controller may not know of. That runs no command.
    pub fn is_stray(&self) -> bool {
        self.is_warm() && self.is_unanswered && self.offered.is_empty()
    }

    /// Whether it has a command to run or waits for one, and nothing has asked it to end.
    pub fn is_wanted(&self) -> bool {
        let own = self.main().reports().last();
        !self.is_dismissed && self.killing.is_none() && own.is_some_and(|it| it.record.is_none())
    }

    pub fn is_running(&self) -> bool {
        self.containers.iter().any(|container| container.life == Life::Running)
    }

    fn is_over(&self) -> bool {
        let all_exited = self.containers.iter().all(|it| matches!(it.life, Life::Exited(_)));
        let init_failed = self.containers[..self.inits].iter().any(|it| matches!(it.life, Life::Exited(1..)));
        !self.is_running() && (self.killing.is_some() || init_failed || all_exited)
    }
}

pub fn index_of(uid: &str) -> usize {
    uid.trim_start_matches("pod-").parse().expect("the API server made the UID")
}

impl World {
    pub fn add_sandbox(&mut self, pod: &Pod, manifest: &Value) {
        let written = ["initContainers", "containers"].map(|list| manifest["spec"][list].as_array());
        let mut written = written.into_iter().flatten().flatten();
        let all = pod.spec.init_containers.iter().chain(&pod.spec.containers);
        let info = pod.attempt_info().expect("the pod is the controller's");
        let attempt = pod.attempt(&info);
        let node_name = pod.metadata.annotations.get(names::NODE_NAME).cloned().unwrap_or_default();
        let containers = all
            .map(|it| Container::new(&it.name, written.next().unwrap_or(&Value::Null), &attempt, &node_name))
            .collect();
        self.cluster.sandboxes.push(Sandbox {
            uid: pod.metadata.uid.clone(),
            info,
            attempt,
            node_name,
            created_at: self.clock,
            term: self.controller.term,
            is_unanswered: false,
            is_orphan: self.api.is_workflow_deleted(),
            offered: BTreeSet::new(),
            containers,
            inits: pod.spec.init_containers.len(),
            host: None,
            admitted: false,
            killing: None,
            reason: "",
            status_is_due: false,
            grace_seconds: pod.grace_seconds(),
            lost: false,
            is_upset: false,
            is_dismissed: false,
            was_refused_a_patch: false,
        });
    }

    pub fn is_cut_off(&self, at: usize) -> bool {
        self.cluster.sandboxes[at].host.is_some_and(|host| self.cluster.nodes[host] != Link::Up)
    }

    pub fn tell_kubelet(&mut self, uid: String) {
        let delay = if self.strikes(Fault::SlowKubelet) { 500..4000 } else { 5..200 };
        self.after(delay, move |world| world.sync(index_of(&uid)));
    }

    /// Acts on what the API server now holds of a pod.
    fn sync(&mut self, at: usize) {
        if self.is_cut_off(at) {
            return;
        }
        let Some(pod) = self.api.pod_by_uid(&self.cluster.sandboxes[at].uid) else {
            return self.kill(at, 0, "");
        };
        let deadline = pod.spec.active_deadline_seconds.zip(pod.status.start_time);
        let deadline = deadline.map(|(seconds, start)| clock_at(start) + seconds as u64 * 1000);
        match (pod.metadata.deletion_grace_period_seconds, deadline) {
            (None, _) if pod.spec.node_name.is_empty() => self.schedule(at, &pod),
            (Some(_), _) if pod.spec.node_name.is_empty() => {}
            (Some(_), _) if pod.is_terminal() => drop(self.delete_pod(&pod.metadata.name, &Value::Null)),
            (Some(grace), _) => self.kill(at, grace, ""),
            (None, Some(due)) if due <= self.clock => self.kill(at, pod.grace_seconds(), "DeadlineExceeded"),
            (None, Some(due)) => self.at(due, move |world| world.sync(at)),
            (None, None) => {}
        }
        let sandbox = &mut self.cluster.sandboxes[at];
        if !pod.spec.node_name.is_empty() && !std::mem::replace(&mut sandbox.admitted, true) {
            self.sandbox_changed(at);
        }
    }

    fn schedule(&mut self, at: usize, pod: &Arc<Pod>) {
        let mut next = Pod::clone(pod);
        if self.cluster.sandboxes[at].containers.iter().any(|it| it.image == UNSCHEDULABLE_IMAGE) {
            let (kind, status) = ("PodScheduled".into(), "False".into());
            let (reason, message) = ("Unschedulable".into(), "0/3 nodes are available".into());
            next.status.conditions =
                vec![PodCondition { kind, status, reason, message, ..PodCondition::default() }];
        } else {
            let ready =
                |host: &usize| !self.controller.shared_state.unready_nodes.contains(&format!("n{host}"));
            let host = self.dice.pick(&(0..NODES).filter(ready).collect::<Vec<_>>());
            let sandbox = &mut self.cluster.sandboxes[at];
            (sandbox.host, sandbox.lost) = (Some(host), self.cluster.nodes[host] == Link::Lost);
            next.spec.node_name = format!("n{host}");
        }
        if next != **pod {
            self.put_pod(next);
        }
    }

    /// Starts what is next, and tells the API server, each in a while.
    pub fn sandbox_changed(&mut self, at: usize) {
        self.after(50..400, move |world| world.start_containers(at));
        if !std::mem::replace(&mut self.cluster.sandboxes[at].status_is_due, true) {
            let delay = if self.strikes(Fault::SlowKubelet) { 2000..8000 } else { 100..1500 };
            self.after(delay, move |world| world.write_status(at));
        }
    }

    fn start_containers(&mut self, at: usize) {
        let sandbox = &self.cluster.sandboxes[at];
        let done =
            sandbox.containers[..sandbox.inits].iter().take_while(|it| it.life == Life::Exited(0)).count();
        let next = if done < sandbox.inits { done..done + 1 } else { done..sandbox.containers.len() };
        for index in next {
            let sandbox = &mut self.cluster.sandboxes[at];
            let container = &mut sandbox.containers[index];
            if sandbox.killing.is_none() && container.life == Life::Unstarted {
                container.life =
                    if container.image == MISSING_IMAGE { Life::Unpullable } else { Life::Running };
                if container.life == Life::Running {
                    self.start_container(at, index);
                }
                self.sandbox_changed(at);
            }
        }
    }

    /// The stop signal now, and KILL after `grace` seconds.
    pub fn kill(&mut self, at: usize, grace: i64, reason: &'static str) {
        let sandbox = &mut self.cluster.sandboxes[at];
        if sandbox.host.is_none()
            || sandbox.is_over()
            || sandbox.killing.is_some_and(|earlier| earlier <= grace)
        {
            return;
        }
        if sandbox.killing.replace(grace).is_none() {
            sandbox.reason = reason;
        }
        let containers = 0..sandbox.containers.len();
        self.note("kubelet", || format!("ends pod-{at} within {grace} s {reason}"));
        for index in containers {
            self.signal(at, index);
            self.at(self.clock + grace.max(2) as u64 * 1000, move |world| world.exit(at, index, 137));
        }
        self.sandbox_changed(at);
    }

    /// The pod is Failed before its containers are killed, and its status loses what they left.
    pub fn reject(&mut self, at: usize) {
        if self.cluster.sandboxes[at].killing.is_none() && !self.is_cut_off(at) {
            self.kill(at, 0, REJECTED);
            let sandbox = &mut self.cluster.sandboxes[at];
            sandbox.lost |= sandbox.reason == REJECTED;
        }
    }

    fn write_status(&mut self, at: usize) {
        self.cluster.sandboxes[at].status_is_due = false;
        let sandbox = &self.cluster.sandboxes[at];
        let Some(stored) = self.api.pod_by_uid(&sandbox.uid).filter(|_| !self.is_cut_off(at)) else { return };
        let (mut pod, over) = (Pod::clone(&stored), sandbox.is_over());
        let status = &mut pod.status;
        let statuses = |containers: &[Container]| containers.iter().map(|it| status_of(it, over)).collect();
        let (inits, others) = sandbox.containers.split_at(sandbox.inits);
        (status.init_container_statuses, status.container_statuses) = (statuses(inits), statuses(others));
        let all_zero = sandbox.containers.iter().all(|container| container.life == Life::Exited(0));
        status.phase = String::from(match over {
            true if all_zero && sandbox.reason.is_empty() => "Succeeded",
            true => "Failed",
            false if others.iter().all(Container::has_started) => "Running",
            false => "Pending",
        });
        if sandbox.reason == REJECTED {
            (status.phase, status.init_container_statuses, status.container_statuses) =
                ("Failed".into(), vec![], vec![]);
        }
        (status.reason, status.pod_ip) = (sandbox.reason.into(), format!("10.1.0.{at}"));
        status.start_time.get_or_insert(self.now_in_seconds());
        if pod != *stored {
            let pod = self.put_pod(pod);
            self.note("kubelet", || {
                let states = pod.statuses().map(|status| match (status.terminated(), status.was_created()) {
                    (_, false) => format!("{} not started", status.name),
                    (Some(end), true) => format!("{} exited {}", status.name, end.exit_code),
                    (None, true) => format!("{} running", status.name),
                });
                let (version, states) = (&pod.metadata.resource_version, json!(states.collect::<Vec<_>>()));
                format!("pod-{at} at {version} is {} on {} {states}", pod.status.phase, pod.spec.node_name)
            });
        }
    }

    /// Cuts off the node of a pod, if no other node is away.
    pub fn cut_node(&mut self, at: usize, for_long: bool) {
        let all_up = self.cluster.nodes == [Link::Up; NODES];
        let Some(host) = self.cluster.sandboxes[at].host.filter(|_| all_up) else { return };
        self.note("node", || format!("n{host} is cut off"));
        self.cluster.nodes[host] = if for_long { Link::Lost } else { Link::Hiccup };
        for sandbox in self.cluster.sandboxes.iter_mut().filter(|sandbox| sandbox.host == Some(host)) {
            sandbox.lost |= for_long;
        }
        self.after(1000..10_000, move |world| {
            world.show_nodes(Some(host));
        });
        self.after(10_000..16_000, move |world| {
            let there = |at: &usize| world.cluster.sandboxes[*at].host == Some(host) && world.is_cut_off(*at);
            for at in (0..world.cluster.sandboxes.len()).filter(there).collect::<Vec<_>>() {
                (0..world.cluster.sandboxes[at].containers.len()).for_each(|index| world.hang_up(at, index));
            }
        });
        match for_long {
            true if self.dice.percent(30) => {}
            true => self.after(55_000..120_000, move |world| world.restore_node(host)),
            false => self.after(10_000..30_000, move |world| world.restore_node(host)),
        }
    }

    fn show_nodes(&mut self, unready: Option<usize>) {
        let mut health = NodeHealth::default();
        for host in 0..NODES {
            let status = if unready == Some(host) { "Unknown" } else { "True" };
            let ready =
                json!({"type": "Ready", "status": status, "lastTransitionTime": self.now_in_seconds()});
            health.see(&json!({"metadata": {"name": format!("n{host}")}, "status": {"conditions": [ready]}}));
        }
        health.review(self.now());
        self.controller.shared_state.unready_nodes = health.unready;
        self.tell(Event::SharedStateChanged);
    }

    fn restore_node(&mut self, host: usize) {
        self.note("node", || format!("n{host} is back"));
        self.cluster.nodes[host] = Link::Up;
        self.show_nodes(None);
        for at in 0..self.cluster.sandboxes.len() {
            if self.cluster.sandboxes[at].host == Some(host) {
                self.sync(at);
                self.sandbox_changed(at);
            }
        }
        self.reconnect_executors();
    }
}

fn status_of(container: &Container, pod_is_over: bool) -> ContainerStatus {
    let mut status = ContainerStatus { name: container.name.clone(), ..ContainerStatus::default() };
    let waiting = |reason: &str| Some(Waiting { reason: reason.into(), message: String::new() });
    let ended = |exit_code, reason: &str| {
        Some(Terminated {
            exit_code,
            reason: reason.into(),
            message: container.message.clone(),
            ..Terminated::default()
        })
    };
    match container.life {
        Life::Unstarted | Life::Unpullable if pod_is_over => {
            status.state.terminated = ended(137, "ContainerStatusUnknown");
        }
        Life::Unstarted => status.state.waiting = waiting("PodInitializing"),
        Life::Unpullable => status.state.waiting = waiting("ImagePullBackOff"),
        Life::Running => (status.state.running, status.ready) = (Some(Running::default()), true),
        Life::Exited(code) => {
            status.state.terminated = ended(code, if code == 0 { "Completed" } else { "Error" })
        }
    }
    if container.has_started() {
        status.container_id = "containerd://0".into();
    }
    status
}
