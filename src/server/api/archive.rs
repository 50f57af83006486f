//! One archived workflow, and the labels of all.

use axum::Router;
use axum::routing::{get, put};
use podreeve_model::status::Workflow;
use serde_json::json;

use super::actions::Fields;
use super::request::{self, Answer, Body, Params};
use crate::server::Server;
use crate::server::caller::Caller;
use crate::server::error::ApiError;
use crate::service::archive;
use crate::service::resubmit::{self, ResubmitOptions};

pub fn routes() -> Router<Server> {
    Router::new()
        .route("/api/v1/archived-workflows/", get(read).delete(remove))
        .route("/api/v1/archived-workflows/{uid}", get(read).delete(remove))
        .route("/api/v1/archived-workflows/{uid}/retry", put(retry))
        .route("/api/v1/archived-workflows/{uid}/resubmit", put(resubmit))
        .route("/api/v1/archived-workflows-label-keys", get(label_keys))
        .route("/api/v1/archived-workflows-label-values", get(label_values))
}

async fn find(caller: &Caller, params: &Params) -> Result<Workflow, ApiError> {
    let archive = caller.archive(params.namespace())?;
    // Whose rights to ask about is known only once the database has found the UID.
    caller.authenticate().await?;
    let workflow = match (params.text("uid"), params.name()) {
        ("", "") => return Err(ApiError::invalid("give a UID, or a name and a namespace")),
        ("", name) => archive.by_name(name).await?,
        (uid, _) => archive.by_uid(uid).await?,
    };
    // A UID may be that of a workflow outside the managed namespace.
    caller.cluster(&workflow.metadata.namespace)?;
    Ok(workflow)
}

async fn read(caller: Caller, params: Params) -> Answer {
    request::workflow(&find(&caller, &params).await?)
}

async fn remove(caller: Caller, params: Params) -> Answer {
    let workflow = find(&caller, &params).await?;
    caller.archive(&workflow.metadata.namespace)?.delete(&workflow.metadata).await?;
    request::json(&json!({}))
}

async fn retry(caller: Caller, params: Params, Body(body): Body<Fields>) -> Answer {
    let old = find(&caller, &params).await?;
    let cluster = caller.cluster(&old.metadata.namespace)?;
    let new = archive::retry(&cluster, &old, body.restarted()?.as_ref(), &body.values()?).await?;
    request::workflow(&caller.label_actor(&cluster, &new, "Retry").await.unwrap_or(new))
}

async fn resubmit(caller: Caller, params: Params, Body(body): Body<Fields>) -> Answer {
    let old = find(&caller, &params).await?;
    let cluster = caller.cluster(&old.metadata.namespace)?;
    let options = ResubmitOptions { memoized: body.memoized, priority: None, parameters: &body.values()? };
    let new = resubmit::resubmit(&cluster, &old, options).await?;
    request::workflow(&caller.relabel_creator(&cluster, new).await)
}

async fn label_keys(caller: Caller, params: Params) -> Answer {
    labels(&caller, &params, None).await
}

async fn label_values(caller: Caller, params: Params) -> Answer {
    match params.selector().labels.trim() {
        key if key.is_empty() || key.contains(['=', '!', ',', ' ']) => {
            Err(ApiError::invalid("listOptions.labelSelector must be one label's key"))
        }
        key => labels(&caller, &params, Some(key)).await,
    }
}

async fn labels(caller: &Caller, params: &Params, key: Option<&str>) -> Answer {
    let items = caller.archive(params.namespace())?.labels(key).await?;
    request::json(&if items.is_empty() { json!({}) } else { json!({"items": items}) })
}
