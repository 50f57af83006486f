//! Fetches a step's input artifacts. Each is built in a staging folder beside its destination, and moved there when
//! it is complete.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use podreeve_engine::pod::transfer::Transfer;
use podreeve_model::manifest::{Artifact, Location, Packing};

use super::bucket::Bucket;
use super::folder::{Entry, Folder, make_parent};
use super::unpack::{self, Item, Unpacker};
use super::{ArtifactTransfer, Error, keys, permissions};

/// The name of an input in its staging folder.
pub(super) const CONTENT: &str = "content";
/// Enough of a file to tell whether it is a tarball.
const SNIFF_LENGTH: u64 = 128 * 1024;

impl ArtifactTransfer {
    /// Stops at the first failure, and returns its message.
    pub fn fetch(&self) -> Result<(), String> {
        self.job.transfers.iter().try_for_each(|transfer| match self.fetch_one(transfer) {
            Err(Error::Missing(_)) if transfer.artifact.optional => Ok(()),
            fetched => fetched.map_err(|error| error.about("input", &transfer.artifact.name, self)),
        })
    }

    fn fetch_one(&self, Transfer { artifact, in_volume, staged, .. }: &Transfer) -> Result<(), Error> {
        let destination = in_volume.as_deref().unwrap_or(Path::new(""));
        let copy = staged.as_deref().filter(|_| self.job.open_up);
        let fallback = if copy.is_some() && !permissions::can_write_to(destination)? { copy } else { None };
        let (parent, name) = make_parent(fallback.unwrap_or(destination))?;
        let staging_name = format!(".podreeve-{:016x}", fastrand::u64(..));
        let staging = parent.make(staging_name.as_ref())?;
        let fetched = self.stage(artifact, &staging).and_then(|was_packed| {
            let content = staging.enter(CONTENT.as_ref()).ok().filter(|_| was_packed);
            // As in Argo, a tarball or zip with a single top-level entry is replaced by that entry.
            let listed =
                content.map(|content| Ok::<_, io::Error>((content.names()?, content))).transpose()?;
            let (holder, top) = match &listed {
                Some((only, content)) if only.len() == 1 => (content, only[0].as_os_str()),
                _ => (&staging, CONTENT.as_ref()),
            };
            copy.map_or(Ok(()), |copy| permissions::open_up(holder, top, artifact, copy))?;
            Ok(move_into_place(holder, top, &parent, name)?)
        });
        let removed = fs::remove_dir_all(parent.at(&staging_name));
        fetched?;
        removed?;
        // A copy must stay readable until the executor has moved it.
        if let Some(mode) = artifact.mode.filter(|_| fallback.is_none()) {
            set_modes(&parent, name, artifact.recurse_mode, mode & 0o777)?;
        }
        Ok(())
    }

    /// Creates [`CONTENT`] in `staging`. Returns whether it was unpacked from a tarball or a zip.
    pub(super) fn stage(&self, artifact: &Artifact, staging: &Folder) -> Result<bool, Error> {
        let location = artifact.location();
        match &location {
            Location { raw: Some(raw), .. } => receive(raw.data.as_bytes(), Some(Packing::None), staging),
            Location { git: Some(git), .. } => {
                self.clone_repository(git, &staging.at(CONTENT)).map(|()| false)
            }
            Location { http: Some(http), .. } => {
                let mut file = staging.create("download".as_ref())?;
                self.download(http, &mut file)?;
                receive(file, artifact.packing(), staging)
            }
            _ => {
                let (bucket, key) = (self.bucket(&location)?, keys::parse(location.key())?);
                let fetched = match artifact.upload_record() {
                    Some(record_key) => return self.stage_recorded(artifact, &bucket, record_key, staging),
                    None if key.is_root() || location.key().ends_with('/') => Err(Error::missing(&key)),
                    None => self.stage_object(artifact, &bucket, staging),
                };
                let fetched = match fetched {
                    Err(Error::Missing(_)) => {
                        self.fetch_prefix(&bucket, &key, &staging.make(CONTENT.as_ref())?).map(|()| false)
                    }
                    fetched => fetched,
                };
                // Only an artifact that a step has stored has an `artifactGC`.
                let was_stored = artifact.artifact_gc.is_some() && artifact.stored_sub_path().is_empty();
                if was_stored { fetched.map_err(Error::into_deleted) } else { fetched }
            }
        }
    }

    fn stage_object(&self, artifact: &Artifact, bucket: &Bucket, staging: &Folder) -> Result<bool, Error> {
        let key = keys::parse(artifact.location().key())?;
        receive(self.open(bucket, self.runtime.block_on(bucket.find(&key))?), artifact.packing(), staging)
    }

    /// Stages a folder that a step stored with `archive: none`, or the part of it that `subPath` selects.
    fn stage_recorded(
        &self,
        artifact: &Artifact,
        bucket: &Bucket,
        record_key: &str,
        staging: &Folder,
    ) -> Result<bool, Error> {
        let (key, path) = (keys::parse(artifact.location().key())?, artifact.stored_sub_path());
        let record = self.read_record(bucket, record_key)?;
        let record =
            record.ok_or_else(|| Error::Deleted(format!("the list of its files, {record_key:?},")))?;
        if record.folders.contains(path) {
            self.fetch_recorded(bucket, &key, &record, path, &staging.make(CONTENT.as_ref())?).map(|()| false)
        } else if record.files.contains(path) {
            self.stage_object(artifact, bucket, staging).map_err(Error::into_deleted)
        } else if let Some(link) = record.link_on(path) {
            Err(Error::Invalid(format!("subPath: {link:?} is a link, and links are not followed")))
        } else {
            Err(Error::missing(&key))
        }
    }
}

/// Creates [`CONTENT`] from one stream. Returns whether that was a tarball or a zip.
fn receive(mut source: impl Read, packing: Option<Packing>, staging: &Folder) -> Result<bool, Error> {
    let mut beginning = Vec::new();
    (&mut source).take(SNIFF_LENGTH).read_to_end(&mut beginning)?;
    let packing =
        packing.unwrap_or(if unpack::is_tarball(&beginning) { Packing::Tar(None) } else { Packing::None });
    let mut source = beginning.as_slice().chain(source);
    match packing {
        Packing::None => {
            let item = Item::File { content: &mut source, mode: 0o644, modified: None };
            Unpacker::new(staging).put(CONTENT.as_ref(), item)?;
        }
        Packing::Tar(_) => {
            unpack::tar(source, beginning.starts_with(&[0x1f, 0x8b]), &staging.make(CONTENT.as_ref())?)?
        }
        Packing::Zip => {
            // A zip's index is at its end.
            let mut file = staging.create("zip".as_ref())?;
            io::copy(&mut source, &mut file)?;
            file.rewind()?;
            unpack::zip(file, &staging.make(CONTENT.as_ref())?)?;
        }
    }
    Ok(packing != Packing::None)
}

/// Moves an entry. A folder is merged into one that a volume has there already.
pub(super) fn move_into_place(from: &Folder, name: &OsStr, to: &Folder, new_name: &OsStr) -> io::Result<()> {
    match (from.enter(name), to.enter(new_name)) {
        (Ok(from), Ok(to)) => {
            from.names()?.iter().try_for_each(|name| move_into_place(&from, name, &to, name))
        }
        _ => fs::rename(from.at(name), to.at(new_name)),
    }
}

/// A folder's own mode changes last, since the new one may shut us out.
fn set_modes(parent: &Folder, name: &OsStr, recurse: bool, mode: u32) -> io::Result<()> {
    match parent.entry(name)? {
        Entry::File(file, _) => file.set_permissions(Permissions::from_mode(mode)),
        Entry::Folder(folder, _) => {
            let inner = if recurse { folder.names()? } else { Vec::new() };
            inner.iter().try_for_each(|name| set_modes(&folder, name, true, mode))?;
            folder.set_mode(mode)
        }
        Entry::Link(_) | Entry::Special => Ok(()),
    }
}
