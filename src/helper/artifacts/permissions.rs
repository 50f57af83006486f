//! Makes an input accessible to a step that may run as another user. The step's executor then takes it over, and
//! restores its modes.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use podreeve_model::manifest::Artifact;
use podreeve_protocol::modes;

use super::folder::{Folder, make_parent};

/// Whether this user may put an input at `place`, or merge it into what is there.
pub fn can_write_to(place: &Path) -> io::Result<bool> {
    let tried = make_parent(place).and_then(|(parent, name)| {
        rustix::fs::access(parent.at(""), rustix::fs::Access::WRITE_OK)?;
        let own = rustix::process::geteuid().as_raw();
        Ok(parent.at(name).symlink_metadata().ok().is_none_or(|found| found.uid() == own))
    });
    match tried {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
        tried => tried,
    }
}

/// Opens a fetched input to all users, and lists beside `copy` the modes that it is to have.
pub fn open_up(folder: &Folder, name: &OsStr, artifact: &Artifact, copy: &Path) -> io::Result<()> {
    let mut opener = Opener { artifact, list: Vec::new(), linked: HashMap::new() };
    opener.open(folder, name, Path::new(""))?;
    let list_path = modes::path(copy);
    let (parent, name) = make_parent(&list_path)?;
    let mut file = parent.create(name)?;
    file.set_permissions(Permissions::from_mode(0o644))?;
    file.write_all(&opener.list)
}

struct Opener<'a> {
    artifact: &'a Artifact,
    list: Vec<u8>,
    /// The modes of files that have several names, by inode, since the first name opens them all.
    linked: HashMap<u64, u32>,
}

impl Opener<'_> {
    /// Changes modes by path, since even a file's owner may be unable to open it. That is safe, as no one else can
    /// write in the staging folder.
    fn open(&mut self, parent: &Folder, name: &OsStr, within: &Path) -> io::Result<()> {
        let found = parent.at(name).symlink_metadata()?;
        let own = match found.is_file() && found.nlink() > 1 {
            true => *self.linked.entry(found.ino()).or_insert(found.mode()),
            false => found.mode(),
        };
        let asked = self.artifact.mode.filter(|_| self.artifact.recurse_mode || within == Path::new(""));
        modes::push(&mut self.list, within.as_os_str().as_bytes(), asked.unwrap_or(own) & 0o777);
        if !found.is_symlink() {
            fs::set_permissions(parent.at(name), Permissions::from_mode(modes::opened(own)))?;
        }
        if !found.is_dir() {
            return Ok(());
        }
        let folder = parent.enter(name)?;
        folder.names()?.iter().try_for_each(|name| self.open(&folder, name, &within.join(name)))
    }
}
