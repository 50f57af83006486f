//! YAML and JSON text to the values that `kubectl` would send, with their positions.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Marker, Options, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::plain;
use super::positions::{Children, Positions};
use crate::manifest::Object;
use crate::manifest::problem::Quoted;

/// The most bytes in one file. Kubernetes stores 1.5 MiB of an object.
pub const SIZE_LIMIT: usize = 32 << 20;
/// The most lists and mappings inside each other. It bounds every recursion over a manifest.
pub const NESTING_LIMIT: usize = 100;
/// The most bytes that aliases may add to one file, with each value counted as [`VALUE_WEIGHT`] more.
pub const ALIAS_LIMIT: usize = 64 << 20;
const VALUE_WEIGHT: usize = 64;

/// One YAML or JSON text to a value, with the same limits as files. An empty text is null.
pub fn parse_text(text: &str) -> Result<Value, String> {
    let (mut documents, faults) = parse(text);
    documents.retain(|document| !document.value.is_null());
    // As in Argo and kubectl, the last of two equal keys counts.
    if let Some(fault) = faults.iter().find(|fault| !fault.is_repeated_key) {
        let before = &text[..text.floor_char_boundary(fault.at.start)];
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        return Err(format!("line {}, column {column}: {}", before.matches('\n').count() + 1, fault.message));
    }
    match documents.len() {
        0 | 1 => Ok(documents.pop().map(|document| document.value).unwrap_or_default()),
        count => Err(format!("expected one document, found {count}")),
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Node {
    pub value: Value,
    pub positions: Positions,
    weight: usize,
    height: usize,
}

#[derive(Debug)]
pub(super) struct Fault {
    pub at: Range<usize>,
    pub message: String,
    pub is_repeated_key: bool,
}

impl Fault {
    fn new(at: &Range<usize>, message: impl Into<String>) -> Self {
        Self { at: at.clone(), message: message.into(), is_repeated_key: false }
    }
}

impl From<ScanError> for Fault {
    fn from(error: ScanError) -> Self {
        let at = offset(error.marker());
        Self::new(&(at..at), format!("not valid YAML: {}", error.info()))
    }
}

fn offset(marker: &Marker) -> usize {
    marker.byte_offset().unwrap_or(marker.index())
}

/// The documents up to the first fault that hides the rest.
pub(super) fn parse(text: &str) -> (Vec<Node>, Vec<Fault>) {
    if text.len() > SIZE_LIMIT {
        return (Vec::new(), vec![Fault::new(&(0..0), format!("larger than {} MiB", SIZE_LIMIT >> 20))]);
    }
    let mut options = Options::default();
    options.set_emit_comments(false);
    options.block_scalar_eof_without_line_feed = true;
    let events = Parser::new_from_str_with_options(text, options);
    let mut reader = Reader { events, anchors: HashMap::new(), copied: 0, faults: Vec::new() };
    let mut documents = Vec::new();
    if let Err(fault) = reader.stream(&mut documents) {
        reader.faults.push(fault);
    }
    (documents, reader.faults)
}

type Located<'a> = (Event<'a>, Range<usize>);

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    /// The weight of what was copied for anchors and aliases.
    copied: usize,
    faults: Vec<Fault>,
}

impl<'a> Reader<'a> {
    fn stream(&mut self, documents: &mut Vec<Node>) -> Result<(), Fault> {
        while let Some(event) = self.next()? {
            documents.push(self.node(event, 0)?);
            self.anchors.clear();
        }
        Ok(())
    }

    /// The start of the next value, or None at the end of a collection or of the text.
    fn next(&mut self) -> Result<Option<Located<'a>>, Fault> {
        for event in &mut self.events {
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

    fn node(&mut self, (event, at): Located<'a>, depth: usize) -> Result<Node, Fault> {
        let too_deep = || Fault::new(&at, format!("nested more than {NESTING_LIMIT} levels deep"));
        let mut node = match &event {
            Event::Alias { anchor_id, .. } => {
                let size = self.anchors.get(anchor_id).map(|anchored| (anchored.weight, anchored.height));
                let (weight, height) =
                    size.ok_or_else(|| Fault::new(&at, "an alias inside its own anchor"))?;
                if depth + height > NESTING_LIMIT {
                    return Err(too_deep());
                }
                self.copy(weight, &at)?;
                return Ok(self.anchors[anchor_id].clone());
            }
            Event::Scalar { value, style, tag, .. } => Node {
                value: scalar(value, *style, tag.as_deref()).map_err(|message| Fault::new(&at, message))?,
                weight: value.len(),
                ..Node::default()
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

    fn copy(&mut self, weight: usize, at: &Range<usize>) -> Result<(), Fault> {
        self.copied += weight;
        if self.copied > ALIAS_LIMIT {
            return Err(Fault::new(at, format!("aliases expand to more than {} MiB", ALIAS_LIMIT >> 20)));
        }
        Ok(())
    }

    fn sequence(&mut self, depth: usize) -> Result<Node, Fault> {
        let (mut values, mut positions) = (Vec::new(), Vec::new());
        let mut node = Node { height: 1, ..Node::default() };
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

    fn mapping(&mut self, depth: usize) -> Result<Node, Fault> {
        let mut fields = Fields::default();
        let mut written = HashSet::new();
        let mut node = Node { height: 1, ..Node::default() };
        while let Some((event, at)) = self.next()? {
            let merges = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = self.node((event, at.clone()), depth)?;
            let event = self.next()?.ok_or_else(|| Fault::new(&at, "a key without a value"))?;
            let mut entry = self.node(event, depth)?;
            node.grow_by(&key);
            node.grow_by(&entry);
            if merges {
                fields
                    .merge(entry.value, &entry.positions)
                    .ok_or_else(|| Fault::new(&at, "`<<` takes a mapping or a list of mappings"))?;
                continue;
            }
            let name = key_name(key.value).map_err(|message| Fault::new(&at, message))?;
            if !written.insert(name.clone()) {
                let message = format!("the key {} is written twice, and only the last counts", Quoted(&name));
                self.faults.push(Fault { is_repeated_key: true, ..Fault::new(&at, message) });
            }
            entry.positions.key = Some(at);
            fields.insert(name, entry.value, entry.positions);
        }
        node.value = fields.values.into();
        node.positions.children = Children::Fields(Arc::new(fields.positions));
        Ok(node)
    }
}

impl Node {
    fn grow_by(&mut self, child: &Self) {
        self.weight += child.weight;
        self.height = self.height.max(child.height + 1);
    }
}

#[derive(Default)]
struct Fields {
    values: Object,
    positions: BTreeMap<String, Positions>,
}

impl Fields {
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

fn key_name(key: Value) -> Result<String, &'static str> {
    match key {
        Value::String(name) => Ok(name),
        Value::Bool(_) | Value::Number(_) => Ok(key.to_string()),
        Value::Null => Err("a key cannot be empty or null"),
        Value::Array(_) | Value::Object(_) => {
            Err("a list or a mapping cannot be a key; if this is a {{tag}}, put the value in quotes")
        }
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let resolved = || {
        plain::resolve(text)
            .ok_or_else(|| format!("JSON has no number `{text}`; quote it to keep it as text"))
    };
    let Some(tag) = tag else {
        return if matches!(style, ScalarStyle::Plain { .. }) { resolved() } else { Ok(text.into()) };
    };
    let (name, fits): (_, fn(&Value) -> bool) = match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref()
    {
        Some("null") => ("null", Value::is_null),
        Some("bool") => ("bool", Value::is_boolean),
        Some("int") => ("int", |value| value.is_i64() || value.is_u64()),
        Some("float") => ("float", Value::is_number),
        Some("binary") => return binary(text),
        _ => return Ok(text.into()),
    };
    Some(resolved()?).filter(fits).ok_or_else(|| format!("{} is not a !!{name}", Quoted(text)))
}

fn binary(text: &str) -> Result<Value, String> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
    Ok(String::from_utf8_lossy(&bytes.map_err(|error| format!("not base64: {error}"))?).into())
}
