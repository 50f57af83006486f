//! Finds the `{{tags}}` in a text.

use std::ops::Range;

/// One tag. `range` includes its braces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag<'a> {
    pub range: Range<usize>,
    pub body: TagBody<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TagBody<'a> {
    /// `{{ name }}`, trimmed. It may be anything, such as a line of a Go template.
    Variable(&'a str),
    /// `{{= expression }}`, trimmed.
    Expression(&'a str),
}

pub(super) const ROOTS: [&str; 9] =
    ["workflow", "inputs", "outputs", "steps", "tasks", "item", "pod", "node", "cronworkflow"];

/// Whether `name` starts like one of Argo's variables, so that having no value is an error. A bare word never
/// counts, because scripts contain Jinja's `{{item}}`.
pub fn is_argo_variable(name: &str) -> bool {
    name.split_once('.').is_some_and(|(root, _)| ROOTS.contains(&root))
}

/// The tags of `text` in order, Argo's or not. Of `{{a.{{b}}}}` it gives the inner one.
pub fn tags(text: &str) -> impl Iterator<Item = Tag<'_>> {
    Scanner { text, at: 0, balance: true }
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
    /// Cleared once a search for balanced braces has run off the end, which keeps the scan linear.
    balance: bool,
}

impl<'a> Iterator for Scanner<'a> {
    type Item = Tag<'a>;

    fn next(&mut self) -> Option<Tag<'a>> {
        let mut open = self.at + self.text[self.at..].find("{{")?;
        let close = open + 2 + self.text[open + 2..].find("}}")?;
        let inside = &self.text[open + 2..close];
        if !inside.starts_with('=') {
            open += inside.rfind("{{").filter(|&at| at > 0).map_or(0, |at| at + 2);
        }
        let (rest, mut length) = (&self.text[open + 2..], close - open - 2);
        let body = if rest.starts_with('=') {
            let balanced = self.balance.then(|| balanced_close(rest)).flatten();
            self.balance = balanced.is_some();
            length = balanced.unwrap_or(length);
            TagBody::Expression(rest[1..length].trim())
        } else {
            TagBody::Variable(rest[..length].trim())
        };
        self.at = open + length + 4;
        Some(Tag { range: open..self.at, body })
    }
}

/// The first `}}` outside strings, comments and braces. Argo takes the very first, and so cannot read
/// `{{= {a: {b: 1}} }}`; wherever that leaves it a valid expression, the two are the same.
fn balanced_close(expression: &str) -> Option<usize> {
    let bytes = expression.as_bytes();
    let (mut at, mut depth) = (0, 0usize);
    loop {
        match *bytes.get(at..)? {
            [] => return None,
            [b'}', b'}', ..] if depth == 0 => return Some(at),
            [b'{', ..] => depth += 1,
            [b'}', ..] => depth = depth.saturating_sub(1),
            [b'/', b'*', ..] => at += 3 + expression[at + 2..].find("*/")?,
            [b'/', b'/', ..] => {
                while !matches!(bytes[at + 1..], [] | [b'\n', ..] | [b'}', b'}', ..]) {
                    at += 1;
                }
            }
            [quote @ (b'"' | b'\'' | b'`'), ..] => {
                at += 1;
                while *bytes.get(at)? != quote {
                    at += if bytes[at] == b'\\' && quote != b'`' { 2 } else { 1 };
                }
            }
            _ => {}
        }
        at += 1;
    }
}
