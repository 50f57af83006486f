//! Fetches the log lines and process lists that findings ask for.

use futures::future::join_all;
use podreeve_engine::diagnosis::warm::Item;
use podreeve_engine::diagnosis::{Finding, Lookup, processes};
use podreeve_engine::pod::MAIN;
use podreeve_protocol::Inspection;

use crate::archive::LogTail;
use crate::service::exec::ExecError;
use crate::service::logs::{ItemLogs, ItemQuery};
use crate::service::{Error, Source};

const LOG_LINES: usize = 10;

/// The answer to one [`Lookup`]. A finding still stands if its lookups fail.
pub enum Evidence {
    /// The last lines of a container's log.
    Log { container: String, text: Result<String, Error> },
    /// The processes in a container.
    Processes { container: String, inspection: Result<Inspection, ExecError> },
}

/// Each finding with its evidence. A finding is revised if the processes show more than the pod's status did.
pub async fn look_up(source: &Source, findings: Vec<Finding>) -> Vec<(Finding, Vec<Evidence>)> {
    let complete = async |mut finding: Finding| {
        let evidence = join_all(finding.lookups.iter().map(|lookup| fetch(source, lookup))).await;
        let evidence: Vec<_> = evidence.into_iter().flatten().collect();
        let seen: Vec<_> = evidence.iter().map(Evidence::inspection).collect();
        processes::correct_if_ended(&mut finding, &seen);
        processes::note_idle_time(&mut finding, &seen);
        (finding, evidence)
    };
    join_all(findings.into_iter().map(complete)).await
}

async fn fetch(source: &Source, lookup: &Lookup) -> Option<Evidence> {
    Some(match lookup {
        Lookup::KeptLog { namespace, workflow_uid, node } => {
            match source.archive()?.log_tail(namespace, workflow_uid, node).await.transpose()? {
                Ok(LogTail { container, text }) => Evidence::Log { container, text: Ok(text) },
                Err(error) => Evidence::Log { container: MAIN.into(), text: Err(error) },
            }
        }
        Lookup::Log { pod, container } => Evidence::Log {
            container: container.clone(),
            text: source.log(pod, container, Some(LOG_LINES)).await,
        },
        Lookup::ItemLog { item, pods, container } => {
            let query = ItemQuery {
                items: vec![Item::clone(item)],
                with_lines: [item.node.clone()].into(),
                containers: [container.clone()].into(),
                since: None,
            };
            let mut logs = ItemLogs::find(source.cluster()?, pods, query).await;
            let text = logs.tail(&item.node, container, LOG_LINES).or(logs.error.map(Err))?;
            Evidence::Log { container: container.clone(), text }
        }
        Lookup::Processes { pod, container } => {
            let inspection = source.inspect(pod, container).await;
            Evidence::Processes { container: container.clone(), inspection }
        }
    })
}

impl Evidence {
    fn inspection(&self) -> Option<&Inspection> {
        match self {
            Self::Processes { inspection: Ok(inspection), .. } => Some(inspection),
            _ => None,
        }
    }
}
