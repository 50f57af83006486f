//! Prepares a workflow for a run on this machine, where the user's files stand in for the cluster.

use jiff::Timestamp;
use podreeve_model::config::Config;
use podreeve_model::manifest::{API_VERSION, CheckOptions, Document, Documents, Kind};
use podreeve_model::status::whole_seconds;
use serde_json::{Value, json};

use super::manifest::{base_name, workflow_of};
use super::{Prepared, SubmitError, SubmitOptions, generate_name, refuse_errors};
use crate::service::lint;

/// Which of the documents is to run.
#[derive(Clone, Copy, Debug)]
pub enum Choice<'a> {
    /// `NAME` or `KIND/NAME`.
    Named(&'a str),
    /// The only Workflow or, if there is none, the only manifest in the first file.
    FirstFile,
    /// The only Workflow or, if there is none, the only manifest.
    AnyFile,
}

/// Returns the workflow as an API server would have created it, and the templates, ConfigMaps and Secrets
/// that it may use. Of the options, only those that change the spec apply.
pub fn prepare(
    documents: &Documents,
    choice: Choice,
    options: &SubmitOptions,
    config: &Config,
) -> Result<(Prepared, Vec<Value>), SubmitError> {
    let (kind, source) = choose(documents, choice)?;
    let mut workflow = workflow_of(kind, source);
    options.apply_to_spec(&mut workflow.value);
    let defaults = config.workflow_defaults.as_ref().map(|defaults| &defaults.spec);
    let warnings = refuse_errors(
        documents.check(&workflow, CheckOptions { submitting: true, defaults, ..CheckOptions::default() }),
    )?;

    let objects = objects_for(documents, workflow.namespace());
    let unmentioned_parameters = lint::unmentioned_parameters(&options.parameters, &objects);
    let object = as_created(&workflow, Timestamp::now());
    Ok((Prepared { object, warnings, unmentioned_parameters }, objects))
}

/// Every object in the files. Where two namespaces have an object of one name, that of `namespace` comes first.
pub fn objects_for(documents: &Documents, namespace: &str) -> Vec<Value> {
    let mut objects: Vec<_> = documents.iter().collect();
    objects.sort_by_key(|object| or_default(object.namespace()) != or_default(namespace));
    objects.into_iter().map(|object| object.value.clone()).collect()
}

fn choose<'d>(documents: &'d Documents, choice: Choice) -> Result<(Kind, &'d Document), SubmitError> {
    let all: Vec<_> =
        documents.iter().filter_map(|document| Some((document.argo_kind()?, document))).collect();
    let &(_, first) = all.first().ok_or(SubmitError::NothingToRun)?;
    let has_workflow = all.iter().any(|(kind, _)| *kind == Kind::Workflow);
    let fits = |(kind, document): &&(Kind, &Document)| match choice {
        Choice::Named(name) => is_called(document, name),
        _ if has_workflow => *kind == Kind::Workflow,
        Choice::FirstFile => document.file() == first.file(),
        Choice::AnyFile => true,
    };
    let mut candidates: Vec<_> = all.iter().filter(fits).copied().collect();
    // A file may be given both by name and within its folder.
    candidates.dedup_by(|(_, a), (_, b)| a.value == b.value);
    match (&candidates[..], choice) {
        ([only], _) => Ok(*only),
        ([], Choice::Named(name)) => {
            Err(SubmitError::NoSuchManifest { name: name.into(), choices: titles(&all) })
        }
        _ => Err(SubmitError::Ambiguous(titles(&candidates))),
    }
}

fn is_called(document: &Document, chosen: &str) -> bool {
    let (kind, name) = chosen.split_once('/').unwrap_or((document.kind(), chosen));
    kind.eq_ignore_ascii_case(document.kind()) && name.trim_end_matches('-') == base_name(document)
}

fn titles(documents: &[(Kind, &Document)]) -> String {
    let title = |(_, document): &(Kind, &Document)| {
        format!("{}/{}", document.kind(), base_name(document).escape_debug())
    };
    documents.iter().map(title).collect::<Vec<_>>().join(", ")
}

/// The object as an API server would create it. A status or UID from an earlier run is dropped.
fn as_created(workflow: &Document, now: Timestamp) -> Value {
    let given = &workflow.value["metadata"];
    let prefix = given["generateName"].as_str().unwrap_or("workflow-");
    let name = match workflow.name() {
        "" => generate_name(prefix),
        name => name.to_owned(),
    };
    let id = format!("{:032x}", fastrand::u128(..));
    let mut metadata = json!({
        "name": name,
        "namespace": or_default(workflow.namespace()),
        "uid": format!("{}-{}-4{}-8{}-{}", &id[..8], &id[8..12], &id[13..16], &id[17..20], &id[20..]),
        "creationTimestamp": whole_seconds(now),
    });
    for field in ["generateName", "labels", "annotations"].into_iter().filter(|field| !given[field].is_null())
    {
        metadata[field] = given[field].clone();
    }
    json!({"apiVersion": API_VERSION, "kind": "Workflow", "metadata": metadata, "spec": workflow.value["spec"]})
}

fn or_default(namespace: &str) -> &str {
    if namespace.is_empty() { "default" } else { namespace }
}
