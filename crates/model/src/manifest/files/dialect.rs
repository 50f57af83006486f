//! What `kubectl` reads although YAML 1.2 forbids it, respelled so that our parser reads it too.

use std::borrow::Cow;
use std::ops::Range;

use serde_saphyr::granit_parser::{ErrorKind, Marker, Options, Parser, ScanError, StrInput};

/// The text is scanned again after each change. Past this many bytes in all, the next error is reported as it
/// is.
const RESCAN_LIMIT: usize = 32 << 20;

pub(super) struct Respelled<'a> {
    text: Cow<'a, str>,
    /// Where each change ends, in this text and in the original. Both rise.
    anchors: Vec<(usize, usize)>,
}

impl<'a> Respelled<'a> {
    /// `rescanned` counts over a whole file.
    pub fn new(original: &'a str, rescanned: &mut usize) -> Self {
        let mut respelled = Self { text: original.into(), anchors: Vec::new() };
        while *rescanned < RESCAN_LIMIT {
            let error = respelled.events().find_map(Result::err);
            let change = error.and_then(|error| fix_for(&respelled.text, &error));
            let Some((old, new)) = change else { break };
            *rescanned += respelled.text.len();
            respelled.anchors.push((old.start + new.len(), respelled.original(old.end)));
            respelled.text.to_mut().replace_range(old, &new);
        }
        respelled
    }

    pub fn events(&self) -> Parser<'_, StrInput<'_>> {
        let mut options = Options::default();
        options.set_emit_comments(false);
        Parser::new_from_str_with_options(&self.text, options)
    }

    /// The byte of the original text at which the parser's marker stands.
    pub fn offset(&self, marker: &Marker) -> usize {
        self.original(byte(marker))
    }

    fn original(&self, offset: usize) -> usize {
        let passed = &self.anchors[..self.anchors.partition_point(|&(here, _)| here <= offset)];
        passed.last().map_or(offset, |(here, there)| there + (offset - here))
    }
}

fn byte(marker: &Marker) -> usize {
    marker.byte_offset().unwrap_or(marker.index())
}

/// The bytes to replace and their replacement, if the error is one that `kubectl` does not have.
fn fix_for(text: &str, error: &ScanError) -> Option<(Range<usize>, String)> {
    let at = byte(error.marker());
    let (before, after) = text.split_at_checked(at)?;
    match error.kind() {
        // `"text"# comment`
        ErrorKind::CommentNotSeparated if after.starts_with('#') => Some((at..at, " ".into())),
        // `[kubectl, apply, -f, -]` and `[cat -]`
        ErrorKind::PlainScalarStartsWithDashFlowIndicator if after.starts_with('-') => {
            let is_whole_value = before.trim_end().ends_with(['[', '{', ',', ':']);
            Some((at..at + 1, if is_whole_value { "'-'" } else { "- " }.into()))
        }
        // `"it\'s"`. The marker is at the opening quote.
        ErrorKind::UnknownQuotedScalarEscape => {
            let backslash = at + escaped_apostrophe(after.as_bytes())?;
            Some((backslash..backslash + 1, String::new()))
        }
        // JSON lets a string hold the control characters from DEL up.
        &ErrorKind::UnexpectedCharacter { character }
            if character > '~' && after.starts_with(character) && text.trim_start().starts_with('{') =>
        {
            Some((at..at + character.len_utf8(), format!("\\U{:08x}", u32::from(character))))
        }
        _ => None,
    }
}

/// The first `\'` in the double-quoted scalar with which `text` starts.
fn escaped_apostrophe(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        match text.get(at..)? {
            [] | [b'"', ..] => return None,
            [b'\\', b'\'', ..] => return Some(at),
            [b'\\', ..] => at += 2,
            _ => at += 1,
        }
    }
}
