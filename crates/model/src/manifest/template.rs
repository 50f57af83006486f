//! A template: one kind of work, with its inputs, its outputs and its pod's settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Arguments, Dag, Executor, Http, Location, Memoize, Metrics, Object, Outputs, PodMetadata, Resource, Step,
    Synchronization, Text, argo_types,
};

/// The annotation that runs a daemon as several pods.
pub const REPLICAS: &str = "podreeve.dev/replicas";
pub const REPLICAS_LIMIT: usize = 100;
/// Set to "false" on a template, it leaves the daemon with its pod's IP.
pub const STABLE_ADDRESS: &str = "podreeve.dev/stable-address";

argo_types! {
    pub struct Template {
        pub name: String,
        pub annotations: BTreeMap<String, String>,
        pub inputs: Arguments,
        pub outputs: Outputs,

        /// A Kubernetes container.
        pub container: Option<Object>,
        /// A Kubernetes container, and its `source`.
        pub script: Option<Object>,
        pub container_set: Option<ContainerSet>,
        pub steps: Option<Vec<Vec<Step>>>,
        pub dag: Option<Dag>,
        pub suspend: Option<Suspend>,
        pub resource: Option<Resource>,
        pub http: Option<Http>,
        pub data: Option<Value>,
        pub plugin: Option<Value>,

        pub daemon: Option<bool>,
        pub retry_strategy: Option<RetryStrategy>,
        pub parallelism: Option<i64>,
        pub fail_fast: Option<bool>,
        pub active_deadline_seconds: Option<Text>,
        pub timeout: String,
        pub pending_timeout: String,

        /// Kubernetes containers, each with its `mirrorVolumeMounts`.
        pub init_containers: Vec<Object>,
        /// As `init_containers`.
        pub sidecars: Vec<Object>,
        pub metadata: PodMetadata,
        pub pod_spec_patch: String,
        pub pod_resources: Option<Object>,
        /// Replaces the workflow's list as a whole.
        pub resource_claims: Vec<Object>,
        pub priority_class_name: String,
        pub service_account_name: String,
        pub automount_service_account_token: Option<bool>,
        pub executor: Option<Executor>,
        pub volumes: Vec<Object>,
        pub node_selector: BTreeMap<String, String>,
        pub affinity: Option<Object>,
        pub tolerations: Vec<Object>,
        pub scheduler_name: String,
        pub security_context: Option<Object>,
        pub host_aliases: Vec<Object>,

        pub archive_location: Option<Location>,
        pub memoize: Option<Memoize>,
        pub synchronization: Option<Synchronization>,
        pub metrics: Option<Metrics>,
    }

    pub struct ContainerSet {
        /// Kubernetes containers, each with its `dependencies`.
        pub containers: Vec<Object> [required: true],
        pub volume_mounts: Vec<Object>,
        pub retry_strategy: Option<Value>,
    }

    pub struct Suspend {
        pub duration: Option<Text>,
    }

    pub struct RetryStrategy {
        pub limit: Option<Text>,
        /// One of [`RetryPolicy`], or a tag that gives one.
        pub retry_policy: String,
        pub expression: String,
        pub backoff: Option<Backoff>,
        pub affinity: Option<RetryAffinity>,
    }

    pub struct Backoff {
        pub duration: Option<Text>,
        pub factor: Option<Text>,
        pub cap: Option<Text>,
        pub max_duration: Option<Text>,
    }

    pub struct RetryAffinity {
        pub node_anti_affinity: Option<Object>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RetryPolicy {
    Always,
    OnFailure,
    OnError,
    OnTransientError,
}

/// What a template does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemplateKind {
    Container,
    Script,
    ContainerSet,
    Steps,
    Dag,
    Suspend,
    Resource,
    Http,
    Data,
    Plugin,
}

impl TemplateKind {
    /// The template's field that holds this kind.
    pub fn field(self) -> &'static str {
        match self {
            Self::Container => "container",
            Self::Script => "script",
            Self::ContainerSet => "containerSet",
            Self::Steps => "steps",
            Self::Dag => "dag",
            Self::Suspend => "suspend",
            Self::Resource => "resource",
            Self::Http => "http",
            Self::Data => "data",
            Self::Plugin => "plugin",
        }
    }
}

impl Template {
    /// The kinds that are filled in. A valid template has exactly one.
    pub fn kinds(&self) -> impl Iterator<Item = TemplateKind> + use<> {
        [
            (self.container.is_some(), TemplateKind::Container),
            (self.script.is_some(), TemplateKind::Script),
            (self.container_set.is_some(), TemplateKind::ContainerSet),
            (self.steps.is_some(), TemplateKind::Steps),
            (self.dag.is_some(), TemplateKind::Dag),
            (self.suspend.is_some(), TemplateKind::Suspend),
            (self.resource.is_some(), TemplateKind::Resource),
            (self.http.is_some(), TemplateKind::Http),
            (self.data.is_some(), TemplateKind::Data),
            (self.plugin.is_some(), TemplateKind::Plugin),
        ]
        .into_iter()
        .filter_map(|(present, kind)| present.then_some(kind))
    }

    pub fn kind(&self) -> Option<TemplateKind> {
        self.kinds().next()
    }

    /// An annotation of ours, which may stand on the template or on its pods.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).or(self.metadata.annotations.get(key)).map(String::as_str)
    }

    /// Every step or task, in the order written.
    pub fn calls(&self) -> impl Iterator<Item = &Step> {
        let steps = self.steps.iter().flatten().flatten();
        steps.chain(self.dag.iter().flat_map(|dag| &dag.tasks))
    }
}
