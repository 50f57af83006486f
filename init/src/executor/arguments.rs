//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use podreeve_protocol::Spec;

use super::endpoint::Endpoint;
use super::{duration, shared, signals};

pub const HELP: &str = "\
Runs a command as a container's first process: reaps orphans, forwards signals, and leaves nothing behind.

Usage: podreeve-init [FLAGS] -- COMMAND [ARGUMENT...]
       podreeve-init install DIR      Copy this program to DIR/podreeve-init
       podreeve-init inspect          Print this container's processes, as JSON
       podreeve-init inspect --shell  Start a shell with the command's variables

Flags:
  --grace SECONDS       The time from the stop signal to KILL [default: 30]
  --stop-signal SIGNAL  The signal that asks the command to end [default: TERM]
  --deadline SECONDS    Stop the command after this long
  --stall DURATION      Stop the command once it has used no CPU and no I/O for this long, as in 10m
  --await TARGET        Start the command once this port, HOST:PORT, URL or file is there (repeatable)
  --quit URL            Send a POST to this URL once the command has ended (repeatable)
  --shared DIR          A folder that all of the pod's containers mount
  --name NAME           This container's name in that folder [default: main]
  --follow NAME         Stop the command, and exit 0, once container NAME has ended (repeatable)
  --after NAME          Start the command once container NAME has succeeded (repeatable)
  --verbose             Explain each signal, reap and directive on standard error
  --help                Print this text
  --version             Print the version
";

#[derive(Debug, PartialEq)]
pub enum Invocation {
    Run { flags: Box<Flags>, command: Vec<OsString> },
    Install(PathBuf),
    Inspect,
    Shell,
    Help,
    Version,
}

/// What a user with no controller can say instead of a spec.
#[derive(Debug, Default, PartialEq)]
pub struct Flags {
    pub follow: Vec<String>,
    pub awaited: Vec<Endpoint>,
    pub quit: Vec<Endpoint>,
    after: Vec<String>,
    name: Option<String>,
    shared: Option<PathBuf>,
    grace_millis: Option<u64>,
    deadline_millis: Option<u64>,
    stall_millis: Option<u64>,
    stop_signal: Option<String>,
    verbose: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum UsageError {
    #[error("there is no command after --")]
    NoCommand,
    #[error("there is a command after --, and the spec says to wait for one")]
    WarmCommand,
    #[error("{0:?} is not a flag, and a command goes after --")]
    Unknown(OsString),
    #[error("{0} needs a value")]
    NoValue(String),
    #[error("{flag} takes {expected}, not {value:?}")]
    BadValue { flag: String, expected: &'static str, value: OsString },
    #[error("install takes one folder")]
    Install,
    #[error("inspect takes only --shell")]
    Inspect,
}

pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Invocation, UsageError> {
    let mut arguments = arguments.into_iter().peekable();
    if arguments.next_if(|first| first == "install").is_some() {
        return match (arguments.next(), arguments.next()) {
            (Some(flag), None) if flag == "--help" || flag == "-h" => Ok(Invocation::Help),
            (Some(folder), None) if !folder.is_empty() => Ok(Invocation::Install(folder.into())),
            _ => Err(UsageError::Install),
        };
    }
    if arguments.next_if(|first| first == "inspect").is_some() {
        return match (arguments.next(), arguments.next()) {
            (None, _) => Ok(Invocation::Inspect),
            (Some(flag), None) if flag == "--shell" => Ok(Invocation::Shell),
            _ => Err(UsageError::Inspect),
        };
    }

    let mut flags = Flags::default();
    while let Some(argument) = arguments.next().filter(|argument| argument != "--") {
        let text = argument.to_str().unwrap_or_default();
        let (flag, joined) = text.split_once('=').map_or((text, None), |(flag, value)| (flag, Some(value)));
        let mut value = || {
            let value = joined.map(OsString::from).or_else(|| arguments.next_if(|next| next != "--"));
            value.map(|text| Value { flag, text }).ok_or_else(|| UsageError::NoValue(flag.into()))
        };
        match flag {
            "--help" | "-h" => return Ok(Invocation::Help),
            "--version" | "-V" => return Ok(Invocation::Version),
            "--grace" => flags.grace_millis = Some(value()?.millis()?),
            "--deadline" => flags.deadline_millis = Some(value()?.millis()?),
            "--stall" => flags.stall_millis = Some(value()?.duration()?),
            "--await" => flags.awaited.push(value()?.endpoint()?),
            "--quit" => flags.quit.push(value()?.url()?),
            "--verbose" if joined.is_none() => flags.verbose = true,
            "--stop-signal" => flags.stop_signal = Some(value()?.signal()?),
            "--shared" => flags.shared = Some(value()?.text.into()),
            "--name" => flags.name = Some(value()?.name()?),
            "--follow" => flags.follow.push(value()?.name()?),
            "--after" => flags.after.push(value()?.name()?),
            _ => return Err(UsageError::Unknown(argument)),
        }
    }
    // Only the spec tells whether there should be a command.
    Ok(Invocation::Run { flags: flags.into(), command: arguments.collect() })
}

impl Flags {
    /// `spec`, with what these flags say instead or as well.
    pub fn apply(self, spec: Spec) -> Spec {
        Spec {
            container: self.name.unwrap_or(spec.container),
            shared: self.shared.or(spec.shared),
            follow: [spec.follow, self.follow].concat(),
            after: [spec.after, self.after].concat(),
            grace_millis: self.grace_millis.unwrap_or(spec.grace_millis),
            deadline_millis: self.deadline_millis.or(spec.deadline_millis),
            stop_signal: self.stop_signal.or(spec.stop_signal),
            stall_millis: self.stall_millis.or(spec.stall_millis),
            verbose: self.verbose || spec.verbose,
            ..spec
        }
    }
}

struct Value<'a> {
    flag: &'a str,
    text: OsString,
}

impl Value<'_> {
    fn millis(self) -> Result<u64, UsageError> {
        self.read("a number of seconds", |text| {
            Duration::try_from_secs_f64(text.parse().ok()?).ok()?.as_millis().try_into().ok()
        })
    }

    fn duration(self) -> Result<u64, UsageError> {
        self.read("a duration such as 90s or 1h30m", |text| {
            duration::parse(text)?.as_millis().try_into().ok().filter(|millis| *millis > 0)
        })
    }

    fn endpoint(self) -> Result<Endpoint, UsageError> {
        self.read("a port, HOST:PORT, an http or https URL, or a path with a slash", Endpoint::parse)
    }

    fn url(self) -> Result<Endpoint, UsageError> {
        self.read("an http or https URL", |text| Endpoint::parse(text).filter(Endpoint::is_http))
    }

    fn signal(self) -> Result<String, UsageError> {
        self.read("a signal's name or number", |text| signals::number(text).map(|_| text.into()))
    }

    fn name(self) -> Result<String, UsageError> {
        self.read("a container's name", |text| shared::is_name(text).then(|| text.into()))
    }

    fn read<T>(self, expected: &'static str, read: impl Fn(&str) -> Option<T>) -> Result<T, UsageError> {
        let read = self.text.to_str().and_then(read);
        read.ok_or_else(|| UsageError::BadValue { flag: self.flag.into(), expected, value: self.text })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<Invocation, UsageError> {
        parse(line.split_whitespace().map(OsString::from))
    }

    #[test]
    fn flags_change_the_spec_and_stop_at_the_separator() {
        let line = "--shared=/s --name proxy --follow a --follow=b --grace 0.5 -- run --help -- x";
        let Ok(Invocation::Run { flags, command }) = parsed(line) else { panic!("{line} is a run") };
        assert_eq!(command, ["run", "--help", "--", "x"]);
        let expected = Spec {
            container: "proxy".into(),
            shared: Some("/s".into()),
            follow: vec!["a".into(), "b".into()],
            grace_millis: 500,
            result: true,
            ..Spec::default()
        };
        assert_eq!(flags.apply(Spec { result: true, ..Spec::default() }), expected);
    }

    #[test]
    fn a_mistake_is_named() {
        for (line, message) in [
            ("sleep 1", "\"sleep\" is not a flag, and a command goes after --"),
            ("--name -- x", "--name needs a value"),
            ("--name ../a -- x", "--name takes a container's name, not \"../a\""),
            ("--grace -1 -- x", "--grace takes a number of seconds, not \"-1\""),
            ("--deadline NaN -- x", "--deadline takes a number of seconds, not \"NaN\""),
            ("--stop-signal SOON -- x", "--stop-signal takes a signal's name or number, not \"SOON\""),
            ("--stall 0s -- x", "--stall takes a duration such as 90s or 1h30m, not \"0s\""),
            ("--quit 15020 -- x", "--quit takes an http or https URL, not \"15020\""),
            ("install a b", "install takes one folder"),
            ("inspect main", "inspect takes only --shell"),
        ] {
            assert_eq!(parsed(line).unwrap_err().to_string(), message);
        }
    }
}
