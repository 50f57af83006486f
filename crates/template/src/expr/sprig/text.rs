//! sprig's string functions. Lengths and positions are in bytes, as in Go.

use std::fmt::Write;

use crate::error::{Evaluated, fail};
use crate::expr::builtin::text::{repeat, replace, split, trim, trim_prefix, trim_suffix};
use crate::expr::function::{Arguments, Function, MANY, function};
use crate::expr::value::Value;

pub const FUNCTIONS: &[Function] = &[
    function("trim", 1..=1, |a| Ok(a.text(0)?.trim().into())),
    function("trimAll trimall", 2..=2, |a| Ok(trim(a.text(1)?, a.text(0)?))),
    function("trimPrefix", 2..=2, |a| Ok(trim_prefix(a.text(1)?, a.text(0)?))),
    function("trimSuffix", 2..=2, |a| Ok(trim_suffix(a.text(1)?, a.text(0)?))),
    function("nospace", 1..=1, |a| Value::joined(a.text(0)?.split_whitespace(), "")),
    function("contains", 2..=2, |a| Ok(a.text(1)?.contains(a.text(0)?).into())),
    function("hasPrefix", 2..=2, |a| Ok(a.text(1)?.starts_with(a.text(0)?).into())),
    function("hasSuffix", 2..=2, |a| Ok(a.text(1)?.ends_with(a.text(0)?).into())),
    function("replace", 3..=3, |a| replace(a.text(2)?, a.text(0)?, a.text(1)?, MANY)),
    function("repeat", 2..=2, |a| Ok(repeat(a.text(1)?, a.count(0)?)?.into())),
    function("substr", 3..=3, substring),
    function("trunc", 2..=2, truncate),
    function("abbrev", 2..=2, |a| Ok(abbreviate(a.text(1)?.as_bytes(), 0, a.int(0)?))),
    function("abbrevboth", 3..=3, |a| Ok(abbreviate(a.text(2)?.as_bytes(), a.int(0)?, a.int(1)?))),
    function("initials", 1..=1, |a| {
        Ok(String::from_iter(a.text(0)?.split_whitespace().filter_map(|word| word.chars().next())).into())
    }),
    function("wrap", 2..=2, |a| Value::joined(wrap(a.text(1)?, a.int(0)?, false), "\n")),
    function("wrapWith", 3..=3, |a| {
        Value::joined(
            wrap(a.text(2)?, a.int(0)?, true),
            if a.text(1)?.is_empty() { "\n" } else { a.text(1)? },
        )
    }),
    function("indent", 2..=2, |a| indent(a, "")),
    function("nindent", 2..=2, |a| indent(a, "\n")),
    function("quote", 0..=MANY, |a| Value::joined(texts(a.values).map(|text| quote(&text)), " ")),
    function("squote", 0..=MANY, |a| Value::joined(texts(a.values).map(|text| format!("'{text}'")), " ")),
    function("cat", 0..=MANY, |a| Value::joined(texts(a.values), " ")),
    function("plural", 3..=3, |a| Ok(a.text(usize::from(a.int(2)? != 1))?.into())),
    function("toString", 1..=1, |a| Ok(a.any(0).to_text().into())),
    function("toStrings", 1..=1, |a| Value::list(texts(items(a.any(0))))),
    function("join", 2..=2, |a| Value::joined(texts(items(a.any(1))), a.text(0)?)),
    function("sortAlpha", 1..=1, |a| {
        let mut texts = Vec::from_iter(texts(items(a.any(0))));
        a.resources.meter.step(texts.len() * 8)?;
        texts.sort();
        Value::list(texts)
    }),
    function("splitList", 2..=2, |a| Value::list(split(a.text(1)?, a.text(0)?, MANY, false))),
    function("split", 2..=2, |a| numbered(split(a.text(1)?, a.text(0)?, MANY, false))),
    function("splitn", 3..=3, |a| numbered(split(a.text(2)?, a.text(0)?, a.most(1)?, false))),
];

/// How each value prints, leaving out nil.
fn texts(values: &[Value]) -> impl Iterator<Item = std::rc::Rc<str>> {
    values.iter().filter(|value| !value.is_nil()).map(Value::to_text)
}

/// An array's items; any other value stands alone.
fn items(value: &Value) -> &[Value] {
    if let Value::List(items) = value { items } else { std::slice::from_ref(value) }
}

fn numbered<'a>(parts: impl Iterator<Item = &'a str>) -> Evaluated<Value> {
    Value::map(parts.enumerate().map(|(index, part)| (format!("_{index}"), part)))
}

fn substring(arguments: &mut Arguments) -> Evaluated<Value> {
    let bytes = arguments.text(2)?.as_bytes();
    let (start, end) = (arguments.int(0)?.max(0) as usize, arguments.most(1)?.min(bytes.len()));
    match bytes.get(start..end) {
        Some(part) => Ok(Value::from_bytes(part)),
        None => fail(format!("the start, {start}, is past the end, {end}")),
    }
}

/// A negative length keeps the end.
fn truncate(arguments: &mut Arguments) -> Evaluated<Value> {
    let (length, bytes) = (arguments.int(0)?, arguments.text(1)?.as_bytes());
    let kept = bytes.len().min(length.unsigned_abs() as usize);
    Ok(Value::from_bytes(if length < 0 { &bytes[bytes.len() - kept..] } else { &bytes[..kept] }))
}

/// At most `width` bytes, dots included, that show the text at `offset`.
fn abbreviate(bytes: &[u8], offset: i64, width: i64) -> Value {
    if width < if offset > 0 { 7 } else { 4 } || bytes.len() as i64 <= width {
        return Value::from_bytes(bytes);
    }
    let room = width as usize - 3;
    let offset = (offset.max(0) as usize).min(bytes.len() - room);
    Value::from_bytes(&match &bytes[offset..] {
        _ if offset <= 4 => [&bytes[..room], b"..."].concat(),
        tail if tail.len() > room => [b"...", &tail[..room - 3], b"..."].concat(),
        tail => [b"...", tail].concat(),
    })
}

/// Lines of at most `width` bytes, broken at spaces, and inside longer words if `cut_words`.
fn wrap(text: &str, width: i64, cut_words: bool) -> impl Iterator<Item = &str> {
    let width = width.max(1) as usize;
    let mut left = Some(text);
    std::iter::from_fn(move || {
        let mut rest = left.take()?;
        while rest.len() > width && rest.starts_with(' ') {
            rest = &rest[1..];
        }
        if rest.len() <= width {
            return Some(rest);
        }
        let (line, after) = match rest.as_bytes()[..=width].iter().rposition(|byte| *byte == b' ') {
            Some(space) => (&rest[..space], &rest[space + 1..]),
            None if cut_words => rest.split_at(rest.ceil_char_boundary(width)),
            None => match rest.split_once(' ') {
                Some(parts) => parts,
                None => return Some(rest),
            },
        };
        left = Some(after);
        Some(line)
    })
}

fn indent(arguments: &Arguments, lead: &str) -> Evaluated<Value> {
    let padding = repeat(" ", arguments.count(0)?)?;
    let lines = arguments
        .text(1)?
        .split_inclusive('\n')
        .flat_map(|line| [line, if line.ends_with('\n') { &padding } else { "" }]);
    Value::joined([lead, &padding].into_iter().chain(lines), "")
}

/// Go's `%q`.
fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        let _ = match c {
            '"' | '\\' => write!(quoted, "\\{c}"),
            '\x07'..='\r' => write!(quoted, "\\{}", char::from(b"abtnvfr"[c as usize - 7])),
            _ if c.is_ascii_control() => write!(quoted, "\\x{:02x}", u32::from(c)),
            _ if c.is_control() || (c.is_whitespace() && c != ' ') => {
                write!(quoted, "\\u{:04x}", u32::from(c))
            }
            _ => quoted.write_char(c),
        };
    }
    quoted + "\""
}
