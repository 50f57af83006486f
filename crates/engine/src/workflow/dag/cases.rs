//! Tables of cases for which tasks run, and how a DAG ends.

use podreeve_model::manifest::Dag;
use podreeve_model::status::Phase::{Error, Failed, Omitted, Running, Skipped, Succeeded};
use podreeve_model::status::{Node, NodeType, Outcome, Phase};
use serde_json::{Value, json};

use super::schedule::Decision::{Omit, Run, Wait};
use super::schedule::{Decision, Schedule};
use crate::workflow::call::{Progress, Visit};
use crate::workflow::error::WaitOrError;

struct Fixture {
    dag: Dag,
    schedule: Schedule,
}

impl Fixture {
    /// The tasks are named `a`, `b` and so on, and so are their nodes.
    fn new(mut tasks: Value, target: &str) -> Result<Self, WaitOrError> {
        for (task, name) in tasks.as_array_mut().unwrap().iter_mut().zip('a'..) {
            task["name"] = name.to_string().into();
        }
        let dag = serde_json::from_value(json!({"tasks": tasks})).unwrap();
        Ok(Self { schedule: Schedule::new(&dag, target)?, dag })
    }

    fn record(&mut self, task: usize, node: Node) {
        let node = Node { id: self.dag.tasks[task].name.clone(), ..node };
        let visit = Visit { node: Some(&node), summary: &Progress::of(&node).into(), others_may_start: true };
        self.schedule.record(&self.dag, task, visit);
    }

    /// Makes one walk in which each task that runs has the phase given. Returns the names of the tasks visited.
    fn walk(&mut self, phases: &[Phase]) -> String {
        let mut visited = String::new();
        self.schedule.begin_walk();
        while let Some(task) = self.schedule.next_task() {
            visited += &self.dag.tasks[task].name;
            match self.schedule.decide(&self.dag, task, |_| Vec::new()) {
                Wait => self.schedule.record_waiting(task),
                Omit => self.record(task, node(Omitted)),
                Run => self.record(task, node(phases[task])),
            }
        }
        visited
    }
}

fn node(phase: Phase) -> Node {
    Node { phase, ..Node::default() }
}

/// The decision for the task `b`, after the task `a` has been visited.
fn decide(a: Value, b: Value, a_node: Node, items: &[Phase]) -> Decision {
    let mut fixture = Fixture::new(json!([a, b]), "").unwrap();
    fixture.record(0, a_node);
    fixture.schedule.decide(&fixture.dag, 1, |_| items.to_vec())
}

#[test]
fn dependencies_let_a_task_run_unless_one_has_failed_or_been_omitted() {
    let cases = [
        (Running, json!({}), Wait),
        (Succeeded, json!({}), Run),
        (Skipped, json!({}), Run),
        (Omitted, json!({}), Omit),
        (Failed, json!({}), Omit),
        (Failed, json!({"failed": true}), Run),
        (Error, json!({"failed": true}), Omit),
        (Error, json!({"error": true}), Run),
    ];
    for (phase, continue_on, expected) in cases {
        let (a, b) = (json!({"continueOn": continue_on}), json!({"dependencies": ["a"]}));
        assert_eq!(decide(a, b, node(phase), &[]), expected, "{phase}, {continue_on}");
    }
}

#[test]
fn depends_reads_the_phase_of_a_task_and_those_of_its_items() {
    let daemon = || Node { daemoned: true, ..node(Running) };
    let looped = || Node { kind: NodeType::TaskGroup, ..node(Failed) };
    let cases: [(_, _, &[Phase], _); _] = [
        ("a", node(Succeeded), &[], Run),
        ("a", node(Failed), &[], Omit),
        ("a", daemon(), &[], Run),
        ("a.Succeeded", daemon(), &[], Omit),
        ("a.Failed", node(Running), &[], Wait),
        ("a.Failed", node(Error), &[], Omit),
        ("a.Failed || a.Errored", node(Error), &[], Run),
        ("a.Omitted", node(Omitted), &[], Run),
        ("a.AnySucceeded", looped(), &[Failed, Succeeded], Run),
        ("a.AnySucceeded", node(Succeeded), &[], Omit),
        ("a.AllFailed", looped(), &[Failed, Failed], Run),
        ("a.AllFailed", looped(), &[Failed, Error], Omit),
    ];
    for (depends, a, items, expected) in cases {
        assert_eq!(
            decide(json!({}), json!({"depends": depends}), a, items),
            expected,
            "{depends}, {items:?}"
        );
    }
}

#[test]
fn a_dag_fails_if_a_failure_reaches_a_target() {
    let blame = Outcome::child_failed;
    let cases = [
        (json!([{}, {"depends": "a"}]), "", [Succeeded, Succeeded], Outcome::SUCCESS),
        (json!([{}, {"depends": "a"}]), "", [Succeeded, Error], blame(Error, "b")),
        (json!([{}, {"depends": "a"}]), "", [Failed, Succeeded], blame(Failed, "a")),
        (json!([{}, {"depends": "a.Failed"}]), "", [Failed, Succeeded], Outcome::SUCCESS),
        (json!([{}, {"continueOn": {"failed": true}}]), "", [Succeeded, Failed], Outcome::SUCCESS),
        (json!([{}, {}]), "a", [Succeeded, Failed], Outcome::SUCCESS),
        (
            json!([{"depends": "b"}, {"depends": "a"}]),
            "",
            [Succeeded; 2],
            Outcome::error("its tasks depend on one another"),
        ),
    ];
    for (tasks, target, phases, expected) in cases {
        let mut fixture = Fixture::new(tasks.clone(), target).unwrap();
        fixture.walk(&phases);
        assert_eq!(fixture.schedule.outcome(&fixture.dag, None), expected, "{tasks}, {phases:?}");
    }
}

#[test]
fn a_walk_visits_only_running_tasks_and_those_whose_dependencies_have_changed() {
    let mut fixture = Fixture::new(json!([{"depends": "b"}, {"depends": "c"}, {}]), "").unwrap();
    let walks = [
        ([Running, Running, Running], "cba"),
        ([Running, Running, Running], "c"),
        ([Running, Running, Succeeded], "cb"),
        ([Succeeded, Succeeded, Succeeded], "ba"),
        ([Succeeded, Succeeded, Succeeded], ""),
    ];
    for (phases, visited) in walks {
        assert_eq!(fixture.walk(&phases), visited, "{phases:?}");
    }
}

#[test]
fn an_unknown_task_is_an_error() {
    for (tasks, target) in [(json!([{"depends": "z"}]), ""), (json!([{}]), "z")] {
        assert_eq!(
            Fixture::new(tasks, target).err(),
            Some(WaitOrError::Error(r#"there is no task "z""#.into()))
        );
    }
}
