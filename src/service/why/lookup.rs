//! Fetches the log lines and process lists that findings ask for.

use futures::future::join_all;
use podreeve_engine::diagnosis::{Finding, Lookup, processes};
use podreeve_protocol::Inspection;

use crate::service::exec::{self, ExecError};
use crate::service::{Error, Source};

const LOG_LINES: usize = 10;

/// The answer to one [`Lookup`]. A finding still stands if its lookups fail.
pub enum Evidence {
    /// The last lines of a container's log.
    Log { container: String, text: Result<String, Error> },
    /// The processes in a container. There is no inspection for a local run, which cannot be entered.
    Processes { container: String, inspection: Option<Result<Inspection, ExecError>> },
}

/// Each finding with its evidence. A finding is revised if the processes show more than the pod's status did.
pub async fn look_up(source: &Source, findings: Vec<Finding>) -> Vec<(Finding, Vec<Evidence>)> {
    let complete = async |mut finding: Finding| {
        let evidence = join_all(finding.lookups.iter().map(|lookup| fetch(source, lookup))).await;
        processes::correct_if_ended(
            &mut finding,
            &evidence.iter().map(Evidence::inspection).collect::<Vec<_>>(),
        );
        (finding, evidence)
    };
    join_all(findings.into_iter().map(complete)).await
}

async fn fetch(source: &Source, lookup: &Lookup) -> Evidence {
    match lookup {
        Lookup::Log { pod, container } => Evidence::Log {
            container: container.clone(),
            text: source.log(pod, container, Some(LOG_LINES)).await,
        },
        Lookup::Processes { pod, container } => {
            let inspection = match source.cluster() {
                Some(cluster) => Some(exec::inspect(cluster, pod, container).await),
                None => None,
            };
            Evidence::Processes { container: container.clone(), inspection }
        }
    }
}

impl Evidence {
    fn inspection(&self) -> Option<&Inspection> {
        match self {
            Self::Processes { inspection: Some(Ok(inspection)), .. } => Some(inspection),
            _ => None,
        }
    }
}
