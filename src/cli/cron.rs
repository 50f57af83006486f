//! `podreeve cron`: manages CronWorkflows, and runs the times that they have missed.

use std::process::ExitCode;

use jiff::Timestamp;
use podreeve_model::manifest::Kind;

use super::command::CommandResult;
use super::definitions::{self, Save, SaveFlags};
use super::output;
use super::overrides::OverrideFlags;
use super::source::ClusterFlags;
use crate::service::cron::backfill::{self, Backfill};
use crate::service::definitions::Definition;
use crate::service::{self, Cluster, Error, cron, submit};

const KIND: Kind = Kind::CronWorkflow;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check the CronWorkflows in files, and create them
    Create(CronFiles),
    /// Check the CronWorkflows in files, and replace the cluster's with them
    Update(CronFiles),
    #[command(flatten)]
    Common(definitions::Action),
    /// Start no more runs until they are resumed
    Suspend(Names),
    /// Let them start runs again
    Resume(Names),
    /// Start a run for each scheduled time in a period
    Backfill(BackfillFlags),
}

#[derive(clap::Args)]
struct CronFiles {
    #[command(flatten)]
    files: SaveFlags,

    /// Use this schedule instead of the manifest's
    #[arg(long)]
    schedule: Option<String>,

    #[command(flatten)]
    overrides: OverrideFlags,
}

#[derive(clap::Args)]
struct Names {
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
}

#[derive(clap::Args)]
struct BackfillFlags {
    #[arg(value_name = "CRONWORKFLOW")]
    cron: String,

    /// Run the times after this one, such as 2030-01-31 or 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME")]
    start: String,

    /// Run the times up to and including this one [default: now]
    #[arg(long, value_name = "TIME")]
    end: Option<String>,

    /// A Go layout in which --start and --end may also be written
    #[arg(long, value_name = "LAYOUT", default_value = "Mon, 02 Jan 2006 15:04:05 MST")]
    format: String,

    /// Start all the runs at once, instead of one after another
    #[arg(long)]
    parallel: bool,

    /// A part of each run's name. Give another to run the same times again
    #[arg(long, default_value = "backfill")]
    name: String,

    /// The workflow parameter that gets each run's time
    #[arg(long, value_name = "NAME", default_value = "cronScheduleTime")]
    argname: String,

    /// Refuse a period that has more runs than this
    #[arg(long, value_name = "COUNT", default_value_t = 1000)]
    maxworkflowcount: usize,

    /// Say which runs would be submitted, and submit none
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(Arguments { action, cluster }: Arguments) -> CommandResult {
    match action {
        Action::Create(files) => files.save(Save::Create, &cluster).await,
        Action::Update(files) => files.save(Save::Update, &cluster).await,
        Action::Common(action) => action.run(KIND, &cluster).await,
        Action::Suspend(names) => names.set_suspended(&cluster.open().await?, true).await,
        Action::Resume(names) => names.set_suspended(&cluster.open().await?, false).await,
        Action::Backfill(flags) => flags.run(&cluster).await,
    }
}

impl CronFiles {
    async fn save(&self, save: Save, cluster: &ClusterFlags) -> CommandResult {
        self.files.run(save, KIND, cluster, self.overrides.options(), self.schedule.as_deref()).await
    }
}

impl Names {
    async fn set_suspended(&self, cluster: &Cluster, suspended: bool) -> CommandResult {
        let set = async |it: &Definition| cron::set_suspended(cluster, it, suspended).await.map(drop);
        let result = if suspended { "suspended" } else { "resumed" };
        definitions::for_each_named(KIND, cluster, &self.names, result, set).await
    }
}

impl BackfillFlags {
    async fn run(self, cluster: &ClusterFlags) -> CommandResult {
        let time = |text: &str| backfill::parse_time(text, &self.format);
        let backfill = Backfill {
            start: time(&self.start)?,
            end: self.end.as_deref().map(time).transpose()?.unwrap_or_else(Timestamp::now),
            name: self.name,
            parallel: self.parallel,
            parameter: self.argname,
            max_runs: self.maxworkflowcount,
        };
        let cluster = cluster.open().await?;
        let cron = service::definitions::get(&cluster, KIND, &self.cron).await?;
        let runs = backfill::plan(&cluster, &cron, &backfill).await?;
        if runs.is_empty() {
            output::note("No run is scheduled in that period.");
        }
        for run in runs {
            let name = run["metadata"]["name"].as_str().unwrap_or_default().to_owned();
            let result = match submit::create(&cluster, run, self.dry_run).await {
                Ok(_) if self.dry_run => "would be submitted",
                Ok(_) => "submitted",
                Err(Error::Taken { .. }) => "already exists",
                Err(error) => {
                    return Err(format!("cannot submit {name} or the runs after it: {error}").into());
                }
            };
            output::print_result(&name, result)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
