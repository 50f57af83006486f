//! The objects of a set of files, checked against each other.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::diagnostic::{Diagnostic, Severity, SourceSpan};
use super::document::{Document, Provenance};
use super::positions::Positions;
use super::source::{SourceFile, Unreadable};
use super::yaml;
use crate::manifest::object::{self, CheckOptions};
use crate::manifest::path::Segment;
use crate::manifest::problem::Quoted;
use crate::manifest::{Kind, Path, Problem, ProblemKind, Templates, WorkflowSpec};

type Key = (Kind, String);

#[derive(Debug, Default)]
pub struct Documents {
    all: Vec<Document>,
    /// Each template's definitions, in the order read. There are several if namespaces tell them apart.
    definitions: BTreeMap<Key, Vec<Definition>>,
    templates: Templates,
}

#[derive(Debug)]
struct Definition {
    index: usize,
    spec: Arc<WorkflowSpec>,
    /// What decoding it found.
    problems: Vec<Problem>,
}

impl Documents {
    /// As [`Documents::from_sources`], for the bytes of one file.
    pub fn from_bytes(name: &str, bytes: &[u8]) -> (Self, Vec<Diagnostic>) {
        Self::from_sources(vec![SourceFile::decode(name, bytes)])
    }

    /// Every diagnostic is an error that concerns the files as a whole.
    pub fn from_sources(sources: Vec<Result<SourceFile, Unreadable>>) -> (Self, Vec<Diagnostic>) {
        let (mut documents, mut diagnostics) = (Self::default(), Vec::new());
        for source in sources {
            match source {
                Ok(source) => documents.add_file(&Arc::new(source), &mut diagnostics),
                Err(Unreadable { source, message }) => {
                    let end = source.text.len();
                    diagnostics
                        .push(Diagnostic::of_file(SourceSpan::new(&Arc::new(source), end..end), message));
                }
            }
        }
        for index in 0..documents.all.len() {
            let document = &documents.all[index];
            let problem = match document.argo_kind() {
                Some(kind) if kind.is_template() && !document.name().is_empty() => {
                    documents.define(kind, index)
                }
                Some(_) => None,
                None => document.mistaken_kind(),
            };
            diagnostics.extend(
                problem.map(|problem| Diagnostic::new(&documents.all[index], problem, Severity::Error)),
            );
        }
        (documents, diagnostics)
    }

    fn add_file(&mut self, source: &Arc<SourceFile>, diagnostics: &mut Vec<Diagnostic>) {
        let yaml::Parsed { documents, mut repeated_keys, error } = yaml::parse(&source.text);
        diagnostics
            .extend(error.map(|error| Diagnostic::of_file(SourceSpan::new(source, error.at), error.message)));
        let mut objects = Vec::new();
        for node in documents {
            unpack(node.value, &node.positions, &mut objects);
        }
        // A repeated key belongs to the last object that starts before it.
        repeated_keys.sort_by_key(|(at, _)| at.start);
        let known = self.all.len();
        for (value, positions) in objects.into_iter().rev() {
            let first = repeated_keys.partition_point(|(at, _)| at.start < positions.value.start);
            let origin = Provenance {
                source: source.clone(),
                positions,
                repeated_keys: repeated_keys.split_off(first),
            };
            self.all.push(Document { value, origin: Some(origin) });
        }
        self.all[known..].reverse();
    }

    fn define(&mut self, kind: Kind, index: usize) -> Option<Problem> {
        let document = &self.all[index];
        let key = (kind, document.name().to_owned());
        let (spec, problems) = object::decode_object(&document.value);
        let spec = Arc::new(spec.unwrap_or_default());
        self.templates.entry(key.clone()).or_insert_with(|| spec.clone());

        let definitions = self.definitions.entry(key).or_default();
        let conflicting = definitions.iter().find(|other| {
            let is_apart =
                kind == Kind::WorkflowTemplate && self.all[other.index].namespace() != document.namespace();
            !is_apart && other.spec != spec
        });
        let problem = conflicting.map(|conflicting| {
            let file = Quoted(self.all[conflicting.index].file().unwrap_or_default());
            let message = format!("{file} has a different {kind} of the same name");
            Problem::new(ProblemKind::Invalid, Path::of("metadata").field("name"), message)
        });
        definitions.push(Definition { index, spec, problems });
        problem
    }

    /// Adds a template from elsewhere, such as a cluster, for the others to refer to. One that the files
    /// define takes its place.
    pub fn add_template(&mut self, template: Document) {
        let Some(kind) = template.argo_kind() else { return };
        let mut known = self.definitions.get(&(kind, template.name().into())).into_iter().flatten();
        if !known.any(|known| ["", template.namespace()].contains(&self.all[known.index].namespace())) {
            self.all.push(template);
            self.define(kind, self.all.len() - 1);
        }
    }

    /// Every object of every kind, in the order read.
    pub fn iter(&self) -> impl Iterator<Item = &Document> {
        self.all.iter()
    }

    /// The templates as a workflow of this namespace sees them: its own namespace's come first.
    pub fn templates_for(&self, namespace: &str) -> Cow<'_, Templates> {
        let mut templates = Cow::Borrowed(&self.templates);
        for (key, definitions) in self.definitions.iter().filter(|(_, definitions)| definitions.len() > 1) {
            if let Some(chosen) = self.choose(definitions, namespace) {
                templates.to_mut().insert(key.clone(), chosen.spec.clone());
            }
        }
        templates
    }

    fn choose<'d>(&self, definitions: &'d [Definition], namespace: &str) -> Option<&'d Definition> {
        definitions.iter().find(|it| self.all[it.index].namespace() == namespace).or(definitions.first())
    }

    /// The problems of these objects, each once.
    pub fn check_each(&self, documents: &[Document], options: CheckOptions) -> Vec<Diagnostic> {
        sort_and_dedup(documents.iter().flat_map(|document| self.check(document, options)).collect())
    }

    /// The problems of one object, and of the templates that it reaches. Other kinds have none.
    pub fn check(&self, document: &Document, options: CheckOptions) -> Vec<Diagnostic> {
        let Some(kind) = document.argo_kind() else { return Vec::new() };
        let definition = |key: &Key| self.choose(self.definitions.get(key)?, document.namespace());
        let diagnose = |holder: &Document, problem: Problem| {
            let severity = Severity::of(problem.kind, options.submitting);
            let mut diagnostic = Diagnostic::new(holder, problem, severity);
            diagnostic.reached_from = (!std::ptr::eq(holder, document)).then(|| document.title());
            diagnostic
        };

        let validation =
            object::check(kind, &document.value, &self.templates_for(document.namespace()), options);
        let base =
            base_of(kind, &document.value).and_then(|key| Some((&self.all[definition(&key)?.index], key)));
        let mut diagnostics = Vec::new();
        for problem in validation.problems {
            let (holder, problem) = match (problem.object.as_ref().and_then(definition), &base) {
                (Some(definition), _) => (&self.all[definition.index], problem),
                (None, Some((base, key))) => attribute(problem, document, base, key),
                (None, None) => (document, problem),
            };
            diagnostics.push(diagnose(holder, problem));
        }
        for (key, definition) in validation.reached.iter().filter_map(|key| Some((key, definition(key)?))) {
            let problems =
                definition.problems.iter().map(|it| Problem { object: Some(key.clone()), ..it.clone() });
            diagnostics.extend(problems.map(|problem| diagnose(&self.all[definition.index], problem)));
        }
        let severity = Severity::of(ProblemKind::RepeatedKey, options.submitting);
        diagnostics.extend(Diagnostic::of_repeated_keys(document, severity));
        sort_and_dedup(diagnostics)
    }

    /// The problems of every object, each once.
    pub fn check_all(&self, options: CheckOptions) -> Vec<Diagnostic> {
        self.check_each(&self.all, options)
    }
}

/// The objects in a document: itself, or the items of a `List` or of a JSON array.
fn unpack(mut value: Value, positions: &Positions, objects: &mut Vec<(Value, Positions)>) {
    let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match (&mut value, positions.field("items")) {
        (Value::Object(list), Some(items)) if is_list => {
            unpack(list.remove("items").unwrap_or_default(), items, objects)
        }
        (Value::Object(_), _) => objects.push((value, Positions { key: None, ..positions.clone() })),
        (Value::Array(items), _) => {
            for (item, positions) in items.drain(..).zip((0..).map_while(|index| positions.item(index))) {
                unpack(item, positions, objects);
            }
        }
        _ => {}
    }
}

/// What an object's `workflowTemplateRef` names.
fn base_of(kind: Kind, object: &Value) -> Option<Key> {
    let spec = if kind == Kind::CronWorkflow { &object["spec"]["workflowSpec"] } else { &object["spec"] };
    let reference = &spec["workflowTemplateRef"];
    Some((Kind::of_template(reference["clusterScope"] == true), reference["name"].as_str()?.to_owned()))
}

/// A problem of a joined spec belongs to whichever of the two objects has more of its path written.
fn attribute<'d>(
    problem: Problem,
    own: &'d Document,
    base: &'d Document,
    key: &Key,
) -> (&'d Document, Problem) {
    let mut in_base = problem.path.clone();
    if in_base.0.get(1) == Some(&Segment::Field("workflowSpec".into())) {
        in_base.0.remove(1);
    }
    let unwritten = |document: &Document, path: &Path| {
        document.locate(path, &problem).map_or(usize::MAX, |(_, written)| path.0.len() - written)
    };
    if unwritten(base, &in_base) < unwritten(own, &problem.path) {
        return (base, Problem { object: Some(key.clone()), path: in_base, ..problem });
    }
    (own, problem)
}

/// Sorts by place, and keeps one report of a problem that several objects reach.
fn sort_and_dedup(mut diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    diagnostics.sort_by(|a, b| {
        let [a, b] = [a, b]
            .map(|it| (it.place.as_ref().map(SourceSpan::order), it.severity, it.reached_from.is_some()));
        a.cmp(&b)
    });
    let mut seen = HashSet::new();
    diagnostics.retain(|Diagnostic { place, problem, .. }| {
        let place = place.as_ref().map(SourceSpan::order).map(|(file, offset)| (file.to_owned(), offset));
        seen.insert((place, problem.path.clone(), problem.message.clone()))
    });
    diagnostics
}
