//! Finds the problems in manifests, with no cluster.

use std::collections::HashSet;
use std::path::PathBuf;

use podreeve_engine::edit::ParameterValues;
use podreeve_model::config::Config;
use podreeve_model::manifest::{CheckOptions, Diagnostic, REPOSITORIES, SourceSpan, WARM_PODS};
use serde::Serialize;
use serde_json::Value;

use super::manifest_files;
use super::unrendered::Unrendered;

#[derive(Serialize)]
pub struct Report {
    /// How many objects of Argo's four kinds were checked.
    pub manifests: usize,
    pub errors: usize,
    pub warnings: usize,
    pub problems: Vec<Diagnostic>,
    /// The Helm templates and kustomize patches that were not checked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Unrendered>,
}

/// Checks every manifest in these files and folders, against the controller's settings if they are given.
pub fn lint(paths: &[PathBuf], config: Option<&Config>) -> Report {
    let (documents, mut problems, skipped) = manifest_files::read_rendered(paths);
    let skipped_files: HashSet<_> = skipped.iter().map(|skipped| &*skipped.file).collect();
    let is_checked = |file: Option<&str>| file.is_none_or(|file| !skipped_files.contains(file));
    let defaults = config.and_then(|config| config.workflow_defaults.as_ref());
    let lacks_repository = config.is_some_and(|config| config.artifact_repository.is_none())
        && !documents.iter().any(|it| it.kind() == "ConfigMap" && it.name() == REPOSITORIES);
    problems.extend(documents.check_all(CheckOptions {
        submitting: false,
        defaults: defaults.map(|defaults| &defaults.spec),
        lacks_repository,
        default_warm_pods: defaults.and_then(|it| it.metadata.annotations.get(WARM_PODS)).map(String::as_str),
    }));
    problems.retain(|problem| is_checked(problem.place.as_ref().map(SourceSpan::file)));
    let checked = documents.iter().filter(|document| is_checked(document.file()));
    let manifests = checked.filter_map(|document| document.argo_kind()).count();
    let errors = problems.iter().filter(|problem| problem.is_error()).count();
    Report { manifests, errors, warnings: problems.len() - errors, problems, skipped }
}

/// The names among `parameters` that occur nowhere in `objects`, and so are probably typos.
pub fn unmentioned_parameters(parameters: &ParameterValues, objects: &[Value]) -> Vec<String> {
    let is_mentioned = |name: &str| objects.iter().any(|object| object.to_string().contains(name));
    parameters.iter().map(|(name, _)| name).filter(|name| !is_mentioned(name)).cloned().collect()
}
