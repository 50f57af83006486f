//! Why a tag, an expression or a condition has no value.

use super::EvaluationLimit;

/// `text` is the expression or condition at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A variable of Argo's that does not exist here.
    #[error("failed to resolve {{{{{}}}}}", excerpt(.0))]
    Unresolved(String),
    /// A variable that is declared but has no value, or an expression whose result is nil.
    #[error("{{{{{}}}}} has no value", excerpt(.0))]
    Absent(String),
    /// `offset` is in bytes from the start of `text`.
    #[error("cannot read `{}`: {cause} (at character {})", excerpt(.text), column(.text, *.offset))]
    Syntax { text: String, offset: usize, cause: String },
    #[error("failed to evaluate `{}`: {cause}", excerpt(.text))]
    Evaluation { text: String, cause: String },
    #[error("refused `{}`: {limit}", excerpt(.text))]
    Limit { text: String, limit: EvaluationLimit },
}

/// An [`Error`] on its way up, before the text at fault is attached.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum RawError {
    Unresolved(String),
    Absent(String),
    Syntax(usize, String),
    Evaluation(String),
    Limit(EvaluationLimit),
}

pub(super) type Evaluated<T> = Result<T, RawError>;

impl RawError {
    pub fn about(self, text: &str) -> Error {
        match self {
            Self::Unresolved(name) => Error::Unresolved(name),
            Self::Absent(name) => Error::Absent(name),
            Self::Syntax(offset, cause) => Error::Syntax { text: text.into(), offset, cause },
            Self::Evaluation(cause) => Error::Evaluation { text: text.into(), cause },
            Self::Limit(limit) => Error::Limit { text: text.into(), limit },
        }
    }
}

impl From<EvaluationLimit> for RawError {
    fn from(limit: EvaluationLimit) -> Self {
        Self::Limit(limit)
    }
}

pub(super) fn fail<T>(cause: impl Into<String>) -> Evaluated<T> {
    Err(RawError::Evaluation(cause.into()))
}

pub(super) fn syntax_error<T>(offset: usize, cause: impl Into<String>) -> Evaluated<T> {
    Err(RawError::Syntax(offset, cause.into()))
}

/// One short line of `text`. Messages are stored in the status, and the text may be a whole output.
pub(super) fn excerpt(text: &str) -> String {
    const CHARACTERS: usize = 160;
    let mut characters = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = characters.by_ref().take(CHARACTERS).collect();
    if characters.next().is_some() {
        line.push('…');
    }
    line
}

/// The position of `offset` in the text as [`excerpt`] shows it.
fn column(text: &str, offset: usize) -> usize {
    text.get(..offset).unwrap_or(text).trim_start().chars().count() + 1
}

/// "; did you mean `x`?" for the nearest of `known`, or nothing if none is near.
pub(super) fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let word = excerpt(word).to_lowercase();
    known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| format!("; did you mean `{name}`?"))
        .unwrap_or_default()
}
