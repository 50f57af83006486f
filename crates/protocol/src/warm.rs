//! A warm pod's containers start with no command, and get it in a [`Start`].
//!
//! Each executor waits by itself. The controller sends the starts once all of a pod's executors are waiting.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Spec;

/// An executor that waits ends by itself once it has had no controller for this long.
pub const WAITING_LIMIT: Duration = Duration::from_secs(60);

/// `PODREEVE_SPEC_VALUE_NAME` holds what the kubelet has made of `$(NAME)`. Only the kubelet knows which
/// variables it would have put in a command: those of `envFrom`, for one, but not the image's.
pub const VALUE_VARIABLE: &str = "PODREEVE_SPEC_VALUE_";

/// How many starts an executor takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Warm {
    /// One. From then on it is an ordinary executor.
    Ahead,
    /// One for each item, until it is terminated. Each item has its own reports, which name its attempt.
    Reused,
}

/// All that an ordinary pod would have told the executor about its command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Start {
    /// An executor takes one start for an attempt, ever.
    pub attempt: String,
    /// The step's name, for people who read a reused pod's log.
    pub name: String,
    /// The command and its arguments, still to be [expanded](expand).
    pub command: Vec<String>,
    /// The command gets these as they are, besides the container's own.
    pub variables: BTreeMap<String, String>,
    /// It has no channel, since the executor keeps the one that it has.
    pub spec: Spec,
    /// The declared outputs that would have gone with an ordinary pod. The next item must not find them.
    pub scratch: Vec<PathBuf>,
}

/// Replaces `$$` with `$`, and each `$(NAME)` that has a value, as the kubelet does. A value is not scanned again.
pub fn expand(text: &str, mut value: impl FnMut(&str) -> Option<String>) -> String {
    let mut expanded = String::with_capacity(text.len());
    let (mut rest, mut may_close) = (text, true);
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let open = after.strip_prefix('(').filter(|_| may_close);
        if let Some((name, tail)) = open.and_then(|open| open.split_once(')')) {
            expanded.push_str(&value(name).unwrap_or_else(|| format!("$({name})")));
            rest = tail;
        } else {
            may_close &= open.is_none();
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    expanded + rest
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Directive;

    #[test]
    fn references_are_expanded_once_and_all_else_stays() {
        let value = |name: &str| match name {
            "A" => Some("$(B)".into()),
            "B" => Some("é".into()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        for (text, expected) in [
            ("$(A) $(B)$(EMPTY).", "$(B) é."),
            ("$(NONE) $() $B ${B} $", "$(NONE) $() $B ${B} $"),
            ("$$(B) $$$(B) $$$$", "$(B) $é $$"),
            ("$(x$(B))", "$(x$(B))"),
            ("$(B $$ $(", "$(B $ $("),
            ("$é", "$é"),
        ] {
            assert_eq!(expand(text, value), expected, "{text}");
        }
    }

    #[test]
    fn the_directives_are_read_as_they_are_documented() {
        let read = |line: &str| serde_json::from_str::<Directive>(line).unwrap();
        let start = Start {
            attempt: "a/0/0".into(),
            command: vec!["true".into()],
            spec: Spec { result: true, deadline_millis: Some(5), ..Spec::default() },
            ..Start::default()
        };
        let line = r#"{"directive":"start","attempt":"a/0/0","command":["true"],"later":1,
            "spec":{"result":true,"deadlineMillis":5}}"#;
        assert_eq!(read(line), Directive::Start(start.into()));

        let item = |item: Directive| Directive::Item { attempt: "a/0/0".into(), item: item.into() };
        let stored = r#"{"directive":"item","attempt":"a/0/0","item":{"directive":"stored"}}"#;
        assert_eq!(read(stored), item(Directive::Stored));
        assert_eq!(read(&stored.replace("stored", "later")), item(Directive::Unknown));
    }
}
