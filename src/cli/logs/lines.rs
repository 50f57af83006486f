//! One log's lines on their way to standard output.

use std::io::{
    IsTerminal, {self},
};
use std::sync::LazyLock;

use anstream::AutoStream;
use jiff::Timestamp;
use regex::{Captures, Regex};

use super::{Log, Options};
use crate::cli::output;
use crate::terminal::tree;

/// A longer line is broken, so that output with no line ends cannot fill the memory.
pub const MAX_LINE_LENGTH: u64 = 1024 * 1024;

pub struct Lines<'a> {
    options: &'a Options,
    prefix: String,
    is_for_terminal: bool,
}

impl<'a> Lines<'a> {
    pub fn new(log: &Log, options: &'a Options) -> Self {
        let prefix = log.label.as_ref().map(|label| tree::prefix(label, AutoStream::choice(&io::stdout())));
        Self { options, prefix: prefix.unwrap_or_default(), is_for_terminal: io::stdout().is_terminal() }
    }

    /// A pipe or a file gets the very bytes.
    pub fn print(&self, time: Option<Timestamp>, line: &[u8]) -> Result<(), output::Error> {
        let Options { grep, timestamps, .. } = self.options;
        if !self.is_for_terminal && self.prefix.is_empty() && grep.is_none() && !timestamps {
            return output::print_bytes(line);
        }
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        if grep.as_ref().is_some_and(|pattern| !pattern.is_match(line)) {
            return Ok(());
        }
        let time = time.filter(|_| *timestamps).map(|time| format!("{time:.9} "));
        let (prefix, time) = (&self.prefix, time.unwrap_or_default());
        match self.is_for_terminal {
            true => {
                output::print(format_args!("{prefix}{time}{}\n", harmless(&String::from_utf8_lossy(line))))
            }
            false => output::print_bytes(&[prefix.as_bytes(), time.as_bytes(), line, b"\n"].concat()),
        }
    }
}

/// The time that the kubelet has put before a line, and the line.
pub fn untimed(line: &[u8]) -> (Option<Timestamp>, &[u8]) {
    let space = line.iter().take(40).position(|byte| *byte == b' ');
    let time = |space| Some((str::from_utf8(&line[..space]).ok()?.parse().ok()?, space));
    space.and_then(time).map_or((None, line), |(time, space)| (Some(time), &line[space + 1..]))
}

/// A step may colour its line, and give the terminal no other command.
fn harmless(line: &str) -> String {
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(\x1b\[[0-9;:]*m)|\x1b\[[0-9;?]*[A-Za-z]|[\p{Cc}--\t]").expect("the pattern is valid")
    });
    // Of a progress bar that draws over itself, a terminal would show only the last state.
    let last = line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default();
    let kept =
        COMMAND.replace_all(last, |found: &Captures| found.get(1).map_or("", |it| it.as_str()).to_owned());
    if kept.contains('\x1b') { format!("{kept}\x1b[0m") } else { kept.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_can_colour_its_line_and_no_more() {
        assert_eq!(harmless("\x1b[31mred\tstill"), "\x1b[31mred\tstill\x1b[0m");
        assert_eq!(harmless("a\x1b[2Jb\x1b]0;title\x07\u{9b}c"), "ab]0;titlec");
        assert_eq!(harmless("10%\r100%\r"), "100%");
    }

    #[test]
    fn only_a_time_is_taken_from_the_start_of_a_line() {
        let time = "2030-01-01T00:00:00.5Z".parse().ok();
        assert_eq!(untimed(b"2030-01-01T00:00:00.500000000Z  a \xff"), (time, &b" a \xff"[..]));
        assert_eq!(untimed(b"the rest of a long line"), (None, &b"the rest of a long line"[..]));
    }
}
