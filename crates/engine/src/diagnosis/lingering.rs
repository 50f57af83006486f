//! Finds pods that still exist although their work is done, whoever created them. It uses only their API
//! objects.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::names;
use serde::Deserialize;
use serde_json::Value;

use super::pods::still_running;
pub use super::reserved::Reserved;
use super::{Facts, Finding, Topic, access};
use crate::pod::{self, ContainerStatus, Pod, Role};

/// How long a pod must have lingered to be reported, since one that ends normally does so for a few seconds
/// too.
pub const REPORT_AFTER: SignedDuration = SignedDuration::from_secs(10);
/// Argo's container, which saves a step's outputs and ends its sidecars.
const WAIT: &str = "wait";
/// Injected sidecars. Some injectors list them first, where the pod's main container would be.
const INJECTED: [&str; 4] = ["istio-proxy", "linkerd-proxy", "envoy", "vault-agent"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lingering {
    Terminating,
    OwnerFinished,
    MainEnded,
}

impl Lingering {
    pub fn label(self) -> &'static str {
        match self {
            Self::Terminating => "stuck-terminating",
            Self::OwnerFinished => "owner-finished",
            Self::MainEnded => "main-ended",
        }
    }
}

/// Any pod, with the few fields beyond [`Pod`] that are needed to tell whether it lingers.
pub struct ExaminedPod {
    pub pod: Pod,
    /// The Workflow or Job that it belongs to.
    pub owner: Option<Owner>,
    pub reserved: Reserved,
    restart_policy: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Owner {
    pub kind: OwnerKind,
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum OwnerKind {
    Workflow,
    Job,
}

/// How an owner has ended, and when.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnerOutcome(String, Option<Timestamp>);

impl Owner {
    /// How the owner has ended, or `None` if it has not. `found` is the object that has the owner's name now,
    /// if any.
    pub fn outcome(&self, found: Option<&Value>) -> Option<OwnerOutcome> {
        let Some(status) =
            found.filter(|found| found["metadata"]["uid"] == *self.uid).map(|found| &found["status"])
        else {
            return Some(OwnerOutcome("gone".into(), None));
        };
        let (word, time) = match self.kind {
            OwnerKind::Workflow => (&status["phase"], &status["finishedAt"]),
            OwnerKind::Job => {
                let is_final = |it: &&Value| {
                    it["status"] == "True" && (it["type"] == "Complete" || it["type"] == "Failed")
                };
                let condition = status["conditions"].as_array()?.iter().find(is_final)?;
                (&condition["type"], &condition["lastTransitionTime"])
            }
        };
        let word =
            word.as_str().filter(|word| matches!(*word, "Succeeded" | "Complete" | "Failed" | "Error"))?;
        Some(OwnerOutcome(word.into(), time.as_str().and_then(|time| time.parse().ok())))
    }
}

impl ExaminedPod {
    pub fn read(object: &Value) -> serde_json::Result<Self> {
        let pod = Pod::deserialize(object)?;
        let owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let is_known = |owner: &&Value| {
            matches!(owner["apiVersion"].as_str(), Some("batch/v1" | podreeve_model::manifest::API_VERSION))
        };
        Ok(Self {
            owner: owners.filter(is_known).find_map(|owner| Owner::deserialize(owner).ok()),
            reserved: if pod.is_over() { Reserved::default() } else { Reserved::of(&object["spec"]) },
            restart_policy: object["spec"]["restartPolicy"].as_str().unwrap_or_default().into(),
            pod,
        })
    }

    /// Why the pod lingers, if it does, no matter for how long so far.
    pub fn lingers(&self, owner_outcome: Option<&OwnerOutcome>, facts: &Facts) -> Option<Finding> {
        let finding = match self.pod.metadata.deletion_timestamp {
            Some(due) if due <= facts.now => self.terminating(due, facts),
            Some(_) => return None,
            None if self.pod.is_terminal() => return None,
            None => self.running_after_work(owner_outcome, facts)?,
        };
        Some(self.with_pod_details(finding))
    }

    /// What there is to say of a pod that does not linger.
    pub fn describe(&self) -> Finding {
        let pod = &self.pod;
        let finding = if pod.is_terminal() {
            Finding::new(Topic::Other, "it has ended, and only its record and its logs are left")
        } else if let Some(due) = pod.metadata.deletion_timestamp {
            Finding::new(
                Topic::Wait(podreeve_model::status::Reason::Stopping),
                "it has been deleted, and has its grace period",
            )
            .deadline(super::Deadline::At(due, "its containers are killed".into()))
        } else if pod.status.phase == "Running" {
            Finding::new(Topic::Running, "its work has not ended").since(pod.status.start_time)
        } else {
            let stated = pod::waiting_reason(pod);
            Finding::new(Topic::Wait(stated.wait.reason()), stated.message)
                .since(pod.metadata.creation_timestamp)
        };
        self.with_pod_details(finding)
    }

    fn with_pod_details(&self, finding: Finding) -> Finding {
        let metadata = &self.pod.metadata;
        let mut parts = self.reserved.parts();
        if !self.pod.is_terminal() && !self.pod.spec.node_name.is_empty() {
            parts.push(format!("a place on {}", self.pod.spec.node_name));
        }
        let finding = Finding { reserves: parts.join(", "), ..finding };
        finding.about(format!("{}/{}", metadata.namespace, metadata.name)).detail(still_running(&self.pod))
    }

    fn terminating(&self, due: Timestamp, facts: &Facts) -> Finding {
        let (pod, name) = (&self.pod, &self.pod.metadata.name);
        let new =
            |what: String| Finding::new(Topic::Lingering(Lingering::Terminating), what).since(Some(due));
        let (host, finalizers) = (&pod.spec.node_name, &pod.metadata.finalizers);
        let node = facts.flags.suggest("see the node", &format!("kubectl describe node {host}"), "");
        if !pod.is_over() && facts.hosts.unready_since(pod).is_some() {
            let force = format!("kubectl delete pod {name} --force");
            new(format!("it has been deleted, but its node, {host}, is not Ready and cannot confirm its end"))
                .until("the node is back, or is deleted")
                .advise(node)
                .advise(self.suggest("if the node is certainly off", &force, facts))
        } else if let Some(event) = facts.refusal(&pod.metadata).filter(|_| pod.is_over()) {
            access::refused_write(
                new("it has been deleted and has ended, but Podreeve may not remove its finalizer".into()),
                event,
            )
        } else if !pod.is_over() || finalizers.is_empty() {
            new(format!("it has been deleted, but the kubelet on {host} has not finished with it"))
                .until("its containers are gone, and its volumes are unmounted")
                .advise(self.suggest("see its Events", &format!("kubectl describe pod {name}"), facts))
                .advise(node)
        } else {
            let ours = finalizers.iter().any(|finalizer| finalizer == pod::FINALIZER);
            new(format!(
                "it has been deleted and has ended, but finalizers keep it: {}",
                finalizers.join(", ")
            ))
            .until("the controllers that put them there remove them")
            .advise(
                ours.then(|| {
                    "check that Podreeve's controller runs, which has its outcome to store".to_owned()
                }),
            )
            .advise(self.suggest(
                "if those are gone for good, remove them",
                &format!("kubectl edit pod {name}"),
                facts,
            ))
        }
    }

    fn running_after_work(&self, owner_outcome: Option<&OwnerOutcome>, facts: &Facts) -> Option<Finding> {
        let pod = &self.pod;
        let owner_outcome = self.owner.as_ref().zip(owner_outcome);
        let owner = owner_outcome
            .map(|(owner, OwnerOutcome(word, _))| format!("its {:?}, {}, is {word}", owner.kind, owner.name));
        let finding = match (self.ended_work(), owner) {
            (Some((what, since)), owner) => {
                Finding::new(Topic::Lingering(Lingering::MainEnded), what).detail(owner).since(since)
            }
            (None, Some(owner)) => Finding::new(Topic::Lingering(Lingering::OwnerFinished), owner)
                .since(owner_outcome.and_then(|(_, OwnerOutcome(_, time))| *time)),
            (None, None) => return None,
        };
        let name = &pod.metadata.name;
        if let Some(event) = facts.refusal(&pod.metadata) {
            return Some(access::refused_write(finding, event));
        }
        if pod.attempt_info().is_some() {
            return Some(
                finding.until("Podreeve's controller, which must be running, has had the kubelet end it"),
            );
        }
        let is_running = |status: &ContainerStatus| status.state.running.is_some();
        let waits = self.is_argos() && pod.container(WAIT).is_some_and(is_running);
        let end = format!(r#"kubectl patch pod {name} -p '{{"spec":{{"activeDeadlineSeconds":1}}}}'"#);
        let has_job =
            owner_outcome.is_none() && self.owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::Job);
        let ending = match has_job {
            true => "end it as Failed, for which its Job may run the work again",
            false => "end it as Failed, and keep its logs",
        };
        let native = "to prevent it, make each sidecar an init container with restartPolicy: Always";
        let deadline = pod.status.start_time.zip(pod.spec.active_deadline_seconds).map(|(start, seconds)| {
            super::limits::after(
                start,
                SignedDuration::from_secs(seconds),
                "its activeDeadlineSeconds ends it",
            )
        });
        let finding = finding
            .until("those containers exit, or someone ends the pod")
            .deadline(deadline.unwrap_or_default())
            .advise(
                self.suggest("see what wait is doing", &format!("kubectl logs {name} -c {WAIT}"), facts)
                    .filter(|_| waits),
            )
            .advise(self.suggest(ending, &end, facts))
            .advise(has_job.then(|| native.to_owned()));
        Some(finding)
    }

    fn is_argos(&self) -> bool {
        self.pod.metadata.labels.contains_key(names::WORKFLOW) && self.pod.container(WAIT).is_some()
    }

    /// Describes how and when the main containers ended, if they have and other containers still run.
    fn ended_work(&self) -> Option<(String, Option<Timestamp>)> {
        still_running(&self.pod).filter(|_| self.restart_policy != "Always")?;
        let (mut words, mut last) = (Vec::new(), None);
        for name in self.main_containers() {
            let end = self.pod.container(&name)?.state.terminated.as_ref();
            let end = end.filter(|end| end.exit_code == 0 || self.restart_policy == "Never")?;
            words.push(format!("{name} exited with code {}", end.exit_code));
            last = last.max(end.finished_at);
        }
        (!words.is_empty()).then(|| (format!("{}, but the pod runs on", words.join(", ")), last))
    }

    /// The containers that do the pod's work. Kubernetes does not mark them, so for others' pods this follows
    /// convention.
    fn main_containers(&self) -> Vec<String> {
        let pod = &self.pod;
        if let Some(info) = pod.attempt_info() {
            // Artifacts may take any time to store.
            let works = |(_, role): &(String, Role)| matches!(role, Role::Main | Role::Helper);
            return info.roles.into_iter().filter(works).map(|(name, _)| name).collect();
        }
        let names = pod.spec.containers.iter().map(|container| &container.name);
        let own: Vec<_> = names.filter(|name| !INJECTED.contains(&name.as_str())).cloned().collect();
        let default = pod.metadata.annotations.get("kubectl.kubernetes.io/default-container");
        match own.iter().find(|name| *name == pod::MAIN) {
            Some(main) => vec![main.clone()],
            None if self.is_argos() => own.into_iter().filter(|name| name != WAIT).collect(),
            None => default.filter(|name| own.contains(name)).or(own.first()).cloned().into_iter().collect(),
        }
    }

    fn suggest(&self, purpose: &str, command: &str, facts: &Facts) -> Option<String> {
        facts.flags.suggest(purpose, command, &self.pod.metadata.namespace)
    }
}
