//! An output's `jqFilter`.

use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Filter, Native, RcIter};
use jaq_json::Val;
use serde_json::Value;

/// More than any output may have, so an endless filter stops with a reason.
const OUTPUT_LIMIT: usize = 1 << 20;

pub struct Jq(Filter<Native<Val>>);

impl Jq {
    pub fn parse(code: &str) -> Result<Self, String> {
        let arena = Arena::default();
        let loader = Loader::new(jaq_std::defs().chain(jaq_json::defs()));
        let modules = loader.load(&arena, File { code, path: () }).map_err(|errors| {
            let expected = errors.first().and_then(|(_, error)| match error {
                load::Error::Lex(all) => all.first().map(|(wanted, at)| (wanted.as_str(), *at)),
                load::Error::Parse(all) => all.first().map(|(wanted, at)| (wanted.as_str(), *at)),
                load::Error::Io(_) => None,
            });
            let (wanted, at) = expected.unwrap_or(("a filter that uses no module", code));
            format!("the jqFilter cannot be read: expected {wanted} at {at:?}")
        })?;
        // A filter reads the object alone, and cannot end the step with its outputs unwritten.
        let functions =
            jaq_std::funs().chain(jaq_json::funs()).filter(|(name, ..)| !["env", "halt"].contains(name));
        Compiler::default().with_funs(functions).compile(modules).map(Self).map_err(|errors| {
            let names: Vec<_> = errors.iter().flat_map(|(_, all)| all).map(|(name, _)| *name).collect();
            format!("the jqFilter uses {}, which is not defined", names.join(", "))
        })
    }

    /// As `jq -rc`: a result a line, and text with no quotes.
    pub fn run(&self, input: &Value) -> Result<String, String> {
        let (no_inputs, mut text) = (RcIter::new(std::iter::empty()), String::new());
        for result in self.0.run((Ctx::new([], &no_inputs), input.clone().into())) {
            match result.map_err(|error| format!("the jqFilter failed: {error}"))? {
                Val::Str(words) => text.push_str(&words),
                other => text.push_str(&other.to_string()),
            }
            text.push('\n');
            if text.len() > OUTPUT_LIMIT {
                return Err(format!("the jqFilter gives more than {OUTPUT_LIMIT} bytes"));
            }
        }
        Ok(text.trim().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn run(code: &str) -> Result<String, String> {
        Jq::parse(code)?.run(&json!({"data": {"key": "aGk="}, "ports": [{"port": 80}, {"port": 443}]}))
    }

    #[test]
    fn results_are_raw_compact_and_one_a_line() {
        assert_eq!(run(".data.key | @base64d").unwrap(), "hi");
        assert_eq!(run(".ports[].port").unwrap(), "80\n443");
        assert_eq!(run("[.ports[] | select(.port > 80)]").unwrap(), r#"[{"port":443}]"#);
        assert_eq!(run(".none").unwrap(), "null");
    }

    #[test]
    fn a_bad_filter_is_an_error_that_says_why() {
        let cases = [
            (".[", "cannot be read"),
            ("env", "uses env"),
            (".ports + 1", "failed"),
            ("repeat(.)", "more than"),
        ];
        for (code, words) in cases {
            assert!(run(code).unwrap_err().contains(words), "{code}");
        }
    }
}
