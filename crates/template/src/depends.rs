//! A DAG task's `depends`: `&&`, `||`, `!` and brackets over the results of other tasks.

use std::collections::BTreeSet;

use super::error::{Error, Evaluated, excerpt, suggestion, syntax_error};
use super::limits::{EvaluationLimit, MAX_DEPTH, MAX_SOURCE};

/// What may follow a task's name and a dot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TaskResult {
    Succeeded,
    Failed,
    Errored,
    Skipped,
    Omitted,
    Daemoned,
    AnySucceeded,
    AllFailed,
}

const RESULTS: [(&str, TaskResult); 8] = [
    ("Succeeded", TaskResult::Succeeded),
    ("Failed", TaskResult::Failed),
    ("Errored", TaskResult::Errored),
    ("Skipped", TaskResult::Skipped),
    ("Omitted", TaskResult::Omitted),
    ("Daemoned", TaskResult::Daemoned),
    ("AnySucceeded", TaskResult::AnySucceeded),
    ("AllFailed", TaskResult::AllFailed),
];

/// What a task's name means by itself.
const BARE: [TaskResult; 3] = [TaskResult::Succeeded, TaskResult::Skipped, TaskResult::Daemoned];

/// A parsed `depends`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Depends {
    /// Each mention of a task, in order.
    mentions: Vec<(String, Option<TaskResult>)>,
    condition: Clause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Clause {
    Mention(usize),
    Not(Box<Clause>),
    All(Vec<Clause>),
    Any(Vec<Clause>),
}

impl Depends {
    /// An empty text names no task and always holds.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut parser = Parser { text, rest: text.trim_start(), mentions: Vec::new() };
        let condition = parser.whole().map_err(|error| error.about(text))?;
        Ok(Self { mentions: parser.mentions, condition })
    }

    /// The tasks named, each once, in order.
    pub fn tasks(&self) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        self.mentions.iter().map(|(task, _)| task.as_str()).filter(|task| seen.insert(*task)).collect()
    }

    /// The results that are written out, with their tasks.
    pub fn results(&self) -> Vec<(&str, TaskResult)> {
        self.mentions.iter().filter_map(|(task, result)| Some((task.as_str(), (*result)?))).collect()
    }

    /// `has` says whether a task has a result. A bare task is `Succeeded || Skipped || Daemoned`.
    pub fn holds(&self, has: &dyn Fn(&str, TaskResult) -> bool) -> bool {
        self.test(&self.condition, has)
    }

    fn test(&self, condition: &Clause, has: &dyn Fn(&str, TaskResult) -> bool) -> bool {
        match condition {
            Clause::Mention(index) => match &self.mentions[*index] {
                (task, Some(result)) => has(task, *result),
                (task, None) => BARE.iter().any(|result| has(task, *result)),
            },
            Clause::Not(inner) => !self.test(inner, has),
            Clause::All(parts) => parts.iter().all(|part| self.test(part, has)),
            Clause::Any(parts) => parts.iter().any(|part| self.test(part, has)),
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    /// Never starts with a space.
    rest: &'a str,
    mentions: Vec<(String, Option<TaskResult>)>,
}

impl<'a> Parser<'a> {
    fn whole(&mut self) -> Evaluated<Clause> {
        EvaluationLimit::Source.unless(self.text.len() <= MAX_SOURCE)?;
        if self.rest.is_empty() {
            return Ok(Clause::All(Vec::new()));
        }
        let condition = self.any(0)?;
        if self.rest.is_empty() {
            Ok(condition)
        } else {
            syntax_error(self.offset(), "expected `&&` or `||`")
        }
    }

    fn any(&mut self, depth: usize) -> Evaluated<Clause> {
        let mut alternatives = Vec::new();
        loop {
            let mut parts = vec![self.operand(depth)?];
            while self.eat("&&") {
                parts.push(self.operand(depth)?);
            }
            alternatives.push(Clause::All(parts));
            if !self.eat("||") {
                return Ok(Clause::Any(alternatives));
            }
        }
    }

    fn operand(&mut self, depth: usize) -> Evaluated<Clause> {
        EvaluationLimit::Depth.unless(depth <= MAX_DEPTH)?;
        if self.eat("!") {
            return Ok(Clause::Not(Box::new(self.operand(depth + 1)?)));
        }
        if self.eat("(") {
            let inner = self.any(depth + 1)?;
            return if self.eat(")") { Ok(inner) } else { syntax_error(self.offset(), "expected `)`") };
        }
        if !self.rest.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return syntax_error(self.offset(), "expected a task's name");
        }
        let task = self.word();
        let result = if self.eat(".") { Some(self.result(task)?) } else { None };
        self.mentions.push((task.into(), result));
        Ok(Clause::Mention(self.mentions.len() - 1))
    }

    fn result(&mut self, task: &str) -> Evaluated<TaskResult> {
        let (offset, word) = (self.offset(), self.word());
        if let Some((_, result)) = RESULTS.iter().find(|(name, _)| *name == word) {
            return Ok(*result);
        }
        let hint = suggestion(word, RESULTS.map(|(name, _)| name));
        syntax_error(
            offset,
            format!("task result '{}' for task '{}' is invalid{hint}", excerpt(word), excerpt(task)),
        )
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "-_".contains(c));
        let word = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest.trim_start();
        word
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }
}
