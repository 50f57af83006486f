//! Makes input artifacts the step's own, since the container that fetched them may have run as another user.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use nix::unistd::{Gid, getegid, geteuid, getgroups};
use podreeve_protocol::{Input, modes};

use super::in_thread;

pub async fn take_all(inputs: &[Input]) -> Result<(), String> {
    let inputs = inputs.to_vec();
    let taken = in_thread(move || {
        inputs.iter().try_for_each(|input| {
            take(input).map_err(|error| format!("cannot put an input at {}: {error}", input.path.display()))
        })
    });
    taken.await.unwrap_or_else(|| Err("cannot start a thread for the inputs".into()))
}

fn take(input: &Input) -> io::Result<()> {
    let list_path = modes::path(&input.copy);
    let list = match fs::read(&list_path) {
        // The input is optional, and was not found.
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        list => list?,
    };
    if input.copy.symlink_metadata().is_ok() {
        return move_into_place(input, &list);
    }
    let (fetcher, groups) = (fs::metadata(list_path)?.uid(), getgroups()?);
    for (within, mode) in modes::entries(&list).rev() {
        let path = join(&input.path, within);
        // An init container may have changed or removed it since.
        let is_as_fetched = |found: &Metadata| {
            found.uid() == fetcher
                && (found.is_symlink() || [mode, modes::opened(mode)].contains(&(found.mode() & 0o777)))
        };
        let Some(found) = path.symlink_metadata().ok().filter(is_as_fetched) else { continue };
        // The pod's `fsGroup` is among these.
        let group = (!groups.contains(&Gid::from_raw(found.gid()))).then(|| getegid().as_raw());
        // Only root can take another user's file. For the rest it stays open to all.
        if lchown(&path, Some(geteuid().as_raw()), group).is_ok() && !found.is_symlink() {
            fs::set_permissions(&path, Permissions::from_mode(mode))?;
        }
    }
    Ok(())
}

/// For an input whose volume the fetcher could not write. A folder is merged into one that is there.
fn move_into_place(input: &Input, list: &[u8]) -> io::Result<()> {
    let make_folder = |path: &Path| DirBuilder::new().recursive(true).mode(0o755).create(path);
    input.path.parent().map_or(Ok(()), make_folder)?;
    let mut made = Vec::new();
    for (within, mode) in modes::entries(list) {
        let (from, to) = (join(&input.copy, within), join(&input.path, within));
        let found = from.symlink_metadata()?;
        if found.is_dir() {
            if !to.is_dir() {
                make_folder(&to)?;
                made.push((to, mode));
            }
            continue;
        }
        let _ = fs::remove_file(&to);
        if found.is_symlink() {
            symlink(fs::read_link(&from)?, &to)?;
        } else {
            let mut file = fs::File::create_new(&to)?;
            file.set_permissions(Permissions::from_mode(mode))?;
            io::copy(&mut fs::File::open(&from)?, &mut file)?;
            file.set_modified(found.modified()?)?;
        }
        let _ = fs::remove_file(&from);
    }
    // Last, since a folder's mode may shut us out.
    made.iter().rev().try_for_each(|(path, mode)| fs::set_permissions(path, Permissions::from_mode(*mode)))
}

/// Joining the empty path would add a slash, which a file's path cannot have.
fn join(top: &Path, within: &[u8]) -> PathBuf {
    if within.is_empty() { top.to_owned() } else { top.join(OsStr::from_bytes(within)) }
}
