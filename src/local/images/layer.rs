//! Applies one of an image's layers to the files of those below it.
//!
//! Links are followed as they would be from inside the image, so no layer can reach outside its root.
//! Every file is the user's own, and devices, set-user-id bits and extended attributes are left out.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use flate2::bufread::MultiGzDecoder;
use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::{Mode, mkdirat};
use tar::{Entry, EntryType};

use super::zstd::MultiZstdDecoder;

/// Before a name, it removes what the lower layers have under that name.
const WHITEOUT: &[u8] = b".wh.";
/// Removes all that the lower layers have in its folder.
const OPAQUE: &str = ".wh..wh..opq";

struct Layer {
    root: File,
    /// What this layer has brought, with the folders above it. A whiteout leaves these alone.
    own: HashSet<PathBuf>,
}

/// Unpacks a layer into `root`. It stops with an error once `is_wanted` returns false.
pub fn apply(packed: impl Read, root: &Path, is_wanted: impl Fn() -> bool) -> io::Result<()> {
    let mut packed = BufReader::with_capacity(256 * 1024, packed);
    let plain: Box<dyn Read> = match packed.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(BufReader::new(MultiGzDecoder::new(packed))),
        // A zstd stream starts with a frame of data, or with one that is to be skipped.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(MultiZstdDecoder::new(packed))
        }
        _ => Box::new(packed),
    };
    let mut layer = Layer { root: File::open(root)?, own: HashSet::new() };
    for entry in tar::Archive::new(plain).entries()? {
        if !is_wanted() {
            return Err(ErrorKind::Interrupted.into());
        }
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        layer.put(&path, &mut entry).map_err(|error| io::Error::other(format!("{path:?}: {error}")))?;
    }
    Ok(())
}

/// Opens `path` as if `root` were `/`.
pub fn open_within(root: impl AsFd, path: &Path, flags: OFlag) -> nix::Result<OwnedFd> {
    let how = OpenHow::new().flags(flags | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_IN_ROOT);
    loop {
        match openat2(&root, &Path::new(".").join(path), how) {
            // Something was renamed or mounted, anywhere on the machine, during the look-up.
            Err(Errno::EAGAIN) => {}
            opened => return opened,
        }
    }
}

impl Layer {
    fn put(&mut self, path: &Path, entry: &mut Entry<impl Read>) -> io::Result<()> {
        let path = relative(path)?;
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        let folder = self.make_folder(parent)?;
        self.own.extend(parent.ancestors().map(Path::to_owned));
        if name == OPAQUE {
            return self.clear(&at(&folder, ".".as_ref()), parent);
        }
        if let Some(hidden) = name.as_bytes().strip_prefix(WHITEOUT).map(OsStr::from_bytes) {
            if Path::new(hidden).file_name() != Some(hidden) {
                return Err(io::Error::other("it is a whiteout of no name"));
            }
            return if self.own.contains(&parent.join(hidden)) {
                Ok(())
            } else {
                remove(&at(&folder, hidden))
            };
        }

        let (place, kind) = (at(&folder, name), entry.header().entry_type());
        let mode = entry.header().mode()? & 0o1777;
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        let merges = kind.is_dir() && place.symlink_metadata().is_ok_and(|lower| lower.is_dir());
        if !merges {
            remove(&place)?;
        }
        match kind {
            EntryType::Directory => {
                if !merges {
                    fs::create_dir(&place)?;
                }
                // Its owner must be able to fill it.
                fs::set_permissions(&place, Permissions::from_mode(mode | 0o700))?;
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let mut file = File::create_new(&place)?;
                io::copy(entry, &mut file)?;
                file.set_permissions(Permissions::from_mode(mode))?;
                // Python trusts its compiled files by their sources' times.
                let modified =
                    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(entry.header().mtime()?));
                modified.map_or(Ok(()), |time| file.set_modified(time))?;
            }
            EntryType::Symlink => symlink(target, &place)?,
            EntryType::Link => {
                let target = relative(&target)?;
                let (holder, original) =
                    target.parent().zip(target.file_name()).ok_or(ErrorKind::NotFound)?;
                fs::hard_link(at(&self.folder(holder)?, original), &place)?;
            }
            _ => {}
        }
        self.own.insert(path);
        Ok(())
    }

    fn folder(&self, path: &Path) -> nix::Result<OwnedFd> {
        open_within(&self.root, path, OFlag::O_PATH | OFlag::O_DIRECTORY)
    }

    /// A layer need not list the folders that hold its files.
    fn make_folder(&self, path: &Path) -> nix::Result<OwnedFd> {
        match (self.folder(path), path.parent().zip(path.file_name())) {
            (Err(Errno::ENOENT), Some((parent, name))) => {
                mkdirat(self.make_folder(parent)?, name, Mode::from_bits_truncate(0o755))?;
                self.folder(path)
            }
            (opened, _) => opened,
        }
    }

    /// Removes what the lower layers have in `folder`, which the layer calls `path`.
    fn clear(&self, folder: &Path, path: &Path) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let path = path.join(entry.file_name());
            if !self.own.contains(&path) {
                remove(&entry.path())?;
            } else if entry.file_type()?.is_dir() {
                self.clear(&entry.path(), &path)?;
            }
        }
        Ok(())
    }
}

fn relative(path: &Path) -> io::Result<PathBuf> {
    let name = |part| match part {
        Component::Normal(name) => Some(Ok(name)),
        Component::ParentDir => Some(Err(io::Error::other("its path has `..`"))),
        Component::Prefix(_) | Component::RootDir | Component::CurDir => None,
    };
    path.components().filter_map(name).collect()
}

/// A path to `name` through the folder's descriptor, so that no symbolic link is followed on the way.
fn at(folder: &OwnedFd, name: &OsStr) -> PathBuf {
    Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name)
}

fn remove(place: &Path) -> io::Result<()> {
    match fs::remove_file(place) {
        Err(error) if error.kind() == ErrorKind::IsADirectory => fs::remove_dir_all(place),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

#[cfg(test)]
mod tests {
    use EntryType::{Directory, Link, Regular, Symlink};
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    /// Names are written byte by byte, since the `tar` crate refuses some of them.
    fn applied(root: &Path, entries: &[(EntryType, &str, &str)]) -> io::Result<()> {
        let mut builder = tar::Builder::new(Vec::new());
        for (kind, name, target) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(*kind);
            header.set_mode(0o555);
            header.set_size(0);
            header.set_cksum();
            builder.append(&header, io::empty()).unwrap();
        }
        apply(&builder.into_inner().unwrap()[..], root, || true)
    }

    #[test]
    fn an_upper_layer_replaces_hides_and_writes_through_links() {
        let root = tempfile::tempdir().unwrap();
        let lower = ["gone/file", "kept", "swapped/file", "opaque/old", "opaque/both/old", "usr/lib/old"];
        applied(root.path(), &lower.map(|name| (Regular, name, ""))).unwrap();
        let upper = [
            (Regular, "./.wh.gone", ""),
            (Regular, "swapped", ""),
            (Regular, "opaque/both/new", ""),
            (Regular, "opaque/.wh..wh..opq", ""),
            (Directory, "usr/", ""),
            (Symlink, "lib", "/usr/lib"),
            (Regular, "lib/new", ""),
            (Link, "alias", "lib/old"),
            (Regular, ".wh.alias", ""),
        ];
        applied(root.path(), &upper).unwrap();
        for file in ["kept", "swapped", "opaque/both/new", "usr/lib/old", "usr/lib/new", "alias"] {
            assert!(root.path().join(file).is_file(), "{file} is missing");
        }
        for file in ["gone", ".wh.gone", "opaque/old", "opaque/both/old"] {
            assert!(!root.path().join(file).exists(), "{file} is there");
        }
    }

    #[test]
    fn a_zstd_layer_is_read_across_its_frames() {
        let content: Vec<u8> = (0..300_000u32).map(|index| (index % 251) as u8).collect();
        let (mut builder, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, "file", &content[..]).unwrap();
        let plain = builder.into_inner().unwrap();
        let frame = |part| compress_to_vec(part, CompressionLevel::Fastest);
        let skippable = b"\x50\x2a\x4d\x18\x03\0\0\0toc".to_vec();
        let chunked = [skippable.clone(), frame(&plain[..700]), skippable, frame(&plain[700..])].concat();
        for packed in [frame(&plain[..]), chunked] {
            let root = tempfile::tempdir().unwrap();
            apply(&packed[..], root.path(), || true).unwrap();
            assert!(fs::read(root.path().join("file")).unwrap() == content);
            assert!(apply(&packed[..packed.len() / 2], root.path(), || true).is_err());
        }
    }

    #[test]
    fn a_layer_cannot_reach_outside_its_root() {
        let scratch = tempfile::tempdir().unwrap();
        let (victim, outside) = (scratch.path().join("victim"), scratch.path().to_str().unwrap());
        fs::write(&victim, "untouched").unwrap();
        let cases: [(&[_], bool); 8] = [
            (&[(Regular, "../victim", "")], false),
            (&[(Regular, ".wh...", "")], false),
            (&[(Link, "alias", "../victim")], false),
            (&[(Symlink, "up", ".."), (Link, "alias", "up/victim")], false),
            (&[(Symlink, "out", outside), (Regular, "out/victim", "")], false),
            (&[(Symlink, "up", ".."), (Regular, "up/victim", ""), (Regular, "up/.wh.victim", "")], true),
            (&[(Symlink, "up", ".."), (Regular, "up/.wh..wh..opq", "")], true),
            (&[(Symlink, "alias", "../victim"), (Regular, "alias", "")], true),
        ];
        for (entries, is_taken) in cases {
            let root = tempfile::tempdir_in(scratch.path()).unwrap();
            assert_eq!(applied(root.path(), entries).is_ok(), is_taken, "{entries:?}");
            assert_eq!(fs::read_to_string(&victim).unwrap(), "untouched", "{entries:?}");
        }
    }
}
