//! The `fields` of a query: dotted paths to keep or, after one `-`, to drop.
//!
//! It works on JSON text, and only opens the levels that a path goes through, since a list may be very large.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

#[derive(Clone, Default)]
pub struct Fields {
    drops: bool,
    /// A field with no paths below it is meant whole.
    paths: BTreeMap<String, Fields>,
}

impl Fields {
    /// Longer paths are cut, so that a query cannot exhaust the stack. No object of Argo's is that deep.
    const MAX_DEPTH: usize = 32;

    pub fn parse(text: &str) -> Self {
        let (drops, text) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
        let mut paths: Vec<Vec<_>> = text
            .split(',')
            .filter(|path| !path.is_empty())
            .map(|it| it.split('.').take(Self::MAX_DEPTH).collect())
            .collect();
        // A short path, which comes last, takes in the longer ones below it.
        paths.sort_by_key(|path| std::cmp::Reverse(path.len()));
        let mut root = Self { drops, ..Self::default() };
        for path in paths {
            let last = path.into_iter().fold(&mut root, |level, field| {
                level.paths.entry(field.into()).or_insert(Self { drops, ..Self::default() })
            });
            last.paths.clear();
        }
        root
    }

    pub fn keeps_all(&self) -> bool {
        self.paths.is_empty()
    }

    /// What applies within one field. `None` if the field is left out.
    pub fn within(&self, field: &str) -> Option<&Self> {
        static ALL: Fields = Fields { drops: false, paths: BTreeMap::new() };
        match self.paths.get(field) {
            Some(inner) => Some(inner).filter(|inner| !(self.drops && inner.keeps_all())),
            None => (self.drops || self.keeps_all()).then_some(&ALL),
        }
    }

    pub fn apply(&self, json: &str) -> serde_json::Result<String> {
        let mut kept = String::new();
        self.write(json, &mut kept).map(|()| kept)
    }

    pub fn write(&self, json: &str, to: &mut String) -> serde_json::Result<()> {
        match json.as_bytes().first().filter(|_| !self.keeps_all()) {
            Some(b'[') => {
                to.push('[');
                for (index, item) in serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().enumerate() {
                    to.extend((index > 0).then_some(','));
                    self.write(item.get(), to)?;
                }
                to.push(']');
            }
            Some(b'{') => {
                let all = serde_json::from_str::<BTreeMap<Cow<str>, &RawValue>>(json)?;
                let kept = all.iter().filter_map(|(key, value)| Some((key, value, self.within(key)?)));
                to.push('{');
                for (index, (key, value, inner)) in kept.enumerate() {
                    to.extend([if index > 0 { "," } else { "" }, &serde_json::to_string(key)?, ":"]);
                    inner.write(value.get(), to)?;
                }
                to.push('}');
            }
            _ => to.push_str(json),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_keep_or_drop_and_pass_through_arrays() {
        let json = r#"{"a":[{"b":1,"c":2},{"b":3}],"d":{"e":4,"f\"":5},"g":6}"#;
        for (fields, kept) in [
            ("", json),
            ("a.b,g", r#"{"a":[{"b":1},{"b":3}],"g":6}"#),
            ("d,d.e,g.h,missing", r#"{"d":{"e":4,"f\"":5},"g":6}"#),
            ("-a.b,d.e,g", r#"{"a":[{"c":2},{}],"d":{"f\"":5}}"#),
        ] {
            assert_eq!(Fields::parse(fields).apply(json).unwrap(), kept, "{fields}");
        }
    }
}
