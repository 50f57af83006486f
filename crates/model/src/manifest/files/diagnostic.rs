//! A problem at its place in a file, and its JSON for programs.

use std::ops::Range;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::json;

use super::document::Document;
use super::source::SourceFile;
use crate::manifest::problem::Quoted;
use crate::manifest::{Path, Problem, ProblemKind};

/// How many bytes of a line are shown on each side of a place. JSON is often one line.
pub const CONTEXT_BYTES: usize = 400;

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    pub problem: Problem,
    /// `None` for an object that was not read from a file.
    pub place: Option<SourceSpan>,
    /// The object that holds the problem, such as `Workflow hello-`.
    pub holder: Option<String>,
    /// The object that was being checked, if it is another.
    pub reached_from: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

impl Severity {
    pub(super) fn of(kind: ProblemKind, submitting: bool) -> Self {
        let is_error = if submitting { kind.refuses_run() } else { kind != ProblemKind::Doubtful };
        if is_error { Self::Error } else { Self::Warning }
    }
}

#[derive(Clone, Debug)]
pub struct SourceSpan {
    pub source: Arc<SourceFile>,
    /// Within one line.
    pub bytes: Range<usize>,
}

impl SourceSpan {
    pub(super) fn new(source: &Arc<SourceFile>, bytes: Range<usize>) -> Self {
        let start = source.text.floor_char_boundary(bytes.start);
        let end = source.text.floor_char_boundary(bytes.end.clamp(start, start + CONTEXT_BYTES));
        let marked = source.text[start..end].split('\n').next().unwrap_or_default();
        Self { source: source.clone(), bytes: start..start + marked.len() }
    }

    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// From 1.
    pub fn line(&self) -> usize {
        self.source.line(self.bytes.start).0
    }

    /// In characters, from 1.
    pub fn column(&self) -> usize {
        self.source.text[self.source.line(self.bytes.start).1..self.bytes.start].chars().count() + 1
    }

    pub(super) fn order(&self) -> (&str, usize) {
        (self.file(), self.bytes.start)
    }
}

impl Diagnostic {
    pub(super) fn new(holder: &Document, problem: Problem, severity: Severity) -> Self {
        let place = holder.locate(&problem.path, &problem).map(|(place, _)| place);
        Self { severity, problem, place, holder: Some(holder.title()), reached_from: None }
    }

    pub(super) fn of_file(place: SourceSpan, message: String) -> Self {
        let mut problem = Problem::new(ProblemKind::Invalid, Path::default(), message);
        // A no-break space is invisible, and the parser may fail only on the line after it.
        let (line, _) = place.source.line(place.bytes.start);
        let mut near = place.source.text.lines().enumerate().take(line).skip(line.saturating_sub(2));
        if let Some((index, _)) = near.find(|(_, text)| text.contains('\u{a0}')) {
            problem.help(format!(
                "line {} has a no-break space, which YAML does not take for a space",
                index + 1
            ));
        }
        Self { severity: Severity::Error, problem, place: Some(place), holder: None, reached_from: None }
    }

    pub(super) fn of_repeated_keys(document: &Document, severity: Severity) -> impl Iterator<Item = Self> {
        document.origin.iter().flat_map(move |origin| {
            origin.repeated_keys.iter().map(move |(at, key)| {
                let message = format!("the key {} is written twice, and only the last counts", Quoted(key));
                let problem = Problem::new(ProblemKind::RepeatedKey, Path::default(), message);
                Self {
                    place: Some(SourceSpan::new(&origin.source, at.clone())),
                    ..Self::new(document, problem, severity)
                }
            })
        })
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl Serialize for Diagnostic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let place = self.place.as_ref();
        let report = json!({
            "severity": self.severity,
            "kind": self.problem.kind,
            "file": place.map(SourceSpan::file),
            "line": place.map(SourceSpan::line),
            "column": place.map(SourceSpan::column),
            "object": self.holder,
            "usedBy": self.reached_from,
            "path": self.problem.path.to_string(),
            "message": self.problem.message,
            "help": self.problem.help,
        });
        report.serialize(serializer)
    }
}
