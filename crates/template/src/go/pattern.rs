//! Go's regular expressions on the `regex` crate, with compiling and matching paid for in steps.

use std::rc::Rc;

use regex::{Captures, Regex, RegexBuilder};

use super::search_cost::SearchCost;
use crate::error::{Evaluated, excerpt, fail};
use crate::limits::{EvaluationLimit, MAX_REGEX, Meter};

/// A search costs at worst the compiled size times the text's length. The crate does not tell that size,
/// so it is found by compiling under each of these bounds in turn.
const SIZES: [usize; 4] = [4 << 10, 32 << 10, 256 << 10, MAX_REGEX];
const MAX_PATTERN: usize = 64 << 10;
const MAX_UNIT_GROUPS: usize = 4096;
const KEPT: usize = 4;

/// The patterns compiled last, so that one inside a loop is paid for once.
#[derive(Default)]
pub struct Patterns(Vec<(String, Rc<Pattern>)>);

pub struct Pattern {
    regex: Regex,
    /// What a search costs, as a multiple of what the smallest pattern's does.
    weight: usize,
    cost: SearchCost,
}

impl Patterns {
    pub fn compile(&mut self, source: &str, meter: &mut Meter) -> Evaluated<Rc<Pattern>> {
        meter.scan(source.len())?;
        if let Some((_, pattern)) = self.0.iter().find(|(known, _)| known == source) {
            return Ok(pattern.clone());
        }
        let pattern = Rc::new(Pattern::new(source, meter)?);
        self.0.insert(0, (source.into(), pattern.clone()));
        self.0.truncate(KEPT);
        Ok(pattern)
    }
}

impl Pattern {
    fn new(source: &str, meter: &mut Meter) -> Evaluated<Self> {
        EvaluationLimit::Regex.unless(source.len() <= MAX_PATTERN)?;
        let translated = translate(source);
        let classes = class_steps(source);
        for size in SIZES {
            meter.step(size / 4 + translated.len() * 8 + classes)?;
            match RegexBuilder::new(&translated).size_limit(size).nest_limit(40).build() {
                Ok(regex) => {
                    // A search keeps every group's position for every state.
                    let (units, groups) = (size / SIZES[0], regex.captures_len());
                    EvaluationLimit::Regex.unless(units * groups <= MAX_UNIT_GROUPS)?;
                    let cost = SearchCost::new(&translated)?;
                    return Ok(Self { regex, weight: units * (1 + groups / 16), cost });
                }
                Err(regex::Error::CompiledTooBig(_)) => {}
                Err(error) => {
                    let error = error.to_string();
                    let cause = error.rsplit("error: ").next().unwrap_or_default();
                    return fail(format!("bad regular expression `{}`: {cause}", excerpt(source)));
                }
            }
        }
        Err(EvaluationLimit::Regex.into())
    }

    pub fn is_match(&self, text: &str, meter: &mut Meter) -> Evaluated<bool> {
        self.pay_for_search(text, meter)?;
        self.cost.pay(text, 0, meter)?;
        Ok(self.regex.is_match(text))
    }

    /// Hands `visit` each of the first `most` matches.
    pub fn each_match<'t>(
        &self,
        text: &'t str,
        most: usize,
        meter: &mut Meter,
        mut visit: impl FnMut(&Captures<'t>, &mut Meter) -> Evaluated<()>,
    ) -> Evaluated<()> {
        self.pay_for_search(text, meter)?;
        let (mut matches, mut from) = (self.regex.captures_iter(text), 0);
        for _ in 0..most {
            self.cost.pay(text, from, meter)?;
            let Some(found) = matches.next() else { break };
            let whole = found.get_match();
            // An empty match where the last one ended is passed over, and the search is made again.
            if whole.start() > from && from > 0 {
                self.cost.pay(text, text.ceil_char_boundary(from + 1), meter)?;
            }
            from = whole.end();
            // The match is read backwards to find its start, and by a slower engine to find its groups.
            let per_byte = if found.len() > 1 { self.weight } else { 1 };
            meter.step(2 * self.weight + whole.len() * per_byte)?;
            visit(&found, meter)?;
        }
        Ok(())
    }

    fn pay_for_search(&self, text: &str, meter: &mut Meter) -> Evaluated<()> {
        meter.step((1 + text.len() / 8) * self.weight)
    }
}

/// What classes cost before any size bound applies: a Unicode class is a large table, and ignoring case
/// visits each character of a class that reaches beyond ASCII.
fn class_steps(source: &str) -> usize {
    let count = |marks: &[&str]| marks.iter().map(|mark| source.matches(mark).count()).sum::<usize>();
    let tables = count(&[r"\p", r"\P"]);
    let ignores_case =
        |group: &str| group.chars().take_while(char::is_ascii_alphabetic).any(|flag| flag == 'i');
    if !source.split("(?").skip(1).any(ignores_case) {
        return tables * 500;
    }
    let wide = count(&[r"\x", r"\u", r"\U", r"\D", r"\S", r"\W", "[:^"])
        + source.matches(|c: char| !c.is_ascii()).count();
    (tables + wide.min(count(&["["]))) * 100_000
}

/// Rewrites what the two dialects read differently: in Go, `\d`, `\s`, `\w` and `\b` are ASCII, `\Q…\E`
/// quotes, a brace that is no count is a letter, and classes neither nest nor combine.
fn translate(source: &str) -> String {
    let mut out = String::with_capacity(source.len());
    let mut rest = source;
    let mut in_class = false;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '\\' => rest = translate_escape(rest, &mut out),
            '[' if !in_class => {
                in_class = true;
                out.push('[');
                for (opening, written) in [('^', "^"), (']', "\\]")] {
                    if let Some(after) = rest.strip_prefix(opening) {
                        out.push_str(written);
                        rest = after;
                    }
                }
            }
            '[' if let Some((name, after)) =
                span(rest, ":", |c| c.is_ascii_lowercase() || c == '^', ":]") =>
            {
                out.extend(["[:", name, ":]"]);
                rest = after;
            }
            ']' if in_class => {
                in_class = false;
                out.push(']');
            }
            '[' | '&' | '~' if in_class => out.extend(['\\', c]),
            '-' if in_class && out.ends_with('-') => out.push_str("\\-"),
            '{' if !in_class => {
                let count = span(rest, "", |c| c.is_ascii_digit() || c == ',', "}");
                let counts = count.is_some_and(|(count, _)| count.starts_with(|c: char| c.is_ascii_digit()));
                out.push_str(if counts { "{" } else { "\\{" });
            }
            _ => out.push(c),
        }
    }
    out
}

/// Writes the escape at the start of `rest`, whose backslash is already read, and returns what follows.
fn translate_escape<'a>(rest: &'a str, out: &mut String) -> &'a str {
    let mut characters = rest.chars();
    let letter = characters.next();
    let rest = characters.as_str();
    match letter {
        Some('d') => out.push_str("[0-9]"),
        Some('D') => out.push_str("[^0-9]"),
        Some('s') => out.push_str(r"[\t\n\f\r ]"),
        Some('S') => out.push_str(r"[^\t\n\f\r ]"),
        Some('w') => out.push_str("[0-9A-Za-z_]"),
        Some('W') => out.push_str("[^0-9A-Za-z_]"),
        Some('b') => out.push_str(r"(?-u:\b)"),
        Some('B') => out.push_str(r"(?-u:\B)"),
        Some(c @ ('<' | '>')) => out.push(c),
        Some('Q') => {
            let (quoted, after) = rest.split_once("\\E").unwrap_or((rest, ""));
            out.push_str(&regex::escape(quoted));
            return after;
        }
        Some(c @ ('p' | 'P' | 'x'))
            if let Some((name, after)) = span(rest, "{", |c| c.is_ascii_alphanumeric() || c == '_', "}") =>
        {
            out.extend(['\\', c]);
            out.extend(["{", name, "}"]);
            return after;
        }
        other => out.extend(['\\'].into_iter().chain(other)),
    }
    rest
}

/// If `text` starts with `open`, a run of `inside` and `close`: that run, and what follows.
fn span<'a>(text: &'a str, open: &str, inside: fn(char) -> bool, close: &str) -> Option<(&'a str, &'a str)> {
    let text = text.strip_prefix(open)?;
    let (run, after) = text.split_at(text.len() - text.trim_start_matches(inside).len());
    Some((run, after.strip_prefix(close)?))
}
