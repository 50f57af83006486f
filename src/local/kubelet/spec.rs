//! The parts of a Pod that a local run acts on.

use podreeve_model::manifest::{Metadata, Object, Text, argo_types};
use serde_json::Value;

argo_types! {
    pub struct Pod {
        pub metadata: Metadata,
        pub spec: PodSpec,
    }

    pub struct PodSpec {
        pub init_containers: Vec<Container>,
        pub containers: Vec<Container>,
        /// Each has a name and one more field, which says its kind.
        pub volumes: Vec<Object>,
        pub hostname: String,
        pub host_aliases: Vec<HostAlias>,
        pub service_account_name: String,
        pub security_context: SecurityContext,
        pub share_process_namespace: bool,
        pub termination_grace_period_seconds: Option<i64>,
    }

    pub struct HostAlias {
        pub ip: String,
        pub hostnames: Vec<String>,
    }

    pub struct SecurityContext {
        pub run_as_user: Option<u32>,
        pub run_as_group: Option<u32>,
        pub run_as_non_root: Option<bool>,
        pub read_only_root_filesystem: bool,
    }

    pub struct Container {
        pub name: String,
        pub image: String,
        pub command: Vec<Text>,
        pub args: Vec<Text>,
        pub working_dir: String,
        pub env: Vec<Variable>,
        pub env_from: Vec<VariablesFrom>,
        pub resources: Resources,
        pub volume_mounts: Vec<VolumeMount>,
        pub volume_devices: Vec<Value>,
        pub security_context: SecurityContext,
        pub restart_policy: String,
        pub termination_message_path: String,
        pub lifecycle: Object,
        pub liveness_probe: Option<Value>,
        pub startup_probe: Option<Value>,
    }

    pub struct Resources {
        pub limits: std::collections::BTreeMap<String, Text>,
        pub requests: std::collections::BTreeMap<String, Text>,
    }

    pub struct Variable {
        pub name: String,
        pub value: Text,
        pub value_from: Option<VariableSource>,
    }

    pub struct VariableSource {
        pub field_ref: Option<FieldRef>,
        pub resource_field_ref: Option<ResourceFieldRef>,
        pub config_map_key_ref: Option<Reference>,
        pub secret_key_ref: Option<Reference>,
    }

    pub struct VariablesFrom {
        pub prefix: String,
        pub config_map_ref: Option<Reference>,
        pub secret_ref: Option<Reference>,
    }

    /// A ConfigMap or a Secret, or one key of it.
    pub struct Reference {
        pub name: String,
        pub key: String,
        pub optional: bool,
    }

    pub struct FieldRef {
        pub field_path: String,
    }

    pub struct ResourceFieldRef {
        pub container_name: String,
        pub resource: String,
        pub divisor: Text,
    }

    pub struct VolumeMount {
        pub name: String,
        pub mount_path: String,
        pub sub_path: String,
        pub sub_path_expr: String,
        pub read_only: bool,
    }

    /// The settings of a volume of any kind that a local run has, or of one source of a projected one.
    pub struct VolumeSource {
        pub name: String,
        pub secret_name: String,
        pub claim_name: String,
        pub optional: bool,
        pub read_only: bool,
        pub default_mode: Option<u32>,
        pub items: Vec<Item>,
        pub sources: Vec<Object>,
    }

    /// One file of a volume.
    pub struct Item {
        pub path: String,
        pub mode: Option<u32>,
        pub key: String,
        pub field_ref: Option<FieldRef>,
        pub resource_field_ref: Option<ResourceFieldRef>,
    }
}

impl PodSpec {
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }
}

impl Container {
    /// For an init container: whether it is a native sidecar, which runs until the pod's end.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}
