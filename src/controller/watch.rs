//! Watches that give each object as a type of ours, and each listing whole.

use std::borrow::Cow;
use std::fmt::Debug;

use futures::{Stream, StreamExt, future};
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::{WatchStreamExt, watcher};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::api::{Api, Kind};
use crate::manifest::{Metadata, argo_types};
use crate::pod::Pod;

pub enum Change<T> {
    /// All that there are: first, and again whenever the watch has had to start over. It must stay a
    /// consistent read: a listing that missed a workflow would give its locks away.
    Listed(Vec<T>),
    Applied(T),
    /// It was deleted, or no longer fits the selector.
    Left(T),
}

pub trait Watchable: DeserializeOwned + Clone + Debug + Send + 'static {
    /// Whether the API server need send no more than the metadata.
    const METADATA_ONLY: bool = false;

    fn resource_version(&self) -> &str;
}

argo_types! {
    /// An object's metadata alone.
    pub struct Stub {
        pub metadata: Metadata,
    }
}

impl Watchable for Stub {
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
) -> impl Stream<Item = Change<T>> + Send + use<T> {
    let api_version =
        if kind.group.is_empty() { kind.version.into() } else { format!("{}/{}", kind.group, kind.version) };
    let resource = ApiResource {
        group: kind.group.into(),
        version: kind.version.into(),
        api_version,
        kind: String::new(),
        plural: kind.plural.into(),
    };
    let objects = match namespace {
        "" => kube::Api::<Watched<T>>::all_with(api.client().clone(), &resource),
        namespace => kube::Api::namespaced_with(api.client().clone(), namespace, &resource),
    };
    let (api, mut listing) = (api.clone(), Vec::new());
    watcher(objects, config).default_backoff().filter_map(move |event| {
        future::ready(match event {
            Ok(watcher::Event::Init) => {
                listing.clear();
                None
            }
            Ok(watcher::Event::InitApply(watched)) => {
                listing.push(watched.object);
                None
            }
            Ok(watcher::Event::InitDone) => Some(Change::Listed(std::mem::take(&mut listing))),
            Ok(watcher::Event::Apply(watched)) => Some(Change::Applied(watched.object)),
            Ok(watcher::Event::Delete(watched)) => Some(Change::Left(watched.object)),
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
struct Watched<T> {
    meta: ObjectMeta,
    object: T,
}

impl<'de, T: Watchable> Deserialize<'de> for Watched<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = T::deserialize(deserializer)?;
        let meta =
            ObjectMeta { resource_version: Some(object.resource_version().into()), ..ObjectMeta::default() };
        Ok(Self { meta, object })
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
