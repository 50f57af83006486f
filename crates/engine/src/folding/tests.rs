use podreeve_model::status::NodeType::{Dag, Pod, Retry, StepGroup, Steps};
use podreeve_model::status::Phase::{Failed, Running, Succeeded};

use super::*;

/// Nodes whose ids are their names.
#[derive(Default)]
struct Status(Nodes);

impl Status {
    fn add(&mut self, name: &str, kind: NodeType, phase: Phase, parents: &[&str]) {
        let display_name = name.rsplit('.').next().unwrap().into();
        let node = Node { id: name.into(), name: name.into(), display_name, kind, phase, ..Node::default() };
        self.0.insert(name.into(), node);
        parents.iter().for_each(|parent| self.0.get_mut(*parent).unwrap().children.push(name.into()));
    }

    /// A DAG of `layers` times `width` tasks, each after the one above it. Only the task numbered `failed` has failed.
    fn grid(layers: usize, width: usize, failed: usize) -> Self {
        let mut status = Self::default();
        status.add("w", Dag, Failed, &[]);
        for task in 0..layers * width {
            let parent = task.checked_sub(width).map_or("w".into(), |above| format!("w.t{above}"));
            status.add(
                &format!("w.t{task}"),
                Pod,
                if task == failed { Failed } else { Succeeded },
                &[&parent],
            );
        }
        status
    }

    /// A loop of 1,000 items among steps, a step that is retried, and an exit handler.
    fn steps() -> Self {
        let mut status = Self::default();
        status.add("w", Steps, Running, &[]);
        status.add("w[0]", StepGroup, Succeeded, &["w"]);
        let items: Vec<_> = (0..1000).map(|item| format!("w[0].fit({item}:x)")).collect();
        for (at, item) in items.iter().enumerate() {
            status.add(item, Pod, if at == 700 { Failed } else { Succeeded }, &["w[0]"]);
        }
        status.add("w[1]", StepGroup, Running, &items.iter().map(String::as_str).collect::<Vec<_>>());
        status.add("w[1].push", Retry, Running, &["w[1]"]);
        status.add("w[1].push(0)", Pod, Failed, &["w[1].push"]);
        status.add("w[1].push(1)", Pod, Running, &["w[1].push"]);
        status.add("w.onExit", Pod, Running, &[]);
        status
    }
}

fn labels(graph: &Graph) -> Vec<String> {
    let label = |vertex: &Vertex| match vertex {
        Vertex::Folded(entry) | Vertex::Unfolded(entry) => entry.label.clone(),
        Vertex::Several(counts) => counts.to_string(),
    };
    graph.vertices.iter().map(label).collect()
}

#[test]
fn a_loop_and_a_retry_are_one_box_each_and_the_exit_handler_is_last() {
    let folded = Folded::of(&Status::steps().0);
    let graph = folded.graph(folded.root().unwrap(), None);
    assert_eq!(labels(&graph), ["w", "fit", "push", "onExit"]);
    assert_eq!(graph.edges, [(0, 1), (1, 2), (2, 3)]);
    let fit = folded.find("w[0].fit").unwrap();
    assert_eq!((fit.phase, fit.counts.to_string().as_str()), (Failed, "1 failed, 999 succeeded"));
    assert_eq!(folded.find("w[1].push").unwrap().counts.to_string(), "1 failed, 1 running");
}

#[test]
fn the_tree_shows_a_folded_loops_failures_and_pages_through_all_its_items() {
    let folded = Folded::of(&Status::steps().0);
    let lines =
        |scope, page| Vec::from_iter(folded.rows(scope, page).0.iter().map(|it| it.entry.label.as_str()));
    assert_eq!(lines(folded.root().unwrap(), 0), ["w", "fit", "fit(700:x)", "push", "push(0)", "onExit"]);
    let fit = folded.find("w[0].fit").unwrap();
    assert_eq!(folded.rows(fit, 0).1, 10);
    assert_eq!(lines(fit, 0)[..3], ["fit", "fit(700:x)", "fit(0:x)"]);
    assert_eq!(lines(fit, usize::MAX).last(), Some(&"fit(999:x)"));
}

#[test]
fn a_dag_of_any_shape_has_few_boxes_that_count_every_task_and_single_out_the_failure() {
    for (layers, width) in [(1, 5000), (5000, 1), (70, 70), (9, 11)] {
        let failed = layers * width / 2;
        let folded = Folded::of(&Status::grid(layers, width, failed).0);
        let graph = folded.graph(folded.root().unwrap(), folded.find("w.t77"));
        let count = |vertex: &Vertex| if let Vertex::Several(counts) = vertex { counts.total() } else { 1 };
        assert_eq!(graph.vertices.iter().map(count).sum::<u32>() as usize, layers * width + 1);
        assert!(graph.vertices.len() <= 100, "{layers} by {width}");
        assert!([format!("t{failed}"), "t77".into()].iter().all(|task| labels(&graph).contains(task)));
    }
}

#[test]
fn boxes_do_not_overlap_and_an_edge_passes_beside_the_layers_that_it_skips() {
    let mut status = Status::grid(3, 3, 0);
    status.add("w.short", Pod, Succeeded, &["w"]);
    status.add("w.join", Pod, Succeeded, &["w.short", "w.t0", "w.t6", "w.t8"]);
    let folded = Folded::of(&status.0);
    let graph = folded.graph(folded.root().unwrap(), None);
    let into_join = graph.edges.iter().filter(|(_, to)| *to == graph.vertices.len() - 1);
    assert_eq!(
        Vec::from_iter(into_join.map(|(from, _)| labels(&graph).remove(*from))),
        ["short", "t6", "t8"]
    );

    let Layout { width, height, boxes, lines } = graph.layout();
    for (at, (x, y)) in boxes.iter().enumerate() {
        assert!(*x >= 0 && x + BOX_WIDTH <= width && y + BOX_HEIGHT <= height);
        assert!(boxes[..at].iter().all(|other| other.1 != *y || (other.0 - x).abs() > BOX_WIDTH));
        assert!(lines.iter().all(|(from, _)| from.1 != *y || !(*x..=x + BOX_WIDTH).contains(&from.0)));
    }
    assert_eq!(lines.iter().filter(|(from, to)| to.1 - from.1 == BOX_HEIGHT).count(), 2);
}

#[test]
fn a_status_whose_edges_form_a_cycle_is_still_drawn() {
    let mut status = Status::grid(3, 1, 0);
    status.0.get_mut("w.t2").unwrap().children = vec!["w".into(), "w.t2".into(), "gone".into()];
    let folded = Folded::of(&status.0);
    assert_eq!(folded.graph(folded.root().unwrap(), None).layout().boxes.len(), 4);
}
