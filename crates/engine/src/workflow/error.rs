//! Why the engine cannot do something: either not yet, or not at all.

use podreeve_model::manifest::Problem;
use podreeve_model::status::StatedWait;

/// More would make a message that nobody reads; `podreeve lint` shows them all.
const MAX_PROBLEMS_SHOWN: usize = 5;

#[derive(Debug, PartialEq)]
pub enum WaitOrError {
    /// A later pass may succeed, as when an object request is under way.
    Wait(StatedWait),
    /// The node or the workflow ends with this message.
    Error(String),
}

impl From<podreeve_template::Error> for WaitOrError {
    fn from(error: podreeve_template::Error) -> Self {
        Self::Error(error.to_string())
    }
}

impl From<serde_json::Error> for WaitOrError {
    fn from(error: serde_json::Error) -> Self {
        Self::Error(error.to_string())
    }
}

impl WaitOrError {
    pub fn into_message(self) -> String {
        let (Self::Error(message) | Self::Wait(StatedWait { message, .. })) = self;
        message
    }

    /// Names the field or the parameter that an error is in.
    pub fn within(self, field: &str) -> Self {
        match self {
            Self::Error(message) => Self::Error(format!("{field}: {message}")),
            wait @ Self::Wait(_) => wait,
        }
    }
}

/// Fails if any of the problems keeps a workflow from running.
pub fn check_problems(problems: &[Problem]) -> Result<(), WaitOrError> {
    let fatal: Vec<_> = problems.iter().filter(|problem| problem.kind.refuses_run()).cloned().collect();
    if fatal.is_empty() { Ok(()) } else { Err(WaitOrError::Error(list(&fatal))) }
}

fn list(problems: &[Problem]) -> String {
    let mut lines: Vec<_> = problems.iter().take(MAX_PROBLEMS_SHOWN).map(ToString::to_string).collect();
    if problems.len() > MAX_PROBLEMS_SHOWN {
        lines.push(format!("and {} more, which `podreeve lint` shows", problems.len() - MAX_PROBLEMS_SHOWN));
    }
    lines.join("; ")
}
