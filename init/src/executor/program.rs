//! Finds the file that a command names, as a container runtime does, and says why one cannot run.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

use super::environment::Environment;

/// What runtimes give a container whose image sets no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Debug, thiserror::Error)]
pub enum Unrunnable {
    #[error("{0:?}: executable file not found in $PATH")]
    NotInPath(PathBuf),
    #[error("{0:?}: no such file")]
    NoFile(PathBuf),
    #[error("{0:?}: the interpreter or the dynamic loader that it names was not found")]
    NoInterpreter(PathBuf),
    #[error("{0:?}: not executable: {reason}", reason = .1.desc())]
    NotExecutable(PathBuf, Errno),
}

impl Unrunnable {
    /// Why the kernel answered `errno` when asked to run `file`.
    pub fn explain(file: PathBuf, errno: Errno) -> Self {
        match errno {
            Errno::ENOENT | Errno::ENOTDIR if file.exists() => Self::NoInterpreter(file),
            Errno::ENOENT | Errno::ENOTDIR => Self::NoFile(file),
            other => Self::NotExecutable(file, other),
        }
    }

    /// What a shell would exit with.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::NotInPath(_) | Self::NoFile(_) | Self::NoInterpreter(_) => 127,
            Self::NotExecutable(..) => 126,
        }
    }
}

/// A name with a slash is a path. Any other is the first executable file of that name in `PATH`.
pub fn find(name: &OsStr, environment: &Environment) -> Result<PathBuf, Unrunnable> {
    if name.as_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    let folders = environment.get("PATH").unwrap_or(DEFAULT_PATH.as_ref());
    let mut refused = None;
    for file in env::split_paths(folders).map(|folder| folder.join(name)).filter(|file| Path::is_file(file)) {
        match access(&file, AccessFlags::X_OK) {
            Ok(()) => return Ok(file),
            Err(errno) => refused = refused.or(Some(Unrunnable::NotExecutable(file, errno))),
        }
    }
    Err(refused.unwrap_or_else(|| Unrunnable::NotInPath(name.into())))
}
