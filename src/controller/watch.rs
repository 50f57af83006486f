//! Watches that give each object as a type of ours, and each listing whole.

use std::borrow::Cow;
use std::fmt::Debug;

use futures::{Stream, StreamExt, future};
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::{WatchStreamExt, watcher};
use podreeve_engine::pod::Pod;
use podreeve_engine::watch::{PartialObjectMetadata, WatchEvent};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::api::{Api, Kind};
use super::connections::WATCH_SECONDS;

pub trait Watchable: DeserializeOwned + Clone + Debug + Send + 'static {
    /// Whether the API server need send no more than the metadata.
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
pub fn named(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

/// Watches a kind in `namespace`, or everywhere if that is empty. It never ends, and logs its failures.
pub fn watch<T: Watchable>(
    api: &Api,
    kind: Kind,
    namespace: &str,
    config: watcher::Config,
) -> impl Stream<Item = WatchEvent<T>> + Send + use<T> {
    let objects = objects(api.client().clone(), kind, namespace);
    changes(api, kind, watcher(objects, config.timeout(WATCH_SECONDS)).default_backoff())
}

pub(super) fn objects<T: Watchable>(
    client: kube::Client,
    kind: Kind,
    namespace: &str,
) -> kube::Api<Watched<T>> {
    let api_version =
        if kind.group.is_empty() { kind.version.into() } else { format!("{}/{}", kind.group, kind.version) };
    let resource = ApiResource {
        group: kind.group.into(),
        version: kind.version.into(),
        api_version,
        kind: String::new(),
        plural: kind.plural.into(),
    };
    match namespace {
        "" => kube::Api::all_with(client, &resource),
        namespace => kube::Api::namespaced_with(client, namespace, &resource),
    }
}

pub(super) fn changes<T: Watchable, S: Stream<Item = watcher::Result<watcher::Event<Watched<T>>>> + Send>(
    api: &Api,
    kind: Kind,
    events: S,
) -> impl Stream<Item = WatchEvent<T>> + Send + use<T, S> {
    let (api, mut listing) = (api.clone(), Vec::new());
    let read = move |watched: Watched<T>| {
        let log =
            |place: &String| tracing::warn!(kind = kind.plural, "passing over {place}, which cannot be read");
        watched.object.inspect_err(log).ok()
    };
    events.filter_map(move |event| {
        future::ready(match event {
            Ok(watcher::Event::Init) => {
                listing.clear();
                None
            }
            Ok(watcher::Event::InitApply(watched)) => {
                listing.extend(read(watched));
                None
            }
            Ok(watcher::Event::InitDone) => Some(WatchEvent::Listed(std::mem::take(&mut listing))),
            Ok(watcher::Event::Apply(watched)) => read(watched).map(WatchEvent::Applied),
            Ok(watcher::Event::Delete(watched)) => read(watched).map(WatchEvent::Left),
            Err(error) => {
                tracing::warn!(kind = kind.plural, %error, "a watch has failed, and will start again");
                api.count_error(kind, "watch");
                None
            }
        })
    })
}

/// What kube's watcher needs of an object, around one of ours.
#[derive(Clone, Debug)]
pub(super) struct Watched<T> {
    meta: ObjectMeta,
    /// Or its name and the field that does not fit, which must not keep the rest of a listing from being read.
    object: Result<T, String>,
}

impl<'de, T: Watchable> Deserialize<'de> for Watched<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(deserializer)?;
        // Not the error's own words, which quote the value.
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

impl<T: Watchable> kube::Resource for Watched<T> {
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
        let read: Vec<Watched<PartialObjectMetadata>> = serde_json::from_value(listing).unwrap();
        let names: Vec<_> = read.into_iter().map(|it| it.object.map(|it| it.metadata.name)).collect();
        assert_eq!(names, [Err("n/bad for its metadata.labels".into()), Ok("good".into())]);
    }
}
