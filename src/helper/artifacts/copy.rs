//! Downloads a stored log or an artifact on the user's machine.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;
use std::time::Duration;

use object_store::GetResult;
use podreeve_engine::pod::transfer::TransferSpec;
use podreeve_model::manifest::{Archive, Artifact, Location, Object, SecretKey};

use super::bucket::Bucket;
use super::fetch::{CONTENT, move_into_place};
use super::folder::Folder;
use super::{ArtifactTransfer, Error, keys};

/// A person is waiting, and the store's client would retry for half a minute.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Copies the object into a temporary file, and returns that at its start. `None` if there is no such object.
/// `is_guarded` keeps every request away from a cloud's metadata service.
pub fn copy(
    location: &Location,
    secrets: BTreeMap<SecretKey, String>,
    is_guarded: bool,
) -> Result<Option<File>, String> {
    let transfer = ArtifactTransfer::reader(secrets, is_guarded)?;
    transfer.copy(location).map_err(|error| error.about("output", location.key(), &transfer))
}

/// Copies a file or a folder as it is stored, with nothing unpacked, to `name` in `folder`. It appears there
/// only when it is complete. Returns false if the store does not have it.
pub fn copy_artifact(
    artifact: Artifact,
    secrets: BTreeMap<SecretKey, String>,
    folder: &Path,
    name: &str,
) -> Result<bool, String> {
    let transfer = ArtifactTransfer::reader(secrets, false)?;
    let archive = Some(Archive { none: Some(Object::new()), ..Archive::default() });
    let artifact = Artifact { archive, ..artifact };
    match transfer.copy_artifact(&artifact, folder, name) {
        Ok(()) => Ok(true),
        Err(Error::Missing(_) | Error::Deleted(_)) => Ok(false),
        Err(error) => Err(error.about("output", &artifact.name, &transfer)),
    }
}

/// Moves a complete copy from `staging` to `folder`, over an earlier copy as [`copy_artifact`] does.
pub fn move_copy(staging: &Path, folder: &Path, name: &str) -> io::Result<()> {
    move_into_place(&Folder::open(staging)?, name.as_ref(), &Folder::open(folder)?, name.as_ref())
}

impl ArtifactTransfer {
    /// One that has no job, and only reads a store from outside a pod.
    pub(super) fn reader(secrets: BTreeMap<SecretKey, String>, is_guarded: bool) -> Result<Self, String> {
        Ok(Self { is_guarded, ..Self::new(TransferSpec::new(Vec::new(), false), secrets)? })
    }

    fn copy(&self, location: &Location) -> Result<Option<File>, Error> {
        let bucket = self.bucket(location)?;
        let Some(object) = self.find_promptly(&bucket, location)? else { return Ok(None) };
        let mut file = tempfile::tempfile()?;
        io::copy(&mut self.open(&bucket, object), &mut file)?;
        file.rewind()?;
        Ok(Some(file))
    }

    fn copy_artifact(&self, artifact: &Artifact, folder: &Path, name: &str) -> Result<(), Error> {
        // This only shows that the store answers. A folder has no object of its own.
        let location = artifact.location();
        self.find_promptly(&self.bucket(&location)?, &location)?;
        let temporary = tempfile::Builder::new().prefix(".podreeve-").tempdir_in(folder)?;
        let staging = Folder::open(temporary.path())?;
        self.stage(artifact, &staging)?;
        Ok(move_into_place(&staging, CONTENT.as_ref(), &Folder::open(folder)?, name.as_ref())?)
    }

    fn find_promptly(&self, bucket: &Bucket, location: &Location) -> Result<Option<GetResult>, Error> {
        let key = keys::parse(location.key())?;
        match self.runtime.block_on(async { tokio::time::timeout(TIMEOUT, bucket.find(&key)).await }) {
            Err(_) => Err(Error::Remote("the store does not answer".into())),
            Ok(Err(Error::Missing(_))) => Ok(None),
            Ok(object) => object.map(Some),
        }
    }
}
