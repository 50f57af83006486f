//! Takes a run that has ended back into use, for `retry --local`.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use podreeve_engine::pod::Pod;
use podreeve_model::status::{NodeId, Workflow};
use serde::Deserialize;
use serde_json::Value;

use super::{ARTIFACTS, FLAGS, HEADER, HistoryError, PODS, Run, is_live, log, unreadable};
use crate::local::RunFlags;

/// A run that this process has locked. Its folder changes only once the run goes on.
pub struct ReopenedRun {
    pub(super) folder: PathBuf,
    pub(super) lock: File,
    pods: Vec<Value>,
    /// The nodes that run again.
    pub rerun: BTreeSet<NodeId>,
}

impl Run {
    /// Locks the run, so that nobody else retries or removes it. Returns it with its workflow and its flags.
    pub fn reopen(&self) -> Result<(ReopenedRun, Workflow, RunFlags), HistoryError> {
        let lock = self.lock()?;
        let (workflow, pods) = (self.read_workflow(false)?, self.read_pods(false)?);
        let run = ReopenedRun { folder: self.folder.clone(), lock, pods, rerun: BTreeSet::new() };
        Ok((run, workflow, self.flags()?))
    }

    fn lock(&self) -> Result<File, HistoryError> {
        let path = self.folder.join(HEADER);
        let header = File::options().read(true).write(true).open(&path).map_err(unreadable(&path))?;
        loop {
            match header.try_lock() {
                Ok(()) => return Ok(header),
                Err(TryLockError::Error(error)) => return Err(unreadable(&path)(error)),
                Err(TryLockError::WouldBlock) if is_live(&self.folder) => return Err(HistoryError::Live),
                // A reader holds a shared lock for an instant, to see whether the run is live.
                Err(TryLockError::WouldBlock) => std::thread::yield_now(),
            }
        }
    }

    fn flags(&self) -> Result<RunFlags, HistoryError> {
        let bytes = match self.read(FLAGS) {
            Err(HistoryError::Unreadable(_, error)) if error.kind() == ErrorKind::NotFound => {
                return Err(HistoryError::NoFlags);
            }
            bytes => bytes?,
        };
        let flags = serde_json::from_slice::<RunFlags>(&bytes).map_err(io::Error::other);
        let flags = flags.map_err(unreadable(&self.folder.join(FLAGS)))?;
        let used = fs::canonicalize(self.folder.join(ARTIFACTS)).ok();
        Ok(RunFlags { artifacts: used.or(flags.artifacts), ..flags })
    }
}

impl ReopenedRun {
    /// Deletes the pods and the logs of the nodes that run again, whose names the new pods will have.
    pub(super) fn delete_rerun_pods(&self) -> io::Result<()> {
        let mut kept = String::new();
        for object in &self.pods {
            let pod = Pod::deserialize(object)?;
            if !pod.node_id().is_some_and(|node| self.rerun.contains(node)) {
                kept += &format!("{object}\n");
                continue;
            }
            let lists = ["initContainers", "containers"].map(|list| object["spec"][list].as_array());
            for container in lists.into_iter().flatten().flatten().filter_map(|it| it["name"].as_str()) {
                match fs::remove_file(self.folder.join(log::file_name(&pod.metadata.name, container))) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    removed => removed?,
                }
            }
        }
        let draft = self.folder.join("draft");
        fs::write(&draft, kept)?;
        fs::rename(draft, self.folder.join(PODS))
    }
}
