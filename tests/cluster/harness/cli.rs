//! The `podreeve` program of this checkout, run as a user would against a test's namespace.

use std::io::Write;
use std::process::{Command, Stdio};

use super::Namespace;

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub output: String,
    pub errors: String,
}

impl Namespace {
    /// The command, not yet started, for a test that must do something while it runs. The namespace
    /// follows the first word, which is the verb.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_podreeve"));
        command.args(&words[..1]).args(["-n", &self.name]).args(&words[1..]);
        command.env_clear().env("KUBECONFIG", super::state().join("kubeconfig"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn podreeve(&self, words: &[&str]) -> Ran {
        self.podreeve_reading(words, "")
    }

    pub fn podreeve_reading(&self, words: &[&str], input: &str) -> Ran {
        let mut child = self.command(words).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap().into()
    }
}

impl From<std::process::Output> for Ran {
    fn from(ended: std::process::Output) -> Self {
        let [output, errors] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: ended.status.code(), output, errors }
    }
}

impl Ran {
    /// Standard output, of a command that must have exited with 0.
    #[track_caller]
    pub fn succeeds(self) -> String {
        self.exits(0).output
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "it wrote:\n{}\nand as errors:\n{}", self.output, self.errors);
        self
    }
}
