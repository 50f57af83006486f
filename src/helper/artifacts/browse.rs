//! Reads a store on the caller's own runtime, for the server: an object as a stream, and a folder as a list of names.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use podreeve_engine::names::is_upload_record;
use podreeve_model::manifest::{Location, SecretKey};
use serde::{Deserialize, Serialize};

use super::bucket::Bucket;
use super::{ArtifactTransfer, Error, keys};

/// A person is waiting, and the store's client would retry for half a minute.
const TIMEOUT: Duration = Duration::from_secs(15);

/// One key of a store.
pub struct StoredKey {
    bucket: Bucket,
    key: String,
    /// To be hidden in messages.
    secrets: Vec<String>,
}

pub enum Content {
    File(FileContent),
    /// Its folders and then its files, each by name.
    Folder(Vec<FolderEntry>),
}

pub struct FileContent {
    /// The last part of its key.
    pub name: String,
    pub size: u64,
    /// Whether the store's readers are meant to decompress it.
    pub is_gzip_encoded: bool,
    pub bytes: BoxStream<'static, io::Result<Bytes>>,
}

#[derive(Serialize, Deserialize)]
pub struct FolderEntry {
    pub name: String,
    /// `None` for a folder.
    pub size: Option<u64>,
}

impl StoredKey {
    /// It may block. `is_guarded` keeps every request away from a cloud's metadata service.
    pub fn new(
        location: &Location,
        secrets: BTreeMap<SecretKey, String>,
        is_guarded: bool,
    ) -> Result<Self, String> {
        let transfer = ArtifactTransfer::reader(secrets, is_guarded)?;
        let (key, secrets) = (location.key().to_owned(), Vec::from_iter(transfer.secrets.values().cloned()));
        let bucket = transfer.bucket(location).map_err(|error| error.message(&key, &secrets))?;
        Ok(Self { bucket, key, secrets })
    }

    /// `None` if the store has nothing at the key, and nothing under it.
    pub async fn read(&self) -> Result<Option<Content>, String> {
        let read = tokio::time::timeout(TIMEOUT, self.file_or_folder()).await;
        let read = read.unwrap_or_else(|_| Err(Error::Remote("the store does not answer".into())));
        read.map_err(|error| error.message(&self.key, &self.secrets))
    }

    async fn file_or_folder(&self) -> Result<Option<Content>, Error> {
        let key = keys::parse(&self.key)?;
        if !key.is_root() && !self.key.ends_with('/') {
            match self.bucket.get(&key).await {
                Err(object_store::Error::NotFound { .. }) => {}
                object => {
                    let object = object?;
                    return Ok(Some(Content::File(FileContent {
                        name: key.filename().unwrap_or_default().into(),
                        size: object.meta.size,
                        is_gzip_encoded: self.bucket.is_compressed(&object.attributes),
                        bytes: object.into_stream().map_err(io::Error::other).boxed(),
                    })));
                }
            }
        }
        let listing = self.bucket.list_with_delimiter(Some(&key)).await?;
        let folders = listing.common_prefixes.into_iter().map(|folder| (folder, None));
        let files = listing.objects.into_iter().map(|object| (object.location, Some(object.size)));
        // Some tools mark a folder with an empty object of its own name.
        let entries = folders.chain(files).filter(|(path, _)| *path != key).filter_map(|(path, size)| {
            let name = path.filename().filter(|name| !is_upload_record(name) && *name != keys::EMPTY_SEGMENT);
            Some(FolderEntry { name: name?.into(), size })
        });
        let entries: Vec<_> = entries.collect();
        Ok((!entries.is_empty()).then_some(Content::Folder(entries)))
    }
}
