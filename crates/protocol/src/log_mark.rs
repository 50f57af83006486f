//! The lines by which a reused pod's log tells one item's output from the next one's.
//!
//! ```text
//! podreeve-init: begin loop-1234567890/0/0 "print(3:pear)"
//! podreeve-init: end loop-1234567890/0/0 {"cause":"exited","exitCode":0,"finishedAt":1700000000000}
//! ```

use std::fmt;

use super::Record;

const PREFIX: &str = "podreeve-init: ";

#[derive(Clone, Debug, PartialEq)]
pub enum LogMark {
    Begin {
        attempt: String,
        name: String,
    },
    /// The record has no values and no message. It stands in for the termination message of an ordinary pod.
    End {
        attempt: String,
        record: Record,
    },
}

impl fmt::Display for LogMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (word, attempt, json) = match self {
            Self::Begin { attempt, name } => ("begin", attempt, serde_json::to_string(name)),
            Self::End { attempt, record } => ("end", attempt, serde_json::to_string(record)),
        };
        write!(f, "{PREFIX}{word} {attempt} {}", json.or(Err(fmt::Error))?)
    }
}

impl LogMark {
    /// The mark that ends `line`, and what comes before it: an item's last line may lack its newline.
    pub fn split(line: &str) -> Option<(&str, Self)> {
        // A step's name may hold the prefix, so the last one need not be the mark's own.
        line.rmatch_indices(PREFIX).take(8).find_map(|(at, _)| {
            let (word, rest) = line[at + PREFIX.len()..].split_once(' ')?;
            let (attempt, json) = rest.split_once(' ').map(|(attempt, json)| (attempt.to_owned(), json))?;
            let mark = match word {
                "begin" => Self::Begin { attempt, name: serde_json::from_str(json).ok()? },
                "end" => Self::End { attempt, record: serde_json::from_str(json).ok()? },
                _ => return None,
            };
            Some((&line[..at], mark))
        })
    }
}
