//! The API server's rules for names and labels, which Argo's validator leaves to it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::collector::Problems;
use super::{is_placeholder, text};
use crate::manifest::problem::Quoted;
use crate::manifest::{Path, Problem};

const MAX_LABEL_LENGTH: usize = 63;
const MAX_SUBDOMAIN_LENGTH: usize = 253;

/// Checks an object's own `metadata`.
pub(in crate::manifest) fn validate_metadata(metadata: &Value) -> Vec<Problem> {
    let (mut problems, path) = (Problems::default(), Path::of("metadata"));
    for field in ["name", "generateName"] {
        let name = text(metadata.get(field));
        // Random letters follow a `generateName`, so it may end with a dash.
        let is_prefix = field == "generateName" && name.ends_with('-');
        let whole = if is_prefix { format!("{name}x") } else { name.into() };
        if !name.is_empty() && !is_placeholder(name) && !is_dns_subdomain(&whole) {
            problems
                .fails_later(path.field(field), format!("Kubernetes refuses the name {}", Quoted(name)))
                .help("use lower-case letters and digits, with `-` or `.` only between them");
        }
    }
    check_dns_label(&mut problems, text(metadata.get("namespace")), || path.field("namespace"));
    for (key, value) in metadata["labels"].as_object().into_iter().flatten() {
        check_label(&mut problems, key, text(Some(value)), &path);
    }
    problems.into_vec()
}

/// Checks the name of a namespace, a container or a volume. An empty one is left to other rules.
pub(super) fn check_dns_label(problems: &mut Problems, name: &str, path: impl Fn() -> Path) {
    let is_valid = name.len() <= MAX_LABEL_LENGTH && is_dns_part(name);
    if !name.is_empty() && !is_placeholder(name) && !is_valid {
        problems
            .fails_later(path(), format!("Kubernetes refuses the name {}", Quoted(name)))
            .help("use at most 63 lower-case letters and digits, with `-` only between them");
    }
}

pub(super) fn check_labels(problems: &mut Problems, labels: &BTreeMap<String, String>, metadata: &Path) {
    for (key, value) in labels {
        check_label(problems, key, value, metadata);
    }
}

fn check_label(problems: &mut Problems, key: &str, value: &str, metadata: &Path) {
    let is_valid_key = match key.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_label_text(name),
        None => is_label_text(key),
    };
    let is_valid_value = value.is_empty() || is_label_text(value);
    for (part, written, is_valid) in [("key", key, is_valid_key), ("value", value, is_valid_value)] {
        if !is_valid && !is_placeholder(written) {
            let message = format!("Kubernetes refuses {} as a label's {part}", Quoted(written));
            problems
                .fails_later(metadata.field("labels").field(key), message)
                .help("use at most 63 letters and digits, with `-`, `_` or `.` only between them");
        }
    }
}

fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= MAX_SUBDOMAIN_LENGTH && name.split('.').all(is_dns_part)
}

fn is_dns_part(part: &str) -> bool {
    is_word(part, "-") && !part.contains(|next: char| next.is_ascii_uppercase())
}

fn is_label_text(text: &str) -> bool {
    text.len() <= MAX_LABEL_LENGTH && is_word(text, "-_.")
}

/// Whether `text` is letters and digits, with any of `inner` between them.
fn is_word(text: &str, inner: &str) -> bool {
    let is_plain = |next: char| next.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|next| is_plain(next) || inner.contains(next))
}
