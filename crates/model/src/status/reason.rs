//! The few kinds of wait: what `podreeve why`, Events and the controller's log call them.

use std::fmt;

use super::{AccessProblem, Wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    /// The controller lacks a right, or a policy refuses what it sends.
    Access,
    Quota,
    /// A request to the API server is under way, or has failed and will be retried.
    ApiServer,
    Scheduling,
    Image,
    /// A Secret, a ConfigMap or a volume that the pod needs, a container that cannot be made as written,
    /// or a second controller.
    Configuration,
    /// Nothing is wrong: the pod is on its way.
    Starting,
    Readiness,
    Backoff,
    Lock,
    Parallelism,
    Suspension,
    /// The step is held by `podreeve debug`, or by one of Argo's `ARGO_DEBUG_PAUSE_*` variables.
    Hold,
    /// A resource template waits for its object to meet a condition.
    Resource,
    Channel,
    /// The pod's node is not Ready.
    Node,
    Artifacts,
    Stopping,
}

impl Reason {
    pub fn label(self) -> &'static str {
        match self {
            Self::Access => "access",
            Self::Quota => "quota",
            Self::ApiServer => "api-server",
            Self::Scheduling => "scheduling",
            Self::Image => "image",
            Self::Configuration => "configuration",
            Self::Starting => "starting",
            Self::Readiness => "readiness",
            Self::Backoff => "back-off",
            Self::Lock => "lock",
            Self::Parallelism => "parallelism",
            Self::Suspension => "suspension",
            Self::Hold => "hold",
            Self::Resource => "resource",
            Self::Channel => "channel",
            Self::Node => "node-lost",
            Self::Artifacts => "artifacts",
            Self::Stopping => "stopping",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.label())
    }
}

impl AccessProblem {
    pub fn reason(self) -> Reason {
        match self {
            Self::Quota => Reason::Quota,
            Self::Rights | Self::Policy => Reason::Access,
            Self::Webhook | Self::Unavailable => Reason::ApiServer,
        }
    }
}

impl Wait {
    pub fn reason(&self) -> Reason {
        match self {
            Self::ArgoController => Reason::Configuration,
            Self::CreateRefused { problem }
            | Self::Search { problem }
            | Self::ObjectRequestFailed { problem, .. }
            | Self::LockUnreadable { problem, .. } => problem.reason(),
            Self::Doubt | Self::ObjectRequest { .. } => Reason::ApiServer,
            Self::Postponed { .. }
            | Self::NamespaceLimit { .. }
            | Self::Unadmitted
            | Self::WorkflowSlot { .. }
            | Self::TemplateSlot { .. }
            | Self::LocalTurn { .. }
            | Self::LocalMemory { .. }
            | Self::LocalDescriptors { .. } => Reason::Parallelism,
            Self::WorkflowSuspended | Self::Resume | Self::Timer { .. } => Reason::Suspension,
            Self::Backoff { .. } => Reason::Backoff,
            Self::LockTaken { .. } | Self::LockSize { .. } | Self::LockClaimed { .. } => Reason::Lock,
            Self::Uncreated
            | Self::NameTaken
            | Self::Replacing
            | Self::Initializing
            | Self::InitContainer { .. } => Reason::Starting,
            Self::LookUpFailed { problem: AccessProblem::Rights, .. } => Reason::Access,
            Self::Entrypoint { .. } | Self::LookUpFailed { .. } | Self::LocalPull { .. } => Reason::Image,
            Self::UnreadableHolds | Self::HeldBefore { .. } | Self::HeldAfter { .. } => Reason::Hold,
            Self::Unscheduled => Reason::Scheduling,
            Self::Ready | Self::Port | Self::Replicas { .. } | Self::DaemonDown { .. } => Reason::Readiness,
            Self::SuccessCondition => Reason::Resource,
            Self::Unheard => Reason::Channel,
            Self::NodeNotReady { .. }
            | Self::NodeNotReadyButConnected { .. }
            | Self::NodeNotReadyButTolerated { .. }
            | Self::MostNodesNotReady { .. } => Reason::Node,
            Self::Storing => Reason::Artifacts,
            Self::Disrupted
            | Self::Stopping
            | Self::Restarting
            | Self::Closing
            | Self::Containers { .. }
            | Self::WarmPods => Reason::Stopping,
            Self::Kubernetes { code } => match code.as_str() {
                "Unschedulable" | "SchedulingGated" | "SchedulerError" => Reason::Scheduling,
                "ErrImagePull"
                | "ImagePullBackOff"
                | "ErrImageNeverPull"
                | "InvalidImageName"
                | "ImageInspectError"
                | "RegistryUnavailable"
                | "SignatureValidationFailed" => Reason::Image,
                "CreateContainerConfigError"
                | "CreateContainerError"
                | "FailedCreatePodSandBox"
                | "FailedPrepareDynamicResources"
                | "NetworkNotReady"
                | "FailedMount"
                | "FailedAttachVolume"
                | "FailedMapVolume" => Reason::Configuration,
                _ => Reason::Starting,
            },
        }
    }

    /// Whether the wait needs no attention: a healthy run has it too, or it only follows from another wait
    /// that is reported elsewhere.
    pub fn is_routine(&self) -> bool {
        matches!(
            self,
            Self::WorkflowSlot { .. }
                | Self::TemplateSlot { .. }
                | Self::Unadmitted
                | Self::WorkflowSuspended
                | Self::Timer { .. }
                | Self::LockSize { .. }
                | Self::LockClaimed { .. }
                | Self::Uncreated
                | Self::Entrypoint { .. }
                | Self::Unscheduled
                | Self::Initializing
                | Self::InitContainer { .. }
                | Self::Ready
                | Self::Port
                | Self::Replicas { .. }
                | Self::SuccessCondition
                | Self::Storing
                | Self::Disrupted
                | Self::Stopping
                | Self::Closing
                | Self::Containers { .. }
                | Self::WarmPods
                | Self::ObjectRequest { .. }
        )
    }
}
