//! What makes a spec valid, beyond its types.
//!
//! The verdict is that of Argo's validator. What that lets through, although it would fail if a run
//! reached it, is [`ProblemKind::Doubtful`]. `docs/lint.md` lists the few places where we are stricter.

mod artifacts;
mod call;
mod cron;
mod dag;
mod graph;
mod library;
mod loops;
mod names;
mod parameters;
mod pod;
mod policies;
mod resource;
mod scope;
mod steps;
mod tags;
mod template;
mod timing;
mod workflow;

use serde::Serialize;
use serde_json::Value;

pub(super) use self::cron::validate_cron;
pub(super) use self::library::missing_object;
use self::library::{Library, TemplateOwner};
pub use self::loops::FAN_OUT_LIMIT;
use self::scope::{Names, VisibleNames};
use super::{Kind, Path, Problem, ProblemKind, Templates, WorkflowSpec, unsupported};

/// What the engine calls before it starts a workflow. `spec` is already joined with its
/// `workflowTemplateRef` and the defaults, and `templates` holds what its `templateRef`s name.
/// Every problem returned refuses the run.
pub fn validate_submitted(spec: &WorkflowSpec, templates: &Templates) -> Vec<Problem> {
    let subject = SpecAndPath { spec, path: Path::of("spec"), stage: SubmitState::Submitted, metadata: None };
    let mut problems = validate(&subject, templates).problems;
    problems.retain(|problem| problem.kind.refuses_run());
    problems
}

pub(super) struct SpecAndPath<'a> {
    pub spec: &'a WorkflowSpec,
    pub path: Path,
    pub stage: SubmitState,
    /// The workflow's labels and annotations, if they are known.
    pub metadata: Option<&'a Value>,
}

/// How much may still be given to a spec before it runs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SubmitState {
    /// A workflow may yet choose the entrypoint and add parameters and volumes.
    Template,
    /// Its parameters may yet get their values.
    Unsubmitted,
    Submitted,
}

pub(super) struct Validation {
    pub problems: Vec<Problem>,
    /// The other objects whose templates a run can reach.
    pub reached: Vec<(Kind, String)>,
}

pub(super) fn validate(subject: &SpecAndPath, templates: &Templates) -> Validation {
    let library = Library::gather(subject.spec, templates);
    let mut validator = Validator { subject, library: &library, home: None, problems: Vec::new() };
    let globals = Names::of_workflow(subject, &library);
    validator.workflow(&globals);
    validator.unsupported(subject.spec, subject.path.clone());

    let tolerated = Names::tolerated();
    let scope = VisibleNames::new(&globals, &tolerated);
    for callee in &library.reached {
        validator.home = callee.home;
        let spec = if callee.home.is_some() { &Path::of("spec") } else { &subject.path };
        let path = spec.field("templates").item(callee.index, &callee.template.name);
        validator.template(callee.template, &path, &scope);
        if callee.home.is_some() {
            validator.unsupported(callee.template, path);
        }
    }
    Validation { problems: validator.problems, reached: library.objects().cloned().collect() }
}

struct Validator<'a> {
    subject: &'a SpecAndPath<'a>,
    library: &'a Library<'a>,
    /// The object whose template is being checked.
    home: TemplateOwner<'a>,
    problems: Vec<Problem>,
}

impl Validator<'_> {
    fn report(&mut self, kind: ProblemKind, path: Path, message: impl Into<String>) -> &mut Problem {
        self.problems.push_mut(Problem { object: self.home.cloned(), ..Problem::new(kind, path, message) })
    }

    fn invalid(&mut self, path: Path, message: impl Into<String>) -> &mut Problem {
        self.report(ProblemKind::Invalid, path, message)
    }

    fn doubtful(&mut self, path: Path, message: impl Into<String>) -> &mut Problem {
        self.report(ProblemKind::Doubtful, path, message)
    }

    /// How many names a "did you mean" may look at. It falls as problems pile up, so that thousands of
    /// slips among thousands of names take linear time.
    fn patience(&self) -> usize {
        if self.problems.len() < 20 { usize::MAX } else { 32 }
    }

    fn unsupported(&mut self, part: &impl Serialize, mut path: Path) {
        let known = self.problems.len();
        unsupported::find(&json(part), &mut path, &mut self.problems);
        for problem in &mut self.problems[known..] {
            problem.object = self.home.cloned();
        }
    }
}

fn json(part: &impl Serialize) -> Value {
    serde_json::to_value(part).expect("a manifest's types have only text for keys")
}

/// A text with a tag in it is known only at run time.
fn has_tag(text: &str) -> bool {
    text.contains("{{")
}

/// The text in a field of a JSON fragment, or "" if it has none.
fn text(field: Option<&Value>) -> &str {
    field.and_then(Value::as_str).unwrap_or_default()
}

/// The items in a field of a JSON fragment, with their places.
fn items(field: Option<&Value>) -> impl Iterator<Item = (usize, &Value)> {
    field.and_then(Value::as_array).into_iter().flatten().enumerate()
}
