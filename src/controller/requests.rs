//! Carries out a warden's requests.

use podreeve_engine::reconciler::{Failure, Job, PodJob, Request, Subject};
use podreeve_engine::workflow::{ErrandId, ObjectKind, Verb};
use podreeve_model::config::Config;
use serde_json::{Value, json};

use super::api::{
    Api, Collection, {self},
};
use super::fitting;
use super::registry::Registries;

pub async fn perform(
    api: &Api,
    registries: &Registries,
    config: &Config,
    subject: &Subject,
    request: Request,
) -> Result<Value, Failure> {
    let (Request { job, body }, namespace) = (request, &subject.namespace);
    let pods = api.of(api::PODS, namespace);
    match job {
        Job::ReadWorkflow => api.of(api::WORKFLOWS, namespace).get(&subject.name).await,
        Job::SaveWorkflow => api.of(api::WORKFLOWS, namespace).replace(&subject.name, body).await,
        Job::CreatePod(_) => {
            let pod = serde_json::from_slice(&body).map_err(|error| Failure::Refused(error.to_string()))?;
            fitting::create_pod(api, namespace, pod).await
        }
        Job::FindPod(_, name) => pods.get(&name).await,
        Job::Pod(pod, PodJob::Read) => pods.get(&pod.name).await,
        Job::Pod(pod, PodJob::Patch) => pods.patch(&pod.name, body).await,
        Job::Pod(pod, PodJob::Delete) => pods.delete(&pod.name, body).await,
        Job::Errand(errand) => run_errand(api, subject, &errand, body).await,
        Job::LookUpImage(image) => {
            let access = serde_json::from_slice(&body).unwrap_or_default();
            registries.look_up(api, config, namespace, &image, &access).await
        }
    }
}

async fn run_errand(
    api: &Api,
    subject: &Subject,
    errand: &ErrandId,
    body: Vec<u8>,
) -> Result<Value, Failure> {
    let (name, namespace) = (&errand.name, subject.namespace.as_str());
    let objects = match errand.kind {
        ObjectKind::WorkflowTemplate => api.of(api::WORKFLOW_TEMPLATES, namespace),
        ObjectKind::ClusterWorkflowTemplate => api.of(api::CLUSTER_WORKFLOW_TEMPLATES, ""),
        ObjectKind::ConfigMap => api.of(api::CONFIG_MAPS, namespace),
        ObjectKind::PersistentVolumeClaim => api.of(api::CLAIMS, namespace),
        ObjectKind::PodDisruptionBudget => api.of(api::BUDGETS, namespace),
        ObjectKind::Service => api.of(api::SERVICES, namespace),
        ObjectKind::EndpointSlice => api.of(api::ENDPOINT_SLICES, namespace),
    };
    match errand.verb {
        Verb::Read => objects.get(name).await,
        Verb::Create => match objects.create(body).await {
            Err(Failure::AlreadyExists) => objects.get(name).await,
            created => created,
        },
        Verb::Apply(_) => objects.apply(name, body).await,
        Verb::Merge(_) => merge(&objects, name, &serde_json::from_slice(&body).unwrap_or_default()).await,
        Verb::Delete => {
            let deleted = delete_own(&objects, name, &subject.uid).await?;
            if errand.kind == ObjectKind::PersistentVolumeClaim {
                unprotect(&objects, &deleted, &api.of(api::PODS, namespace)).await?;
            }
            Ok(deleted)
        }
    }
}

/// A workflow names the object, so the object's labels must show that it is meant to be written to.
async fn merge(objects: &Collection<'_>, name: &str, wanted: &Value) -> Result<Value, Failure> {
    let found = match objects.get(name).await {
        Err(Failure::NotFound) => return objects.create(wanted).await,
        found => found?,
    };
    let mut labels = wanted["metadata"]["labels"].as_object().into_iter().flatten();
    if let Some((key, value)) = labels.find(|(key, value)| found["metadata"]["labels"][key] != **value) {
        return Err(Failure::Refused(format!("it needs the label {key}: {value}")));
    }
    objects.merge(name, &json!({"metadata": {"uid": found["metadata"]["uid"]}, "data": wanted["data"]})).await
}

/// The names to delete come from the status, which users can edit, so the object must prove whose it is.
async fn delete_own(objects: &Collection<'_>, name: &str, owner: &str) -> Result<Value, Failure> {
    let object = objects.get(name).await?;
    let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    if !owners.any(|reference| reference["uid"] == owner) {
        return Err(Failure::NotFound);
    }
    objects.delete(name, &json!({"preconditions": {"uid": object["metadata"]["uid"]}})).await?;
    Ok(object)
}

/// Kubernetes keeps a deleted claim even for pods that have ended, and ours stay for their logs. So we let it
/// go, unless a live pod uses it, as one of a Job that a resource template made may. No new pod can start to.
async fn unprotect(claims: &Collection<'_>, claim: &Value, pods: &Collection<'_>) -> Result<(), Failure> {
    const PROTECTION: &str = "kubernetes.io/pvc-protection";
    let (metadata, name) = (&claim["metadata"], claim["metadata"]["name"].as_str().unwrap_or_default());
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
        claims.patch(name, &patch).await?;
    }
    Ok(())
}
