//! The way from an object's root to one of its values.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path(pub(super) Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Segment {
    Field(String),
    /// An item of a list. Its name, if it has one, is shown instead of its index, which a merge can change.
    Item {
        index: usize,
        name: String,
    },
}

impl Segment {
    pub(super) fn item(index: usize, item: &Value) -> Self {
        Self::named(index, item["name"].as_str().unwrap_or_default())
    }

    /// Paths are copied often and printed whole, so a name longer than any valid one is left out.
    fn named(index: usize, name: &str) -> Self {
        Self::Item { index, name: if name.len() <= 253 { name } else { "" }.to_owned() }
    }
}

impl Path {
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn of(field: &str) -> Self {
        Self::default().field(field)
    }

    pub(super) fn field(&self, name: &str) -> Self {
        self.with(Segment::Field(name.to_owned()))
    }

    pub(super) fn item(&self, index: usize, name: &str) -> Self {
        self.with(Segment::named(index, name))
    }

    fn with(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    /// Lengthens the path for the time of one call, which a walk can do without copying it.
    pub(super) fn within(&mut self, segment: Segment, visit: impl FnOnce(&mut Self)) {
        self.0.push(segment);
        visit(self);
        self.0.pop();
    }

    pub(super) fn has_field(&self, field: &str) -> bool {
        self.0.iter().any(|segment| matches!(segment, Segment::Field(name) if name == field))
    }

    /// The last field on the way.
    pub(super) fn last_field(&self) -> &str {
        let mut fields = self.0.iter().rev().filter_map(|segment| match segment {
            Segment::Field(name) => Some(name.as_str()),
            Segment::Item { .. } => None,
        });
        fields.next().unwrap_or_default()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Field(name) if place == 0 => write!(formatter, "{}", name.escape_debug())?,
                Segment::Field(name) => write!(formatter, ".{}", name.escape_debug())?,
                Segment::Item { index, name } if name.is_empty() => write!(formatter, "[{index}]")?,
                Segment::Item { name, .. } => write!(formatter, "[{}]", name.escape_debug())?,
            }
        }
        Ok(())
    }
}
