//! Argo's API, the web pages and the archiver, over [`service`].
//!
//! A request acts with its [`caller`]'s own Kubernetes credentials, so the cluster's roles decide what it may do.

mod api;
mod archiver;
#[cfg(target_os = "linux")]
mod artifacts;
mod caller;
mod error;
mod guards;
mod listener;
mod log_stream;
mod options;
mod pages;
mod settings;
mod state;
mod tls;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use tokio::sync::watch;

use self::guards::StartUpTokens;
pub use self::options::Options;
use self::settings::Settings;
use self::state::Server;
use crate::archive;
use crate::service::{self, Cluster, Source};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] service::Error),
    #[error(transparent)]
    Config(#[from] podreeve_model::config::ConfigError),
    #[error(transparent)]
    Archive(#[from] archive::Error),
    #[error("the Secret {name} has no text under the key {key:?}")]
    Secret { name: String, key: String },
    #[error("the certificate cannot be used: {0}")]
    Certificate(String),
    #[error("cannot listen at {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    #[error(
        "`podreeve ui` acts with your own rights, so it listens only on loopback; for others, run `podreeve server`"
    )]
    NotLoopback,
    #[error("the system gives no random numbers")]
    Random,
}

/// Returns only if it cannot start. `cluster` has the server's own credentials and namespace.
pub async fn run(cluster: Cluster, options: &Options) -> Result<(), Error> {
    let first = Settings::read(&cluster, options, None).await?;
    let archives = first.archive.is_some();
    let (sender, settings) = watch::channel(Arc::new(first));
    let server = Server::of_cluster(cluster.clone(), options, settings.clone())?;
    let serve = async {
        match listener::bind(options.listen.unwrap_or(options::DEFAULT_ADDRESS)).await {
            Ok((listener, address)) => {
                tracing::info!("listening at {}://{address}", if options.secure { "https" } else { "http" });
                listener::serve(listener, routes(&server), server).await
            }
            // A second server on one machine, which was given a database and no address, is there to archive.
            Err(error) if archives && options.listen.is_none() => {
                tracing::warn!("{error}");
                std::future::pending().await
            }
            Err(error) => Err(error),
        }
    };
    tokio::select! {
        stopped = serve => stopped,
        () = settings::follow(&cluster, options, sender) => Ok(()),
        stopped = archiver::run(&cluster, options.keep_log_lines, settings) => stopped,
    }
}

/// Serves one user on loopback. `started` gets two URLs that let a browser in: one that lasts, and one that works once.
pub async fn run_ui(
    source: Source,
    address: SocketAddr,
    started: impl FnOnce(&str, &str),
) -> Result<(), Error> {
    if !address.ip().is_loopback() {
        return Err(Error::NotLoopback);
    }
    let (listener, address) = listener::bind(address).await?;
    let tokens = StartUpTokens::new(address.port())?;
    let [lasting, single_use] = tokens.both().map(|token| format!("http://{address}/?token={token}"));
    let server = Server::of_user(source, tokens);
    started(&lasting, &single_use);
    listener::serve(listener, routes(&server), server).await
}

fn routes(server: &Server) -> Router {
    let routes = Router::new().route("/healthz", get(async || "ok"));
    let routes = routes.merge(api::routes()).merge(pages::routes(server));
    #[cfg(target_os = "linux")]
    let routes = routes.merge(artifacts::routes());
    // The guards have the one limit on bodies.
    guards::around(routes.layer(DefaultBodyLimit::disable()).with_state(server.clone()), server)
}
