//! Checks every tag and expression of a text against the variables in scope.

use podreeve_template::{Error, Reference, TagBody, is_argo_variable, references, tags, when};
use serde_json::Value;

use super::collector::Problems;
use super::scope::{NameLookup, VisibleNames};
use super::{has_tag, misspelt};
use crate::manifest::path::Segment;
use crate::manifest::problem::{Quoted, closest};
use crate::manifest::{Path, Problem, ProblemKind};

/// A tag or an expression that reads from a step or a task, which must therefore come first.
pub(super) struct OutputReference {
    pub name: String,
    pub path: Path,
    pub excerpt: String,
    pub form: TagForm,
    /// A hook may read from its own step.
    pub is_in_hook: bool,
    /// It is in an argument for which the called template has no input, so no run resolves it.
    pub is_unused: bool,
}

impl OutputReference {
    /// The name of the step or task, if the variable starts with `root`.
    pub fn source(&self, root: &str) -> Option<&str> {
        let mut parts = self.name.split('.');
        let (first, source) = (parts.next()?, parts.next()?);
        // With nothing after it, this is `steps.name`: the reader's own name.
        (first == root && (source != "name" || parts.next().is_some())).then_some(source)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TagForm {
    /// A plain tag with which its text starts.
    Leading,
    Plain,
    Expression,
}

/// The scope in which some texts are checked, and the references to other steps that were found in them.
pub(super) struct Scan<'a> {
    scope: &'a VisibleNames<'a>,
    /// How to report a name that is not in scope.
    unknown: ProblemKind,
    /// Whether the texts are in an argument that no run resolves. Argo's validator still checks its plain tags.
    pub is_unused: bool,
    pub references: Vec<OutputReference>,
}

impl<'a> Scan<'a> {
    pub fn strict(scope: &'a VisibleNames<'a>) -> Self {
        Self { scope, unknown: ProblemKind::Invalid, is_unused: false, references: Vec::new() }
    }

    /// For the places that Argo's validator does not look at, and whose texts a run may never use.
    pub fn lenient(scope: &'a VisibleNames<'a>) -> Self {
        Self { unknown: ProblemKind::Doubtful, ..Self::strict(scope) }
    }
}

/// Checks every text and key inside `value`.
pub(super) fn check_json(problems: &mut Problems, value: &Value, path: &mut Path, scan: &mut Scan) {
    match value {
        Value::String(text) => check_text(problems, text, path, scan),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                path.within(Segment::item(index, item), |path| check_json(problems, item, path, scan));
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                path.within(Segment::Field(key.clone()), |path| {
                    check_text(problems, key, path, scan);
                    check_json(problems, field, path, scan);
                });
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

pub(super) fn check_text(problems: &mut Problems, text: &str, path: &Path, scan: &mut Scan) {
    let mut done = 0;
    for tag in tags(text) {
        check_unclosed(problems, &text[done..tag.range.start], true, path, scan);
        let written = &text[tag.range.clone()];
        match tag.body {
            TagBody::Variable(name) if is_argo_variable(name) => {
                let leads = tag.range.start == 0 && written[2..].starts_with(name);
                check_variable(
                    problems,
                    name,
                    if leads { TagForm::Leading } else { TagForm::Plain },
                    written,
                    path,
                    scan,
                );
            }
            TagBody::Variable(_) | TagBody::Expression(_) if scan.is_unused => {}
            TagBody::Variable(name) => misspelt::check(problems, name, written, path, scan.scope),
            TagBody::Expression(expression) => check_references(problems, expression, written, path, scan),
        }
        done = tag.range.end;
    }
    check_unclosed(problems, &text[done..], false, path, scan);
}

/// Checks a field that is an expression as a whole, and is read once its tags are replaced.
pub(super) fn check_expression(problems: &mut Problems, expression: &str, path: &Path, scope: &VisibleNames) {
    if !expression.is_empty() && !has_tag(expression) {
        check_references(problems, expression, expression, path, &mut Scan::lenient(scope));
    }
}

/// Checks the syntax of a `when`, with a plain word in place of each tag.
pub(super) fn check_when(problems: &mut Problems, written: &str, path: &Path) {
    let (mut sample, mut done) = (String::new(), 0);
    for tag in tags(written) {
        sample += &written[done..tag.range.start];
        sample.push('x');
        done = tag.range.end;
    }
    sample += &written[done..];
    match when(&sample) {
        Err(Error::Syntax { cause, .. }) => {
            problems.doubtful(path.clone(), format!("the condition cannot be read: {cause}"));
        }
        Err(error) if done == 0 => _ = problems.doubtful(path.clone(), error.to_string()),
        Err(_) | Ok(_) => {}
    }
}

/// Looks between the tags for one such as `{{inputs.parameters.a}`.
fn check_unclosed(problems: &mut Problems, between: &str, before_tag: bool, path: &Path, scan: &Scan) {
    for (start, _) in between.match_indices("{{") {
        let body = between[start + 2..].trim_start();
        let rest = body.trim_start_matches(|next: char| next.is_alphanumeric() || "._-".contains(next));
        // A name may be written around a tag, as in `{{workflow.parameters.{{item}}}}`.
        let encloses_tag = rest.is_empty() && before_tag;
        if is_argo_variable(&body[..body.len() - rest.len()]) && !encloses_tag {
            let written = &between[start..between.len() - rest.len()];
            let tolerated = scan.scope.tolerates(written[2..].trim_start());
            let kind = if tolerated { ProblemKind::Doubtful } else { scan.unknown };
            let message = format!("the tag {} is not closed", Quoted(written));
            problems.report(kind, path.clone(), message).help("end it with `}}`").excerpt =
                Some(written.into());
        }
    }
}

fn check_references(problems: &mut Problems, expression: &str, written: &str, path: &Path, scan: &mut Scan) {
    let found = match references(expression) {
        Ok(found) => found,
        // Argo replaces the inner tag in one pass and may read the expression in a later one.
        Err(_) if has_tag(expression) => return,
        Err(error) => {
            return problems.invalid(path.clone(), error.to_string()).excerpt = Some(written.into());
        }
    };
    for Reference { path: name, .. } in found.iter().filter(|reference| !reference.optional) {
        if is_argo_variable(name) {
            check_variable(problems, name, TagForm::Expression, written, path, scan);
        } else {
            misspelt::check(problems, name, written, path, scan.scope);
        }
    }
}

fn check_variable(
    problems: &mut Problems,
    name: &str,
    form: TagForm,
    written: &str,
    path: &Path,
    scan: &mut Scan,
) {
    let lookup = scan.scope.lookup(name);
    if matches!((&lookup, form), (NameLookup::Value, _) | (NameLookup::Structure, TagForm::Expression)) {
        if name.starts_with("steps.") || name.starts_with("tasks.") {
            let (name, excerpt) = (name.into(), written.into());
            scan.references.push(OutputReference {
                name,
                path: path.clone(),
                excerpt,
                form,
                is_in_hook: false,
                is_unused: scan.is_unused,
            });
        }
        return;
    }
    // Argo leaves expressions to run time, by when a client or another template may have added these.
    let comes_later = form == TagForm::Expression
        && name.starts_with("workflow.")
        && matches!(
            name.split('.').nth(1),
            Some("labels" | "annotations" | "outputs" | "failures" | "priority")
        );
    let is_expected = form == TagForm::Expression && allows_for_absence(written);
    let kind = if comes_later || is_expected || scan.scope.tolerates(name) {
        ProblemKind::Doubtful
    } else {
        scan.unknown
    };
    let suggestion_limit = problems.suggestion_limit();
    let problem = problems.report(kind, path.clone(), format!("{} is not defined here", Quoted(name)));
    problem.excerpt = Some(written.into());
    explain(problem, name, &lookup, suggestion_limit);
}

/// Whether an expression has a word that tests for a missing value, which is nil in Argo.
fn allows_for_absence(expression: &str) -> bool {
    let mut words = expression.split(|next: char| !next.is_alphanumeric() && !"._".contains(next));
    words.any(|word| {
        matches!(word, "nil" | "in" | "sprig.default" | "sprig.empty" | "sprig.coalesce" | "sprig.hasKey")
    })
}

fn explain(problem: &mut Problem, name: &str, lookup: &NameLookup, suggestion_limit: usize) {
    let &NameLookup::Missing { known, parent } = lookup else { return };
    let (prefix, rest) = name.split_at(known);
    let part = rest.split('.').next().unwrap_or_default();
    let others = || parent.children.keys().take(suggestion_limit);
    let dashed = || others().find(|other| other.strip_prefix(part).is_some_and(|end| end.starts_with('-')));
    let in_expression =
        problem.excerpt.as_ref().is_some_and(|text| !text.starts_with("{{") || text.starts_with("{{="));
    let help = if prefix.is_empty() {
        match part {
            "item" => "only a step with withItems, withParam or withSequence has items".to_owned(),
            "pod" => "only a template that runs a pod has one".to_owned(),
            _ => return,
        }
    } else if let Some(dashed) = dashed().filter(|_| in_expression) {
        let meant = format!("{}['{dashed}']", &prefix[..known - 1]);
        format!("in an expression a dash subtracts; write {}", Quoted(&meant))
    } else if let Some(meant) = closest(part, others()) {
        format!("did you mean {}?", Quoted(&format!("{prefix}{meant}{}", &rest[part.len()..])))
    } else if matches!(prefix, "steps." | "tasks.") {
        format!("this template has no {} named {}", &prefix[..4], Quoted(part))
    } else if (1..=12).contains(&parent.children.len()) {
        let others: Vec<_> = others().map(|other| Quoted(other).to_string()).collect();
        format!("after {} can come {}", Quoted(prefix), others.join(", "))
    } else {
        return;
    };
    problem.help(help);
}
