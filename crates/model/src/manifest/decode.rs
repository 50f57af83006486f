//! Decodes JSON into typed specs, and reports every wrong type and unknown field, not only the first.
//!
//! The types are their own schema. A type is first deserialized from a [`CheckingDeserializer`], which
//! reports each value that does not fit and replaces it with an empty one. The repaired JSON then decodes
//! without errors.

use std::iter::Enumerate;
use std::slice;

use serde::de::value::Error;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};
use serde_json::{Value, json, map};

use super::path::Segment;
use super::problem::Quoted;
use super::{Path, Problem, ProblemKind, WorkflowSpec, fragments};

/// A spec's JSON to its type. There is no spec if a value has the wrong type.
pub fn decode_spec(spec: &Value) -> (Option<WorkflowSpec>, Vec<Problem>) {
    let (spec, problems) = decode(spec, Path::of("spec"));
    (spec.filter(|_| !problems.iter().any(|problem| problem.kind == ProblemKind::Invalid)), problems)
}

/// As [`decode_spec`], for a spec that is read often and validated elsewhere.
pub fn read_spec(spec: &Value) -> Result<WorkflowSpec, String> {
    crate::manifest::depth::check(spec).map_err(|error| format!("the spec {error}"))?;
    serde_path_to_error::deserialize(spec)
        .or_else(|error| decode_spec(spec).0.ok_or_else(|| format!("spec.{error}")))
}

/// The fields of `value` that a `T` does not have. Their paths begin with `within`, unless that is empty.
pub fn unknown_fields<T: DeserializeOwned>(value: &Value, within: &str) -> Vec<Problem> {
    let path = if within.is_empty() { Path::default() } else { Path::of(within) };
    let mut report = DecodeProblems { path, problems: Vec::new() };
    CheckingDeserializer { value: &mut value.clone(), report: &mut report }.check::<T>();
    report.problems.retain(|problem| problem.kind == ProblemKind::UnknownField);
    report.problems
}

/// Decodes the value at `path`, with an empty value in place of each that has the wrong type.
pub(super) fn decode<T: DeserializeOwned>(value: &Value, path: Path) -> (Option<T>, Vec<Problem>) {
    let mut value = value.clone();
    let mut report = DecodeProblems { path, problems: Vec::new() };
    CheckingDeserializer { value: &mut value, report: &mut report }.check::<T>();
    let decoded = serde_json::from_value(value).map_err(|error| {
        if report.problems.iter().all(|problem| problem.kind != ProblemKind::Invalid) {
            report.add(ProblemKind::Invalid, error.to_string());
        }
    });
    (decoded.ok(), report.problems)
}

struct DecodeProblems {
    path: Path,
    problems: Vec<Problem>,
}

impl DecodeProblems {
    fn add(&mut self, kind: ProblemKind, message: String) -> &mut Problem {
        self.problems.push_mut(Problem::new(kind, self.path.clone(), message))
    }

    /// After a failure the path is left as it was there, for [`CheckingDeserializer::check`] to report.
    fn within<T>(
        &mut self,
        segment: Segment,
        visit: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.path.0.push(segment);
        let visited = visit(self)?;
        self.path.0.pop();
        Ok(visited)
    }
}

pub(super) struct CheckingDeserializer<'a> {
    value: &'a mut Value,
    report: &'a mut DecodeProblems,
}

impl CheckingDeserializer<'_> {
    pub(super) fn check<T: DeserializeOwned>(self) {
        let depth = self.report.path.0.len();
        if let Err(error) = T::deserialize(CheckingDeserializer { value: self.value, report: self.report }) {
            self.report.add(ProblemKind::Invalid, error.to_string());
            self.report.path.0.truncate(depth);
        }
    }

    /// Puts `empty` in place of a value that is not what was `expected`. Null is any type's empty value.
    fn replace_mismatch(&mut self, expected: &str, empty: Value) -> Option<&mut Problem> {
        let found = match std::mem::replace(self.value, empty) {
            Value::Null => return None,
            Value::String(text) => format!("the text {}", Quoted(&text)),
            scalar @ (Value::Bool(_) | Value::Number(_)) => format!("`{scalar}`"),
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "a mapping".to_owned(),
        };
        Some(self.report.add(ProblemKind::Invalid, format!("expected {expected}, found {found}")))
    }

    fn text(&mut self, fits: bool) {
        if let Some(problem) = (!fits).then(|| self.replace_mismatch("text", json!(""))).flatten() {
            problem.help("quote the value to keep it as text");
        }
    }

    fn whole_number<T: TryFrom<i64> + Default>(mut self) -> T {
        if let Some(number) = self.value.as_i64().and_then(|number| number.try_into().ok()) {
            return number;
        }
        let tagged = self.value.as_str().is_some_and(|text| text.contains("{{"));
        let expected = match self.value.as_i64() {
            Some(..0) => "a larger number",
            Some(_) => "a smaller number",
            None => "a whole number",
        };
        if let Some(problem) = self.replace_mismatch(expected, json!(0)).filter(|_| tagged) {
            problem.help("this field cannot hold a tag");
        }
        T::default()
    }

    fn quantity(&mut self) {
        let written = self.value.as_str();
        if self.value.is_number() || written.is_some_and(fragments::is_quantity) {
            return;
        }
        let tagged = written.is_some_and(|text| text.contains("{{"));
        if let Some(problem) =
            self.replace_mismatch("a quantity such as 500m or 2Gi", json!("0")).filter(|_| tagged)
        {
            problem.help("a quantity can hold a tag only in podSpecPatch");
        }
    }

    fn fields<'de, V: Visitor<'de>>(mut self, of: Option<Struct>, visitor: V) -> Result<V::Value, Error> {
        if !self.value.is_object() {
            self.replace_mismatch("a mapping", json!({}));
        }
        let entries = self.value.as_object_mut().map(|object| object.iter_mut());
        visitor.visit_map(Fields { of, entries, next: None, report: self.report })
    }
}

impl<'de> Deserializer<'de> for CheckingDeserializer<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.value.clone().deserialize_any(visitor).map_err(de::Error::custom)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_bool<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        if !self.value.is_boolean() {
            self.replace_mismatch("true or false", json!(false));
        }
        visitor.visit_bool(*self.value == true)
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i32(self.whole_number())
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(self.whole_number())
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u32(self.whole_number())
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.whole_number())
    }

    fn deserialize_string<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        self.text(self.value.is_string());
        visitor.visit_str(self.value.as_str().unwrap_or_default())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        mut self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match name {
            "Text" => self.text(!self.value.is_array() && !self.value.is_object()),
            "Quantity" => self.quantity(),
            _ => {}
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        mut self,
        _name: &str,
        variants: &[&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let written = self.value.as_str().unwrap_or("?").to_owned();
        let known = variants.iter().copied().find(|&variant| variant == written);
        let variant = known.unwrap_or_else(|| {
            let named: Vec<_> = variants.iter().copied().filter(|variant| !variant.is_empty()).collect();
            if let Some(problem) = self.replace_mismatch(&format!("one of {}", named.join(", ")), Value::Null)
            {
                problem.suggest(&written, named);
            }
            variants.first().copied().unwrap_or_default()
        });
        visitor.visit_enum(variant.into_deserializer())
    }

    fn deserialize_seq<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        if !self.value.is_array() {
            let is_group = self.report.path.last_field() == "steps" && self.value.is_object();
            if let Some(problem) = self.replace_mismatch("a list", json!([])).filter(|_| is_group) {
                problem.help("steps are a list of lists: start each group with `- - name:`");
            }
        } else if self.report.path.last_field() == "enum"
            && self.report.path.has_field("arguments")
            && self.value[0].is_null()
        {
            // Once decoded, this cannot be told from having no enum.
            self.report.add(ProblemKind::Invalid, "an enum needs at least one value".into());
        }
        let items = self.value.as_array_mut().map(Vec::as_mut_slice).unwrap_or_default();
        visitor.visit_seq(Items { items: items.iter_mut().enumerate(), report: self.report })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.fields(None, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let extra = fragments::argos_own_field(name, self.report.path.last_field());
        self.fields(Some(Struct { name, fields, extra }), visitor)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u128 f32 f64 char str bytes byte_buf unit unit_struct tuple tuple_struct
        identifier ignored_any
    }
}

struct Items<'a> {
    items: Enumerate<slice::IterMut<'a, Value>>,
    report: &'a mut DecodeProblems,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some((index, value)) = self.items.next() else { return Ok(None) };
        self.report.within(Segment::item(index, value), |report| {
            seed.deserialize(CheckingDeserializer { value, report }).map(Some)
        })
    }
}

#[derive(Clone, Copy)]
struct Struct {
    name: &'static str,
    fields: &'static [&'static str],
    extra: Option<(&'static str, fragments::TypeCheck)>,
}

struct Fields<'a> {
    /// None for a mapping with any keys.
    of: Option<Struct>,
    entries: Option<map::IterMut<'a>>,
    next: Option<(&'a String, &'a mut Value)>,
    report: &'a mut DecodeProblems,
}

impl<'de> de::MapAccess<'de> for Fields<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        for (key, value) in self.entries.iter_mut().flatten() {
            let Some(of) = self.of.filter(|of| !of.fields.contains(&key.as_str())) else {
                self.next = Some((key, value));
                return seed.deserialize(key.as_str().into_deserializer()).map(Some);
            };
            self.report.path.0.push(Segment::Field(key.clone()));
            match of.extra {
                Some((extra, check)) if extra == key => {
                    check(CheckingDeserializer { value, report: self.report })
                }
                _ => {
                    let known = of.fields.iter().copied().chain(of.extra.map(|(extra, _)| extra));
                    let message = format!("unknown field {}", Quoted(key));
                    self.report.add(ProblemKind::UnknownField, message).suggest(key, known);
                }
            }
            self.report.path.0.pop();
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (key, value) = self.next.take().ok_or_else(|| de::Error::custom("a value without its key"))?;
        let fragment = self.of.and_then(|of| fragments::check_for(of.name, key));
        self.report.within(Segment::Field(key.clone()), |report| {
            if let Some(check) = fragment {
                check(CheckingDeserializer { value, report });
            }
            seed.deserialize(CheckingDeserializer { value, report })
        })
    }
}
