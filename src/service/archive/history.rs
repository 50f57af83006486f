//! Tells how each step of a template has fared over its latest archived runs.

use std::str::FromStr;

use podreeve_engine::history::{History, StepHistory};
use podreeve_model::manifest::Kind;
use podreeve_model::status::{Phase, names};
use serde::{Deserialize, Serialize};

use super::remote::{self, Call};
use super::{ArchiveReader, Backend};
use crate::archive::{Cursor, LabelSelector, Query};
use crate::service::{Error, salvage, submit};

pub const DEFAULT_RUNS: usize = 50;
/// Each run is read whole.
const MAX_RUNS: usize = 1000;

/// What a workflow can be started from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TemplateKind {
    WorkflowTemplate,
    ClusterWorkflowTemplate,
    CronWorkflow,
}

/// Scripts rely on these fields, so they may only be added to.
#[derive(Serialize, Deserialize)]
pub struct TemplateHistory {
    pub kind: TemplateKind,
    pub name: String,
    pub runs: usize,
    pub succeeded: usize,
    pub steps: Vec<StepHistory>,
}

impl TemplateKind {
    pub const ALL: [Self; 3] = [Self::WorkflowTemplate, Self::ClusterWorkflowTemplate, Self::CronWorkflow];

    /// The label whose value, on a workflow, is the name of what it was started from.
    pub fn label(self) -> &'static str {
        match self {
            Self::WorkflowTemplate => names::WORKFLOW_TEMPLATE,
            Self::ClusterWorkflowTemplate => names::CLUSTER_WORKFLOW_TEMPLATE,
            Self::CronWorkflow => names::CRON_WORKFLOW,
        }
    }
}

/// Takes each kind's name, plural and short name, as `submit --from` does.
impl FromStr for TemplateKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match submit::parse_kind(text) {
            Some(Kind::WorkflowTemplate) => Ok(Self::WorkflowTemplate),
            Some(Kind::ClusterWorkflowTemplate) => Ok(Self::ClusterWorkflowTemplate),
            Some(Kind::CronWorkflow) => Ok(Self::CronWorkflow),
            _ => Err(Error::Invalid(format!(
                "{text:?} is not WorkflowTemplate, ClusterWorkflowTemplate or CronWorkflow"
            ))),
        }
    }
}

impl ArchiveReader {
    /// Of the first of `kinds` that has a run under this name.
    pub async fn history(
        &self,
        kinds: &[TemplateKind],
        name: &str,
        runs: usize,
    ) -> Result<TemplateHistory, Error> {
        if !(1..=MAX_RUNS).contains(&runs) {
            return Err(Error::Invalid(format!("a history covers from 1 to {MAX_RUNS} runs")));
        }
        let missing = || Error::NotFound {
            kind: "archived run of",
            name: name.into(),
            namespace: self.namespace.clone(),
        };
        if let Backend::Server(server) = &self.backend {
            let call = Call::History { kinds: kinds.into(), name: name.into(), runs };
            return remote::find(server, &self.namespace, call).await?.ok_or_else(missing);
        }
        for &kind in kinds {
            let query = Query { labels: LabelSelector::equals(kind.label(), name), ..Query::default() };
            let page = self.list(&query, &Cursor::default(), runs).await?;
            let (mut history, mut runs, mut succeeded) = (History::default(), 0, 0);
            for summary in &page.items {
                // The right to list workflows shows all of each, in Kubernetes too.
                let uid = summary["metadata"]["uid"].as_str().unwrap_or_default();
                let Some(workflow) = self.stored(uid).await?.map(salvage).transpose()? else { continue };
                history.add(&workflow, &self.attempts(&workflow.metadata).await?);
                runs += 1;
                succeeded += usize::from(workflow.status.phase == Some(Phase::Succeeded));
            }
            if runs > 0 {
                return Ok(TemplateHistory {
                    kind,
                    name: name.into(),
                    runs,
                    succeeded,
                    steps: history.steps(),
                });
            }
        }
        Err(missing())
    }
}
