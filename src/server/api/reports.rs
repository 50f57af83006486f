//! What only Podreeve can answer. Each route gives the JSON that the command of its name prints.

use axum::Router;
use axum::routing::{get, put};
use podreeve_engine::diagnosis::SuggestedFlags;
use podreeve_model::argo_types;
use serde_json::json;

use super::request::{self, Answer, Body, Params};
use crate::server::Server;
use crate::server::caller::Caller;
use crate::service::archive::{DEFAULT_RUNS, TemplateKind};
use crate::service::top::Sampler;
use crate::service::{restart, timeline, why};

argo_types! {
    pub struct Restart {
        pub step: String,
    }
}

pub fn routes() -> Router<Server> {
    Router::new()
        .route("/api/v1/workflows/{namespace}/{name}/why", get(why))
        .route("/api/v1/workflows/{namespace}/{name}/timeline", get(timeline))
        .route("/api/v1/workflows/{namespace}/{name}/top", get(top))
        .route("/api/v1/workflows/{namespace}/{name}/restart", put(restart))
        .route("/api/v1/history/{namespace}/{name}", get(history))
}

async fn why(caller: Caller, params: Params) -> Answer {
    let source = caller.source(params.namespace())?;
    let flags = if caller.server().is_local() {
        SuggestedFlags::Local
    } else {
        SuggestedFlags::Cluster(String::new())
    };
    let diagnosis = why::workflow(&source, params.name(), flags).await?;
    let mut report = why::json::summary(&diagnosis.workflow);
    report["findings"] = why::json::findings(&why::look_up(&source, diagnosis.findings).await);
    request::json(&report)
}

async fn timeline(caller: Caller, params: Params) -> Answer {
    let found = timeline::timeline(&caller.source(params.namespace())?, params.name()).await?;
    request::json(&timeline::json::timeline(&found.timeline))
}

async fn top(caller: Caller, params: Params) -> Answer {
    let source = caller.source(params.namespace())?;
    request::json(&json!(Sampler::default().top(&source, &source.workflow(params.name()).await?).await?))
}

async fn restart(caller: Caller, params: Params, Body(body): Body<Restart>) -> Answer {
    request::workflow(
        &restart::restart(&caller.source(params.namespace())?, params.name(), &body.step).await?.0,
    )
}

async fn history(caller: Caller, params: Params) -> Answer {
    let kinds = params.parsed("kind")?.map_or(TemplateKind::ALL.to_vec(), |kind| vec![kind]);
    let runs = params.parsed("runs")?.unwrap_or(DEFAULT_RUNS);
    request::json(&json!(caller.archive(params.namespace())?.history(&kinds, params.name(), runs).await?))
}
