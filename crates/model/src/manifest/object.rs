//! A whole object of one of the four kinds: its envelope, and the spec that it would run.

use std::collections::HashSet;

use serde_json::Value;

use super::decode::decode;
use super::problem::Quoted;
use super::validate::{
    SpecAndPath, SubmitState, Validation, missing_object, validate, validate_cron, validate_metadata,
    validate_warm_pods,
};
use super::{
    API_VERSION, CronWorkflowSpec, Kind, Path, Problem, ProblemKind, Templates, WorkflowSpec, argo_types,
    join_specs,
};

/// The most problems reported for one object. The most severe are kept.
const PROBLEM_LIMIT: usize = 1000;

argo_types! {
    pub struct SpecObject {
        pub api_version: String,
        pub kind: String,
        pub metadata: Value,
        pub spec: WorkflowSpec,
        pub status: Value,
    }

    pub struct CronObject {
        pub api_version: String,
        pub kind: String,
        pub metadata: Value,
        pub spec: CronWorkflowSpec,
        pub status: Value,
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CheckOptions<'a> {
    /// Whether the object is about to run. Its parameters must then have values, and repeated keys
    /// are only warnings.
    pub submitting: bool,
    /// The controller's `workflowDefaults`.
    pub defaults: Option<&'a WorkflowSpec>,
    /// Whether it is known that there is no default artifact repository.
    pub lacks_repository: bool,
    /// The value of `podreeve.dev/warm-pods` in the controller's `workflowDefaults`.
    pub default_warm_pods: Option<&'a str>,
}

/// The spec of a Workflow or a template, with an empty value in place of each that has the wrong type.
pub(super) fn decode_object(object: &Value) -> (Option<WorkflowSpec>, Vec<Problem>) {
    let (object, problems) = decode::<SpecObject>(object, Path::default());
    (object.map(|object| object.spec), problems)
}

pub(super) fn check(kind: Kind, object: &Value, templates: &Templates, options: CheckOptions) -> Validation {
    let (spec, mut problems, mut found, path, metadata) = if kind == Kind::CronWorkflow {
        let (cron, problems) = decode::<CronObject>(object, Path::default());
        let found = cron.as_ref().map(|cron| validate_cron(&cron.spec)).unwrap_or_default();
        let path = Path::of("spec").field("workflowSpec");
        (cron.map(|cron| cron.spec.workflow_spec), problems, found, path, &object["spec"]["workflowMetadata"])
    } else {
        let (spec, problems) = decode_object(object);
        (spec, problems, Vec::new(), Path::of("spec"), &object["metadata"])
    };
    let submit_state = match kind {
        _ if options.submitting => SubmitState::Submitted,
        Kind::CronWorkflow => SubmitState::Submitted,
        Kind::Workflow => SubmitState::Unsubmitted,
        Kind::WorkflowTemplate | Kind::ClusterWorkflowTemplate => SubmitState::Template,
    };
    let mut reached = Vec::new();
    match spec.map(|spec| join(&spec, &path, templates, options.defaults)) {
        None => {}
        Some(Err(problem)) => found.push(*problem),
        Some(Ok(spec)) => {
            let lacks_repository = options.lacks_repository && spec.artifact_repository_ref.is_none();
            let (metadata, default_warm_pods) = (Some(metadata), options.default_warm_pods);
            let subject = SpecAndPath {
                spec: &spec,
                path,
                submit_state,
                metadata,
                lacks_repository,
                default_warm_pods,
            };
            let validation = validate(&subject, templates);
            found.extend(validation.problems);
            reached = validation.reached;
            reached
                .extend(spec.workflow_template_ref.map(|it| (Kind::of_template(it.cluster_scope), it.name)));
        }
    }

    // A value of the wrong type was replaced by an empty one. Problems with that replacement are not the
    // user's.
    let replaced: HashSet<_> = problems
        .iter()
        .filter(|problem| problem.kind == ProblemKind::Invalid)
        .map(|problem| &problem.path.0[..])
        .collect();
    found.retain(|Problem { object, path, .. }| {
        object.is_some() || !(1..=path.0.len()).any(|length| replaced.contains(&path.0[..length]))
    });
    problems.extend(found);
    problems.extend(envelope(kind, object));
    if problems.len() > PROBLEM_LIMIT {
        problems.sort_by_key(|problem| (!problem.kind.refuses_run(), problem.kind == ProblemKind::Doubtful));
        let message = format!("{} more problems are not shown", problems.len() - PROBLEM_LIMIT);
        problems[PROBLEM_LIMIT] = Problem::new(problems[PROBLEM_LIMIT].kind, Path::default(), message);
        problems.truncate(PROBLEM_LIMIT + 1);
    }
    Validation { problems, reached }
}

fn join(
    spec: &WorkflowSpec,
    path: &Path,
    templates: &Templates,
    defaults: Option<&WorkflowSpec>,
) -> Result<WorkflowSpec, Box<Problem>> {
    let path = path.field("workflowTemplateRef");
    let template = spec.workflow_template_ref.as_ref().map(|reference| {
        let (kind, name) = (Kind::of_template(reference.cluster_scope), &reference.name);
        let found = templates.get(&(kind, name.clone()));
        found
            .map(|template| &**template)
            .ok_or_else(|| Box::new(missing_object(kind, name, path.field("name"), templates)))
    });
    join_specs(spec, template.transpose()?, defaults)
        .map_err(|message| Box::new(Problem::new(ProblemKind::Invalid, path, message)))
}

fn envelope(kind: Kind, object: &Value) -> Vec<Problem> {
    let mut problems = validate_metadata(&object["metadata"]);
    problems.extend(validate_warm_pods(kind, object));
    if object["apiVersion"] != API_VERSION {
        let message = format!("a cluster takes a {kind} only with `apiVersion: {API_VERSION}`");
        problems.push(Problem::new(ProblemKind::Doubtful, Path::of("apiVersion"), message));
    }
    let longest = kind.longest_name();
    if let Some(name) = object["metadata"]["name"].as_str().filter(|name| name.len() > longest) {
        let message =
            format!("{} has {} characters, and a {kind}'s name may have {longest}", Quoted(name), name.len());
        problems.push(Problem::new(ProblemKind::Invalid, Path::of("metadata").field("name"), message));
    }
    problems
}
