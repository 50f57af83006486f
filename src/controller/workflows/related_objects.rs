//! Watches the other objects that matter to a workflow's worker: its pods' Events, and its daemons' Services.

use futures::stream::{self, Stream, StreamExt};
use jiff::Timestamp;
use podreeve_engine::diagnosis;
use podreeve_engine::watch::{PartialObjectMetadata, WatchEvent};
use podreeve_engine::workflow::ObjectKind;
use podreeve_model::manifest::{Metadata, argo_types};
use podreeve_model::status::{StatedWait, Wait, names};

use crate::controller::api::Api;
use crate::kubernetes::kinds;
use crate::kubernetes::watcher::{Selection, Watchable};

/// The Event reasons for a pod that the kubelet cannot set up. The pod's status does not show them.
const SETUP_FAILURES: [&str; 6] = [
    "FailedMount",
    "FailedAttachVolume",
    "FailedMapVolume",
    "FailedCreatePodSandBox",
    "FailedPrepareDynamicResources",
    "NetworkNotReady",
];
/// The kubelet pulls images only once the pod is set up, so this Event ends any of those failures.
const PULLING: &str = "Pulling";
const PULLED: &str = "Pulled";

pub enum RelatedChange {
    /// Why the kubelet cannot set a pod up or, with `None`, that it now has.
    Setup { namespace: String, pod_uid: String, time: Timestamp, obstacle: Option<StatedWait> },
    /// The start or the end of an image pull, for the stages in a trace.
    Pull { namespace: String, pod_uid: String, event: diagnosis::Event },
    /// A Service or an EndpointSlice has been changed or deleted.
    Object(ObjectKind, Metadata),
    /// A watch has listed again, so any of those objects may have been deleted unseen.
    Relisted,
}

argo_types! {
    pub struct PodEvent {
        pub metadata: Reference,
        pub involved_object: Reference,
        pub reason: String,
        pub message: String,
        pub first_timestamp: Option<Timestamp>,
        pub last_timestamp: Option<Timestamp>,
    }

    pub struct Reference {
        pub namespace: String,
        pub uid: String,
        pub field_path: String,
        pub resource_version: String,
    }
}

impl Watchable for PodEvent {
    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

/// In `namespace`, or everywhere if that is empty. Every container has a `Pulled` Event, and only traces need those.
pub fn watch(api: &Api, namespace: &str, with_pulls: bool) -> impl Stream<Item = RelatedChange> + use<> {
    let events = |fields: &str| {
        let selection = Selection::default().fields(&format!("involvedObject.kind=Pod,{fields}"));
        api.watch(kinds::EVENTS, namespace, selection)
            .flat_map(move |change| stream::iter(of_events(change, with_pulls)))
            .boxed()
    };
    let objects = |kind, collection, labels: &str| {
        let changes =
            api.watch::<PartialObjectMetadata>(collection, namespace, Selection::default().labels(labels));
        let related = changes.map(move |change| match change {
            WatchEvent::Applied(object) | WatchEvent::Left(object) => {
                RelatedChange::Object(kind, object.metadata)
            }
            WatchEvent::Listed(_) => RelatedChange::Relisted,
        });
        related.boxed()
    };
    let our_slices = format!("{},endpointslice.kubernetes.io/managed-by=podreeve.dev", names::WORKFLOW);
    let always = [
        events("type=Warning,reason!=FailedScheduling,reason!=Unhealthy,reason!=BackOff"),
        events(&format!("reason={PULLING}")),
        objects(ObjectKind::Service, kinds::SERVICES, names::WORKFLOW),
        objects(ObjectKind::EndpointSlice, kinds::ENDPOINT_SLICES, &our_slices),
    ];
    stream::select_all(always.into_iter().chain(with_pulls.then(|| events(&format!("reason={PULLED}")))))
}

fn of_events(change: WatchEvent<PodEvent>, with_pulls: bool) -> Vec<RelatedChange> {
    let events = match change {
        WatchEvent::Listed(all) => all,
        WatchEvent::Applied(event) => vec![event],
        WatchEvent::Left(_) => Vec::new(),
    };
    let pulls: Vec<_> = events.iter().filter(|_| with_pulls).filter_map(pull).collect();
    let relevant = events
        .into_iter()
        .filter(|event| event.reason == PULLING || SETUP_FAILURES.contains(&&*event.reason));
    let related = relevant.map(|event| RelatedChange::Setup {
        obstacle: (event.reason != PULLING).then(|| Wait::kubernetes(&event.reason, &event.message)),
        time: event.last_timestamp.unwrap_or_default(),
        namespace: event.metadata.namespace,
        pod_uid: event.involved_object.uid,
    });
    related.chain(pulls).collect()
}

fn pull(event: &PodEvent) -> Option<RelatedChange> {
    let first = event.first_timestamp.filter(|_| [PULLING, PULLED].contains(&&*event.reason))?;
    let (reason, field_path) = (event.reason.clone(), event.involved_object.field_path.clone());
    Some(RelatedChange::Pull {
        namespace: event.metadata.namespace.clone(),
        pod_uid: event.involved_object.uid.clone(),
        event: diagnosis::Event { reason, field_path, first, ..Default::default() },
    })
}
