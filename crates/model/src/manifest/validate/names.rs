//! Argo's rules for the names of templates, steps, containers, parameters and artifacts.

use std::collections::HashSet;

use super::{Validator, has_tag};
use crate::manifest::Path;
use crate::manifest::problem::Quoted;

const MAX_NAME_LENGTH: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NameKind {
    /// As `Node`, but read before any tag is replaced.
    Template,
    /// Of what becomes part of a node's name.
    Node,
    /// Of a parameter or an artifact.
    Value,
}

impl NameKind {
    fn fault(self, name: &str) -> Option<&'static str> {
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

impl Validator<'_> {
    /// Checks that each item of the list at `path` has a well-formed name of its own.
    pub(super) fn names<'n>(&mut self, path: &Path, style: NameKind, names: impl Iterator<Item = &'n str>) {
        let mut taken = HashSet::new();
        for (index, name) in names.enumerate() {
            self.name(|| path.item(index, name), style, name, &mut taken);
        }
    }

    pub(super) fn name<'n>(
        &mut self,
        item: impl Fn() -> Path,
        style: NameKind,
        name: &'n str,
        taken: &mut HashSet<&'n str>,
    ) {
        if name.is_empty() {
            self.invalid(item(), "a name is required");
        } else if !taken.insert(name) {
            self.invalid(item().field("name"), format!("the name {} is already taken", Quoted(name)));
        } else if style == NameKind::Template || !has_tag(name) {
            self.well_formed(|| item().field("name"), style, name);
        }
    }

    pub(super) fn global_name(&mut self, output: &Path, name: &str) {
        if !has_tag(name) {
            self.well_formed(|| output.field("globalName"), NameKind::Value, name);
        }
    }

    fn well_formed(&mut self, path: impl Fn() -> Path, style: NameKind, name: &str) {
        if let Some(help) = style.fault(name) {
            self.invalid(path(), format!("{} is not a valid name", Quoted(name))).help(help);
        }
    }
}
