//! Turns a file's bytes into text, however it was saved.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::yaml::FILE_SIZE_LIMIT;

#[derive(Debug)]
pub struct SourceFile {
    /// The path as the user would write it.
    pub name: String,
    /// With no byte order mark, and LF for every line break.
    pub text: String,
    line_starts: Vec<usize>,
}

/// A file that cannot be decoded. `source` has the text before the error, so that its place can be shown.
pub struct Unreadable {
    pub source: SourceFile,
    pub message: String,
}

impl SourceFile {
    pub fn new(name: &str, text: &str) -> Self {
        // Files joined by `cat` may have a byte order mark at the start of each.
        let text = text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n");
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { name: name.to_owned(), text, line_starts }
    }

    pub fn decode(name: &str, bytes: &[u8]) -> Result<Self, Unreadable> {
        let unreadable =
            |before, message: &str| Unreadable { source: Self::new(name, before), message: message.into() };
        if bytes.len() > FILE_SIZE_LIMIT {
            return Err(unreadable("", &format!("the file is larger than {} MiB", FILE_SIZE_LIMIT >> 20)));
        }
        // A manifest starts with an ASCII character, so a NUL beside it shows UTF-16 even with no byte order
        // mark.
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
