//! Walks a parsed expression, paying for each node.

use super::function::Resources;
use super::operator::{self, Operator};
use super::parser;
use super::predicate::ClosureArguments;
use super::scope::{self, Found, NestedVariables};
use super::syntax::{Call, Expr, FunctionRef, Link, LinkKind, Operation, Pointer, Reference, Statement};
use super::value::Value;
use crate::Context;
use crate::error::{Evaluated, RawError, excerpt, fail};

/// Evaluates any number of expressions with one allowance of steps and one stream of random numbers.
pub struct Evaluator<'a> {
    context: Context<'a>,
    resources: Resources,
}

impl<'a> Evaluator<'a> {
    pub fn new(context: Context<'a>) -> Self {
        Self { context, resources: Resources::new(context) }
    }

    pub(super) fn run(&mut self, expression: &str) -> Evaluated<Value> {
        self.walk(expression).map(|(value, _)| value)
    }

    /// As [`Self::run`], but a nil result is an error that names the variable it may have come from.
    pub(super) fn run_to_value(&mut self, expression: &str) -> Evaluated<Value> {
        match self.walk(expression)? {
            (Value::Nil, missing) => {
                Err(missing.unwrap_or_else(|| RawError::Absent(format!("= {expression}"))))
            }
            (value, _) => Ok(value),
        }
    }

    fn walk(&mut self, expression: &str) -> Evaluated<(Value, Option<RawError>)> {
        self.resources.meter.release();
        self.resources.meter.step(expression.len())?;
        let program = parser::parse(expression)?;
        let mut walk = Walk {
            resources: &mut self.resources,
            references: &program.references,
            scope: NestedVariables::new(self.context.variables),
            locals: Vec::new(),
            frames: Vec::new(),
            missing: None,
        };
        match (walk.node(&program.root), walk.missing) {
            (Err(RawError::Evaluation(cause)), Some(RawError::Unresolved(name) | RawError::Absent(name))) => {
                fail(format!("{cause} ({} has no value)", excerpt(&name)))
            }
            (result, missing) => Ok((result?, missing)),
        }
    }
}

impl Drop for Evaluator<'_> {
    fn drop(&mut self) {
        self.context.variables.spend(self.resources.meter.spent());
    }
}

pub struct Walk<'a> {
    pub resources: &'a mut Resources,
    references: &'a [Reference],
    scope: NestedVariables<'a>,
    locals: Vec<Value>,
    frames: Vec<ClosureArguments>,
    /// The last variable that read as nil with no `??` or `?.` to expect it.
    missing: Option<RawError>,
}

impl Walk<'_> {
    /// Each arm is a call, which keeps this frame of the recursion small.
    pub fn node(&mut self, node: &Expr) -> Evaluated<Value> {
        self.resources.meter.step(1)?;
        match node {
            Expr::Literal(value) => Ok(value.clone()),
            Expr::List(items) => self.list(items),
            Expr::Map(entries) => self.map(entries),
            Expr::Variable(index, links) => self.variable(*index, links),
            Expr::Local(slot) => Ok(self.locals[*slot].clone()),
            Expr::Pointer(pointer) => self.pointer(*pointer),
            Expr::Access(base, links) => self.node(base).and_then(|base| self.follow(base, links)),
            Expr::Call(call) => self.call(call, None),
            Expr::Unary(unary, operand) => {
                self.node(operand).and_then(|value| operator::unary(*unary, &value))
            }
            Expr::Fold(first, steps) => self.fold(first, steps),
            Expr::Choice(branches, otherwise) => self.choice(branches, otherwise),
            Expr::Block(statements, result) => self.block(statements, result),
        }
    }

    pub fn closure(&mut self, body: &Expr, frame: ClosureArguments) -> Evaluated<Value> {
        self.frames.push(frame);
        let value = self.node(body);
        self.frames.pop();
        value
    }

    /// Pays for a new value whose contents are already paid for.
    pub fn built(&mut self, value: Value) -> Evaluated<Value> {
        self.resources.meter.allocate(value.own_size()).map(|()| value)
    }

    fn list(&mut self, items: &[Expr]) -> Evaluated<Value> {
        let list = Value::try_list(items.iter().map(|item| self.node(item)))?;
        self.built(list)
    }

    fn map(&mut self, entries: &[(Expr, Expr)]) -> Evaluated<Value> {
        let mut fields = Vec::new();
        for (key, value) in entries {
            let key = self.node(key)?;
            self.resources.meter.allocate(key.size())?;
            fields.push((key.to_text(), self.node(value)?));
        }
        self.built(Value::map(fields)?)
    }

    fn pointer(&self, pointer: Pointer) -> Evaluated<Value> {
        let value = self.frames.last().and_then(|frame| match pointer {
            Pointer::Item => Some(frame.item.clone()),
            Pointer::Index => Some(frame.index.into()),
            Pointer::Accumulator => frame.accumulator.clone(),
        });
        value.map_or_else(|| fail("`#acc` only exists in reduce()"), Ok)
    }

    /// Computed keys join the path as written ones do, so the maps on the way are never built.
    fn variable(&mut self, index: usize, mut links: &[Link]) -> Evaluated<Value> {
        let Reference { path, optional, .. } = &self.references[index];
        let mut path = path.clone();
        while let [Link { kind: LinkKind::Key(key), optional: lenient }, rest @ ..] = links {
            let key = self.node(key)?;
            self.resources.meter.allocate(key.own_size())?;
            if !scope::extend(&mut path, &key) {
                let holder = self.read(path, *optional)?;
                if holder.is_nil() && *optional {
                    return Ok(Value::Nil);
                }
                return self.follow(operator::member(&holder, &key, *lenient)?, rest);
            }
            links = rest;
        }
        match self.read(path, *optional)? {
            Value::Nil if *optional => Ok(Value::Nil),
            value => self.follow(value, links),
        }
    }

    fn read(&mut self, path: String, optional: bool) -> Evaluated<Value> {
        match self.scope.find(&path, &mut self.resources.meter)? {
            Found::Value(value) if !value.is_nil() => return Ok(value),
            _ if optional => {}
            Found::Value(_) => self.missing = Some(RawError::Absent(path)),
            Found::NoKey => self.missing = Some(RawError::Unresolved(path)),
            Found::Nothing => return Err(RawError::Unresolved(path)),
        }
        Ok(Value::Nil)
    }

    fn follow(&mut self, mut value: Value, links: &[Link]) -> Evaluated<Value> {
        for link in links {
            if link.optional && value.is_nil() {
                break;
            }
            value = match &link.kind {
                LinkKind::Key(key) => self.member(&value, key, link.optional),
                LinkKind::Slice(start, end) => self.slice(&value, start.as_ref(), end.as_ref()),
                LinkKind::Method(call) => self.call(call, Some(value)),
            }?;
        }
        Ok(value)
    }

    fn member(&mut self, holder: &Value, key: &Expr, lenient: bool) -> Evaluated<Value> {
        let key = self.node(key)?;
        self.resources.meter.scan(key.size())?;
        operator::member(holder, &key, lenient)
    }

    fn slice(&mut self, whole: &Value, start: Option<&Expr>, end: Option<&Expr>) -> Evaluated<Value> {
        let start = start.map_or(Ok(Value::Int(0)), |node| self.node(node))?;
        let end = end.map_or(Ok(Value::Int(i64::MAX)), |node| self.node(node))?;
        self.built(operator::slice(whole, &start, &end)?)
    }

    fn call(&mut self, call: &Call, first: Option<Value>) -> Evaluated<Value> {
        match call.callee {
            FunctionRef::Function(function) => {
                let mut arguments = Vec::from_iter(first);
                for argument in &call.arguments {
                    arguments.push(self.node(argument)?);
                }
                function.call(&arguments, self.resources)
            }
            FunctionRef::Predicate(predicate) => match first {
                Some(items) => predicate.call(self, &items, &call.arguments),
                None => {
                    let items = self.node(&call.arguments[0])?;
                    predicate.call(self, &items, &call.arguments[1..])
                }
            },
        }
    }

    fn fold(&mut self, first: &Expr, steps: &[Operation]) -> Evaluated<Value> {
        let mut value = self.node(first)?;
        for step in steps {
            self.resources.meter.step(1)?;
            value = self.step(value, step)?;
        }
        Ok(value)
    }

    fn step(&mut self, left: Value, step: &Operation) -> Evaluated<Value> {
        match step {
            Operation::Binary { operator, negated, right } => {
                self.binary(*operator, &left, right).map(|value| match value {
                    Value::Bool(flag) => Value::Bool(flag != *negated),
                    other => other,
                })
            }
            Operation::Ordered(links) => self.ordered(left, links),
            Operation::And(right) if left.condition()? => self.holds(right).map(Value::Bool),
            Operation::Or(right) if !left.condition()? => self.holds(right).map(Value::Bool),
            Operation::Elvis(right) if !left.condition()? => self.node(right),
            Operation::Coalesce(right) if left == Value::Nil => self.node(right),
            Operation::And(_) | Operation::Or(_) | Operation::Elvis(_) | Operation::Coalesce(_) => Ok(left),
            Operation::Pipe(call) => self.call(call, Some(left)),
        }
    }

    fn binary(&mut self, operator: Operator, left: &Value, right: &Expr) -> Evaluated<Value> {
        // `n in 1..1000000000` needs no list.
        if let (Operator::In, Expr::Fold(low, steps)) = (operator, right)
            && let [Operation::Binary { operator: Operator::Range, right: high, .. }] = &steps[..]
        {
            let range = operator::range(&self.node(low)?, &self.node(high)?)?;
            return Ok(left.as_whole().is_some_and(|number| range.contains(&number)).into());
        }
        let right = self.node(right)?;
        operator.apply(left, &right, self.resources)
    }

    fn ordered(&mut self, mut left: Value, links: &[(Operator, Expr)]) -> Evaluated<Value> {
        for (operator, right) in links {
            let right = self.node(right)?;
            if !operator.apply(&left, &right, self.resources)?.condition()? {
                return Ok(false.into());
            }
            left = right;
        }
        Ok(true.into())
    }

    fn holds(&mut self, condition: &Expr) -> Evaluated<bool> {
        self.node(condition)?.condition()
    }

    fn choice(&mut self, branches: &[(Expr, Expr)], otherwise: &Expr) -> Evaluated<Value> {
        for (condition, branch) in branches {
            if self.holds(condition)? {
                return self.node(branch);
            }
        }
        self.node(otherwise)
    }

    fn block(&mut self, statements: &[Statement], result: &Expr) -> Evaluated<Value> {
        let outer = self.locals.len();
        for statement in statements {
            match statement {
                Statement::Let(node) => self.node(node).map(|value| self.locals.push(value))?,
                Statement::Discard(node) => _ = self.node(node)?,
            }
        }
        let value = self.node(result);
        self.locals.truncate(outer);
        value
    }
}
