//! Cuts an expression into tokens.

use super::value::Value;
use crate::error::{Evaluated, excerpt, syntax_error};

#[derive(Clone, PartialEq)]
pub enum Token<'a> {
    Literal(Value),
    /// A name or a keyword, which only its place tells apart; also `#`, `#index` and `#acc`.
    Word(&'a str),
    Symbol(&'static str),
    End,
}

/// Longer symbols stand before their prefixes.
const SYMBOLS: [&str; 32] = [
    "==", "!=", "<=", ">=", "&&", "||", "**", "??", "?.", "..", "<", ">", "+", "-", "*", "/", "%", "^", "!",
    "?", ":", ";", ",", ".", "|", "=", "(", ")", "[", "]", "{", "}",
];

/// Each token with its offset. The last is [`Token::End`].
pub fn tokens(text: &str) -> Evaluated<Vec<(usize, Token<'_>)>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let offset = text.len() - rest.len();
        let (token, length) = first_token(rest).or_else(|cause| syntax_error(offset, cause))?;
        tokens.extend(token.map(|token| (offset, token)));
        rest = rest[length..].trim_start();
    }
    tokens.push((text.trim_end().len(), Token::End));
    Ok(tokens)
}

/// The token at the start of `text`, or `None` for a comment, and its length.
fn first_token(text: &str) -> Result<(Option<Token<'_>>, usize), String> {
    let literal = |(value, length)| (Some(Token::Literal(value)), length);
    let in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    Ok(match text.as_bytes() {
        [b'/', b'/', ..] => (None, text.find('\n').unwrap_or(text.len())),
        [b'/', b'*', ..] => (None, text[2..].find("*/").ok_or("this comment is never closed")? + 4),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => literal(number(text)?),
        [b'?', b'.', b'0'..=b'9', ..] => (Some(Token::Symbol("?")), 1),
        [b'"' | b'\'' | b'`', ..] => literal(string(text)?),
        [b'b' | b'B', b'"' | b'\'', ..] => return Err("byte strings are not supported; use a string".into()),
        _ if let Some(after) = text.strip_prefix(|c| c == '#' || in_word(c)) => {
            let length = text.len() - after.trim_start_matches(in_word).len();
            (Some(Token::Word(&text[..length])), length)
        }
        _ => match SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol)) {
            Some(symbol) => (Some(Token::Symbol(symbol)), symbol.len()),
            None => return Err(format!("unexpected {:?}", text.chars().next().unwrap_or_default())),
        },
    })
}

fn number(text: &str) -> Result<(Value, usize), String> {
    let radix = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => 10,
    };
    let mut length = 0;
    loop {
        length += match text.as_bytes()[length..] {
            [b'.', b'.', ..] => break,
            [b'e' | b'E', b'+' | b'-', ..] if radix == 10 => 2,
            [byte, ..] if byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'.' => 1,
            _ => break,
        };
    }
    let digits = text[..length].replace('_', "");
    let value = match radix {
        10 if digits.contains(['.', 'e', 'E']) => digits.parse().ok().map(Value::Float),
        10 => digits.parse().ok().map(Value::Int),
        _ => i64::from_str_radix(&digits[2..], radix).ok().map(Value::Int),
    };
    Ok((value.ok_or_else(|| format!("`{}` is not a number", excerpt(&text[..length])))?, length))
}

fn string(text: &str) -> Result<(Value, usize), String> {
    let mut characters = text.chars();
    let quote = characters.next();
    let raw = quote == Some('`');
    let mut string = String::new();
    loop {
        match characters.next() {
            None => return Err("this string is never closed".into()),
            Some('`') if raw && characters.as_str().starts_with('`') => string.extend(characters.next()),
            closing if closing == quote => {
                return Ok((string.into(), text.len() - characters.as_str().len()));
            }
            Some('\\') if !raw => {
                let advice = "unknown escape in this string; double the backslash, or use `backticks`";
                let (c, length) = escape(characters.as_str()).ok_or(advice)?;
                string.push(c);
                characters = characters.as_str()[length..].chars();
            }
            Some(c) => string.push(c),
        }
    }
}

/// The character that the text after a backslash stands for, and that text's length.
fn escape(text: &str) -> Option<(char, usize)> {
    let code = |start, end, radix| char::from_u32(u32::from_str_radix(text.get(start..end)?, radix).ok()?);
    Some(match text.chars().next()? {
        'a' => ('\x07', 1),
        'b' => ('\x08', 1),
        'f' => ('\x0c', 1),
        'n' => ('\n', 1),
        'r' => ('\r', 1),
        't' => ('\t', 1),
        'v' => ('\x0b', 1),
        same @ ('\\' | '\'' | '"' | '`' | '?') => (same, 1),
        '0'..='3' => (code(0, 3, 8)?, 3),
        'x' => (code(1, 3, 16)?, 3),
        'u' if text.starts_with("u{") => {
            let end = text.find('}')?;
            (code(2, end, 16)?, end + 1)
        }
        'u' => (code(1, 5, 16)?, 5),
        'U' => (code(1, 9, 16)?, 9),
        _ => return None,
    })
}
