//! Between a Workflow object's JSON and a [`Workflow`].

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::causes_and_waits::CausesAndWaits;
use super::compression::{deflate, inflate};
use super::{StateAnnotation, Status, Workflow, migration};
use crate::manifest::{Metadata, Object, WorkflowSpec};

/// Argo's clients refuse to write back more than this.
pub const SIZE_LIMIT: usize = 1024 * 1024;
/// Room for what the API server adds, and for the words that end a workflow which has outgrown the limit.
const RESERVE: usize = 24 * 1024;
/// All of an object's annotations share 256 KiB.
const STATE_LIMIT: usize = 192 * 1024;
const PLAIN_STATE: usize = 4096;
/// Compression hides a thousandfold growth, so these bound what an edited object can make us hold.
const INFLATED_NODES: usize = 64 * 1024 * 1024;
const INFLATED_STATE: usize = 8 * 1024 * 1024;
/// What the nodes of a workflow that goes on may take. The rest is room for the words that end them.
pub const NODES_SIZE_LIMIT: usize = INFLATED_NODES / 4 * 3;

const STATE_ANNOTATION: &str = "podreeve.dev/state";
/// It changes only when an earlier Podreeve would misread the state. One that drops a field does not.
const STATE_VERSION: u32 = 2;
/// Written unless an attempt is assigned to a warm pod, which a Podreeve without them would run a second time.
const VERSION_WITHOUT_WARM_PODS: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the workflow's {part} cannot be read: {reason}")]
    Malformed { part: &'static str, reason: String },
    #[error("the workflow's state has version {0}, which only a later Podreeve can read")]
    Version(u32),
}

#[derive(Debug, thiserror::Error)]
pub enum EncodeError {
    #[error("the workflow's {part} has grown to {size} bytes when compressed, past the limit of {limit}")]
    TooLarge { part: &'static str, size: usize, limit: usize },
    #[error("the workflow's {part} has grown to {size} bytes before compression, past the limit of {limit}")]
    TooBulky { part: &'static str, size: usize, limit: usize },
    #[error("the workflow cannot be written: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the workflow cannot be compressed: {0}")]
    Compression(#[from] io::Error),
}

/// The state annotation. `argo resubmit` copies annotations, hence the UID.
#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    uid: String,
    #[serde(flatten)]
    state: T,
}

/// What the annotation holds.
#[derive(Default, Serialize)]
struct StoredState<L> {
    #[serde(flatten)]
    state: L,
    /// `None` if 9d91ad9 wrote it.
    #[serde(flatten)]
    causes_and_waits: Option<CausesAndWaits>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WrittenStatus<'a> {
    #[serde(flatten)]
    rest: &'a Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    nodes: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    compressed_nodes: Option<String>,
}

#[derive(Serialize)]
struct Written<'a> {
    #[serde(flatten)]
    rest: BTreeMap<&'a String, &'a Value>,
    metadata: &'a Object,
    status: WrittenStatus<'a>,
}

impl Workflow {
    pub fn decode(object: Value) -> Result<Self, DecodeError> {
        let Value::Object(mut source) = object else {
            return Err(malformed("object", "it is not a mapping"));
        };
        let mut status = source.remove("status").filter(|status| !status.is_null());
        let compressed = status.as_mut().and_then(|status| status.as_object_mut()?.remove("compressedNodes"));
        let mut status: Status =
            status.map_or_else(|| Ok(Status::default()), |status| read("status", &status))?;
        if let Some(text) = compressed.as_ref().and_then(Value::as_str).filter(|text| !text.is_empty()) {
            status.nodes = inflate("compressedNodes", text, INFLATED_NODES)?;
        }
        if let Some(Value::Object(metadata)) = source.get_mut("metadata") {
            metadata.remove("managedFields"); // the server keeps its own when a write has none
        }
        let mut metadata: Metadata = read("metadata", source.get("metadata").unwrap_or(&Value::Null))?;
        let StoredState { mut state, causes_and_waits } = match metadata.annotations.remove(STATE_ANNOTATION)
        {
            Some(text) => decode_state(&text, &metadata.uid)?,
            None => StoredState::default(),
        };
        match causes_and_waits {
            Some(stored) => stored.apply(&mut status),
            None => migration::read_messages(&mut status, &mut state),
        }
        Ok(Self { metadata, spec: decode_spec(&source), status, state, source: Arc::new(source) })
    }

    /// As [`Self::decode`], but a state annotation or a status that someone has damaged is left out, so that
    /// the workflow can at least be ended. The damage is the second value.
    pub fn decode_or_salvage(mut object: Value) -> Result<(Self, Option<DecodeError>), DecodeError> {
        let damage = match Self::decode(object.clone()) {
            Err(damage @ DecodeError::Malformed { .. }) => damage,
            other => return other.map(|workflow| (workflow, None)),
        };
        if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
            annotations.remove(STATE_ANNOTATION);
        }
        let salvaged = Self::decode(object.clone()).or_else(|_| {
            object.get_mut("status").map(Value::take);
            Self::decode(object)
        });
        Ok((salvaged?, Some(damage)))
    }

    /// The whole object, as JSON that fits the API server and Argo's clients.
    /// Its nodes are compressed only if it would not fit otherwise, since not every client can read them then.
    pub fn encode(&self) -> Result<Vec<u8>, EncodeError> {
        self.encode_compressing_above(None)
    }

    /// As [`Self::encode`], but more than `max_plain_nodes` are compressed even if they would fit.
    pub fn encode_compressing_above(&self, max_plain_nodes: Option<usize>) -> Result<Vec<u8>, EncodeError> {
        // The end must be stored, even if clients cannot rewrite it.
        let (limit, inflated) = match self.state.aborted.is_some() || self.status.is_finished() {
            true => (SIZE_LIMIT + SIZE_LIMIT / 4, INFLATED_NODES),
            false => (SIZE_LIMIT - RESERVE, NODES_SIZE_LIMIT),
        };
        let metadata = self.written_metadata()?;
        let nodes = to_raw_value(&self.status.nodes)?;
        if nodes.get().len() <= SIZE_LIMIT && max_plain_nodes.is_none_or(|max| self.status.nodes.len() <= max)
        {
            let plain = self.write(&metadata, Some(&nodes), None)?;
            if plain.len() <= SIZE_LIMIT - RESERVE {
                return Ok(plain);
            }
        }
        let compressed =
            self.write(&metadata, None, Some(deflate("status", nodes.get().as_bytes(), inflated)?))?;
        match compressed.len() {
            size if size > limit => Err(EncodeError::TooLarge { part: "status", size, limit }),
            _ => Ok(compressed),
        }
    }

    /// The whole object for people and programs to read: never compressed, and of any size.
    pub fn to_json(&self) -> Result<Value, EncodeError> {
        let nodes = to_raw_value(&self.status.nodes)?;
        Ok(serde_json::from_slice(&self.write(&self.written_metadata()?, Some(&nodes), None)?)?)
    }

    /// As [`Self::to_json`], but as text and with other labels.
    pub fn to_json_labelled(&self, labels: &BTreeMap<String, String>) -> Result<String, EncodeError> {
        let mut metadata = self.written_metadata()?;
        metadata.insert("labels".into(), serde_json::to_value(labels)?);
        let json = self.write(&metadata, Some(&to_raw_value(&self.status.nodes)?), None)?;
        Ok(String::from_utf8(json).map_err(io::Error::other)?)
    }

    fn write(
        &self,
        metadata: &Object,
        nodes: Option<&RawValue>,
        compressed_nodes: Option<String>,
    ) -> Result<Vec<u8>, EncodeError> {
        let nodes = nodes.filter(|_| !self.status.nodes.is_empty());
        let rest = self.source.iter().filter(|(key, _)| *key != "metadata").collect();
        let status = WrittenStatus { rest: &self.status, nodes, compressed_nodes };
        Ok(serde_json::to_vec(&Written { rest, metadata, status })?)
    }

    fn written_metadata(&self) -> Result<Object, EncodeError> {
        let mut annotations = self.metadata.annotations.clone();
        if self.state != StateAnnotation::default()
            || self.status.phase.is_some()
            || !self.status.nodes.is_empty()
        {
            let state =
                StoredState { state: &self.state, causes_and_waits: Some(CausesAndWaits::of(&self.status)) };
            annotations.insert(STATE_ANNOTATION.into(), encode_state(state, &self.metadata.uid)?);
        }
        let mut metadata =
            self.source.get("metadata").and_then(Value::as_object).cloned().unwrap_or_default();
        metadata.insert("labels".into(), serde_json::to_value(&self.metadata.labels)?);
        metadata.insert("annotations".into(), serde_json::to_value(annotations)?);
        if !self.metadata.resource_version.is_empty() {
            metadata.insert("resourceVersion".into(), self.metadata.resource_version.clone().into());
        }
        match self.metadata.finalizers.as_slice() {
            [] => metadata.remove("finalizers"),
            finalizers => metadata.insert("finalizers".into(), finalizers.into()),
        };
        Ok(metadata)
    }
}

impl StateAnnotation {
    /// The state annotation of a Workflow object, without the cost of reading the rest. It is empty if it is damaged.
    pub fn of(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let metadata = &object["metadata"];
        let versioned = text(&metadata["annotations"][STATE_ANNOTATION]).zip(text(&metadata["uid"]));
        versioned
            .and_then(|(text, uid)| decode_state(&text, &uid).ok().map(|state| state.state))
            .unwrap_or_default()
    }
}

pub(super) fn decode_spec(source: &Object) -> Result<Arc<WorkflowSpec>, String> {
    let spec = source.get("spec").ok_or("the workflow has no spec")?;
    crate::manifest::read_spec(spec).map(Arc::new)
}

fn decode_state(text: &str, uid: &str) -> Result<StoredState<StateAnnotation>, DecodeError> {
    const PART: &str = "podreeve.dev/state annotation";
    let versioned: Versioned<Value> = match text.starts_with('{') {
        true => serde_json::from_str(text).map_err(|error| malformed(PART, error))?,
        false => inflate(PART, text, INFLATED_STATE)?,
    };
    match versioned {
        Versioned { uid: owner, .. } if owner != uid => Ok(StoredState::default()),
        Versioned { version, .. } if version > STATE_VERSION => Err(DecodeError::Version(version)),
        Versioned { state, .. } => Ok(StoredState {
            state: read(PART, &state)?,
            causes_and_waits: CausesAndWaits::deserialize(&state).ok(),
        }),
    }
}

fn encode_state(state: StoredState<&StateAnnotation>, uid: &str) -> Result<String, EncodeError> {
    const PART: &str = "state annotation";
    let version = if state.state.warm_pods.is_empty() { VERSION_WITHOUT_WARM_PODS } else { STATE_VERSION };
    let plain = serde_json::to_string(&Versioned { version, uid: uid.into(), state })?;
    let text =
        if plain.len() <= PLAIN_STATE { plain } else { deflate(PART, plain.as_bytes(), INFLATED_STATE)? };
    match text.len() {
        size if size > STATE_LIMIT => Err(EncodeError::TooLarge { part: PART, size, limit: STATE_LIMIT }),
        _ => Ok(text),
    }
}

/// By reference, as specs are read: each other way would compile the whole of Argo's types once more.
fn read<T: DeserializeOwned>(part: &'static str, value: &Value) -> Result<T, DecodeError> {
    serde_path_to_error::deserialize(value).map_err(|error| malformed(part, error))
}

pub(super) fn malformed(part: &'static str, reason: impl ToString) -> DecodeError {
    DecodeError::Malformed { part, reason: reason.to_string() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::status::Node;

    fn workflow(nodes: usize, name: impl Fn() -> String) -> Workflow {
        let metadata = json!({"name": "w", "uid": "1", "ownerReferences": [{"name": "o"}]});
        let mut workflow =
            Workflow::decode(json!({"metadata": metadata, "spec": {"fromTheFuture": 2}})).unwrap();
        let node = |n| (format!("w-{n}"), Node { id: format!("w-{n}"), name: name(), ..Node::default() });
        workflow.status.nodes = (0..nodes).map(node).collect();
        workflow.state.epoch = 3;
        workflow
    }

    fn written(workflow: &Workflow) -> Value {
        serde_json::from_slice(&workflow.encode().unwrap()).unwrap()
    }

    #[test]
    fn fields_that_we_do_not_know_are_written_back() {
        let object = written(&workflow(1, String::new));
        assert_eq!(object["spec"], json!({"fromTheFuture": 2}));
        assert_eq!(object["metadata"]["ownerReferences"], json!([{"name": "o"}]));
        assert_eq!(object["status"].get("finishedAt"), Some(&Value::Null));
    }

    #[test]
    fn a_large_tree_is_compressed_and_read_back() {
        for before in [workflow(12_000, String::new), workflow(3, || "x".repeat(500_000))] {
            let object = written(&before);
            assert!(
                object["status"]["compressedNodes"].is_string() && object["status"].get("nodes").is_none()
            );
            let after = Workflow::decode(object).unwrap();
            assert_eq!((after.status, after.state), (before.status, before.state));
        }
    }

    #[test]
    fn nodes_that_fit_are_compressed_only_if_the_setting_asks() {
        let is_plain = |max| {
            let object: Value =
                serde_json::from_slice(&workflow(2000, String::new).encode_compressing_above(max).unwrap())
                    .unwrap();
            object["status"]["nodes"].is_object()
        };
        assert_eq!([None, Some(2000), Some(1999)].map(is_plain), [true, true, false]);
    }

    #[test]
    fn unknown_fields_of_the_status_and_of_its_nodes_are_written_back() {
        let node = json!({"id": "w", "name": "w", "taskResultSynced": true});
        let status = json!({"taskResultsCompletionStatus": {"w": true}, "nodes": {"w": node}});
        let mut workflow = Workflow::decode(json!({"metadata": {}, "status": status})).unwrap();
        workflow = Workflow::decode(
            serde_json::from_slice(&workflow.encode_compressing_above(Some(0)).unwrap()).unwrap(),
        )
        .unwrap();
        let status = written(&workflow)["status"].take();
        assert_eq!(status["taskResultsCompletionStatus"], json!({"w": true}));
        assert_eq!(
            (&status["nodes"]["w"]["taskResultSynced"], status.get("compressedNodes")),
            (&json!(true), None)
        );
    }

    #[test]
    fn a_tree_that_does_not_fit_is_refused() {
        let random = std::cell::RefCell::new(fastrand::Rng::with_seed(1));
        let noise = || std::iter::repeat_with(|| random.borrow_mut().alphanumeric()).take(400_000).collect();
        assert!(matches!(workflow(3, noise).encode(), Err(EncodeError::TooLarge { part: "status", .. })));
    }

    #[test]
    fn a_state_annotation_that_would_swell_is_neither_read_nor_written() {
        let swollen = json!({"version": 1, "uid": "1", "aborted": "x".repeat(INFLATED_STATE)}).to_string();
        let annotations = json!({STATE_ANNOTATION: deflate("", swollen.as_bytes(), usize::MAX).unwrap()});
        let error =
            Workflow::decode(json!({"metadata": {"uid": "1", "annotations": annotations}})).unwrap_err();
        assert!(error.to_string().ends_with("it holds more than 8388608 bytes"), "{error}");
        let mut workflow = workflow(0, String::new);
        workflow.state.aborted = Some(swollen);
        assert!(matches!(workflow.encode(), Err(EncodeError::TooBulky { .. })));
    }

    #[test]
    fn nodes_that_would_swell_in_memory_are_not_read() {
        let nodes = format!(r#"{{{}"last":{{"name":"\"{{:"}}}}"#, r#""a":{},"#.repeat(100_000));
        let status = json!({"compressedNodes": deflate("", nodes.as_bytes(), usize::MAX).unwrap()});
        let error = Workflow::decode(json!({"metadata": {}, "status": status})).unwrap_err();
        assert!(error.to_string().ends_with("100001 nodes, past the limit of 100000"), "{error}");
    }

    #[test]
    fn a_state_annotation_copied_from_another_workflow_is_ignored() {
        let mut object = written(&workflow(0, String::new));
        object["metadata"]["uid"] = "2".into();
        assert_eq!(Workflow::decode(object).unwrap().state, StateAnnotation::default());
    }

    #[test]
    fn a_later_versions_state_annotation_is_refused() {
        let annotations = json!({STATE_ANNOTATION: r#"{"version": 3, "uid": "1"}"#});
        let object = json!({"metadata": {"uid": "1", "annotations": annotations}});
        assert!(matches!(Workflow::decode(object), Err(DecodeError::Version(3))));
    }
}
