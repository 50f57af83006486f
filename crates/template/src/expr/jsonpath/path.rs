//! Reads a JSONPath into selectors.

use crate::error::{Evaluated, excerpt, fail};
use crate::expr::operator::Operator;
use crate::expr::value::Value;

/// Selectors, brackets and comparisons in one path. Both reading and running it recurse on these.
const MAX_PARTS: usize = 64;

pub enum Selector {
    /// A name or an index.
    Key(Value),
    Union(Vec<Value>),
    Range([Option<i64>; 3]),
    Wildcard,
    Descend,
    Filter(Test),
}

pub enum Test {
    Any(Vec<Test>),
    All(Vec<Test>),
    Not(Box<Test>),
    Compare(Operand, Operator, Operand),
    Exists(Operand),
}

pub enum Operand {
    Literal(Value),
    Root(Vec<Selector>),
    Current(Vec<Selector>),
}

pub fn parse(path: &str) -> Evaluated<Vec<Selector>> {
    let mut reader = Reader { rest: path.trim(), parts: 0 };
    let selectors = if reader.eat("$") || reader.eat("@") { reader.selectors() } else { None };
    match selectors {
        Some(selectors) if reader.rest.is_empty() => Ok(selectors),
        _ if reader.parts > MAX_PARTS => fail(format!("the path has more than {MAX_PARTS} parts")),
        _ => fail(format!("cannot read the path `{}` at `{}`", excerpt(path), excerpt(reader.rest))),
    }
}

struct Reader<'a> {
    rest: &'a str,
    parts: usize,
}

impl<'a> Reader<'a> {
    fn eat(&mut self, symbol: &str) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn count_part(&mut self) -> Option<()> {
        self.parts += 1;
        (self.parts <= MAX_PARTS).then_some(())
    }

    fn selectors(&mut self) -> Option<Vec<Selector>> {
        let mut selectors = Vec::new();
        while self.rest.starts_with(['.', '[']) {
            self.count_part()?;
            if self.eat("..") {
                selectors.push(Selector::Descend);
            } else {
                self.eat(".");
            }
            selectors.push(if self.eat("[") {
                let selector = self.bracketed()?;
                self.eat("]").then_some(selector)?
            } else {
                match self.take(|c| !c.is_whitespace() && !".[]()=!<>&|".contains(c)) {
                    "" => return None,
                    "*" => Selector::Wildcard,
                    name => Selector::Key(name.into()),
                }
            });
        }
        Some(selectors)
    }

    fn bracketed(&mut self) -> Option<Selector> {
        if self.eat("*") {
            return Some(Selector::Wildcard);
        }
        if self.eat("?") {
            return self.test().map(Selector::Filter);
        }
        if self.eat("(@.length") {
            let from_end = self.eat("-").then(|| self.literal()?.as_whole()).flatten()?;
            return self.eat(")").then_some(Selector::Key(from_end.saturating_neg().into()));
        }
        let first = self.literal();
        if self.eat(":") {
            let end = self.literal();
            let step = if self.eat(":") { self.literal() } else { None };
            return Some(Selector::Range([first, end, step].map(|bound| bound?.as_whole())));
        }
        let mut keys = vec![first?];
        while self.eat(",") {
            keys.push(self.literal()?);
        }
        Some(if keys.len() == 1 { Selector::Key(keys.pop()?) } else { Selector::Union(keys) })
    }

    fn literal(&mut self) -> Option<Value> {
        for quote in ["'", "\"", "/"] {
            if self.eat(quote) {
                let text = self.take(|c| !quote.contains(c));
                return self.eat(quote).then(|| text.into());
            }
        }
        self.rest = self.rest.trim_start();
        let before = self.rest;
        let value = match self.take(|c| c.is_ascii_alphanumeric() || "+-.".contains(c)) {
            "true" => Some(true.into()),
            "false" => Some(false.into()),
            "null" | "nil" => Some(Value::Nil),
            number => number.parse().ok().map(Value::Float),
        };
        value.or_else(|| {
            self.rest = before;
            None
        })
    }

    fn test(&mut self) -> Option<Test> {
        let mut alternatives = Vec::new();
        loop {
            let mut parts = vec![self.comparison()?];
            while self.eat("&&") {
                parts.push(self.comparison()?);
            }
            alternatives.push(Test::All(parts));
            if !self.eat("||") {
                return Some(Test::Any(alternatives));
            }
        }
    }

    fn comparison(&mut self) -> Option<Test> {
        self.count_part()?;
        if self.eat("!") {
            return Some(Test::Not(Box::new(self.comparison()?)));
        }
        if self.eat("(") {
            let inner = self.test()?;
            return self.eat(")").then_some(inner);
        }
        let left = self.operand()?;
        Some(match ["==", "!=", "<=", ">=", "<", ">", "=~"].into_iter().find(|symbol| self.eat(symbol)) {
            Some(symbol) => {
                Test::Compare(left, Operator::spelled(symbol).unwrap_or(Operator::Matches), self.operand()?)
            }
            None => Test::Exists(left),
        })
    }

    fn operand(&mut self) -> Option<Operand> {
        if self.eat("@") {
            self.selectors().map(Operand::Current)
        } else if self.eat("$") {
            self.selectors().map(Operand::Root)
        } else {
            self.literal().map(Operand::Literal)
        }
    }
}
