//! Records the original modes of an artifact's files while they are opened up for a container that runs as
//! another user.
//!
//! The list is a file beside the artifact's copy. Each entry is an octal mode, a space, a path within the
//! artifact and a NUL. A folder comes before what it holds, and the artifact itself has the empty path.

use std::path::{Path, PathBuf};

pub fn path(copy: &Path) -> PathBuf {
    copy.with_added_extension("modes")
}

pub fn push(list: &mut Vec<u8>, within: &[u8], mode: u32) {
    list.extend(format!("{mode:o} ").bytes().chain(within.iter().copied()).chain([0]));
}

pub fn entries(list: &[u8]) -> impl DoubleEndedIterator<Item = (&[u8], u32)> {
    list.split(|byte| *byte == 0).filter_map(|entry| {
        let (mode, rest) = entry.split_at(entry.iter().position(|byte| *byte == b' ')?);
        Some((&rest[1..], u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()? & 0o777))
    })
}

/// The mode with which every user may do what the owner may.
pub fn opened(mode: u32) -> u32 {
    mode | (((mode >> 6) & 0o7) * 0o11)
}
