//! `podreeve archive`: the workflows that are kept in a database.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser as NonEmpty;
use jiff::Timestamp;
use podreeve_engine::edit::NodeSelector;
use podreeve_model::status::Workflow;
use podreeve_model::text::printable;

use super::batch::Batch;
use super::command::{CommandResult, EXIT_ERROR};
use super::follow::FollowFlags;
use super::format::{self, Format};
use super::list::TableFlags;
use super::parameters::ParameterFlags;
use super::selection::{FilterFlags, SelectorFlags};
use super::source::{ArchiveFlags, ClusterFlags};
use super::{describe, output};
use crate::archive::Cursor;
use crate::service::archive::{self, ArchiveReader};
use crate::service::resubmit::{self, ResubmitOptions};
use crate::service::{Cluster, list};
use crate::terminal::tree;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    archive: ArchiveFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List archived workflows, the latest started first
    List(List),
    /// Show an archived workflow and its steps
    Get {
        /// Its UID, or its name for the latest of that name
        workflow: String,
        /// The form of the output; wide adds each step's pod and node
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Delete workflows from the archive
    Delete(Targets),
    /// Create a workflow again under its old name, and run its failed steps
    Retry {
        /// Also run the steps that --node-field-selector selects, and all that came after them
        #[arg(long, requires = "node_field_selector")]
        restart_successful: bool,
        /// The steps for --restart-successful, such as displayName=build
        #[arg(long, value_name = "FIELD=VALUE", requires = "restart_successful")]
        node_field_selector: Option<NodeSelector>,
        #[command(flatten)]
        start: Start,
    },
    /// Start a new workflow from an archived one
    Resubmit {
        /// Take the results of the steps that succeeded, and run only the others
        #[arg(long)]
        memoized: bool,
        /// Its place in the queue, if the controller has one; higher is sooner
        #[arg(long, value_name = "NUMBER", allow_negative_numbers = true)]
        priority: Option<i32>,
        #[command(flatten)]
        start: Start,
    },
    /// List the keys of the archived workflows' labels
    ListLabelKeys,
    /// List the values of one label
    ListLabelValues {
        /// The label's key
        #[arg(short = 'l', long = "selector", value_name = "KEY", value_parser = NonEmpty::new())]
        key: String,
    },
}

#[derive(clap::Args)]
struct List {
    /// List no more than this many [default: all]
    #[arg(long, value_name = "COUNT")]
    limit: Option<NonZeroUsize>,
    /// Go on where a list with --limit stopped
    #[arg(long = "continue", value_name = "TOKEN")]
    from: Option<Cursor>,
    /// Read this many at a time
    #[arg(long, value_name = "COUNT", default_value = "500")]
    chunk_size: NonZeroUsize,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten)]
    selectors: SelectorFlags,
    #[command(flatten)]
    filter: FilterFlags,
}

#[derive(clap::Args)]
#[group(id = "ArchivedTargets")]
struct Targets {
    /// Their UIDs, or their names for the latest of each name
    #[arg(
        value_name = "WORKFLOW",
        required_unless_present = "SelectorFlags",
        conflicts_with = "SelectorFlags"
    )]
    names: Vec<String>,
    #[command(flatten)]
    selectors: SelectorFlags,
}

#[derive(clap::Args)]
struct Start {
    #[command(flatten)]
    parameters: ParameterFlags,
    #[command(flatten)]
    follow: FollowFlags,
    #[command(flatten)]
    targets: Targets,
}

pub async fn run(Arguments { command, archive, cluster }: Arguments) -> CommandResult {
    let reader = archive.reader(&cluster).await?;
    match command {
        Command::List(list) => list.run(&reader).await?,
        Command::Get { workflow, output } => {
            let workflow = reader.by_name_or_uid(&workflow).await?;
            match output {
                None | Some(Format::Wide) => {
                    let rows = tree::rows(&workflow.status.nodes);
                    output::print(describe::page(&workflow, &rows, output.is_some(), Timestamp::now()))?;
                }
                Some(format) => format::print_workflows(format, &[workflow], true)?,
            }
        }
        Command::Delete(targets) => return delete(&reader, &targets).await,
        Command::Retry { node_field_selector: restarted, start, .. } => {
            let parameters = start.parameters.values();
            let retry = async |cluster: &Cluster, old: Workflow| {
                Ok(archive::retry(cluster, &old, restarted.as_ref(), &parameters).await?)
            };
            let mut batch = start.targets.batch(&reader, cluster.open().await?).await?;
            batch.for_each("retry", retry).await;
            return start.follow.report(batch, "is running again").await;
        }
        Command::Resubmit { memoized, priority, start } => {
            let options = ResubmitOptions { memoized, priority, parameters: &start.parameters.values() };
            let resubmit = async |cluster: &Cluster, old: Workflow| {
                Ok(resubmit::resubmit(cluster, &old, options).await?)
            };
            let mut batch = start.targets.batch(&reader, cluster.open().await?).await?;
            batch.for_each("resubmit", resubmit).await;
            return start.follow.report(batch, "submitted").await;
        }
        Command::ListLabelKeys => print_lines(&reader.labels(None).await?)?,
        Command::ListLabelValues { key } => print_lines(&reader.labels(Some(&key)).await?)?,
    }
    Ok(ExitCode::SUCCESS)
}

impl List {
    async fn run(self, reader: &ArchiveReader) -> CommandResult<()> {
        let reader = if self.table.all_namespaces { &reader.within("") } else { reader };
        let (selector, filter) = (self.selectors.selector(), self.filter.filter());
        let paging = list::Paging {
            from: self.from.unwrap_or_default(),
            limit: self.limit.map_or(usize::MAX, usize::from),
            chunk_size: self.chunk_size.into(),
        };
        let (workflows, next) = list::archived(reader, &selector, &filter, paging).await?;
        self.table.print(&workflows, &format!("in the archive of namespace {}", reader.namespace()), true)?;
        next.inspect(|token| output::note(format!("There are more; add --continue {token}")));
        Ok(())
    }
}

impl Targets {
    /// Names as they were given, or the UIDs of the selected workflows.
    async fn keys(&self, reader: &ArchiveReader) -> CommandResult<Vec<String>> {
        if !self.names.is_empty() {
            return Ok(self.names.clone());
        }
        let (selector, filter) = (self.selectors.selector(), list::Filter::default());
        let (selected, _) = list::archived(reader, &selector, &filter, list::Paging::default()).await?;
        if selected.is_empty() {
            output::note("No workflow is selected.");
        }
        Ok(selected.into_iter().map(|workflow| workflow.metadata.uid).collect())
    }

    async fn batch(&self, reader: &ArchiveReader, cluster: Cluster) -> CommandResult<Batch> {
        let mut batch = Batch::empty(cluster, self.names.len() == 1);
        for key in self.keys(reader).await? {
            match reader.by_name_or_uid(&key).await {
                Ok(workflow) => batch.workflows.push(workflow),
                Err(error) => batch.report_error(error),
            }
        }
        Ok(batch)
    }
}

async fn delete(reader: &ArchiveReader, targets: &Targets) -> CommandResult {
    let mut exit_code = ExitCode::SUCCESS;
    for key in targets.keys(reader).await? {
        let deleted = async {
            let workflow = reader.by_name_or_uid(&key).await?;
            reader.delete(&workflow.metadata).await.map(|()| workflow)
        };
        match deleted.await {
            Ok(workflow) => output::print_result(workflow.name(), "deleted from the archive")?,
            Err(error) => {
                output::error(error);
                exit_code = EXIT_ERROR.into();
            }
        }
    }
    Ok(exit_code)
}

fn print_lines(lines: &[String]) -> CommandResult<()> {
    Ok(output::print(lines.iter().map(|line| printable(line) + "\n").collect::<String>())?)
}
