//! Parses statements, conditions and operators, with expr's precedences.

mod operand;

use super::lexer::{self, Token};
use super::operator::Operator;
use super::syntax::{Expr, Operation, Program, Reference, Statement};
use crate::error::{Evaluated, excerpt, syntax_error};
use crate::limits::{EvaluationLimit, MAX_DEPTH, MAX_SOURCE};

const COMPARISON: u16 = 20;
const NOT: u16 = 50;
const SIGN: u16 = 90;
/// Keeps the search for a name short.
const MAX_LOCALS: usize = 1000;

pub fn parse(text: &str) -> Evaluated<Program> {
    EvaluationLimit::Source.unless(text.len() <= MAX_SOURCE)?;
    let mut parser = Parser { tokens: lexer::tokens(text)?, ..Parser::default() };
    let root = parser.block()?;
    if *parser.peek(0) != Token::End {
        return parser.expected("an operator");
    }
    Ok(Program { root, references: parser.references })
}

#[derive(Default)]
struct Parser<'a> {
    tokens: Vec<(usize, Token<'a>)>,
    at: usize,
    depth: usize,
    /// How many closures enclose this place.
    closures: usize,
    locals: Vec<&'a str>,
    references: Vec<Reference>,
}

#[derive(Clone, Copy, PartialEq)]
enum Infix {
    Pipe,
    Or,
    And,
    Coalesce,
    Binary(Operator),
}

impl Infix {
    fn spelled(spelling: &str) -> Option<Self> {
        Some(match spelling {
            "|" => Self::Pipe,
            "||" | "or" => Self::Or,
            "&&" | "and" => Self::And,
            "??" => Self::Coalesce,
            _ => Self::Binary(Operator::spelled(spelling)?),
        })
    }

    fn precedence(self) -> u16 {
        match self {
            Self::Pipe => 0,
            Self::Or => 10,
            Self::And => 15,
            Self::Binary(Operator::Range) => 25,
            Self::Binary(Operator::Add | Operator::Subtract) => 30,
            Self::Binary(Operator::Multiply | Operator::Divide | Operator::Remainder) => 60,
            Self::Binary(Operator::Power) => 100,
            Self::Binary(_) => COMPARISON,
            Self::Coalesce => 500,
        }
    }
}

impl<'a> Parser<'a> {
    /// Expressions and `let`s, with `;` between them.
    fn block(&mut self) -> Evaluated<Expr> {
        let outer = self.locals.len();
        let mut statements = Vec::new();
        let result = loop {
            if self.eat("let") {
                let name = self.word("a name")?;
                self.expect("=")?;
                statements.push(Statement::Let(self.expression()?));
                self.expect(";")?;
                if self.locals.len() == MAX_LOCALS {
                    return syntax_error(self.offset(), format!("more than {MAX_LOCALS} names are in scope"));
                }
                self.locals.push(name);
                continue;
            }
            let node = self.expression()?;
            if !self.eat(";") || matches!(self.peek(0), Token::End | Token::Symbol(")" | "}")) {
                break node;
            }
            statements.push(Statement::Discard(node));
        };
        self.locals.truncate(outer);
        Ok(if statements.is_empty() { result } else { Expr::Block(statements, Box::new(result)) })
    }

    fn expression(&mut self) -> Evaluated<Expr> {
        if self.spelling(0) == "let" {
            return self.nested(Self::block);
        }
        let mut node = self.operators(0)?;
        let mut branches = Vec::new();
        while self.eat("?") {
            if self.eat(":") {
                node = Expr::Fold(Box::new(node), vec![Operation::Elvis(self.nested(Self::expression)?)]);
                break;
            }
            branches.push((node, self.nested(Self::expression)?));
            self.expect(":")?;
            node = self.operators(0)?;
        }
        Ok(if branches.is_empty() { node } else { Expr::Choice(branches, Box::new(node)) })
    }

    /// An operand, and the operators after it that bind at least as tightly as `loosest`.
    fn operators(&mut self, loosest: u16) -> Evaluated<Expr> {
        let mut unguarded = self.references.len();
        let first = self.nested(Self::operand)?;
        let mut steps = Vec::new();
        loop {
            let negated = self.spelling(0) == "not";
            let Some(infix) = Infix::spelled(self.spelling(negated.into())) else { break };
            if infix.precedence() < loosest {
                break;
            }
            if negated && !matches!(infix, Infix::Binary(operator) if operator.takes_not()) {
                return self.expected("an operator");
            }
            if infix == Infix::Coalesce {
                self.references[unguarded..].iter_mut().for_each(|reference| reference.optional = true);
                unguarded = self.references.len();
            } else if let Some(Operation::Coalesce(_)) = steps.last() {
                return syntax_error(self.offset(), "put brackets around `??` or around this operator");
            }
            self.at += 1 + usize::from(negated);
            self.step(infix, negated, &mut steps)?;
        }
        Ok(if steps.is_empty() { first } else { Expr::Fold(Box::new(first), steps) })
    }

    fn step(&mut self, infix: Infix, negated: bool, steps: &mut Vec<Operation>) -> Evaluated<()> {
        let tightest = infix.precedence() + u16::from(infix != Infix::Binary(Operator::Power));
        let mut right = || self.nested(|parser| parser.operators(tightest));
        let step = match infix {
            Infix::Or => Operation::Or(right()?),
            Infix::And => Operation::And(right()?),
            Infix::Coalesce => Operation::Coalesce(right()?),
            Infix::Binary(operator) if operator.orders() => {
                let link = (operator, right()?);
                if let Some(Operation::Ordered(links)) = steps.last_mut() {
                    links.push(link);
                    return Ok(());
                }
                Operation::Ordered(vec![link])
            }
            Infix::Binary(operator) => Operation::Binary { operator, negated, right: right()? },
            Infix::Pipe => Operation::Pipe(self.nested(|parser| parser.call(1))?),
        };
        steps.push(step);
        Ok(())
    }

    /// Every cycle of calls in the parser goes through here.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Evaluated<T>) -> Evaluated<T> {
        self.depth += 1;
        EvaluationLimit::Depth.unless(self.depth <= MAX_DEPTH)?;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn peek(&self, ahead: usize) -> &Token<'a> {
        self.tokens.get(self.at + ahead).map_or(&Token::End, |(_, token)| token)
    }

    /// How a word or a symbol is written. Other tokens give the empty string.
    fn spelling(&self, ahead: usize) -> &'a str {
        match self.peek(ahead) {
            Token::Word(spelling) => spelling,
            Token::Symbol(spelling) => spelling,
            Token::Literal(_) | Token::End => "",
        }
    }

    fn offset(&self) -> usize {
        self.tokens.get(self.at).or(self.tokens.last()).map_or(0, |(offset, _)| *offset)
    }

    fn eat(&mut self, spelling: &str) -> bool {
        let found = self.spelling(0) == spelling;
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, spelling: &str) -> Evaluated<()> {
        if self.eat(spelling) { Ok(()) } else { self.expected(&format!("`{spelling}`")) }
    }

    fn word(&mut self, what: &str) -> Evaluated<&'a str> {
        match *self.peek(0) {
            Token::Word(word) if !word.starts_with('#') => {
                self.at += 1;
                Ok(word)
            }
            _ => self.expected(what),
        }
    }

    fn expected<T>(&self, what: &str) -> Evaluated<T> {
        let found = match self.peek(0) {
            Token::End => "the end".into(),
            Token::Literal(value) => value.described(),
            Token::Word(_) | Token::Symbol(_) => format!("`{}`", excerpt(self.spelling(0))),
        };
        syntax_error(self.offset(), format!("expected {what}, found {found}"))
    }
}
