//! The rules for artifacts: as arguments, as inputs and as outputs.

use super::Validator;
use super::names::NameKind;
use super::scope::VisibleNames;
use super::template::is_leaf;
use crate::manifest::{Artifact, Location, Packing, Path, Template};

impl Validator<'_> {
    pub(super) fn artifact_arguments(&mut self, artifacts: &[Artifact], path: &Path) {
        for (artifact, path) in self.named(artifacts, path) {
            match (artifact.from.is_empty(), artifact.from_expression.is_empty()) {
                (false, false) => {
                    self.invalid(path, "an artifact cannot have both `from` and `fromExpression`");
                }
                (true, true) if !artifact.has_location() => {
                    self.invalid(path, "an artifact argument needs `from` or a location, such as `s3`");
                }
                _ => {}
            }
        }
    }

    pub(super) fn input_artifacts(&mut self, template: &Template, path: &Path) {
        for (artifact, path) in self.named(&template.inputs.artifacts, path) {
            self.artifact_path(artifact, template, &path);
            self.location(&artifact.location(), &path);
            if !artifact.from.is_empty() {
                self.invalid(path.field("from"), "an input cannot have `from`")
                    .help("pass it as an argument");
            }
        }
    }

    pub(super) fn output_artifacts(&mut self, template: &Template, path: &Path, scope: &VisibleNames) {
        for (artifact, path) in self.named(&template.outputs.artifacts, path) {
            self.artifact_path(artifact, template, &path);
            self.global_name(&path, &artifact.global_name);
            self.expression(&artifact.from_expression, &path.field("fromExpression"), scope);
            if matches!(artifact.packing(), Some(Packing::Tar(Some(..-2 | 10..)))) {
                let level = path.field("archive").field("tar").field("compressionLevel");
                self.invalid(level, "a compression level is from 0 to 9, or -1 for the default");
            }
        }
    }

    pub(super) fn location(&mut self, location: &Location, path: &Path) {
        if location.git.as_ref().is_some_and(|git| git.repo.is_empty()) {
            self.invalid(path.field("git"), "a git location needs `repo`");
        }
    }

    /// Checks the names, and gives each artifact with its path.
    fn named<'v>(&mut self, artifacts: &'v [Artifact], path: &Path) -> Vec<(&'v Artifact, Path)> {
        let names = || artifacts.iter().map(|artifact| artifact.name.as_str());
        self.names(path, NameKind::Value, names());
        artifacts.iter().zip(names().enumerate().map(|(index, name)| path.item(index, name))).collect()
    }

    fn artifact_path(&mut self, artifact: &Artifact, template: &Template, path: &Path) {
        match (is_leaf(template), !artifact.path.is_empty()) {
            (true, false) => _ = self.invalid(path.clone(), "the artifact needs a `path` in the container"),
            (false, true) => {
                _ = self.invalid(path.field("path"), "only a template with a container has paths")
            }
            (true, true) | (false, false) => {}
        }
    }
}
