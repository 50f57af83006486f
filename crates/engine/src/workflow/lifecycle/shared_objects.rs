//! Creates and deletes the objects that all of a workflow's steps share: its PersistentVolumeClaims and its
//! PodDisruptionBudget.

use podreeve_model::manifest::{self, Object, VolumeClaimGcStrategy, WorkflowSpec};
use podreeve_model::status::{Phase, StatedWait, Status, Workflow, names};
use serde_json::{Value, json};

use crate::workflow::error::WaitOrError;
use crate::workflow::interface::requests::{ObjectKind, ObjectRequests, owned_metadata};
use crate::workflow::nodes::NodeStore;
use crate::workflow::templates::Library;
use crate::workflow::variables::{Renderer, Resolver};

pub fn create(
    nodes: &mut NodeStore,
    library: &Library,
    requests: &mut ObjectRequests,
) -> Result<(), WaitOrError> {
    let (workflow, spec) = (&*nodes.workflow, &library.spec);
    let renderer = Renderer::new(Resolver::new(nodes, library), None, workflow.name());
    let pvcs = renderer
        .render_all(&spec.volume_claim_templates)
        .map_err(|error| error.within("volumeClaimTemplates"))?;
    let pdb = renderer
        .render_all(&spec.pod_disruption_budget)
        .map_err(|error| error.within("podDisruptionBudget"))?;
    let (mut objects, mut volumes) = (Vec::new(), Vec::new());
    for pvc in pvcs {
        let mut pvc = Value::Object(pvc);
        let volume = pvc["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let name = format!("{}-{volume}", workflow.name());
        let metadata = owned_metadata(workflow, &name);
        let own = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata});
        manifest::strategic_merge(&mut pvc, &own);
        volumes.push(Object::from_iter([
            ("name".into(), volume.into()),
            ("persistentVolumeClaim".into(), json!({"claimName": name})),
        ]));
        objects.push((ObjectKind::PersistentVolumeClaim, name, pvc));
    }
    if let Some(mut spec) = pdb {
        spec.entry("selector").or_insert_with(|| json!({"matchLabels": {names::WORKFLOW: workflow.name()}}));
        let pdb = json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": owned_metadata(workflow, workflow.name()),
            "spec": spec,
        });
        objects.push((ObjectKind::PodDisruptionBudget, workflow.name().to_owned(), pdb));
    }
    requests.create_all(objects)?;
    nodes.workflow.status.persistent_volume_claims = volumes;
    Ok(())
}

/// Deletes the objects of a workflow that is about to end with `phase`, as far as `volumeClaimGC` allows.
pub fn delete(
    workflow: &mut Workflow,
    spec: &WorkflowSpec,
    phase: Phase,
    requests: &mut ObjectRequests,
) -> Result<(), StatedWait> {
    let strategy = spec.volume_claim_gc.clone().unwrap_or_default().strategy;
    let deletes_pvcs = strategy == VolumeClaimGcStrategy::OnWorkflowCompletion || phase == Phase::Succeeded;
    let pvcs = pvc_names(&workflow.status).filter(|_| deletes_pvcs);
    let mut objects: Vec<_> = pvcs.map(|name| (ObjectKind::PersistentVolumeClaim, name.to_owned())).collect();
    if spec.pod_disruption_budget.is_some() && workflow.status.phase == Some(Phase::Running) {
        objects.push((ObjectKind::PodDisruptionBudget, workflow.name().to_owned()));
    }
    match requests.delete_all(objects) {
        Err(WaitOrError::Wait(reason)) => return Err(reason),
        // The workflow owns them, so Kubernetes still deletes them along with it.
        Err(WaitOrError::Error(reason)) => workflow.status.set_condition("SpecWarning", reason),
        Ok(()) if deletes_pvcs => workflow.status.persistent_volume_claims.clear(),
        Ok(()) => {}
    }
    Ok(())
}

/// The claims that were created from `volumeClaimTemplates`, and have not been deleted.
pub fn pvc_names(status: &Status) -> impl Iterator<Item = &str> {
    status
        .persistent_volume_claims
        .iter()
        .filter_map(|volume| volume.get("persistentVolumeClaim")?["claimName"].as_str())
}
