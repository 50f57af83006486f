//! From files and flags to the one Workflow object that is to run.

use std::path::PathBuf;

use jiff::Timestamp;
use podreeve_engine::cron::{self, Trigger};
use podreeve_model::manifest::{API_VERSION, Document, Documents, Kind};
use podreeve_model::status::whole_seconds;
use serde_json::{Value, json};

use super::parameters::Parameters;

/// The API server's: no vowels, so that a generated name spells no word.
const NAME_LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
/// The API server cuts a longer `generateName`, so that five more characters make at most 63.
const MAX_PREFIX_LENGTH: usize = 58;

#[derive(clap::Args)]
#[group(id = "submission")]
pub struct Arguments {
    #[command(flatten)]
    pub parameters: Parameters,

    /// Start at this template instead of the workflow's entrypoint
    #[arg(long, value_name = "TEMPLATE")]
    entrypoint: Option<String>,

    /// Which workflow or template to run, if the files hold several
    #[arg(long = "from", value_name = "NAME")]
    chosen: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SubmissionError {
    #[error("the files hold no Workflow, CronWorkflow or template to run")]
    Nothing,
    #[error("the files hold nothing called {0:?}; they have {1}")]
    Unknown(String, String),
    #[error("the files hold {0}; choose one with --from NAME or --from KIND/NAME")]
    Several(String),
}

impl Arguments {
    /// The Workflow, with the flags applied. It keeps its place in its file, for diagnostics.
    pub fn submit(&self, documents: &Documents, paths: &[PathBuf]) -> Result<Document, SubmissionError> {
        let (kind, source) = self.choose(documents, paths)?;
        let mut workflow = workflow_of(kind, source);
        // A value of the wrong shape is left as it is, for validation to report.
        if let Some(spec) = workflow.value.get_mut("spec").filter(|spec| spec.is_object()) {
            if let Some(entrypoint) = &self.entrypoint {
                spec["entrypoint"] = entrypoint.as_str().into();
            }
            self.parameters.apply(spec);
        }
        Ok(workflow)
    }

    /// What `--from` names; or else the only Workflow; or else the only object in the first of `paths`.
    fn choose<'d>(
        &self,
        documents: &'d Documents,
        paths: &[PathBuf],
    ) -> Result<(Kind, &'d Document), SubmissionError> {
        let all: Vec<_> =
            documents.iter().filter_map(|document| Some((document.argo_kind()?, document))).collect();
        let &(_, first) = all.first().ok_or(SubmissionError::Nothing)?;
        let has_workflow = all.iter().any(|(kind, _)| *kind == Kind::Workflow);
        let fits = |(kind, document): &&(Kind, &Document)| match &self.chosen {
            Some(chosen) => is_called(document, chosen),
            None if has_workflow => *kind == Kind::Workflow,
            None => paths.first().is_some_and(|path| path.is_dir()) || document.file() == first.file(),
        };
        let mut candidates: Vec<_> = all.iter().filter(fits).copied().collect();
        // A file may be given both by name and within its folder.
        candidates.dedup_by(|(_, a), (_, b)| a.value == b.value);
        match (&candidates[..], &self.chosen) {
            ([only], _) => Ok(*only),
            ([], Some(chosen)) => Err(SubmissionError::Unknown(chosen.clone(), titles(&all))),
            _ => Err(SubmissionError::Several(titles(&candidates))),
        }
    }
}

/// The Workflow that runs `source`.
pub fn workflow_of(kind: Kind, source: &Document) -> Document {
    let with_spec = |spec: Value| json!({"apiVersion": API_VERSION, "kind": "Workflow", "spec": spec});
    let mut workflow = match kind {
        Kind::Workflow => return source.clone(),
        Kind::CronWorkflow => cron::new_workflow(&source.value, Trigger::Manual, Timestamp::now()),
        // One with only a `generateName` cannot be referred to.
        Kind::WorkflowTemplate | Kind::ClusterWorkflowTemplate if source.name().is_empty() => {
            with_spec(source.value["spec"].clone())
        }
        Kind::WorkflowTemplate | Kind::ClusterWorkflowTemplate => {
            let cluster_scope = kind == Kind::ClusterWorkflowTemplate;
            with_spec(json!({"workflowTemplateRef": {"name": source.name(), "clusterScope": cluster_scope}}))
        }
    };
    workflow["metadata"]["generateName"] = format!("{}-", stem(source)).into();
    workflow["metadata"]["namespace"] = source.namespace().into();
    Document::new(workflow)
}

/// Its name, or its `generateName` with no final dash.
fn stem(document: &Document) -> &str {
    match document.name() {
        "" => document.value["metadata"]["generateName"].as_str().unwrap_or_default().trim_end_matches('-'),
        name => name,
    }
}

fn is_called(document: &Document, chosen: &str) -> bool {
    let (kind, name) = chosen.split_once('/').unwrap_or((document.kind(), chosen));
    kind.eq_ignore_ascii_case(document.kind()) && name.trim_end_matches('-') == stem(document)
}

fn titles(documents: &[(Kind, &Document)]) -> String {
    let title =
        |(_, document): &(Kind, &Document)| format!("{}/{}", document.kind(), stem(document).escape_debug());
    documents.iter().map(title).collect::<Vec<_>>().join(", ")
}

/// As the API server makes one from a `generateName`.
pub fn generated_name(prefix: &str) -> String {
    let letter = |_| char::from(NAME_LETTERS[fastrand::usize(..NAME_LETTERS.len())]);
    prefix.chars().take(MAX_PREFIX_LENGTH).chain((0..5).map(letter)).collect()
}

/// The object as an API server would create it. One that was saved from a cluster starts afresh.
pub fn created(workflow: Document, now: Timestamp) -> Value {
    let given = &workflow.value["metadata"];
    let prefix = given["generateName"].as_str().unwrap_or("workflow-");
    let name = match workflow.name() {
        "" => generated_name(prefix),
        name => name.to_owned(),
    };
    let id = format!("{:032x}", fastrand::u128(..));
    let mut metadata = json!({
        "name": name,
        "namespace": if workflow.namespace().is_empty() { "default" } else { workflow.namespace() },
        "uid": format!("{}-{}-4{}-8{}-{}", &id[..8], &id[8..12], &id[13..16], &id[17..20], &id[20..]),
        "creationTimestamp": whole_seconds(now),
    });
    for field in ["generateName", "labels", "annotations"].into_iter().filter(|field| !given[field].is_null())
    {
        metadata[field] = given[field].clone();
    }
    json!({"apiVersion": API_VERSION, "kind": "Workflow", "metadata": metadata, "spec": workflow.value["spec"]})
}
