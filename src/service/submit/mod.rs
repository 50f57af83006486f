//! Starts a workflow: applies the user's options to a manifest, lints it, and creates it.
//!
//! [`prepare`] and [`create`] are separate, so that a caller can check several workflows before any starts.

pub mod local;
mod manifest;
pub(super) mod templates;

use jiff::Timestamp;
use podreeve_engine::edit;
use podreeve_model::manifest::{CheckOptions, Diagnostic, Document, Documents};
use podreeve_model::status::{EncodeError, names};
use serde_json::{Value, json};

pub use self::manifest::{from_cluster, parse_kind, partition_workflows};
use super::workflows::SUBMITTED_AT;
use super::{Cluster, Error, lint};
use crate::kubernetes::kinds::WORKFLOWS;

/// The API server's alphabet for generated names. It has no vowels, so that a name spells no word.
const NAME_LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
/// The API server cuts a longer `generateName`, so that five more characters make at most 63.
const MAX_PREFIX_LENGTH: usize = 58;

/// What a user may change in a manifest as it is submitted.
#[derive(Clone, Debug, Default)]
pub struct SubmitOptions {
    /// The namespace that the user asked for. A manifest that names another is refused.
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub generate_name: Option<String>,
    pub labels: Vec<(String, String)>,
    pub instance_id: Option<String>,
    pub entrypoint: Option<String>,
    pub parameters: Vec<(String, String)>,
    pub service_account: Option<String>,
    pub priority: Option<i32>,
    pub skip_lint: bool,
}

/// A workflow that is ready to be created.
#[derive(Default)]
pub struct Prepared {
    pub object: Value,
    pub warnings: Vec<Diagnostic>,
    /// See [`lint::unmentioned_parameters`].
    pub unmentioned_parameters: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SubmitError {
    #[error("the files hold no Workflow")]
    NoWorkflow,
    /// With the `KIND/NAME` of a template or CronWorkflow that they do hold.
    #[error("the files hold no Workflow; create {0} with `kubectl apply`, and then use `submit --from {0}`")]
    OnlyTemplates(String),
    #[error("the files hold no Workflow, CronWorkflow or template to run")]
    NothingToRun,
    #[error("the files hold nothing called {name:?}; they have {choices}")]
    NoSuchManifest { name: String, choices: String },
    #[error("the files hold {0}; choose one with --from NAME or --from KIND/NAME")]
    Ambiguous(String),
    #[error("the manifest names the namespace {own}, and -n says {given}")]
    OtherNamespace { own: String, given: String },
    /// With every problem that lint found, warnings included.
    #[error("the workflow is not valid")]
    Invalid(Vec<Diagnostic>),
    #[error(transparent)]
    Request(#[from] Error),
}

/// Applies the options to `workflow`, and lints it against the cluster's templates.
pub async fn prepare(
    cluster: &Cluster,
    mut workflow: Document,
    options: &SubmitOptions,
) -> Result<Prepared, SubmitError> {
    let cluster = options.destination(cluster, &workflow)?;
    let original = workflow.value.clone();
    options.apply_to_metadata(&mut workflow.value, cluster.namespace());
    options.apply_to_spec(&mut workflow.value);
    let unchecked = Prepared { object: edit::creatable(&workflow.value), ..Prepared::default() };
    if options.skip_lint {
        return Ok(unchecked);
    }

    let mut objects = match templates::referenced_by(&cluster, &workflow.value["spec"]).await {
        // A user may be allowed to run a template and not to read it. The controller then makes the checks.
        Err(Error::Forbidden(_)) => return Ok(unchecked),
        templates => templates?,
    };
    let text = serde_json::to_vec_pretty(&objects).map_err(|error| Error::from(EncodeError::from(error)))?;
    let (templates, _) = Documents::from_bytes("the cluster's templates", &text);
    let warnings = refuse_errors(
        templates.check(&workflow, CheckOptions { submitting: true, ..CheckOptions::default() }),
    )?;
    objects.push(original);
    let unmentioned_parameters = lint::unmentioned_parameters(&options.parameters, &objects);
    Ok(Prepared { warnings, unmentioned_parameters, ..unchecked })
}

/// Creates a Workflow object in the namespace that it names. With `dry_run`, the API server stores nothing.
pub async fn create(cluster: &Cluster, mut object: Value, dry_run: bool) -> Result<Value, Error> {
    let now = format!("{:.6}", Timestamp::now());
    json_patch::merge(&mut object, &json!({"metadata": {"annotations": {SUBMITTED_AT: now}}}));
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or(cluster.namespace());
    cluster.within(namespace).create(WORKFLOWS, object, dry_run).await
}

/// A name such as the API server makes from a `generateName`.
pub(super) fn generate_name(prefix: &str) -> String {
    let letter = |_| char::from(NAME_LETTERS[fastrand::usize(..NAME_LETTERS.len())]);
    prefix.chars().take(MAX_PREFIX_LENGTH).chain((0..5).map(letter)).collect()
}

/// Returns the problems if all of them are only warnings.
pub(super) fn refuse_errors(problems: Vec<Diagnostic>) -> Result<Vec<Diagnostic>, SubmitError> {
    if problems.iter().any(Diagnostic::is_error) { Err(SubmitError::Invalid(problems)) } else { Ok(problems) }
}

impl SubmitOptions {
    /// The cluster within the namespace that `document` goes to.
    pub(super) fn destination(&self, cluster: &Cluster, document: &Document) -> Result<Cluster, SubmitError> {
        match (document.namespace(), self.namespace.as_deref()) {
            ("", _) => Ok(cluster.clone()),
            (own, Some(given)) if own != given => {
                Err(SubmitError::OtherNamespace { own: own.into(), given: given.into() })
            }
            (own, _) => Ok(cluster.within(own)),
        }
    }

    pub(super) fn apply_to_metadata(&self, workflow: &mut Value, namespace: &str) {
        let mut metadata = json!({"namespace": namespace});
        if self.name.is_some() || self.generate_name.is_some() {
            (metadata["name"], metadata["generateName"]) = (json!(self.name), json!(self.generate_name));
        }
        let instance = self.instance_id.iter().filter(|id| !id.is_empty()).map(|id| (names::INSTANCE_ID, id));
        for (key, value) in self.labels.iter().map(|(key, value)| (key.as_str(), value)).chain(instance) {
            metadata["labels"][key] = json!(value);
        }
        json_patch::merge(workflow, &json!({"metadata": metadata}));
    }

    /// A spec that is not a mapping is left as it is, for validation to report.
    pub(super) fn apply_to_spec(&self, object: &mut Value) {
        let pointer = if object["kind"] == "CronWorkflow" { "/spec/workflowSpec" } else { "/spec" };
        let Some(spec) = object.pointer_mut(pointer).filter(|spec| spec.is_object()) else { return };
        let fields = [
            ("entrypoint", json!(self.entrypoint)),
            ("serviceAccountName", json!(self.service_account)),
            ("priority", json!(self.priority)),
        ];
        for (field, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
            spec[field] = value;
        }
        for (name, value) in &self.parameters {
            edit::set_parameter(spec, name, value);
        }
    }
}
