//! Creates, checks, reads and deletes one workflow.

use axum::Router;
use axum::routing::{get, post};
use podreeve_model::argo_types;
use podreeve_model::manifest::{API_VERSION, Document, Kind};
use serde_json::{Value, json};

use super::fields::Fields;
use super::request::{self, Answer, Body, Params, assignments};
use crate::server::Server;
use crate::server::caller::Caller;
use crate::server::error::{ApiError, Code};
use crate::service::submit::{self, SubmitError, SubmitOptions};
use crate::service::{self, Cluster, delete};

argo_types! {
    pub struct Create {
        pub workflow: Option<Value>,
        pub server_dry_run: bool,
        pub create_options: CreateOptions,
    }

    pub struct CreateOptions {
        pub dry_run: Vec<String>,
    }

    pub struct Submit {
        pub resource_kind: String,
        pub resource_name: String,
        pub submit_options: Options,
    }

    pub struct Options {
        pub name: String,
        pub generate_name: String,
        pub entry_point: String,
        pub parameters: Vec<String>,
        pub service_account: String,
        pub labels: String,
        pub annotations: String,
        pub owner_reference: Option<Value>,
        pub pod_priority_class_name: String,
        pub priority: Option<i32>,
        pub dry_run: bool,
        pub server_dry_run: bool,
        pub artifacts: Vec<String>,
    }
}

pub fn routes() -> Router<Server> {
    Router::new()
        .route("/api/v1/workflows/{namespace}", post(create))
        // A workflow may be called `lint` or `submit`.
        .route("/api/v1/workflows/{namespace}/{name}", get(read).delete(remove).post(lint_or_submit))
}

/// The object in a request's body, which need not say what it is.
pub(super) fn typed(object: Option<Value>, kind: Kind) -> Result<Value, ApiError> {
    let missing = || ApiError::invalid(format!("the request's body has no {}", kind.name()));
    let mut object = object.filter(Value::is_object).ok_or_else(missing)?;
    (object["apiVersion"], object["kind"]) = (API_VERSION.into(), kind.name().into());
    Ok(object)
}

async fn create(caller: Caller, params: Params, Body(body): Body<Create>) -> Answer {
    let cluster = caller.cluster(params.namespace())?;
    let manifest = Document::new(typed(body.workflow, Kind::Workflow)?);
    let object = prepare(&caller, &cluster, manifest, SubmitOptions::default()).await?;
    store(&cluster, object, !body.create_options.dry_run.is_empty(), body.server_dry_run).await
}

async fn lint_or_submit(caller: Caller, params: Params, Body(body): Body<Value>) -> Answer {
    let cluster = caller.cluster(params.namespace())?;
    match params.name() {
        "lint" => {
            caller.authenticate().await?;
            let manifest = Document::new(typed(body.get("workflow").cloned(), Kind::Workflow)?);
            match prepare(&caller, &cluster, manifest, SubmitOptions::default()).await {
                Ok(object) => request::workflow_object(object),
                // As in Argo.
                Err(error @ SubmitError::Invalid(_)) => Err(ApiError { code: Code::Unknown, ..error.into() }),
                Err(error) => Err(error.into()),
            }
        }
        "submit" => {
            submit(&caller, &cluster, serde_path_to_error::deserialize(body).map_err(ApiError::invalid)?)
                .await
        }
        _ => Err(ApiError::no_route()),
    }
}

async fn submit(caller: &Caller, cluster: &Cluster, body: Submit) -> Answer {
    let Submit { resource_kind, resource_name, submit_options: given } = body;
    let unknown = || {
        ApiError::invalid("resourceKind is one of WorkflowTemplate, ClusterWorkflowTemplate and CronWorkflow")
    };
    let kind = submit::parse_kind(&resource_kind).ok_or_else(unknown)?;
    if !given.artifacts.is_empty() {
        return Err(ApiError::invalid(
            "submitOptions.artifacts is not supported; create a Workflow with those arguments",
        ));
    }
    let text = |text: String| Some(text).filter(|text| !text.is_empty());
    let mut manifest = submit::from_cluster(cluster, kind, &resource_name).await?;
    for (key, value) in assignments("annotations", given.annotations.split(','))? {
        manifest.value["metadata"]["annotations"][key] = value.into();
    }
    if let Some(owner) = given.owner_reference {
        manifest.value["metadata"]["ownerReferences"] = json!([owner]);
    }
    if let Some(class) = text(given.pod_priority_class_name) {
        manifest.value["spec"]["podPriorityClassName"] = class.into();
    }
    let options = SubmitOptions {
        name: text(given.name),
        generate_name: text(given.generate_name),
        labels: assignments("labels", given.labels.split(','))?,
        entrypoint: text(given.entry_point),
        parameters: assignments("parameters", given.parameters.iter().map(String::as_str))?,
        service_account: text(given.service_account),
        priority: given.priority,
        ..SubmitOptions::default()
    };
    let object = prepare(caller, cluster, manifest, options).await?;
    store(cluster, object, given.dry_run, given.server_dry_run).await
}

async fn prepare(
    caller: &Caller,
    cluster: &Cluster,
    manifest: Document,
    options: SubmitOptions,
) -> Result<Value, SubmitError> {
    let options = SubmitOptions { namespace: Some(cluster.namespace().into()), ..options };
    let mut object = submit::prepare(cluster, manifest, &options).await?.object;
    caller.label_creator(&mut object).await;
    Ok(object)
}

/// A dry run only echoes the object, and the server's dry run has the API server check it too.
async fn store(cluster: &Cluster, object: Value, dry_run: bool, server_dry_run: bool) -> Answer {
    if dry_run {
        cluster.require(service::Right::workflows("create", "")).await?;
        return request::workflow_object(object);
    }
    request::workflow_object(submit::create(cluster, object, server_dry_run).await?)
}

async fn read(caller: Caller, params: Params) -> Answer {
    let (source, uid) = (caller.source(params.namespace())?, params.text("uid"));
    let mut workflow = source.workflow(params.name()).await?;
    if !uid.is_empty() && workflow.metadata.uid != uid {
        let missing = || {
            ApiError::new(Code::NotFound, format!("workflow {} no longer has the UID {uid}", params.name()))
        };
        workflow = source.archive().ok_or_else(missing)?.by_uid(uid).await?;
        if (workflow.name(), &*workflow.metadata.namespace) != (params.name(), params.namespace()) {
            return Err(missing());
        }
    }
    match Fields::parse(params.text("fields")) {
        all if all.keeps_all() => request::workflow(&workflow),
        fields => {
            request::workflow_object(serde_json::from_str(&fields.apply(&workflow.to_json()?.to_string())?)?)
        }
    }
}

async fn remove(caller: Caller, params: Params) -> Answer {
    let cluster = caller.cluster(params.namespace())?;
    let workflow = cluster.salvaged_workflow(params.name()).await?;
    if params.flag("force") {
        cluster.patch_workflow(&workflow, &json!({"metadata": {"finalizers": null}})).await?;
    }
    delete::delete(&cluster, &workflow).await?;
    request::json(&json!({}))
}
