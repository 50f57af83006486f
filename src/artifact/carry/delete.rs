//! Deleting artifacts from their stores, for `artifactGC`.

use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::{ObjectStore, ObjectStoreExt};

use super::fetch::SMALL_OBJECTS;
use super::{Carrier, Error, bucket};
use crate::manifest::{Artifact, Packing};

impl Carrier {
    /// Stops at the first failure. An artifact that has gone already is none.
    pub fn delete(&self) -> Result<(), String> {
        self.job.transfers.iter().map(|transfer| &transfer.artifact).try_for_each(|artifact| {
            self.delete_one(artifact).map_err(|error| error.about("output", &artifact.name, self))
        })
    }

    fn delete_one(&self, artifact: &Artifact) -> Result<(), Error> {
        let location = artifact.location();
        let key = bucket::key(location.key())?;
        if !location.has_bucket() || key.as_ref().is_empty() {
            return Err(Error::Invalid("it has no bucket or no key".into()));
        }
        let bucket = self.bucket(&location)?;
        self.runtime.block_on(async {
            // Only a folder that is not packed has objects under its key.
            let inner = match artifact.packing() {
                Some(Packing::None) => bucket.list(Some(&key)).map_ok(|object| object.location).boxed(),
                _ => stream::empty().boxed(),
            };
            let all = inner.chain(stream::once(future::ok(key.clone())));
            let delete = async |key| match bucket.delete(&key).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                done => done,
            };
            Ok(all.map_ok(delete).try_buffer_unordered(SMALL_OBJECTS).try_collect::<()>().await?)
        })
    }
}
