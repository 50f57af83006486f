//! `podreeve logs`: what a workflow's steps have written, from their pods or else from the archive.

mod follow;
mod lines;
mod reader;

use std::collections::{BTreeSet, HashMap};
use std::process::ExitCode;

use jiff::{SignedDuration, Timestamp};
use podreeve_engine::pod::MAIN;
use podreeve_model::status::{Node, NodeType, Workflow, has_pod, names, short_name};
use podreeve_model::text::printable;
use regex::bytes::Regex;

use self::reader::Reader;
use super::verb::{CommandResult, SourceFlags};
use super::{output, targets};
use crate::service::{Cluster, Source, Watched};
use crate::terminal::tree;

#[derive(clap::Args)]
pub struct Arguments {
    /// Its name, or @latest for the one that was created last
    #[arg(value_name = "WORKFLOW")]
    name: String,

    /// Go on until the workflow, or the step, has ended
    #[arg(short, long, conflicts_with = "local")]
    follow: bool,

    #[command(flatten)]
    options: Options,

    #[command(flatten)]
    place: SourceFlags,
}

#[derive(Default, clap::Args)]
struct Options {
    /// Only this step, with all that is in it; or this pod
    #[arg(value_name = "STEP|POD")]
    step: Option<String>,

    /// A sidecar or an init container, instead of the step's own
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,

    /// Only the last lines of each log
    #[arg(long, value_name = "LINES")]
    tail: Option<usize>,

    /// Only what was written within this time, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = targets::duration)]
    since: Option<SignedDuration>,

    /// Only what was written from this time on, such as 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", conflicts_with = "since")]
    since_time: Option<Timestamp>,

    /// Begin each line with its time
    #[arg(long)]
    timestamps: bool,

    /// Only the lines that match
    #[arg(long, value_name = "REGEX")]
    grep: Option<Regex>,

    /// Where this machine reaches the store of archived logs, if not where pods do
    #[arg(long, value_name = "URL", env = "PODREEVE_ARCHIVE_ENDPOINT")]
    archive_endpoint: Option<String>,
}

/// One container's log.
#[derive(Clone)]
struct Log {
    /// Its pod's.
    node: Node,
    container: String,
    /// What stands before each line, unless this log alone was asked for.
    label: Option<String>,
}

pub async fn run(Arguments { name, follow, options, place }: Arguments) -> CommandResult {
    let source = place.open().await?;
    let workflow = source.workflow(&name).await?;
    let reader = Reader::new(&source, &options);
    let workflow = match source.cluster() {
        Some(cluster) if follow => follow::follow(cluster, &reader, workflow).await?.workflow,
        None if options.timestamps || reader.since.is_some() => return Err("local logs have no times".into()),
        _ => reader.show_all(&workflow, &options.logs(&workflow)).await.map(|()| workflow)?,
    };
    if let Some(step) =
        options.step.as_ref().filter(|_| options.named(&workflow).is_empty() && !output::is_closed())
    {
        let hint = format!("`podreeve get {} -o wide` lists them", workflow.name());
        return Err(format!("{} has no step or pod {step:?}; {hint}", workflow.name()).into());
    }
    reader.conclude().map(|()| ExitCode::SUCCESS)
}

/// For `--log`: every step's log, and then the workflows as they ended.
pub async fn until_the_end(cluster: &Cluster, workflows: Vec<Workflow>) -> CommandResult<Vec<Watched>> {
    let (source, options) = (Source::Cluster(cluster.clone()), Options::default());
    let reader = Reader::new(&source, &options);
    let stay = async |workflow| {
        let mut watched = follow::follow(cluster, &reader, workflow).await?;
        // The verdict is still wanted when the logs no longer are.
        if !watched.is_over() {
            let mut watch = cluster.watch(vec![watched.workflow])?;
            while !watch.is_over() {
                watch.next().await?;
            }
            watched = watch.workflows.remove(0);
        }
        CommandResult::Ok(watched)
    };
    let ended = futures::future::try_join_all(workflows.into_iter().map(&stay)).await?;
    reader.conclude().unwrap_or_else(output::warn);
    Ok(ended)
}

impl Options {
    /// The nodes that the step's name can mean.
    fn named<'w>(&self, workflow: &'w Workflow) -> Vec<&'w Node> {
        let Some(step) = &self.step else { return Vec::new() };
        let is_named = |node: &&Node| {
            [&node.display_name, &node.name, &node.id].contains(&step)
                || self.names_loop_of(node)
                || (has_pod(node) && names::pod_name(workflow.name(), node) == *step)
        };
        workflow.status.nodes.values().filter(is_named).collect()
    }

    /// A loop among steps has no node of its own, only its items'.
    fn names_loop_of(&self, node: &Node) -> bool {
        let rest = self.step.as_ref().and_then(|step| node.display_name.strip_prefix(step));
        rest.is_some_and(|rest| rest.starts_with('('))
    }

    /// Whether the step that was asked for has ended, with no item of it still to come.
    fn has_step_ended(&self, workflow: &Workflow) -> bool {
        let has_ended = |node: &&Node| {
            let with_group = if self.names_loop_of(node) { 2 } else { 1 };
            workflow.outwards(node).take(with_group).all(|it| it.phase.is_finished())
        };
        let named = self.named(workflow);
        !named.is_empty() && named.iter().all(has_ended)
    }

    /// The logs that are asked for, in running order.
    fn logs(&self, workflow: &Workflow) -> Vec<Log> {
        let (nodes, named) = (&workflow.status.nodes, self.named(workflow));
        let alone =
            named.first().filter(|only| named.len() == 1 && !self.names_loop_of(only)).map(|it| &it.id);
        let named: BTreeSet<_> = named.iter().map(|node| &node.id).collect();
        let is_chosen =
            |node| self.step.is_none() || workflow.outwards(node).any(|it| named.contains(&it.id));
        // Each container of a `containerSet` is a step, whose node's name extends its pod's.
        let mut sets = HashMap::<&str, Vec<&Node>>::new();
        for member in nodes.values().filter(|it| it.kind == NodeType::Container && self.container.is_none()) {
            sets.entry(&member.boundary).or_default().push(member);
        }
        let mut logs = Vec::new();
        for pod in tree::rows(nodes).into_iter().map(|row| row.node).filter(|node| has_pod(node)) {
            for step in sets.remove(&*pod.id).unwrap_or(vec![pod]).into_iter().filter(|step| is_chosen(step))
            {
                let member = step.name.strip_prefix(&pod.name).and_then(|rest| rest.strip_prefix('.'));
                let label = match member {
                    Some(member) => format!("{}/{}", short_name(pod), printable(member)),
                    None => short_name(pod),
                };
                let container = member.or(self.container.as_deref()).unwrap_or(MAIN).into();
                logs.push(Log {
                    node: pod.clone(),
                    container,
                    label: (alone != Some(&step.id)).then_some(label),
                });
            }
        }
        logs
    }
}
