//! What is wrong with a manifest, where, and what to do about it.

use std::fmt;

use serde::Serialize;

use super::{Kind, Path};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub kind: ProblemKind,
    /// The WorkflowTemplate or ClusterWorkflowTemplate that holds it, if not the object being checked.
    pub object: Option<(Kind, String)>,
    pub path: Path,
    pub message: String,
    pub help: Option<String>,
    /// The part of a longer text that is at fault, such as one tag of a script.
    pub(super) excerpt: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProblemKind {
    /// Refuses a run, because the setting that the user meant would be ignored.
    UnknownField,
    /// An error to `lint`. A run only warns, and takes the last value.
    RepeatedKey,
    /// Valid in Argo, and not built here.
    Unsupported,
    Invalid,
    /// Argo accepts it, and it cannot work: Kubernetes refuses it, or it never has its effect. An error to
    /// `lint`. A run only warns, because Argo runs the rest of such a workflow.
    FailsLater,
    /// Fails only if a run reaches it, and Argo accepts it: a warning in reports on files, and never a
    /// reason to refuse a workflow.
    Doubtful,
}

impl ProblemKind {
    /// Whether a workflow that has such a problem must not start.
    pub fn refuses_run(self) -> bool {
        match self {
            Self::UnknownField | Self::Unsupported | Self::Invalid => true,
            Self::RepeatedKey | Self::FailsLater | Self::Doubtful => false,
        }
    }
}

impl Problem {
    pub(super) fn new(kind: ProblemKind, path: Path, message: impl Into<String>) -> Self {
        Self { kind, object: None, path, message: message.into(), help: None, excerpt: None }
    }

    pub(super) fn help(&mut self, help: impl Into<String>) -> &mut Self {
        self.help = Some(help.into());
        self
    }

    /// Suggests the candidate that `written` is most likely a typo of, if any is close.
    pub(super) fn suggest(
        &mut self,
        written: &str,
        candidates: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> &mut Self {
        match closest(written, candidates) {
            Some(meant) => self.help(format!("did you mean {}?", Quoted(&meant))),
            None => self,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((kind, name)) = &self.object {
            write!(formatter, "{kind} {}: ", name.escape_debug())?;
        }
        if !self.path.0.is_empty() {
            write!(formatter, "{}: ", self.path)?;
        }
        formatter.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(formatter, "; {help}"))
    }
}

/// The user's text inside a message: on one line, and of a length that can be read.
pub(super) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, rest) = self.0.split_at(self.0.floor_char_boundary(160));
        formatter.write_str("`")?;
        for character in shown.chars() {
            if character.is_control() {
                write!(formatter, "{}", character.escape_default())?;
            } else {
                write!(formatter, "{character}")?;
            }
        }
        formatter.write_str(if rest.is_empty() { "`" } else { "...`" })
    }
}

pub(super) fn closest(
    written: &str,
    candidates: impl IntoIterator<Item = impl AsRef<str>>,
) -> Option<String> {
    // Comparing costs the product of the lengths, and no name is this long.
    if written.len() > 256 {
        return None;
    }
    let folded = written.to_lowercase();
    let max_distance = (folded.len() / 3).clamp(1, 4);
    let near = candidates.into_iter().filter_map(|candidate| {
        let candidate = candidate.as_ref();
        if candidate == written || candidate.len().abs_diff(folded.len()) > max_distance {
            return None;
        }
        let distance = strsim::osa_distance(&folded, &candidate.to_lowercase());
        (distance <= max_distance && distance < folded.len().max(candidate.len()))
            .then(|| (distance, candidate.to_owned()))
    });
    near.min().map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_name_is_suggested() {
        let fields = ["image", "imagePullPolicy", "command", "b"];
        assert_eq!(closest("iamge", fields).as_deref(), Some("image"));
        assert_eq!(closest("IMAGE_PULL_POLICY", fields).as_deref(), Some("imagePullPolicy"));
        assert_eq!(closest("volumes", fields), None);
        assert_eq!(closest("a", fields), None);
    }

    #[test]
    fn a_problem_reads_as_one_line_that_names_its_place() {
        let path =
            Path::of("spec").field("templates").item(0, "main").field("steps").item(0, "").item(1, "a");
        let mut problem = Problem::new(ProblemKind::Invalid, path, format!("no {}", Quoted("wrok\n")));
        problem.suggest("wrok", ["work"]);
        assert_eq!(
            problem.to_string(),
            r"spec.templates[main].steps[0][a]: no `wrok\n`; did you mean `work`?"
        );
    }
}
