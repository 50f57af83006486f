//! Storing a step's outputs and logs, from where its executor has left them.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use object_store::ObjectStoreExt;
use podreeve_init::protocol::Staged;

use super::bucket::{self, Bucket};
use super::fetch::{SMALL, SMALL_OBJECTS};
use super::folder::{Entry, Folder, names_in};
use super::parts::{STORE_FAILED, Upload, Window};
use super::{Carrier, Error, pack};
use crate::manifest::{Location, Packing};
use crate::pod::job::{Receipt, Transfer, VOLUMES_PATH};

const NOTE_LIMIT: u64 = 4096;

impl Carrier {
    /// Stores all that can be stored, and tells of each as it goes. A store that has failed is not
    /// asked again, so that its retries are sat through once.
    pub fn store(&self, shared: &Path, mut tell: impl FnMut(Receipt)) {
        let mut failed: Vec<Location> = Vec::new();
        for transfer in &self.job.transfers {
            let (artifact, location) = (&transfer.artifact, transfer.artifact.location());
            let store = location.clone().with_key("");
            let stored = match find(transfer, shared) {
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
            tell(match stored {
                Ok(()) => Receipt::Stored { name: artifact.name.clone() },
                Err(error) => Receipt::Failed(error.about("output", &artifact.name, self)),
            });
        }
    }

    fn store_one(&self, Transfer { artifact, .. }: &Transfer, entry: &Entry) -> Result<(), Error> {
        let location = artifact.location();
        let bucket = self.bucket(&location)?;
        let packing = artifact.packing().unwrap_or(Packing::Tar(None));
        if let (Packing::None, Entry::Folder(..)) = (packing, entry) {
            return Ok(self.store_folder(&bucket, location.key(), entry)?);
        }
        let mut upload = Upload::new(&self.runtime, &bucket, bucket::key(location.key())?);
        match (packing, entry) {
            (Packing::Zip, _) => pack::zip(entry, artifact.base_name(), &mut upload)?,
            (Packing::Tar(level), _) => pack::tar(entry, artifact.base_name(), level, &mut upload)?,
            (Packing::None, Entry::File(file, found)) => {
                copy(file, found, artifact.path.as_ref(), &mut upload)?
            }
            (Packing::None, _) => return Err(Error::Invalid("it is neither a file nor a folder".into())),
        }
        Ok(upload.finish()?)
    }

    /// One object for each file. A store has no links, and no empty folders.
    fn store_folder(&self, bucket: &Bucket, prefix: &str, top: &Entry) -> io::Result<()> {
        let mut window = Window::new(&self.runtime);
        top.walk(Path::new(prefix), &mut |path, entry| {
            let (file, found) = match entry {
                Entry::File(file, found) => (file, found),
                Entry::Folder(..) => return Ok(()),
                Entry::Link(_) | Entry::Special => {
                    eprintln!("{} is left out: only an archive can hold it", path.display());
                    return Ok(());
                }
            };
            let text = path.to_str().ok_or_else(|| io::Error::other(format!("{path:?} cannot be a key")))?;
            let key = bucket::key(text).map_err(io::Error::other)?;
            if found.len() > SMALL {
                window.finish()?;
                let mut upload = Upload::new(&self.runtime, bucket, key);
                return copy(file, found, path, &mut upload).and_then(|()| upload.finish());
            }
            let (bucket, mut content) = (bucket.clone(), Vec::with_capacity(found.len() as usize));
            copy(file, found, path, &mut content)?;
            window.start(async move { bucket.put(&key, content.into()).await.map(drop) });
            window.beyond(SMALL_OBJECTS).map(drop)
        })?;
        window.finish()
    }
}

fn copy(file: &File, found: &Metadata, path: &Path, to: &mut impl io::Write) -> io::Result<()> {
    pack::whole(file, found, path, |content| io::copy(content, to).map(drop))
}

/// The file or the folder that is to be stored.
fn find(Transfer { artifact, in_volume, staged }: &Transfer, shared: &Path) -> Result<Entry, Error> {
    let missing = || Error::Missing(artifact.path.clone());
    let staged = staged.as_deref().ok_or_else(missing)?;
    let note = match look_up(shared, &Staged::path(staged))? {
        Some(Entry::File(file, _)) => Staged::from_text(io::read_to_string(file.take(NOTE_LIMIT))?),
        // A log is copied as it is written, and has a note only if that went wrong.
        _ if artifact.path.is_empty() => Staged::Copied,
        _ if in_volume.is_some() => Staged::InVolume,
        _ => Staged::Failed("its container ended before it could be copied".into()),
    };
    let found = match (note, in_volume) {
        (Staged::Copied, _) => look_up(shared, staged)?,
        (Staged::InVolume, Some(path)) => look_up(VOLUMES_PATH.as_ref(), path)?,
        (Staged::Absent | Staged::InVolume, _) => None,
        (Staged::Failed(reason), _) => return Err(Error::Invalid(reason)),
    };
    match found.ok_or_else(missing)? {
        Entry::Link(_) => Err(Error::Invalid("it has become a link, and links are not followed".into())),
        Entry::Special => Err(Error::Invalid("it is a pipe, a socket or a device".into())),
        entry @ (Entry::File(..) | Entry::Folder(..)) => Ok(entry),
    }
}

fn look_up(root: &Path, path: &Path) -> io::Result<Option<Entry>> {
    let names = names_in(path)?;
    let Some((name, parents)) = names.split_last() else { return Ok(None) };
    match Folder::open(root)?.descend(parents, Folder::enter).and_then(|folder| folder.entry(name)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        found => found.map(Some),
    }
}
