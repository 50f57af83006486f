//! Copies output artifacts into the shared folder, since no other container can see this one's files.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

use nix::errno::Errno;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, access};
use podreeve_protocol::{ArtifactCopy, OutputArtifact, modes};

use super::{complain, in_thread, place};

/// A copy that is cut short has no note.
pub async fn all(stages: &[OutputArtifact]) {
    let stages = stages.to_vec();
    in_thread(move || stages.iter().for_each(|stage| note(&stage.copy, &one(stage)))).await;
}

/// Tells the helper what has become of `copy`.
pub fn note(copy: &Path, staged: &ArtifactCopy) {
    let _ = place::replace(&ArtifactCopy::path(copy), place::DATA, |file| {
        file.write_all(staged.to_text().as_bytes())
    });
}

pub fn one(stage: &OutputArtifact) -> ArtifactCopy {
    // The helper follows no link, so a path with one in it is copied like any other.
    let is_plain = || stage.path.ancestors().all(|part| !part.is_symlink());
    let is_readable =
        || !stage.open_up || (stage.path.ancestors().skip(1).all(lets_all_in) && is_public(&stage.path));
    if stage.in_volume && stage.path.is_absolute() && is_plain() && is_readable() {
        return ArtifactCopy::InVolume;
    }
    let copied = match fs::metadata(&stage.path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return ArtifactCopy::Absent;
        }
        Err(error) => Err(at(&stage.path, error)),
        Ok(found) if !found.is_dir() && !found.is_file() => {
            Err(at(&stage.path, io::Error::other("it is a pipe, a socket or a device")))
        }
        Ok(found) => {
            let shared =
                stage.copy.parent().and_then(|shared| shared.canonicalize().ok()).unwrap_or_default();
            let path = stage.path.canonicalize().unwrap_or_else(|_| stage.path.clone());
            let mut copier = Copier { stage, shared: &shared, modes: Vec::new() };
            copier.copy(&path, &found, &stage.copy).and_then(|()| copier.leave_modes())
        }
    };
    copied.map_or_else(
        |reason| {
            // The disk may be full, and the note needs room.
            let _ = fs::remove_dir_all(&stage.copy).or_else(|_| fs::remove_file(&stage.copy));
            ArtifactCopy::Failed(reason)
        },
        |()| ArtifactCopy::Copied,
    )
}

fn lets_all_in(folder: &Path) -> bool {
    fs::metadata(folder).is_ok_and(|found| found.permissions().mode() & 0o111 == 0o111)
}

/// Whether every user can read all of it.
fn is_public(path: &Path) -> bool {
    let Ok(found) = path.symlink_metadata() else { return false };
    let is_all_public = |mut entries: fs::ReadDir| entries.all(|it| it.is_ok_and(|it| is_public(&it.path())));
    let mode = found.permissions().mode();
    mode == readable(mode, &found) && (!found.is_dir() || fs::read_dir(path).is_ok_and(is_all_public))
}

fn readable(mode: u32, found: &Metadata) -> u32 {
    mode | if found.is_dir() { 0o555 } else { 0o444 }
}

struct Copier<'a> {
    stage: &'a OutputArtifact,
    /// An output may hold the shared folder, and so its own copy.
    shared: &'a Path,
    /// The true modes of the copies that were made readable for the helper.
    modes: Vec<u8>,
}

impl Copier<'_> {
    fn leave_modes(&self) -> Result<(), String> {
        if self.modes.is_empty() {
            return Ok(());
        }
        place::replace(&modes::path(&self.stage.copy), place::DATA, |file| file.write_all(&self.modes))
            .map_err(|error| at(&self.stage.path, error))
    }

    /// Links stay links. Pipes, sockets and devices are left out.
    fn copy(&mut self, from: &Path, found: &Metadata, to: &Path) -> Result<(), String> {
        let here = |error| at(from, error);
        let mut mode = found.permissions().mode() & 0o777;
        if self.stage.open_up && mode != readable(mode, found) {
            let within = to.strip_prefix(&self.stage.copy).unwrap_or(to);
            modes::push(&mut self.modes, within.as_os_str().as_bytes(), mode);
            mode = readable(mode, found);
        }
        if found.is_symlink() {
            fs::read_link(from).and_then(|target| symlink(target, to)).map_err(here)?;
        } else if found.is_file() {
            let file = || {
                let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
                let mut source = File::options().read(true).custom_flags(flags).open(from)?;
                let mut copy = File::options().write(true).create_new(true).mode(mode).open(to)?;
                io::copy(&mut source, &mut copy)?;
                copy.set_modified(found.modified()?)
            };
            file().map_err(here)?;
        } else if found.is_dir() && from != self.shared {
            DirBuilder::new().mode(mode | 0o700).create(to).map_err(here)?;
            for entry in fs::read_dir(from).map_err(here)? {
                let entry = entry.map_err(here)?;
                let (path, found) = (entry.path(), entry.metadata().map_err(here)?);
                if self.stage.borrowed_root && !found.is_symlink() && is_withheld(&path) {
                    complain(format_args!(
                        "{} is left out: it is this machine's, and private",
                        path.display()
                    ));
                } else {
                    self.copy(&path, &found, &to.join(entry.file_name()))?;
                }
            }
        }
        Ok(())
    }
}

fn is_withheld(path: &Path) -> bool {
    access(path, AccessFlags::R_OK) == Err(Errno::EACCES)
        && statvfs(path).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_RDONLY))
}

fn at(path: &Path, error: io::Error) -> String {
    format!("cannot copy {}: {error}", path.display())
}
