//! Turns standard output and the output files into values, or into the reasons why they are none.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use podreeve_protocol::{Captured, LINE_LIMIT, Output, Spec};

/// What all values together may take as JSON. The rest of a line is for names, reasons and ports.
const TOTAL_LIMIT: usize = LINE_LIMIT - 512 * 1024;

/// Each reason follows the name of the file, or "standard output".
#[derive(Debug, thiserror::Error)]
enum OutputError {
    #[error("does not exist")]
    Missing,
    #[error("is a directory, not a file")]
    Directory,
    #[error("is a pipe, a socket or a device, not a file")]
    Special,
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("is not UTF-8 text, from byte {0}")]
    NotText(usize),
    #[error("takes the step's values past their limit of {TOTAL_LIMIT} bytes in all")]
    TooMuch,
}

/// Gathers one record's values.
pub struct Values {
    limit: usize,
    room: usize,
}

/// How many bytes show whether a value is within `spec`'s limit: a newline may follow it.
pub fn bytes_to_keep(spec: &Spec) -> usize {
    spec.value_limit.min(TOTAL_LIMIT) + 2
}

impl Values {
    pub fn new(spec: &Spec) -> Self {
        Self { limit: bytes_to_keep(spec) - 2, room: TOTAL_LIMIT }
    }

    pub fn result(&mut self, beginning: Vec<u8>) -> Captured {
        let value = self.text(beginning).and_then(|text| self.admit(text));
        value.unwrap_or_else(|refusal| Captured::Unavailable(format!("standard output {refusal}")))
    }

    pub fn files(&mut self, outputs: &[Output]) -> BTreeMap<String, Captured> {
        outputs.iter().map(|output| (output.name.clone(), self.file(output))).collect()
    }

    fn file(&mut self, output: &Output) -> Captured {
        let text = match (read(&output.path, self.limit + 2), &output.default) {
            (Err(OutputError::Missing), Some(default)) => {
                Ok(default.strip_suffix('\n').unwrap_or(default).to_owned())
            }
            (bytes, _) => bytes.and_then(|bytes| self.text(bytes)),
        };
        let value = text.and_then(|text| self.admit(text));
        value.unwrap_or_else(|refusal| Captured::Unavailable(format!("{} {refusal}", output.path.display())))
    }

    fn text(&self, mut bytes: Vec<u8>) -> Result<String, OutputError> {
        bytes.pop_if(|last| *last == b'\n');
        if bytes.len() > self.limit {
            return Err(OutputError::TooLarge(self.limit));
        }
        bytes.shrink_to_fit();
        String::from_utf8(bytes).map_err(|error| OutputError::NotText(error.utf8_error().valid_up_to()))
    }

    fn admit(&mut self, text: String) -> Result<Captured, OutputError> {
        self.room = self.room.checked_sub(text.bytes().map(json_length).sum()).ok_or(OutputError::TooMuch)?;
        Ok(Captured::Value(text))
    }
}

fn json_length(byte: u8) -> usize {
    match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' | 0x08 | 0x0c => 2,
        0..0x20 => 6,
        _ => 1,
    }
}

/// At most `most` bytes of a regular file. Anything else is not even opened, as that could block.
fn read(path: &Path, most: usize) -> Result<Vec<u8>, OutputError> {
    let refuse = |error: io::Error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => OutputError::Missing,
        _ => OutputError::Unreadable(error),
    };
    match fs::metadata(path).map_err(refuse)?.file_type() {
        kind if kind.is_file() => {}
        kind if kind.is_dir() => return Err(OutputError::Directory),
        _ => return Err(OutputError::Special),
    }
    // A sidecar may still be running, and could put a FIFO there at this very moment.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
    let mut bytes = Vec::new();
    file.and_then(|file| file.take(most as u64).read_to_end(&mut bytes)).map_err(refuse)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_those_that_the_encoder_gives() {
        for character in (0..0x80).filter_map(char::from_u32).chain(['é', '\u{2028}']) {
            let text = character.to_string();
            let counted: usize = text.bytes().map(json_length).sum();
            assert_eq!(counted + 2, serde_json::to_string(&text).unwrap().len(), "{character:?}");
        }
    }
}
