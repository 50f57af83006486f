//! Finds variables that were meant to be Argo's, although their names do not start like one of them.
//!
//! A run leaves such a tag in its text, and an expression that reads such a variable fails.

use super::collector::Problems;
use super::scope::{NameLookup, VisibleNames};
use crate::manifest::problem::{Quoted, closest};
use crate::manifest::{Path, ProblemKind};

const LAST_RETRY: &str = "lastRetry";
const LAST_RETRY_FIELDS: [&str; 4] = ["exitCode", "status", "duration", "message"];
const ROOTS: [&str; 8] = ["workflow", "inputs", "outputs", "steps", "tasks", "item", "pod", "cronworkflow"];

/// `name` is the variable, and `written` is the tag or the expression that reads it.
pub(super) fn check(problems: &mut Problems, name: &str, written: &str, path: &Path, scope: &VisibleNames) {
    let Some((root, rest)) = name.split_once('.') else { return };
    if root.is_empty() || !name.chars().all(|next| next.is_alphanumeric() || "._-".contains(next)) {
        return;
    }
    let field = rest.split('.').next().unwrap_or_default();
    let problem = if root == LAST_RETRY {
        if LAST_RETRY_FIELDS.contains(&field) {
            return;
        }
        problems
            .fails_later(path.clone(), format!("{} is not defined", Quoted(name)))
            .help(format!("`{LAST_RETRY}` has {}", LAST_RETRY_FIELDS.join(", ")))
            .suggest(name, closest(field, LAST_RETRY_FIELDS).map(|field| format!("{LAST_RETRY}.{field}")))
    } else {
        let Some((meant, kind)) = meant_variable(root, rest, scope) else { return };
        problems
            .report(kind, path.clone(), format!("{} is not one of Argo's variables", Quoted(name)))
            .help(format!("did you mean {}?", Quoted(&meant)))
    };
    problem.excerpt = Some(written.into());
}

/// The variable that `root.rest` is close to. A short name such as `task.name` may belong to another
/// template language, and so is only doubtful.
fn meant_variable(root: &str, rest: &str, scope: &VisibleNames) -> Option<(String, ProblemKind)> {
    if closest(root, [LAST_RETRY]).is_some() && LAST_RETRY_FIELDS.contains(&rest) {
        return Some((format!("{LAST_RETRY}.{rest}"), ProblemKind::FailsLater));
    }
    let exists = |name: &String| matches!(scope.lookup(name), NameLookup::Value);
    let Some(meant_root) = closest(root, ROOTS) else {
        let mut with_root = ["inputs", "workflow"].into_iter().map(|first| format!("{first}.{root}.{rest}"));
        return with_root.find(|name| root == "parameters" && exists(name)).zip(Some(ProblemKind::Doubtful));
    };
    let meant = format!("{meant_root}.{rest}");
    let has_argos_form = rest.starts_with("parameters.") || rest.contains(".outputs.");
    match (exists(&meant), has_argos_form) {
        (true, true) => Some((meant, ProblemKind::FailsLater)),
        (true, false) | (false, true) => Some((meant, ProblemKind::Doubtful)),
        (false, false) => None,
    }
}
