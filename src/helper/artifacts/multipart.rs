//! An object as a stream of bytes, with several of its parts in transit and a bound on the memory they take.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Read, Write};
use std::sync::LazyLock;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{Attributes, GetOptions, MultipartUpload, ObjectMeta, ObjectStore};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use super::bucket::Bucket;
use super::upload_record::with_content_type;

/// Marks a failure of the store as it passes through the tar and zip writers, which know only `io::Error`.
pub(super) const STORE_FAILED: io::ErrorKind = io::ErrorKind::ConnectionAborted;
const UPLOAD_PART: usize = 8 << 20;
const UPLOADS: usize = 3;
/// A store takes 10,000 parts, and a stream's length is not known. So after each of these many, parts
/// double in size.
const PARTS_OF_ONE_SIZE: usize = 2000;
const DOWNLOAD_PART: u64 = 4 << 20;
const DOWNLOADS: usize = 4;

/// Under cgroup v2 or v1.
static MEMORY_LIMIT: LazyLock<usize> = LazyLock::new(|| {
    let read = |file| fs::read_to_string(format!("/sys/fs/cgroup/{file}")).ok()?.trim().parse().ok();
    read("memory.max").or_else(|| read("memory/memory.limit_in_bytes")).unwrap_or(usize::MAX)
});

/// Requests that are under way. Their results are taken in order.
pub struct Window<'a, T> {
    runtime: &'a Runtime,
    requests: VecDeque<JoinHandle<object_store::Result<T>>>,
}

impl<'a, T: Send + 'static> Window<'a, T> {
    pub fn new(runtime: &'a Runtime) -> Self {
        Self { runtime, requests: VecDeque::new() }
    }

    pub fn start(&mut self, request: impl Future<Output = object_store::Result<T>> + Send + 'static) {
        self.requests.push_back(self.runtime.spawn(request));
    }

    /// The oldest result, if more than `allowed` are outstanding.
    pub fn beyond(&mut self, allowed: usize) -> io::Result<Option<T>> {
        let is_over = self.requests.len() > allowed;
        let Some(oldest) = self.requests.pop_front_if(|_| is_over) else { return Ok(None) };
        self.runtime.block_on(oldest)?.map(Some).map_err(store_failure)
    }

    pub fn finish(&mut self) -> io::Result<()> {
        while self.beyond(0)?.is_some() {}
        Ok(())
    }
}

impl<T> Drop for Window<'_, T> {
    fn drop(&mut self) {
        self.requests.iter().for_each(JoinHandle::abort);
    }
}

/// Writes an object, which appears only with [`Self::finish`].
pub struct Upload<'a> {
    bucket: &'a Bucket,
    key: Path,
    attributes: Attributes,
    part: Vec<u8>,
    sent: usize,
    window: Window<'a, ()>,
    multipart: Option<Box<dyn MultipartUpload>>,
    /// An encoder writes its trailer when it is dropped. After a failure, that write must not start another round of
    /// retries.
    failed: bool,
}

impl<'a> Upload<'a> {
    pub fn new(runtime: &'a Runtime, bucket: &'a Bucket, key: Path, mark: &Attributes) -> Self {
        Self {
            bucket,
            attributes: with_content_type(mark, &key),
            key,
            part: Vec::new(),
            sent: 0,
            window: Window::new(runtime),
            multipart: None,
            failed: false,
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        let runtime = self.window.runtime;
        if self.multipart.is_none() {
            let whole = std::mem::take(&mut self.part).into();
            let put = self.bucket.put_opts(&self.key, whole, self.attributes.clone().into());
            return runtime.block_on(put).map(drop).map_err(store_failure);
        }
        self.send_part()?;
        self.window.finish()?;
        if let Some(multipart) = &mut self.multipart {
            runtime.block_on(multipart.complete()).map_err(store_failure)?;
        }
        self.multipart = None;
        Ok(())
    }

    fn part_size(&self) -> usize {
        UPLOAD_PART << (self.sent / PARTS_OF_ONE_SIZE)
    }

    fn send_part(&mut self) -> io::Result<()> {
        let runtime = self.window.runtime;
        // The parts, with the one that is being filled, get a third of the container's memory.
        let allowed = (*MEMORY_LIMIT / 3 / self.part_size()).saturating_sub(1).clamp(1, UPLOADS);
        while self.window.beyond(allowed - 1)?.is_some() {}
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => {
                let begun = self.bucket.put_multipart_opts(&self.key, self.attributes.clone().into());
                none.insert(runtime.block_on(begun).map_err(store_failure)?)
            }
        };
        let _context = runtime.enter();
        self.window.start(multipart.put_part(std::mem::take(&mut self.part).into()));
        self.sent += 1;
        Ok(())
    }
}

impl Write for Upload<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.failed {
            return Err(store_failure("the upload has failed"));
        }
        if self.part.len() == self.part_size() {
            self.send_part().inspect_err(|_| self.failed = true)?;
        }
        let room = self.part_size() - self.part.len();
        self.part.reserve_exact(room);
        self.part.write(&bytes[..bytes.len().min(room)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload<'_> {
    /// A store keeps the parts of an unfinished upload, and charges for them.
    fn drop(&mut self) {
        if let Some(multipart) = &mut self.multipart {
            let _ = self.window.runtime.block_on(multipart.abort());
        }
    }
}

/// Reads one version of an object. If it is replaced meanwhile, that is an error.
pub struct Download<'a> {
    bucket: &'a Bucket,
    object: ObjectMeta,
    asked: u64,
    window: Window<'a, Bytes>,
    part: io::Cursor<Bytes>,
}

impl<'a> Download<'a> {
    pub fn new(runtime: &'a Runtime, bucket: &'a Bucket, object: ObjectMeta) -> Self {
        Self { bucket, object, asked: 0, window: Window::new(runtime), part: io::Cursor::default() }
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.part.position() == self.part.get_ref().len() as u64 {
            self.part = io::Cursor::default();
            while self.asked < self.object.size && self.window.requests.len() < DOWNLOADS {
                let range = self.asked..self.object.size.min(self.asked + DOWNLOAD_PART);
                self.asked = range.end;
                let options = GetOptions {
                    range: Some(range.into()),
                    if_match: self.object.e_tag.clone(),
                    ..GetOptions::default()
                };
                let (bucket, key) = (self.bucket.clone(), self.object.location.clone());
                self.window.start(async move { bucket.get_opts(&key, options).await?.bytes().await });
            }
            self.part = io::Cursor::new(self.window.beyond(0)?.unwrap_or_default());
        }
        self.part.read(buffer)
    }
}

fn store_failure(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(STORE_FAILED, error)
}
