//! The controller's flags: what must be known before its ConfigMap can be read.

use std::net::IpAddr;
use std::num::NonZeroU32;

use super::registry::Cloud;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The controller's own image, which also does Podreeve's work within a workflow's pods
    #[arg(long, env = "PODREEVE_IMAGE", value_name = "IMAGE")]
    pub(super) image: String,
    /// The image from which each pod gets the executor
    #[arg(long, env = "PODREEVE_EXECUTOR_IMAGE", value_name = "IMAGE")]
    pub(super) executor_image: String,
    /// The namespace of the controller's own ConfigMap, Lease, Secret and Service
    #[arg(long, env = "POD_NAMESPACE")]
    pub(super) namespace: String,
    /// Serve only this namespace [default: all]
    #[arg(long, env = "PODREEVE_MANAGED_NAMESPACE", value_name = "NAMESPACE")]
    pub(super) managed_namespace: Option<String>,
    /// Where Argo's controller runs. Its Lease there, for the same instance id, stops this controller
    #[arg(long, env = "PODREEVE_ARGO_NAMESPACE", value_name = "NAMESPACE")]
    pub(super) argo_namespace: Option<String>,
    /// The name of the controller's ConfigMap
    #[arg(long, default_value = "podreeve", value_name = "NAME")]
    pub(super) config_map: String,
    /// The Service, with no selector, at which executors reach the leader. The Lease has its name
    #[arg(long, default_value = "podreeve", value_name = "NAME")]
    pub(super) service: String,
    /// This replica's name in the Lease
    #[arg(long, env = "POD_NAME", value_name = "NAME")]
    pub(super) pod_name: String,
    /// This replica's address behind the Service
    #[arg(long, env = "POD_IP", value_name = "ADDRESS")]
    pub(super) pod_ip: IpAddr,
    /// The most requests a second to the API server, apart from token reviews and the Lease
    #[arg(long, env = "PODREEVE_QPS", default_value = "500", value_name = "COUNT")]
    pub(super) qps: NonZeroU32,
    /// How many requests may go at once after a quiet time
    #[arg(long, env = "PODREEVE_BURST", default_value = "500", value_name = "COUNT")]
    pub(super) burst: NonZeroU32,
    /// Look up private images in this cloud's registries with the controller's own cloud identity
    #[arg(long, env = "PODREEVE_REGISTRY_CREDENTIALS", value_enum, value_name = "CLOUD")]
    pub(super) registry_credentials: Option<Cloud>,
    /// The port at which executors connect
    #[arg(long, default_value_t = 8443, value_name = "PORT")]
    pub(super) channel_port: u16,
    /// The port of /healthz, /readyz and /metrics
    #[arg(long, default_value_t = 8080, value_name = "PORT")]
    pub(super) http_port: u16,
}
