//! The Service at which executors reach the leader: its address, and its EndpointSlice.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::StreamExt;
use podreeve_engine::reconciler::RequestError;
use podreeve_engine::watch::{PartialObjectMetadata, WatchEvent};
use serde_json::json;

use crate::controller::Options;
use crate::controller::api::Api;
use crate::kubernetes::kinds;
use crate::kubernetes::watcher::named;

const RETRY_EVERY: Duration = Duration::from_secs(2);
/// Limits the rate of writes if something else keeps overwriting the EndpointSlice.
const MIN_INTERVAL: Duration = Duration::from_millis(500);

pub async fn address(api: &Api, options: &Options) -> Result<SocketAddr, RequestError> {
    let service = api.of(kinds::SERVICES, &options.namespace).get(&options.service).await?;
    let ip = service["spec"]["clusterIP"].as_str().and_then(|ip| ip.parse::<IpAddr>().ok());
    let port = service["spec"]["ports"][0]["port"].as_u64().and_then(|port| u16::try_from(port).ok());
    ip.zip(port)
        .map(SocketAddr::from)
        .ok_or_else(|| RequestError::Refused("it has no cluster IP and port".into()))
}

/// Keeps this replica as the Service's only endpoint. Until it is, workflows still run, only more slowly.
pub async fn keep_endpoint(api: &Api, options: &Options) {
    let Options { namespace, service: name, pod_ip, .. } = options;
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/service-name": name, "endpointslice.kubernetes.io/managed-by": "podreeve.dev"},
        },
        "addressType": if pod_ip.is_ipv4() { "IPv4" } else { "IPv6" },
        "ports": [{"name": "channel", "port": options.channel_port}],
        "endpoints": [{"addresses": [pod_ip], "conditions": {"ready": true}}],
    });
    let mut changes =
        Box::pin(api.watch::<PartialObjectMetadata>(kinds::ENDPOINT_SLICES, namespace, named(name)));
    let slices = api.of(kinds::ENDPOINT_SLICES, namespace);
    loop {
        let write = (|| slices.apply(name, &slice))
            .retry(ConstantBuilder::new().with_delay(RETRY_EVERY).without_max_times())
            .notify(|failure, _| tracing::warn!(%failure, "cannot write the Service's EndpointSlice yet"));
        let written = write.await.unwrap_or_default()["metadata"]["resourceVersion"].take();
        tokio::time::sleep(MIN_INTERVAL).await;
        let is_ours = |object: &PartialObjectMetadata| written == *object.metadata.resource_version;
        while match changes.next().await {
            Some(WatchEvent::Listed(all)) => all.iter().any(is_ours),
            Some(WatchEvent::Applied(object)) => is_ours(&object),
            Some(WatchEvent::Left(_)) => false,
            None => return,
        } {}
    }
}
