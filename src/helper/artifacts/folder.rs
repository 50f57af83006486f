//! Safe access to files that a step controls, and may still be changing. Symbolic links are never followed.
//!
//! A folder is held by its descriptor and entered one name at a time, so a path cannot change between a check and its
//! use.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use podreeve_engine::pod::transfer::VOLUMES_PATH;

use crate::network::errors::explain;

/// Far beyond any real tree, and well within the stack and the limit on descriptors.
const DEPTH_LIMIT: usize = 500;

pub struct Folder(File);

pub enum Entry {
    File(File, Metadata),
    Folder(Folder, Metadata),
    Link(PathBuf),
    /// A pipe, a socket or a device.
    Special,
}

impl Folder {
    /// `path` itself is trusted.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        File::open(path).map(Self)
    }

    /// A path to one name in this folder, for calls that do not follow a link in the last place.
    pub fn at(&self, name: impl AsRef<OsStr>) -> PathBuf {
        Path::new(&format!("/proc/self/fd/{}", self.0.as_raw_fd())).join(name.as_ref())
    }

    pub fn enter(&self, name: &OsStr) -> io::Result<Self> {
        let flags = libc::O_PATH | libc::O_DIRECTORY | libc::O_NOFOLLOW;
        File::options().read(true).custom_flags(flags).open(self.at(name)).map(Self).map_err(|error| {
            match self.at(name).is_symlink() {
                true => io::Error::other(format!("{name:?} is a link, and links are not followed")),
                false => error,
            }
        })
    }

    /// Enters a folder, and makes it first if need be.
    pub fn make(&self, name: &OsStr) -> io::Result<Self> {
        match fs::create_dir(self.at(name)) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => self.enter(name).or(Err(error)),
            _ => self.enter(name),
        }
    }

    /// Goes down through `names`, by [`Self::enter`] or [`Self::make`].
    pub fn descend(&self, names: &[&OsStr], step: fn(&Self, &OsStr) -> io::Result<Self>) -> io::Result<Self> {
        names.iter().try_fold(Self(self.0.try_clone()?), |folder, name| step(&folder, name))
    }

    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let names = fs::read_dir(self.at("."))?.map(|entry| Ok(entry?.file_name()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }

    pub fn entry(&self, name: &OsStr) -> io::Result<Entry> {
        let path = self.at(name);
        let found = path.symlink_metadata()?;
        if found.is_symlink() {
            fs::read_link(path).map(Entry::Link)
        } else if found.is_dir() {
            Ok(Entry::Folder(self.enter(name)?, found))
        } else if found.is_file() {
            let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
            let file = File::options().read(true).custom_flags(flags).open(path)?;
            let opened = file.metadata()?;
            Ok(if opened.is_file() { Entry::File(file, opened) } else { Entry::Special })
        } else {
            Ok(Entry::Special)
        }
    }

    /// Makes a file, in place of any file or link of that name.
    pub fn create(&self, name: &OsStr) -> io::Result<File> {
        self.replace(name, |path| File::options().read(true).write(true).create_new(true).open(path))
    }

    /// Calls `make`, which must refuse a name that is taken, and again once that name is free.
    pub fn replace<T>(&self, name: &OsStr, make: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let path = self.at(name);
        match make(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                fs::remove_file(&path).and_then(|()| make(&path))
            }
            made => made,
        }
    }

    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        fs::set_permissions(self.at(""), Permissions::from_mode(mode))
    }
}

impl Entry {
    /// Visits this entry, which is called `path`, and then all that it holds.
    pub fn walk(&self, path: &Path, visit: &mut dyn FnMut(&Path, &Self) -> io::Result<()>) -> io::Result<()> {
        visit(path, self)?;
        let Self::Folder(folder, _) = self else { return Ok(()) };
        if path.components().count() > DEPTH_LIMIT {
            return Err(io::Error::other(format!("its folders are more than {DEPTH_LIMIT} deep")));
        }
        for name in folder.names().map_err(about(path))? {
            let path = path.join(&name);
            folder.entry(&name).map_err(about(&path))?.walk(&path, visit)?;
        }
        Ok(())
    }
}

/// The folder that holds a place under [`VOLUMES_PATH`], and the place's name in it.
pub fn make_parent(place: &Path) -> io::Result<(Folder, &OsStr)> {
    let names = names_in(place)?;
    let (name, parents) = names.split_last().ok_or_else(|| io::Error::other("it has no place"))?;
    Ok((Folder::open(VOLUMES_PATH)?.descend(parents, Folder::make)?, name))
}

/// The names in a path that stays within the folder that it starts from.
pub fn names_in(path: &Path) -> io::Result<Vec<&OsStr>> {
    let names = path.components().filter(|part| *part != Component::CurDir).map(|part| match part {
        Component::Normal(name) => Ok(name),
        _ => Err(io::Error::other("the path is absolute or has `..`")),
    });
    match names.collect::<io::Result<Vec<_>>>()? {
        names if names.len() > DEPTH_LIMIT => Err(io::Error::other("the path is too deep")),
        names => Ok(names),
    }
}

/// Adds the file's name to an error, which keeps its kind.
pub fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {}", path.display(), explain(&error)))
}
