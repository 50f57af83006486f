//! One object from a file, of any kind, with the places where its values were written.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use super::diagnostic::SourceSpan;
use super::positions::Positions;
use super::source::SourceFile;
use crate::manifest::{Kind, Path, Problem, ProblemKind};

#[derive(Clone, Debug)]
pub struct Document {
    /// The caller may edit it. A problem is then shown at the nearest place that exists in the file.
    pub value: Value,
    pub(super) origin: Option<Provenance>,
}

#[derive(Clone, Debug)]
pub(super) struct Provenance {
    pub source: Arc<SourceFile>,
    pub positions: Positions,
    pub repeated_keys: Vec<(Range<usize>, String)>,
}

impl Document {
    /// An object that was not read from a file.
    pub fn new(value: Value) -> Self {
        Self { value, origin: None }
    }

    pub fn kind(&self) -> &str {
        self.value["kind"].as_str().unwrap_or_default()
    }

    /// Empty for an object with only a `generateName`.
    pub fn name(&self) -> &str {
        self.metadata("name")
    }

    pub fn namespace(&self) -> &str {
        self.metadata("namespace")
    }

    pub fn file(&self) -> Option<&str> {
        self.origin.as_ref().map(|origin| &*origin.source.name)
    }

    /// Which of Argo's four kinds it is. Other projects have a kind named Workflow, too.
    pub fn argo_kind(&self) -> Option<Kind> {
        let is_foreign = self.value["apiVersion"].is_string() && !self.has_argos_group();
        Kind::ALL.into_iter().find(|kind| kind.name() == self.kind() && !is_foreign)
    }

    fn has_argos_group(&self) -> bool {
        self.value["apiVersion"].as_str().is_some_and(|version| version.starts_with("argoproj.io"))
    }

    fn metadata(&self, field: &str) -> &str {
        self.value["metadata"][field].as_str().unwrap_or_default()
    }

    /// Its name in reports, such as `Workflow hello-`.
    pub(super) fn title(&self) -> String {
        let name = if self.name().is_empty() { self.metadata("generateName") } else { self.name() };
        format!("{} {}", self.kind().escape_debug(), name.escape_debug()).trim().to_owned()
    }

    /// Reports a misspelt or missing `kind`, which would otherwise hide the whole manifest from every check.
    pub(super) fn mistaken_kind(&self) -> Option<Problem> {
        let message = if self.kind().is_empty() { "`kind` is required" } else { "Argo has no such kind" };
        let mut problem = Problem::new(ProblemKind::Invalid, Path::of("kind"), message);
        problem.suggest(self.kind(), Kind::ALL.map(Kind::name));
        // Argo CD, Events and Rollouts share the group, but not these fields.
        let has_our_fields =
            ["entrypoint", "workflowSpec"].iter().any(|field| !self.value["spec"][field].is_null());
        let is_ours = self.kind().is_empty() || problem.help.is_some() || has_our_fields;
        (self.has_argos_group() && is_ours).then_some(problem)
    }

    /// The place to show for a problem at `path`, and how many of the path's segments were written.
    pub(super) fn locate(&self, path: &Path, problem: &Problem) -> Option<(SourceSpan, usize)> {
        let Provenance { source, positions, .. } = self.origin.as_ref()?;
        let (found, depth) = positions.follow(&self.value, path);
        let excerpt = problem.excerpt.as_deref().and_then(|excerpt| {
            let start = found.value.start + source.text.get(found.value.clone())?.find(excerpt)?;
            Some(start..start + excerpt.len())
        });
        let key = found.key.clone().filter(|_| problem.kind == ProblemKind::UnknownField);
        Some((SourceSpan::new(source, excerpt.or(key).unwrap_or_else(|| found.heading())), depth))
    }
}
