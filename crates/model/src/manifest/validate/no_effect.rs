//! Warns of the fields that do nothing where they are written. Argo accepts them, so they never refuse a run.

use super::collector::Problems;
use super::json;
use crate::manifest::{Artifact, Executor, Path, Template, TemplateKind};

/// What only a template with a pod can use.
const OF_A_POD: [&str; 15] = [
    "archiveLocation",
    "automountServiceAccountToken",
    "daemon",
    "hostAliases",
    "initContainers",
    "metadata",
    "pendingTimeout",
    "podResources",
    "podSpecPatch",
    "priorityClassName",
    "schedulerName",
    "securityContext",
    "serviceAccountName",
    "sidecars",
    "volumes",
];
/// The same, but steps and a DAG pass these on to their pods.
const OF_SCHEDULING: [&str; 3] = ["affinity", "nodeSelector", "tolerations"];

pub(super) fn check_template(problems: &mut Problems, template: &Template, path: &Path) {
    check_executor(problems, template.executor.as_ref(), path);
    check_artifacts(problems, &template.inputs.artifacts, &path.field("inputs"));
    check_artifacts(problems, &template.outputs.artifacts, &path.field("outputs"));
    let Some(kind) = template.kind() else { return };
    // A suspend template's outputs go into its node as they are written.
    for (field, value) in [("result", &template.outputs.result), ("exitCode", &template.outputs.exit_code)] {
        if value.is_some() && kind != TemplateKind::Suspend {
            let message = format!("`{field}` has no effect here, because the run gives it its value");
            problems.doubtful(path.field("outputs").field(field), message);
        }
    }
    let fields = match kind {
        TemplateKind::Steps | TemplateKind::Dag => OF_A_POD.to_vec(),
        TemplateKind::Suspend => {
            let others = ["activeDeadlineSeconds", "failFast"];
            [&OF_A_POD[..], &OF_SCHEDULING, &others].concat()
        }
        TemplateKind::Container
        | TemplateKind::Script
        | TemplateKind::ContainerSet
        | TemplateKind::Resource
        | TemplateKind::Http => vec!["failFast"],
        TemplateKind::Data | TemplateKind::Plugin => return,
    };
    let written = json(template);
    let asks_for_nothing = |field: &str| matches!(field, "daemon" | "failFast") && written[field] == false;
    for field in fields.into_iter().filter(|field| !written[field].is_null() && !asks_for_nothing(field)) {
        let message = format!("`{field}` has no effect on a {} template", kind.field());
        problems.doubtful(path.field(field), message);
    }
}

fn check_artifacts(problems: &mut Problems, artifacts: &[Artifact], owner: &Path) {
    for (index, artifact) in artifacts.iter().enumerate().filter(|(_, it)| it.archive_logs == Some(true)) {
        let path = owner.field("artifacts").item(index, &artifact.name).field("archiveLogs");
        problems
            .doubtful(path, "`archiveLogs` has no effect on an artifact")
            .help("set it in `archiveLocation`");
    }
}

pub(super) fn check_executor(problems: &mut Problems, executor: Option<&Executor>, owner: &Path) {
    if executor.is_some_and(|executor| !executor.service_account_name.is_empty()) {
        problems
            .doubtful(
                owner.field("executor").field("serviceAccountName"),
                "the `executor` has no account of its own, so this has no effect",
            )
            .help("Podreeve's executor needs no permissions; a resource template uses `serviceAccountName`");
    }
}
