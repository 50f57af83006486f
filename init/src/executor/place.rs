//! Puts files where other containers will find them: whole, or not at all.
//!
//! The executor's umask is empty, so the modes here are exact.

use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub const PROGRAM: u32 = 0o755;
pub const DATA: u32 = 0o644;
/// As an `emptyDir` is: the next container to write there may be another user.
pub const FOLDER: u32 = 0o777;

/// Makes `path` a file that `fill` has written, in place of any that is there.
pub fn replace(path: &Path, mode: u32, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let (draft, mut file) = TempPath::beside(path, mode)?;
    fill(&mut file)?;
    // A program cannot be run while it is open for writing.
    drop(file);
    fs::rename(&draft.0, path)
}

/// Makes `path` a file that is locked from the moment that it has that name, and until the result is
/// closed. Fails with `AlreadyExists` if the name is taken.
pub fn locked(path: &Path) -> io::Result<File> {
    let (draft, file) = TempPath::beside(path, DATA)?;
    file.lock()?;
    // Unlike an exclusive rename, a link is exclusive on every kind of file system.
    fs::hard_link(&draft.0, path)?;
    Ok(file)
}

/// A temporary name, which is removed when this is dropped.
struct TempPath(PathBuf);

impl TempPath {
    fn beside(path: &Path, mode: u32) -> io::Result<(Self, File)> {
        let folder = path.parent().unwrap_or(Path::new(""));
        DirBuilder::new().recursive(true).mode(FOLDER).create(folder)?;
        // Not the process id, which is 1 in every container.
        let name = folder.join(format!(".draft-{:016x}", RandomState::new().hash_one(path)));
        let file = File::options().write(true).create_new(true).mode(mode).open(&name)?;
        Ok((Self(name), file))
    }
}

impl Drop for TempPath {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
