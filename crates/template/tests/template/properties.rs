//! Seeded properties of the four parsers. `PROPTEST_CASES` sets how many cases each gets, and
//! `PROPTEST_RNG_SEED` picks other ones.

use std::collections::BTreeMap;

use podreeve_template::{Context, Depends, TaskResult, evaluate, evaluate_bool, go_json, render, tags, when};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::fixture::context;

fn config() -> ProptestConfig {
    let config = ProptestConfig::default();
    let rng_seed = if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..config }
}

/// A formula with only the brackets that it needs, and its value as worked out here.
#[derive(Clone, Debug)]
struct Formula<T> {
    text: String,
    precedence: u8,
    value: T,
}

impl<T: Copy> Formula<T> {
    fn atom(text: String, value: T) -> Self {
        Self { text, precedence: u8::MAX, value }
    }

    fn operand(&self, precedence: u8) -> String {
        if self.precedence < precedence { format!("({})", self.text) } else { self.text.clone() }
    }

    fn join(&self, symbol: &str, precedence: u8, right: &Self, value: T) -> Self {
        let text = format!("{} {symbol} {}", self.operand(precedence), right.operand(precedence + 1));
        Self { text, precedence, value }
    }
}

/// At most eight one-digit numbers, so every value is exact as a float.
fn arithmetic() -> impl Strategy<Value = Formula<i64>> {
    let digit = (-9..=9i64).prop_map(|number| Formula::atom(number.to_string(), number));
    digit.prop_recursive(3, 8, 2, |inner| {
        (inner.clone(), 0..3, inner).prop_map(|(a, operator, b)| match operator {
            0 => a.join("+", 1, &b, a.value + b.value),
            1 => a.join("-", 1, &b, a.value - b.value),
            _ => a.join("*", 2, &b, a.value * b.value),
        })
    })
}

fn logic(atom: impl Strategy<Value = Formula<bool>> + 'static) -> impl Strategy<Value = Formula<bool>> {
    atom.prop_recursive(5, 24, 2, |inner| {
        (inner.clone(), 0..3, inner).prop_map(|(a, operator, b)| match operator {
            0 => a.join("||", 1, &b, a.value || b.value),
            1 => a.join("&&", 2, &b, a.value && b.value),
            _ => Formula::atom(format!("!{}", a.operand(u8::MAX)), !a.value),
        })
    })
}

fn comparisons() -> impl Strategy<Value = Formula<bool>> {
    logic((arithmetic(), 0..4usize, arithmetic()).prop_map(|(a, operator, b)| {
        let (x, y) = (a.value, b.value);
        let (symbol, value) = [("<", x < y), (">=", x >= y), ("==", x == y), ("!=", x != y)][operator];
        Formula { text: format!("{} {symbol} {}", a.text, b.text), precedence: 3, value }
    }))
}

/// Task `t-0` has succeeded, `t-1` has failed, and `t-2` was skipped.
fn dependencies() -> impl Strategy<Value = Formula<bool>> {
    logic((0..3usize, 0..4usize).prop_map(|(task, result)| {
        let suffix = [".Succeeded", ".Failed", ".Skipped", ""][result];
        Formula::atom(format!("t-{task}{suffix}"), if suffix.is_empty() { task != 1 } else { task == result })
    }))
}

fn documents() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        ".{0,8}".prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(".{0,4}", inner, 0..4).prop_map(|fields| json!(fields)),
        ]
    })
}

const BRACES: &str = r#"(\{\{|\}\}|[{}='"a. é]|workflow\.name){0,24}"#;

proptest! {
    #![proptest_config(config())]

    #[test]
    fn tags_are_in_order_apart_and_in_braces(text in BRACES) {
        let mut done = 0;
        for tag in tags(&text) {
            prop_assert!(tag.range.start >= done && tag.range.len() >= 4);
            done = tag.range.end;
            prop_assert!(text[tag.range.clone()].starts_with("{{") && text[tag.range].ends_with("}}"), "not in braces");
        }
    }

    #[test]
    fn text_with_nothing_of_argos_is_unchanged(text in r"(\{\{|\}\}|[{}'a. é]){0,24}") {
        prop_assert_eq!(render(&text, context()), Ok(text));
    }

    #[test]
    fn any_value_arrives_as_it_is(value in BRACES, between in "[^{]{0,6}") {
        let variables = BTreeMap::from([("item".to_owned(), json!(value))]);
        let text = ["{{item}}", &between, "{{= item }}"].concat();
        let rendered = render(&text, Context { variables: &variables, ..context() });
        prop_assert_eq!(rendered, Ok(format!("{value}{between}{value}")));
    }

    #[test]
    fn expr_computes_as_the_model_does(sum in arithmetic(), condition in comparisons()) {
        prop_assert_eq!(evaluate(&sum.text, context()), Ok(json!(sum.value)));
        prop_assert_eq!(evaluate_bool(&condition.text, context()), Ok(condition.value));
    }

    #[test]
    fn json_survives_a_trip_through_expr(document in documents()) {
        let text = go_json(&document);
        let tag = ["{{= toJson(fromJSON(toJSON(fromJSON(", &go_json(&text), ")))) }}"].concat();
        prop_assert_eq!(render(&tag, context()), Ok(text));
    }

    #[test]
    fn dates_and_durations_read_back(seconds in 0..99_999_999_999i64, nanoseconds in -i64::MAX..) {
        let expression = format!(
            "let form = 'Mon Jan _2 3:04:05PM Z07:00 2006'; \
             [date(sprig.dateInZone(form, {seconds}, 'Asia/Kathmandu'), form).Unix(), duration(string(duration('1ns') * {nanoseconds}))]"
        );
        prop_assert_eq!(evaluate(&expression, context()), Ok(json!([seconds, nanoseconds])));
    }

    #[test]
    fn when_computes_as_the_model_does(condition in comparisons()) {
        prop_assert_eq!(when(&condition.text), Ok(condition.value));
    }

    #[test]
    fn depends_holds_as_the_model_does(condition in dependencies()) {
        let has = |task: &str, result| {
            matches!((task, result), ("t-0", TaskResult::Succeeded) | ("t-1", TaskResult::Failed) | ("t-2", TaskResult::Skipped))
        };
        prop_assert_eq!(Depends::parse(&condition.text).map(|depends| depends.holds(&has)), Ok(condition.value));
    }
}
