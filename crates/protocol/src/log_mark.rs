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
        // A step's name may hold the prefix. With its space escaped, the line's last prefix is the mark's own.
        let json = json.or(Err(fmt::Error))?.replace(PREFIX, r"podreeve-init:\u0020");
        write!(f, "{PREFIX}{word} {attempt} {json}")
    }
}

impl LogMark {
    /// The mark that ends `line`, and what comes before it: an item's last line may lack its newline.
    pub fn split(line: &str) -> Option<(&str, Self)> {
        let (before, mark) = line.rsplit_once(PREFIX)?;
        let (word, rest) = mark.split_once(' ')?;
        let (attempt, json) = rest.split_once(' ').map(|(attempt, json)| (attempt.to_owned(), json))?;
        let mark = match word {
            "begin" => Self::Begin { attempt, name: serde_json::from_str(json).ok()? },
            "end" => Self::End { attempt, record: serde_json::from_str(json).ok()? },
            _ => return None,
        };
        Some((before, mark))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const END: &str =
        r#"podreeve-init: end loop-1/0/0 {"cause":"exited","exitCode":3,"finishedAt":1700000000000}"#;

    #[test]
    fn a_mark_is_one_line_and_is_read_back_whatever_the_name_and_whatever_precedes_it() {
        let (_, end) = LogMark::split(END).unwrap();
        assert!(matches!(&end, LogMark::End { record: Record { exit_code: Some(3), .. }, .. }));
        let many = PREFIX.repeat(20);
        let names = ["print(3:pear)", "", "two\nlines, \"é\"", END, r#"podreeve-init: begin x "y""#, &many];
        let begins = names.map(|name| LogMark::Begin { attempt: "loop-1/0/0".into(), name: name.into() });
        for mark in begins.into_iter().chain([end]) {
            for before in ["", "no newline", "podreeve-init: begin x ", END] {
                let line = format!("{before}{mark}");
                assert_eq!(line.lines().count(), 1);
                assert_eq!(LogMark::split(&line), Some((before, mark.clone())), "{line}");
            }
        }
    }

    #[test]
    fn other_lines_are_no_marks() {
        let (cut, followed) = (&END[..END.len() - 1], format!("{END} and more"));
        for line in [
            "",
            "podreeve-init: ",
            "podreeve-init: \"x\": no such file",
            "podreeve-init: begin a b",
            cut,
            &followed,
        ] {
            assert_eq!(LogMark::split(line), None, "{line}");
        }
    }
}
