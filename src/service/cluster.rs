//! Requests to one namespace of a cluster, with the user's own rights, and with objects as JSON.

use std::time::Duration;

use futures::{AsyncBufRead, AsyncReadExt};
use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, ListParams, LogParams, ObjectList, Patch, PatchParams,
    PostParams, Preconditions,
};
use podreeve_engine::pod::Pod;
use podreeve_model::manifest::Metadata;
use serde_json::{Value, json};

use super::{Error, KubeconfigFlags, read};
use crate::kubernetes::kinds::{Kind, PODS};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A little longer than the API server's own limit.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);
/// As kubectl's.
const PAGE: u32 = 500;
const FIELD_MANAGER: &str = "podreeve-cli";

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    server: String,
    namespace: String,
}

/// Which objects of a kind, in the syntax of `kubectl get -l` and `--field-selector`. Empty means all.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    pub labels: String,
    pub fields: String,
}

impl Selector {
    pub fn labels(labels: impl Into<String>) -> Self {
        Self { labels: labels.into(), ..Self::default() }
    }

    pub fn fields(fields: impl Into<String>) -> Self {
        Self { fields: fields.into(), ..Self::default() }
    }
}

impl Cluster {
    /// Sends nothing yet.
    pub async fn open(choice: &KubeconfigFlags) -> Result<Self, Error> {
        crate::network::tls::install_provider();
        let mut config = choice.config().await?;
        // kube would send a create again after a 504, which could start a workflow twice.
        (config.default_retry, config.connect_timeout) = (false, Some(CONNECT_TIMEOUT));
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let given = choice.namespace.clone().filter(|namespace| !namespace.is_empty());
        let own = Some(config.default_namespace.clone()).filter(|namespace| !namespace.is_empty());
        let namespace = given.or(own).unwrap_or_else(|| "default".into());
        let client =
            crate::kubernetes::client(config).map_err(|error| Error::of(error, &server, PODS, ""))?;
        Ok(Self { client, server, namespace })
    }

    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// For listing every namespace, and for the kinds that have none.
    pub fn everywhere(&self) -> Self {
        self.within("")
    }

    pub async fn get(&self, kind: Kind, name: &str) -> Result<Value, Error> {
        let (api, name) = (self.api(kind)?, checked(name)?);
        self.send(kind, || api.get(name)).await.map(as_json)
    }

    pub async fn find(&self, kind: Kind, name: &str) -> Result<Option<Value>, Error> {
        match self.get(kind, name).await {
            Err(Error::NotFound { .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn list(&self, kind: Kind, selector: &Selector) -> Result<Vec<Value>, Error> {
        let api = &self.api(kind)?;
        let objects = self.pages(kind, selector, |page| async move { api.list(&page).await }).await?;
        Ok(objects.into_iter().map(as_json).collect())
    }

    pub async fn list_metadata(&self, kind: Kind, selector: &Selector) -> Result<Vec<Metadata>, Error> {
        let api = &self.api(kind)?;
        let stubs = self.pages(kind, selector, |page| async move { api.list_metadata(&page).await }).await?;
        stubs.into_iter().map(|stub| read(json!(stub.metadata))).collect()
    }

    /// With `dry_run`, the API server answers as if it had, and stores nothing.
    pub async fn create(&self, kind: Kind, object: Value, dry_run: bool) -> Result<Value, Error> {
        let (api, object, options) = (self.api(kind)?, read(object)?, post(dry_run));
        self.send(kind, || api.create(&options, &object)).await.map(as_json)
    }

    /// Fails with [`Error::Conflict`] unless the object's resource version is still the stored one.
    pub async fn replace(&self, kind: Kind, name: &str, object: Value) -> Result<Value, Error> {
        let (api, name, object, options) = (self.api(kind)?, checked(name)?, read(object)?, post(false));
        self.send(kind, || api.replace(name, &options, &object)).await.map(as_json)
    }

    /// A JSON merge patch.
    pub async fn merge(&self, kind: Kind, name: &str, patch: &Value) -> Result<Value, Error> {
        let options = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let (api, name, patch) = (self.api(kind)?, checked(name)?, Patch::Merge(patch));
        self.send(kind, || api.patch(name, &options, &patch)).await.map(as_json)
    }

    /// Asks for the deletion of that very object, and not of another that has taken its name.
    pub async fn delete(&self, kind: Kind, object: &Metadata) -> Result<(), Error> {
        let only = Preconditions { uid: Some(object.uid.clone()), resource_version: None };
        let (api, options) = (self.api(kind)?, DeleteParams::background().preconditions(only));
        let name = checked(&object.name)?;
        match self.send(kind, || api.delete(name, &options)).await {
            Ok(_) | Err(Error::NotFound { .. } | Error::Conflict(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub async fn log(&self, pod: &Pod, container: &str, tail: Option<usize>) -> Result<String, Error> {
        let tail_lines = tail.and_then(|lines| lines.try_into().ok());
        let options = LogParams { container: Some(container.into()), tail_lines, ..LogParams::default() };
        let (mut stream, mut log) = (Box::pin(self.log_stream(pod, &options).await?), Vec::new());
        stream.read_to_end(&mut log).await.map_err(|error| self.unreachable(error))?;
        Ok(String::from_utf8_lossy(&log).into())
    }

    pub async fn log_stream(
        &self,
        pod: &Pod,
        options: &LogParams,
    ) -> Result<impl AsyncBufRead + use<>, Error> {
        let Metadata { name, namespace, .. } = &pod.metadata;
        let api = Api::<k8s_openapi::api::core::v1::Pod>::namespaced(self.client.clone(), namespace);
        self.within(namespace).send(PODS, || api.log_stream(name, options)).await
    }

    /// For a request about `kind` that was made with [`Self::client`] itself.
    pub fn explain(&self, kind: Kind, error: kube::Error) -> Error {
        Error::of(error, &self.server, kind, &self.namespace)
    }

    pub fn unreachable(&self, reason: impl ToString) -> Error {
        Error::Unreachable { server: self.server.clone(), reason: reason.to_string() }
    }

    pub(super) fn api(&self, Kind { group, version, plural }: Kind) -> Result<Api<DynamicObject>, Error> {
        let resource = ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: if group.is_empty() { version.into() } else { format!("{group}/{version}") },
            kind: String::new(),
            plural: plural.into(),
        };
        Ok(match self.namespace.as_str() {
            "" => Api::all_with(self.client.clone(), &resource),
            namespace => Api::namespaced_with(self.client.clone(), checked(namespace)?, &resource),
        })
    }

    async fn pages<T: Clone, F: Future<Output = kube::Result<ObjectList<T>>>>(
        &self,
        kind: Kind,
        selector: &Selector,
        list: impl Fn(ListParams) -> F,
    ) -> Result<Vec<T>, Error> {
        let mut page = ListParams::default().labels(&selector.labels).fields(&selector.fields).limit(PAGE);
        let mut all = Vec::new();
        loop {
            let ObjectList { items, metadata, .. } = self.send(kind, || list(page.clone())).await?;
            all.extend(items);
            page.continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    /// Asks again after a 429, which means that the request had no effect.
    async fn send<T, F: Future<Output = kube::Result<T>>>(
        &self,
        kind: Kind,
        request: impl Fn() -> F,
    ) -> Result<T, Error> {
        let mut pauses = [1, 2, 4].map(Duration::from_secs).into_iter();
        loop {
            let answer = tokio::time::timeout(REQUEST_TIMEOUT, request()).await;
            match (answer.map_err(|_| self.unreachable("it did not answer in time"))?, pauses.next()) {
                (Err(kube::Error::Api(status)), Some(pause)) if status.code == 429 => {
                    tokio::time::sleep(pause).await
                }
                (answer, _) => return answer.map_err(|error| self.explain(kind, error)),
            }
        }
    }
}

fn post(dry_run: bool) -> PostParams {
    PostParams { dry_run, field_manager: Some(FIELD_MANAGER.into()) }
}

/// kube puts a name into a path as it is, where it must not lead to anything else.
fn checked(name: &str) -> Result<&str, Error> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c));
    if is_plain && !matches!(name, "" | "." | "..") { Ok(name) } else { Err(Error::Name(name.into())) }
}

pub(super) fn as_json(DynamicObject { types, metadata, mut data }: DynamicObject) -> Value {
    if let Some(types) = types {
        (data["apiVersion"], data["kind"]) = (types.api_version.into(), types.kind.into());
    }
    data["metadata"] = json!(metadata);
    data
}
