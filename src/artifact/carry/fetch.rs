//! Fetching a step's inputs. Each is laid out beside its place, and moved there when it is whole.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use futures::StreamExt;
use object_store::{ObjectStore, ObjectStoreExt};

use super::bucket::{self, Bucket};
use super::folder::{Entry, Folder, names_in};
use super::parts::{Download, Window};
use super::unpack::{self, Item, Unpacker};
use super::{Carrier, Error};
use crate::manifest::{Artifact, Location, Packing};
use crate::pod::job::{Transfer, VOLUMES_PATH};

/// What an input is called in its draft folder.
const CONTENT: &str = "content";
/// Enough of a file to tell whether it is a tarball.
const BEGINNING: u64 = 128 * 1024;
/// In a folder of objects, this many of up to this size are in transit at once.
pub(super) const SMALL_OBJECTS: usize = 16;
pub(super) const SMALL: u64 = 1 << 20;

impl Carrier {
    /// Stops at the first failure, and returns its message.
    pub fn fetch(&self) -> Result<(), String> {
        self.job.transfers.iter().try_for_each(|transfer| match self.fetch_one(transfer) {
            Err(Error::Missing(_)) if transfer.artifact.optional => Ok(()),
            fetched => fetched.map_err(|error| error.about("input", &transfer.artifact.name, self)),
        })
    }

    fn fetch_one(&self, Transfer { artifact, in_volume, .. }: &Transfer) -> Result<(), Error> {
        let names = names_in(in_volume.as_deref().unwrap_or(Path::new("")))?;
        let (name, parents) = names.split_last().ok_or_else(|| Error::Invalid("it has no place".into()))?;
        let parent = Folder::open(VOLUMES_PATH)?.descend(parents, Folder::make)?;
        let draft_name = format!(".podreeve-{:016x}", fastrand::u64(..));
        let draft = parent.make(draft_name.as_ref())?;
        let fetched = self.lay_out(artifact, &draft).and_then(|is_archive| {
            let content = draft.enter(CONTENT.as_ref()).ok().filter(|_| is_archive);
            // As in Argo, an archive with one entry at its top stands for that entry.
            match content.map(|content| Ok::<_, io::Error>((content.names()?, content))).transpose()? {
                Some((only, content)) if only.len() == 1 => land(&content, &only[0], &parent, name)?,
                _ => land(&draft, CONTENT.as_ref(), &parent, name)?,
            }
            Ok(())
        });
        let removed = fs::remove_dir_all(parent.at(&draft_name));
        fetched?;
        removed?;
        if self.job.open_up {
            change_modes(&parent, name, true, &|mode| mode | (((mode >> 6) & 0o7) * 0o11))?;
        }
        if let Some(mode) = artifact.mode {
            change_modes(&parent, name, artifact.recurse_mode, &|_| mode & 0o777)?;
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
                let (bucket, key) = (self.bucket(&location)?, bucket::key(location.key())?);
                let is_folder = key.is_root() || location.key().ends_with('/');
                match (!is_folder).then(|| self.runtime.block_on(bucket.head(&key))) {
                    Some(Ok(object)) => {
                        receive(Download::new(&self.runtime, &bucket, object), artifact.packing(), draft)
                    }
                    None | Some(Err(object_store::Error::NotFound { .. })) => {
                        self.fetch_folder(&bucket, &key, &draft.make(CONTENT.as_ref())?).map(|()| false)
                    }
                    Some(Err(error)) => Err(error.into()),
                }
            }
        }
    }

    /// Fetches every object under `prefix`.
    fn fetch_folder(
        &self,
        bucket: &Bucket,
        prefix: &object_store::path::Path,
        folder: &Folder,
    ) -> Result<(), Error> {
        let (mut unpacker, mut window, mut found) =
            (Unpacker::new(folder), Window::new(&self.runtime), false);
        let mut put = |path: &Path, content: &mut dyn Read| {
            unpacker.put(path, Item::File { content, mode: 0o644, modified: None })
        };
        let mut listing = self.runtime.block_on(async { bucket.list(Some(prefix)) });
        loop {
            let object = self.runtime.block_on(listing.next()).transpose()?;
            let allowed = if object.is_some() { SMALL_OBJECTS } else { 0 };
            while let Some(arrived) = window.beyond(allowed)? {
                let arrived: Option<(PathBuf, bytes::Bytes)> = arrived;
                arrived.map_or(Ok(()), |(path, content)| put(&path, &mut &content[..]))?;
            }
            let Some(object) = object else { break };
            found = true;
            let rest = object.location.prefix_match(prefix).into_iter().flatten();
            let path: PathBuf = rest.map(|part| part.as_ref().to_owned()).collect();
            if object.size > SMALL {
                put(&path, &mut Download::new(&self.runtime, bucket, object))?;
            } else if path != Path::new("") {
                let bucket = bucket.clone();
                window.start(async move {
                    match bucket.get(&object.location).await {
                        // A marker for a folder, which is listed without its closing slash.
                        Err(object_store::Error::NotFound { .. }) if object.size == 0 => Ok(None),
                        got => Ok(Some((path, got?.bytes().await?))),
                    }
                });
            }
        }
        if found { Ok(()) } else { Err(Error::Missing(format!("the key {:?}", prefix.as_ref()))) }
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
fn change_modes(parent: &Folder, name: &OsStr, recurse: bool, change: &dyn Fn(u32) -> u32) -> io::Result<()> {
    match parent.entry(name)? {
        Entry::File(file, found) => {
            file.set_permissions(Permissions::from_mode(change(found.permissions().mode())))
        }
        Entry::Folder(folder, found) => {
            let inner = if recurse { folder.names()? } else { Vec::new() };
            inner.iter().try_for_each(|name| change_modes(&folder, name, true, change))?;
            folder.set_mode(change(found.permissions().mode()))
        }
        Entry::Link(_) | Entry::Special => Ok(()),
    }
}
