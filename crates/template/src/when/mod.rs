//! A step's `when`, in the language of govaluate with bare words as text.

mod lexer;

use std::cmp::Ordering;
use std::fmt;

use self::lexer::{HINT, Lexer, Token};
use super::error::{Error, Evaluated, excerpt, fail, syntax_error};
use super::go::float;
use super::go::pattern::Patterns;
use super::limits::{EvaluationLimit, MAX_DEPTH, MAX_SOURCE, Meter};

/// Whether a `when`, whose tags are already replaced, lets its step run. An empty one does.
pub fn when(text: &str) -> Result<bool, Error> {
    when_counted(text, &|_| {})
}

/// As [`when`], and tells `spend` the steps that it has taken.
pub fn when_counted(text: &str, spend: &dyn Fn(usize)) -> Result<bool, Error> {
    if text.trim().is_empty() {
        return Ok(true);
    }
    let mut meter = Meter::default();
    let decided = decide(text, &mut meter);
    spend(meter.spent());
    decided.map_err(|error| error.about(text))
}

fn decide(text: &str, meter: &mut Meter) -> Evaluated<bool> {
    EvaluationLimit::Source.unless(text.len() <= MAX_SOURCE)?;
    meter.scan(text.len())?;
    let mut lexer = Lexer::new(text);
    let (offset, token) = lexer.next()?;
    let mut parser = Parser { lexer, offset, token, meter, patterns: Patterns::default() };
    let result = parser.expression(0, 0)?;
    if parser.token != Token::End {
        return syntax_error(parser.offset, format!("expected an operator; {HINT}"));
    }
    match result? {
        Value::Bool(result) => Ok(result),
        other => fail(format!("the result is {}, not true or false", other.described())),
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Value {
    Nil,
    Bool(bool),
    Number(f64),
    Text(String),
    List(Vec<Value>),
}

impl Value {
    fn described(&self) -> String {
        match self {
            Self::Nil => "nothing".into(),
            Self::Bool(_) => self.to_string(),
            Self::Number(_) => format!("the number {self}"),
            Self::Text(text) => format!("the text '{}'", excerpt(text)),
            Self::List(_) => "a list".into(),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Nil => out.write_str("<nil>"),
            Self::Bool(flag) => flag.fmt(out),
            Self::Number(number) => out.write_str(&float::printed(*number)),
            Self::Text(text) => out.write_str(text),
            Self::List(items) => {
                write!(out, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(" "))
            }
        }
    }
}

/// Loosest first. All associate to the left.
const LEVELS: [&[&str]; 10] = [
    &[","],
    &["?", ":", "??"],
    &["||"],
    &["&&"],
    &["==", "!=", ">", ">=", "<", "<=", "=~", "!~", "in"],
    &["&", "|", "^"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
    &["**"],
];

/// A value, or why there is none. Nothing has an effect, so both sides of `||` are computed as they are
/// read, and the failure of a side that does not count is dropped.
type Computed = Evaluated<Value>;

struct Parser<'a> {
    lexer: Lexer<'a>,
    offset: usize,
    token: Token,
    meter: &'a mut Meter,
    patterns: Patterns,
}

impl Parser<'_> {
    fn advance(&mut self) -> Evaluated<Token> {
        self.meter.step(2)?;
        let (offset, token) = self.lexer.next()?;
        self.offset = offset;
        Ok(std::mem::replace(&mut self.token, token))
    }

    fn expression(&mut self, loosest: usize, depth: usize) -> Evaluated<Computed> {
        let mut left = self.operand(depth)?;
        while let Token::Symbol(symbol) = self.token
            && let Some(level) = LEVELS.iter().position(|level| level.contains(&symbol))
            && level >= loosest
        {
            self.advance()?;
            let right = self.expression(level + 1, depth + 1)?;
            left = left.and_then(|left| self.binary(symbol, left, right));
        }
        Ok(left)
    }

    fn operand(&mut self, depth: usize) -> Evaluated<Computed> {
        EvaluationLimit::Depth.unless(depth <= MAX_DEPTH)?;
        let offset = self.offset;
        match self.advance()? {
            Token::Value(value) => Ok(Ok(value)),
            Token::Symbol(symbol @ ("!" | "-" | "~")) => {
                Ok(self.operand(depth + 1)?.and_then(|value| prefix(symbol, value)))
            }
            Token::Symbol("(") => {
                let inner = self.expression(0, depth + 1)?;
                if self.token != Token::Symbol(")") {
                    return syntax_error(self.offset, format!("expected an operator or `)`; {HINT}"));
                }
                self.advance()?;
                Ok(inner)
            }
            Token::Symbol(_) | Token::End => {
                syntax_error(offset, "expected a value; put quotes around a tag that can be empty")
            }
        }
    }

    fn binary(&mut self, symbol: &str, left: Value, right: Computed) -> Computed {
        use Value::{Bool, List, Nil, Number, Text};
        match (symbol, &left) {
            ("&&", Bool(false)) | ("||", Bool(true)) => return Ok(left),
            ("?", Bool(false)) => return Ok(Nil),
            ("?", Bool(true)) | (":" | "??", Nil) => return right,
            (":" | "??", _) => return Ok(left),
            _ => {}
        }
        Ok(match (symbol, left, right?) {
            (",", List(mut items), item) => {
                items.push(item);
                List(items)
            }
            (",", first, second) => List(vec![first, second]),
            ("&&" | "||", Bool(_), Bool(right)) => Bool(right),
            ("==", left, right) => Bool(left == right),
            ("!=", left, right) => Bool(left != right),
            ("in", item, List(items)) => Bool(items.contains(&item)),
            ("in", _, other) => {
                return fail(format!("`in` needs a list of two or more, not {}", other.described()));
            }
            ("=~" | "!~", Text(text), Text(pattern)) => {
                let pattern = self.patterns.compile(&pattern, self.meter)?;
                Bool(pattern.is_match(&text, self.meter)? == (symbol == "=~"))
            }
            (">" | ">=" | "<" | "<=", Text(left), Text(right)) => ordered(symbol, Some(left.cmp(&right))),
            (">" | ">=" | "<" | "<=", Number(left), Number(right)) => {
                ordered(symbol, left.partial_cmp(&right))
            }
            ("+", Text(left), right) => Text(left + &right.to_string()),
            ("+", left, Text(right)) => Text(left.to_string() + &right),
            (_, Number(left), Number(right)) if let Some(number) = arithmetic(symbol, left, right) => {
                Number(number)
            }
            (_, left, right) => {
                let hint = if symbol == "-" || symbol == "/" { format!("; {HINT}") } else { String::new() };
                let (left, right) = (left.described(), right.described());
                return fail(format!("`{symbol}` cannot take {left} and {right}{hint}"));
            }
        })
    }
}

fn prefix(symbol: &str, value: Value) -> Computed {
    match (symbol, value) {
        ("!", Value::Bool(flag)) => Ok(Value::Bool(!flag)),
        ("-", Value::Number(number)) => Ok(Value::Number(-number)),
        ("~", Value::Number(number)) => Ok(Value::Number(!(number as i64) as f64)),
        (_, other) => fail(format!("`{symbol}` cannot take {}", other.described())),
    }
}

fn ordered(symbol: &str, order: Option<Ordering>) -> Value {
    Value::Bool(match order {
        Some(Ordering::Less) => symbol.starts_with('<'),
        Some(Ordering::Equal) => symbol.ends_with('='),
        Some(Ordering::Greater) => symbol.starts_with('>'),
        None => false,
    })
}

fn arithmetic(symbol: &str, left: f64, right: f64) -> Option<f64> {
    Some(match symbol {
        "+" => left + right,
        "-" => left - right,
        "*" => left * right,
        "/" => left / right,
        "%" => left % right,
        "**" => left.powf(right),
        "&" => (left as i64 & right as i64) as f64,
        "|" => (left as i64 | right as i64) as f64,
        "^" => (left as i64 ^ right as i64) as f64,
        "<<" => (left as u64).unbounded_shl(right as u32) as f64,
        ">>" => (left as u64).unbounded_shr(right as u32) as f64,
        _ => return None,
    })
}
