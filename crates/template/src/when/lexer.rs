//! Cuts a `when` into values and symbols.

use jiff::tz::TimeZone;

use super::Value;
use crate::error::{Evaluated, excerpt, syntax_error};
use crate::go::layout;

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Value(Value),
    Symbol(&'static str),
    End,
}

pub const HINT: &str = "put quotes around text that is more than letters, digits and `_`";

/// Longer symbols stand before their prefixes.
const SYMBOLS: [&str; 29] = [
    "==", "!=", ">=", "<=", "=~", "!~", "&&", "||", "**", "<<", ">>", "??", ">", "<", "+", "-", "*", "/",
    "%", "&", "|", "^", "!", "~", "?", ":", ",", "(", ")",
];

/// Quoted text in one of these forms is a number: its Unix time.
const DATES: [&str; 12] = [
    layout::RFC3339,
    "2006-01-02",
    "2006-01-02 15:04",
    "2006-01-02 15:04:05",
    "2006-01-02 15:04:05-07:00",
    "2006-01-02T15Z0700",
    "2006-01-02T15:04Z0700",
    "2006-01-02T15:04:05Z0700",
    "Mon Jan _2 15:04:05 2006",
    "Mon Jan _2 15:04:05 MST 2006",
    "Mon Jan 02 15:04:05 -0700 2006",
    "3:04PM",
];

pub struct Lexer<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    /// The next token, and where it starts.
    pub fn next(&mut self) -> Evaluated<(usize, Token)> {
        self.rest = self.rest.trim_start();
        let offset = self.text.len() - self.rest.len();
        let token = match self.rest.chars().next() {
            None => Token::End,
            Some('0'..='9' | '.') => Token::Value(Value::Number(self.number(offset)?)),
            // Either kind of quote closes either kind, as in govaluate.
            Some('\'' | '"') => Token::Value(text_or_date(self.enclosed(offset, &['\'', '"'])?)),
            Some('[') => Token::Value(Value::Text(self.enclosed(offset, &[']'])?)),
            Some(letter) if letter.is_alphabetic() => {
                let word = self.take(|c| c.is_alphanumeric() || c == '_' || c == '.');
                match word.as_str() {
                    "true" | "false" => Token::Value(Value::Bool(word == "true")),
                    "in" | "IN" => Token::Symbol("in"),
                    _ if word.contains('.') => {
                        return syntax_error(offset, format!("`{}` has a dot; {HINT}", excerpt(&word)));
                    }
                    _ => Token::Value(Value::Text(word)),
                }
            }
            Some(other) => {
                let Some(symbol) = SYMBOLS.into_iter().find(|symbol| self.rest.starts_with(symbol)) else {
                    return syntax_error(offset, format!("unexpected {other:?}; {HINT}"));
                };
                self.rest = &self.rest[symbol.len()..];
                Token::Symbol(symbol)
            }
        };
        Ok((offset, token))
    }

    fn number(&mut self, offset: usize) -> Evaluated<f64> {
        let number = if let Some(digits) = self.rest.strip_prefix("0x") {
            self.rest = digits;
            u64::from_str_radix(&self.take(|c| c.is_ascii_hexdigit()), 16).ok().map(|whole| whole as f64)
        } else {
            self.take(|c| c.is_ascii_digit() || c == '.').parse().ok()
        };
        number.map_or_else(|| syntax_error(offset, format!("not a number; {HINT}")), Ok)
    }

    fn enclosed(&mut self, offset: usize, closers: &[char]) -> Evaluated<String> {
        self.rest = &self.rest[1..];
        let text = self.take(|c| !closers.contains(&c));
        let Some(rest) = self.rest.strip_prefix(closers) else {
            return syntax_error(offset, "this quote or bracket is never closed");
        };
        self.rest = rest;
        Ok(text)
    }

    /// Takes characters while they belong. A backslash makes the next one belong.
    fn take(&mut self, belongs: impl Fn(char) -> bool) -> String {
        let mut taken = String::new();
        let mut characters = self.rest.chars();
        loop {
            match characters.next() {
                Some('\\') => taken.extend(characters.next()),
                Some(c) if belongs(c) => taken.push(c),
                _ => return taken,
            }
            self.rest = characters.as_str();
        }
    }
}

fn text_or_date(text: String) -> Value {
    let could_be_date = text.len() >= "3:04PM".len() && text.contains(['-', ':']);
    let parse = || DATES.iter().find_map(|form| layout::parse(form, &text, &TimeZone::UTC));
    match could_be_date.then(parse).flatten() {
        Some(date) => Value::Number(date.timestamp().as_second() as f64),
        None => Value::Text(text),
    }
}
