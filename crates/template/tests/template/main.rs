//! Tags, expr, `when` and `depends`, through the module's public functions.

mod depends;
mod expr;
mod fixture;
mod limits;
mod properties;
mod tags;

use podreeve_template::{Error, render, when};

/// Runs a whole table, and reports every line that differs.
fn check(table: &str, run: impl Fn(&str) -> Result<String, Error>) {
    let mut wrong = Vec::new();
    for (input, expected) in fixture::examples(table) {
        match (run(input), expected.strip_prefix("! ")) {
            (Ok(text), None) if text == expected => {}
            (Err(error), Some(part)) if error.to_string().contains(part) => {}
            (Ok(text), _) => wrong.push(format!("{input}\n  expected {expected}\n  got      {text}")),
            (Err(error), _) => wrong.push(format!("{input}\n  expected {expected}\n  got      ! {error}")),
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn expressions_give_the_results_in_their_table() {
    check(fixture::EXPR, |expression| render(&format!("{{{{= {expression} }}}}"), fixture::context()));
}

#[test]
fn conditions_give_the_verdicts_in_their_table() {
    check(fixture::WHEN, |text| when(text).map(|verdict| verdict.to_string()));
}

#[test]
fn an_empty_condition_holds() {
    assert_eq!(when(" \n"), Ok(true));
}
