//! Redraws running workflows in place on a terminal.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

use anstream::{AutoStream, ColorChoice};
use console::Term;
use jiff::Timestamp;
use podreeve_model::status::{NodeProgress, Phase, Workflow};
use podreeve_model::text::printable;

use super::{describe, output};
use crate::terminal::tree::{self, Row};

const BAR_WIDTH: usize = 20;

/// It changes no mode of the terminal, so Ctrl-C has nothing to undo.
pub struct Screen {
    /// The text that is on the screen now.
    frame: String,
}

impl Screen {
    /// `None` where the cursor cannot be moved.
    pub fn open() -> Option<Self> {
        let is_dumb = std::env::var_os("TERM").is_none_or(|kind| kind == "dumb");
        (io::stdout().is_terminal() && !is_dumb).then(|| Self { frame: String::new() })
    }

    pub fn draw(&mut self, workflows: &[&Workflow], now: Timestamp) -> Result<(), output::Error> {
        self.draw_text(&frame(workflows, usize::from(Term::stdout().size().0).saturating_sub(1), now))
    }

    pub fn draw_text(&mut self, frame: &str) -> Result<(), output::Error> {
        let (height, width) = Term::stdout().size();
        // A line that wraps or scrolls away could not be drawn over.
        let fit = |line| format!("{}\n", console::truncate_str(line, usize::from(width).max(2) - 1, "…"));
        let frame: String = frame.lines().take(usize::from(height).saturating_sub(1)).map(fit).collect();
        self.show(match AutoStream::choice(&io::stdout()) {
            ColorChoice::Never => console::strip_ansi_codes(&frame).into(),
            _ => frame,
        })
    }

    pub fn clear(&mut self) -> Result<(), output::Error> {
        self.show(String::new())
    }

    /// In one write, and with no blank screen between two frames, so that nothing flickers.
    fn show(&mut self, frame: String) -> Result<(), output::Error> {
        if frame == self.frame {
            return Ok(());
        }
        let up = "\x1b[A".repeat(self.frame.lines().count());
        self.frame = frame;
        output::print_bytes(format!("\r{up}{}\x1b[J", self.frame.replace('\n', "\x1b[K\n")).as_bytes())
    }
}

/// At most `height` lines: one workflow with its tree, or several with a line each.
fn frame(workflows: &[&Workflow], height: usize, now: Timestamp) -> String {
    let mut frame: String = workflows.iter().map(|workflow| progress(workflow, now) + "\n").collect();
    if let [workflow] = workflows
        && !workflow.status.nodes.is_empty()
    {
        let mut rows = tree::rows(&workflow.status.nodes);
        // The progress line, a blank line and the headings take three lines.
        let hidden = shorten(&mut rows, height.saturating_sub(3));
        frame.extend(["\n", &tree::render_rows(&workflow.status.nodes, &rows, None, now), &hidden]);
    }
    frame.split_inclusive('\n').take(height).collect()
}

fn progress(workflow: &Workflow, now: Timestamp) -> String {
    let status = &workflow.status;
    let bar = NodeProgress::parse(&status.progress).map(|NodeProgress { done, total: all }| {
        let full = BAR_WIDTH * done as usize / all as usize;
        format!(
            "\x1b[32m{}\x1b[0m\x1b[2m{}\x1b[0m {done}/{all}",
            "█".repeat(full),
            "░".repeat(BAR_WIDTH - full)
        )
    });
    let title = format!("{} {}", tree::sign(status.phase.unwrap_or_default()), printable(workflow.name()));
    let (taken, message) = (describe::duration(workflow, now), describe::message(workflow, now));
    let parts = [title, describe::state(workflow), bar.unwrap_or_default(), taken, message];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("  ")
}

/// Keeps the rows that matter most, in their order. Returns a line that counts the others, if there are any.
fn shorten(rows: &mut Vec<Row>, room: usize) -> String {
    if rows.len() <= room {
        return String::new();
    }
    let mut ranked: Vec<_> = (0..rows.len()).collect();
    ranked.sort_by_key(|&at| match rows[at].node {
        node if node.phase == Phase::Running && node.holds_others() => (0, at),
        node if node.phase.is_failure() => (1, at),
        node if node.phase == Phase::Running => (2, at),
        node if node.phase == Phase::Pending => (3, at),
        _ => (4, usize::MAX - at),
    });
    let mut hidden = ranked.split_off(room.saturating_sub(1));
    hidden.sort_unstable();
    let mut counts = BTreeMap::<Phase, usize>::new();
    hidden.iter().for_each(|&at| *counts.entry(rows[at].node.phase).or_default() += 1);
    let mut places = 0..;
    rows.retain(|_| places.next().is_some_and(|at| hidden.binary_search(&at).is_err()));
    let counts: Vec<_> = counts.iter().map(|(phase, count)| format!("{count} {phase}")).collect();
    format!("\x1b[2m… and {}\x1b[0m\n", counts.join(", "))
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;

    #[test]
    fn a_tree_taller_than_the_terminal_keeps_what_runs_and_what_failed() {
        let node = |n: u32| {
            let phase =
                [(7, "Failed"), (500, "Running")].iter().find(|it| it.0 == n).map_or("Succeeded", |it| it.1);
            let name = format!("w.s({n})");
            (
                n.to_string(),
                json!({"id": n.to_string(), "displayName": name[2..], "name": name, "phase": phase}),
            )
        };
        let mut nodes: Map<_, _> = (0..1000).map(node).collect();
        nodes.insert("w".into(), json!({"id": "w", "name": "w", "type": "DAG", "phase": "Running"}));
        let status = json!({"phase": "Running", "progress": "998/1000", "nodes": nodes});
        let workflow = Workflow::decode(json!({"metadata": {"name": "w"}, "status": status})).unwrap();
        let lines = |height| {
            let frame = frame(&[&workflow], height, Timestamp::UNIX_EPOCH);
            console::strip_ansi_codes(&frame).lines().map(String::from).collect::<Vec<_>>()
        };
        assert_eq!(lines(8)[0], "● w  Running  ███████████████████░ 998/1000");
        assert_eq!(lines(8)[3..], ["● w", "├─✖ s(7)", "├─● s(500)", "└─✔ s(999)", "… and 997 Succeeded"]);
        assert!((0..8).all(|height| lines(height).len() == height));
    }
}
