//! Saves a step's checkpoint for its next attempt, and deletes it once the step has succeeded.
//!
//! A checkpoint is one object, which a store shows only when all of it has arrived.

use std::io::BufReader;

use podreeve_engine::pod::transfer::{CheckpointResult, CheckpointTransfer, Transfer};
use podreeve_engine::pod::{MAIN, SHARED_PATH};
use podreeve_protocol::{Record, snapshot_lock};

use super::folder::{Entry, Folder};
use super::store::{find, look_up};
use super::{ArtifactTransfer, Error, keys};

/// How the step's command has ended, as its executor has noted in the shared folder.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Command {
    NeverStarted,
    Succeeded,
    /// That includes an executor that was killed with it, and so left no record.
    Failed,
}

impl Command {
    pub fn read() -> Self {
        let entry =
            |extension| Folder::open(SHARED_PATH).ok()?.entry(format!("{MAIN}.{extension}").as_ref()).ok();
        let record = match entry("record") {
            Some(Entry::File(file, _)) => serde_json::from_reader::<_, Record>(BufReader::new(file)).ok(),
            _ => None,
        };
        match record {
            Some(record) if record.has_succeeded() => Self::Succeeded,
            Some(Record { started_at: None, .. }) => Self::NeverStarted,
            None if entry("lock").is_none() => Self::NeverStarted,
            Some(_) | None => Self::Failed,
        }
    }
}

impl ArtifactTransfer {
    pub(super) fn checkpoint(&self) -> Option<(&Transfer, &CheckpointTransfer)> {
        self.job.transfers.iter().find_map(|transfer| Some((transfer, transfer.checkpoint.as_ref()?)))
    }

    pub(super) fn save_checkpoint(&self, transfer: &Transfer) -> CheckpointResult {
        match find(transfer).and_then(|entry| self.store_one(transfer, &entry)) {
            Ok(_) => CheckpointResult::Saved,
            Err(error) => CheckpointResult::Failed(error.about("output", &transfer.artifact.name, self)),
        }
    }

    pub(super) fn delete_checkpoint(&self, Transfer { artifact, .. }: &Transfer) -> CheckpointResult {
        let location = artifact.location();
        let delete = || self.runtime.block_on(self.bucket(&location)?.remove(&keys::parse(location.key())?));
        match delete() {
            Ok(()) => CheckpointResult::Deleted,
            Err(error) => CheckpointResult::Failed(error.about("output", &artifact.name, self)),
        }
    }

    /// Uploads the copy that the step's executor has made, which does not replace it meanwhile.
    pub fn save_snapshot(&self) -> Result<(), String> {
        let Some((transfer, CheckpointTransfer { snapshot, .. })) = self.checkpoint() else { return Ok(()) };
        let artifact = transfer.artifact.clone();
        let copy = Transfer { artifact, staged: Some(snapshot.clone()), ..Transfer::default() };
        let save = || {
            let Some(Entry::File(lock, _)) = look_up(&snapshot_lock(snapshot))? else { return Ok(()) };
            lock.lock_shared()?;
            // A later copy may have been begun and given up. The next whole one is announced again.
            find(&copy).map_or(Ok(()), |entry| self.store_one(&copy, &entry).map(drop))
        };
        save().map_err(|error: Error| error.about("output", &copy.artifact.name, self))
    }
}
