//! The pod that deletes a workflow's artifacts, so that the controller needs no store's Secrets.

use podreeve_model::config::Config;
use podreeve_model::manifest::{self, strategic_merge};
use podreeve_model::status::{ArtifactGcBatch, NodeId, Workflow, names};
use serde_json::{Value, json};

use super::containers::{self, append};
use super::{MAIN, OWN_EXECUTOR_PATH, PROGRAM_PATH, Pod, resources};
use crate::names::digest;
use crate::pod::transfer::{Transfer, TransferSpec};

/// The kubelet ends it then, even if no controller runs.
pub const DEADLINE_SECONDS: u64 = 900;

/// Its name follows from its work, so that a controller that starts again finds the same pod.
pub fn build(
    workflow: &Workflow,
    garbage: &ArtifactGcBatch,
    config: &Config,
    image: &str,
) -> Result<Value, String> {
    let transfer = |(node, artifact): &(NodeId, manifest::Artifact)| {
        let node = workflow.status.nodes.get(node);
        let (started_at, finished_at) = node.map_or((None, None), |node| (node.started_at, node.finished_at));
        Transfer { artifact: artifact.clone(), started_at, finished_at, ..Transfer::default() }
    };
    // The workflow's completion began the next epoch. This pod must not delete what a retry uploads in that one.
    let epoch = workflow.state.epoch.saturating_sub(workflow.status.is_finished().into());
    let job = TransferSpec::new(garbage.artifacts.iter().map(transfer).collect(), false)
        .by(&workflow.metadata.uid, epoch);
    let (variables, (volumes, mounts)) = (job.variables(), job.secret_volumes(MAIN));
    let identity = digest(&json!([workflow.metadata.uid, workflow.state.epoch, variables]).to_string(), 10);

    let mut container = json!({
        "name": MAIN,
        "imagePullPolicy": "IfNotPresent",
        "command": [OWN_EXECUTOR_PATH, "--", PROGRAM_PATH, "artifacts", "delete"],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": resources::Namespace::default().task(),
    });
    containers::apply_own_settings(&mut container, &Value::Null, config);
    container["image"] = image.into();
    // The mounts in the ConfigMap's `executor` name volumes that only a step's pod has, so they are replaced.
    container["volumeMounts"] = mounts.into();
    append(&mut container["env"], variables);

    let settings = workflow.running_spec().cloned().unwrap_or_default();
    let mut spec = json!({
        "containers": [container],
        "volumes": volumes,
        "serviceAccountName": garbage.rule.service_account_name,
        "imagePullSecrets": settings.image_pull_secrets,
        "activeDeadlineSeconds": DEADLINE_SECONDS,
    });
    let patch = settings.artifact_gc.as_ref().map_or("", |rule| &rule.pod_spec_patch);
    match manifest::parse_text(patch).map_err(|reason| format!("artifactGC.podSpecPatch: {reason}"))? {
        Value::Null => {}
        patch @ Value::Object(_) => strategic_merge(&mut spec, &patch),
        _ => return Err("artifactGC.podSpecPatch is not a mapping".into()),
    }
    spec["restartPolicy"] = "Never".into();

    let mut labels = garbage.rule.pod_metadata.labels.clone();
    labels.insert(names::COMPONENT.into(), "artifact-gc".into());
    names::set_instance(&mut labels, &config.instance_id);
    let metadata = json!({
        "name": format!("{}-artgc-{identity}", workflow.name()),
        "labels": labels,
        "annotations": garbage.rule.pod_metadata.annotations,
        "ownerReferences": [workflow.owner_reference()],
    });
    Ok(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
}

/// How its work has ended, if it has. An injected sidecar may keep the pod itself running.
pub fn outcome(pod: &Pod) -> Option<Result<(), String>> {
    match pod.container(MAIN).and_then(|status| status.terminated()) {
        Some(end) if end.exit_code == 0 => Some(Ok(())),
        Some(end) if !end.message.trim().is_empty() => Some(Err(end.message.trim().into())),
        Some(end) => Some(Err(format!("its pod ended with {} (exit code {})", end.reason, end.exit_code))),
        None => pod.is_over().then(|| Err(format!("its pod ended before it ran: {}", pod.status.message))),
    }
}
