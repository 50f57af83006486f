//! The server's flags: what must be known before the ConfigMap can be read.

use std::net::{AddrParseError, IpAddr, Ipv4Addr, SocketAddr};

use clap::ArgAction;

/// Argo's port.
pub const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 2746);

#[derive(clap::Args)]
pub struct Options {
    /// The address of the API and the pages [default: 0.0.0.0:2746]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    pub(super) listen: Option<SocketAddr>,
    /// Whose rights a request has. With both, `server` is for requests that bring no credential
    #[arg(
        long,
        env = "ARGO_AUTH_MODE",
        value_name = "MODE",
        value_delimiter = ',',
        default_value = "client"
    )]
    pub(super) auth_mode: Vec<AuthMode>,
    /// Serve HTTPS. Turn it off with --secure=false
    #[arg(
        short = 'e', long, env = "ARGO_SECURE", value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1,
        default_value_t = true, default_missing_value = "true"
    )]
    pub(super) secure: bool,
    /// The Secret, of type kubernetes.io/tls, that has the certificate [default: a self-signed one]
    #[arg(long, value_name = "NAME")]
    pub(super) tls_certificate_secret_name: Option<String>,
    /// The path under which a proxy shows the pages
    #[arg(long, env = "ARGO_BASE_HREF", default_value = "/", value_name = "PATH", value_parser = base_href)]
    pub(super) base_href: String,
    /// The archive: postgres://, mysql:// or sqlite: [default: the one that the ConfigMap's `persistence` names]
    #[arg(long, env = "PODREEVE_DATABASE", hide_env_values = true, value_name = "URL")]
    pub(super) database: Option<String>,
    /// Keep this many of the last lines of each failed step in the archive. They may hold secrets
    #[arg(long, default_value_t = 0, value_name = "COUNT")]
    pub(super) keep_log_lines: usize,
    /// The name of the controller's ConfigMap, in the namespace that -n names
    #[arg(long, alias = "configmap", default_value = "podreeve", value_name = "NAME")]
    pub(super) config_map: String,
    /// Serve only this namespace [default: all]
    #[arg(long, env = "PODREEVE_MANAGED_NAMESPACE", value_name = "NAMESPACE")]
    pub(super) managed_namespace: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum AuthMode {
    /// Those of the Kubernetes token that it brings
    Client,
    /// The server's own, for anyone who can reach it
    Server,
}

/// `:2746` means every address of the machine.
fn address(text: &str) -> Result<SocketAddr, AddrParseError> {
    match text.rsplit_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}").parse(),
        Some(("localhost", port)) => format!("127.0.0.1:{port}").parse(),
        _ => text.parse(),
    }
}

/// With a `/` at each end.
fn base_href(text: &str) -> Result<String, &'static str> {
    if !text.chars().all(|c| c.is_ascii_alphanumeric() || "-._~/".contains(c)) {
        return Err("write a path such as /workflows-ui/");
    }
    Ok(text.split('/').filter(|part| !part.is_empty()).fold("/".into(), |path, part| path + part + "/"))
}
