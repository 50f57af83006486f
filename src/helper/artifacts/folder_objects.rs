//! A folder as one object for each file: storing it, and fetching it by its record or by a prefix.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::StreamExt;
use object_store::path::Path as Key;
use object_store::{Attributes, ObjectMeta, ObjectStore, ObjectStoreExt};
use podreeve_engine::names::is_upload_record;

use super::bucket::Bucket;
use super::folder::{Entry, Folder, about};
use super::multipart::{Upload, Window};
use super::unpack::{Item, Unpacker};
use super::upload_record::{UploadRecord, key_within, with_content_type};
use super::{ArtifactTransfer, Error, keys, pack};

/// This many objects of up to this size are in transit at once.
pub(super) const SMALL_OBJECTS: usize = 16;
const SMALL: u64 = 1 << 20;

/// An object to fetch.
struct Wanted {
    key: Key,
    path: PathBuf,
    /// A marker for a folder is listed without its closing slash, so no object has that key.
    may_be_marker: bool,
}

enum Content {
    Small(Bytes),
    /// Too large to buffer, or compressed and therefore of unknown size.
    Large,
    Absent,
}

impl ArtifactTransfer {
    /// Uploads the record last, so that it never lists a file that is not in the store.
    pub(super) fn store_folder(
        &self,
        bucket: &Bucket,
        folder: &Key,
        record_key: &str,
        mark: &Attributes,
        top: &Entry,
    ) -> Result<(), Error> {
        let mut window = Window::new(&self.runtime);
        let mut record = UploadRecord::new();
        top.walk(Path::new(""), &mut |path, entry| {
            let text = |text: &Path| {
                let refusal =
                    || about(path)(io::Error::other("only an archive takes a name that is not UTF-8"));
                text.to_str().map(str::to_owned).ok_or_else(refusal)
            };
            match entry {
                Entry::File(..) => _ = record.files.insert(text(path)?),
                Entry::Folder(..) => _ = record.folders.insert(text(path)?),
                Entry::Link(target) => _ = record.links.insert(text(path)?, text(target)?),
                Entry::Special => {
                    eprintln!("{} is left out: it is a pipe, a socket or a device", path.display())
                }
            }
            let Entry::File(file, found) = entry else { return Ok(()) };
            let key = key_within(folder, &text(path)?).map_err(io::Error::other)?;
            if found.len() > SMALL {
                window.finish()?;
                let mut upload = Upload::new(&self.runtime, bucket, key, mark);
                return pack::copy(file, found, path, &mut upload).and_then(|()| upload.finish());
            }
            let (bucket, mark, mut content) =
                (bucket.clone(), with_content_type(mark, &key), Vec::with_capacity(found.len() as usize));
            pack::copy(file, found, path, &mut content)?;
            window.start(async move { bucket.put_opts(&key, content.into(), mark.into()).await.map(drop) });
            window.beyond(SMALL_OBJECTS).map(drop)
        })?;
        window.finish()?;
        // Only a retried workflow can have an earlier record, so other workflows need no right to read from the
        // store.
        if self.job.uploader.as_ref().is_some_and(|uploader| uploader.epoch > 0) {
            record.supersede(self.read_record(bucket, record_key)?.unwrap_or_default());
        }
        let mut upload = Upload::new(&self.runtime, bucket, keys::parse(record_key)?, mark);
        serde_json::to_writer(&mut upload, &record).map_err(io::Error::from)?;
        Ok(upload.finish()?)
    }

    /// Fetches the folder that is at `sub_path` in the record, and at `key` in the store.
    pub(super) fn fetch_recorded(
        &self,
        bucket: &Bucket,
        key: &Key,
        record: &UploadRecord,
        sub_path: &str,
        folder: &Folder,
    ) -> Result<(), Error> {
        let within = |path: &String| Some(Path::new(path).strip_prefix(sub_path).ok()?.to_str()?.to_owned());
        let wanted = record.files.iter().filter_map(within);
        let wanted = wanted
            .map(|path| Ok(Wanted { key: key_within(key, &path)?, path: path.into(), may_be_marker: false }));
        self.fetch_all(bucket, wanted, folder).map_err(Error::into_deleted)?;
        let mut unpacker = Unpacker::new(folder);
        for path in record.folders.iter().filter_map(within) {
            unpacker.put(path.as_ref(), Item::Folder { mode: 0o755 })?;
        }
        for (path, target) in record.links.iter().filter_map(|(path, target)| Some((within(path)?, target))) {
            unpacker.put(path.as_ref(), Item::Link(target.into()))?;
        }
        Ok(())
    }

    /// Fetches every object under `prefix`, as Argo does.
    pub(super) fn fetch_prefix(&self, bucket: &Bucket, prefix: &Key, folder: &Folder) -> Result<(), Error> {
        let (mut listing, mut found) = (self.runtime.block_on(async { bucket.list(Some(prefix)) }), false);
        let is_no_file = |name: &str| is_upload_record(name) || name == keys::EMPTY_SEGMENT;
        let listed = std::iter::from_fn(|| self.runtime.block_on(listing.next()))
            .filter(|object| {
                !object.as_ref().is_ok_and(|object| object.location.filename().is_some_and(is_no_file))
            })
            .inspect(|_| found = true);
        let wanted = listed.map(|object| {
            let ObjectMeta { location: key, size, .. } = object?;
            let parts = key.prefix_match(prefix).into_iter().flatten().map(|part| part.as_ref().to_owned());
            let path = parts.filter(|part| part != keys::EMPTY_SEGMENT).collect();
            Ok(Wanted { key, path, may_be_marker: size == 0 })
        });
        let inner = wanted.filter(|wanted| !wanted.as_ref().is_ok_and(|wanted| wanted.path == Path::new("")));
        self.fetch_all(bucket, inner, folder).map_err(|error| match error {
            // An optional input may be absent, but not in part.
            Error::Missing(what) => {
                Error::Remote(format!("{what} was deleted while its folder was being fetched"))
            }
            error => error,
        })?;
        if found { Ok(()) } else { Err(Error::missing(prefix)) }
    }

    fn fetch_all(
        &self,
        bucket: &Bucket,
        mut all: impl Iterator<Item = Result<Wanted, Error>>,
        folder: &Folder,
    ) -> Result<(), Error> {
        let (mut unpacker, mut window) =
            (Unpacker::new(folder), Window::<(Wanted, Content)>::new(&self.runtime));
        let mut put = |path: &Path, content: &mut dyn Read| {
            unpacker.put(path, Item::File { content, mode: 0o644, modified: None })
        };
        loop {
            let next = all.next().transpose()?;
            while let Some((wanted, content)) =
                window.beyond(if next.is_some() { SMALL_OBJECTS } else { 0 })?
            {
                match content {
                    Content::Small(bytes) => put(&wanted.path, &mut &bytes[..])?,
                    Content::Large => {
                        let found = self.runtime.block_on(bucket.find(&wanted.key))?;
                        put(&wanted.path, &mut self.open(bucket, found))?
                    }
                    Content::Absent if wanted.may_be_marker => {}
                    Content::Absent => return Err(Error::missing(&wanted.key)),
                }
            }
            let (Some(wanted), bucket) = (next, bucket.clone()) else { return Ok(()) };
            window.start(async move {
                let content = match bucket.get(&wanted.key).await {
                    Err(object_store::Error::NotFound { .. }) => Content::Absent,
                    Ok(got) if got.meta.size > SMALL || bucket.is_compressed(&got.attributes) => {
                        Content::Large
                    }
                    got => Content::Small(got?.bytes().await?),
                };
                Ok((wanted, content))
            });
        }
    }
}
