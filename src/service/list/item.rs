//! A workflow in a list: its JSON as text, and beside it the few fields by which lists select and order.

use std::collections::BTreeMap;

use jiff::Timestamp;
use podreeve_model::status::{Phase, names};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::archive::Query;

pub struct Item {
    pub uid: String,
    pub name: String,
    labels: BTreeMap<String, String>,
    phase: Phase,
    pub created_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub is_from_archive: bool,
    /// Its nodes are as they are stored, which may be compressed.
    pub json: Box<str>,
}

impl Item {
    pub(super) fn new(mut object: Value, is_from_archive: bool) -> Self {
        without_type(&mut object);
        for part in ["spec", "status"] {
            object.as_object_mut().map(|object| object.entry(part).or_insert(json!({})));
        }
        let (metadata, status) = (&object["metadata"], &object["status"]);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let time = |value: &Value| value.as_str()?.parse().ok();
        Self {
            uid: text(&metadata["uid"]),
            name: text(&metadata["name"]),
            labels: Deserialize::deserialize(&metadata["labels"]).unwrap_or_default(),
            phase: Deserialize::deserialize(&status["phase"]).unwrap_or_default(),
            created_at: time(&metadata["creationTimestamp"]),
            started_at: time(&status["startedAt"]),
            finished_at: time(&status["finishedAt"]),
            is_from_archive,
            json: object.to_string().into(),
        }
    }

    pub(super) fn label(&self, key: &str) -> &str {
        self.labels.get(key).map_or("", String::as_str)
    }

    pub(super) fn is_archived(&self) -> bool {
        self.label(names::ARCHIVING_STATUS) == names::ARCHIVED
    }

    /// As the archive would select it, but for the namespace.
    pub(super) fn matches(&self, query: &Query) -> bool {
        let started = self.started_at.or(self.created_at);
        query.names.iter().all(|(filter, text)| filter.matches(&self.name, text))
            && query.labels.matches(&self.labels)
            && (query.phases.is_empty() || query.phases.contains(&self.phase))
            && query.started_from.is_none_or(|from| started >= Some(from))
            && query.started_until.is_none_or(|until| started <= Some(until))
            && query.finished_before.is_none_or(|before| self.finished_at.is_some_and(|end| end < before))
    }
}

/// Argo's answers do not say what they are. The managed fields are large, and of use only to the API server.
pub fn without_type(object: &mut Value) {
    if let Value::Object(fields) = object {
        fields.retain(|key, _| key != "apiVersion" && key != "kind");
        fields
            .get_mut("metadata")
            .and_then(Value::as_object_mut)
            .map(|metadata| metadata.remove("managedFields"));
    }
}
