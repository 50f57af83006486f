//! A container's recorded output, of which only the end is kept.
//!
//! A long log is cut by punching a hole at the start of its file, which frees the disk without copying.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::unistd::{Whence, lseek};

use crate::local::folder;

/// How much of each log is kept, at least. A log is cut when it has twice that.
const KEPT: u64 = 4 << 20;
/// Once a run's logs hold this much together, only [`KEPT_WHEN_FULL`] bytes of each are kept.
const RUN_LIMIT: u64 = 256 << 20;
/// Also a multiple of any file system's block, so that a cut leaves no zeroes.
const KEPT_WHEN_FULL: u64 = 64 << 10;

#[derive(Debug, Default, PartialEq)]
pub struct Log {
    pub bytes: Vec<u8>,
    /// How many bytes came before these, and are no longer kept.
    pub dropped: u64,
}

pub fn file_name(pod: &str, container: &str) -> String {
    format!("log-{}", folder::name_for(&format!("{pod}/{container}")))
}

/// A container that has written nothing has no file.
pub fn read(path: &Path) -> io::Result<Log> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Log::default()),
        file => file?,
    };
    let seek_kept = |file: &File| match lseek(file, 0, Whence::SeekData) {
        Err(Errno::ENXIO) => Ok(None),
        found => found.map(|start| Some(start.cast_unsigned())),
    };
    while let Some(start) = seek_kept(&file)? {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // If the start has moved, the log was cut during the read, and some of the bytes are the hole's zeroes.
        if seek_kept(&file)? == Some(start) {
            return Ok(Log { bytes, dropped: start });
        }
    }
    Ok(Log::default())
}

pub struct LogWriter {
    path: PathBuf,
    file: Option<File>,
    /// The part of the file that is kept.
    start: u64,
    end: u64,
    /// What all of the run's logs hold.
    total: Arc<AtomicU64>,
}

impl LogWriter {
    pub(super) fn new(path: PathBuf, total: Arc<AtomicU64>) -> Self {
        Self { path, file: None, start: 0, end: 0, total }
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            // A native sidecar that starts again begins a new log, as on a cluster.
            None => self.file.insert(File::create(&self.path)?),
        };
        file.write_all(bytes)?;
        self.end += bytes.len() as u64;
        let total = self.total.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        let kept = if total > RUN_LIMIT { KEPT_WHEN_FULL } else { KEPT };
        if self.end - self.start >= 2 * kept {
            let start = (self.end - kept) / KEPT_WHEN_FULL * KEPT_WHEN_FULL;
            let hole = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
            fallocate(&*file, hole, 0, start.cast_signed())?;
            self.total.fetch_sub(start - std::mem::replace(&mut self.start, start), Ordering::Relaxed);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_keeps_its_end() {
        for (others, kept) in [(0, KEPT), (RUN_LIMIT + 1, KEPT_WHEN_FULL)] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("log");
            assert_eq!(read(&path).unwrap(), Log::default());

            let mut writer = LogWriter::new(path.clone(), Arc::new(others.into()));
            let all: Vec<u8> = (0..3 * kept + 5).map(|index| (index % 251) as u8 + 1).collect();
            all.chunks(10_000).for_each(|chunk| writer.write(chunk).unwrap());
            let log = read(&path).unwrap();
            assert!((kept..2 * kept).contains(&(log.bytes.len() as u64)), "{} bytes", log.bytes.len());
            assert!(log.bytes == all[log.dropped as usize..]);
        }
    }
}
