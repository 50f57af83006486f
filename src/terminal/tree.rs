//! A workflow's nodes as a table whose first column is a tree.

use anstream::ColorChoice;
use jiff::Timestamp;
use podreeve_engine::diagnosis::warm;
use podreeve_model::status::{
    Node, NodeType, Nodes, Phase, RunningOrder, TreeEntry, Workflow, has_pod, names, short_name,
    with_step_names,
};
use podreeve_model::text::{duration, printable};

use crate::terminal::table;

/// A node that is shown, with the lines that join it to its parent.
pub struct Row<'a> {
    stem: String,
    pub node: &'a Node,
}

/// The table, with terminal colours that `anstream` strips where they are not wanted. `now` ends the
/// duration of what still runs.
pub fn render(nodes: &Nodes, now: Timestamp) -> String {
    render_rows(nodes, &rows(nodes), None, now)
}

/// As [`render`], for some of the [`rows`]. Given the workflow, it also says where each pod ran.
pub fn render_rows(nodes: &Nodes, rows: &[Row], pods_of: Option<&Workflow>, now: Timestamp) -> String {
    let headings = ["STEP", "TEMPLATE", "DURATION"].into_iter();
    let headings = headings.chain(pods_of.iter().flat_map(|_| ["POD", "NODE"])).chain(["MESSAGE"]);
    let cells = |Row { stem, node }: &Row| {
        let template = match &node.template_ref {
            Some(reference) => format!("{}/{}", reference.name, reference.template),
            None => node.template_name.clone(),
        };
        let started = node.started_at.filter(|_| !node.phase.is_passed_over());
        let taken = started.map(|start| duration(start, node.finished_at.unwrap_or(now))).unwrap_or_default();
        let mut cells =
            vec![format!("{stem}{} {}", sign(node.phase), short_name(node)), printable(&template), taken];
        if let Some(workflow) = pods_of {
            let pod = match warm::running_pod(workflow, node) {
                Some((_, reused)) => reused.name.clone(),
                None if has_pod(node) => names::pod_name(workflow.name(), node),
                None => String::new(),
            };
            cells.extend([printable(&pod), printable(&node.host_node_name)]);
        }
        cells.push(remarks(nodes, node));
        cells
    };
    let headings = std::iter::once(headings.map(String::from).collect());
    table::render(&headings.chain(rows.iter().map(cells)).collect::<Vec<_>>())
}

/// What stands before each line of a step's output.
pub fn prefix(step: &str, choice: ColorChoice) -> String {
    /// Legible on dark and light, and with no suggestion of failure.
    const COLOURS: [u8; 5] = [32, 33, 34, 35, 36];
    match choice {
        ColorChoice::Never => format!("{step}: "),
        _ => format!("\x1b[{}m{step}:\x1b[0m ", COLOURS[names::hash(step) as usize % COLOURS.len()]),
    }
}

/// A phase in one coloured character.
pub fn sign(phase: Phase) -> String {
    let (sign, colour) = match phase {
        Phase::Pending => ('◷', 33),
        Phase::Running => ('●', 36),
        Phase::Succeeded => ('✔', 32),
        Phase::Skipped | Phase::Omitted => ('○', 2),
        Phase::Failed => ('✖', 31),
        Phase::Error => ('⚠', 31),
    };
    format!("\x1b[{colour}m{sign}\x1b[0m")
}

/// The node's message, after notes on its daemon address, its cache and its attempts.
pub fn remarks(nodes: &Nodes, node: &Node) -> String {
    let attempts = node.children.iter().filter_map(|child| nodes.get(child));
    let attempts = attempts.filter(|child| node.kind == NodeType::Retry && child.node_flag.retried).count();
    let note = match node {
        Node { daemoned: true, pod_ip, .. } => Some(format!("daemon, up at {}", printable(pod_ip))),
        Node { pod_ip, .. } if !pod_ip.is_empty() => Some("daemon".into()),
        Node { memoization_status: Some(cache), .. } if cache.hit => Some("from its cache".into()),
        _ => None,
    };
    let attempts = (attempts > 1).then(|| format!("{attempts} attempts"));
    let message = Some(with_step_names(nodes, &node.message)).filter(|message| !message.is_empty());
    note.into_iter().chain(attempts).chain(message).collect::<Vec<_>>().join("; ")
}

/// Each node that is shown, in running order.
pub fn rows(nodes: &Nodes) -> Vec<Row<'_>> {
    // For each level above the current row, the line that passes down to its later siblings.
    let mut indents: Vec<&str> = Vec::new();
    let row = |TreeEntry { node, depth, is_last }| {
        let (branch, below) = match (depth, is_last) {
            (0, _) => ("", ""),
            (_, true) => ("└─", "  "),
            (_, false) => ("├─", "│ "),
        };
        indents.truncate(depth);
        let stem = indents.concat() + branch;
        indents.push(below);
        Row { stem, node }
    };
    RunningOrder::of(nodes).depth_first().into_iter().map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(nodes: &[(&str, NodeType, &[&str])]) -> Vec<String> {
        let node = |(name, kind, children): &(&str, NodeType, &[&str])| Node {
            id: (*name).into(),
            name: (*name).into(),
            display_name: name.rsplit('.').next().unwrap().into(),
            kind: *kind,
            phase: Phase::Succeeded,
            children: children.iter().map(|child| (*child).into()).collect(),
            ..Node::default()
        };
        let nodes = nodes.iter().map(node).map(|node| (node.id.clone(), node)).collect();
        let plain = anstream::adapter::strip_str(&render(&nodes, Timestamp::UNIX_EPOCH)).to_string();
        plain.lines().skip(1).map(String::from).collect()
    }

    #[test]
    fn steps_stand_under_their_template_in_running_order() {
        let lines = table(&[
            ("w", NodeType::Steps, &["w[0]"]),
            ("w[0]", NodeType::StepGroup, &["w[0].z"]),
            ("w[0].z", NodeType::Retry, &["w[0].z(2)", "w[0].z(10)"]),
            ("w[0].z(2)", NodeType::Pod, &[]),
            ("w[0].z(10)", NodeType::Pod, &["w[1]"]),
            ("w[1]", NodeType::StepGroup, &["w[1].a"]),
            ("w[1].a", NodeType::Pod, &[]),
            ("w.onExit", NodeType::Pod, &[]),
        ]);
        assert_eq!(lines, ["✔ w", "├─✔ z", "│ ├─✔ z(2)", "│ └─✔ z(10)", "└─✔ a", "✔ onExit"]);
    }

    #[test]
    fn a_task_comes_after_its_dependencies() {
        let lines = table(&[
            ("w", NodeType::Dag, &["w.c"]),
            ("w.c", NodeType::Pod, &["w.b", "w.a"]),
            ("w.b", NodeType::Pod, &["w.a"]),
            ("w.a", NodeType::Pod, &[]),
        ]);
        assert_eq!(lines, ["✔ w", "├─✔ c", "├─✔ b", "└─✔ a"]);
    }

    #[test]
    fn nodes_that_lead_to_one_another_are_each_shown_once() {
        let all: &[&str] = &["w", "w.a", "w.b"];
        let lines =
            table(&[("w", NodeType::Dag, all), ("w.a", NodeType::Pod, all), ("w.b", NodeType::Retry, all)]);
        assert_eq!(lines, ["✔ w", "├─✔ a", "└─✔ b"]);
    }

    #[test]
    fn a_daemon_shows_its_address_and_its_attempts() {
        let attempt =
            |id| serde_json::json!({"id": id, "displayName": "db(0)", "nodeFlag": {"retried": true}});
        let daemon = serde_json::json!({
            "type": "Retry", "children": ["a", "b"], "daemoned": true, "podIP": "10.0.0.7",
            "message": "child 'a' failed",
        });
        let nodes = serde_json::json!({"d": daemon, "a": attempt("a"), "b": attempt("b")});
        let nodes: Nodes = serde_json::from_value(nodes).unwrap();
        assert_eq!(remarks(&nodes, &nodes["d"]), "daemon, up at 10.0.0.7; 2 attempts; child 'db(0)' failed");
    }

    #[test]
    fn a_name_cannot_command_the_terminal() {
        assert_eq!(table(&[("a\x1b[2J\nb", NodeType::Pod, &[])]), ["✔ a [2J b"]);
    }
}
