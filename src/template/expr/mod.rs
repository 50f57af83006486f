//! The expr language. Only its interface is here so far: every expression is refused.

use super::Context;
use super::error::{Error, Outcome, fail};

/// A variable that an expression reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub path: String,
    pub optional: bool,
    pub partial: bool,
}

fn refused<T>() -> Outcome<T> {
    fail("expressions are not supported yet")
}

pub fn evaluate(expression: &str, _: Context) -> Result<serde_json::Value, Error> {
    refused().map_err(|fault| fault.about(expression))
}

pub fn evaluate_text(expression: &str, _: Context) -> Result<String, Error> {
    refused().map_err(|fault| fault.about(expression))
}

pub fn evaluate_bool(expression: &str, _: Context) -> Result<bool, Error> {
    refused().map_err(|fault| fault.about(expression))
}

pub fn references(expression: &str) -> Result<Vec<Reference>, Error> {
    refused().map_err(|fault| fault.about(expression))
}

pub(super) struct Evaluator<'a>(std::marker::PhantomData<Context<'a>>);

impl<'a> Evaluator<'a> {
    pub fn new(_: Context<'a>) -> Self {
        Self(std::marker::PhantomData)
    }

    pub fn tag_text(&mut self, _: &str) -> Outcome<String> {
        refused()
    }
}
