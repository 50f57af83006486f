//! Shows workflows until they end, for `wait`, `watch`, and the flags of the subcommands that start one.

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use podreeve_model::status::{NodeId, Phase, Workflow, short_name};
use podreeve_model::text::printable;
use tokio::time::MissedTickBehavior;

use super::batch::Batch;
use super::command::CommandResult;
use super::format::{self, Format};
use super::live::Screen;
use super::logs::Printer;
use super::{describe, output};
use crate::service::{Cluster, Error, Watch, WatchUpdate, Watched, logs, wait};
use crate::terminal::tree;

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct FollowFlags {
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

/// What is printed while waiting, if standard output is not a terminal. A terminal always gets the live tree.
#[derive(Clone, Copy, PartialEq)]
pub enum PlainOutput {
    Quiet,
    /// A line for each change of a step.
    Steps,
    /// As `Steps`, but the wait ends when standard output is closed.
    StepsWhileRead,
}

impl FollowFlags {
    /// Prints that the workflows have just been `started`, and follows them if the flags ask for that.
    pub async fn report(&self, mut batch: Batch, started: &str) -> CommandResult {
        match self.output {
            Some(Format::Name) => format::print_workflows(Format::Name, &batch.workflows, false)?,
            Some(_) => {}
            None => batch
                .workflows
                .iter()
                .try_for_each(|workflow| output::print_result(workflow.name(), started))?,
        }
        let mut exit_code = ExitCode::SUCCESS;
        if self.wait || self.watch || self.log {
            let (cluster, workflows) = (&batch.cluster, std::mem::take(&mut batch.workflows));
            let ended = match (self.log, self.watch) {
                (true, _) => logs::follow_until_ended(cluster, workflows, &Printer::new(false)).await?,
                (_, true) => follow(cluster, workflows, PlainOutput::Steps).await?,
                _ => follow(cluster, workflows, PlainOutput::Quiet).await?,
            };
            exit_code = print_outcomes(&ended, self.watch, self.output.is_some())?;
            batch.workflows = ended.into_iter().map(|watched| watched.workflow).collect();
        }
        match self.output {
            None | Some(Format::Name) => {}
            Some(Format::Wide) => batch.workflows.iter().try_for_each(|it| output::print(page(it, true)))?,
            Some(format) => format::print_workflows(format, &batch.workflows, batch.only_one)?,
        }
        batch.exit(exit_code)
    }
}

pub async fn follow(
    cluster: &Cluster,
    workflows: Vec<Workflow>,
    plain: PlainOutput,
) -> CommandResult<Vec<Watched>> {
    match Screen::open() {
        Some(mut screen) => {
            let mut watch = cluster.watch(workflows)?;
            let shown = animate(&mut watch, &mut screen).await;
            screen.clear()?;
            shown.map(|()| watch.workflows)
        }
        None if plain == PlainOutput::Quiet => {
            Ok(wait::until_ended(cluster, workflows, warn_of_outage).await?)
        }
        None => print_changes(cluster.watch(workflows)?, plain).await,
    }
}

async fn print_changes(mut watch: Watch, plain: PlainOutput) -> CommandResult<Vec<Watched>> {
    let mut printed = HashMap::new();
    loop {
        watch.workflows.iter().try_for_each(|it| output::print(changes(&it.workflow, &mut printed)))?;
        if watch.is_over() || (plain == PlainOutput::StepsWhileRead && output::is_closed()) {
            return Ok(watch.workflows);
        }
        if let WatchUpdate::Outage(error) = watch.next().await? {
            warn_of_outage(error);
        }
    }
}

async fn animate(watch: &mut Watch, screen: &mut Screen) -> CommandResult<()> {
    let mut ticks = tokio::time::interval(REDRAW_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut drawn = None;
    while !watch.is_over() {
        tokio::select! {
            update = watch.next() => {
                if let WatchUpdate::Outage(error) = update? {
                    screen.clear()?;
                    warn_of_outage(error);
                }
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

fn warn_of_outage(error: Error) {
    output::warn(format!("{error}; trying again"));
}

/// A line for each step whose phase or message is not the one last `printed`.
fn changes(workflow: &Workflow, printed: &mut HashMap<NodeId, String>) -> String {
    let (nodes, mut lines) = (&workflow.status.nodes, String::new());
    let clock = Timestamp::now().to_zoned_datetime(TimeZone::system()).strftime("%T").to_string();
    let mut add_if_changed = |id: &str, line: String| {
        if printed.get(id) != Some(&line) {
            lines.extend([&clock, " ", &line, "\n"]);
            printed.insert(id.into(), line);
        }
    };
    if !workflow.status.is_finished() {
        add_if_changed(&workflow.metadata.uid, describe::headline(workflow, Timestamp::now()));
    }
    for node in tree::rows(nodes).iter().map(|row| row.node) {
        let remarks = tree::remarks(nodes, node);
        let (sign, colon) = (tree::sign(node.phase), if remarks.is_empty() { "" } else { ": " });
        add_if_changed(&node.id, format!("  {sign} {} {}{colon}{remarks}", short_name(node), node.phase));
    }
    lines
}

/// Prints how each workflow ended, in one line or `in_full`, and returns the exit status that follows from it.
pub fn print_outcomes(ended: &[Watched], in_full: bool, to_stderr: bool) -> CommandResult {
    for Watched { workflow, deleted } in ended {
        let text = match *deleted && !workflow.status.is_finished() {
            true => format!(
                "{} {} was deleted before it ended\n",
                tree::sign(Phase::Error),
                printable(workflow.name())
            ),
            false if in_full && !to_stderr => format!("\n{}", page(workflow, false)),
            false => describe::headline(workflow, Timestamp::now()) + "\n",
        };
        if to_stderr { output::note(console::strip_ansi_codes(&text)) } else { output::print(text)? }
    }
    Ok(if wait::all_succeeded(ended) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn page(workflow: &Workflow, wide: bool) -> String {
    describe::page(workflow, &tree::rows(&workflow.status.nodes), wide, Timestamp::now())
}
