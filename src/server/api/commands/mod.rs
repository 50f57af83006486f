//! The routes by which our own commands use the server. `service::server_client` is their only client.

mod kubernetes;

use axum::body::Bytes;
use axum::routing::{any, get, post};
use axum::{Json, Router};
use serde_json::Value;

use crate::server::caller::Caller;
use crate::server::error::ApiError;
use crate::server::state::Server;
use crate::service::archive::ArchiveRequest;
use crate::service::server_client::{PREFIX, ServerInfo};

pub fn routes() -> Router<Server> {
    Router::new()
        .route(PREFIX, get(info))
        .route(&format!("{PREFIX}/archive"), post(archive))
        .route(&format!("{PREFIX}/kubernetes/{{*path}}"), any(kubernetes::pass_on))
}

async fn info(caller: Caller) -> Result<Json<ServerInfo>, ApiError> {
    caller.user().await?;
    let cluster = caller.cluster("")?;
    Ok(Json(ServerInfo {
        managed_namespace: caller.server().managed_namespace(),
        instance_id: cluster.instance_id().map(str::to_owned),
        has_archive: cluster.archive().is_some(),
    }))
}

async fn archive(caller: Caller, body: Bytes) -> Result<Json<Value>, ApiError> {
    let request: ArchiveRequest = serde_json::from_slice(&body).map_err(ApiError::invalid)?;
    let (cluster, archive) = (caller.cluster(&request.namespace)?, caller.archive(&request.namespace)?);
    Ok(Json(request.answer(&cluster, &archive, caller.server().managed_namespace().as_deref()).await?))
}
