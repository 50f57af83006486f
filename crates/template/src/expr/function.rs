//! How functions are declared, found, paid for and given their arguments.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::LazyLock;

use jiff::ZonedDateTime;
use jiff::tz::TimeZone;

use super::predicate::{self, Predicate};
use super::syntax::FunctionRef;
use super::value::{Fields, SLOT, Value};
use super::{builtin, sprig};
use crate::Context;
use crate::error::{Evaluated, RawError, excerpt, fail, suggestion};
use crate::go::pattern::{Pattern, Patterns};
use crate::limits::{EvaluationLimit, MAX_VALUE, Meter};

/// The upper end of a variadic function's arity.
pub const MANY: usize = usize::MAX;

/// What a function can use besides its arguments.
pub struct Resources {
    pub meter: Meter,
    pub patterns: Patterns,
    pub random: fastrand::Rng,
    now: jiff::Timestamp,
}

impl Resources {
    pub fn new(context: Context) -> Self {
        let random = fastrand::Rng::with_seed(context.seed);
        Self { meter: Meter::default(), patterns: Patterns::default(), random, now: context.now }
    }

    /// In UTC, which is also what "Local" means here.
    pub fn now(&self) -> ZonedDateTime {
        self.now.to_zoned_datetime(TimeZone::UTC)
    }
}

type Body = fn(&mut Arguments) -> Evaluated<Value>;

pub struct Function {
    /// Its names, with spaces between them.
    names: &'static str,
    arity: RangeInclusive<usize>,
    body: Body,
    picks: bool,
}

/// Declares a function. A call pays for one pass over its arguments and its result. A body that does
/// more pays for the rest itself, and one whose result can dwarf its arguments checks the size first.
pub const fn function(names: &'static str, arity: RangeInclusive<usize>, body: Body) -> Function {
    Function { names, arity, body, picks: false }
}

/// Declares a function that only picks a part of an argument, and so does not pay for a whole collection.
pub const fn accessor(names: &'static str, arity: RangeInclusive<usize>, body: Body) -> Function {
    Function { names, arity, body, picks: true }
}

impl Function {
    pub fn call(&self, values: &[Value], resources: &mut Resources) -> Evaluated<Value> {
        for (index, value) in values.iter().enumerate() {
            let skipped = self.picks && index == 0 && matches!(value, Value::List(_) | Value::Map(_));
            resources.meter.scan(if skipped { SLOT } else { value.size() })?;
        }
        let result = (self.body)(&mut Arguments { values, resources });
        let result = result.map_err(|error| error.within(first_name(self.names)))?;
        EvaluationLimit::Value.unless(result.size() <= MAX_VALUE)?;
        resources.meter.allocate(if self.picks { SLOT } else { result.size() })?;
        Ok(result)
    }
}

fn first_name(names: &str) -> &str {
    names.split(' ').next().unwrap_or(names)
}

impl RawError {
    fn within(self, function: &str) -> Self {
        match self {
            Self::Evaluation(cause) => Self::Evaluation(format!("{function}(): {cause}")),
            other => other,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Namespace {
    Global,
    Sprig,
    Method,
}

type Index = BTreeMap<&'static str, FunctionRef>;

impl Namespace {
    fn index(self) -> &'static Index {
        static GLOBAL: LazyLock<Index> = LazyLock::new(|| index(builtin::TABLES, predicate::PREDICATES));
        static SPRIG: LazyLock<Index> = LazyLock::new(|| index(sprig::TABLES, &[]));
        static METHODS: LazyLock<Index> = LazyLock::new(|| index(builtin::METHODS, &[]));
        match self {
            Self::Global => &GLOBAL,
            Self::Sprig => &SPRIG,
            Self::Method => &METHODS,
        }
    }
}

fn index(tables: &[&'static [Function]], predicates: &'static [Predicate]) -> Index {
    let mut index = Index::new();
    for function in tables.iter().copied().flatten() {
        index.extend(function.names.split(' ').map(|name| (name, FunctionRef::Function(function))));
    }
    index.extend(predicates.iter().map(|predicate| (predicate.name, FunctionRef::Predicate(predicate))));
    index
}

/// The function of that name, or what to tell the user.
pub fn find(namespace: Namespace, name: &str) -> Result<FunctionRef, String> {
    if let Some(callee) = namespace.index().get(name) {
        return Ok(*callee);
    }
    let hint = match namespace {
        Namespace::Sprig if let Some(reason) = sprig::refusal(name) => {
            return Err(format!("`sprig.{name}` is not supported: {reason}"));
        }
        Namespace::Global if Namespace::Sprig.index().contains_key(name) => {
            format!("; did you mean `sprig.{name}`?")
        }
        _ => suggestion(name, namespace.index().keys().copied()),
    };
    let name = excerpt(name);
    Err(match namespace {
        Namespace::Global => format!("unknown function `{name}`{hint}"),
        Namespace::Sprig => format!("unknown function `sprig.{name}`{hint}"),
        Namespace::Method => format!("unknown method `{name}`{hint}"),
    })
}

impl FunctionRef {
    /// `count` includes a method's receiver.
    pub fn check_arity(self, namespace: Namespace, count: usize) -> Result<(), String> {
        let (name, arity) = match self {
            Self::Function(function) => (first_name(function.names), &function.arity),
            Self::Predicate(predicate) => (predicate.name, &predicate.arity),
        };
        if arity.contains(&count) {
            return Ok(());
        }
        let receiver = usize::from(namespace == Namespace::Method);
        let least = arity.start() - receiver;
        let wanted = match *arity.end() {
            MANY => format!("{least} or more arguments"),
            most if most > *arity.start() => format!("{least} to {} arguments", most - receiver),
            _ if least == 1 => "1 argument".into(),
            _ => format!("{least} arguments"),
        };
        Err(format!("`{name}` takes {wanted}, not {}", count - receiver))
    }
}

/// The arguments of one call. Their number is already checked.
pub struct Arguments<'a, 'r> {
    pub values: &'a [Value],
    pub resources: &'r mut Resources,
}

impl<'a> Arguments<'a, '_> {
    pub fn any(&self, index: usize) -> &'a Value {
        self.values.get(index).unwrap_or(&Value::Nil)
    }

    pub fn has(&self, index: usize) -> bool {
        index < self.values.len()
    }

    pub fn wrong<T>(&self, index: usize, wanted: &str) -> Evaluated<T> {
        fail(format!("argument {} must be {wanted}, not {}", index + 1, self.any(index).described()))
    }

    pub fn text(&self, index: usize) -> Evaluated<&'a str> {
        if let Value::Text(text) = self.any(index) { Ok(text) } else { self.wrong(index, "a string") }
    }

    pub fn text_or(&self, index: usize, default: &'a str) -> Evaluated<&'a str> {
        if self.has(index) { self.text(index) } else { Ok(default) }
    }

    pub fn int(&self, index: usize) -> Evaluated<i64> {
        self.any(index).as_whole().map_or_else(|| self.wrong(index, "an int"), Ok)
    }

    pub fn count(&self, index: usize) -> Evaluated<usize> {
        usize::try_from(self.int(index)?).or_else(|_| self.wrong(index, "zero or more"))
    }

    /// A bound on a number of results: none, if it is negative or not given.
    pub fn most(&self, index: usize) -> Evaluated<usize> {
        Ok(if self.has(index) { usize::try_from(self.int(index)?).unwrap_or(MANY) } else { MANY })
    }

    pub fn float(&self, index: usize) -> Evaluated<f64> {
        self.any(index).as_float().map_or_else(|| self.wrong(index, "a number"), Ok)
    }

    pub fn list(&self, index: usize) -> Evaluated<&'a [Value]> {
        if let Value::List(items) = self.any(index) { Ok(items) } else { self.wrong(index, "an array") }
    }

    pub fn map(&self, index: usize) -> Evaluated<&'a Fields> {
        if let Value::Map(fields) = self.any(index) { Ok(fields) } else { self.wrong(index, "a map") }
    }

    pub fn time(&self, index: usize) -> Evaluated<&'a ZonedDateTime> {
        if let Value::Time(time) = self.any(index) { Ok(time) } else { self.wrong(index, "a date") }
    }

    pub fn duration(&self, index: usize) -> Evaluated<i64> {
        match *self.any(index) {
            Value::Duration(span) | Value::Int(span) => Ok(span),
            _ => self.wrong(index, "a duration"),
        }
    }

    pub fn pattern(&mut self, index: usize) -> Evaluated<Rc<Pattern>> {
        let source = self.text(index)?;
        self.resources.patterns.compile(source, &mut self.resources.meter)
    }

    /// The arguments from `first` on, each read by `read`.
    pub fn each<T>(&self, first: usize, read: fn(&Self, usize) -> Evaluated<T>) -> Evaluated<Vec<T>> {
        (first..self.values.len()).map(|index| read(self, index)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_function_is_in_the_manual_and_has_an_example() {
        let manual = include_str!("../../../../docs/expressions.md");
        let examples = include_str!("../../tests/template/expr.txt");
        for (namespace, prefix) in
            [(Namespace::Global, ""), (Namespace::Sprig, "sprig."), (Namespace::Method, ".")]
        {
            for callee in namespace.index().values() {
                let name = match callee {
                    FunctionRef::Function(function) => first_name(function.names),
                    FunctionRef::Predicate(predicate) => predicate.name,
                };
                assert!(manual.contains(&format!("`{name}`")), "{prefix}{name} is not in the manual");
                assert!(examples.contains(&format!("{prefix}{name}(")), "{prefix}{name} has no example");
            }
        }
    }
}
