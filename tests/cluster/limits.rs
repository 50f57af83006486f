//! One tenant's workflows are refused by the name of a limit, while another's runs.

use crate::harness::*;

#[test]
fn workflows_past_a_limit_are_refused_by_name_beside_one_that_succeeds() {
    let (ns, other) = (Namespace::new(), Namespace::new());
    let passing = |count: usize, value: &str| {
        let arguments = format!("{{parameters: [{{name: p, value: \"{value}\"}}]}}");
        let step = format!(
            "{{name: s, template: work, withSequence: {{count: '{count}'}}, arguments: {arguments}}}"
        );
        let work = "{name: work, inputs: {parameters: [{name: p}]}, container: {sh: 'true'}}";
        format!("templates: [{{name: main, steps: [[{step}]]}}, {work}]")
    };
    let refused = [
        (passing(7000, &"x".repeat(100_000)), "the limit of 48 MiB"),
        (
            passing(1000, "{{= let s = repeat('a', 1000000); all(1..60, s == s) }}"),
            "100000000 evaluation steps",
        ),
        (
            "templates: [{name: main, dag: {tasks: [{name: a, template: main}, {name: b, template: main}]}}]"
                .into(),
            "the limit of 50000 nodes",
        ),
    ];
    let refused = refused.map(|(spec, words)| (ns.submit(&spec), words));
    other.submit("templates: [{name: work, container: {sh: 'true'}}]").succeeds();
    for (workflow, words) in refused {
        assert_contains(text(&workflow.ends("Error")["message"]), words);
        assert!(workflow.pods().is_empty());
    }
}
