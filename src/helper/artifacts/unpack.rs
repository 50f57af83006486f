//! Unpacks tarballs and zips. No entry can write outside the target folder.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use flate2::read::MultiGzDecoder;
use tar::EntryType;

use super::folder::{Folder, about, names_in};

const BUFFER: usize = 256 * 1024;
/// The kernel takes no longer target for a link.
const LINK_LIMIT: u64 = 4096;

/// One entry of a tarball or a zip.
pub enum Item<'a> {
    File { content: &'a mut dyn Read, mode: u32, modified: Option<SystemTime> },
    Folder { mode: u32 },
    Link(PathBuf),
    HardLink(PathBuf),
}

/// Puts items into a folder.
pub struct Unpacker<'a> {
    root: &'a Folder,
    /// The last item's parent folder, which is usually the next item's too.
    last: Option<(PathBuf, Folder)>,
    buffer: Vec<u8>,
}

/// Whether these first bytes are those of a gzipped tar, which Argo unpacks unasked.
pub fn is_tarball(beginning: &[u8]) -> bool {
    let mut header = [0; 512];
    MultiGzDecoder::new(beginning).read_exact(&mut header).is_ok() && header[257..].starts_with(b"ustar")
}

pub fn tar(source: impl Read, is_gzipped: bool, root: &Folder) -> io::Result<()> {
    let source: Box<dyn Read> =
        if is_gzipped { Box::new(MultiGzDecoder::new(source)) } else { Box::new(source) };
    let mut reader = tar::Archive::new(BufReader::with_capacity(BUFFER, source));
    let mut unpacker = Unpacker::new(root);
    for entry in reader.entries()? {
        let mut entry = entry?;
        let (path, header) = (entry.path()?.into_owned(), entry.header());
        let (kind, mode) = (header.entry_type(), header.mode().unwrap_or(0o644));
        let modified = header
            .mtime()
            .ok()
            .and_then(|time| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(time)));
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        let item = match kind {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                Item::File { content: &mut entry, mode, modified }
            }
            EntryType::Directory => Item::Folder { mode },
            EntryType::Symlink => Item::Link(target),
            EntryType::Link => Item::HardLink(target),
            _ => continue,
        };
        unpacker.put(&path, item)?;
    }
    // The checksum comes last.
    io::copy(&mut reader.into_inner(), &mut io::sink()).map(drop)
}

pub fn zip(file: File, root: &Folder) -> io::Result<()> {
    let mut reader = zip::ZipArchive::new(BufReader::new(file))?;
    let mut unpacker = Unpacker::new(root);
    for index in 0..reader.len() {
        let mut entry = reader.by_index(index)?;
        let (path, mode) = (PathBuf::from(entry.name()), entry.unix_mode());
        let item = if entry.is_dir() {
            Item::Folder { mode: mode.unwrap_or(0o755) }
        } else if entry.is_symlink() {
            Item::Link(io::read_to_string((&mut entry).take(LINK_LIMIT))?.into())
        } else {
            Item::File { content: &mut entry, mode: mode.unwrap_or(0o644), modified: None }
        };
        unpacker.put(&path, item)?;
    }
    Ok(())
}

impl<'a> Unpacker<'a> {
    pub fn new(root: &'a Folder) -> Self {
        Self { root, last: None, buffer: vec![0; BUFFER] }
    }

    pub fn put(&mut self, path: &Path, item: Item) -> io::Result<()> {
        self.try_put(path, item).map_err(about(path))
    }

    fn try_put(&mut self, path: &Path, item: Item) -> io::Result<()> {
        let names = names_in(path)?;
        let Some((name, parents)) = names.split_last() else {
            return if matches!(item, Item::Folder { .. }) {
                Ok(())
            } else {
                Err(io::Error::other("it has no name"))
            };
        };
        let parent: PathBuf = parents.iter().collect();
        let folder = match self.last.take().filter(|(last, _)| *last == parent) {
            Some((_, folder)) => folder,
            None => self.root.descend(parents, Folder::make)?,
        };
        match item {
            Item::File { content, mode, modified } => {
                let mut file = folder.create(name)?;
                while let length @ 1.. = content.read(&mut self.buffer)? {
                    io::Write::write_all(&mut file, &self.buffer[..length])?;
                }
                file.set_permissions(Permissions::from_mode(mode & 0o777))?;
                modified.map_or(Ok(()), |time| file.set_modified(time))?;
            }
            // Its owner must be able to fill it.
            Item::Folder { mode } => folder.make(name)?.set_mode(mode & 0o777 | 0o700)?,
            Item::Link(target) => folder.replace(name, |link| symlink(&target, link))?,
            Item::HardLink(target) => self.link(&target, &folder, name)?,
        }
        self.last = Some((parent, folder));
        Ok(())
    }

    fn link(&self, target: &Path, folder: &Folder, name: &OsStr) -> io::Result<()> {
        let names = names_in(target)?;
        let (original, parents) =
            names.split_last().ok_or_else(|| io::Error::other("it links to nothing"))?;
        let holder = self.root.descend(parents, Folder::enter)?;
        folder.replace(name, |link| fs::hard_link(holder.at(original), link))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Written byte by byte, since the `tar` crate refuses to make such names.
    fn tarball(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for (kind, name, target) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(*kind);
            header.set_size(0);
            header.set_cksum();
            builder.append(&header, io::empty()).unwrap();
        }
        builder.into_inner().unwrap()
    }

    #[test]
    fn a_tarball_cannot_reach_outside_its_folder() {
        use EntryType::{Directory, Link, Regular, Symlink};
        let scratch = tempfile::tempdir().unwrap();
        let victim = scratch.path().join("victim");
        fs::write(&victim, "untouched").unwrap();
        let cases: [(&[_], _); 7] = [
            (&[(Regular, "../victim", "")], Some("has `..`")),
            (&[(Regular, victim.to_str().unwrap(), "")], Some("is absolute")),
            (&[(Symlink, "up", ".."), (Regular, "up/victim", "")], Some("is a link")),
            (&[(Symlink, "up", ".."), (Directory, "up", "")], Some("is a link")),
            (&[(Link, "alias", "../victim")], Some("has `..`")),
            (&[(Symlink, "up", ".."), (Link, "alias", "up/victim")], Some("is a link")),
            (&[(Symlink, "alias", "../victim"), (Regular, "alias", "")], None),
        ];
        for (entries, refusal) in cases {
            let inside = tempfile::tempdir_in(scratch.path()).unwrap();
            let result = tar(&tarball(entries)[..], false, &Folder::open(inside.path()).unwrap());
            match refusal {
                Some(words) => assert!(result.unwrap_err().to_string().contains(words), "{entries:?}"),
                None => result.unwrap(),
            }
            assert_eq!(fs::read_to_string(&victim).unwrap(), "untouched", "{entries:?}");
        }
    }
}
