//! Where in its file each value of a document was written.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use crate::manifest::Path;
use crate::manifest::path::Segment;

/// The positions of a value and of all that is in it, as a tree of the same shape. An alias shares its
/// anchor's.
#[derive(Clone, Debug, Default)]
pub(super) struct Positions {
    /// The bytes of the key, for a mapping's value.
    pub key: Option<Range<usize>>,
    /// The bytes of a scalar, or the first byte of a collection.
    pub value: Range<usize>,
    pub children: Children,
}

#[derive(Clone, Debug, Default)]
pub(super) enum Children {
    #[default]
    None,
    Items(Arc<Vec<Positions>>),
    Fields(Arc<BTreeMap<String, Positions>>),
}

impl Positions {
    pub fn field(&self, name: &str) -> Option<&Self> {
        match &self.children {
            Children::Fields(fields) => fields.get(name),
            Children::None | Children::Items(_) => None,
        }
    }

    pub fn item(&self, index: usize) -> Option<&Self> {
        match &self.children {
            Children::Items(items) => items.get(index),
            Children::None | Children::Fields(_) => None,
        }
    }

    /// Follows the path as far as it was written, and says how many segments that is.
    pub fn follow(&self, value: &Value, path: &Path) -> (&Self, usize) {
        let (mut positions, mut value) = (self, value);
        for (depth, segment) in path.0.iter().enumerate() {
            let next = match segment {
                Segment::Field(name) => positions.field(name).zip(value.get(name)),
                Segment::Item { index, name } => find_item(value, *index, name)
                    .and_then(|index| positions.item(index).zip(value.get(index))),
            };
            let Some(next) = next else { return (positions, depth) };
            (positions, value) = next;
        }
        (positions, path.0.len())
    }

    /// What to underline for the value as a whole: a scalar itself, or what names a collection.
    pub fn heading(&self) -> Range<usize> {
        let name = || self.field("name").map(|name| name.value.clone());
        match self.children {
            Children::None if !self.value.is_empty() => None,
            _ => self.key.clone().or_else(name),
        }
        .unwrap_or_else(|| self.value.clone())
    }
}

/// A merge moves items, so a name is trusted over an index.
fn find_item(list: &Value, index: usize, name: &str) -> Option<usize> {
    let is_named = |item: &Value| item["name"].as_str().is_none_or(|written| written == name);
    if name.is_empty() || list.get(index).is_some_and(is_named) {
        return Some(index);
    }
    list.as_array()?.iter().position(|item| item["name"] == name)
}
