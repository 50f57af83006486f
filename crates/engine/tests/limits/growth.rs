//! Below the limits, cost grows no faster than the job.

use std::cell::Cell;

use podreeve_model::status::Phase;
use serde_json::{Value, json};

use crate::harness::{Run, in_both, repeat};

/// A job that is `factor` times as large may cost that much more, and a tenth.
#[track_caller]
fn assert_grows_by(factor: usize, [small, large]: [Run; 2]) {
    let [small, large] = [small, large].map(|run| run.ends(Phase::Succeeded).steps);
    assert!(large * 10 <= small * factor * 11, "{small} steps grew to {large}");
}

#[test]
fn a_container_set_costs_as_much_as_its_dependencies() {
    let run = |count: usize| {
        let names: Vec<_> = (0..count).map(|number| format!("c{number}")).collect();
        let container = |at: usize| json!({"name": names[at], "image": "busybox", "command": ["true"], "dependencies": names[..at]});
        let set = json!({"name": "set", "containerSet": {"containers": (0..count).map(container).collect::<Vec<_>>()}});
        Run::new(
            json!({"steps": [[{"name": "a", "template": "set"}], [{"name": "b", "template": "pod"}]]}),
            &[set],
        )
    };
    assert_grows_by(4, [20, 40].map(run));
    let run = run(40).ends(Phase::Succeeded);
    assert_eq!(run.node("w[0].a.c39").children, [run.node("w[1]").id.clone()]);
}

/// So many tasks, each after a loop of as many.
fn after_loop(count: usize, mut task: Value) -> Run {
    let tasks = (0..count).map(|number| {
        task["name"] = format!("t{number}").into();
        task.clone()
    });
    Run::new(json!({"dag": {"tasks": tasks.chain([repeat(count, "pod")]).collect::<Vec<_>>()}}), &[])
}

#[test]
fn many_tasks_after_a_wide_loop_cost_their_sum() {
    let task = json!({"template": "nap", "depends": "s.AllFailed || s.AnySucceeded"});
    assert_grows_by(4, [200, 800].map(|count| after_loop(count, task.clone())));
}

#[test]
fn each_item_leads_to_each_task_after_it_until_the_edges_are_too_many() {
    for (count, from_item, from_loop) in [(100, 100, 100), (101, 0, 202)] {
        let run = after_loop(count, json!({"template": "nap", "depends": "s"})).ends(Phase::Succeeded);
        assert_eq!(["w.s(7:7)", "w.s"].map(|name| run.node(name).children.len()), [from_item, from_loop]);
    }
}

#[test]
fn a_loop_that_runs_one_item_at_a_time_costs_the_same_for_each() {
    let nested = [json!({"name": "nested", "steps": [[{"name": "n", "template": "nap"}]]})];
    for template in ["pod", "nested"] {
        for kind in 0..2 {
            let run = |count| {
                let mut main = in_both(&repeat(count, template))[kind].clone();
                main["parallelism"] = 1.into();
                Run::new(main, &nested)
            };
            assert_grows_by(4, [200, 800].map(run));
        }
    }
}

#[test]
fn steps_that_are_written_out_cost_the_same_for_each() {
    let step = |number: usize| json!({"name": format!("t{number}"), "template": "pod"});
    let chained = |number: usize| {
        let before = Vec::from_iter(number.checked_sub(1).map(|before| format!("t{before}")));
        json!({"name": format!("t{number}"), "template": "pod", "dependencies": before})
    };
    let shapes: [&dyn Fn(usize) -> Value; 3] = [
        &|count| json!({"steps": Vec::from_iter((0..count).map(|number| [step(number)]))}),
        &|count| json!({"dag": {"tasks": Vec::from_iter((0..count).map(chained))}}),
        &|count| json!({"parallelism": 1, "dag": {"tasks": Vec::from_iter((0..count).map(step))}}),
    ];
    for shape in shapes {
        assert_grows_by(4, [200, 800].map(|count| Run::new(shape(count), &[])));
    }
}

#[test]
fn the_widest_loop_that_a_status_holds_is_within_the_limits() {
    let run = Run::new(json!({"steps": [[repeat(23_000, "pod")]]}), &[]).ends(Phase::Succeeded);
    assert_eq!(run.workflow.status.progress, "23000/23000");
}

#[test]
fn a_pass_that_is_interrupted_starts_nothing_more_and_loses_nothing() {
    for main in in_both(&repeat(500, "pod")) {
        let (mut run, asked) = (Run::new(main, &[]), Cell::new(0));
        run.pass(&|| asked.replace(asked.get() + 1) > 20);
        assert!(run.pods < 20 && asked.get() < 40, "{} pods", run.pods);
        assert_eq!(run.ends(Phase::Succeeded).pods, 500);
    }
}
