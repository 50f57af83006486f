//! `podreeve submit`: checks workflows, and creates them on a cluster.

use std::path::PathBuf;
use std::process::ExitCode;

use podreeve_model::manifest::{CheckOptions, Document, Documents, Kind};
use podreeve_model::status::{Workflow, names};
use serde_json::{Value, json};

use super::following::Following;
use super::parameters::{
    Parameters, {self},
};
use super::targets::Batch;
use super::verb::CommandResult;
use super::{format, output, submission};
use crate::service::{
    Cluster, KubeconfigFlags, edit, manifest_files, {self},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Files or folders, of which every Workflow is submitted; - is standard input
    #[arg(value_name = "FILE|DIR", required_unless_present = "from", conflicts_with = "from")]
    paths: Vec<PathBuf>,

    /// Submit the cluster's workflowtemplate/NAME, clusterworkflowtemplate/NAME or cronworkflow/NAME
    #[arg(long, value_name = "KIND/NAME", value_parser = origin)]
    from: Option<(Kind, String)>,

    #[command(flatten)]
    parameters: Parameters,

    /// Start at this template instead of the workflow's entrypoint
    #[arg(long, value_name = "TEMPLATE")]
    entrypoint: Option<String>,

    /// Give it this name
    #[arg(long)]
    name: Option<String>,

    /// Give it a name that begins so
    #[arg(long, value_name = "PREFIX", conflicts_with = "name")]
    generate_name: Option<String>,

    /// Add labels
    #[arg(short, long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = parameters::assignment)]
    labels: Vec<(String, String)>,

    /// Run its pods under this service account
    #[arg(long, value_name = "NAME")]
    serviceaccount: Option<String>,

    /// Its place in the queue, if the controller has one; higher is sooner
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true)]
    priority: Option<i32>,

    /// Give it to the controller that has this instanceID
    #[arg(long, value_name = "ID", env = "ARGO_INSTANCEID")]
    instanceid: Option<String>,

    /// Leave the checks to the controller, which alone knows its workflowDefaults
    #[arg(long)]
    no_lint: bool,

    /// Print the workflow instead of submitting it
    #[arg(long, conflicts_with_all = ["wait", "watch", "log"])]
    dry_run: bool,

    /// As --dry-run, with the API server's own checks and changes
    #[arg(long, conflicts_with_all = ["wait", "watch", "log", "dry_run"])]
    server_dry_run: bool,

    #[command(flatten)]
    following: Following,

    #[command(flatten)]
    cluster: KubeconfigFlags,
}

/// With kubectl's short names.
fn origin(text: &str) -> Result<(Kind, String), &'static str> {
    const FORMS: &str = "write workflowtemplate/NAME, clusterworkflowtemplate/NAME or cronworkflow/NAME";
    let (kind, name) = text.split_once('/').ok_or(FORMS)?;
    let kind = match kind.to_lowercase().trim_end_matches(".argoproj.io").trim_end_matches('s') {
        "workflowtemplate" | "wftmpl" => Kind::WorkflowTemplate,
        "clusterworkflowtemplate" | "cwftmpl" | "cwft" => Kind::ClusterWorkflowTemplate,
        "cronworkflow" | "cronwf" | "cwf" => Kind::CronWorkflow,
        _ => return Err(FORMS),
    };
    Ok((kind, name.into()))
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let written = if arguments.from.is_none() { read(&arguments.paths)? } else { Vec::new() };
    let cluster = Cluster::open(&arguments.cluster).await?;
    let documents = match &arguments.from {
        Some((kind, name)) => vec![instance(&cluster, *kind, name).await?],
        None => written,
    };
    // All are checked before any starts.
    let mut objects = Vec::new();
    for document in documents {
        objects.push(arguments.prepare(&cluster, document).await?);
    }
    let only_one = objects.len() == 1;
    let mut batch = Batch::of(cluster, Vec::new(), only_one);
    if arguments.dry_run || arguments.server_dry_run {
        for object in objects.iter_mut().filter(|_| arguments.server_dry_run) {
            *object = batch.cluster.submit(object.take(), true).await?;
        }
        format::print_objects(arguments.following.output, objects, only_one)?;
        return Ok(ExitCode::SUCCESS);
    }
    for object in objects {
        match batch.cluster.submit(object, false).await {
            Ok(created) => batch.workflows.push(Workflow::decode(created)?),
            Err(error) => batch.complain(error),
        }
    }
    arguments.following.report(batch, "submitted").await
}

fn read(paths: &[PathBuf]) -> CommandResult<Vec<Document>> {
    let (documents, problems) = manifest_files::read(paths);
    if output::problems(&problems) {
        return Err("nothing was submitted, because of the errors above".into());
    }
    let (workflows, others): (Vec<_>, Vec<_>) =
        documents.iter().cloned().partition(|document| document.argo_kind() == Some(Kind::Workflow));
    match (&workflows[..], others.iter().find(|other| other.argo_kind().is_some())) {
        ([], None) => return Err("the files hold no Workflow".into()),
        ([], Some(other)) => {
            let from = format!("{}/{}", other.kind().to_lowercase(), other.name());
            let advice = format!("create {from} with `kubectl apply`, and then use `submit --from {from}`");
            return Err(format!("the files hold no Workflow; {advice}").into());
        }
        _ => {}
    }
    for other in others {
        output::warn(format!("{} {} is no Workflow, and is not created", other.kind(), other.name()));
    }
    Ok(workflows)
}

async fn instance(cluster: &Cluster, kind: Kind, name: &str) -> CommandResult<Document> {
    let source = Document::new(cluster.manifest(kind, name).await?);
    let mut workflow = submission::workflow_of(kind, &source);
    if let Some(id) = source.value["metadata"]["labels"].get(names::INSTANCE_ID) {
        workflow.value["metadata"]["labels"][names::INSTANCE_ID] = id.clone();
    }
    Ok(workflow)
}

impl Arguments {
    /// The object to create.
    async fn prepare(&self, cluster: &Cluster, mut workflow: Document) -> CommandResult<Value> {
        let cluster = match (workflow.namespace(), self.cluster.namespace.as_deref()) {
            ("", _) => cluster.clone(),
            (own, Some(given)) if own != given => {
                return Err(format!("the workflow names the namespace {own}, and -n says {given}").into());
            }
            (own, _) => cluster.within(own),
        };
        let original = workflow.value.clone();
        self.apply(&mut workflow.value, cluster.namespace());
        if !self.no_lint {
            self.lint(&cluster, &workflow, original).await?;
        }
        Ok(edit::afresh(&workflow.value))
    }

    fn apply(&self, workflow: &mut Value, namespace: &str) {
        let mut metadata = json!({"namespace": namespace});
        if self.name.is_some() || self.generate_name.is_some() {
            (metadata["name"], metadata["generateName"]) = (json!(self.name), json!(self.generate_name));
        }
        let instance = self.instanceid.iter().filter(|id| !id.is_empty()).map(|id| (names::INSTANCE_ID, id));
        for (key, value) in self.labels.iter().map(|(key, value)| (key.as_str(), value)).chain(instance) {
            metadata["labels"][key] = json!(value);
        }
        json_patch::merge(workflow, &json!({"metadata": metadata}));
        let Some(spec) = workflow.get_mut("spec").filter(|spec| spec.is_object()) else { return };
        let fields = [
            ("entrypoint", json!(self.entrypoint)),
            ("serviceAccountName", json!(self.serviceaccount)),
            ("priority", json!(self.priority)),
        ];
        fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .for_each(|(field, value)| spec[field] = value);
        self.parameters.apply(spec);
    }

    /// Against the cluster's templates, which are the ones that it will run.
    async fn lint(&self, cluster: &Cluster, workflow: &Document, original: Value) -> CommandResult<()> {
        let mut objects = match cluster.templates_behind(&workflow.value["spec"]).await {
            // Being allowed to run a template does not take being allowed to read it.
            Err(service::Error::Forbidden(_)) => return Ok(()),
            templates => templates?,
        };
        let (library, _) =
            Documents::from_bytes("the cluster's templates", &serde_json::to_vec_pretty(&objects)?);
        if output::problems(&library.check(workflow, CheckOptions { submitting: true, defaults: None })) {
            return Err(
                "nothing was submitted, because of the errors above; --no-lint skips this check".into()
            );
        }
        objects.push(original);
        self.parameters.warn_of_strangers(&objects);
        Ok(())
    }
}
