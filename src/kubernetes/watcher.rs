//! Watches that last: kube's watcher, which lists, watches and starts over, with objects read as types of ours.

use std::borrow::Cow;
use std::fmt::Debug;
use std::future::ready;

use futures::{Stream, StreamExt, TryStreamExt};
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
/// The label and field selectors of a watch.
pub use kube::runtime::watcher::Config as Selection;
use kube::runtime::watcher::{self, Event};
use podreeve_engine::pod::Pod;
use podreeve_engine::watch::{PartialObjectMetadata, WatchEvent};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Client;
use super::kinds::Kind;

/// The API server is asked to end each watch after this long, so that a longer silence proves a dead connection.
pub(super) const WATCH_SECONDS: u32 = 20;

pub type WatcherEvent<T> = watcher::Result<Event<T>>;

pub trait Watchable: DeserializeOwned + Clone + Debug + Send + 'static {
    /// Whether to ask the API server for only the metadata.
    const METADATA_ONLY: bool = false;

    fn resource_version(&self) -> &str;
}

impl Watchable for PartialObjectMetadata {
    const METADATA_ONLY: bool = true;

    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl Watchable for Pod {
    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl Watchable for Value {
    fn resource_version(&self) -> &str {
        self["metadata"]["resourceVersion"].as_str().unwrap_or_default()
    }
}

/// Selects the objects of one name.
pub fn named(name: &str) -> Selection {
    Selection::default().fields(&format!("metadata.name={name}"))
}

/// Watches a kind in `namespace`, or everywhere if that is empty, and skips the objects that do not fit `T`.
///
/// The stream never ends. After an error it starts over as soon as it is polled, so the caller must add a backoff.
pub fn events<T: Watchable>(
    client: &Client,
    kind: Kind,
    namespace: &str,
    selection: Selection,
) -> impl Stream<Item = WatcherEvent<T>> + Send + use<T> {
    let read = move |parsed: Parsed<T>| {
        let log =
            |what: &String| tracing::warn!(kind = kind.plural, "passing over {what}, which cannot be read");
        parsed.object.inspect_err(log).ok()
    };
    let events = watcher::watcher(kube_api(client, kind, namespace), selection.timeout(WATCH_SECONDS));
    events.try_filter_map(move |event| {
        ready(Ok(match event {
            Event::Init => Some(Event::Init),
            Event::InitApply(parsed) => read(parsed).map(Event::InitApply),
            Event::InitDone => Some(Event::InitDone),
            Event::Apply(parsed) => read(parsed).map(Event::Apply),
            Event::Delete(parsed) => read(parsed).map(Event::Delete),
        }))
    })
}

/// Gathers the items of each list into one event, so that the receiver can tell which objects have gone.
pub fn with_whole_lists<T>(events: impl Stream<Item = Event<T>>) -> impl Stream<Item = WatchEvent<T>> {
    let mut list = Vec::new();
    events.filter_map(move |event| {
        ready(match event {
            Event::Init => {
                list.clear();
                None
            }
            Event::InitApply(object) => {
                list.push(object);
                None
            }
            Event::InitDone => Some(WatchEvent::Listed(std::mem::take(&mut list))),
            Event::Apply(object) => Some(WatchEvent::Applied(object)),
            Event::Delete(object) => Some(WatchEvent::Left(object)),
        })
    })
}

/// Opens a watch and closes it again, to learn whether the API server allows it.
pub async fn probe(client: &Client, kind: Kind, namespace: &str, fields: &str) -> kube::Result<()> {
    let options = kube::api::WatchParams::default().fields(fields).timeout(1);
    kube_api::<PartialObjectMetadata>(client, kind, namespace).watch(&options, "0").await.map(drop)
}

/// Wraps `client` to call `accepted` whenever the API server accepts a watch. kube's watcher does not report that.
pub fn on_accepted(client: &Client, accepted: impl Fn() + Clone + Send + Sync + 'static) -> Client {
    let (inner, namespace) = (client.kube().clone(), client.kube().default_namespace());
    let service = tower::service_fn(move |request| {
        let (inner, accepted, is_watch) = (inner.clone(), accepted.clone(), is_watch(&request));
        async move {
            let response = inner.send(request).await;
            if is_watch && response.as_ref().is_ok_and(|it| it.status().is_success()) {
                accepted();
            }
            response
        }
    });
    kube::Client::new(service, namespace).into()
}

pub(super) fn is_watch(request: &hyper::Request<kube::client::Body>) -> bool {
    request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"))
}

fn kube_api<T: Watchable>(client: &Client, kind: Kind, namespace: &str) -> kube::Api<Parsed<T>> {
    let resource = ApiResource {
        group: kind.group.into(),
        version: kind.version.into(),
        api_version: kind.api_version(),
        kind: String::new(),
        plural: kind.plural.into(),
    };
    match namespace {
        "" => kube::Api::all_with(client.kube().clone(), &resource),
        namespace => kube::Api::namespaced_with(client.kube().clone(), namespace, &resource),
    }
}

/// One of our types, with the resource version that kube's watcher needs.
#[derive(Clone, Debug)]
struct Parsed<T> {
    meta: ObjectMeta,
    /// The error names the object and the field that does not fit. It must not fail the whole list.
    object: Result<T, String>,
}

impl<'de, T: Watchable> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(deserializer)?;
        // serde's own message is left out, since it quotes the value, which may be a secret.
        let object = serde_path_to_error::deserialize::<_, T>(&json).map_err(|error| {
            let text = |field: &str| json["metadata"][field].as_str().unwrap_or_default();
            format!("{}/{} for its {}", text("namespace"), text("name"), error.path())
        });
        let version = object.as_ref().map_or(json.resource_version(), T::resource_version);
        Ok(Self {
            meta: ObjectMeta { resource_version: Some(version.into()), ..ObjectMeta::default() },
            object,
        })
    }
}

impl<T: Watchable> kube::Resource for Parsed<T> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn metadata_api() -> bool {
        T::METADATA_ONLY
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_item_that_does_not_fit_fails_alone_and_is_not_quoted() {
        let item = |name, labels| json!({"metadata": {"namespace": "n", "name": name, "labels": labels}});
        let listing = json!([item("bad", json!("private")), item("good", json!({}))]);
        let read: Vec<Parsed<PartialObjectMetadata>> = serde_json::from_value(listing).unwrap();
        let names: Vec<_> = read.into_iter().map(|it| it.object.map(|it| it.metadata.name)).collect();
        assert_eq!(names, [Err("n/bad for its metadata.labels".into()), Ok("good".into())]);
    }
}
