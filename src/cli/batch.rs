//! Applies one request to several workflows, printing each failure and going on with the rest.

use std::fmt::Display;
use std::process::ExitCode;

use podreeve_model::status::Workflow;

use super::command::{CommandResult, EXIT_ERROR};
use super::output;
use crate::service::list::{self, Filter};
use crate::service::{Cluster, Selector, Source, get};

pub struct Batch {
    pub cluster: Cluster,
    pub workflows: Vec<Workflow>,
    /// Whether the user named exactly one workflow, which `-o` then prints by itself and not in a List.
    pub only_one: bool,
    has_errors: bool,
}

impl Batch {
    pub fn empty(cluster: Cluster, only_one: bool) -> Self {
        Self { cluster, workflows: Vec::new(), only_one, has_errors: false }
    }

    pub async fn selected(cluster: Cluster, selector: &Selector, filter: &Filter) -> CommandResult<Self> {
        let workflows = list::list(&Source::Cluster(cluster.clone()), selector, filter).await?;
        if workflows.is_empty() {
            output::note("No workflow is selected.");
        }
        Ok(Self { workflows, ..Self::empty(cluster, false) })
    }

    pub async fn named(cluster: Cluster, names: &[String], ignore_missing: bool) -> CommandResult<Self> {
        let mut batch = Self::empty(cluster.clone(), names.len() == 1);
        batch.workflows =
            get::by_names(&cluster, names, ignore_missing, |error| batch.report_error(error)).await?;
        Ok(batch)
    }

    /// Replaces each workflow with what `act` returns for it. `verb` names the action in an error.
    pub async fn for_each(
        &mut self,
        verb: &str,
        act: impl AsyncFn(&Cluster, Workflow) -> CommandResult<Workflow>,
    ) {
        for workflow in std::mem::take(&mut self.workflows) {
            let name = workflow.name().to_owned();
            match act(&self.cluster, workflow).await {
                Ok(workflow) => self.workflows.push(workflow),
                Err(error) => self.report_error(format!("cannot {verb} {name}: {error}")),
            }
        }
    }

    pub fn report_error(&mut self, error: impl Display) {
        output::error(error);
        self.has_errors = true;
    }

    /// The command's exit status, which is `otherwise` if no error was reported.
    pub fn exit(&self, otherwise: ExitCode) -> CommandResult {
        Ok(if self.has_errors { EXIT_ERROR.into() } else { otherwise })
    }
}
