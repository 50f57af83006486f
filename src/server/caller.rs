//! Who makes a request, and the cluster as they may see it.

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, COOKIE};
use axum::http::request::Parts;
use podreeve_model::status::{Workflow, names};
use serde_json::{Value, json};

use super::Server;
use super::error::{ApiError, Code};
use crate::kubernetes::kinds::SELF_REVIEWS;
use crate::service::archive::ArchiveReader;
use crate::service::{Cluster, Source};

/// Argo's.
pub(super) const COOKIE_NAME: &str = "authorization";
const CREATOR: &str = "workflows.argoproj.io/creator";
const ACTOR: &str = "workflows.argoproj.io/actor";
const ACTION: &str = "workflows.argoproj.io/action";
const MAX_LABEL_LENGTH: usize = 63;

#[derive(Clone)]
pub struct Caller {
    server: Server,
    /// `None` for local runs.
    cluster: Option<Cluster>,
    has_signed_in: bool,
}

pub struct User {
    pub name: String,
    pub groups: Vec<String>,
}

impl FromRequestParts<Server> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, server: &Server) -> Result<Self, ApiError> {
        let header = request.headers.get(AUTHORIZATION).filter(|value| !value.is_empty());
        let header = header.map(|value| value.to_str().unwrap_or_default());
        server.caller(header.or_else(|| cookie(&request.headers, COOKIE_NAME)))
    }
}

impl Caller {
    pub(super) fn new(server: Server, cluster: Option<Cluster>, has_signed_in: bool) -> Self {
        Self { server, cluster, has_signed_in }
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    /// An empty namespace means all that the server serves.
    pub fn cluster(&self, namespace: &str) -> Result<Cluster, ApiError> {
        let (cluster, settings) =
            (self.cluster.as_ref().ok_or_else(ApiError::no_cluster)?, self.server.settings());
        let cluster = match &*settings.config.namespace {
            "" => cluster.within(namespace),
            managed if namespace.is_empty() || namespace == managed => cluster.within(managed),
            managed => {
                return Err(ApiError::new(
                    Code::PermissionDenied,
                    format!("this server serves only namespace {managed}"),
                ));
            }
        };
        // The user of `podreeve ui` has named their instance and archive themselves.
        if self.server.start_up_tokens().is_some() {
            return Ok(cluster);
        }
        let repository = settings.config.artifact_repository.as_ref().and_then(|it| it.location().ok()?);
        let cluster = cluster.of_instance(&settings.config.instance_id).for_caller(repository);
        let reader = |archive| ArchiveReader::new(archive, cluster.namespace(), Some(cluster.clone()));
        let archive = settings.archive.clone().map(reader);
        Ok(cluster.with_archive(archive))
    }

    pub fn source(&self, namespace: &str) -> Result<Source, ApiError> {
        if self.server.is_local() {
            Ok(Source::local()?)
        } else {
            self.cluster(namespace).map(Source::Cluster)
        }
    }

    pub fn archive(&self, namespace: &str) -> Result<ArchiveReader, ApiError> {
        let none = || ApiError::new(Code::Unimplemented, "this server has no archive; give it a database");
        self.cluster(namespace)?.archive().ok_or_else(none)
    }

    /// Who the API server takes them for.
    pub async fn user(&self) -> Result<User, ApiError> {
        let review = json!({"apiVersion": SELF_REVIEWS.api_version(), "kind": "SelfSubjectReview"});
        let answer = self.cluster("")?.everywhere().create(SELF_REVIEWS, review, false).await?;
        let user = &answer["status"]["userInfo"];
        let groups = user["groups"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let name = user["username"].as_str().unwrap_or_default().into();
        Ok(User { name, groups: groups.map(String::from).collect() })
    }

    /// For a request that the API server would otherwise never see, and so could not refuse for a bad credential.
    pub async fn authenticate(&self) -> Result<(), ApiError> {
        if self.has_signed_in { self.user().await.map(drop) } else { Ok(()) }
    }

    /// For an object that is about to be created. A creator or an instance that the caller has claimed is removed.
    pub async fn label_creator(&self, object: &mut Value) {
        let mut labels = json!({CREATOR: self.label().await});
        if let Some(id) = self.cluster("").ok().as_ref().and_then(Cluster::instance_id) {
            labels[names::INSTANCE_ID] = Some(id).filter(|id| !id.is_empty()).into();
        }
        json_patch::merge(object, &json!({"metadata": {"labels": labels}}));
    }

    /// Notes who has done `action`, such as `Stop`, and returns the workflow as it then is. That the action has been done
    /// matters more, so a failure is no error.
    pub async fn label_actor(
        &self,
        cluster: &Cluster,
        workflow: &Workflow,
        action: &str,
    ) -> Option<Workflow> {
        let labels = json!({ACTOR: self.label().await, ACTION: action});
        let patch = json!({"metadata": {"uid": workflow.metadata.uid, "labels": labels}});
        cluster.patch_workflow(workflow, &patch).await.ok()
    }

    /// As [`Self::label_creator`], for a workflow that has been made from another.
    pub async fn relabel_creator(&self, cluster: &Cluster, workflow: Workflow) -> Workflow {
        let labels = json!({CREATOR: self.label().await, ACTOR: null, ACTION: null});
        cluster.patch_workflow(&workflow, &json!({"metadata": {"labels": labels}})).await.unwrap_or(workflow)
    }

    /// The user's name, as far as a label can hold it.
    async fn label(&self) -> Option<String> {
        if !self.has_signed_in {
            return None;
        }
        let is_plain = |c: char| c.is_ascii_alphanumeric();
        let name = self.user().await.ok()?.name.replace(|c| !is_plain(c) && !"-_.".contains(c), "-");
        Some(name[name.len().saturating_sub(MAX_LABEL_LENGTH)..].trim_matches(|c| !is_plain(c)).into())
    }
}

pub(super) fn cookie<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    let all = headers.get_all(COOKIE).into_iter().filter_map(|header| header.to_str().ok());
    let mut pairs = all.flat_map(|header| header.split(';')).filter_map(|pair| pair.trim().split_once('='));
    pairs.find(|(own, value)| *own == name && !value.is_empty()).map(|(_, value)| value.trim_matches('"'))
}
