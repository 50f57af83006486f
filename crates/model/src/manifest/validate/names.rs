//! Argo's rules for the names of templates, steps, containers, parameters and artifacts.

use std::collections::HashSet;

use super::collector::Problems;
use super::has_tag;
use crate::manifest::Path;
use crate::manifest::problem::Quoted;

const MAX_NAME_LENGTH: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NameKind {
    /// A template's name. It follows the rule for `Node`, and cannot hold a tag.
    Template,
    /// The name of a step, a task or a container, which becomes part of a node's name.
    Node,
    /// The name of a parameter or an artifact.
    Value,
}

impl NameKind {
    fn broken_rule(self, name: &str) -> Option<&'static str> {
        let only =
            |extra: &str| name.chars().all(|next| next.is_ascii_alphanumeric() || extra.contains(next));
        match self {
            Self::Template | Self::Node if name.len() > MAX_NAME_LENGTH => Some("use at most 128 characters"),
            Self::Template | Self::Node if !only("-") || name.starts_with('-') => {
                Some("use letters, digits and `-`, and start with a letter or a digit")
            }
            Self::Value if !only("-_") => Some("use letters, digits, `-` and `_`"),
            Self::Template | Self::Node | Self::Value => None,
        }
    }
}

/// Checks that each item of the list at `path` has a well-formed name of its own.
pub(super) fn check_list<'n>(
    problems: &mut Problems,
    path: &Path,
    kind: NameKind,
    names: impl Iterator<Item = &'n str>,
) {
    let mut taken = HashSet::new();
    for (index, name) in names.enumerate() {
        check_item(problems, || path.item(index, name), kind, name, &mut taken);
    }
}

/// Checks one name, and adds it to those that are `taken`. The path is built only for a report.
pub(super) fn check_item<'n>(
    problems: &mut Problems,
    item: impl Fn() -> Path,
    kind: NameKind,
    name: &'n str,
    taken: &mut HashSet<&'n str>,
) {
    if name.is_empty() {
        problems.invalid(item(), "a name is required");
    } else if !taken.insert(name) {
        problems.invalid(item().field("name"), format!("the name {} is already taken", Quoted(name)));
    } else if kind == NameKind::Template || !has_tag(name) {
        check_syntax(problems, || item().field("name"), kind, name);
    }
}

pub(super) fn check_global_name(problems: &mut Problems, output: &Path, name: &str) {
    if !has_tag(name) {
        check_syntax(problems, || output.field("globalName"), NameKind::Value, name);
    }
}

fn check_syntax(problems: &mut Problems, path: impl Fn() -> Path, kind: NameKind, name: &str) {
    if let Some(help) = kind.broken_rule(name) {
        problems.invalid(path(), format!("{} is not a valid name", Quoted(name))).help(help);
    }
}
