//! Which workflows a verb is about: those that it names, or those that its flags select.

use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser as NonEmpty;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use podreeve_model::status::{Phase, Workflow, names};

use super::output;
use super::verb::{CommandResult, TROUBLE};
use crate::service::{
    Cluster, KubeconfigFlags, Selector, {self},
};

/// An empty value is refused throughout, as it is most likely an unset variable, and would select all.
#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct Selectors {
    /// Select by labels, such as team=data,env!=test
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = NonEmpty::new())]
    selector: Option<String>,

    /// Select by metadata.name or metadata.namespace
    #[arg(long, value_name = "FIELDS", value_parser = NonEmpty::new())]
    field_selector: Option<String>,
}

impl Selectors {
    pub fn is_given(&self) -> bool {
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
pub struct Filter {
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

impl Filter {
    pub fn keeps(&self, workflow: &Workflow, now: Timestamp) -> bool {
        let (metadata, status) = (&workflow.metadata, &workflow.status);
        let age = |time: Option<Timestamp>| time.map(|time| now.duration_since(time));
        (self.status.is_empty() || self.status.contains(&status.phase.unwrap_or_default()))
            && (!self.completed || status.is_finished())
            && (!self.running || !status.is_finished())
            && (!self.resubmitted || metadata.labels.contains_key(names::RESUBMITTED_FROM))
            && self.prefix.as_ref().is_none_or(|prefix| metadata.name.starts_with(prefix))
            && self.since.is_none_or(|most| age(metadata.creation_timestamp).is_some_and(|age| age <= most))
            && self.older.is_none_or(|least| age(status.finished_at).is_some_and(|age| age > least))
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

/// For a verb that changes workflows.
#[derive(clap::Args)]
pub struct Targets {
    /// Their names; @latest is the one that was created last
    #[arg(value_name = "WORKFLOW", required_unless_present = "Selectors", conflicts_with = "Selectors")]
    names: Vec<String>,

    #[command(flatten)]
    selectors: Selectors,

    #[command(flatten)]
    cluster: KubeconfigFlags,
}

/// Workflows to act on. One that fails does not keep the others from their turn.
pub struct Batch {
    pub cluster: Cluster,
    pub workflows: Vec<Workflow>,
    /// Whether the user named exactly one.
    pub only_one: bool,
    troubled: bool,
}

impl Targets {
    pub async fn find(&self) -> CommandResult<Batch> {
        let cluster = Cluster::open(&self.cluster).await?;
        match self.selectors.is_given() {
            true => {
                Ok(Batch::selected(cluster.clone(), cluster.workflows(&self.selectors.selector()).await?))
            }
            false => Batch::named(cluster, &self.names, false).await,
        }
    }
}

impl Batch {
    pub fn of(cluster: Cluster, workflows: Vec<Workflow>, only_one: bool) -> Self {
        Self { cluster, workflows, only_one, troubled: false }
    }

    pub fn selected(cluster: Cluster, workflows: Vec<Workflow>) -> Self {
        if workflows.is_empty() {
            output::note("No workflow is selected.");
        }
        Self::of(cluster, workflows, false)
    }

    pub async fn named(cluster: Cluster, names: &[String], ignore_absent: bool) -> CommandResult<Self> {
        let mut batch = Self::of(cluster, Vec::new(), names.len() == 1);
        for name in names {
            match batch.cluster.workflow_or_remains(name).await {
                Ok(found) if batch.workflows.iter().any(|known| known.name() == found.name()) => {}
                Ok(found) => batch.workflows.push(found),
                Err(service::Error::NotFound { .. } | service::Error::NoWorkflows(_)) if ignore_absent => {}
                Err(error @ service::Error::NotFound { .. }) => batch.complain(error),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(batch)
    }

    /// Replaces each workflow with what `act` makes of it. `verb` names the action in an error.
    pub async fn each(
        &mut self,
        verb: &str,
        act: impl AsyncFn(&Cluster, Workflow) -> CommandResult<Workflow>,
    ) {
        for workflow in std::mem::take(&mut self.workflows) {
            let (name, cluster) =
                (workflow.name().to_owned(), self.cluster.within(&workflow.metadata.namespace));
            match act(&cluster, workflow).await {
                Ok(workflow) => self.workflows.push(workflow),
                Err(error) => self.complain(format!("cannot {verb} {name}: {error}")),
            }
        }
    }

    pub fn complain(&mut self, error: impl std::fmt::Display) {
        output::error(error);
        self.troubled = true;
    }

    /// `otherwise`, if all has gone well.
    pub fn exit(&self, otherwise: ExitCode) -> CommandResult {
        Ok(if self.troubled { TROUBLE.into() } else { otherwise })
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use serde_json::json;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        filter: Filter,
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
            let kept = all.iter().filter(|it| filter.keeps(it, "2030-01-20T01:00:00Z".parse().unwrap()));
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
