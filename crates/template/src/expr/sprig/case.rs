//! sprig's functions that change the case of letters.

use crate::error::Evaluated;
use crate::expr::builtin::text::{lower, upper};
use crate::expr::function::{Arguments, Function, function};
use crate::expr::value::Value;

pub const FUNCTIONS: &[Function] = &[
    function("upper", 1..=1, |a| recase(a, |_, c| upper(c))),
    function("lower", 1..=1, |a| recase(a, |_, c| lower(c))),
    function("title", 1..=1, |a| {
        recase(a, |before, c| if before.is_alphanumeric() || before == '_' { c } else { upper(c) })
    }),
    function("untitle", 1..=1, |a| recase(a, |before, c| if before.is_whitespace() { lower(c) } else { c })),
    function("swapcase", 1..=1, |a| recase(a, |_, c| if c.is_uppercase() { lower(c) } else { upper(c) })),
    function("snakecase", 1..=1, |a| Ok(separate_words(a.text(0)?, '_').into())),
    function("kebabcase", 1..=1, |a| Ok(separate_words(a.text(0)?, '-').into())),
    function("camelcase", 1..=1, |a| Ok(join_words(a.text(0)?).into())),
];

/// Maps each character, given the one before it; a space stands before the first.
fn recase(arguments: &Arguments, change: fn(char, char) -> char) -> Evaluated<Value> {
    let text = arguments.text(0)?;
    let before = std::iter::once(' ').chain(text.chars());
    Ok(String::from_iter(before.zip(text.chars()).map(|(before, c)| change(before, c))).into())
}

fn is_connector(c: char) -> bool {
    c == '-' || c == '_' || c.is_whitespace()
}

/// `HTTPServer` is `http_server`. Digits start a word only if small letters follow: `http_2xx`, `s3_key`.
fn separate_words(text: &str, connector: char) -> String {
    let mut out = String::new();
    let (mut before, mut in_number) = (connector, false);
    for (at, c) in text.char_indices() {
        let after = &text[at + c.len_utf8()..];
        let starts_word = if c.is_uppercase() {
            before.is_lowercase()
                || before.is_numeric()
                || (before.is_uppercase() && after.starts_with(char::is_lowercase))
        } else {
            let small_letters_follow =
                || after.trim_start_matches(char::is_numeric).starts_with(char::is_lowercase);
            c.is_numeric() && before.is_alphabetic() && !in_number && small_letters_follow()
        };
        if starts_word {
            out.push(connector);
        }
        out.push(if is_connector(c) { connector } else { lower(c) });
        in_number = c.is_numeric() || (in_number && c.is_lowercase());
        before = c;
    }
    out
}

/// `http_server` is `HttpServer`. Connectors at either end stay, and one of each run between words goes.
fn join_words(text: &str) -> String {
    let mut out = String::new();
    let mut started = false;
    for piece in text.split_inclusive(is_connector) {
        let word = piece.trim_end_matches(is_connector);
        let mut letters = word.chars();
        if let Some(first) = letters.next() {
            if std::mem::replace(&mut started, true) {
                out.pop();
            }
            let shouted = !word.contains(char::is_lowercase);
            out.push(upper(first));
            out.extend(letters.map(|c| if shouted { lower(c) } else { c }));
        }
        out.push_str(&piece[word.len()..]);
    }
    out
}
