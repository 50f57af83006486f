//! Deleting a workflow's own objects from their stores, for `artifactGC`.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use object_store::ObjectStore;
use object_store::path::Path;
use podreeve_engine::pod::transfer::Transfer;
use podreeve_model::manifest::Packing;

use super::bucket::Bucket;
use super::folder_objects::SMALL_OBJECTS;
use super::{ArtifactTransfer, Error, keys, upload_record};

/// Allows for the store's clock, and for a status that holds whole seconds.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);

impl ArtifactTransfer {
    /// Stops at the first failure. An artifact that is already gone counts as deleted.
    pub fn delete(&self) -> Result<(), String> {
        self.job.transfers.iter().try_for_each(|transfer| {
            self.delete_one(transfer).map_err(|error| error.about("output", &transfer.artifact.name, self))
        })
    }

    fn delete_one(&self, transfer: &Transfer) -> Result<(), Error> {
        let (artifact, location) = (&transfer.artifact, transfer.artifact.location());
        let key = keys::parse(location.key())?;
        if !location.has_bucket() || (key.is_root() && artifact.upload_record().is_none()) {
            return Err(Error::Invalid("it has no bucket or no key".into()));
        }
        let bucket = self.bucket(&location)?;
        let delete = async |key: Path| self.delete_if_own(&bucket, &key, transfer).await;
        if let Some(record_key) = artifact.upload_record() {
            let Some(record) = self.read_record(&bucket, record_key)? else { return Ok(()) };
            let files =
                record.files.union(&record.superseded).map(|path| upload_record::key_within(&key, path));
            let all = stream::iter(files).map_ok(delete).try_buffer_unordered(SMALL_OBJECTS);
            self.runtime.block_on(all.map_ok(drop).try_collect::<()>())?;
            // The upload record is deleted last, so that the next pod can still read it if this one is killed.
            return self.runtime.block_on(delete(keys::parse(record_key)?)).map(drop);
        }
        if self.runtime.block_on(delete(key.clone()))? || artifact.packing() != Some(Packing::None) {
            return Ok(());
        }
        // It may be a folder from before uploads had records.
        self.runtime.block_on(async {
            let listed = bucket.list(Some(&key)).map_ok(|object| object.location).err_into().boxed();
            listed.map_ok(delete).try_buffer_unordered(SMALL_OBJECTS).map_ok(drop).try_collect().await
        })
    }

    /// Another workflow, a person, or this workflow's own retry may have written to the key since.
    /// Returns whether the object was there, and was the one that the step uploaded.
    async fn delete_if_own(&self, bucket: &Bucket, key: &Path, transfer: &Transfer) -> Result<bool, Error> {
        let found = match bucket.find(key).await {
            Err(Error::Missing(_)) => return Ok(false),
            found => found?,
        };
        let is_own = match (upload_record::uploader(&found.attributes), &self.job.uploader) {
            (Some(by), Some(own)) => by.workflow_uid == own.workflow_uid && by.epoch <= own.epoch,
            // An object with no uploader in its metadata counts as ours if it was written while the step ran.
            _ => {
                let written =
                    Timestamp::from_second(found.meta.last_modified.timestamp()).unwrap_or_default();
                transfer.started_at.is_none_or(|start| start.duration_since(written) <= CLOCK_SKEW)
                    && transfer.finished_at.is_none_or(|end| written.duration_since(end) <= CLOCK_SKEW)
            }
        };
        if !is_own {
            eprintln!("{key} is left, since someone else has written it");
            return Ok(false);
        }
        bucket.remove(key).await.map(|()| true)
    }
}
