//! Hostile input meets a limit, and large honest input does not.

use podreeve_template::{Depends, Error, EvaluationLimit, evaluate, evaluate_text, render, when};
use serde_json::json;

use crate::fixture::context;

fn limit<T>(result: Result<T, Error>) -> Option<EvaluationLimit> {
    match result {
        Err(Error::Limit { limit, .. }) => Some(limit),
        _ => None,
    }
}

fn nest(open: &str, core: &str, close: &str, levels: usize) -> String {
    [&open.repeat(levels), core, &close.repeat(levels)].concat()
}

#[test]
fn each_way_to_grow_meets_its_limit() {
    for (expression, expected) in [
        ("1..9223372036854775807", EvaluationLimit::Value),
        ("sprig.until(99999999999)", EvaluationLimit::Value),
        ("repeat('ab', 9223372036854775807)", EvaluationLimit::Value),
        ("let s = repeat('a', 99999); replace(s, 'a', s)", EvaluationLimit::Value),
        (
            "let s = repeat('a', 99999); sprig.regexReplaceAll('.+', s, repeat('$0', 999))",
            EvaluationLimit::Value,
        ),
        ("sprig.indent(99999, repeat('\\n', 99999))", EvaluationLimit::Value),
        ("reduce(1..99, [#acc, #acc], 0)", EvaluationLimit::Value),
        ("reduce(1..99, #acc + #acc, 'a')", EvaluationLimit::Value),
        ("fromJSON('[' + repeat('{},', 99999) + '0]')", EvaluationLimit::Value),
        ("reduce(1..9999, [#acc], 0)", EvaluationLimit::Depth),
        ("fromJSON(repeat('[', 9999))", EvaluationLimit::Depth),
        ("count(1..99, repeat('a', 1000000) != '')", EvaluationLimit::Memory),
        ("let l = 1..999; all(l, all(l, all(l, true)))", EvaluationLimit::Steps),
        ("let s = repeat('a', 1000000); all(1..999, s == s)", EvaluationLimit::Steps),
        ("sprig.randAlpha(99999999999)", EvaluationLimit::Steps),
        ("repeat('a', 999999) matches '(a?){999}b'", EvaluationLimit::Steps),
        ("sprig.regexFindAll('.*z|a', repeat('a', 30000), -1)", EvaluationLimit::Steps),
        (r"sprig.regexFindAll(`(.*z)\Q\E?a`, repeat('a', 30000), -1)", EvaluationLimit::Steps),
        ("sprig.regexFindAll('a', repeat('a', 2000000), -1)", EvaluationLimit::Value),
        ("sprig.randNumeric(400000) matches '[0-4][0-9]{20}z'", EvaluationLimit::Steps),
        (r"'a' matches '(?i)' + repeat(`[\x00-\x{10FFFF}]`, 200)", EvaluationLimit::Steps),
        ("sprig.regexFind(repeat('(a?)', 2000), 'a')", EvaluationLimit::Regex),
        ("'a' matches '((a{99}){99}){99}'", EvaluationLimit::Regex),
    ] {
        assert_eq!(limit(evaluate(expression, context())), Some(expected), "{expression}");
    }
}

#[test]
fn the_tags_of_one_text_share_their_limits() {
    let large = "{{= repeat('a', 1000000) }}";
    assert_eq!(render(&large.repeat(16), context()).unwrap().len(), 16_000_000);
    assert_eq!(limit(render(&large.repeat(17), context())), Some(EvaluationLimit::Value));
    assert_eq!(
        limit(render(&"{{= repeat('a', 1000000)[0] }}".repeat(999), context())),
        Some(EvaluationLimit::Steps)
    );
}

#[test]
fn an_overlong_text_is_refused_with_a_short_message() {
    let text = "a".repeat((1 << 20) + 1);
    for error in [
        when(&text).unwrap_err(),
        Depends::parse(&text).unwrap_err(),
        evaluate(&text, context()).unwrap_err(),
    ] {
        assert!(error.to_string().len() < 300);
        assert_eq!(limit::<()>(Err(error)), Some(EvaluationLimit::Source));
    }
}

#[test]
fn long_flat_input_is_not_nesting() {
    assert_eq!(evaluate(&("1 + ".repeat(20_000) + "1"), context()), Ok(json!(20_001)));
    assert_eq!(evaluate(&("false ? 1 : ".repeat(20_000) + "2"), context()), Ok(json!(2)));
    assert_eq!(evaluate(&("-1".to_owned() + &" | abs()".repeat(20_000)), context()), Ok(json!(1)));
    assert_eq!(when(&("a == b || ".repeat(20_000) + "true")), Ok(true));
    assert!(Depends::parse(&("a && ".repeat(20_000) + "a")).unwrap().holds(&|_, _| true));
}

#[test]
fn ten_thousand_items_can_be_worked_on() {
    let expression = "map(1..10000, {name: 'shard-' + string(#), size: # % 7}) | toJson() | fromJSON() \
        | filter(.name matches '^shard-[0-9]+$') | sortBy(.size) | map(.name) | uniq() | len()";
    assert_eq!(evaluate(expression, context()), Ok(json!(10_000)));
    let tokens = r"len(sprig.regexFindAll(`\d+|[a-z]+`, repeat('word 1234 ', 20000), -1))";
    assert_eq!(evaluate(tokens, context()), Ok(json!(40_000)));
    let words = r"len(sprig.regexSplit(`\s+`, repeat(' twenty-letters-a-word', 9999), -1))";
    assert_eq!(evaluate(words, context()), Ok(json!(10_000)));
}

/// Nests deeper and deeper until the limit answers, on the smallest stack that a caller has.
#[test]
fn the_deepest_input_fits_a_two_megabyte_stack() {
    fn deepen<T>(run: impl Fn(usize) -> Result<T, Error>) {
        let refused = (1..=101).map(|levels| run(levels).map(drop)).find(Result::is_err);
        assert_eq!(refused.and_then(limit), Some(EvaluationLimit::Depth));
        assert_eq!(limit(run(20_000)), Some(EvaluationLimit::Depth));
    }
    let work = || {
        let pattern = nest("(", "a", ")", 38);
        let core = format!(
            "len(string(fromJSON('{}')) + string(jsonpath('[\"a\"]', '$[?({}@ =~ \"{pattern}\"{})]')))",
            nest("[", "", "]", 100),
            "(".repeat(55),
            ")".repeat(55),
        );
        for (open, close) in [
            ("(", ")"),
            ("- ", ""),
            ("abs(", ")"),
            ("1 ** ", ""),
            ("{a: ", "}.a"),
            ("true ? ", " : 0"),
            ("if true { ", " } else { 0 }"),
            ("len(map([1], {let a = ", "; a}))"),
            ("sortBy([1], ", ")[0]"),
            ("[0, 1][0 * ", "]"),
        ] {
            deepen(|levels| evaluate_text(&nest(open, &core, close, levels), context()));
        }
        deepen(|levels| evaluate_text(&nest("map([1], ", "1", ")", levels), context()));
        deepen(|levels| when(&nest("(", &format!("a =~ '{pattern}'"), ")", levels)));
        deepen(|levels| Depends::parse(&nest("(a && ", "a", ")", levels)));
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(work).unwrap().join().unwrap();
}
