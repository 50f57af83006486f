//! Writes tarballs and zips in Argo's layout: one top-level entry, named after the artifact's path.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use podreeve_protocol::modes;
use tar::{EntryType, Header};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::folder::{Entry, about};

const BUFFER: usize = 256 * 1024;

/// The true modes of the files that the executor has opened up, by their paths within the artifact.
pub struct Modes<'a>(HashMap<&'a Path, u32>);

impl<'a> Modes<'a> {
    pub fn new(list: &'a [u8]) -> Self {
        Self(
            modes::entries(list).map(|(within, mode)| (Path::new(OsStr::from_bytes(within)), mode)).collect(),
        )
    }

    /// `path` is in a tarball or zip whose top-level entry is `name`.
    fn of(&self, path: &Path, name: &str, found: &Metadata) -> u32 {
        path.strip_prefix(name)
            .ok()
            .and_then(|within| self.0.get(within).copied())
            .unwrap_or(found.mode() & 0o777)
    }
}

pub fn tar(top: &Entry, name: &str, modes: &Modes, level: Option<i32>, output: impl Write) -> io::Result<()> {
    // Go's negative levels (its default, and Huffman-only) both become the default here.
    let level = level
        .and_then(|level| u32::try_from(level).ok())
        .map_or(Compression::default(), |level| Compression::new(level.min(9)));
    let mut writer = tar::Builder::new(BufWriter::with_capacity(BUFFER, GzEncoder::new(output, level)));
    top.walk(Path::new(name), &mut |path, entry| match entry {
        Entry::File(file, found) => whole(file, found, path, |content| {
            writer.append_data(
                &mut header(EntryType::Regular, Some(found), modes.of(path, name, found)),
                path,
                content,
            )
        }),
        Entry::Folder(_, found) => writer.append_data(
            &mut header(EntryType::Directory, Some(found), modes.of(path, name, found)),
            path,
            io::empty(),
        ),
        Entry::Link(target) => writer.append_link(&mut header(EntryType::Symlink, None, 0o777), path, target),
        Entry::Special => Ok(()),
    })?;
    writer.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?.finish().map(drop)
}

fn header(kind: EntryType, found: Option<&Metadata>, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(found.filter(|found| found.is_file()).map_or(0, Metadata::len));
    header.set_mode(mode);
    header.set_mtime(found.map_or(0, |found| found.mtime().max(0).unsigned_abs()));
    header.set_uid(0);
    header.set_gid(0);
    header
}

pub fn zip(top: &Entry, name: &str, modes: &Modes, output: impl Write) -> io::Result<()> {
    let mut writer = ZipWriter::new_stream(output);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
    top.walk(Path::new(name), &mut |path, entry| {
        let text = |path: &Path| {
            path.to_str()
                .map(str::to_owned)
                .ok_or_else(|| about(path)(io::Error::other("a zip takes only UTF-8 names")))
        };
        match entry {
            Entry::File(file, found) => {
                // What does not compress grows a little, so the wide format starts well short of 4 GiB.
                let options =
                    options.unix_permissions(modes.of(path, name, found)).large_file(found.len() > 3 << 30);
                writer.start_file(text(path)?, options)?;
                whole(file, found, path, |content| io::copy(content, &mut writer).map(drop))
            }
            Entry::Folder(_, found) => {
                Ok(writer
                    .add_directory(text(path)?, options.unix_permissions(modes.of(path, name, found)))?)
            }
            Entry::Link(target) => Ok(writer.add_symlink(text(path)?, text(target)?, options)?),
            Entry::Special => Ok(()),
        }
    })?;
    writer.finish()?;
    Ok(())
}

/// Writes one file as it is, for `archive: none`.
pub fn copy(file: &File, found: &Metadata, path: &Path, to: &mut impl Write) -> io::Result<()> {
    whole(file, found, path, |content| io::copy(content, to).map(drop))
}

/// Gives `write` the bytes that the file had when it was opened. A sidecar may still be adding to it.
fn whole(
    file: &File,
    found: &Metadata,
    path: &Path,
    write: impl FnOnce(&mut io::Take<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let mut content = file.take(found.len());
    write(&mut content)?;
    match content.limit() {
        0 => Ok(()),
        _ => Err(about(path)(io::Error::other("it shrank while it was being read"))),
    }
}
