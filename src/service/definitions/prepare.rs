//! Takes the objects of one kind from a user's files, applies the user's options to them, and lints them.

use std::collections::BTreeSet;

use podreeve_engine::edit;
use podreeve_model::manifest::{CheckOptions, Diagnostic, Document, Documents, Kind};
use serde_json::{Value, json};

use crate::service::submit::{SubmitError, SubmitOptions, refuse_errors, templates};
use crate::service::{Cluster, Error};

/// Objects that are ready to be created, or to replace those of their names.
pub struct Prepared {
    pub objects: Vec<Value>,
    pub warnings: Vec<Diagnostic>,
}

/// The objects may refer to each other, in any order, and to the cluster's templates. `schedule` replaces
/// a CronWorkflow's own schedules.
pub async fn prepare(
    cluster: &Cluster,
    kind: Kind,
    mut documents: Documents,
    options: &SubmitOptions,
    schedule: Option<&str>,
) -> Result<Prepared, SubmitError> {
    let mut chosen: Vec<_> = documents.iter().filter(|it| it.argo_kind() == Some(kind)).cloned().collect();
    let mut namespaces = BTreeSet::new();
    for document in &mut chosen {
        let destination = match kind {
            Kind::ClusterWorkflowTemplate => cluster.clone(),
            _ => options.destination(cluster, document)?,
        };
        options.apply_to_metadata(&mut document.value, destination.namespace());
        options.apply_to_spec(&mut document.value);
        if let Some(schedule) = schedule {
            json_patch::merge(
                &mut document.value,
                &json!({"spec": {"schedule": null, "schedules": [schedule]}}),
            );
        }
        namespaces.insert(destination.namespace().to_owned());
    }
    let objects = chosen.iter().map(|document| creatable(kind, document)).collect();
    if options.skip_lint {
        return Ok(Prepared { objects, warnings: Vec::new() });
    }

    let specs = documents.iter().map(|document| document.value["spec"].clone()).collect();
    for namespace in namespaces {
        match templates::referenced_by(&cluster.within(&namespace), &specs).await {
            // As in `submit`, the controller then makes the checks.
            Err(Error::Forbidden(_)) => return Ok(Prepared { objects, warnings: Vec::new() }),
            found => found?.into_iter().for_each(|template| documents.add_template(Document::new(template))),
        }
    }
    let warnings = refuse_errors(documents.check_each(&chosen, CheckOptions::default()))?;
    Ok(Prepared { objects, warnings })
}

fn creatable(kind: Kind, document: &Document) -> Value {
    let mut object = edit::creatable(&document.value);
    object["kind"] = kind.name().into();
    if kind == Kind::ClusterWorkflowTemplate {
        json_patch::merge(&mut object, &json!({"metadata": {"namespace": null}}));
    }
    object
}
