//! The objects in the files that a run was given, which stand in for its namespace.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use podreeve_engine::workflow::{Answer, ObjectKind, ObjectRequest, Verb};
use podreeve_model::manifest::strategic_merge;
use podreeve_model::status::Lock;
use serde_json::Value;

/// The keys of a ConfigMap or a Secret, and their values.
pub type Data = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataKind {
    ConfigMap,
    Secret,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LookupError {
    #[error("{0:?} {1:?} is in none of the files given; add its manifest to the command line")]
    Absent(DataKind, String),
    #[error("{0:?} {1:?} has no key {2:?}")]
    NoKey(DataKind, String, String),
    #[error("the key {2:?} of {0:?} {1:?} is not base64")]
    Encoding(DataKind, String, String),
}

/// By kind and name. A run has one namespace, and of objects that share a name it keeps the first.
#[derive(Debug, Default)]
pub struct Objects(BTreeMap<(String, String), Value>);

/// The ConfigMaps that `memoize` has written, by name. They last as long as the run.
#[derive(Debug, Default)]
pub struct Caches(BTreeMap<String, Value>);

impl Caches {
    /// `None` if the object request is not about one of them.
    pub fn answer(&mut self, object_request: &ObjectRequest, object: &Value) -> Option<Answer> {
        match (object_request.verb, object_request.kind) {
            (Verb::Merge(_), _) => {
                strategic_merge(self.0.entry(object_request.name.clone()).or_default(), object)
            }
            (Verb::Read, ObjectKind::ConfigMap) => {}
            _ => return None,
        }
        self.0.get(&object_request.name).cloned().map(Answer::Found)
    }
}

impl FromIterator<Value> for Objects {
    fn from_iter<I: IntoIterator<Item = Value>>(objects: I) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let keyed = |object: Value| ((text(&object["kind"]), text(&object["metadata"]["name"])), object);
        let all: Vec<_> = objects.into_iter().map(keyed).collect();
        Self(all.into_iter().rev().collect())
    }
}

impl Objects {
    fn get(&self, kind: &str, name: &str) -> Option<&Value> {
        self.0.get(&(kind.to_owned(), name.to_owned()))
    }

    /// Answers one of the engine's object requests. Nothing needs creating or deleting: a PersistentVolumeClaim is
    /// a folder that is made on first use, and a local pod needs no PodDisruptionBudget.
    pub fn answer(&self, object_request: &ObjectRequest, object: &Value) -> Answer {
        let kind = format!("{:?}", object_request.kind);
        match object_request.verb {
            Verb::Read => {
                self.get(&kind, &object_request.name).cloned().map_or(Answer::Absent, Answer::Found)
            }
            Verb::Create | Verb::Apply(_) | Verb::Merge(_) => Answer::Found(object.clone()),
            Verb::Delete => Answer::Absent,
        }
    }

    /// The ConfigMap that holds a semaphore's size.
    pub fn semaphore(&self, lock: &Lock) -> Result<&Value, String> {
        let (Lock::Semaphore { name, .. } | Lock::Mutex { name, .. }) = lock;
        self.get("ConfigMap", name).ok_or_else(|| "it is in none of the files given".into())
    }

    /// All that a ConfigMap or a Secret holds, or `None` if it is absent and may be.
    pub fn data(&self, data_kind: DataKind, name: &str, optional: bool) -> Result<Option<Data>, LookupError> {
        let (kind, encoded, plain) = match data_kind {
            DataKind::ConfigMap => ("ConfigMap", "binaryData", "data"),
            DataKind::Secret => ("Secret", "data", "stringData"),
        };
        let Some(object) = self.get(kind, name) else {
            return if optional { Ok(None) } else { Err(LookupError::Absent(data_kind, name.into())) };
        };
        let entries = |field: &str| {
            object[field].as_object().into_iter().flatten().map(|(key, value)| match value {
                Value::String(text) => (key.clone(), text.clone()),
                Value::Null => (key.clone(), String::new()),
                other => (key.clone(), other.to_string()),
            })
        };
        let mut data = Data::new();
        for (key, text) in entries(encoded) {
            // `base64` wraps its output, and the API server passes over the line ends.
            let bytes = STANDARD.decode(text.replace(['\r', '\n'], ""));
            data.insert(key.clone(), bytes.map_err(|_| LookupError::Encoding(data_kind, name.into(), key))?);
        }
        data.extend(entries(plain).map(|(key, text)| (key, text.into_bytes())));
        Ok(Some(data))
    }
}
