//! The runs that `podreeve run` has recorded, found by name as a cluster's workflows are.

use podreeve_engine::edit::{self, NodeSelector, ParameterValues};
use podreeve_engine::pod::Pod;
use podreeve_model::status::{AttemptId, Workflow, names};

use super::{Error, LATEST};
use crate::local::RunFlags;
use crate::local::history::{History, ReopenedRun, Run};

pub struct LocalRuns(History);

impl LocalRuns {
    pub fn open() -> Result<Self, Error> {
        Ok(Self(History::open()?))
    }

    /// Locks the run, and reopens its workflow as a cluster's would be. The caller then runs it with those flags.
    pub fn retry(
        &self,
        name: &str,
        restarted: Option<&NodeSelector>,
        parameters: &ParameterValues,
    ) -> Result<(ReopenedRun, Workflow, RunFlags), Error> {
        let (mut run, mut workflow, flags) = self.run(name)?.reopen()?;
        run.rerun = edit::retry(&mut workflow, restarted, parameters)?;
        Ok((run, workflow, flags))
    }

    /// The run makes the edit itself. It is tried here first, so that the user hears of a refusal.
    pub(super) fn restart(&self, mut workflow: Workflow, attempt: &AttemptId) -> Result<(), Error> {
        edit::restart(&mut workflow, attempt)?;
        Ok(self.run(workflow.name())?.restart(attempt)?)
    }

    pub(super) fn workflow(&self, name: &str) -> Result<Workflow, Error> {
        Ok(self.run(name)?.workflow()?)
    }

    /// A run that cannot be read is listed with the reason, and does not fail the list.
    pub(super) fn workflows(&self) -> Result<Vec<Workflow>, Error> {
        let read = |run: Run| {
            run.workflow().or_else(|error| {
                let status = serde_json::json!({"phase": "Error", "message": error.to_string()});
                Ok(Workflow::decode(serde_json::json!({"metadata": {"name": run.name()}, "status": status}))?)
            })
        };
        self.0.runs()?.into_iter().map(read).collect()
    }

    pub(super) fn pods(&self, workflow: &Workflow) -> Result<Vec<Pod>, Error> {
        self.run(workflow.name())?.pods()?.into_iter().map(super::read).collect()
    }

    pub(super) fn log(&self, pod: &Pod, container: &str, tail: Option<usize>) -> Result<String, Error> {
        let run = self.run(pod.metadata.labels.get(names::WORKFLOW).map_or("", |name| name))?;
        let log = run.log(&pod.metadata.name, container)?;
        let mut text = String::from_utf8_lossy(&log.bytes).into_owned();
        if log.dropped > 0 {
            text.insert_str(0, &format!("[the first {} bytes are no longer kept]\n", log.dropped));
        }
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        Ok(lines[tail.map_or(0, |tail| lines.len().saturating_sub(tail))..].concat())
    }

    /// The newest run of that name.
    fn run(&self, name: &str) -> Result<Run, Error> {
        let found = self.0.runs()?.into_iter().find(|run| name == LATEST || run.name() == name);
        found.ok_or_else(|| match name {
            LATEST => Error::NoRuns,
            _ => Error::NotFound { kind: "local run", name: name.into(), namespace: String::new() },
        })
    }
}
