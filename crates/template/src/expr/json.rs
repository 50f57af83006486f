//! Values to and from JSON.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, Serialize, Serializer};

use super::value::{MAP, SLOT, Value};
use crate::error::{Evaluated, RawError, fail};
use crate::go::json::{self, Html};
use crate::go::layout;
use crate::limits::{EvaluationLimit, MAX_DEPTH, MAX_VALUE};

impl Value {
    /// Reads JSON as Go does into `any`: every number is a float.
    pub fn from_json(text: &str) -> Evaluated<Self> {
        let mut input = serde_json::Deserializer::from_str(text);
        read(&mut input, Numbers::Floats).and_then(|value| input.end().map(|()| value).or_else(not_json))
    }

    pub fn from_serde(value: &serde_json::Value) -> Evaluated<Self> {
        read(value, Numbers::AsGiven)
    }

    pub fn to_json(&self) -> Evaluated<String> {
        self.to_json_with(Html::Escaped)
    }

    pub fn to_json_with(&self, html: Html) -> Evaluated<String> {
        json::write(self, html).or_else(|error| fail(error.to_string()))
    }

    pub fn to_serde(&self) -> Evaluated<serde_json::Value> {
        serde_json::to_value(self).or_else(|error| fail(error.to_string()))
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nil => out.serialize_unit(),
            Self::Bool(flag) => out.serialize_bool(*flag),
            Self::Int(number) | Self::Duration(number) => out.serialize_i64(*number),
            Self::Named(number, _) => out.serialize_i8(*number),
            Self::Float(number) if number.is_finite() => out.serialize_f64(*number),
            Self::Float(_) => Err(ser::Error::custom(format!("{self} is not a number that JSON can hold"))),
            Self::Text(text) => out.serialize_str(text),
            Self::List(items) if items.is_nil => out.serialize_unit(),
            Self::List(items) => out.collect_seq(items.iter()),
            Self::Map(fields) => out.collect_map(fields.iter().map(|(key, value)| (&**key, value))),
            Self::Time(time) => out.serialize_str(&layout::format(layout::RFC3339_NANO, time)),
            Self::Zone(_) => out.collect_str(self),
        }
    }
}

fn not_json<T>(error: serde_json::Error) -> Evaluated<T> {
    fail(format!("not JSON: {error}"))
}

fn read<'de>(
    input: impl de::Deserializer<'de, Error = serde_json::Error>,
    numbers: Numbers,
) -> Evaluated<Value> {
    let (size, exceeded) = (Cell::new(0), Cell::new(None));
    let reader = Reader { numbers, depth: 0, size: &size, exceeded: &exceeded };
    reader.deserialize(input).or_else(|error| exceeded.take().map_or_else(|| not_json(error), Err))
}

#[derive(Clone, Copy, PartialEq)]
enum Numbers {
    Floats,
    AsGiven,
}

/// Builds a value, and gives up at a limit before the rest of the input is in memory.
#[derive(Clone, Copy)]
struct Reader<'a> {
    numbers: Numbers,
    depth: usize,
    size: &'a Cell<usize>,
    /// Keeps the limit that was exceeded, since serde's errors are only text.
    exceeded: &'a Cell<Option<RawError>>,
}

impl Reader<'_> {
    fn pass<T, E: de::Error>(self, outcome: Evaluated<T>) -> Result<T, E> {
        outcome.map_err(|error| {
            self.exceeded.set(Some(error));
            E::custom("past a limit")
        })
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        self.size.update(|size| size + SLOT);
        self.pass::<_, D::Error>(EvaluationLimit::Value.unless(self.size.get() <= MAX_VALUE))?;
        self.pass::<_, D::Error>(EvaluationLimit::Depth.unless(self.depth <= MAX_DEPTH))?;
        input.deserialize_any(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Nil)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(if self.numbers == Numbers::Floats { (number as f64).into() } else { number.into() })
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Value, E> {
        i64::try_from(number).map_or(Ok((number as f64).into()), |number| self.visit_i64(number))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = input.next_element_seed(self)? {
            items.push(item);
        }
        self.pass(Value::list(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        self.size.update(|size| size + MAP - SLOT);
        let mut fields = Vec::new();
        while let Some((key, value)) = input.next_entry_seed(self, self)? {
            fields.push((key.to_text(), value));
        }
        self.pass(Value::map(fields))
    }
}
