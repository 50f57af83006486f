//! The sums and the estimates, on statuses that are given.

use serde_json::{Value, json};

use super::*;
use crate::status::{Nodes, Workflow};

fn workflow(name: &str, status: Value) -> Workflow {
    Workflow::decode(json!({"metadata": {"name": name}, "status": status})).unwrap()
}

#[test]
fn a_node_sums_what_is_in_it_and_what_follows_it_each_once() {
    let pod = |phase: &str, cpu: i64, next: &[&str]| json!({"type": "Pod", "phase": phase, "resourcesDuration": {"cpu": cpu}, "children": next});
    let nodes = json!({
        "w": {"type": "Steps", "phase": "Running", "children": ["w-first"]},
        "w-first": {"type": "StepGroup", "phase": "Succeeded", "children": ["w-retry", "w-beside", "w-skipped"]},
        "w-retry": {"type": "Retry", "phase": "Succeeded", "children": ["w-try0", "w-try1"]},
        "w-try0": pod("Failed", 1, &[]),
        "w-try1": pod("Succeeded", 2, &["w-second"]),
        "w-beside": pod("Succeeded", 4, &["w-second"]),
        "w-skipped": {"type": "Skipped", "phase": "Skipped", "progress": "1/1"},
        "w-second": {"type": "StepGroup", "phase": "Running", "children": ["w-last"]},
        "w-last": {"type": "Pod", "phase": "Running", "progress": "25/100"},
    });
    let mut status = workflow("w", json!({"nodes": nodes})).status;
    status.sum_nodes();
    let shown = |id: &str| {
        (status.nodes[id].progress.as_str(), status.nodes[id].resources_duration.as_ref().map(|it| it["cpu"]))
    };
    assert_eq!(
        ["w", "w-first", "w-retry", "w-skipped", "w-second"].map(shown),
        [("27/103", None), ("27/103", Some(7)), ("26/102", Some(3)), ("", None), ("25/100", None)]
    );
    assert_eq!(json!(status.resources_duration), json!({"cpu": 7}));
}

/// Each node has edges to up to `edges` of the `reach` nodes after it.
fn graph(random: &mut fastrand::Rng, size: usize, edges: usize, reach: usize) -> Nodes {
    let id = |number: usize| format!("{number:05}");
    let node = |number| {
        let children = (0..random.usize(..=edges)).map(|_| id(number + random.usize(1..=reach))).collect();
        (id(number), Node { children, ..Node::default() })
    };
    (0..size).map(node).collect()
}

#[test]
fn the_sums_of_any_graph_are_those_of_a_plain_search() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let nodes = graph(&mut random, 40, 3, 15);
        let sums = Reachable::of(&nodes).sums(|at| 1 << at);
        for (at, start) in nodes.keys().enumerate() {
            let (mut pending, mut found) = (vec![start], 0i64);
            while let Some(id) = pending.pop() {
                let bit = 1 << id.parse::<u32>().unwrap();
                if let Some(node) = nodes.get(id).filter(|_| found & bit == 0) {
                    found |= bit;
                    pending.extend(&node.children);
                }
            }
            assert_eq!(sums[at], found, "node {start} of {nodes:?}");
        }
    }
}

#[test]
fn a_long_chain_and_a_cycle_are_summed() {
    let link = |number: usize| {
        (
            format!("{number:05}"),
            Node { children: vec![format!("{:05}", (number + 1) % 50_000)], ..Node::default() },
        )
    };
    assert_eq!(Reachable::of(&(0..50_000).map(link).collect()).sums(|_| 1)[..2], [50_000, 49_999]);
}

#[test]
fn only_a_fraction_up_to_one_is_a_progress() {
    assert_eq!(NodeProgress::parse("0/100"), Some(NodeProgress { done: 0, total: 100 }));
    for text in ["", "1", "0/0", "3/2", "-1/2", "a/b", "1/2/3"] {
        assert_eq!(NodeProgress::parse(text), None, "{text}");
    }
}

#[test]
fn a_node_is_estimated_by_the_one_of_the_same_name_in_the_baseline() {
    let took = |name: &str, seconds: u8| json!({"name": name, "startedAt": "2026-01-01T00:00:00Z", "finishedAt": format!("2026-01-01T00:00:{seconds:02}Z")});
    let mut earlier = took("", 9);
    earlier["nodes"] = json!({"1": took("old", 9), "2": took("old.a", 4)});
    let mut new = workflow(
        "new",
        json!({"nodes": {"1": {"name": "new"}, "2": {"name": "new.a"}, "3": {"name": "new.b"}}}),
    );
    Baseline::of(&workflow("old", earlier)).estimate(&mut new);
    let estimates: Vec<_> = new.status.nodes.values().map(|node| node.estimated_duration).collect();
    assert_eq!((new.status.estimated_duration, &estimates[..]), (Some(9), &[Some(9), Some(4), None][..]));
}
