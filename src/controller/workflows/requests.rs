//! Sends a reconciler's requests to the API server, or to an image registry.

use podreeve_engine::reconciler::{PodVerb, Request, RequestError, RequestKind, WorkflowRef};
use podreeve_engine::workflow::{ObjectKind, ObjectRequest, Verb};
use podreeve_model::config::Config;
use podreeve_model::json::is_owned_by;
use serde_json::{Value, json};

use super::baselines::Baselines;
use super::memoization;
use crate::controller::api::{Api, Objects};
use crate::controller::pod_creation::create_pod;
use crate::controller::registry::Registries;
use crate::kubernetes::kinds;

pub async fn perform(
    api: &Api,
    registries: &Registries,
    baselines: &Baselines,
    config: &Config,
    workflow_ref: &WorkflowRef,
    request: Request,
) -> Result<Value, RequestError> {
    let (Request { kind, body }, namespace) = (request, &workflow_ref.namespace);
    let pods = api.of(kinds::PODS, namespace);
    match kind {
        RequestKind::ReadWorkflow => api.of(kinds::WORKFLOWS, namespace).get(&workflow_ref.name).await,
        RequestKind::SaveWorkflow => {
            api.of(kinds::WORKFLOWS, namespace).replace(&workflow_ref.name, body).await
        }
        RequestKind::CreatePod(_) => {
            let pod =
                serde_json::from_slice(&body).map_err(|error| RequestError::Refused(error.to_string()))?;
            create_pod(api, namespace, pod).await
        }
        RequestKind::FindPod(_, name) => pods.get(&name).await,
        RequestKind::Pod(pod, PodVerb::Read) => pods.get(&pod.name).await,
        RequestKind::Pod(pod, PodVerb::Patch) => pods.patch(&pod.name, body).await,
        RequestKind::Pod(pod, PodVerb::Delete) => pods.delete(&pod.name, body).await,
        RequestKind::Object(object_request) => {
            send_object_request(api, workflow_ref, &object_request, body).await
        }
        RequestKind::FindBaseline(selector) => baselines.find(api, namespace, &selector).await,
        RequestKind::LookUpImage(image) => {
            let access = serde_json::from_slice(&body).unwrap_or_default();
            registries.look_up(api, config, namespace, &image, &access).await
        }
    }
}

async fn send_object_request(
    api: &Api,
    workflow_ref: &WorkflowRef,
    object_request: &ObjectRequest,
    body: Vec<u8>,
) -> Result<Value, RequestError> {
    let (name, namespace) = (&object_request.name, workflow_ref.namespace.as_str());
    let objects = match object_request.kind {
        ObjectKind::WorkflowTemplate => api.of(kinds::WORKFLOW_TEMPLATES, namespace),
        ObjectKind::ClusterWorkflowTemplate => api.of(kinds::CLUSTER_WORKFLOW_TEMPLATES, ""),
        ObjectKind::ConfigMap => api.of(kinds::CONFIG_MAPS, namespace),
        ObjectKind::PersistentVolumeClaim => api.of(kinds::PERSISTENT_VOLUME_CLAIMS, namespace),
        ObjectKind::PodDisruptionBudget => api.of(kinds::POD_DISRUPTION_BUDGETS, namespace),
        ObjectKind::Service => api.of(kinds::SERVICES, namespace),
        ObjectKind::EndpointSlice => api.of(kinds::ENDPOINT_SLICES, namespace),
    };
    match object_request.verb {
        Verb::Read => objects.get(name).await,
        Verb::Create => match objects.create(body).await {
            Err(RequestError::AlreadyExists) => objects.get(name).await,
            created => created,
        },
        Verb::Apply(_) => objects.apply(name, body).await,
        Verb::Merge(_) => {
            memoization::store(&objects, name, &serde_json::from_slice(&body).unwrap_or_default()).await
        }
        Verb::Delete => {
            let deleted = delete_if_owned(&objects, name, &workflow_ref.uid).await?;
            if object_request.kind == ObjectKind::PersistentVolumeClaim {
                remove_pvc_protection(&objects, &deleted, &api.of(kinds::PODS, namespace)).await?;
            }
            Ok(deleted)
        }
    }
}

/// The name comes from the status, which users can edit, so the object is deleted only if the workflow owns it.
async fn delete_if_owned(objects: &Objects<'_>, name: &str, owner: &str) -> Result<Value, RequestError> {
    let object = objects.get(name).await?;
    if !is_owned_by(&object, owner) {
        return Err(RequestError::NotFound);
    }
    objects.delete(name, &json!({"preconditions": {"uid": object["metadata"]["uid"]}})).await?;
    Ok(object)
}

/// Kubernetes keeps a deleted PersistentVolumeClaim while any pod mounts it, and our finished pods stay for their
/// logs. So this removes the finalizer, unless a running pod mounts it, as one of a resource template's Job may. No
/// new pod can mount a PersistentVolumeClaim that is being deleted.
async fn remove_pvc_protection(
    pvcs: &Objects<'_>,
    pvc: &Value,
    pods: &Objects<'_>,
) -> Result<(), RequestError> {
    const PROTECTION: &str = "kubernetes.io/pvc-protection";
    let (metadata, name) = (&pvc["metadata"], pvc["metadata"]["name"].as_str().unwrap_or_default());
    let mounts = |pod: &Value| {
        let mut volumes = pod["spec"]["volumes"].as_array().into_iter().flatten();
        volumes.any(|volume| volume["persistentVolumeClaim"]["claimName"] == name)
    };
    let is_protected =
        metadata["finalizers"].as_array().is_some_and(|all| all.iter().any(|it| it == PROTECTION));
    if is_protected
        && !pods.any("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed", mounts).await?
    {
        let patch = json!({"metadata": {"uid": metadata["uid"], "$deleteFromPrimitiveList/finalizers": [PROTECTION]}});
        pvcs.patch(name, &patch).await?;
    }
    Ok(())
}
