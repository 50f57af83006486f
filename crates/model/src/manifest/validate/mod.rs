//! What makes a spec valid, beyond its types.
//!
//! A spec that Argo's validator refuses is refused here too. What Argo accepts, although it would fail if a
//! run reached it, is [`ProblemKind::Doubtful`](super::ProblemKind::Doubtful). `docs/lint.md` lists the few
//! places where we are stricter.
//!
//! Each module has the rules for one part of a manifest, as functions that report to [`Problems`]. Those that
//! must look beyond that part also take a [`RuleContext`].

mod annotations;
mod artifacts;
mod call;
mod callee;
mod collector;
mod container_set;
mod cron;
mod dag;
mod graph;
mod library;
mod loops;
mod metadata;
mod misspelt;
mod names;
mod no_effect;
mod parameters;
mod pod;
mod pod_fields;
mod policies;
mod resource;
mod scope;
mod steps;
mod tags;
mod template;
mod timing;
mod values;
mod volumes;
mod warm;
mod workflow;

use serde::Serialize;
use serde_json::Value;

use self::collector::Problems;
pub(super) use self::cron::validate_cron;
pub(super) use self::library::missing_object;
use self::library::{FoundTemplate, Library, Resolution, TemplateOwner};
pub use self::loops::FAN_OUT_LIMIT;
pub(super) use self::metadata::validate_metadata;
use self::scope::{Names, VisibleNames};
pub use self::warm::validate_default_warm_pods;
pub(super) use self::warm::validate_warm_pods;
use super::{Kind, Path, Problem, Step, Template, TemplateRef, Templates, WorkflowSpec};

/// What the engine calls before it starts a workflow. `spec` is already joined with its
/// `workflowTemplateRef` and the defaults, and `templates` holds what its `templateRef`s name.
/// Every problem returned refuses the run.
pub fn validate_submitted(spec: &WorkflowSpec, templates: &Templates) -> Vec<Problem> {
    let subject = SpecAndPath {
        spec,
        path: Path::of("spec"),
        submit_state: SubmitState::Submitted,
        metadata: None,
        lacks_repository: false,
        default_warm_pods: None,
    };
    let mut problems = validate(&subject, templates).problems;
    problems.retain(|problem| problem.kind.refuses_run());
    problems
}

/// The spec to validate, and where it is in its object.
pub(super) struct SpecAndPath<'a> {
    pub spec: &'a WorkflowSpec,
    pub path: Path,
    pub submit_state: SubmitState,
    /// The workflow's labels and annotations, if they are known.
    pub metadata: Option<&'a Value>,
    /// Whether it is known that the workflow will have no artifact repository.
    pub lacks_repository: bool,
    /// The value of `podreeve.dev/warm-pods` in the controller's `workflowDefaults`.
    pub default_warm_pods: Option<&'a str>,
}

impl SpecAndPath<'_> {
    /// Where a template is in the object that holds it.
    fn path_of(&self, found: &FoundTemplate) -> Path {
        let spec = if found.owner.is_some() { &Path::of("spec") } else { &self.path };
        spec.field("templates").item(found.index, &found.template.name)
    }
}

/// How much may still be given to a spec before it runs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SubmitState {
    /// A WorkflowTemplate. The workflow that uses it may still choose the entrypoint, and add parameters and
    /// volumes.
    Template,
    /// A Workflow in a file. Its parameters may still get their values from `-p`.
    Unsubmitted,
    /// A workflow that is about to run, so nothing more can be supplied.
    Submitted,
}

pub(super) struct Validation {
    pub problems: Vec<Problem>,
    /// The other objects whose templates a run can reach.
    pub reached: Vec<(Kind, String)>,
}

/// Checks the spec's own settings, and then each template that a run can reach.
pub(super) fn validate(subject: &SpecAndPath, templates: &Templates) -> Validation {
    let library = Library::gather(subject.spec, templates);
    let mut problems = Problems::default();
    let globals = Names::of_workflow(subject, &library);
    workflow::check(&mut problems, RuleContext { subject, library: &library, owner: None }, &globals);
    problems.add_unsupported(subject.spec, subject.path.clone());

    let tolerated = Names::tolerated();
    let scope = VisibleNames::new(&globals, &tolerated);
    for found @ &FoundTemplate { owner, template, .. } in &library.reached {
        problems.set_owner(owner);
        let path = subject.path_of(found);
        template::check(
            &mut problems,
            RuleContext { subject, library: &library, owner },
            template,
            &path,
            &scope,
        );
        if owner.is_some() {
            problems.add_unsupported(template, path);
        }
    }
    // These are only warnings, which the controller has no use for.
    if subject.metadata.is_some() {
        warm::check_fallbacks(&mut problems, RuleContext { subject, library: &library, owner: None });
    }
    Validation { problems: problems.into_vec(), reached: library.objects().cloned().collect() }
}

/// What a rule may read besides the part that it checks.
#[derive(Clone, Copy)]
struct RuleContext<'a> {
    subject: &'a SpecAndPath<'a>,
    library: &'a Library<'a>,
    /// The object whose template is being checked.
    owner: TemplateOwner<'a>,
}

impl<'a> RuleContext<'a> {
    /// What a call from the template that is being checked leads to.
    fn find(self, name: &str, reference: Option<&TemplateRef>) -> Resolution<'a> {
        self.library.find(self.owner, name, reference)
    }

    /// The template that a step calls, if that is known before the run.
    fn callee_of(self, step: &'a Step) -> Option<&'a Template> {
        match (&step.inline, self.find(&step.template, step.template_ref.as_ref())) {
            (Some(inline), _) => Some(inline),
            (None, Resolution::Found(callee)) => Some(callee.template),
            (None, Resolution::Dynamic | Resolution::NoObject | Resolution::NoTemplate(_)) => None,
        }
    }

    /// The `templateDefaults` that may apply to the template that is being checked.
    fn defaults(self) -> impl Iterator<Item = &'a Template> {
        self.library.defaults(self.owner)
    }
}

fn json(part: &impl Serialize) -> Value {
    serde_json::to_value(part).expect("a manifest's types have only text for keys")
}

/// A text with a tag in it is known only at run time.
fn has_tag(text: &str) -> bool {
    text.contains("{{")
}

/// Whether something replaces a part of the text before Kubernetes sees it: a tag, or the `$NAME` of a tool
/// such as `envsubst`.
fn is_placeholder(text: &str) -> bool {
    has_tag(text) || text.contains('$')
}

/// The text in a field of a JSON fragment, or "" if it has none.
fn text(field: Option<&Value>) -> &str {
    field.and_then(Value::as_str).unwrap_or_default()
}

/// The items in a field of a JSON fragment, with their indices.
fn items(field: Option<&Value>) -> impl Iterator<Item = (usize, &Value)> {
    field.and_then(Value::as_array).into_iter().flatten().enumerate()
}
