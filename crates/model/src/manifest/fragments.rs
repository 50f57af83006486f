//! Which Kubernetes type each JSON fragment of a spec must fit.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudgetSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use regex::Regex;
use serde::de::DeserializeOwned;

use super::decode::CheckingDeserializer;

pub(super) type TypeCheck = fn(CheckingDeserializer<'_>);

fn fits<T: DeserializeOwned>(deserializer: CheckingDeserializer<'_>) {
    deserializer.check::<Option<T>>();
}

/// The check for a field of one of Argo's types that is kept as plain JSON.
pub(super) fn check_for(parent: &str, field: &str) -> Option<TypeCheck> {
    Some(match (parent, field) {
        ("Template", "container" | "script") => fits::<core::Container>,
        ("Template", "initContainers" | "sidecars") | ("ContainerSet", "containers") => {
            fits::<Vec<core::Container>>
        }
        ("ContainerSet", "volumeMounts") => fits::<Vec<core::VolumeMount>>,
        ("WorkflowSpec" | "Template", _) => match field {
            "affinity" => fits::<core::Affinity>,
            "dnsConfig" => fits::<core::PodDNSConfig>,
            "hostAliases" => fits::<Vec<core::HostAlias>>,
            "imagePullSecrets" => fits::<Vec<core::LocalObjectReference>>,
            "podDisruptionBudget" => fits::<PodDisruptionBudgetSpec>,
            "podResources" => fits::<core::ResourceRequirements>,
            "resourceClaims" => fits::<Vec<core::PodResourceClaim>>,
            "securityContext" => fits::<core::PodSecurityContext>,
            "tolerations" => fits::<Vec<core::Toleration>>,
            "volumeClaimTemplates" => fits::<Vec<core::PersistentVolumeClaim>>,
            "volumes" => fits::<Vec<core::Volume>>,
            _ => return None,
        },
        ("PodGc", "labelSelector") => fits::<LabelSelector>,
        ("CronWorkflowSpec", "workflowMetadata") | ("SpecObject" | "CronObject", "metadata") => {
            fits::<ObjectMeta>
        }
        _ => return None,
    })
}

/// The field that Argo adds to a Kubernetes type when that stands in the field `within`.
pub(super) fn argos_own_field(kubernetes_type: &str, within: &str) -> Option<(&'static str, TypeCheck)> {
    match (kubernetes_type, within) {
        ("Container", "script") => Some(("source", fits::<String>)),
        ("Container", "initContainers" | "sidecars") => Some(("mirrorVolumeMounts", fits::<bool>)),
        ("Container", "containers") => Some(("dependencies", fits::<Vec<String>>)),
        _ => None,
    }
}

pub(super) fn is_quantity(text: &str) -> bool {
    static QUANTITY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$")
            .expect("the pattern is valid")
    });
    QUANTITY.is_match(text.trim())
}
