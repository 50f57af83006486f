//! What a diagnosis uses besides a workflow and its pods. All of it is optional, since the user may lack the
//! right to read it.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use podreeve_model::manifest::Metadata;
use podreeve_model::status::names::WRITE_REFUSED;
use podreeve_model::status::{Lock, Node, NodeId};
use serde_json::Value;

use crate::pod::Pod;
use crate::timeline::{AttemptRecord, ItemRecord};

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub now: Timestamp,
    pub flags: SuggestedFlags,
    pub controller: Controller,
    /// Where that controller is installed, if it was found.
    pub controller_namespace: Option<String>,
    /// The controller's `nodeLostSeconds`, if its ConfigMap could be read.
    pub node_lost_seconds: Option<u32>,
    pub hosts: Hosts,
    /// Events by the UID of the object that they are about, oldest first.
    pub events: BTreeMap<String, Vec<Event>>,
    /// For each lock, the workflows that hold it, as `NAMESPACE/NAME`.
    pub holders: BTreeMap<Lock, Vec<String>>,
    /// What the archive has kept of the pods.
    pub recorded: HashMap<NodeId, AttemptRecord>,
    /// What the reused pods tell of their items.
    pub items: HashMap<NodeId, ItemRecord>,
}

/// The flags that a suggested command needs in order to reach the same cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum SuggestedFlags {
    #[default]
    Local,
    /// `--context` and `--kubeconfig`, if they were given, quoted for a shell and each after a space.
    Cluster(String),
}

/// Whether a controller is running, according to its Lease.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Controller {
    #[default]
    Unknown,
    Leading,
    Absent {
        since: Option<Timestamp>,
    },
}

/// The cluster's nodes that are not Ready, and since when. `None` if they cannot be read.
#[derive(Clone, Debug, Default)]
pub struct Hosts(pub Option<BTreeMap<String, Timestamp>>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    pub reason: String,
    pub message: String,
    pub warning: bool,
    /// The container, if it is about one.
    pub field_path: String,
    /// The object's resource version when the Event was recorded.
    pub resource_version: String,
    pub first: Timestamp,
    pub last: Timestamp,
}

/// The fetching of one container's image.
pub struct Pull<'a> {
    pub began: &'a Event,
    pub ended: Option<Timestamp>,
}

impl Facts {
    pub fn add_events(&mut self, objects: &[Value]) {
        for object in objects {
            let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
            let time = |pointer| text(pointer).parse().or_else(|_| text("/eventTime").parse());
            let (Ok(first), Ok(last)) = (time("/firstTimestamp"), time("/lastTimestamp")) else { continue };
            self.events.entry(text("/involvedObject/uid").into()).or_default().push(Event {
                reason: text("/reason").into(),
                message: text("/message").into(),
                warning: text("/type") == "Warning",
                field_path: text("/involvedObject/fieldPath").into(),
                resource_version: text("/involvedObject/resourceVersion").into(),
                first,
                last,
            });
        }
        self.events.values_mut().for_each(|events| events.sort_by_key(|event| event.last));
    }

    pub fn record_of(&self, node: &Node) -> Option<&AttemptRecord> {
        let of_item = self.items.get(&node.id).map(|item| &item.record);
        let record = of_item.or_else(|| self.recorded.get(&node.id).filter(|record| record.is_of(node)));
        record.filter(|_| node.phase.is_finished())
    }

    pub fn events_of(&self, uid: &str) -> impl DoubleEndedIterator<Item = &Event> {
        self.events.get(uid).into_iter().flatten()
    }

    /// The Event in which the controller reports that its write to this object was refused. It applies only
    /// while the object is unchanged.
    pub fn refusal(&self, object: &Metadata) -> Option<&Event> {
        let mut events = self.events_of(&object.uid);
        events
            .rfind(|event| event.reason == WRITE_REFUSED && event.resource_version == object.resource_version)
    }

    pub fn pulls(&self, pod: &Pod) -> Vec<Pull<'_>> {
        let with =
            |reason: &'static str| self.events_of(&pod.metadata.uid).filter(move |it| it.reason == reason);
        let ended =
            |began: &Event| with("Pulled").find(|it| it.field_path == began.field_path).map(|it| it.first);
        with("Pulling").map(|began| Pull { began, ended: ended(began) }).collect()
    }
}

impl Hosts {
    /// When the pod's node stopped being Ready, if it has.
    pub fn unready_since(&self, pod: &Pod) -> Option<Timestamp> {
        if let Some(unready) = &self.0 {
            return unready.get(&pod.spec.node_name).copied();
        }
        // The control plane marks a silent node's pods not Ready, and leaves the rest as the kubelet wrote it.
        let ready =
            pod.condition("Ready").filter(|ready| ready.status == "False" && ready.reason.is_empty())?;
        pod.condition("ContainersReady").filter(|containers| containers.status == "True")?;
        ready.last_transition_time
    }
}

impl SuggestedFlags {
    /// Advice in the form `purpose: command`. `None` for a local run, where cluster commands do not apply.
    pub fn suggest(&self, purpose: &str, command: &str, namespace: &str) -> Option<String> {
        match self {
            Self::Local => None,
            Self::Cluster(flags) if namespace.is_empty() => Some(format!("{purpose}: {command}{flags}")),
            Self::Cluster(flags) => Some(format!("{purpose}: {command} -n {namespace}{flags}")),
        }
    }
}
