//! Large manifests are checked in full, and what is past a limit is refused.

use podreeve_model::manifest::parse_text;
use serde_json::{Value, json};

use crate::messages;

fn workflow(main: Value) -> String {
    let work = json!({"name": "work", "container": {"image": "i"}});
    let spec = json!({"entrypoint": "main", "templates": [main, work]});
    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "spec": spec}).to_string()
}

/// Each task waits for the next, and reads from the one half-way to the end.
fn chain(length: usize) -> Vec<Value> {
    let task = |place: usize| {
        let value = format!("{{{{tasks.t{}.exitCode}}}}", (place + length) / 2);
        let arguments = json!({"parameters": [{"name": "v", "value": value}]});
        json!({"name": format!("t{place}"), "template": "work", "depends": format!("t{}", place + 1), "arguments": arguments})
    };
    (0..length - 1)
        .map(task)
        .chain([json!({"name": format!("t{}", length - 1), "template": "work"})])
        .collect()
}

#[test]
fn a_chain_of_ten_thousand_tasks_is_followed_to_its_end() {
    let mut tasks = chain(10_000);
    tasks[9_000]["arguments"]["parameters"][0]["value"] = "{{tasks.t1.exitCode}}".into();
    let file = workflow(json!({"name": "main", "dag": {"tasks": tasks}}));
    assert_eq!(messages(file), ["this task reads from `t1` but does not wait for it"]);
}

#[test]
fn an_output_is_followed_through_thousands_of_templates_to_the_image_that_reads_it() {
    let inputs = json!({"parameters": [{"name": "v"}]});
    let call = |name: &str, callee: usize, value: &str| {
        let arguments = json!({"parameters": [{"name": "v", "value": value}]});
        json!({"name": name, "template": format!("t{callee}"), "arguments": arguments})
    };
    // Each template calls the next one twice, so following every call would never end.
    let level = |depth: usize| {
        let steps = ["a", "b"].map(|name| call(name, depth + 1, "{{inputs.parameters.v}}"));
        json!({"name": format!("t{depth}"), "inputs": inputs, "steps": [steps]})
    };
    let first = json!({"name": "first", "inline": {"container": {"image": "i"}}});
    let mut templates: Vec<_> = (0..3_000).map(level).collect();
    templates.extend([
        json!({"name": "t3000", "inputs": inputs, "container": {"image": "{{inputs.parameters.v}}"}}),
        json!({"name": "main", "steps": [[first], [call("second", 0, "{{steps.first.outputs.result}}")]]}),
    ]);
    let file = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Workflow",
        "metadata": {"annotations": {"podreeve.dev/warm-pods": "1"}},
        "spec": {"entrypoint": "main", "templates": templates},
    });
    let [message] = &messages(file.to_string())[..] else { panic!() };
    assert!(message.starts_with("a first step of `second` gets an ordinary pod"), "{message}");
}

#[test]
fn a_long_cycle_is_one_short_report() {
    let mut tasks = chain(1_000);
    tasks[999]["depends"] = "t0".into();
    let [message] = &messages(workflow(json!({"name": "main", "dag": {"tasks": tasks}})))[..] else {
        panic!()
    };
    assert!(message.ends_with("`t11` -> 988 more -> `t0`"), "{message}");
}

#[test]
fn past_a_thousand_problems_the_rest_are_counted() {
    let steps: Vec<_> =
        (0..1_200).map(|place| json!({"name": format!("s{place}"), "template": "absent"})).collect();
    let messages = messages(workflow(json!({"name": "main", "steps": [steps]})));
    assert_eq!((messages.len(), &*messages[0]), (1_001, "200 more problems are not shown"));
}

#[test]
fn templates_nested_as_deep_as_a_file_allows_are_checked() {
    let nested = |depth| {
        let mut template = json!({"container": {}});
        for _ in 0..depth {
            template = json!({"steps": [[{"name": "a", "inline": template}]]});
        }
        template["name"] = "main".into();
        messages(workflow(template))
    };
    assert_eq!(nested(23), ["an image is required"]);
    assert_eq!(nested(24), ["nested more than 100 levels deep"]);
}

#[test]
fn nesting_is_limited_through_aliases_too() {
    let wrap = |inner: &str| format!("{}{inner}{}", "[".repeat(60), "]".repeat(60));
    let error = parse_text(&format!("a: &a {}\nb: {}", wrap("1"), wrap("*a"))).unwrap_err();
    assert!(error.ends_with("nested more than 100 levels deep"), "{error}");
    assert!(parse_text(&"[".repeat(100_000)).is_err());
    assert!(parse_text(&"- ".repeat(100_000)).is_err());
}

#[test]
fn aliases_that_multiply_are_refused() {
    let level = |level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(10));
    let text = format!("a0: &a0 {}\n{}", "x".repeat(10_000), (1..10).map(level).collect::<String>());
    assert!(parse_text(&text).unwrap_err().ends_with("aliases expand to more than 64 MiB"));
}

#[test]
fn a_file_past_the_size_limit_is_refused_unread() {
    assert_eq!(messages(vec![b'['; (32 << 20) + 1]), ["the file is larger than 32 MiB"]);
}

#[test]
fn a_string_that_linux_would_not_pass_to_a_program_is_refused() {
    let problems = |argument: usize, value: usize| {
        let env = json!([{"name": "A", "value": "x".repeat(value)}]);
        messages(workflow(
            json!({"name": "main", "container": {"image": "i", "args": ["x".repeat(argument)], "env": env}}),
        ))
    };
    assert_eq!(problems(131_071, 131_069), [""; 0]);
    let refusal = "this is 131072 bytes, and Linux passes a program at most 128 KiB in one string";
    assert_eq!(problems(131_072, 131_070), [refusal; 2]);
}
