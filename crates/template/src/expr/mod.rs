//! The expr language of `{{= }}` and of `expression` fields, with Argo's functions and sprig's.
//!
//! The `expr-lang` crate does not serve. Its evaluator has no hook in which to count steps or bytes, so
//! `1..10000000000` or nested closures cannot be stopped from outside; its parser has no depth limit; and
//! it borrows variables whole by their first word, so one task's output would cost building all `tasks`.

mod builtin;
mod evaluator;
mod function;
mod json;
mod jsonpath;
mod lexer;
mod operator;
mod parser;
mod predicate;
mod scope;
mod sprig;
mod syntax;
mod value;

pub(super) use self::evaluator::Evaluator;
pub use self::syntax::Reference;
use self::value::Value;
use super::Context;
use super::error::{Error, Evaluated, fail};

/// The value of an expression, which is written without braces. Nil is `Null`.
pub fn evaluate(expression: &str, context: Context) -> Result<serde_json::Value, Error> {
    let value = Evaluator::new(context).run(expression);
    value.and_then(|value| value.to_serde()).map_err(|error| error.about(expression))
}

/// The text that Argo stores for `valueFrom.expression`, which is Go's `%v`: a list is `[a b]`, where
/// `{{= }}` gives `["a","b"]`. Nil is [`Error::Absent`], or [`Error::Unresolved`] if it came from a typo.
pub fn evaluate_text(expression: &str, context: Context) -> Result<String, Error> {
    let value = Evaluator::new(context).run_to_value(expression);
    value.map(|value| value.to_string()).map_err(|error| error.about(expression))
}

/// The value of a condition. Anything but a boolean is an error.
pub fn evaluate_bool(expression: &str, context: Context) -> Result<bool, Error> {
    let decide = |value| match value {
        Value::Bool(flag) => Ok(flag),
        other => fail(format!("the result is {}, not true or false", other.described())),
    };
    Evaluator::new(context).run_to_value(expression).and_then(decide).map_err(|error| error.about(expression))
}

/// Checks an expression's syntax and calls, and lists each variable that it reads, in order.
pub fn references(expression: &str) -> Result<Vec<Reference>, Error> {
    parser::parse(expression).map(|program| program.references).map_err(|error| error.about(expression))
}

impl Evaluator<'_> {
    /// What replaces `{{= expression}}`: JSON, except that text has no quotes.
    pub fn tag_text(&mut self, expression: &str) -> Evaluated<String> {
        match self.run_to_value(expression)? {
            Value::Text(text) => Ok(text.to_string()),
            time @ Value::Time(_) => Ok(time.to_json()?.trim_matches('"').into()),
            other => other.to_json(),
        }
    }
}
