//! From a location to the object store that it names.
//!
//! With no Secret, each store takes the pod's own identity from the environment, as its SDK would.

use std::io::Read;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, BackoffConfig, GetOptions, GetResult, ObjectStore, ObjectStoreExt, RetryConfig,
};
use podreeve_engine::pod::transfer::FOLDER_PATH;
use podreeve_model::manifest::Location;
use reqwest::Url;

use super::azure::Container;
use super::multipart::Download;
use super::{ArtifactTransfer, Error};

#[derive(Clone)]
pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    /// GCS gives its readers an object with `Content-Encoding: gzip` decompressed. Other stores do not.
    decodes: bool,
    azure: Option<Arc<Container>>,
}

impl Deref for Bucket {
    type Target = Arc<dyn ObjectStore>;

    fn deref(&self) -> &Self::Target {
        &self.store
    }
}

impl Bucket {
    /// An object's metadata.
    pub(super) async fn find(&self, key: &Path) -> Result<GetResult, Error> {
        match self.get_opts(key, GetOptions { head: true, ..GetOptions::default() }).await {
            Err(object_store::Error::NotFound { .. }) => Err(Error::missing(key)),
            found => Ok(found?),
        }
    }

    /// An object that has gone already is no failure.
    pub(super) async fn remove(&self, key: &Path) -> Result<(), Error> {
        match &self.azure {
            Some(container) => container.delete(key).await,
            None => match self.store.delete(key).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                deleted => Ok(deleted?),
            },
        }
    }

    pub fn is_compressed(&self, attributes: &Attributes) -> bool {
        self.decodes
            && attributes.get(&Attribute::ContentEncoding).is_some_and(|it| it.eq_ignore_ascii_case("gzip"))
    }
}

/// Retries each request for about half a minute.
pub fn retries() -> RetryConfig {
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(500),
        max_backoff: Duration::from_secs(10),
        base: 3.0,
    };
    RetryConfig { backoff, max_retries: 7, retry_timeout: Duration::from_secs(300) }
}

impl ArtifactTransfer {
    pub(super) fn bucket(&self, location: &Location) -> Result<Bucket, Error> {
        if location.key().contains("//") && (location.is_key_only() || location.azure.is_some()) {
            return Err(Error::Invalid(format!(
                "{:?} cannot be a key: only S3 and GCS take `//`",
                location.key()
            )));
        }
        let mut container = None;
        let store: Arc<dyn ObjectStore> = match location {
            _ if location.is_key_only() => Arc::new(LocalFileSystem::new_with_prefix(FOLDER_PATH)?),
            Location { s3: Some(s3), .. } => Arc::new(self.s3(s3)?),
            Location { gcs: Some(gcs), .. } => Arc::new(self.gcs(gcs)?),
            Location { azure: Some(azure), .. } => {
                container.insert(Arc::new(self.azure(azure)?)).store.clone()
            }
            _ => return Err(Error::Invalid("its kind of store is not supported".into())),
        };
        Ok(Bucket { store, decodes: location.gcs.is_some(), azure: container })
    }

    /// The content of an object that [`Bucket::find`] has found.
    pub(super) fn open<'a>(&'a self, bucket: &'a Bucket, found: GetResult) -> Box<dyn Read + 'a> {
        let download = Download::new(&self.runtime, bucket, found.meta);
        if bucket.is_compressed(&found.attributes) {
            Box::new(MultiGzDecoder::new(download))
        } else {
            Box::new(download)
        }
    }
}

pub fn address(text: &str) -> Result<Url, Error> {
    Url::parse(text)
        .map_err(|error| Error::Invalid(format!("the endpoint {text:?} is not an address: {error}")))
}
