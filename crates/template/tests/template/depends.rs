//! Reading `depends`. Its logic is checked against a model in `properties.rs`.

use podreeve_template::Depends;
use podreeve_template::TaskResult::*;

#[test]
fn tasks_are_listed_once_and_results_as_written() {
    let depends = Depends::parse("(b-2.Failed || a)\n&& !b-2.AllFailed").unwrap();
    assert_eq!(depends.tasks(), ["b-2", "a"]);
    assert_eq!(depends.results(), [("b-2", Failed), ("b-2", AllFailed)]);
}

#[test]
fn a_bare_task_has_succeeded_been_skipped_or_become_a_daemon() {
    let depends = Depends::parse("a").unwrap();
    let all = [Succeeded, Failed, Errored, Skipped, Omitted, Daemoned, AnySucceeded, AllFailed];
    let enough: Vec<_> = all.into_iter().filter(|only| depends.holds(&|_, result| result == *only)).collect();
    assert_eq!(enough, [Succeeded, Skipped, Daemoned]);
}

#[test]
fn an_empty_text_always_holds() {
    assert!(Depends::parse(" ").unwrap().holds(&|_, _| false));
}

#[test]
fn errors_say_what_was_expected_and_where() {
    for (text, part) in [
        ("a.failed", "task result 'failed' for task 'a' is invalid; did you mean `Failed`? (at character 3)"),
        ("a and b", "expected `&&` or `||` (at character 3)"),
        ("a &&", "expected a task's name (at character 5)"),
        ("(a", "expected `)`"),
    ] {
        let error = Depends::parse(text).unwrap_err().to_string();
        assert!(error.contains(part), "{error}");
    }
}
