//! What a diagnosis goes by, beyond a workflow and its pods. A user may have the right to read none of it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use podreeve_model::manifest::Metadata;
use podreeve_model::status::Lock;
use podreeve_model::status::names::WRITE_REFUSED;
use serde_json::Value;

use crate::pod::Pod;

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub now: Timestamp,
    pub flags: SuggestedFlags,
    pub controller: Controller,
    /// The controller's setting.
    pub node_lost_seconds: Option<u32>,
    pub hosts: Hosts,
    /// By the UID of what they are about, oldest first.
    pub events: BTreeMap<String, Vec<Event>>,
    /// For each lock, the workflows that hold it, as `NAMESPACE/NAME`.
    pub holders: BTreeMap<Lock, Vec<String>>,
}

/// What makes a suggested command look where this one did.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum SuggestedFlags {
    #[default]
    Local,
    /// `--context` and `--kubeconfig`, if they were given, quoted for a shell and each after a space.
    Cluster(String),
}

/// What the Lease says.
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
    pub part: String,
    /// That of the object, as the Event found it.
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
                part: text("/involvedObject/fieldPath").into(),
                resource_version: text("/involvedObject/resourceVersion").into(),
                first,
                last,
            });
        }
        self.events.values_mut().for_each(|events| events.sort_by_key(|event| event.last));
    }

    pub fn events_of(&self, uid: &str) -> impl DoubleEndedIterator<Item = &Event> {
        self.events.get(uid).into_iter().flatten()
    }

    /// The controller's word that it may not change this object. It holds for as long as the object is unchanged.
    pub fn refusal(&self, object: &Metadata) -> Option<&Event> {
        let mut events = self.events_of(&object.uid);
        events
            .rfind(|event| event.reason == WRITE_REFUSED && event.resource_version == object.resource_version)
    }

    pub fn pulls(&self, pod: &Pod) -> Vec<Pull<'_>> {
        let with =
            |reason: &'static str| self.events_of(&pod.metadata.uid).filter(move |it| it.reason == reason);
        let ended = |began: &Event| with("Pulled").find(|it| it.part == began.part).map(|it| it.first);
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
    /// `purpose`, and the command that serves it. `None` for a local run, which no command reaches.
    pub fn suggest(&self, purpose: &str, command: &str, namespace: &str) -> Option<String> {
        match self {
            Self::Local => None,
            Self::Cluster(flags) if namespace.is_empty() => Some(format!("{purpose}: {command}{flags}")),
            Self::Cluster(flags) => Some(format!("{purpose}: {command} -n {namespace}{flags}")),
        }
    }
}
