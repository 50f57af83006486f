//! The four kinds, and the settings that hold for a whole workflow.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Arguments, Hook, Metrics, Object, RepositoryRef, RetryStrategy, Synchronization, Template, Text,
    argo_types,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    Workflow,
    WorkflowTemplate,
    ClusterWorkflowTemplate,
    CronWorkflow,
}

impl Kind {
    pub const ALL: [Self; 4] =
        [Self::Workflow, Self::WorkflowTemplate, Self::ClusterWorkflowTemplate, Self::CronWorkflow];

    /// The kind of template that a reference with this `clusterScope` names.
    pub fn of_template(cluster_scope: bool) -> Self {
        if cluster_scope { Self::ClusterWorkflowTemplate } else { Self::WorkflowTemplate }
    }

    /// The longest valid name. A name becomes a label's value, and a CronWorkflow's runs add 11 characters of
    /// timestamp.
    pub const fn longest_name(self) -> usize {
        if matches!(self, Self::CronWorkflow) { 63 - 11 } else { 63 }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Workflow => "Workflow",
            Self::WorkflowTemplate => "WorkflowTemplate",
            Self::ClusterWorkflowTemplate => "ClusterWorkflowTemplate",
            Self::CronWorkflow => "CronWorkflow",
        }
    }

    pub fn is_template(self) -> bool {
        matches!(self, Self::WorkflowTemplate | Self::ClusterWorkflowTemplate)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// The WorkflowTemplates and ClusterWorkflowTemplates that references can be resolved against.
pub type Templates = BTreeMap<(Kind, String), Arc<WorkflowSpec>>;

argo_types! {
    /// The part of an object's metadata that Podreeve reads.
    pub struct Metadata {
        pub name: String,
        pub generate_name: String,
        pub namespace: String,
        pub uid: String,
        pub resource_version: String,
        pub creation_timestamp: Option<Timestamp>,
        pub deletion_timestamp: Option<Timestamp>,
        pub deletion_grace_period_seconds: Option<i64>,
        pub labels: BTreeMap<String, String>,
        pub annotations: BTreeMap<String, String>,
        pub finalizers: Vec<String>,
    }

    /// The spec of a Workflow, a WorkflowTemplate or a ClusterWorkflowTemplate.
    pub struct WorkflowSpec {
        pub entrypoint: String,
        pub arguments: Arguments,
        pub templates: Vec<Template>,
        pub template_defaults: Option<Box<Template>>,
        pub workflow_template_ref: Option<WorkflowTemplateRef>,
        pub workflow_metadata: Option<WorkflowMetadata>,
        pub on_exit: String,
        pub hooks: BTreeMap<String, Hook>,

        pub retry_strategy: Option<RetryStrategy>,
        pub parallelism: Option<i64>,
        pub priority: Option<i32>,
        pub active_deadline_seconds: Option<i64>,
        pub suspend: Option<bool>,
        pub shutdown: Shutdown,
        pub ttl_strategy: Option<TtlStrategy>,
        #[serde(rename = "podGC")]
        pub pod_gc: Option<PodGc>,

        pub volume_claim_templates: Vec<Object>,
        #[serde(rename = "volumeClaimGC")]
        pub volume_claim_gc: Option<VolumeClaimGc>,
        pub pod_disruption_budget: Option<Object>,

        pub pod_metadata: PodMetadata,
        pub pod_spec_patch: String,
        pub pod_resources: Option<Object>,
        pub resource_claims: Vec<Object>,
        pub pod_priority_class_name: String,
        pub service_account_name: String,
        pub automount_service_account_token: Option<bool>,
        pub executor: Option<Executor>,
        pub volumes: Vec<Object>,
        pub node_selector: BTreeMap<String, String>,
        pub affinity: Option<Object>,
        pub tolerations: Vec<Object>,
        pub scheduler_name: String,
        pub security_context: Option<Object>,
        pub image_pull_secrets: Vec<Object>,
        pub host_aliases: Vec<Object>,
        pub host_network: Option<bool>,
        pub dns_policy: String,
        pub dns_config: Option<Object>,

        pub archive_logs: Option<bool>,
        pub artifact_repository_ref: Option<RepositoryRef>,
        #[serde(rename = "artifactGC")]
        pub artifact_gc: Option<super::WorkflowArtifactGc>,
        pub synchronization: Option<Synchronization>,
        pub metrics: Option<Metrics>,
        pub executor_plugins: Vec<Value>,
    }

    pub struct WorkflowTemplateRef {
        pub name: String,
        pub cluster_scope: bool,
    }

    pub struct WorkflowMetadata {
        pub labels: BTreeMap<String, String>,
        pub annotations: BTreeMap<String, String>,
        pub labels_from: BTreeMap<String, LabelFrom>,
    }

    pub struct LabelFrom {
        pub expression: String [required: true],
    }

    pub struct PodMetadata {
        pub labels: BTreeMap<String, String>,
        pub annotations: BTreeMap<String, String>,
    }

    pub struct Executor {
        pub service_account_name: String,
    }

    pub struct TtlStrategy {
        pub seconds_after_completion: Option<i64>,
        pub seconds_after_success: Option<i64>,
        pub seconds_after_failure: Option<i64>,
    }

    pub struct PodGc {
        pub strategy: PodGcStrategy,
        pub label_selector: Option<Object>,
        pub delete_delay_duration: String,
    }

    pub struct VolumeClaimGc {
        pub strategy: VolumeClaimGcStrategy,
    }

    pub struct CronWorkflowSpec {
        pub workflow_spec: WorkflowSpec,
        pub workflow_metadata: Option<Object>,
        pub schedules: Vec<String>,
        pub schedule: String,
        pub timezone: String,
        pub when: String,
        pub suspend: bool,
        pub concurrency_policy: ConcurrencyPolicy,
        pub starting_deadline_seconds: Option<i64>,
        pub successful_jobs_history_limit: Option<i32>,
        pub failed_jobs_history_limit: Option<i32>,
        pub stop_strategy: Option<StopStrategy>,
    }

    pub struct StopStrategy {
        pub expression: Text,
    }
}

/// `spec.shutdown`, ordered from the mildest to the most forceful.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Shutdown {
    #[default]
    #[serde(rename = "")]
    None,
    /// End the steps, then run the exit handlers.
    Stop,
    /// End everything.
    Terminate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PodGcStrategy {
    #[default]
    #[serde(rename = "")]
    None,
    OnPodCompletion,
    OnPodSuccess,
    OnWorkflowCompletion,
    OnWorkflowSuccess,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum VolumeClaimGcStrategy {
    #[default]
    #[serde(alias = "")]
    OnWorkflowSuccess,
    OnWorkflowCompletion,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConcurrencyPolicy {
    #[default]
    #[serde(alias = "")]
    Allow,
    Forbid,
    Replace,
}
