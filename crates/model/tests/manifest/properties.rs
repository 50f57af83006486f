//! Laws that hold for any input. The seed is fixed unless `PROPTEST_RNG_SEED` gives another.

use std::collections::BTreeSet;

use podreeve_model::manifest::{ProblemKind, decode_spec, parse_text, strategic_merge, validate_submitted};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

pub fn config() -> ProptestConfig {
    let config = ProptestConfig::default();
    let rng_seed = if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..config }
}

fn value(keys: impl Strategy<Value = String> + Clone + 'static) -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i32>().prop_map(|whole| Value::from(f64::from(whole) + 0.25)),
        any::<String>().prop_map(Value::from),
        select(&["yes", "010", "~", "<<", "a\nb\n", "- a: #b", "{{workflow.name}}"][..])
            .prop_map(Value::from),
    ];
    scalar.prop_recursive(5, 48, 5, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(keys.clone(), inner, 0..5)
                .prop_map(|fields| Value::Object(fields.into_iter().collect())),
        ]
    })
}

fn among(words: &'static str) -> impl Strategy<Value = String> + Clone {
    select(words.split_whitespace().map(String::from).collect::<Vec<_>>())
}

/// Block-style YAML, with every scalar as JSON writes it.
fn block(value: &Value, indent: usize) -> String {
    let line = |head: String, inner| format!("\n{:indent$}{head} {}", "", block(inner, indent + 2));
    match value {
        Value::Array(items) if !items.is_empty() => items.iter().map(|item| line("-".into(), item)).collect(),
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().map(|(key, field)| line(format!("{}:", json!(key)), field)).collect()
        }
        _ => value.to_string(),
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_value_is_read_back_from_json_and_from_yaml(value in value(any::<String>())) {
        for text in [value.to_string(), format!("{value:#}"), block(&value, 0)] {
            prop_assert_eq!(parse_text(&text), Ok(value.clone()), "{}", text);
        }
    }

    #[test]
    fn an_integer_is_read_back_in_every_base(number in any::<i64>()) {
        let (sign, size) = (if number < 0 { "-" } else { "" }, number.unsigned_abs());
        let text = format!("[{number}, {sign}0x{size:x}, {sign}0{size:o}, {sign}0o{size:o}, {sign}0b{size:b}]");
        prop_assert_eq!(parse_text(&text), Ok(json!(vec![number; 5])));
    }

    #[test]
    fn a_spec_decodes_unless_a_problem_says_why_not(spec in value(among(
        "templates templateDefaults container script steps dag tasks inline name arguments parameters value \
         env resources limits podGC strategy hooks volumes retryStrategy limit withItems"
    ))) {
        let (decoded, problems) = decode_spec(&spec);
        prop_assert_eq!(decoded.is_none(), problems.iter().any(|problem| problem.kind == ProblemKind::Invalid));
        if let Some(decoded) = decoded {
            prop_assert_eq!(decode_spec(&json!(decoded)).0, Some(decoded));
        }
    }

    #[test]
    fn a_patch_applied_twice_changes_nothing_more(
        mut target in value(among("a b args")),
        patch in value(among("a b args")),
    ) {
        strategic_merge(&mut target, &patch);
        let once = target.clone();
        strategic_merge(&mut target, &patch);
        prop_assert_eq!(target, once);
    }

    #[test]
    fn cycles_and_ancestors_are_those_of_a_plain_search(
        edges in vec((0..8usize, 0..8usize), 0..12),
        (reader, source) in (0..8usize, 0..8usize),
    ) {
        let ancestors = |task: usize| {
            let mut found = BTreeSet::new();
            for _ in 0..edges.len() {
                let next = edges.iter().filter(|(from, _)| *from == task || found.contains(from));
                found = next.map(|&(_, to)| to).collect();
            }
            found
        };
        let mut tasks: Vec<_> = (0..8).map(|task| {
            let dependencies = edges.iter().filter(|edge| edge.0 == task).map(|edge| format!("t{}", edge.1));
            json!({"name": format!("t{task}"), "template": "main", "dependencies": dependencies.collect::<Vec<_>>()})
        }).collect();
        tasks[reader]["arguments"] = json!({"parameters": [{"name": "v", "value": format!("{{{{tasks.t{source}.id}}}}")}]});
        let spec = json!({"entrypoint": "main", "templates": [{"name": "main", "dag": {"tasks": tasks}}]});

        let problems = validate_submitted(&decode_spec(&spec).0.unwrap(), &Default::default());
        let says = |part| problems.iter().any(|problem| problem.message.contains(part));
        let has_cycle = (0..8).any(|task| ancestors(task).contains(&task));
        prop_assert_eq!(says("wait for each other"), has_cycle);
        prop_assert_eq!(says("this task reads from"), !has_cycle && !ancestors(reader).contains(&source));
    }
}
