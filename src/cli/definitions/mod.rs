//! The actions that `podreeve template`, `cluster-template` and `cron` have in common.

mod describe;
mod save;

use std::process::ExitCode;

use jiff::Timestamp;
use podreeve_model::manifest::Kind;
use podreeve_model::text::printable;

pub use self::save::{Save, SaveFlags, StrictFlag};
use super::command::{CommandResult, EXIT_ERROR};
use super::format::{self, Format};
use super::selection::SelectorFlags;
use super::source::ClusterFlags;
use super::{lint, output};
use crate::service::definitions::{self, Definition};
use crate::service::{Cluster, Error, Selector};

#[derive(clap::Subcommand)]
pub enum Action {
    /// List them by name
    #[command(alias = "ls")]
    List(List),
    /// Show some by name
    Get {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,

        /// The form of the output
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Delete some by name, or all
    Delete {
        #[arg(value_name = "NAME", required_unless_present = "all", conflicts_with = "all")]
        names: Vec<String>,

        /// Delete every one
        #[arg(long)]
        all: bool,
    },
    /// Report every problem in manifests, as `podreeve lint` does
    Lint {
        #[command(flatten)]
        arguments: lint::Arguments,

        #[command(flatten)]
        strict: StrictFlag,
    },
}

#[derive(clap::Args)]
pub struct List {
    /// The form of the output; wide adds the parameters
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    /// Leave out the table's first line
    #[arg(long)]
    no_headers: bool,

    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    #[command(flatten)]
    selectors: SelectorFlags,
}

impl Action {
    pub async fn run(self, kind: Kind, cluster: &ClusterFlags) -> CommandResult {
        match self {
            Self::List(list) => list.run(kind, cluster.open().await?).await,
            Self::Get { names, output } => get(kind, &cluster.open().await?, &names, output).await,
            Self::Delete { names, all } => delete(kind, &cluster.open().await?, names, all).await,
            Self::Lint { arguments, strict } => {
                strict.warn_if_off();
                Ok(lint::run(&arguments))
            }
        }
    }
}

impl List {
    async fn run(self, kind: Kind, cluster: Cluster) -> CommandResult {
        let cluster = if self.all_namespaces { cluster.everywhere() } else { cluster };
        let found = definitions::list(&cluster, kind, &self.selectors.selector()).await?;
        match self.output {
            None | Some(Format::Wide) if found.is_empty() => output::note(format!("No {kind}s found.")),
            None | Some(Format::Wide) => {
                output::print(describe::list(kind, &found, &self, Timestamp::now()))?
            }
            format => print(kind, found, format, false)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn get(kind: Kind, cluster: &Cluster, names: &[String], format: Option<Format>) -> CommandResult {
    let mut found = Vec::new();
    for name in names {
        found.push(definitions::get(cluster, kind, name).await?);
    }
    print(kind, found, format, names.len() == 1)?;
    Ok(ExitCode::SUCCESS)
}

async fn delete(kind: Kind, cluster: &Cluster, mut names: Vec<String>, all: bool) -> CommandResult {
    if all {
        let found = definitions::list(cluster, kind, &Selector::default()).await?;
        names = found.into_iter().map(|definition| definition.metadata.name).collect();
    }
    let delete = async |definition: &Definition| definitions::delete(cluster, kind, definition).await;
    for_each_named(kind, cluster, &names, "deleted", delete).await
}

/// Acts on each of the named objects and prints the `result`. After a failure, it goes on with the rest.
pub async fn for_each_named(
    kind: Kind,
    cluster: &Cluster,
    names: &[String],
    result: &str,
    act: impl AsyncFn(&Definition) -> Result<(), Error>,
) -> CommandResult {
    let mut exit_code = ExitCode::SUCCESS;
    for name in names {
        let acted = async {
            let definition = definitions::get(cluster, kind, name).await?;
            act(&definition).await.map(|()| definition)
        };
        match acted.await {
            Ok(definition) => print_result(kind, &definition, result)?,
            Err(error) => {
                output::error(error);
                exit_code = EXIT_ERROR.into();
            }
        }
    }
    Ok(exit_code)
}

fn print_result(kind: Kind, definition: &Definition, result: &str) -> CommandResult<()> {
    let line = format!("{} {} {result}", kind.name().to_lowercase(), definition.metadata.name);
    Ok(output::print(printable(&line) + "\n")?)
}

fn print(kind: Kind, all: Vec<Definition>, format: Option<Format>, only_one: bool) -> CommandResult<()> {
    if matches!(format, None | Some(Format::Wide)) {
        let pages: Vec<_> = all.iter().map(|it| describe::page(kind, it, Timestamp::now())).collect();
        return Ok(output::print(pages.join("\n"))?);
    }
    format::print_objects(format, all.into_iter().map(|definition| definition.object).collect(), only_one)
}
