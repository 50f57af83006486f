//! Fetching a step's inputs. Each is laid out beside its place, and moved there when it is whole.

use std::ffi::OsStr;
use std::fs::{
    Permissions, {self},
};
use std::io::{
    Read, Seek, {self},
};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use podreeve_engine::pod::job::Transfer;
use podreeve_model::manifest::{Artifact, Location, Packing};

use super::bucket::Bucket;
use super::folder::{Entry, Folder, make_parent};
use super::unpack::{
    Item, Unpacker, {self},
};
use super::{ArtifactTransfer, Error, handover, keys};

/// What an input is called in its draft folder.
const CONTENT: &str = "content";
/// Enough of a file to tell whether it is a tarball.
const BEGINNING: u64 = 128 * 1024;

impl ArtifactTransfer {
    /// Stops at the first failure, and returns its message.
    pub fn fetch(&self) -> Result<(), String> {
        self.job.transfers.iter().try_for_each(|transfer| match self.fetch_one(transfer) {
            Err(Error::Missing(_)) if transfer.artifact.optional => Ok(()),
            fetched => fetched.map_err(|error| error.about("input", &transfer.artifact.name, self)),
        })
    }

    fn fetch_one(&self, Transfer { artifact, in_volume, staged, .. }: &Transfer) -> Result<(), Error> {
        let place = in_volume.as_deref().unwrap_or(Path::new(""));
        let copy = staged.as_deref().filter(|_| self.job.open_up);
        let detour = if copy.is_some() && !handover::can_land(place)? { copy } else { None };
        let (parent, name) = make_parent(detour.unwrap_or(place))?;
        let draft_name = format!(".podreeve-{:016x}", fastrand::u64(..));
        let draft = parent.make(draft_name.as_ref())?;
        let fetched = self.lay_out(artifact, &draft).and_then(|is_archive| {
            let content = draft.enter(CONTENT.as_ref()).ok().filter(|_| is_archive);
            // As in Argo, an archive with one entry at its top stands for that entry.
            let listed =
                content.map(|content| Ok::<_, io::Error>((content.names()?, content))).transpose()?;
            let (holder, top) = match &listed {
                Some((only, content)) if only.len() == 1 => (content, only[0].as_os_str()),
                _ => (&draft, CONTENT.as_ref()),
            };
            copy.map_or(Ok(()), |copy| handover::open_up(holder, top, artifact, copy))?;
            Ok(land(holder, top, &parent, name)?)
        });
        let removed = fs::remove_dir_all(parent.at(&draft_name));
        fetched?;
        removed?;
        // A copy must stay readable until the executor has moved it.
        if let Some(mode) = artifact.mode.filter(|_| detour.is_none()) {
            set_modes(&parent, name, artifact.recurse_mode, mode & 0o777)?;
        }
        Ok(())
    }

    /// Makes [`CONTENT`] in `draft`, and says whether that is an archive's.
    fn lay_out(&self, artifact: &Artifact, draft: &Folder) -> Result<bool, Error> {
        let location = artifact.location();
        match &location {
            Location { raw: Some(raw), .. } => receive(raw.data.as_bytes(), Some(Packing::None), draft),
            Location { git: Some(git), .. } => self.clone_repository(git, &draft.at(CONTENT)).map(|()| false),
            Location { http: Some(http), .. } => {
                let mut file = draft.create("download".as_ref())?;
                self.download(http, &mut file)?;
                receive(file, artifact.packing(), draft)
            }
            _ => {
                let (bucket, key) = (self.bucket(&location)?, keys::parse(location.key())?);
                let fetched = match artifact.upload_record() {
                    Some(record_key) => return self.lay_out_recorded(artifact, &bucket, record_key, draft),
                    None if key.is_root() || location.key().ends_with('/') => Err(Error::missing(&key)),
                    None => self.lay_out_object(artifact, &bucket, draft),
                };
                let fetched = match fetched {
                    Err(Error::Missing(_)) => {
                        self.fetch_prefix(&bucket, &key, &draft.make(CONTENT.as_ref())?).map(|()| false)
                    }
                    fetched => fetched,
                };
                // Only a step's output has a rule.
                let was_stored = artifact.artifact_gc.is_some() && artifact.stored_sub_path().is_empty();
                if was_stored { fetched.map_err(Error::into_deleted) } else { fetched }
            }
        }
    }

    fn lay_out_object(&self, artifact: &Artifact, bucket: &Bucket, draft: &Folder) -> Result<bool, Error> {
        let key = keys::parse(artifact.location().key())?;
        receive(self.open(bucket, self.runtime.block_on(bucket.find(&key))?), artifact.packing(), draft)
    }

    /// A step's unarchived folder, or the part of it that `subPath` has chosen.
    fn lay_out_recorded(
        &self,
        artifact: &Artifact,
        bucket: &Bucket,
        record_key: &str,
        draft: &Folder,
    ) -> Result<bool, Error> {
        let (key, path) = (keys::parse(artifact.location().key())?, artifact.stored_sub_path());
        let record = self.read_record(bucket, record_key)?;
        let record =
            record.ok_or_else(|| Error::Deleted(format!("the list of its files, {record_key:?},")))?;
        if record.folders.contains(path) {
            self.fetch_recorded(bucket, &key, &record, path, &draft.make(CONTENT.as_ref())?).map(|()| false)
        } else if record.files.contains(path) {
            self.lay_out_object(artifact, bucket, draft).map_err(Error::into_deleted)
        } else if let Some(link) = record.link_on(path) {
            Err(Error::Invalid(format!("subPath: {link:?} is a link, and links are not followed")))
        } else {
            Err(Error::missing(&key))
        }
    }
}

/// Makes [`CONTENT`] from one stream, and says whether that was an archive.
fn receive(mut source: impl Read, packing: Option<Packing>, draft: &Folder) -> Result<bool, Error> {
    let mut beginning = Vec::new();
    (&mut source).take(BEGINNING).read_to_end(&mut beginning)?;
    let packing =
        packing.unwrap_or(if unpack::is_tarball(&beginning) { Packing::Tar(None) } else { Packing::None });
    let mut source = beginning.as_slice().chain(source);
    match packing {
        Packing::None => {
            let item = Item::File { content: &mut source, mode: 0o644, modified: None };
            Unpacker::new(draft).put(CONTENT.as_ref(), item)?;
        }
        Packing::Tar(_) => {
            unpack::tar(source, beginning.starts_with(&[0x1f, 0x8b]), &draft.make(CONTENT.as_ref())?)?
        }
        Packing::Zip => {
            // A zip's index is at its end.
            let mut file = draft.create("zip".as_ref())?;
            io::copy(&mut source, &mut file)?;
            file.rewind()?;
            unpack::zip(file, &draft.make(CONTENT.as_ref())?)?;
        }
    }
    Ok(packing != Packing::None)
}

/// Moves an entry. A folder is merged into one that a volume has there already.
fn land(from: &Folder, name: &OsStr, to: &Folder, new_name: &OsStr) -> io::Result<()> {
    match (from.enter(name), to.enter(new_name)) {
        (Ok(from), Ok(to)) => from.names()?.iter().try_for_each(|name| land(&from, name, &to, name)),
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
