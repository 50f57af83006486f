//! What can be done to a workflow that exists. Each answers with the workflow.

use std::collections::BTreeMap;

use axum::Router;
use axum::routing::put;
use podreeve_engine::edit::{NodeChange, NodeSelector};
use podreeve_model::argo_types;
use podreeve_model::manifest::Shutdown;
use podreeve_model::status::Phase;

use super::request::{self, Answer, Body, Params, assignments, parsed};
use crate::server::Server;
use crate::server::caller::Caller;
use crate::server::error::ApiError;
use crate::service::resubmit::{self, ResubmitOptions};
use crate::service::stop::{self, ShutdownOutcome};
use crate::service::suspend::{self, SuspendOutcome};
use crate::service::{Right, node, resume, retry};

argo_types! {
    /// The fields of every action's body.
    pub struct Fields {
        pub node_field_selector: String,
        pub restart_successful: bool,
        pub memoized: bool,
        pub parameters: Vec<String>,
        pub message: String,
        pub phase: String,
        /// A JSON object.
        pub output_parameters: String,
    }
}

/// Named as in the label that records it.
#[derive(Clone, Copy, Debug)]
enum Action {
    Retry,
    Suspend,
    Resume,
    Stop,
    Terminate,
    Update,
}

pub fn routes() -> Router<Server> {
    use Action::*;
    let actions = [
        ("retry", Retry),
        ("suspend", Suspend),
        ("resume", Resume),
        ("stop", Stop),
        ("terminate", Terminate),
        ("set", Update),
    ];
    let routes = Router::new().route("/api/v1/workflows/{namespace}/{name}/resubmit", put(resubmit));
    actions.into_iter().fold(routes, |routes, (verb, action)| {
        let path = format!("/api/v1/workflows/{{namespace}}/{{name}}/{verb}");
        routes.route(&path, put(move |caller, params, body| act(action, caller, params, body)))
    })
}

impl Fields {
    fn selector(&self) -> Result<Option<NodeSelector>, ApiError> {
        parsed("nodeFieldSelector", &self.node_field_selector)
    }

    /// The steps that a retry runs again even if they succeeded.
    pub fn restarted(&self) -> Result<Option<NodeSelector>, ApiError> {
        Ok(self.selector()?.filter(|_| self.restart_successful))
    }

    pub fn values(&self) -> Result<Vec<(String, String)>, ApiError> {
        assignments("parameters", self.parameters.iter().map(String::as_str))
    }

    fn outputs(&self) -> Result<Vec<(String, String)>, ApiError> {
        let text = if self.output_parameters.is_empty() { "{}" } else { &self.output_parameters };
        let outputs = serde_json::from_str::<BTreeMap<String, String>>(text);
        Ok(Vec::from_iter(
            outputs
                .map_err(|error| ApiError::invalid(format!("outputParameters cannot be read: {error}")))?,
        ))
    }

    fn phase(&self) -> Result<Option<Phase>, ApiError> {
        match [Phase::Succeeded, Phase::Failed, Phase::Error]
            .into_iter()
            .find(|it| it.to_string() == self.phase)
        {
            None if !self.phase.is_empty() => {
                Err(ApiError::invalid("phase is one of Succeeded, Failed and Error"))
            }
            phase => Ok(phase),
        }
    }
}

async fn act(action: Action, caller: Caller, params: Params, Body(body): Body<Fields>) -> Answer {
    let (cluster, selector) = (&caller.cluster(params.namespace())?, body.selector()?);
    let workflow = cluster.salvaged_workflow(params.name()).await?;
    let has_ended = || ApiError::invalid(format!("workflow {} has already ended", workflow.name()));
    match (action, &selector) {
        (Action::Retry, _) => {
            _ = retry::retry(cluster, &workflow, body.restarted()?.as_ref(), &body.values()?).await?
        }
        (Action::Suspend, _) => {
            if suspend::suspend(cluster, &workflow).await? == SuspendOutcome::AlreadyFinished {
                return Err(has_ended());
            }
        }
        (Action::Resume, _) => _ = resume::resume(cluster, workflow.clone(), selector.as_ref(), &[]).await?,
        (Action::Stop, Some(steps)) => _ = stop::fail_steps(cluster, &workflow, steps, &body.message).await?,
        (Action::Stop | Action::Terminate, _) => {
            let strategy = if matches!(action, Action::Stop) { Shutdown::Stop } else { Shutdown::Terminate };
            if stop::shut_down(cluster, &workflow, strategy, false).await? == ShutdownOutcome::AlreadyFinished
            {
                return Err(has_ended());
            }
        }
        (Action::Update, Some(steps)) => {
            let message = Some(&*body.message).filter(|message| !message.is_empty());
            let change = NodeChange { phase: body.phase()?, message, values: &body.outputs()? };
            node::set(cluster, workflow.name(), steps, change).await?;
        }
        (Action::Update, None) => {
            return Err(ApiError::invalid("nodeFieldSelector must say which steps to set"));
        }
    }
    // A resume of what is not suspended writes nothing, and must not pass for one that was allowed.
    match caller.label_actor(cluster, &workflow, &format!("{action:?}")).await {
        Some(labelled) => request::workflow(&labelled),
        None => {
            cluster.require(Right::workflows("update", workflow.name())).await?;
            request::workflow(&cluster.workflow(workflow.name()).await?)
        }
    }
}

async fn resubmit(caller: Caller, params: Params, Body(body): Body<Fields>) -> Answer {
    let cluster = caller.cluster(params.namespace())?;
    let old = cluster.workflow(params.name()).await?;
    let options = ResubmitOptions { memoized: body.memoized, priority: None, parameters: &body.values()? };
    let new = resubmit::resubmit(&cluster, &old, options).await?;
    request::workflow(&caller.relabel_creator(&cluster, new).await)
}
