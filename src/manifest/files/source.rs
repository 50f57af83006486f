//! Finding the files, and turning their bytes into text however they were saved.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::yaml::SIZE_LIMIT;

#[derive(Debug)]
pub(super) struct Source {
    /// The path as the user would write it.
    pub name: String,
    /// With no byte order mark, and LF for every line break.
    pub text: String,
    line_starts: Vec<usize>,
}

/// A file that gives no text, with the text before the fault if there is a place to show.
pub(super) struct Unreadable {
    pub source: Source,
    pub message: String,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Self {
        // Files joined by `cat` have a mark at the start of each.
        let text = text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n");
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { name: name.to_owned(), text, line_starts }
    }

    pub fn decode(name: &str, bytes: &[u8]) -> Result<Self, Unreadable> {
        let unreadable =
            |before, message: &str| Unreadable { source: Self::new(name, before), message: message.into() };
        if bytes.len() > SIZE_LIMIT {
            return Err(unreadable("", &format!("the file is larger than {} MiB", SIZE_LIMIT >> 20)));
        }
        // Without a mark, the NUL beside the first character, which is ASCII in any manifest, tells.
        let (encoding, mark) = match bytes {
            [0, 0, ..] | [_, _, 0, 0, ..] => {
                return Err(unreadable("", "this is UTF-32 or not text; save it as UTF-8"));
            }
            [0, _, ..] => (UTF_16BE, 0),
            [_, 0, ..] => (UTF_16LE, 0),
            _ => Encoding::for_bom(bytes).unwrap_or((UTF_8, 0)),
        };
        let (text, is_damaged) = encoding.decode_without_bom_handling(&bytes[mark..]);
        if is_damaged {
            let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            return Err(unreadable(
                before,
                &format!("the next character is not {}; save the file as UTF-8", encoding.name()),
            ));
        }
        Ok(Self::new(name, &text))
    }

    /// The number of the line that holds a byte, from 1, and the byte at which that line starts.
    pub fn line(&self, offset: usize) -> (usize, usize) {
        let line = self.line_starts.partition_point(|&start| start <= offset);
        (line, self.line_starts[line - 1])
    }
}

/// Reads each file once: those named, those in folders at any depth, and standard input for `-`.
pub(super) fn read_all(paths: &[PathBuf]) -> Vec<Result<Source, Unreadable>> {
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
            Ok(bytes) => Source::decode(&name, &bytes),
            Err(error) => Err(Unreadable {
                source: Source::new(&name, ""),
                message: format!("cannot read the file: {error}"),
            }),
        });
    }
    sources
}

fn read_bounded(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A folder's folders and manifests, by name.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries: Vec<_> =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    entries.retain(|path| {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        // macOS leaves a `._` file of attributes beside each file that it copies or archives.
        let is_litter =
            path.file_name().is_some_and(|name| name == ".git" || name.as_encoded_bytes().starts_with(b"._"));
        !is_litter
            && (path.is_dir()
                || path.is_file() && ["yaml", "yml", "json"].iter().any(|known| extension == *known))
    });
    entries.sort();
    Ok(entries)
}
