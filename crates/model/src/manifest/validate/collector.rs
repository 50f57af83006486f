//! Collects the problems that the rules find.

use serde::Serialize;

use super::json;
use super::library::TemplateOwner;
use crate::manifest::{Kind, Path, Problem, ProblemKind, unsupported};

/// The problems of one validation, in the order in which they were found.
#[derive(Default)]
pub(super) struct Problems {
    found: Vec<Problem>,
    /// The object that new problems are in, if that is not the one being validated.
    object: Option<(Kind, String)>,
}

impl Problems {
    /// Attributes the problems that follow to `owner`.
    pub fn set_owner(&mut self, owner: TemplateOwner) {
        self.object = owner.cloned();
    }

    /// Returns the problem, so that the caller can add help to it.
    pub fn push(&mut self, problem: Problem) -> &mut Problem {
        self.found.push_mut(Problem { object: self.object.clone(), ..problem })
    }

    pub fn report(&mut self, kind: ProblemKind, path: Path, message: impl Into<String>) -> &mut Problem {
        self.push(Problem::new(kind, path, message))
    }

    pub fn invalid(&mut self, path: Path, message: impl Into<String>) -> &mut Problem {
        self.report(ProblemKind::Invalid, path, message)
    }

    pub fn fails_later(&mut self, path: Path, message: impl Into<String>) -> &mut Problem {
        self.report(ProblemKind::FailsLater, path, message)
    }

    pub fn doubtful(&mut self, path: Path, message: impl Into<String>) -> &mut Problem {
        self.report(ProblemKind::Doubtful, path, message)
    }

    /// Reports each unsupported feature that a spec or a template uses.
    pub fn add_unsupported(&mut self, part: &impl Serialize, mut path: Path) {
        let mut refusals = Vec::new();
        unsupported::find(&json(part), &mut path, &mut refusals);
        for refusal in refusals {
            self.push(refusal);
        }
    }

    /// How many names a "did you mean" may compare. It drops once there are many problems, so that
    /// thousands of typos among thousands of names take linear time.
    pub fn suggestion_limit(&self) -> usize {
        if self.found.len() < 20 { usize::MAX } else { 32 }
    }

    pub fn into_vec(self) -> Vec<Problem> {
        self.found
    }
}
