//! The rules for artifacts: as arguments, as inputs and as outputs.

use super::collector::Problems;
use super::names::NameKind;
use super::scope::VisibleNames;
use super::template::is_leaf;
use super::{names, tags};
use crate::manifest::{Artifact, Location, Packing, Path, Template};

pub(super) fn check_arguments(problems: &mut Problems, artifacts: &[Artifact], path: &Path) {
    for (artifact, path) in check_names(problems, artifacts, path) {
        match (artifact.from.is_empty(), artifact.from_expression.is_empty()) {
            (false, false) => {
                problems.invalid(path, "an artifact cannot have both `from` and `fromExpression`");
            }
            (true, true) if !artifact.has_location() => {
                problems.invalid(path, "an artifact argument needs `from` or a location, such as `s3`");
            }
            _ => {}
        }
    }
}

pub(super) fn check_inputs(problems: &mut Problems, template: &Template, path: &Path) {
    for (artifact, path) in check_names(problems, &template.inputs.artifacts, path) {
        check_path(problems, artifact, template, &path);
        check_location(problems, &artifact.location(), &path);
        if !artifact.from.is_empty() {
            problems
                .invalid(path.field("from"), "an input cannot have `from`")
                .help("pass it as an argument");
        }
    }
}

pub(super) fn check_outputs(problems: &mut Problems, template: &Template, path: &Path, scope: &VisibleNames) {
    for (artifact, path) in check_names(problems, &template.outputs.artifacts, path) {
        check_path(problems, artifact, template, &path);
        names::check_global_name(problems, &path, &artifact.global_name);
        tags::check_expression(problems, &artifact.from_expression, &path.field("fromExpression"), scope);
        if matches!(artifact.packing(), Some(Packing::Tar(Some(..-2 | 10..)))) {
            let level = path.field("archive").field("tar").field("compressionLevel");
            problems.invalid(level, "a compression level is from 0 to 9, or -1 for the default");
        }
    }
}

pub(super) fn check_location(problems: &mut Problems, location: &Location, path: &Path) {
    if location.git.as_ref().is_some_and(|git| git.repo.is_empty()) {
        problems.invalid(path.field("git"), "a git location needs `repo`");
    }
}

/// Checks the names, and gives each artifact with its path.
fn check_names<'v>(
    problems: &mut Problems,
    artifacts: &'v [Artifact],
    path: &Path,
) -> Vec<(&'v Artifact, Path)> {
    let names = || artifacts.iter().map(|artifact| artifact.name.as_str());
    names::check_list(problems, path, NameKind::Value, names());
    artifacts.iter().zip(names().enumerate().map(|(index, name)| path.item(index, name))).collect()
}

fn check_path(problems: &mut Problems, artifact: &Artifact, template: &Template, path: &Path) {
    match (is_leaf(template), !artifact.path.is_empty()) {
        (true, false) => _ = problems.invalid(path.clone(), "the artifact needs a `path` in the container"),
        (false, true) => {
            _ = problems.invalid(path.field("path"), "only a template with a container has paths")
        }
        (true, true) | (false, false) => {}
    }
}
