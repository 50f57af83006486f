//! Makes a writable root out of an image's files, which stay as they are.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::mount::{MsFlags, mount};
use nix::unistd::chdir;

/// Mounts the root somewhere in `scratch`, which also gets all that is written to it, and says where.
pub fn mount_over(image: &Path, scratch: &Path) -> io::Result<PathBuf> {
    let (root, changes) = (scratch.join("image"), scratch.join("changes"));
    fs::create_dir(&root)?;
    fs::create_dir(&changes)?;
    overlay(image, &changes, &root).or_else(|_| {
        // Not every file system can hold the changes. Another overlay cannot, as in a container.
        mount(Some("tmpfs"), &changes, Some("tmpfs"), MsFlags::empty(), None::<&str>)?;
        overlay(image, &changes, &root)
    })?;
    Ok(root)
}

fn overlay(image: &Path, changes: &Path, root: &Path) -> io::Result<()> {
    // The options are split at commas and colons, which the user's own paths may hold.
    chdir(changes)?;
    symlink(image, "lower")?;
    fs::create_dir("upper")?;
    fs::create_dir("work")?;
    let options = "lowerdir=lower,upperdir=upper,workdir=work,userxattr";
    Ok(mount(Some("overlay"), root, Some("overlay"), MsFlags::empty(), Some(options))?)
}
