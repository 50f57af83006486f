//! Tables of cases for a loop's items, and for whether they are pinned.

use std::collections::BTreeMap;

use podreeve_model::manifest::Step;
use serde_json::{Value, json};

use super::expansion::expand;
use super::item::Item;
use super::pinning::should_pin;
use crate::workflow::budget::COSTLY_STEPS;
use crate::workflow::error::WaitOrError;
use crate::workflow::variables::Locals;
use crate::workflow::variables::testing::with_renderer;

fn step(written: &Value) -> Step {
    serde_json::from_value(written.clone()).unwrap()
}

/// The items' JSON, with spaces between them. The loop can read `inputs.parameters.n`, which is 2.
fn items(written: &Value) -> Result<String, String> {
    let mut locals = Locals::default();
    locals.set("inputs.parameters.n", "2");
    let items = with_renderer(&locals, |renderer| expand(&step(written), renderer));
    Ok(items.map_err(WaitOrError::into_message)?.into_iter().map(|item| item.0).collect::<Vec<_>>().join(" "))
}

#[test]
fn each_kind_of_loop_gives_its_items_in_order() {
    let cases = [
        (json!({"withItems": [1, "{{inputs.parameters.n}}", {"a": true}]}), r#"1 "2" {"a":true}"#),
        (json!({"withParam": "[1.10, {{inputs.parameters.n}}]"}), "1.10 2"),
        (json!({"withParam": "null"}), ""),
        (json!({"withSequence": {"count": "{{inputs.parameters.n}}"}}), r#""0" "1""#),
        (json!({"withSequence": {"count": "0"}}), ""),
        (json!({"withSequence": {"start": "3", "end": "1"}}), r#""3" "2" "1""#),
        (json!({"withSequence": {"start": "9", "count": "2", "format": "n%02d"}}), r#""n09" "n10""#),
        // A step that will not run may have a loop that cannot be expanded.
        (json!({"withParam": "{{steps.a.outputs.result}}", "when": "1 == 2"}), ""),
    ];
    for (written, expected) in cases {
        assert_eq!(items(&written).as_deref(), Ok(expected), "{written}");
    }
}

#[test]
fn a_loop_that_cannot_be_expanded_says_why() {
    let cases = [
        (json!({"withParam": "{}"}), "withParam value could not be parsed as a JSON list"),
        (json!({"withParam": "{{steps.a.outputs.result}}"}), "withParam: "),
        (json!({"withSequence": {"start": "1"}}), "withSequence: it needs a count or an end"),
        (json!({"withSequence": {"count": "-1"}}), "withSequence: count: "),
        (json!({"withSequence": {"count": "999999999"}}), "withSequence: the loop has 999999999 items"),
    ];
    for (written, start) in cases {
        let message = items(&written).unwrap_err();
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn a_loop_is_pinned_if_it_reads_a_variable_that_can_change() {
    let cases = [
        (json!({"withParam": "{{workflow.outputs.parameters.list}}"}), true),
        (json!({"withParam": "{{= workflow.outputs.parameters.list }}"}), true),
        (json!({"withItems": [{"a": ["{{workflow.labels.team}}"]}]}), true),
        (json!({"withSequence": {"count": "{{workflow.annotations.count}}"}}), true),
        (json!({"withItems": [{"{{workflow.duration}}": 1}]}), true),
        (json!({"withParam": "{{= workflow['outputs'].parameters.list }}"}), true),
        (json!({"withParam": "{{= let all = workflow; all.labels.list }}"}), true),
        (json!({"withParam": "{{= $env[inputs.parameters.root].labels.list }}"}), true),
        (json!({"withParam": "{{workflow.outputs.parameters.{{inputs.parameters.name}}}}"}), true),
        (json!({"withParam": "{{workflow.{{inputs.parameters.name}}}}"}), true),
        (json!({"withParam": "{{workflow.parameters.{{inputs.parameters.name}}}}"}), false),
        (json!({"withParam": "{{= workflow['parameters'].list }}"}), false),
        (json!({"withItems": ["workflow.outputs", "{{= 'workflow.labels' }}"]}), false),
        (json!({"withParam": "{{workflow.parameters.list}}"}), false),
        (json!({"withParam": "{{steps.a.outputs.result}}"}), false),
    ];
    for (written, expected) in cases {
        assert_eq!(should_pin(&step(&written), "w.a", &[], 0, &BTreeMap::new()), expected, "{written}");
    }
}

#[test]
fn a_costly_loop_is_pinned_while_there_is_room() {
    // The cost, the bytes of the loop's one item, and the bytes that are pinned already.
    let cases = [
        (COSTLY_STEPS - 1, 10, 0, false),
        (COSTLY_STEPS, 10, 0, true),
        (COSTLY_STEPS, 70_000, 0, false),
        (COSTLY_STEPS, 40_000, 40_000, false),
    ];
    for (cost, bytes, others, expected) in cases {
        let pinned = BTreeMap::from([("w.b".into(), vec!["1".repeat(others)])]);
        let items = [Item("1".repeat(bytes))];
        assert_eq!(should_pin(&Step::default(), "w.a", &items, cost, &pinned), expected, "{cost}, {bytes}");
    }
}
