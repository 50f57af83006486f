//! YAML and JSON text to the values that `kubectl` would send, with their positions.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle, StrInput};

use super::dialect::Respelled;
use super::positions::{Children, Positions};
use super::scalars::{key_name, scalar};
use crate::manifest::Object;

/// The most bytes in one file. Kubernetes stores 1.5 MiB of an object.
pub const FILE_SIZE_LIMIT: usize = 32 << 20;
/// The most values in one file, since each takes far more room once it is read.
const VALUE_LIMIT: usize = 2_000_000;
/// The most lists and mappings inside each other. It bounds every recursion over a manifest.
const NESTING_LIMIT: usize = 100;
/// The most bytes that anchors and aliases may copy in one file, counting `VALUE_WEIGHT` for each value.
const ALIAS_LIMIT: usize = 64 << 20;
const VALUE_WEIGHT: usize = 64;

/// One YAML or JSON text to a value, with the same limits as files. An empty text is null.
pub fn parse_text(text: &str) -> Result<Value, String> {
    let mut documents = parse_documents(text)?;
    match documents.len() {
        0 | 1 => Ok(documents.pop().unwrap_or_default()),
        count => Err(format!("expected one document, found {count}")),
    }
}

/// As [`parse_text`], for any number of documents. Empty ones are left out.
pub fn parse_documents(text: &str) -> Result<Vec<Value>, String> {
    // As in Argo and kubectl, the last of two equal keys counts.
    let Parsed { mut documents, error, .. } = parse(text);
    documents.retain(|document| !document.value.is_null());
    if let Some(error) = error {
        let before = &text[..text.floor_char_boundary(error.at.start)];
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        return Err(format!("line {}, column {column}: {}", before.matches('\n').count() + 1, error.message));
    }
    Ok(documents.into_iter().map(|document| document.value).collect())
}

#[derive(Clone, Debug, Default)]
pub(super) struct YamlNode {
    pub value: Value,
    pub positions: Positions,
    weight: usize,
    height: usize,
}

#[derive(Debug)]
pub(super) struct SyntaxError {
    pub at: Range<usize>,
    pub message: String,
}

impl SyntaxError {
    fn new(at: &Range<usize>, message: impl Into<String>) -> Self {
        Self { at: at.clone(), message: message.into() }
    }
}

#[derive(Default)]
pub(super) struct Parsed {
    /// The documents before the error, if there is one.
    pub documents: Vec<YamlNode>,
    pub repeated_keys: Vec<(Range<usize>, String)>,
    pub error: Option<SyntaxError>,
}

pub(super) fn parse(text: &str) -> Parsed {
    let mut parsed = Parsed::default();
    if text.len() > FILE_SIZE_LIMIT {
        parsed.error = Some(SyntaxError::new(&(0..0), format!("larger than {} MiB", FILE_SIZE_LIMIT >> 20)));
        return parsed;
    }
    let mut spent = ParseCost::default();
    parsed.error = streams(text).into_iter().find_map(|stream| {
        let (start, text) = (stream.start, &Respelled::new(&text[stream], &mut spent.rescanned));
        let (spent, parsed) = (&mut spent, &mut parsed);
        Reader { events: text.events(), text, start, anchors: HashMap::new(), spent, parsed }.stream().err()
    });
    parsed
}

/// JSON objects may follow each other with nothing between, as `jq` writes them. Each is then a YAML
/// stream of its own.
fn streams(text: &str) -> Vec<Range<usize>> {
    let mut ends = vec![0];
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    while text[objects.byte_offset()..].trim_start().starts_with('{') && matches!(objects.next(), Some(Ok(_)))
    {
        ends.push(objects.byte_offset());
    }
    // Whatever follows the last object is read with it, and so is reported if it is not YAML.
    ends.truncate(ends.len().saturating_sub(1).max(1));
    ends.push(text.len());
    ends.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

#[derive(Default)]
struct ParseCost {
    values: usize,
    copied: usize,
    rescanned: usize,
}

type Located<'a> = (Event<'a>, Range<usize>);

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    text: &'a Respelled<'a>,
    /// Where in the file that text starts.
    start: usize,
    anchors: HashMap<usize, YamlNode>,
    spent: &'a mut ParseCost,
    parsed: &'a mut Parsed,
}

impl<'a> Reader<'a> {
    fn stream(mut self) -> Result<(), SyntaxError> {
        while let Some(event) = self.next()? {
            let document = self.node(event, 0)?;
            self.parsed.documents.push(document);
            self.anchors.clear();
        }
        Ok(())
    }

    /// The start of the next value, or None at the end of a collection or of the text.
    fn next(&mut self) -> Result<Option<Located<'a>>, SyntaxError> {
        let offset = |marker: &Marker| self.start + self.text.offset(marker);
        for event in &mut self.events {
            let event = event.map_err(|error| {
                let at = offset(error.marker());
                SyntaxError::new(&(at..at + 1), format!("not valid YAML: {}", error.info()))
            });
            match event? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => break,
                (event, span) if event.is_node() => {
                    return Ok(Some((event, offset(&span.start)..offset(&span.end))));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn node(&mut self, (event, at): Located<'a>, depth: usize) -> Result<YamlNode, SyntaxError> {
        self.spent.values += 1;
        if self.spent.values > VALUE_LIMIT {
            return Err(SyntaxError::new(&at, format!("more than {VALUE_LIMIT} values in one file")));
        }
        let too_deep = || SyntaxError::new(&at, format!("nested more than {NESTING_LIMIT} levels deep"));
        let mut node = match &event {
            Event::Alias { anchor_id, .. } => {
                let size = self.anchors.get(anchor_id).map(|anchored| (anchored.weight, anchored.height));
                let (weight, height) =
                    size.ok_or_else(|| SyntaxError::new(&at, "an alias inside its own anchor"))?;
                if depth + height > NESTING_LIMIT {
                    return Err(too_deep());
                }
                self.copy(weight, &at)?;
                return Ok(self.anchors[anchor_id].clone());
            }
            Event::Scalar { value, style, tag, .. } => YamlNode {
                value: scalar(value, *style, tag.as_deref())
                    .map_err(|message| SyntaxError::new(&at, message))?,
                weight: value.len(),
                ..YamlNode::default()
            },
            _ if depth == NESTING_LIMIT => return Err(too_deep()),
            Event::SequenceStart { .. } => self.sequence(depth + 1)?,
            _ => self.mapping(depth + 1)?,
        };
        node.weight += VALUE_WEIGHT;
        node.positions.value = at.clone();
        if let Some(anchor) = event.anchor_id() {
            self.copy(node.weight, &at)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn copy(&mut self, weight: usize, at: &Range<usize>) -> Result<(), SyntaxError> {
        self.spent.copied += weight;
        if self.spent.copied > ALIAS_LIMIT {
            return Err(SyntaxError::new(
                at,
                format!("aliases expand to more than {} MiB", ALIAS_LIMIT >> 20),
            ));
        }
        Ok(())
    }

    fn sequence(&mut self, depth: usize) -> Result<YamlNode, SyntaxError> {
        let (mut values, mut positions) = (Vec::new(), Vec::new());
        let mut node = YamlNode { height: 1, ..YamlNode::default() };
        while let Some(event) = self.next()? {
            let item = self.node(event, depth)?;
            node.grow_by(&item);
            values.push(item.value);
            positions.push(item.positions);
        }
        node.value = values.into();
        node.positions.children = Children::Items(Arc::new(positions));
        Ok(node)
    }

    fn mapping(&mut self, depth: usize) -> Result<YamlNode, SyntaxError> {
        let mut fields = YamlMapping::default();
        let mut written = HashSet::new();
        let mut node = YamlNode { height: 1, ..YamlNode::default() };
        while let Some((event, at)) = self.next()? {
            let merges = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = self.node((event, at.clone()), depth)?;
            let event = self.next()?.ok_or_else(|| SyntaxError::new(&at, "a key without a value"))?;
            let mut entry = self.node(event, depth)?;
            node.grow_by(&key);
            node.grow_by(&entry);
            if merges {
                fields
                    .merge(entry.value, &entry.positions)
                    .ok_or_else(|| SyntaxError::new(&at, "`<<` takes a mapping or a list of mappings"))?;
                continue;
            }
            let name = key_name(key.value).map_err(|message| SyntaxError::new(&at, message))?;
            if !written.insert(name.clone()) {
                self.parsed.repeated_keys.push((at.clone(), name.clone()));
            }
            entry.positions.key = Some(at);
            fields.insert(name, entry.value, entry.positions);
        }
        node.value = fields.values.into();
        node.positions.children = Children::Fields(Arc::new(fields.positions));
        Ok(node)
    }
}

impl YamlNode {
    fn grow_by(&mut self, child: &Self) {
        self.weight += child.weight;
        self.height = self.height.max(child.height + 1);
    }
}

#[derive(Default)]
struct YamlMapping {
    values: Object,
    positions: BTreeMap<String, Positions>,
}

impl YamlMapping {
    fn insert(&mut self, name: String, value: Value, positions: Positions) {
        self.positions.insert(name.clone(), positions);
        self.values.insert(name, value);
    }

    /// As in kubectl, and against the YAML specification, a merge overwrites the keys above it.
    fn merge(&mut self, value: Value, positions: &Positions) -> Option<()> {
        match value {
            Value::Object(fields) => fields.into_iter().try_for_each(|(name, value)| {
                let positions = positions.field(&name)?.clone();
                self.insert(name, value, positions);
                Some(())
            }),
            Value::Array(items) if items.iter().all(Value::is_object) => items
                .into_iter()
                .enumerate()
                .rev()
                .try_for_each(|(index, item)| self.merge(item, positions.item(index)?)),
            _ => None,
        }
    }
}
