//! `podreeve logs`: prints what a workflow's steps have written.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::LazyLock;

use anstream::{AutoStream, ColorChoice};
use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};

use super::command::CommandResult;
use super::source::SourceFlags;
use super::{output, selection};
use crate::service::logs::{self, Log, LogOptions, LogSink, LogWarning};
use crate::terminal::tree;

#[derive(clap::Args)]
pub struct Arguments {
    /// Its name, or @latest for the one that was created last
    #[arg(value_name = "WORKFLOW")]
    name: String,

    /// Go on until the workflow, or the step, has ended
    #[arg(short, long, conflicts_with = "local")]
    follow: bool,

    /// Only this step, with all that is in it; or this pod
    #[arg(value_name = "STEP|POD")]
    step: Option<String>,

    /// A sidecar or an init container, instead of the step's own
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,

    /// Only the last lines of each log
    #[arg(long, value_name = "LINES")]
    tail: Option<usize>,

    /// Only what was written within this time, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = selection::duration)]
    since: Option<SignedDuration>,

    /// Only what was written from this time on, such as 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", conflicts_with = "since")]
    since_time: Option<Timestamp>,

    /// Begin each line with its time
    #[arg(long)]
    timestamps: bool,

    /// Only the lines that match
    #[arg(long, value_name = "REGEX")]
    grep: Option<regex::bytes::Regex>,

    /// Where this machine reaches the store of archived logs, if not where pods do
    #[arg(long, value_name = "URL", env = "PODREEVE_ARCHIVE_ENDPOINT")]
    archive_endpoint: Option<String>,

    #[command(flatten)]
    source: SourceFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let source = arguments.source.open().await?;
    let printer = Printer::new(arguments.grep.is_some() || arguments.timestamps);
    let since = arguments.since.map(|ago| Timestamp::now().checked_sub(ago).unwrap_or_default());
    let options = LogOptions {
        step: arguments.step,
        container: arguments.container,
        follow: arguments.follow,
        tail: arguments.tail,
        since: since.or(arguments.since_time),
        timestamps: arguments.timestamps,
        grep: arguments.grep,
        store_endpoint: arguments.archive_endpoint,
    };
    logs::logs(&source, &arguments.name, &options, &printer).await?;
    Ok(ExitCode::SUCCESS)
}

/// Prints log lines on standard output, each behind its step's name.
pub struct Printer {
    is_terminal: bool,
    colours: ColorChoice,
    always_ends_lines: bool,
}

impl Printer {
    /// Without `always_ends_lines`, a pipe or a file gets the exact bytes of a log that was asked for alone.
    pub fn new(always_ends_lines: bool) -> Self {
        let stdout = io::stdout();
        Self { is_terminal: stdout.is_terminal(), colours: AutoStream::choice(&stdout), always_ends_lines }
    }

    fn print(&self, log: &Log, time: Option<Timestamp>, line: &[u8]) -> Result<(), output::Error> {
        if !self.is_terminal && log.label.is_none() && !self.always_ends_lines {
            return output::print_bytes(line);
        }
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let prefix = log.label.as_ref().map(|label| tree::prefix(label, self.colours)).unwrap_or_default();
        let time = time.map(|time| format!("{time:.9} ")).unwrap_or_default();
        match self.is_terminal {
            true => {
                output::print(format_args!("{prefix}{time}{}\n", sanitize(&String::from_utf8_lossy(line))))
            }
            false => output::print_bytes(&[prefix.as_bytes(), time.as_bytes(), line, b"\n"].concat()),
        }
    }
}

impl LogSink for Printer {
    fn write(&self, log: &Log, time: Option<Timestamp>, line: &[u8]) -> io::Result<()> {
        self.print(log, time, line).map_err(io::Error::other)
    }

    fn warn(&self, warning: LogWarning) {
        output::warn(warning);
    }

    fn is_closed(&self) -> bool {
        output::is_closed()
    }
}

/// Keeps a line's colours, and removes every other control sequence that a terminal would act on.
fn sanitize(line: &str) -> String {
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
        assert_eq!(sanitize("\x1b[31mred\tstill"), "\x1b[31mred\tstill\x1b[0m");
        assert_eq!(sanitize("a\x1b[2Jb\x1b]0;title\x07\u{9b}c"), "ab]0;titlec");
        assert_eq!(sanitize("10%\r100%\r"), "100%");
    }
}
