//! The flags that choose workflows: by name, by selector, or by phase and age.

use clap::builder::NonEmptyStringValueParser as NonEmpty;
use jiff::{SignedDuration, Span, SpanRelativeTo};
use podreeve_model::status::Phase;

use super::batch::Batch;
use super::command::CommandResult;
use super::source::ClusterFlags;
use crate::service::Selector;
use crate::service::list::Filter;

/// An empty value is refused throughout, as it is most likely an unset variable, and would select all.
#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectorFlags {
    /// Select by labels, such as team=data,env!=test
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = NonEmpty::new())]
    selector: Option<String>,

    /// Select by metadata.name or metadata.namespace
    #[arg(long, value_name = "FIELDS", value_parser = NonEmpty::new())]
    field_selector: Option<String>,
}

impl SelectorFlags {
    fn is_given(&self) -> bool {
        self.selector.is_some() || self.field_selector.is_some()
    }

    pub fn selector(&self) -> Selector {
        let [labels, fields] =
            [&self.selector, &self.field_selector].map(|it| it.clone().unwrap_or_default());
        Selector { labels, fields }
    }
}

/// What `list` and `delete` select by, beyond what the API server can.
#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct FilterFlags {
    /// Only those in one of these phases
    #[arg(long, value_name = "PHASE", value_delimiter = ',', value_parser = phase)]
    status: Vec<Phase>,

    /// Only those that have ended
    #[arg(long)]
    completed: bool,

    /// Only those that have not
    #[arg(long, conflicts_with_all = ["completed", "older"])]
    running: bool,

    /// Only those that `resubmit` made
    #[arg(long)]
    resubmitted: bool,

    /// Only those whose name begins so
    #[arg(long, value_name = "TEXT", value_parser = NonEmpty::new())]
    prefix: Option<String>,

    /// Only those that were created within this time, such as 90m or 7d
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    since: Option<SignedDuration>,

    /// Only those that ended longer ago than this
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    older: Option<SignedDuration>,
}

impl FilterFlags {
    pub fn filter(&self) -> Filter {
        Filter {
            phases: self.status.clone(),
            completed: self.completed,
            running: self.running,
            resubmitted: self.resubmitted,
            name_prefix: self.prefix.clone(),
            created_within: self.since,
            finished_older_than: self.older,
        }
    }
}

pub fn phase(text: &str) -> Result<Phase, String> {
    use Phase::*;
    let all = [Pending, Running, Succeeded, Failed, Error, Skipped, Omitted];
    let found = all.into_iter().find(|phase| phase.to_string().eq_ignore_ascii_case(text));
    found.ok_or_else(|| format!("the phases are {}", all.map(|phase| phase.to_string()).join(", ")))
}

/// A bare number is refused: `--older 7` could be meant as days, and taken for seconds.
pub fn duration(text: &str) -> Result<SignedDuration, &'static str> {
    let span = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    span.ok().filter(|duration| !duration.is_negative()).ok_or("write a duration such as 45s, 90m, 12h or 7d")
}

/// The workflows that a subcommand changes.
#[derive(clap::Args)]
pub struct Targets {
    /// Their names; @latest is the one that was created last
    #[arg(
        value_name = "WORKFLOW",
        required_unless_present = "SelectorFlags",
        conflicts_with = "SelectorFlags"
    )]
    pub names: Vec<String>,

    #[command(flatten)]
    selectors: SelectorFlags,

    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Targets {
    pub async fn find(&self) -> CommandResult<Batch> {
        let cluster = self.cluster.open().await?;
        match self.selectors.is_given() {
            true => Batch::selected(cluster, &self.selectors.selector(), &Filter::default()).await,
            false => Batch::named(cluster, &self.names, false).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use podreeve_model::status::Workflow;
    use serde_json::json;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        filter: FilterFlags,
    }

    #[test]
    fn every_filter_narrows_the_choice() {
        let workflow = |name, phase, created, finished: Option<&str>| {
            let metadata = json!({"name": name, "creationTimestamp": format!("2030-01-{created}T00:00:00Z")});
            let finished = finished.map(|day| format!("2030-01-{day}T00:00:00Z"));
            let status = json!({"phase": phase, "finishedAt": finished});
            Workflow::decode(json!({"metadata": metadata, "status": status})).unwrap()
        };
        let all = [
            workflow("old", "Failed", "01", Some("02")),
            workflow("long", "Succeeded", "01", Some("19")),
            workflow("stuck", "Running", "01", None),
            workflow("new", "", "20", None),
        ];
        let kept = |flags: &str| {
            let Command { filter } = Command::parse_from(format!("list {flags}").split(' '));
            let kept =
                all.iter().filter(|it| filter.filter().keeps(it, "2030-01-20T01:00:00Z".parse().unwrap()));
            kept.map(Workflow::name).collect::<Vec<_>>()
        };
        assert_eq!(kept("--older 7d"), ["old"]);
        assert_eq!(kept("--since 90m"), ["new"]);
        assert_eq!(kept("--running"), ["stuck", "new"]);
        assert_eq!(kept("--completed --prefix l"), ["long"]);
        assert_eq!(kept("--status failed,Pending"), ["old", "new"]);
        assert!(kept("--resubmitted").is_empty());
    }
}
