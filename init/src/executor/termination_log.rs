//! Reads what a failed command says of its failure, as the kubelet would if the record did not take its place.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

/// The kubelet's limits: on the file, and on the log that stands in for an empty file.
const FILE_BYTES: u64 = 4096;
const LOG_BYTES: usize = 2048;
const LOG_LINES: usize = 80;

/// The end of standard output and standard error together.
#[derive(Clone, Default)]
pub struct LogTail(Arc<Mutex<Vec<u8>>>);

impl LogTail {
    pub fn push(&self, bytes: &[u8]) {
        let mut tail = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend_from_slice(&bytes[bytes.len().saturating_sub(LOG_BYTES)..]);
        let excess = tail.len().saturating_sub(LOG_BYTES);
        tail.drain(..excess);
    }

    fn last_lines(&self) -> Option<String> {
        let text = text_of(&self.0.lock().unwrap_or_else(PoisonError::into_inner))?;
        let start = text.rmatch_indices('\n').nth(LOG_LINES - 1).map_or(0, |(at, _)| at + 1);
        Some(text[start..].to_owned())
    }
}

/// The end of the file at `path`, or else the end of the log if that was kept.
pub fn read(path: Option<&Path>, log: Option<&LogTail>) -> Option<String> {
    path.and_then(end_of).or_else(|| log?.last_lines())
}

/// The last 4 KiB of a regular file, unless it is empty.
pub fn end_of(path: &Path) -> Option<String> {
    let mut file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    let length = file.metadata().ok().filter(|found| found.is_file())?.len();
    file.seek(SeekFrom::Start(length.saturating_sub(FILE_BYTES))).ok()?;
    let mut bytes = Vec::new();
    file.take(FILE_BYTES).read_to_end(&mut bytes).ok()?;
    text_of(&bytes)
}

fn text_of(bytes: &[u8]) -> Option<String> {
    Some(String::from_utf8_lossy(bytes).trim_end().to_owned()).filter(|text| !text.is_empty())
}
