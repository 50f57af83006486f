//! Storing a step's outputs and logs, from where its executor has left them.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

use podreeve_engine::names::upload_record_name;
use podreeve_engine::pod::transfer::{Receipt, Transfer, VOLUMES_PATH};
use podreeve_model::manifest::{Location, Packing};
use podreeve_protocol::{ArtifactCopy, modes};

use super::checkpoint::Command;
use super::folder::{Entry, Folder, names_in};
use super::multipart::{STORE_FAILED, Upload};
use super::{ArtifactTransfer, Error, keys, pack};

const NOTE_LIMIT: u64 = 4096;

impl ArtifactTransfer {
    /// Stores all that the step has left, and calls `report` for each thing. The checkpoint of a step that has
    /// failed goes first, since the pod may have only its grace period.
    pub fn store(&self, mut report: impl FnMut(Receipt)) {
        let checkpoint =
            self.checkpoint().map(|(transfer, checkpoint)| (transfer, checkpoint, Command::read()));
        if let Some((transfer, _, Command::Failed)) = checkpoint {
            report(Receipt::Checkpoint(self.save_checkpoint(transfer)));
        }
        let mut is_complete = true;
        self.store_outputs(|receipt| {
            is_complete &= !matches!(receipt, Receipt::Failed(_));
            report(receipt);
        });
        if let Some((transfer, checkpoint, Command::Succeeded)) = checkpoint {
            report(Receipt::Checkpoint(match is_complete && !checkpoint.has_pre_stop {
                true => self.delete_checkpoint(transfer),
                false => self.save_checkpoint(transfer),
            }));
        }
    }

    /// Stores as many artifacts as it can, and calls `report` for each. A store that has failed is skipped from then
    /// on, so that the pod waits through its retries only once.
    fn store_outputs(&self, mut report: impl FnMut(Receipt)) {
        let mut failed: Vec<Location> = Vec::new();
        for transfer in self.job.transfers.iter().filter(|transfer| transfer.checkpoint.is_none()) {
            let (artifact, location) = (&transfer.artifact, transfer.artifact.location());
            let store = location.clone().with_key("");
            let stored = match find(transfer) {
                Err(Error::Missing(_)) if artifact.optional || artifact.path.is_empty() => continue,
                Err(error) => Err(error),
                Ok(_) if failed.contains(&store) => {
                    eprintln!("{} is not stored, since its store has failed", artifact.name);
                    continue;
                }
                Ok(entry) => self.store_one(transfer, &entry).inspect_err(|error| {
                    let is_the_stores = matches!(error, Error::Files(error) if error.kind() == STORE_FAILED);
                    failed.extend(is_the_stores.then_some(store));
                }),
            };
            match stored {
                Ok(names) => names.into_iter().for_each(|name| report(Receipt::Stored { name })),
                Err(error) => report(Receipt::Failed(error.about("output", &artifact.name, self))),
            }
        }
    }

    /// Returns the names under which the pod's attempt annotation lists the keys that were stored.
    pub(super) fn store_one(
        &self,
        Transfer { artifact, staged, .. }: &Transfer,
        entry: &Entry,
    ) -> Result<Vec<String>, Error> {
        let location = artifact.location();
        let (bucket, key, mark) =
            (self.bucket(&location)?, keys::parse(location.key())?, self.mark(&location));
        let packing = artifact.packing().unwrap_or(Packing::Tar(None));
        if let (Some(record_key), Entry::Folder(..)) = (artifact.upload_record(), entry) {
            self.store_folder(&bucket, &key, record_key, &mark, entry)?;
            return Ok(vec![upload_record_name(&artifact.name), artifact.name.clone()]);
        }
        let mut list = Vec::new();
        if let Some(Entry::File(file, _)) =
            staged.as_deref().map_or(Ok(None), |copy| look_up(&modes::path(copy)))?
        {
            (&file).read_to_end(&mut list)?;
        }
        let modes = pack::Modes::new(&list);
        let mut upload = Upload::new(&self.runtime, &bucket, key, &mark);
        match (packing, entry) {
            (Packing::Zip, _) => pack::zip(entry, artifact.base_name(), &modes, &mut upload)?,
            (Packing::Tar(level), _) => pack::tar(entry, artifact.base_name(), &modes, level, &mut upload)?,
            (Packing::None, Entry::File(file, found)) => {
                pack::copy(file, found, artifact.path.as_ref(), &mut upload)?
            }
            (Packing::None, _) => return Err(Error::Invalid("it is neither a file nor a folder".into())),
        }
        upload.finish()?;
        Ok(vec![artifact.name.clone()])
    }
}

/// The file or the folder that is to be stored.
pub(super) fn find(Transfer { artifact, in_volume, staged, .. }: &Transfer) -> Result<Entry, Error> {
    let missing = || Error::Missing(artifact.path.clone());
    let staged = staged.as_deref().ok_or_else(missing)?;
    let note = match look_up(&ArtifactCopy::path(staged))? {
        Some(Entry::File(file, _)) => ArtifactCopy::from_text(io::read_to_string(file.take(NOTE_LIMIT))?),
        // A log is copied as it is written, and has a note only if that went wrong.
        _ if artifact.path.is_empty() => ArtifactCopy::Copied,
        _ if in_volume.is_some() => ArtifactCopy::InVolume,
        _ => ArtifactCopy::Failed("its container ended before it could be copied".into()),
    };
    let found = match (note, in_volume) {
        (ArtifactCopy::Copied, _) => look_up(staged)?,
        (ArtifactCopy::InVolume, Some(path)) => look_up(path)?,
        (ArtifactCopy::Absent | ArtifactCopy::InVolume, _) => None,
        (ArtifactCopy::Failed(reason), _) => return Err(Error::Invalid(reason)),
    };
    match found.ok_or_else(missing)? {
        Entry::Link(_) => Err(Error::Invalid("it has become a link, and links are not followed".into())),
        Entry::Special => Err(Error::Invalid("it is a pipe, a socket or a device".into())),
        entry @ (Entry::File(..) | Entry::Folder(..)) => Ok(entry),
    }
}

pub(super) fn look_up(path: &Path) -> io::Result<Option<Entry>> {
    let names = names_in(path)?;
    let Some((name, parents)) = names.split_last() else { return Ok(None) };
    match Folder::open(VOLUMES_PATH)?.descend(parents, Folder::enter).and_then(|folder| folder.entry(name)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        found => found.map(Some),
    }
}
