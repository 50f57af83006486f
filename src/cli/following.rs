//! Staying with workflows until they end: `wait`, `watch`, and the flags of the verbs that start one.

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use podreeve_model::status::{NodeId, Phase, Workflow, short_name};
use podreeve_model::text::printable;
use tokio::time::MissedTickBehavior;

use super::format::{
    Format, {self},
};
use super::live::Screen;
use super::targets::Batch;
use super::verb::CommandResult;
use super::{describe, logs, output};
use crate::service::{Cluster, Watch, WatchUpdate, Watched};
use crate::terminal::tree::{self};

const REDRAW: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Following {
    /// Wait for the end, and exit with 1 if it is a failure
    #[arg(short, long)]
    wait: bool,

    /// As --wait, and show the steps meanwhile
    #[arg(long)]
    watch: bool,

    /// As --wait, and show the steps' logs meanwhile
    #[arg(long, conflicts_with = "watch")]
    log: bool,

    /// The form of the output. After a wait, json and yaml show the workflow as it ended
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
}

/// What is shown off a terminal. On one, each has the live tree.
#[derive(Clone, Copy, PartialEq)]
pub enum PlainOutput {
    Quiet,
    /// A line for each change of a step.
    Steps,
    /// The same, for only as long as somebody reads.
    StepsWhileRead,
}

impl Following {
    /// Tells of workflows that have just been `started`, and stays with them if that was asked for.
    pub async fn report(&self, mut batch: Batch, started: &str) -> CommandResult {
        match self.output {
            Some(Format::Name) => format::print_workflows(Format::Name, &batch.workflows, false)?,
            Some(_) => {}
            None => batch.workflows.iter().try_for_each(|workflow| output::tell(workflow.name(), started))?,
        }
        let mut verdict = ExitCode::SUCCESS;
        if self.wait || self.watch || self.log {
            let (cluster, workflows) = (&batch.cluster, std::mem::take(&mut batch.workflows));
            let ended = match (self.log, self.watch) {
                (true, _) => logs::until_the_end(cluster, workflows).await?,
                (_, true) => follow(cluster, workflows, PlainOutput::Steps).await?,
                _ => follow(cluster, workflows, PlainOutput::Quiet).await?,
            };
            verdict = conclude(&ended, self.watch, self.output.is_some())?;
            batch.workflows = ended.into_iter().map(|watched| watched.workflow).collect();
        }
        match self.output {
            None | Some(Format::Name) => {}
            Some(Format::Wide) => batch.workflows.iter().try_for_each(|it| output::print(page(it, true)))?,
            Some(format) => format::print_workflows(format, &batch.workflows, batch.only_one)?,
        }
        batch.exit(verdict)
    }
}

pub async fn follow(
    cluster: &Cluster,
    workflows: Vec<Workflow>,
    manner: PlainOutput,
) -> CommandResult<Vec<Watched>> {
    let mut watch = cluster.watch(workflows)?;
    if let Some(mut screen) = Screen::open() {
        let shown = animate(&mut watch, &mut screen).await;
        screen.clear()?;
        return shown.map(|()| watch.workflows);
    }
    let mut told = HashMap::new();
    loop {
        if manner != PlainOutput::Quiet {
            watch.workflows.iter().try_for_each(|it| output::print(changes(&it.workflow, &mut told)))?;
        }
        if watch.is_over() || (manner == PlainOutput::StepsWhileRead && output::is_closed()) {
            return Ok(watch.workflows);
        }
        mention(watch.next().await?);
    }
}

async fn animate(watch: &mut Watch, screen: &mut Screen) -> CommandResult<()> {
    let mut ticks = tokio::time::interval(REDRAW);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut drawn = None;
    while !watch.is_over() {
        tokio::select! {
            news = watch.next() => {
                let news = news?;
                if matches!(news, WatchUpdate::Outage(_)) {
                    screen.clear()?;
                }
                mention(news);
                drawn = None;
            }
            _ = ticks.tick() => {
                let now = Timestamp::now();
                if drawn.replace(now.as_second()) != drawn {
                    let mut workflows: Vec<_> = watch.workflows.iter().map(|it| &it.workflow).collect();
                    workflows.sort_by_key(|workflow| workflow.status.is_finished());
                    screen.draw(&workflows, now)?;
                }
            }
        }
    }
    Ok(())
}

pub fn mention(news: WatchUpdate) {
    if let WatchUpdate::Outage(error) = news {
        output::warn(format!("{error}; trying again"));
    }
}

/// A line for each step whose phase or message is not the one last `told`.
fn changes(workflow: &Workflow, told: &mut HashMap<NodeId, String>) -> String {
    let (nodes, mut lines) = (&workflow.status.nodes, String::new());
    let clock = Timestamp::now().to_zoned_datetime(TimeZone::system()).strftime("%T").to_string();
    let mut tell = |id: &str, line: String| {
        if told.get(id) != Some(&line) {
            lines.extend([&clock, " ", &line, "\n"]);
            told.insert(id.into(), line);
        }
    };
    if !workflow.status.is_finished() {
        tell(&workflow.metadata.uid, describe::headline(workflow, Timestamp::now()));
    }
    for node in tree::rows(nodes).iter().map(|row| row.node) {
        let remarks = tree::remarks(nodes, node);
        let (sign, colon) = (tree::sign(node.phase), if remarks.is_empty() { "" } else { ": " });
        tell(&node.id, format!("  {sign} {} {}{colon}{remarks}", short_name(node), node.phase));
    }
    lines
}

/// Says how each ended: in a line, or `in_full`. With `aside`, standard output is kept for something else.
pub fn conclude(ended: &[Watched], in_full: bool, aside: bool) -> CommandResult {
    for Watched { workflow, deleted } in ended {
        let text = match *deleted && !workflow.status.is_finished() {
            true => format!(
                "{} {} was deleted before it ended\n",
                tree::sign(Phase::Error),
                printable(workflow.name())
            ),
            false if in_full && !aside => format!("\n{}", page(workflow, false)),
            false => describe::headline(workflow, Timestamp::now()) + "\n",
        };
        if aside { output::note(console::strip_ansi_codes(&text)) } else { output::print(text)? }
    }
    let succeeded = ended.iter().all(|watched| watched.workflow.status.phase == Some(Phase::Succeeded));
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn page(workflow: &Workflow, wide: bool) -> String {
    describe::page(workflow, &tree::rows(&workflow.status.nodes), wide, Timestamp::now())
}
