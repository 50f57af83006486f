//! A user's requests to one namespace of a cluster, with their own credentials. Objects are JSON.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::{AsyncBufRead, AsyncReadExt};
use kube::api::LogParams;
use podreeve_engine::pod::Pod;
use podreeve_model::manifest::{Location, Metadata};
use podreeve_model::status::names;
use serde_json::{Value, json};

use super::archive::ArchiveReader;
use super::list::ListCache;
use super::server_client::{ServerClient, ServerOptions};
use super::{ClusterOptions, Error, read};
use crate::kubernetes::kinds::{Kind, PODS};
use crate::kubernetes::watch_stream::WatchStream;
use crate::kubernetes::{
    self, Client, Collection, DeepJson, PatchType, Request, StatusReason, continue_token,
};

/// The same as kubectl's.
const PAGE_SIZE: u32 = 500;
const FIELD_MANAGER: &str = "podreeve-cli";
/// 1, 2 and 4 seconds. A person is waiting.
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_secs(1)).with_max_times(3);

#[derive(Clone)]
pub struct Cluster {
    pub(super) client: Client,
    server: String,
    namespace: String,
    instance_id: Option<String>,
    archive: Option<Arc<ArchiveReader>>,
    list_cache: Option<ListCache>,
    pub(super) config: Arc<kube::Config>,
    pub(super) access: Access,
}

/// Where the requests are made, which decides how artifact stores and containers are reached.
#[derive(Clone)]
pub(super) enum Access {
    /// On the user's own machine, with their kubeconfig.
    Direct,
    /// On the user's own machine, through `podreeve server`.
    ThroughServer(ServerClient),
    /// In `podreeve server`, whose cloud identity is not the caller's. `repository` is the controller's own.
    ForCaller { repository: Option<Arc<Location>> },
}

/// Which objects of a kind, in the syntax of `kubectl get -l` and `--field-selector`. Empty means all.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    pub labels: String,
    pub fields: String,
}

pub(super) struct ListPage {
    pub items: Vec<Value>,
    pub next: Option<String>,
    pub resource_version: String,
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
    pub async fn open(options: &ClusterOptions) -> Result<Self, Error> {
        crate::network::tls::install_provider();
        let mut config = options.config().await?;
        config.connect_timeout = Some(kubernetes::CONNECT_TIMEOUT);
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let given = options.namespace.clone().filter(|namespace| !namespace.is_empty());
        let own = Some(config.default_namespace.clone()).filter(|namespace| !namespace.is_empty());
        let namespace = given.or(own).unwrap_or_else(|| "default".into());
        let client = Client::new(config.clone(), DeepJson::Truncate)
            .map_err(|error| Error::of(error.into(), &server, PODS, ""))?;
        let instance_id = options.instance_id.clone().filter(|id| !id.is_empty());
        Ok(Self {
            client,
            server,
            namespace,
            instance_id,
            archive: None,
            list_cache: None,
            config: config.into(),
            access: Access::Direct,
        })
    }

    /// Asks the server for its settings. Of `options`, only the namespace and the instance ID apply.
    pub async fn open_through(server: &ServerOptions, options: &ClusterOptions) -> Result<Self, Error> {
        crate::network::tls::install_provider();
        let (connected, info) = ServerClient::connect(server).await?;
        let given = options.namespace.clone().filter(|namespace| !namespace.is_empty());
        let namespace = given.or(server.namespace.clone()).or(info.managed_namespace);
        let (client, config) = ServerClient::kubernetes(server)?;
        Ok(Self {
            client,
            config: config.into(),
            list_cache: None,
            server: server.url.clone(),
            namespace: namespace.unwrap_or_else(|| "default".into()),
            instance_id: options.instance_id.clone().or(info.instance_id).filter(|id| !id.is_empty()),
            archive: info.has_archive.then(|| ArchiveReader::through(connected.clone()).into()),
            access: Access::ThroughServer(connected),
        })
    }

    /// For a server that others call. `repository` is the only store that it may read with its own cloud identity.
    pub fn for_caller(self, repository: Option<Location>) -> Self {
        Self { access: Access::ForCaller { repository: repository.map(Arc::new) }, ..self }
    }

    /// The `podreeve server` that the requests go through, if any.
    pub fn through_server(&self) -> Option<&ServerClient> {
        if let Access::ThroughServer(server) = &self.access { Some(server) } else { None }
    }

    pub fn client(&self) -> &kube::Client {
        self.client.kube()
    }

    pub fn api(&self) -> &Client {
        &self.client
    }

    /// Lets a [`Source`](super::Source) find the workflows that the cluster no longer has.
    pub fn with_archive(self, archive: Option<ArchiveReader>) -> Self {
        Self { archive: archive.map(Arc::new), ..self }
    }

    pub fn with_list_cache(self, cache: ListCache) -> Self {
        Self { list_cache: Some(cache), ..self }
    }

    pub(super) fn list_cache(&self) -> Option<&ListCache> {
        self.list_cache.as_ref()
    }

    pub(super) fn with_client(self, client: Client) -> Self {
        Self { client, ..self }
    }

    /// Limits requests to one controller's objects. An empty `id` means those that have none.
    pub fn of_instance(self, id: &str) -> Self {
        Self { instance_id: Some(id.into()), ..self }
    }

    /// Within this namespace.
    pub fn archive(&self) -> Option<ArchiveReader> {
        self.archive.as_ref().map(|archive| archive.within(&self.namespace))
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn instance_id(&self) -> Option<&str> {
        self.instance_id.as_deref()
    }

    /// Narrows a selector to the objects that have the user's instance ID.
    pub fn select_instance(&self, selector: &Selector) -> Result<Selector, Error> {
        let Some(id) = self.instance_id() else { return Ok(selector.clone()) };
        let separator = if selector.labels.is_empty() { "" } else { "," };
        let labels = format!(
            "{}{separator}{}",
            selector.labels,
            names::of_instance(if id.is_empty() { id } else { checked(id)? })
        );
        Ok(Selector { labels, fields: selector.fields.clone() })
    }

    /// As [`Self::get`], but refuses an object that lacks the user's instance ID.
    pub(super) async fn get_of_instance(&self, kind: Kind, name: &str) -> Result<Value, Error> {
        let object = self.get(kind, name).await?;
        match self.instance_id() {
            Some(id)
                if object["metadata"]["labels"][names::INSTANCE_ID].as_str().unwrap_or_default() != id =>
            {
                Err(Error::OtherInstance { name: name.into(), id: id.into() })
            }
            _ => Ok(object),
        }
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// For listing every namespace, and for the kinds that have none.
    pub fn everywhere(&self) -> Self {
        self.within("")
    }

    pub async fn get(&self, kind: Kind, name: &str) -> Result<Value, Error> {
        self.send(kind, self.collection(kind)?.get(checked(name)?)).await
    }

    pub async fn get_metadata(&self, kind: Kind, name: &str) -> Result<Metadata, Error> {
        let request = self.collection(kind)?.get(checked(name)?).map(Request::metadata_only);
        read(self.send(kind, request).await?["metadata"].take())
    }

    pub async fn find(&self, kind: Kind, name: &str) -> Result<Option<Value>, Error> {
        match self.get(kind, name).await {
            Err(Error::NotFound { .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn list(&self, kind: Kind, selector: &Selector) -> Result<Vec<Value>, Error> {
        self.all_pages(kind, self.collection(kind)?.list(&selector.labels, &selector.fields)).await
    }

    /// `token` is empty at first.
    pub(super) async fn list_page(
        &self,
        kind: Kind,
        selector: &Selector,
        token: &str,
    ) -> Result<ListPage, Error> {
        self.page(kind, self.collection(kind)?.list(&selector.labels, &selector.fields), token).await
    }

    /// One watch request. With no `version`, it begins with an event for each object that exists.
    pub async fn watch_once(
        &self,
        kind: Kind,
        selector: &Selector,
        version: &str,
        timeout_seconds: Option<u32>,
    ) -> Result<WatchStream, Error> {
        let request =
            self.collection(kind)?.list(&selector.labels, &selector.fields).query("resourceVersion", version);
        let timeout = timeout_seconds.map(|seconds| seconds.to_string()).unwrap_or_default();
        WatchStream::of(&self.client, request.query("timeoutSeconds", &timeout))
            .await
            .map_err(|error| self.explain(kind, error))
    }

    pub async fn list_metadata(&self, kind: Kind, selector: &Selector) -> Result<Vec<Metadata>, Error> {
        let request = self.collection(kind)?.list_metadata(&selector.labels, &selector.fields);
        let objects = self.all_pages(kind, request).await?;
        objects.into_iter().map(|mut object| read(object["metadata"].take())).collect()
    }

    /// With `dry_run`, the API server responds as usual and stores nothing.
    pub async fn create(&self, kind: Kind, object: Value, dry_run: bool) -> Result<Value, Error> {
        let request = self.collection(kind)?.create(&object);
        self.send(kind, Ok(if dry_run { request.query("dryRun", "All") } else { request })).await
    }

    /// Fails with [`Error::Conflict`] unless the object's resource version is still the stored one.
    pub async fn replace(&self, kind: Kind, name: &str, object: Value) -> Result<Value, Error> {
        self.send(kind, self.collection(kind)?.replace(checked(name)?, &object)).await
    }

    /// A JSON merge patch.
    pub async fn merge(&self, kind: Kind, name: &str, patch: &Value) -> Result<Value, Error> {
        self.send(kind, self.collection(kind)?.patch(checked(name)?, PatchType::Merge, patch)).await
    }

    /// As [`Self::merge`], without the cost of getting the whole object back.
    pub async fn merge_metadata(&self, kind: Kind, name: &str, patch: &Value) -> Result<(), Error> {
        let request = self.collection(kind)?.patch(checked(name)?, PatchType::Merge, patch);
        self.send(kind, request.map(Request::metadata_only)).await.map(drop)
    }

    /// Deletes the object with this UID, and never a newer one of the same name.
    pub async fn delete(&self, kind: Kind, object: &Metadata) -> Result<(), Error> {
        let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": object.uid}});
        match self.send(kind, self.collection(kind)?.delete(checked(&object.name)?, &options)).await {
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
        let stream = retry_if_throttled(|| self.client.log_stream(namespace, name, options)).await;
        stream.map_err(|error| Error::of(error, &self.server, PODS, namespace))
    }

    /// Turns the failure of a request about `kind` into a message for the user.
    pub fn explain(&self, kind: Kind, error: impl Into<kubernetes::Error>) -> Error {
        Error::of(error.into(), &self.server, kind, &self.namespace)
    }

    pub fn unreachable(&self, reason: impl ToString) -> Error {
        Error::Unreachable { server: self.server.clone(), reason: reason.to_string() }
    }

    fn collection(&self, kind: Kind) -> Result<Collection, Error> {
        Ok(Collection::new(kind, if self.namespace.is_empty() { "" } else { checked(&self.namespace)? }))
    }

    async fn all_pages(&self, kind: Kind, request: Request) -> Result<Vec<Value>, Error> {
        let (mut all, mut next) = (Vec::new(), Some(String::new()));
        while let Some(token) = next {
            let page = self.page(kind, request.clone(), &token).await?;
            all.extend(page.items);
            next = page.next;
        }
        Ok(all)
    }

    async fn page(&self, kind: Kind, request: Request, token: &str) -> Result<ListPage, Error> {
        let mut page = self.send(kind, Ok(request.page(PAGE_SIZE, token))).await?;
        let items = match page.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) if items.iter().all(Value::is_object) => items,
            // A list of metadata has this when it is empty.
            Some(Value::Null) => Vec::new(),
            _ => return Err(Error::Unreadable("it is not a list of objects".into())),
        };
        let resource_version = page["metadata"]["resourceVersion"].as_str().unwrap_or_default().into();
        Ok(ListPage { items, next: continue_token(&page), resource_version })
    }

    async fn send(&self, kind: Kind, request: Result<Request, kubernetes::Error>) -> Result<Value, Error> {
        let explain = |error: kubernetes::Error| self.explain(kind, error);
        let request = request.map_err(explain)?.query("fieldManager", FIELD_MANAGER);
        retry_if_throttled(|| self.client.send(request.clone())).await.map_err(explain)
    }
}

/// Only a 429 is retried. After any other failure, a create may have taken effect.
async fn retry_if_throttled<T, F: Future<Output = Result<T, kubernetes::Error>>>(
    attempt: impl FnMut() -> F,
) -> Result<T, kubernetes::Error> {
    attempt.retry(BACKOFF).when(|error| error.reason() == Some(StatusReason::TooManyRequests)).await
}

/// Refuses what the user has typed if none of the kinds that Podreeve works with can have it as a name.
fn checked(name: &str) -> Result<&str, Error> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c));
    if is_plain && !matches!(name, "" | "." | "..") { Ok(name) } else { Err(Error::Name(name.into())) }
}
