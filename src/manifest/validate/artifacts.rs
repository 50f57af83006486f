//! The rules for artifacts: as arguments, as inputs and as outputs.

use serde_json::Value;

use super::names::Style;
use super::scope::Scope;
use super::template::is_leaf;
use super::{Validator, text};
use crate::manifest::{Path, Template};

const STORES: [&str; 10] =
    ["artifactory", "azure", "gcs", "git", "hdfs", "http", "oss", "plugin", "raw", "s3"];

pub(super) fn has_location(artifact: &Value) -> bool {
    STORES.iter().any(|store| has(artifact, store))
}

fn has(artifact: &Value, field: &str) -> bool {
    !artifact[field].is_null() && artifact[field] != ""
}

impl Validator<'_> {
    pub(super) fn artifact_arguments(&mut self, artifacts: &[Value], path: &Path) {
        for (artifact, path) in self.named(artifacts, path) {
            if has(artifact, "from") && has(artifact, "fromExpression") {
                self.invalid(path, "an artifact cannot have both `from` and `fromExpression`");
            } else if !has(artifact, "from") && !has(artifact, "fromExpression") && !has_location(artifact) {
                self.invalid(path, "an artifact argument needs `from` or a location, such as `s3`");
            }
        }
    }

    pub(super) fn input_artifacts(&mut self, template: &Template, path: &Path) {
        for (artifact, path) in self.named(&template.inputs.artifacts, path) {
            self.artifact_path(artifact, template, &path);
            self.location(artifact, &path);
            if has(artifact, "from") {
                self.invalid(path.field("from"), "an input cannot have `from`")
                    .help("pass it as an argument");
            }
        }
    }

    pub(super) fn output_artifacts(&mut self, template: &Template, path: &Path, scope: &Scope) {
        for (artifact, path) in self.named(&template.outputs.artifacts, path) {
            self.artifact_path(artifact, template, &path);
            self.global_name(&path, text(artifact.get("globalName")));
            self.expression(text(artifact.get("fromExpression")), &path.field("fromExpression"), scope);
        }
    }

    pub(super) fn location(&mut self, location: &Value, path: &Path) {
        for (store, field) in [("git", "repo"), ("hdfs", "addresses"), ("hdfs", "path")] {
            if has(location, store) && !has(&location[store], field) {
                self.invalid(path.field(store), format!("a {store} location needs `{field}`"));
            }
        }
    }

    /// Checks the names, and gives each artifact with its path.
    fn named<'v>(&mut self, artifacts: &'v [Value], path: &Path) -> Vec<(&'v Value, Path)> {
        let names = || artifacts.iter().map(|artifact| text(artifact.get("name")));
        self.names(path, Style::Value, names());
        artifacts.iter().zip(names().enumerate().map(|(index, name)| path.item(index, name))).collect()
    }

    fn artifact_path(&mut self, artifact: &Value, template: &Template, path: &Path) {
        match (is_leaf(template), has(artifact, "path")) {
            (true, false) => _ = self.invalid(path.clone(), "the artifact needs a `path` in the container"),
            (false, true) => {
                _ = self.invalid(path.field("path"), "only a template with a container has paths")
            }
            (true, true) | (false, false) => {}
        }
    }
}
