//! JSON as Go's `encoding/json` writes it.

use std::io::{self, Write};
use std::iter::{once, repeat_n};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::float;
use crate::error::Evaluated;
use crate::limits::{EvaluationLimit, MAX_VALUE};

/// Compact JSON with Go's floats and its escapes for `<`, `>` and `&`. A struct keeps its field order;
/// a `serde_json::Value` or a `BTreeMap` has sorted keys, as Go's maps do.
///
/// # Panics
/// If the type has no JSON form, such as a map whose keys are structs.
pub fn go_json<T: Serialize + ?Sized>(value: &T) -> String {
    write(value, Html::Escaped).expect("the type has a JSON form")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Html {
    Escaped,
    Raw,
}

pub fn write<T: Serialize + ?Sized>(value: &T, html: Html) -> serde_json::Result<String> {
    let mut bytes = Vec::new();
    value.serialize(&mut Serializer::with_formatter(&mut bytes, Go(html)))?;
    String::from_utf8(bytes).map_err(serde::ser::Error::custom)
}

/// Lays compact JSON out as `MarshalIndent` does with two spaces.
pub fn indent(compact: &str) -> Evaluated<String> {
    let mut out = String::new();
    let (mut depth, mut in_string) = (0, false);
    let mut characters = compact.chars().peekable();
    let new_line = |out: &mut String, depth| out.extend(once("\n").chain(repeat_n("  ", depth)));
    while let Some(c) = characters.next() {
        if !in_string && matches!(c, ']' | '}') {
            depth -= 1;
            new_line(&mut out, depth);
        }
        out.push(c);
        match c {
            '"' => in_string = !in_string,
            '\\' => out.extend(characters.next()),
            _ if in_string => {}
            '[' | '{' if matches!(characters.peek(), Some(']' | '}')) => out.extend(characters.next()),
            '[' | '{' => {
                depth += 1;
                new_line(&mut out, depth);
            }
            ',' => new_line(&mut out, depth),
            ':' => out.push(' '),
            _ => {}
        }
        EvaluationLimit::Value.unless(out.len() <= MAX_VALUE)?;
    }
    Ok(out)
}

struct Go(Html);

impl Formatter for Go {
    fn write_f64<W: Write + ?Sized>(&mut self, out: &mut W, number: f64) -> io::Result<()> {
        out.write_all(float::in_json(number).as_bytes())
    }

    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        let mut done = 0;
        for (at, c) in text.char_indices() {
            if matches!(c, '\u{2028}' | '\u{2029}')
                || (self.0 == Html::Escaped && matches!(c, '<' | '>' | '&'))
            {
                write!(out, "{}\\u{:04x}", &text[done..at], u32::from(c))?;
                done = at + c.len_utf8();
            }
        }
        out.write_all(&text.as_bytes()[done..])
    }
}
