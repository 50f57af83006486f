//! The variables, the clock and the tables of examples that the tests and the fuzzer share.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use podreeve_template::Context;
use serde_json::{Value, json};

pub const EXPR: &str = include_str!("expr.txt");
pub const WHEN: &str = include_str!("when.txt");

/// Each example's input, and what is expected of it.
pub fn examples(table: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with("# "));
    lines.map(|line| line.split_once(" ==> ").unwrap_or_else(|| panic!("no result in: {line}")))
}

pub fn context() -> Context<'static> {
    static VARIABLES: LazyLock<BTreeMap<String, Value>> = LazyLock::new(|| {
        let document =
            json!({"app-name": "web", "pods": [{"n": "a", "cpu": 1}, {"n": "b", "cpu": 4}, {"n": "c"}]});
        let variables = json!({
            "inputs.parameters.n": "3",
            "inputs.parameters.doc": document.to_string(),
            "inputs.parameters.sly": "{{workflow.name}} {{= 1 }}",
            "item": {"os": "linux", "size": {"cpu": 2}},
            "status": "Failed",
            "tasks.a-b.outputs.result": "done",
            "tasks.a-b.status": "Succeeded",
            "tasks.skipped.outputs.result": null,
            "workflow.creationTimestamp": "2020-01-01T00:00:00Z",
            "workflow.creationTimestamp.Y": "2020",
            "workflow.labels.a.io/team": "data",
            "workflow.name": "wf",
            "workflow.parameters": [{"name": "region", "value": "<eu>"}],
            "workflow.parameters.json": "[]",
            "workflow.parameters.region": "eu",
            "workflow.parameters.url-eu": "eu.test",
        });
        serde_json::from_value(variables).unwrap()
    });
    Context { variables: &*VARIABLES, now: "2024-02-29T13:04:05.5Z".parse().unwrap(), seed: 7 }
}
