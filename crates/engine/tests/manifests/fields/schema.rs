//! Lists the fields of the manifest types by asking the types themselves, and finds them in a manifest.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::iter::once;

use podreeve_model::manifest::CronWorkflowSpec;
use serde::Deserialize;
use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde_json::Value;

/// A struct's name, and the name of one of its fields.
pub type Field = (&'static str, &'static str);

/// Every field, with the struct that it holds, if any, and the number of lists and maps around that.
pub struct Schema(BTreeMap<Field, Option<(&'static str, usize)>>);

impl Schema {
    /// A CronWorkflow's spec holds all the other types.
    pub fn new() -> Self {
        let schema = RefCell::new(Self(BTreeMap::new()));
        CronWorkflowSpec::deserialize(Tracer { schema: &schema, field: None, depth: 0 }).unwrap();
        schema.into_inner()
    }

    pub fn fields(&self) -> impl Iterator<Item = Field> {
        self.0.keys().copied()
    }

    /// Each field that is written in `value`, which is a `root`, with the JSON pointer to its object.
    pub fn find(&self, root: &'static str, value: &Value) -> Vec<(Field, String)> {
        let (mut found, mut pending) = (Vec::new(), vec![(root, 0, value, String::new())]);
        while let Some((name, depth, value, pointer)) = pending.pop() {
            if depth > 0 {
                let items = value.as_array().into_iter().flatten().enumerate();
                let items = items.map(|(index, item)| (index.to_string(), item));
                let entries = value.as_object().into_iter().flatten().map(|(key, it)| (key.clone(), it));
                let children = items.chain(entries);
                pending.extend(children.map(|(key, it)| (name, depth - 1, it, format!("{pointer}/{key}"))));
                continue;
            }
            for (&field, inner) in self.0.iter().filter(|((owner, _), _)| *owner == name) {
                let Some(child) = value.get(field.1) else { continue };
                found.push((field, pointer.clone()));
                pending.extend(
                    inner.map(|(name, depth)| (name, depth, child, format!("{pointer}/{}", field.1))),
                );
            }
        }
        found
    }
}

/// Offers a type one of everything that it asks for, and notes the structs that ask.
#[derive(Clone, Copy)]
struct Tracer<'a> {
    schema: &'a RefCell<Schema>,
    field: Option<Field>,
    depth: usize,
}

impl IntoDeserializer<'_> for Tracer<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// The methods for the types that take any one value.
macro_rules! scalars {
    ($visit:ident($value:expr) for $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit($value)
        }
    )*};
}

impl<'de> Deserializer<'de> for Tracer<'_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let mut schema = self.schema.borrow_mut();
        schema.0.extend(self.field.map(|field| (field, Some((name, self.depth)))));
        // A struct is entered once, since a template can hold another.
        let new: Vec<_> = fields.iter().filter(|field| !schema.0.contains_key(&(name, **field))).collect();
        schema.0.extend(new.iter().map(|field| ((name, **field), None)));
        drop(schema);
        let entries =
            new.into_iter().map(|&field| (field, Self { field: Some((name, field)), depth: 0, ..self }));
        visitor.visit_map(MapDeserializer::new(entries))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(once(Self { depth: self.depth + 1, ..self })))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(MapDeserializer::new(once(("key", Self { depth: self.depth + 1, ..self }))))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(variants[0].into_deserializer())
    }

    scalars!(visit_bool(false) for deserialize_bool);
    scalars!(visit_str("") for deserialize_str deserialize_string);
    scalars!(visit_u64(0) for deserialize_any);

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct
        identifier ignored_any
    }
}
