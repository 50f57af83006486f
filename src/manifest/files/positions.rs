//! Where in its file each value of a document was written.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// A tree of the value's own shape. Aliases share their anchor's branches.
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
}
