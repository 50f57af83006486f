//! What runs after `retry`, `resubmit` and `resume`, with the real engine and pods that end at once.

use std::collections::BTreeMap;

use jiff::Timestamp;
use podreeve_engine::edit::{self, Refusal};
use podreeve_engine::workflow::{self, Answer, Collected, Ending, Observation, State, World};
use podreeve_model::config::Config;
use podreeve_model::manifest::parse_text;
use podreeve_model::status::{Cause, Phase, Workflow};
use serde_json::json;

const NOW: Timestamp = Timestamp::constant(1_900_000_000, 0);

/// `say` is a step that does nothing with its input `text`, and `serve` is a daemon.
fn workflow(spec: &str) -> Workflow {
    let mut spec = parse_text(spec).unwrap();
    let inputs = json!({"parameters": [{"name": "text", "default": ""}]});
    let container = json!({"image": "i", "command": ["{{inputs.parameters.text}}"]});
    spec["templates"].as_array_mut().unwrap().extend([
        json!({"name": "say", "inputs": inputs, "container": container}),
        json!({"name": "serve", "daemon": true, "container": {"image": "i", "command": [""]}}),
    ]);
    spec["entrypoint"] = "main".into();
    Workflow::decode(json!({"metadata": {"name": "w", "uid": "1"}, "spec": spec})).unwrap()
}

/// Runs it as far as it goes. Returns each pod's step and input, in order. The steps in `failing` fail,
/// and a daemon's address tells which run it was started in.
fn run(workflow: &mut Workflow, failing: &[&str]) -> Vec<String> {
    let (mut attempts, mut answers, mut daemons) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    let (config, grants, mut ran) = (Config::default(), BTreeMap::new(), Vec::new());
    let ended = |cause: Cause, code| Observation {
        state: State::Ended(Ending { outcome: cause.into(), exit_code: Some(code), ran: true }),
        outputs: Some(Collected::default()),
        ..Observation::default()
    };
    for _ in 0..100 {
        let (now, queued, has_services) = (NOW, None, false);
        let world = World {
            now,
            config: &config,
            attempts: &attempts,
            answers: &answers,
            grants: &grants,
            queued,
            has_services,
        };
        let plan = workflow::advance(workflow, &world);
        *workflow = Workflow::decode(serde_json::from_slice(&workflow.encode().unwrap()).unwrap()).unwrap();
        answers
            .extend(plan.object_requests.into_keys().map(|object_request| (object_request, Answer::Absent)));
        // A daemon takes longer to be ready than a step takes to end.
        attempts.extend(daemons.drain(..).map(|id| {
            let ip = format!("10.0.0.{}", workflow.state.epoch);
            (
                id,
                Observation {
                    state: State::Running { ready: true },
                    alive: true,
                    ip,
                    ..Observation::default()
                },
            )
        }));
        attempts.extend(plan.stop.into_iter().map(|id| (id, ended(Cause::Stopped, 143))));
        for attempt in plan.launch {
            let step = workflow.status.nodes[&attempt.id.node].display_name.clone();
            let text = json!(attempt.template)["container"]["command"][0].as_str().unwrap().to_owned();
            let failure = Cause::Exited { container: "main".into(), code: 1 };
            let observation = match attempt.template.daemon {
                Some(true) => {
                    daemons.push(attempt.id.clone());
                    Observation { alive: true, ..Observation::default() }
                }
                _ if failing.contains(&step.as_str()) => ended(failure, 1),
                _ => ended(Cause::Completed, 0),
            };
            attempts.insert(attempt.id, observation);
            ran.push(format!("{step} {text}").trim().to_owned());
        }
    }
    ran
}

/// What runs in a retry, which succeeds, of a run in which `failing` failed.
#[track_caller]
fn retried(spec: &str, failing: &[&str], restarted: Option<&str>) -> Vec<String> {
    let mut workflow = workflow(spec);
    run(&mut workflow, failing);
    edit::retry(&mut workflow, restarted.map(|text| text.parse().unwrap()).as_ref(), &[]).unwrap();
    succeed(&mut workflow)
}

#[track_caller]
fn succeed(workflow: &mut Workflow) -> Vec<String> {
    let ran = run(workflow, &[]);
    let nodes = &workflow.status.nodes;
    assert_eq!(workflow.status.phase, Some(Phase::Succeeded), "{nodes:#?}");
    for node in nodes.values() {
        assert!(
            node.children.iter().all(|child| nodes.contains_key(child)),
            "{} has a lost child",
            node.name
        );
        let is_drawn = node.boundary.is_empty() || nodes.values().any(|it| it.children.contains(&node.id));
        assert!(is_drawn, "no edge leads to {}", node.name);
        assert_ne!(node.phase, Phase::Error, "{}: {}", node.name, node.message);
    }
    ran
}

const CHAIN: &str = "
onExit: say
templates:
  - name: main
    steps:
      - [{name: a, template: say}]
      - [{name: b, template: say, withItems: [1, 2]}, {name: tolerated, template: inner, continueOn: {failed: true}}]
      - [{name: c, template: say, hooks: {exit: {template: say}}}, {name: beside, template: say}]
      - [{name: d, template: say}]
  - {name: inner, steps: [[{name: x, template: say}]]}
";

#[test]
fn a_retry_runs_what_failed_with_its_hooks_and_what_never_ran() {
    assert_eq!(retried(CHAIN, &["x", "c"], None), ["c", "c.onExit", "d", "w.onExit"]);
    assert_eq!(retried(CHAIN, &["b(1:2)"], None), ["b(1:2)", "c", "beside", "c.onExit", "d", "w.onExit"]);
}

#[test]
fn a_failed_exit_handler_runs_again_alone() {
    assert_eq!(retried(CHAIN, &["w.onExit"], None), ["w.onExit"]);
}

#[test]
fn a_successful_step_is_restarted_with_all_that_came_after_it() {
    assert_eq!(retried(CHAIN, &[], Some("displayName=beside")), ["beside", "d", "w.onExit"]);
    assert_eq!(retried(CHAIN, &[], Some("displayName=x")), ["x", "c", "beside", "c.onExit", "d", "w.onExit"]);
    assert_eq!(retried(CHAIN, &[], Some("name=w")).len(), 9);
}

#[test]
fn an_item_of_a_wide_loop_is_restarted_with_the_many_tasks_after_it() {
    let after: String =
        (0..101).map(|number| format!(", {{name: t{number}, template: say, depends: s}}")).collect();
    let spec = format!(
        "templates: [{{name: main, dag: {{tasks: [{{name: s, template: say, withSequence: {{count: 101}}}}{after}]}}}}]"
    );
    let ran = retried(&spec, &[], Some("displayName=s(7:7)"));
    assert_eq!((&*ran[0], ran.len()), ("s(7:7)", 102));
}

#[test]
fn what_was_skipped_for_a_failure_gets_its_chance_and_what_succeeded_is_not_run_twice() {
    let spec = "
templates:
  - name: main
    dag:
      tasks:
        - {name: a, template: say}
        - {name: tidy, template: say, depends: a.Succeeded || a.Failed}
        - {name: cheer, template: say, depends: a.Succeeded || a.Failed, when: '{{tasks.a.status}} == Succeeded'}
        - {name: last, template: say, depends: a && tidy}
";
    assert_eq!(retried(spec, &["a"], None), ["a", "cheer", "last"]);
}

#[test]
fn under_a_retry_strategy_only_the_last_attempt_goes_on() {
    let spec = "
retryStrategy: {limit: 1}
templates: [{name: main, steps: [[{name: a, template: say}], [{name: b, template: say}]]}]
";
    assert_eq!(retried(spec, &["b(0)", "b(1)"], None), ["b(0)"]);
}

#[test]
fn daemons_start_again_and_their_users_get_the_new_address() {
    let steps = "
templates:
  - name: main
    steps:
      - [{name: db, template: serve}]
      - [{name: fill, template: say}]
      - [{name: use, template: say, arguments: {parameters: [{name: text, value: '{{steps.db.ip}}'}]}}]
";
    assert_eq!(retried(steps, &["use"], None), ["db", "use 10.0.0.1"]);
    let dag = "
templates:
  - name: main
    dag:
      tasks:
        - {name: db, template: serve}
        - {name: fill, template: say, depends: db}
        - {name: test, template: test, depends: fill, arguments: {parameters: [{name: at, value: '{{tasks.db.ip}}'}]}}
  - name: test
    inputs: {parameters: [{name: at}]}
    steps:
      - [{name: prepare, template: say}]
      - [{name: use, template: say, arguments: {parameters: [{name: text, value: '{{inputs.parameters.at}}'}]}}]
";
    assert_eq!(retried(dag, &["use"], None), ["db", "prepare", "use 10.0.0.1"]);
}

#[test]
fn a_retry_takes_new_parameters_and_forgets_a_stop() {
    let mut workflow = workflow(
        "
arguments: {parameters: [{name: p, value: old}]}
templates:
  - name: main
    inputs: {parameters: [{name: p}]}
    steps:
      - [{name: a, template: say}]
      - [{name: ask, template: ask}]
      - - name: b
          template: say
          arguments: {parameters: [{name: text, value: '{{inputs.parameters.p}} {{workflow.parameters.p}}'}]}
  - {name: ask, suspend: {}}
",
    );
    run(&mut workflow, &[]);
    assert_eq!(edit::retry(&mut workflow, None, &[]), Err(Refusal::Unfinished(Phase::Running)));
    workflow.edit_spec("shutdown", "Stop".into());
    run(&mut workflow, &[]);
    edit::retry(&mut workflow, None, &[("p".into(), "new".into())]).unwrap();
    run(&mut workflow, &[]);
    assert_eq!(edit::resume(&mut workflow, None, &[], NOW).unwrap(), ["ask"]);
    assert_eq!(succeed(&mut workflow), ["b new new"]);
    assert_eq!(edit::retry(&mut workflow, None, &[]), Err(Refusal::Succeeded));
    let nothing = "displayName=z".parse().ok();
    assert_eq!(edit::retry(&mut workflow, nothing.as_ref(), &[]), Err(Refusal::NoMatch("steps")));
}

#[test]
fn a_resubmission_starts_afresh_unless_it_is_memoized() {
    let mut old = workflow(CHAIN);
    run(&mut old, &["c"]);
    old.metadata
        .labels
        .extend([("podreeve.dev/expires-at", "1"), ("team", "data")].map(|(a, b)| (a.into(), b.into())));
    let plain = edit::resubmit(&old, None, &[]).unwrap();
    let labels = json!({"team": "data", "workflows.argoproj.io/resubmitted-from-workflow": "w"});
    assert_eq!((&plain["metadata"]["labels"], plain.get("status")), (&labels, None));
    assert_eq!((&plain["metadata"]["generateName"], plain["metadata"].get("name")), (&json!("w-"), None));

    let mut memoized = Workflow::decode(edit::resubmit(&old, Some("again"), &[]).unwrap()).unwrap();
    assert_eq!(succeed(&mut memoized), ["c", "c.onExit", "d", "again.onExit"]);
    assert_eq!(memoized.node("again[0].a").unwrap().message, "taken from w");
}

#[test]
fn a_suspended_step_takes_its_outputs_from_the_user_or_its_defaults() {
    let mut workflow = workflow(
        "
templates:
  - name: main
    steps:
      - [{name: ask, template: ask}]
      - - name: use
          template: say
          arguments:
            parameters: [{name: text, value: '{{steps.ask.outputs.parameters.go}} {{steps.ask.outputs.parameters.by}}'}]
  - name: ask
    suspend: {}
    outputs:
      parameters:
        - {name: go, enum: [now, later], valueFrom: {supplied: {}}}
        - {name: by, valueFrom: {supplied: {}, default: anyone}}
",
    );
    run(&mut workflow, &[]);
    let resume = |workflow: &mut Workflow, values: &[(&str, &str)]| {
        let values: Vec<_> = values.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        edit::resume(workflow, None, &values, NOW).map_err(|refusal| refusal.to_string())
    };
    for (values, refusal) in [
        (&[][..], "step ask needs a value for go; pass -p go=VALUE"),
        (&[("go", "never")], "go cannot be \"never\"; step ask allows now, later"),
        (&[("go", "now"), ("bye", "me")], "no suspended step has an output called \"bye\""),
    ] {
        assert_eq!(resume(&mut workflow.clone(), values), Err(refusal.into()));
    }
    resume(&mut workflow, &[("go", "now")]).unwrap();
    assert_eq!(succeed(&mut workflow), ["use now anyone"]);
}
