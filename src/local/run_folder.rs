//! The folder that holds a run's roots and volumes, and the process that removes it afterwards.
//!
//! A killed run cannot clean up, so a separate *cleaner* process always does. It waits until a pipe that only
//! the run holds is closed, then for the shims to release their locks, and removes the folder.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::folder::remove;
use super::sandbox::THIS_PROGRAM;

/// The first argument that makes this program a cleaner.
pub const CLEANER_ARGUMENT: &str = "--internal-cleaner";

pub struct RunFolder {
    path: PathBuf,
    cleaner: Child,
}

impl RunFolder {
    /// Makes a folder under `$TMPDIR` that only this user can enter.
    pub fn create() -> io::Result<Self> {
        let mut cleaner = Command::new(THIS_PROGRAM)
            .arg0("podreeve")
            .arg(CLEANER_ARGUMENT)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let answer = io::read_to_string(cleaner.stdout.take().expect("the stream was piped"))?;
        match serde_json::from_str::<Result<PathBuf, String>>(&answer)? {
            Ok(path) => Ok(Self { path, cleaner }),
            Err(reason) => Err(io::Error::other(reason)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        // Waiting closes the cleaner's standard input, which is its signal.
        let _ = self.cleaner.wait();
    }
}

/// The cleaner's `main`. It makes the folder itself, so there is no moment at which nobody would remove it,
/// and no argument can make it remove anything else.
pub fn cleaner_main() -> io::Result<()> {
    let made = std::env::temp_dir().canonicalize().and_then(|parent| {
        let private = Permissions::from_mode(0o700);
        Ok(tempfile::Builder::new().prefix("podreeve-").permissions(private).tempdir_in(parent)?.keep())
    });
    let answer = made.as_ref().map_err(ToString::to_string);
    // If the run has already gone, the folder must still be removed.
    let _ = serde_json::to_writer(io::stdout(), &answer).map(|()| io::Write::flush(&mut io::stdout()));
    nix::unistd::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    let path = made?;

    io::copy(&mut io::stdin(), &mut io::sink())?;
    let lock = File::open(&path)?;
    lock.lock()?;
    remove(&path)
}
