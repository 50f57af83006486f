//! The objects that a workflow owns and all of its steps share: its claims and its disruption budget.

use podreeve_model::manifest::{
    Object, {self},
};
use podreeve_model::status::names;
use serde_json::{Value, json};

use super::{ObjectKind, Pass, Verb, WaitOrError};

impl Pass<'_> {
    /// Creates the workflow's claims and its disruption budget.
    pub(super) fn create_shared_objects(&mut self) -> Result<(), WaitOrError> {
        let workflow = self.workflow.name().to_owned();
        let scope = self.variables(None, &workflow);
        let claims = scope
            .render_all(&self.spec.volume_claim_templates)
            .map_err(|snag| snag.within("volumeClaimTemplates"))?;
        let budget = scope
            .render_all(&self.spec.pod_disruption_budget)
            .map_err(|snag| snag.within("podDisruptionBudget"))?;
        let (mut objects, mut volumes) = (Vec::new(), Vec::new());
        for claim in claims {
            let mut claim = Value::Object(claim);
            let volume = claim["metadata"]["name"].as_str().unwrap_or_default().to_owned();
            let name = format!("{workflow}-{volume}");
            let own = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": self.owned_metadata(&name)});
            manifest::strategic_merge(&mut claim, &own);
            let claimed = [
                ("name".into(), volume.into()),
                ("persistentVolumeClaim".into(), json!({"claimName": name})),
            ];
            volumes.push(Object::from_iter(claimed));
            objects.push((ObjectKind::PersistentVolumeClaim, name, claim));
        }
        if let Some(mut spec) = budget {
            spec.entry("selector").or_insert_with(|| json!({"matchLabels": {names::WORKFLOW: workflow}}));
            let metadata = self.owned_metadata(&workflow);
            let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec});
            objects.push((ObjectKind::PodDisruptionBudget, workflow, budget));
        }
        self.all_object_requests(
            objects.into_iter().map(|(kind, name, body)| (Verb::Create, kind, name, body)),
        )?;
        self.workflow.status.persistent_volume_claims = volumes;
        Ok(())
    }

    /// The metadata of an object that goes when the workflow does.
    pub(super) fn owned_metadata(&self, name: &str) -> Value {
        let owner = self.workflow.owner_reference();
        json!({"name": name, "labels": {names::WORKFLOW: self.workflow.name()}, "ownerReferences": [owner]})
    }
}
