//! A workflow's nodes as a table whose first column is a tree.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use jiff::Timestamp;

use crate::status::{Node, NodeType, Nodes, Phase};

/// The table, with terminal colours that `anstream` strips where they are not wanted. `now` ends the
/// duration of what still runs.
pub fn render(nodes: &Nodes, now: Timestamp) -> String {
    let rows = rows(nodes);
    let cells: Vec<[String; 3]> = rows.iter().map(|(_, node)| details(node, now)).collect();
    let name_width = |(stem, node): &(String, &Node)| stem.chars().count() + 2 + name(node).chars().count();
    let first = rows.iter().map(name_width).fold("STEP".len(), usize::max);
    let second =
        cells.iter().map(|[template, ..]| template.chars().count()).fold("TEMPLATE".len(), usize::max);

    let mut table = format!("{:first$}  {:second$}  DURATION  MESSAGE\n", "STEP", "TEMPLATE");
    for (row, [template, duration, message]) in rows.iter().zip(cells) {
        let ((stem, node), gap) = (row, first - name_width(row));
        let (sign, colour) = sign(node.phase);
        let (name, gap) = (name(node), " ".repeat(gap));
        let line = format!(
            "{stem}\x1b[{colour}m{sign}\x1b[0m {name}{gap}  {template:second$}  {duration:8}  {message}"
        );
        let _ = writeln!(table, "{}", line.trim_end());
    }
    table
}

/// `text` on one line, with nothing that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// A node's name as people see it. An item can be of any length, so a long one is cut.
pub fn name(node: &Node) -> String {
    const LONGEST: usize = 60;
    let name = printable(if node.display_name.is_empty() { &node.name } else { &node.display_name });
    match name.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name,
    }
}

fn sign(phase: Phase) -> (char, u8) {
    match phase {
        Phase::Pending => ('◷', 33),
        Phase::Running => ('●', 36),
        Phase::Succeeded => ('✔', 32),
        Phase::Skipped | Phase::Omitted => ('○', 2),
        Phase::Failed => ('✖', 31),
        Phase::Error => ('⚠', 31),
    }
}

fn details(node: &Node, now: Timestamp) -> [String; 3] {
    let template = match &node.template_ref {
        Some(reference) => format!("{}/{}", reference.name, reference.template),
        None => node.template_name.clone(),
    };
    let started = node.started_at.filter(|_| !node.phase.is_passed_over());
    let seconds = started.map(|start| node.finished_at.unwrap_or(now).duration_since(start).as_secs().max(0));
    let duration = match seconds {
        None => String::new(),
        Some(seconds @ ..60) => format!("{seconds}s"),
        Some(seconds @ ..3600) => format!("{}m{}s", seconds / 60, seconds % 60),
        Some(seconds) => format!("{}h{}m", seconds / 3600, seconds % 3600 / 60),
    };
    [printable(&template), duration, printable(&node.message)]
}

/// Each node that is shown, in order, behind the lines that join it to its parent.
fn rows(nodes: &Nodes) -> Vec<(String, &Node)> {
    let by_name: BTreeMap<&str, &Node> = nodes.values().map(|node| (node.name.as_str(), node)).collect();
    let mut held: BTreeMap<Option<&str>, Vec<&Node>> = BTreeMap::new();
    for node in nodes.values().filter(|node| node.kind != NodeType::StepGroup) {
        held.entry(holder(node, &by_name)).or_default().push(node);
    }
    let depths = depths(nodes);
    for siblings in held.values_mut() {
        siblings.sort_by_cached_key(|node| (depths.get(node.id.as_str()), numbered(&node.name)));
    }

    // A stack, since recursive templates make trees of any depth.
    let roots = held.remove(&None).unwrap_or_default();
    let mut stack: Vec<_> =
        roots.into_iter().rev().map(|root| (String::new(), String::new(), root)).collect();
    let mut rows = Vec::new();
    while let Some((stem, indent, node)) = stack.pop() {
        let inner = held.remove(&Some(node.name.as_str())).unwrap_or_default();
        for (from_end, child) in inner.into_iter().rev().enumerate() {
            let (branch, below) = if from_end == 0 { ("└─", "  ") } else { ("├─", "│ ") };
            stack.push((format!("{indent}{branch}"), format!("{indent}{below}"), child));
        }
        rows.push((stem, node));
    }
    rows
}

/// The name of the node that holds this one. `children` cannot say, as it also lists what comes next,
/// but a node's name extends its holder's. An exit handler stands beside what it follows.
fn holder<'a>(node: &'a Node, by_name: &BTreeMap<&str, &Node>) -> Option<&'a str> {
    let prefixes = node.name.rmatch_indices(['.', '[', '(']).map(|(end, _)| &node.name[..end]);
    let mut shown =
        prefixes.filter(|name| by_name.get(name).is_some_and(|node| node.kind != NodeType::StepGroup));
    shown.find(|name| node.name[name.len()..] != *".onExit")
}

/// For each node, the longest chain of nodes that come before it, which puts siblings in running order.
fn depths(nodes: &Nodes) -> BTreeMap<&str, usize> {
    fn children(node: &Node) -> BTreeSet<&str> {
        node.children.iter().map(String::as_str).collect()
    }
    let mut awaited: BTreeMap<&str, usize> = BTreeMap::new();
    for child in nodes.values().flat_map(children) {
        *awaited.entry(child).or_default() += 1;
    }
    let mut ready: Vec<&str> =
        nodes.keys().map(String::as_str).filter(|id| !awaited.contains_key(id)).collect();
    let mut depths: BTreeMap<&str, usize> = ready.iter().map(|id| (*id, 0)).collect();
    while let Some(id) = ready.pop() {
        let next = depths[id] + 1;
        for child in nodes.get(id).map(children).unwrap_or_default() {
            depths.entry(child).and_modify(|depth| *depth = next.max(*depth)).or_insert(next);
            if *awaited.entry(child).and_modify(|count| *count -= 1).or_default() == 0 {
                ready.push(child);
            }
        }
    }
    depths
}

/// A key that puts `item(2)` before `item(10)`.
fn numbered(name: &str) -> Vec<(usize, &[u8])> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run)).collect()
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
    fn a_name_cannot_command_the_terminal() {
        assert_eq!(table(&[("a\x1b[2J\nb", NodeType::Pod, &[])]), ["✔ a [2J b"]);
    }
}
