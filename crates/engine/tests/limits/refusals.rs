//! Each way to grow meets a limit while it grows.

use podreeve_engine::workflow::STACK_SIZE;
use podreeve_model::status::Phase;
use serde_json::json;

use crate::harness::{LARGE, Run, in_both, object, pass_to, repeat};

/// Nearly as many steps as one expression may take, of a kind that a debug build does quickly.
const COSTLY: &str = "let s = repeat('a', 1000000); all(1..60, s == s)";

#[test]
fn a_large_value_for_each_of_many_steps_ends_past_before_any_pod() {
    for step in [pass_to(7000, LARGE), pass_to(100, "{{= repeat('x', 15000000) }}")] {
        for main in in_both(&step) {
            let run = Run::new(main, &[]).ends_past("nodes have grown past the limit of 48 MiB");
            assert_eq!((run.pods, run.workflow.status.nodes.len()), (0, 0));
            assert!(run.steps < 30_000_000, "{}", run.steps);
        }
    }
}

#[test]
fn a_refusal_keeps_the_record_of_what_has_run() {
    let main = json!({"steps": [[{"name": "first", "template": "pod"}], [pass_to(7000, LARGE)]]});
    let run = Run::new(main, &[]).ends_past("limit of 48 MiB");
    assert_eq!(run.node("w[0].first").phase, Phase::Succeeded);
    assert_eq!((run.node("w[0].first").children.len(), &*run.workflow.status.progress), (0, "1/1"));
}

#[test]
fn large_pods_are_refused_together_and_run_in_turn() {
    let large = [json!({"name": "large", "container": {"image": "busybox", "command": ["echo", LARGE]}})];
    let mut main = json!({"steps": [[repeat(1400, "large")]]});
    assert_eq!(
        Run::new(main.clone(), &large).ends_past("start together have grown past the limit of 128 MiB").pods,
        0
    );
    main["parallelism"] = 100.into();
    assert_eq!(Run::new(main, &large).ends(Phase::Succeeded).pods, 1400);
}

#[test]
fn the_values_of_one_step_share_a_limit() {
    let input = |number| json!({"name": format!("p{number}"), "value": "{{= repeat('x', 15000000) }}"});
    let inputs = json!({"parameters": (0..100).map(input).collect::<Vec<_>>()});
    Run::new(json!({"inputs": inputs, "suspend": {}}), &[])
        .ends_past("one step have grown past the limit of 32 MiB");
}

#[test]
fn large_items_are_refused_as_they_are_made() {
    let mut step = repeat(100_000, "nap");
    step["withSequence"]["format"] = format!("{LARGE}%d").into();
    Run::new(json!({"steps": [[step]]}), &[]).ends_past("limit of 32 MiB");
}

#[test]
fn the_expressions_of_one_pass_share_a_limit() {
    for main in in_both(&pass_to(1000, &format!("{{{{= {COSTLY} }}}}"))) {
        let run = Run::new(main, &[]).ends_past("one pass over the workflow has gone past the limit");
        assert!(run.steps < 110_000_000, "{}", run.steps);
    }
}

#[test]
fn costly_expressions_share_a_limit_over_all_passes() {
    let main = json!({"parallelism": 1, "dag": {"tasks": [pass_to(1000, &format!("{{{{= {COSTLY} }}}}"))]}});
    let run = Run::new(main, &[]).ends_past("limit of 200000000 evaluation steps in one run");
    assert!(run.pods > 1 && run.steps < 220_000_000, "{}", run.steps);
}

#[test]
fn a_costly_list_of_items_is_worked_out_once_though_nothing_is_cached() {
    let step =
        json!({"name": "s", "template": "pod", "withParam": format!("{{{{= {COSTLY}; toJson(1..20) }}}}")});
    let mut run = Run::new(json!({"parallelism": 1, "steps": [[step]]}), &[]);
    let first = run.pass(&|| false).steps;
    run.cache = Default::default();
    let second = run.pass(&|| false).steps;
    assert!(second * 100 < first, "{first} steps, and then {second}");
    assert_eq!(run.ends(Phase::Succeeded).pods, 20);
}

#[test]
fn a_dag_that_calls_itself_twice_ends_past() {
    let tasks = ["a", "b"].map(|name| json!({"name": name, "template": "main"}));
    on_engine_stack(move || {
        Run::new(json!({"dag": {"tasks": tasks}}), &[]).ends_past("past the limit of 50000 nodes");
    });
}

#[test]
fn the_deepest_walk_fits_the_stack() {
    let mut step = repeat(1, "main");
    step["when"] = format!("{{{{= {}1{} }}}} == 1", "abs(".repeat(90), ")".repeat(90)).into();
    for mut main in in_both(&step) {
        main["retryStrategy"] = json!({"limit": "0"});
        on_engine_stack(move || {
            let mut run = Run::new(main, &[]);
            run.pass(&|| false);
            assert!(
                run.workflow.status.nodes.values().any(|node| node.message.contains("may nest 100 deep"))
            );
        });
    }
}

/// With half of it to spare.
fn on_engine_stack(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(STACK_SIZE / 2).spawn(work).unwrap().join().unwrap();
}

#[test]
fn a_long_condition_leaves_a_short_message() {
    let step = json!({"name": "s", "template": "pod", "when": format!("'{LARGE}' == y")});
    let run = Run::new(json!({"steps": [[step]]}), &[]).ends(Phase::Succeeded);
    let message = &run.node("w[0].s").message;
    assert!(message.len() <= 16 * 1024 && message.ends_with("more bytes"), "{}", message.len());
}

#[test]
fn a_small_workflow_that_may_be_costly_is_polled_off_the_shared_threads() {
    let plain = json!({"container": {"image": "busybox", "command": ["true"]}});
    let computed = json!({"container": {"image": "busybox", "command": ["echo", "{{= 1 }}"]}});
    let recursive = json!({"dag": {"tasks": [{"name": "a", "template": "main"}]}});
    let may_be_slow = |main| crate::stored::reconciler_of(object(main, &[])).may_be_slow();
    assert_eq!([plain, computed, recursive].map(may_be_slow), [false, true, true]);
}
