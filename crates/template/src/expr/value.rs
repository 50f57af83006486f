//! The values of expr. They are immutable and shared, and none can be built too large or too deep, so
//! any walk over one is bounded.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

use jiff::ZonedDateTime;
use jiff::tz::TimeZone;

use crate::error::{Evaluated, excerpt};
use crate::go::{duration, float, layout};
use crate::limits::{EvaluationLimit, MAX_DEPTH, MAX_VALUE};

/// The bytes counted for any value, apart from what it holds.
pub const SLOT: usize = 32;
/// The bytes counted for a map's first node.
pub const MAP: usize = 8 * SLOT;

pub type Fields = BTreeMap<Rc<str>, Value>;

#[derive(Clone)]
pub enum Value {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Rc<str>),
    List(Rc<Measured<Vec<Value>>>),
    Map(Rc<Measured<Fields>>),
    Time(Rc<ZonedDateTime>),
    /// In nanoseconds.
    Duration(i64),
    Zone(TimeZone),
    /// A month or a weekday: a number that prints as its name.
    Named(i8, &'static str),
}

/// A collection that knows its size and depth.
pub struct Measured<T> {
    contents: T,
    size: usize,
    depth: usize,
    /// Go's nil slice, which is an empty list that equals nil, and is `null` in JSON.
    pub is_nil: bool,
}

impl<T> Measured<T> {
    fn count(&mut self, value: &Value, key_size: usize) -> Evaluated<()> {
        self.size += value.size() + key_size;
        self.depth = self.depth.max(value.depth() + 1);
        EvaluationLimit::Value.unless(self.size <= MAX_VALUE)?;
        EvaluationLimit::Depth.unless(self.depth <= MAX_DEPTH)
    }
}

impl<T> Deref for Measured<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.contents
    }
}

impl Value {
    /// Stops drawing on `items` at the size limit, so they may be endless.
    pub fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Evaluated<Self> {
        Self::try_list(items.into_iter().map(|item| Ok(item.into())))
    }

    pub fn try_list(items: impl IntoIterator<Item = Evaluated<Value>>) -> Evaluated<Self> {
        let mut list = Measured { contents: Vec::new(), size: SLOT, depth: 1, is_nil: false };
        for item in items {
            let item = item?;
            list.count(&item, 0)?;
            list.contents.push(item);
        }
        Ok(Self::List(Rc::new(list)))
    }

    pub fn nil_list() -> Self {
        Self::List(Rc::new(Measured { contents: Vec::new(), size: SLOT, depth: 1, is_nil: true }))
    }

    /// Of two equal keys, the later wins.
    pub fn map(fields: impl IntoIterator<Item = (impl Into<Rc<str>>, impl Into<Value>)>) -> Evaluated<Self> {
        let mut map = Measured { contents: Fields::new(), size: MAP, depth: 1, is_nil: false };
        for (key, value) in fields {
            let (key, value) = (key.into(), value.into());
            map.count(&value, SLOT + key.len())?;
            map.contents.insert(key, value);
        }
        Ok(Self::Map(Rc::new(map)))
    }

    /// `parts` with `glue` between them, stopping at the size limit.
    pub fn joined(parts: impl IntoIterator<Item = impl AsRef<str>>, glue: &str) -> Evaluated<Self> {
        let mut text = String::new();
        for (index, part) in parts.into_iter().enumerate() {
            text.extend([if index == 0 { "" } else { glue }, part.as_ref()]);
            EvaluationLimit::Value.unless(text.len() <= MAX_VALUE)?;
        }
        Ok(text.into())
    }

    /// Go's strings are bytes. What is not UTF-8 becomes U+FFFD, as it does when Argo stores it.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        String::from_utf8_lossy(bytes).as_ref().into()
    }

    /// Roughly its bytes in memory if nothing were shared.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => SLOT + text.len(),
            Self::List(list) => list.size,
            Self::Map(map) => map.size,
            Self::Time(_) => 4 * SLOT,
            _ => SLOT,
        }
    }

    /// Its size without that of the values in it.
    pub fn own_size(&self) -> usize {
        match self {
            Self::List(list) => SLOT * (1 + list.len()),
            Self::Map(map) => MAP + 2 * SLOT * map.len(),
            _ => self.size(),
        }
    }

    fn depth(&self) -> usize {
        match self {
            Self::List(list) => list.depth,
            Self::Map(map) => map.depth,
            _ => 0,
        }
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    pub fn as_int(&self) -> Option<i64> {
        match *self {
            Self::Int(number) => Some(number),
            Self::Named(number, _) => Some(number.into()),
            _ => None,
        }
    }

    /// An integer, or a float with no fraction: all numbers from JSON are floats.
    pub fn as_whole(&self) -> Option<i64> {
        match *self {
            Self::Float(number) => (number.fract() == 0.0).then_some(number as i64),
            _ => self.as_int(),
        }
    }

    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::Float(number) => Some(number),
            _ => self.as_int().map(|number| number as f64),
        }
    }

    /// The text itself, or how anything else prints.
    pub fn to_text(&self) -> Rc<str> {
        match self {
            Self::Text(text) => text.clone(),
            other => other.to_string().into(),
        }
    }

    /// `None` if the two have no order.
    pub fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) | (Self::Duration(a), Self::Duration(b)) => Some(a.cmp(b)),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            (Self::Time(a), Self::Time(b)) => Some(a.timestamp().cmp(&b.timestamp())),
            _ => self.as_float()?.partial_cmp(&other.as_float()?),
        }
    }

    /// What `type()` returns.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Bool(_) => "bool",
            Self::Int(_) | Self::Named(..) => "int",
            Self::Float(_) => "float",
            Self::Text(_) => "string",
            Self::List(_) => "array",
            Self::Map(_) => "map",
            Self::Time(_) => "time.Time",
            Self::Duration(_) => "time.Duration",
            Self::Zone(_) => "time.Location",
        }
    }

    /// For messages.
    pub fn described(&self) -> String {
        match self {
            Self::Nil => "nil".into(),
            Self::Text(text) => format!("the string '{}'", excerpt(text)),
            Self::List(_) => "an array".into(),
            Self::Map(_) => "a map".into(),
            other => format!("the {} {other}", other.kind()),
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Nil, Self::Nil) => true,
            (Self::Nil, Self::List(list)) | (Self::List(list), Self::Nil) => list.is_nil,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::List(a), Self::List(b)) => a.contents == b.contents,
            (Self::Map(a), Self::Map(b)) => a.contents == b.contents,
            (Self::Zone(a), Self::Zone(b)) => a == b,
            _ => self.order(other) == Some(Ordering::Equal),
        }
    }
}

/// Go's `%v`.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let gap = |index| if index == 0 { "" } else { " " };
        match self {
            Self::Nil => out.write_str("<nil>"),
            Self::Bool(flag) => flag.fmt(out),
            Self::Int(number) => number.fmt(out),
            Self::Float(number) => out.write_str(&float::printed(*number)),
            Self::Text(text) => out.write_str(text),
            Self::List(items) => {
                out.write_str("[")?;
                items.iter().enumerate().try_for_each(|(index, item)| write!(out, "{}{item}", gap(index)))?;
                out.write_str("]")
            }
            Self::Map(fields) => {
                out.write_str("map[")?;
                for (index, (key, value)) in fields.iter().enumerate() {
                    write!(out, "{}{key}:{value}", gap(index))?;
                }
                out.write_str("]")
            }
            Self::Time(time) => out.write_str(&layout::format(layout::PRINTED, time)),
            Self::Duration(nanoseconds) => out.write_str(&duration::format(*nanoseconds)),
            Self::Zone(zone) => out.write_str(zone.iana_name().unwrap_or_default()),
            Self::Named(_, name) => out.write_str(name),
        }
    }
}

macro_rules! conversions {
    ($($from:ty => $convert:expr,)*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                $convert(value)
            }
        }
    )*};
}

conversions! {
    bool => Self::Bool,
    i64 => Self::Int,
    usize => |count| Self::Int(count as i64),
    f64 => Self::Float,
    &str => |text| Self::Text(Rc::from(text)),
    String => |text| Self::Text(Rc::from(text)),
    Rc<str> => Self::Text,
    ZonedDateTime => |time| Self::Time(Rc::new(time)),
    &Value => Value::clone,
    Option<&Value> => |found: Option<&Value>| found.cloned().unwrap_or(Self::Nil),
}
