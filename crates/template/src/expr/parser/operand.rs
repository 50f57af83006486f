//! Parses what operators work on: literals, names, calls, and the links that follow them.

use super::{NOT, Parser, SIGN};
use crate::error::{Evaluated, syntax_error};
use crate::expr::function::{self, Namespace};
use crate::expr::lexer::Token;
use crate::expr::scope;
use crate::expr::syntax::{Call, Expr, FunctionRef, Link, LinkKind, Pointer, Reference, Unary};
use crate::expr::value::Value;

impl Parser<'_> {
    pub(super) fn operand(&mut self) -> Evaluated<Expr> {
        let base = match (self.spelling(0), self.spelling(1)) {
            ("!" | "not", _) => return self.unary(Unary::Not, NOT),
            ("-", _) => return self.unary(Unary::Minus, SIGN),
            ("+", _) => return self.unary(Unary::Plus, SIGN),
            ("if", _) => return self.choice(),
            ("(", _) => self.between("(", ")"),
            ("[", _) => self.separated("[", "]", |parser, _| parser.expression()).map(Expr::List),
            ("{", _) => self.separated("{", "}", |parser, _| parser.entry()).map(Expr::Map),
            (".", _) => self.pointer(Pointer::Item, 0),
            ("#", _) => self.pointer(Pointer::Item, 1),
            ("#index", _) => self.pointer(Pointer::Index, 1),
            ("#acc", _) => self.pointer(Pointer::Accumulator, 1),
            ("true", _) => Ok(self.literal(true.into())),
            ("false", _) => Ok(self.literal(false.into())),
            ("nil", _) => Ok(self.literal(Value::Nil)),
            _ if let Token::Literal(value) = self.peek(0) => Ok(self.literal(value.clone())),
            (_, "(") | ("sprig", ".") if matches!(self.peek(0), Token::Word(_)) => {
                self.call(0).map(Expr::Call)
            }
            _ => return self.name(),
        }?;
        self.access(base)
    }

    fn literal(&mut self, value: Value) -> Expr {
        self.at += 1;
        Expr::Literal(value)
    }

    fn unary(&mut self, unary: Unary, precedence: u16) -> Evaluated<Expr> {
        self.at += 1;
        Ok(Expr::Unary(unary, Box::new(self.operators(precedence)?)))
    }

    fn pointer(&mut self, pointer: Pointer, tokens: usize) -> Evaluated<Expr> {
        if self.closures == 0 {
            return syntax_error(
                self.offset(),
                format!("`{}` can only start a value in a closure", self.spelling(0)),
            );
        }
        self.at += tokens;
        Ok(Expr::Pointer(pointer))
    }

    fn choice(&mut self) -> Evaluated<Expr> {
        let mut branches = Vec::new();
        while self.eat("if") {
            branches.push((self.expression()?, self.between("{", "}")?));
            self.expect("else")?;
        }
        Ok(Expr::Choice(branches, Box::new(self.between("{", "}")?)))
    }

    fn between(&mut self, open: &str, close: &str) -> Evaluated<Expr> {
        self.expect(open)?;
        let node = self.block()?;
        self.expect(close).map(|()| node)
    }

    /// Items with commas between them, and perhaps one after. `item` is told how many came before.
    fn separated<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self, usize) -> Evaluated<T>,
    ) -> Evaluated<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self, items.len())?);
            if !self.eat(",") && self.spelling(0) != close {
                return self.expected(&format!("`,` or `{close}`"));
            }
        }
        Ok(items)
    }

    fn entry(&mut self) -> Evaluated<(Expr, Expr)> {
        let key = match self.peek(0) {
            Token::Literal(value) => self.literal(value.clone()),
            Token::Symbol("(") => self.between("(", ")")?,
            _ => Expr::Literal(self.word("a key")?.into()),
        };
        self.expect(":")?;
        Ok((key, self.expression()?))
    }

    /// A `let`'s name, or a variable with the part of its path that is written out.
    fn name(&mut self) -> Evaluated<Expr> {
        let root = self.word("a value")?;
        if let Some(slot) = self.locals.iter().rposition(|local| *local == root) {
            return self.access(Expr::Local(slot));
        }
        let index = self.references.len();
        let path = if root == "$env" { "" } else { root }.to_owned();
        self.references.push(Reference { path, optional: false });

        let mut links = self.links()?;
        let reference = &mut self.references[index];
        reference.optional = links.iter().any(|link| link.optional);
        let mut written = 0;
        while let Some(Link { kind: LinkKind::Key(Expr::Literal(key)), .. }) = links.get(written)
            && scope::extend(&mut reference.path, key)
        {
            written += 1;
        }
        links.drain(..written);
        Ok(Expr::Variable(index, links))
    }

    fn access(&mut self, base: Expr) -> Evaluated<Expr> {
        let links = self.links()?;
        Ok(if links.is_empty() { base } else { Expr::Access(Box::new(base), links) })
    }

    fn links(&mut self) -> Evaluated<Vec<Link>> {
        let mut links = Vec::new();
        loop {
            let optional = self.eat("?.");
            let kind = if self.eat("[") {
                self.subscript()?
            } else if !optional && !self.eat(".") {
                return Ok(links);
            } else if self.spelling(1) == "(" {
                LinkKind::Method(self.call_in(Namespace::Method, 1)?)
            } else {
                LinkKind::Key(Expr::Literal(self.word("a field's name")?.into()))
            };
            links.push(Link { optional, kind });
        }
    }

    /// What follows a `[`.
    fn subscript(&mut self) -> Evaluated<LinkKind> {
        let start = if self.spelling(0) == ":" { None } else { Some(self.expression()?) };
        let kind = match (start, self.eat(":")) {
            (Some(key), false) => LinkKind::Key(key),
            (start, _) if self.spelling(0) == "]" => LinkKind::Slice(start, None),
            (start, _) => LinkKind::Slice(start, Some(self.expression()?)),
        };
        self.expect("]").map(|()| kind)
    }

    /// `given` is how many arguments come from outside the brackets.
    pub(super) fn call(&mut self, given: usize) -> Evaluated<Call> {
        let namespace = if self.eat("sprig") {
            self.expect(".")?;
            Namespace::Sprig
        } else {
            Namespace::Global
        };
        self.call_in(namespace, given)
    }

    fn call_in(&mut self, namespace: Namespace, given: usize) -> Evaluated<Call> {
        let offset = self.offset();
        let name = self.word("a function's name")?;
        let callee = function::find(namespace, name).or_else(|cause| syntax_error(offset, cause))?;
        let arguments = self.separated("(", ")", |parser, before| match callee {
            FunctionRef::Predicate(_) if given + before == 1 => parser.closure(),
            FunctionRef::Predicate(_) | FunctionRef::Function(_) => parser.expression(),
        })?;
        callee
            .check_arity(namespace, given + arguments.len())
            .or_else(|cause| syntax_error(offset, cause))?;
        Ok(Call { callee, arguments })
    }

    fn closure(&mut self) -> Evaluated<Expr> {
        self.closures += 1;
        let is_map = self.spelling(2) == ":";
        let body =
            if self.spelling(0) == "{" && !is_map { self.between("{", "}") } else { self.expression() };
        self.closures -= 1;
        body
    }
}
