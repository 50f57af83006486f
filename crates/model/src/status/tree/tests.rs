use super::node_name::*;
use super::*;

const WORKFLOW: &str = "w";

fn id(name: &str) -> String {
    names::node_ids(WORKFLOW, name).next().unwrap()
}

/// A node's name, its type, its boundary's name and its children's names.
type Written<'a> = (&'a str, NodeType, &'a str, &'a [&'a str]);

fn nodes(written: &[Written]) -> Nodes {
    let node = |(name, kind, boundary, children): &Written| {
        let mut node = Node { id: id(name), name: (*name).into(), kind: *kind, ..Node::default() };
        node.boundary = if boundary.is_empty() { String::new() } else { id(boundary) };
        node.children = children.iter().map(|child| id(child)).collect();
        node.node_flag.retried = split_attempt(name).is_some();
        (node.id.clone(), node)
    };
    written.iter().map(node).collect()
}

fn tree(nodes: &Nodes) -> NodeTree<'_> {
    NodeTree { workflow_name: WORKFLOW, nodes }
}

fn names_of<'w>(nodes: impl Iterator<Item = &'w Node>) -> Vec<&'w str> {
    nodes.map(|node| node.name.as_str()).collect()
}

/// A retried item of a loop, then a DAG with a hook, then the exit handler.
fn example() -> Nodes {
    nodes(&[
        ("w", NodeType::Steps, "", &["w[0]"]),
        ("w[0]", NodeType::StepGroup, "w", &["w[0].z(0:a.b[c])"]),
        ("w[0].z(0:a.b[c])", NodeType::Retry, "w", &["w[0].z(0:a.b[c])(0)", "w[0].z(0:a.b[c])(1)"]),
        ("w[0].z(0:a.b[c])(0)", NodeType::Pod, "w", &[]),
        ("w[0].z(0:a.b[c])(1)", NodeType::Pod, "w", &["w[1]"]),
        ("w[1]", NodeType::StepGroup, "w", &["w[1].dag"]),
        ("w[1].dag", NodeType::Dag, "w", &["w[1].dag.b"]),
        ("w[1].dag.b", NodeType::Pod, "w[1].dag", &["w[1].dag.a", "w[1].dag.b.hooks.x"]),
        ("w[1].dag.b.hooks.x", NodeType::Pod, "w[1].dag", &[]),
        ("w[1].dag.a", NodeType::Pod, "w[1].dag", &[]),
        ("w.onExit", NodeType::Pod, "", &[]),
    ])
}

#[test]
fn each_name_is_within_the_name_it_was_built_from() {
    let outer = "w[0].a";
    let built = [
        (step_group(outer, 2), "w[0].a[2]"),
        (child(outer, "b"), "w[0].a.b"),
        (item(outer, 3, "f(x).y[0]"), "w[0].a(3:fx.y[0])"),
        (attempt(outer, 1), "w[0].a(1)"),
        (exit_handler(outer), "w[0].a.onExit"),
        (hook(outer, "x"), "w[0].a.hooks.x"),
    ];
    for (name, expected) in built {
        assert_eq!(name, expected);
        assert!(is_within(&name, outer) && !is_within(outer, &name), "{name}");
        assert!(outer_names(&name).any(|it| it == outer), "{name}");
    }
    assert!(is_within(outer, outer) && !is_within("w[0].ab", outer));
}

#[test]
fn a_name_gives_back_its_parts() {
    assert_eq!(split_attempt("w.a(3:x)(12)"), Some(("w.a(3:x)", 12)));
    assert_eq!(split_attempt("w.a(3:4)"), None);
    assert_eq!([item_index("w.a(3:x:y)(1)", "w.a"), item_index("w.a(3)", "w.a")], [Some(3), None]);
    assert_eq!([child_name("w.a.b", "w.a"), child_name("w.ab", "w.a")], [Some("b"), None]);
    assert!(is_item_or_attempt_of("a(0)", "a") && !is_item_or_attempt_of("ab(0)", "a"));
    assert_eq!(without_item_or_attempt("a(3:x)(1)"), "a");
    assert_eq!(in_workflow("old[0].a", "old", "new"), "new[0].a");
    for (name, display, step) in [
        ("w[2]", "[2]", None),
        ("w[2].a", "a", Some("a")),
        ("w.a(0:x.y)(1)", "a(0:x.y)(1)", Some("a")),
        ("w[2].a.onExit", "a.onExit", Some("a")),
        ("other.a", "other.a", None),
    ] {
        assert_eq!((display_name(name, "w"), step_name(name, "w")), (display, step));
    }
}

#[test]
fn holders_come_from_names_and_not_from_edges() {
    let nodes = example();
    let tree = tree(&nodes);
    let holders = |name| names_of(tree.holders(tree.find(name).unwrap()));
    assert_eq!(holders("w[0].z(0:a.b[c])(1)"), ["w[0].z(0:a.b[c])", "w[0]", "w"]);
    assert_eq!(holders("w[1].dag.a"), ["w[1].dag", "w[1]", "w"]);
    assert_eq!(holders("w[1].dag.b.hooks.x"), ["w[1].dag.b", "w[1].dag", "w[1]", "w"]);
    for (outer, inner) in nodes.values().flat_map(|outer| nodes.values().map(move |inner| (outer, inner))) {
        assert_eq!(outer.contains(inner), tree.holders(inner).any(|holder| holder.id == outer.id));
    }
    assert_eq!(names_of(nodes.values().filter(|node| node.is_in_exit_handler())), ["w.onExit"]);
}

#[test]
fn an_attempt_knows_its_retry_and_its_step() {
    let nodes = example();
    let tree = tree(&nodes);
    let retry = tree.find("w[0].z(0:a.b[c])").unwrap();
    let attempts: Vec<_> = tree.attempts(retry).collect();
    assert_eq!(attempts, tree.children(retry).collect::<Vec<_>>());
    assert_eq!([tree.retry_of(attempts[1]), tree.retry_of(retry)], [Some(retry), None]);
    assert_eq!(tree.step_name(attempts[1]), Some("z"));
    assert_eq!([tree.is_superseded(attempts[0]), tree.is_superseded(attempts[1])], [true, false]);
}

#[test]
fn a_node_under_a_spare_id_is_found() {
    let mut nodes = nodes(&[("costarring", NodeType::Pod, "", &[])]);
    assert_eq!(tree(&nodes).find("liquid"), None);
    let spare = names::node_ids(WORKFLOW, "liquid").nth(1).unwrap();
    nodes.insert(spare.clone(), Node { id: spare.clone(), name: "liquid".into(), ..Node::default() });
    assert_eq!(tree(&nodes).find("liquid").unwrap().id, spare);
}

#[test]
fn the_listing_nests_by_name_and_orders_by_edge() {
    let nodes = example();
    let entries = RunningOrder::of(&nodes).depth_first();
    let lines: Vec<_> = entries.iter().map(|it| (it.depth, it.node.name.as_str(), it.is_last)).collect();
    let expected = [
        (0, "w", false),
        (1, "w[0].z(0:a.b[c])", false),
        (2, "w[0].z(0:a.b[c])(0)", false),
        (2, "w[0].z(0:a.b[c])(1)", true),
        (1, "w[1].dag", true),
        (2, "w[1].dag.b", false),
        (3, "w[1].dag.b.hooks.x", true),
        (2, "w[1].dag.a", true),
        (0, "w.onExit", true),
    ];
    assert_eq!(lines, expected);
}

#[test]
fn cycles_in_an_edited_status_end_every_walk() {
    let all: &[&str] = &["w", "w.a", "missing"];
    let nodes = nodes(&[("w", NodeType::Dag, "w.a", all), ("w.a", NodeType::Dag, "w", all)]);
    assert_eq!(tree(&nodes).boundaries("w").count(), MAX_BOUNDARIES);
    assert_eq!(names_of(tree(&nodes).children(&nodes["w"])), ["w", "w.a"]);
    assert_eq!(RunningOrder::of(&nodes).depth_first().len(), 2);
}

#[test]
fn huge_and_malformed_names_cost_a_bounded_number_of_look_ups() {
    assert_eq!(outer_names(&".".repeat(100_000)).count(), 512);
    assert_eq!(outer_names(&item("w.a", 0, &".".repeat(100_000))).collect::<Vec<_>>(), ["w.a", "w"]);
    let last_attempt = attempt("w", usize::MAX);
    for name in ["", ")", "(", "w.é)", "w(", "w()", "w(-1)", &last_attempt] {
        let nodes = nodes(&[(name, NodeType::Pod, name, &[name])]);
        let (tree, node) = (tree(&nodes), &nodes[&id(name)]);
        assert_eq!((tree.holders(node).count(), tree.step_name(node)), (0, None), "{name}");
        assert!(!tree.is_superseded(node), "{name}");
    }
}
