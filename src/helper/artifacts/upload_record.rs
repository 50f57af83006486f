//! The list of files that a step uploaded from a folder with `archive: none`, and the metadata that names each
//! object's uploader.
//!
//! The list is an object beside the folder, so the folder itself stays plain objects for any other tool.

use std::collections::{BTreeMap, BTreeSet};

use object_store::path::Path;
use object_store::{Attribute, Attributes, ObjectStoreExt};
use podreeve_engine::pod::transfer::Uploader;
use podreeve_model::manifest::Location;
use serde::{Deserialize, Serialize};

use super::bucket::Bucket;
use super::{ArtifactTransfer, Error, keys};

const VERSION: u32 = 1;
/// In an object's metadata. Azure takes only an identifier as a name.
const UPLOADER: &str = "podreeve";

/// Each path is relative to the folder.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UploadRecord {
    version: u32,
    pub files: BTreeSet<String>,
    /// With the folder itself, which is `""`.
    pub folders: BTreeSet<String>,
    /// Symbolic links and their targets. An object store has no links, so only this record has them.
    pub links: BTreeMap<String, String>,
    /// Files that the step uploaded before a `retry`, and not since. `artifactGC` deletes them, and no step fetches
    /// them.
    pub superseded: BTreeSet<String>,
}

impl UploadRecord {
    pub fn new() -> Self {
        Self { version: VERSION, ..Self::default() }
    }

    pub fn supersede(&mut self, earlier: Self) {
        let uploaded = earlier.files.into_iter().chain(earlier.superseded);
        self.superseded = uploaded.filter(|path| !self.files.contains(path)).collect();
    }

    /// The link that `path` is, or goes through.
    pub fn link_on<'a>(&self, path: &'a str) -> Option<&'a str> {
        let outer = path.match_indices('/').map(|(end, _)| &path[..end]);
        outer.chain([path]).find(|path| self.links.contains_key(*path))
    }
}

impl ArtifactTransfer {
    /// `None` if there is no such object.
    pub(super) fn read_record(&self, bucket: &Bucket, key: &str) -> Result<Option<UploadRecord>, Error> {
        let path = keys::parse(key)?;
        let json = match self.runtime.block_on(async { bucket.get(&path).await?.bytes().await }) {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            json => json?,
        };
        let invalid =
            |reason| Error::Invalid(format!("the list of its files, {key:?}, cannot be read: {reason}"));
        match serde_json::from_slice::<UploadRecord>(&json).map_err(|error| invalid(error.to_string()))? {
            record if record.version == VERSION => Ok(Some(record)),
            record => Err(invalid(format!("it has version {}", record.version))),
        }
    }

    /// The metadata of the objects that this job uploads. A local run's folder can hold none.
    pub(super) fn mark(&self, location: &Location) -> Attributes {
        let uploader = self.job.uploader.iter().filter(|_| location.has_bucket());
        let mark = |Uploader { workflow_uid, epoch }: &Uploader| format!("{workflow_uid}/{epoch}");
        uploader.map(|uploader| (Attribute::Metadata(UPLOADER.into()), mark(uploader))).collect()
    }
}

/// Adds the type that a key's extension stands for. An empty mark is a local run's, whose folder holds no types.
pub fn with_content_type(mark: &Attributes, key: &Path) -> Attributes {
    let mut attributes = mark.clone();
    let content_type = match key.extension().unwrap_or_default() {
        "tgz" => "application/gzip",
        extension => mime_guess::from_ext(extension).first_raw().unwrap_or("application/octet-stream"),
    };
    if !mark.is_empty() {
        attributes.insert(Attribute::ContentType, content_type.into());
    }
    attributes
}

/// Who uploaded the object that has this metadata, if it says.
pub fn uploader(attributes: &Attributes) -> Option<Uploader> {
    let (workflow_uid, epoch) = attributes.get(&Attribute::Metadata(UPLOADER.into()))?.split_once('/')?;
    Some(Uploader { workflow_uid: workflow_uid.into(), epoch: epoch.parse().ok()? })
}

/// The key of a path in the folder at `folder`.
pub fn key_within(folder: &Path, path: &str) -> Result<Path, Error> {
    keys::parse(&format!("{folder}/{path}"))
}
