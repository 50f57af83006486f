//! Finds manifests on the disk, and reads them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use podreeve_model::manifest::{Diagnostic, Documents, FILE_SIZE_LIMIT, SourceFile, Unreadable};

/// Reads each file once: those named, those in folders at any depth, and standard input for `-`.
pub fn read(paths: &[PathBuf]) -> (Documents, Vec<Diagnostic>) {
    Documents::from_sources(read_sources(paths))
}

fn read_sources(paths: &[PathBuf]) -> Vec<Result<SourceFile, Unreadable>> {
    let mut sources = Vec::new();
    let mut seen = HashSet::new();
    let mut pending: Vec<_> = paths.iter().rev().cloned().collect();
    while let Some(path) = pending.pop() {
        // This also ends a loop of symbolic links.
        if !seen.insert(fs::canonicalize(&path).unwrap_or_else(|_| path.clone())) {
            continue;
        }
        let is_stdin = path.as_os_str() == "-";
        let name = if is_stdin { "<stdin>".into() } else { path.to_string_lossy() };
        let bytes = if is_stdin {
            read_bounded(io::stdin().lock())
        } else if path.is_dir() {
            match entries(&path) {
                Ok(entries) => {
                    pending.extend(entries.into_iter().rev());
                    continue;
                }
                Err(error) => Err(error),
            }
        } else {
            File::open(&path).and_then(read_bounded)
        };
        sources.push(match bytes {
            Ok(bytes) => SourceFile::decode(&name, &bytes),
            Err(error) => Err(Unreadable {
                source: SourceFile::new(&name, ""),
                message: format!("cannot read the file: {error}"),
            }),
        });
    }
    sources
}

fn read_bounded(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(FILE_SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A folder's folders and manifests, by name.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries: Vec<_> =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    entries.retain(|path| {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        // macOS leaves a `._` file of attributes beside each file that it copies or packs.
        let is_ignored =
            path.file_name().is_some_and(|name| name == ".git" || name.as_encoded_bytes().starts_with(b"._"));
        !is_ignored
            && (path.is_dir()
                || path.is_file() && ["yaml", "yml", "json"].iter().any(|known| extension == *known))
    });
    entries.sort();
    Ok(entries)
}
