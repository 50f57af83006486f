//! Finds manifests on the disk, and reads them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use podreeve_model::manifest::{Diagnostic, Documents, FILE_SIZE_LIMIT, SourceFile, Unreadable};

use super::unrendered::{Owners, Tool, Unrendered};

/// Reads each file once: those named, those in folders at any depth, and standard input for `-`.
pub fn read(paths: &[PathBuf]) -> (Documents, Vec<Diagnostic>) {
    Documents::from_sources(read_sources(paths).into_iter().map(|(_, source)| source).collect())
}

/// As [`read`], but lists the Helm templates and kustomize patches that are found in folders, and leaves them
/// out. A file that `paths` names is not listed. A Helm template with no action is listed but still read,
/// because Helm leaves it as it is, and a workflow outside the chart may refer to it.
pub fn read_rendered(paths: &[PathBuf]) -> (Documents, Vec<Diagnostic>, Vec<Unrendered>) {
    let named: HashSet<_> = paths.iter().map(|path| canonical(path)).collect();
    let found = read_sources(paths);
    let owners = Owners::around(found.iter().map(|(path, _)| &**path).filter(|path| !named.contains(*path)));
    let (mut sources, mut skipped) = (Vec::new(), Vec::new());
    for (path, source) in found {
        let in_folder = source.as_ref().ok().filter(|_| !named.contains(&path));
        let unrendered = in_folder.and_then(|source| owners.unrendered(&path, source));
        let has_action = in_folder.is_some_and(|source| source.text.contains("{{"));
        if unrendered.as_ref().is_none_or(|file| file.tool == Tool::Helm && !has_action) {
            sources.push(source);
        }
        skipped.extend(unrendered);
    }
    let (documents, problems) = Documents::from_sources(sources);
    (documents, problems, skipped)
}

/// Each file's text, with its canonical path.
fn read_sources(paths: &[PathBuf]) -> Vec<(PathBuf, Result<SourceFile, Unreadable>)> {
    let mut sources = Vec::new();
    let mut seen = HashSet::new();
    let mut pending: Vec<_> = paths.iter().rev().cloned().collect();
    while let Some(path) = pending.pop() {
        let identity = canonical(&path);
        // This also ends a loop of symbolic links.
        if !seen.insert(identity.clone()) {
            continue;
        }
        let source = if path.as_os_str() == "-" {
            decode("<stdin>", read_bounded(io::stdin().lock()))
        } else if path.is_dir() {
            match entries(&path) {
                Ok(entries) => {
                    pending.extend(entries.into_iter().rev());
                    continue;
                }
                Err(error) => decode(&path.to_string_lossy(), Err(error)),
            }
        } else {
            read_file(&path)
        };
        sources.push((identity, source));
    }
    sources
}

fn canonical(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.into())
}

pub(super) fn read_file(path: &Path) -> Result<SourceFile, Unreadable> {
    decode(&path.to_string_lossy(), File::open(path).and_then(read_bounded))
}

fn decode(name: &str, bytes: io::Result<Vec<u8>>) -> Result<SourceFile, Unreadable> {
    let unreadable = |error| Unreadable {
        source: SourceFile::new(name, ""),
        message: format!("cannot read the file: {error}"),
    };
    SourceFile::decode(name, &bytes.map_err(unreadable)?)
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
