//! WorkflowTemplates, ClusterWorkflowTemplates and CronWorkflows, whose routes differ only in their names.

use axum::routing::{get, put};
use axum::{Extension, Router};
use podreeve_model::manifest::{Documents, Kind};
use serde_json::{Value, json};

use super::request::{self, Answer, Body, Params};
use super::workflows::typed;
use crate::server::Server;
use crate::server::caller::Caller;
use crate::server::error::ApiError;
use crate::service::list::without_type;
use crate::service::submit::SubmitOptions;
use crate::service::{Cluster, cron, definitions};

pub fn routes() -> Router<Server> {
    let of_kind = |kind: Kind, path: &str| {
        let all = get(list).post(create);
        let one = get(read).put(update).delete(remove).post(lint);
        let routes = Router::new().route(path, all).route(&format!("{path}/{{name}}"), one);
        // Argo's command line leaves the name out of an update's path.
        let routes = routes.route(&format!("{path}/"), put(update));
        let routes = match path.strip_suffix("{namespace}") {
            Some(everywhere) => routes.route(everywhere, get(list)),
            None => routes,
        };
        routes.layer(Extension(kind))
    };
    Router::new()
        .merge(of_kind(Kind::WorkflowTemplate, "/api/v1/workflow-templates/{namespace}"))
        .merge(of_kind(Kind::ClusterWorkflowTemplate, "/api/v1/cluster-workflow-templates"))
        .merge(of_kind(Kind::CronWorkflow, "/api/v1/cron-workflows/{namespace}"))
        .route(
            "/api/v1/cron-workflows/{namespace}/{name}/suspend",
            put(|caller, params| suspend(true, caller, params)),
        )
        .route(
            "/api/v1/cron-workflows/{namespace}/{name}/resume",
            put(|caller, params| suspend(false, caller, params)),
        )
}

async fn list(Extension(kind): Extension<Kind>, caller: Caller, params: Params) -> Answer {
    let mut all = definitions::list(&caller.cluster(params.namespace())?, kind, &params.selector()).await?;
    all.retain(|definition| definition.metadata.name.contains(params.text("namePattern")));
    let from: usize = params.parsed("listOptions.continue")?.unwrap_or(0);
    let limit = params.parsed("listOptions.limit")?.filter(|limit| *limit > 0).unwrap_or(usize::MAX);
    let metadata = match from.saturating_add(limit) {
        next if next < all.len() => json!({"continue": next.to_string()}),
        _ => json!({}),
    };
    let mut items: Vec<_> =
        all.into_iter().skip(from).take(limit).map(|definition| definition.object).collect();
    items.iter_mut().for_each(without_type);
    request::json(&json!({"metadata": metadata, "items": (!items.is_empty()).then_some(items)}))
}

async fn read(Extension(kind): Extension<Kind>, caller: Caller, params: Params) -> Answer {
    request::object(definitions::get(&caller.cluster(params.namespace())?, kind, params.name()).await?.object)
}

async fn create(
    Extension(kind): Extension<Kind>,
    caller: Caller,
    params: Params,
    Body(body): Body<Value>,
) -> Answer {
    let cluster = caller.cluster(params.namespace())?;
    let mut object = checked(&cluster, kind, &manifest(kind, body)?).await?;
    caller.label_creator(&mut object).await;
    request::object(definitions::create(&cluster, kind, object).await?.object)
}

/// It shares its path with the objects, since one of them may be called `lint`.
async fn lint(
    Extension(kind): Extension<Kind>,
    caller: Caller,
    params: Params,
    Body(body): Body<Value>,
) -> Answer {
    if params.name() != "lint" {
        return Err(ApiError::no_route());
    }
    caller.authenticate().await?;
    request::object(checked(&caller.cluster(params.namespace())?, kind, &manifest(kind, body)?).await?)
}

async fn update(
    Extension(kind): Extension<Kind>,
    caller: Caller,
    params: Params,
    Body(body): Body<Value>,
) -> Answer {
    let (cluster, given) = (caller.cluster(params.namespace())?, manifest(kind, body)?);
    let name = given["metadata"]["name"].as_str().unwrap_or_default();
    // Hera creates the object if this says that there is none.
    definitions::get(&cluster, kind, name).await?;
    let version = &given["metadata"]["resourceVersion"];
    if !["", name].contains(&params.name()) || version.as_str().is_none_or(str::is_empty) {
        return Err(ApiError::invalid(
            "an update needs the name and the resourceVersion of the object that it replaces",
        ));
    }
    let mut object = checked(&cluster, kind, &given).await?;
    object["metadata"]["resourceVersion"] = version.clone();
    request::object(definitions::update(&cluster, kind, object).await?.object)
}

async fn remove(Extension(kind): Extension<Kind>, caller: Caller, params: Params) -> Answer {
    let cluster = caller.cluster(params.namespace())?;
    definitions::delete(&cluster, kind, &definitions::get(&cluster, kind, params.name()).await?).await?;
    request::json(&json!({}))
}

async fn suspend(suspended: bool, caller: Caller, params: Params) -> Answer {
    let cluster = caller.cluster(params.namespace())?;
    let found = definitions::get(&cluster, Kind::CronWorkflow, params.name()).await?;
    request::object(cron::set_suspended(&cluster, &found, suspended).await?.object)
}

fn manifest(kind: Kind, mut body: Value) -> Result<Value, ApiError> {
    typed(
        body.get_mut(if kind == Kind::CronWorkflow { "cronWorkflow" } else { "template" }).map(Value::take),
        kind,
    )
}

async fn checked(cluster: &Cluster, kind: Kind, manifest: &Value) -> Result<Value, ApiError> {
    let (documents, unreadable) = Documents::from_bytes("the request", manifest.to_string().as_bytes());
    let options = SubmitOptions { namespace: Some(cluster.namespace().into()), ..SubmitOptions::default() };
    let object = definitions::prepare(cluster, kind, documents, &options, None).await?.objects.pop();
    object.ok_or_else(|| crate::service::submit::SubmitError::Invalid(unreadable).into())
}
