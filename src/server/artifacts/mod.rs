//! Argo's routes for artifacts. Each first reads the workflow with the caller's own rights.

mod responses;

use axum::Router;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::header::ACCEPT;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use podreeve_model::status::Workflow;
use serde::Deserialize;

use super::caller::Caller;
use super::error::{ApiError, Code};
use super::state::Server;
use crate::service::artifacts::{self, ArtifactError, ArtifactPath, Content, Side};
use crate::service::server_client::FOLDER_TYPE;

const INDEX: &str = "index.html";

/// What any of the routes has in its path.
#[derive(Deserialize)]
struct Segments {
    namespace: Option<String>,
    name: Option<String>,
    uid: Option<String>,
    node: String,
    side: Option<Side>,
    artifact: String,
    #[serde(default)]
    path: String,
}

pub fn routes() -> Router<Server> {
    let mut router = Router::new();
    for (prefix, side) in [("", Side::Outputs), ("input-", Side::Inputs)] {
        for workflow in ["artifacts/{namespace}/{name}", "artifacts-by-uid/{uid}"] {
            let handler = get(move |server, request| serve(server, request, side));
            router = router.route(&format!("/{prefix}{workflow}/{{node}}/{{artifact}}"), handler);
        }
    }
    for workflow in ["workflows/{name}", "archived-workflows/{uid}"] {
        for inside in ["", "/", "/{*path}"] {
            let path =
                format!("/artifact-files/{{namespace}}/{workflow}/{{node}}/{{side}}/{{artifact}}{inside}");
            router = router.route(&path, get(|server, request| serve(server, request, Side::Outputs)));
        }
    }
    router
}

/// `side` applies unless the path has its own. Errors are plain text here, as in Argo.
async fn serve(State(server): State<Server>, request: Parts, side: Side) -> Response {
    let answer = answer(&server, request, side).await;
    answer.unwrap_or_else(|error| (error.code.status(), error.message + "\n").into_response())
}

async fn answer(server: &Server, mut request: Parts, side: Side) -> Result<Response, ApiError> {
    let caller = Caller::from_request_parts(&mut request, server).await?;
    let segments = Path::<Segments>::from_request_parts(&mut request, server).await;
    let Path(segments) = segments.map_err(|error| ApiError::invalid(error.body_text()))?;
    if server.is_local() {
        let advice = "a local run's artifacts are in the folder that `podreeve run` has printed";
        return Err(ApiError::new(Code::Unimplemented, advice));
    }
    let workflow = segments.workflow(&caller).await?;
    let wanted = ArtifactPath {
        node: segments.node,
        side: segments.side.unwrap_or(side),
        name: segments.artifact,
        path: segments.path.trim_end_matches('/').into(),
    };
    let (cluster, permit) = (caller.cluster(&workflow.metadata.namespace)?, server.open_stream()?);
    let entries = match artifacts::open(&cluster, &workflow, &wanted).await? {
        Content::File(file) => return Ok(responses::file(file, permit)),
        Content::Folder(entries) => entries,
    };
    let accepted = request.headers.get(ACCEPT).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let folder = format!("{}{}/", server.base_href(), wanted.url(&workflow));
    Ok(if accepted.contains(FOLDER_TYPE) {
        responses::folder_as_json(&entries)
    } else if !request.uri.path().ends_with('/') {
        // The links in a listing, and in an index, are relative.
        Redirect::temporary(&folder).into_response()
    } else if entries.iter().any(|entry| entry.name == INDEX && entry.size.is_some()) {
        Redirect::temporary(&(folder + INDEX)).into_response()
    } else {
        responses::folder_as_page(server.base_href(), &wanted, &entries)
    })
}

impl Segments {
    async fn workflow(&self, caller: &Caller) -> Result<Workflow, ApiError> {
        let namespace = self.namespace.as_deref().unwrap_or_default();
        let Some(uid) = &self.uid else {
            return Ok(caller.source(namespace)?.workflow(self.name.as_deref().unwrap_or_default()).await?);
        };
        let missing = || ApiError::new(Code::NotFound, format!("there is no archived workflow {uid:?}"));
        let workflow = caller.cluster(namespace)?.archive().ok_or_else(missing)?.by_uid(uid).await?;
        let is_here = namespace.is_empty() || workflow.metadata.namespace == namespace;
        if is_here { Ok(workflow) } else { Err(missing()) }
    }
}

impl From<ArtifactError> for ApiError {
    fn from(error: ArtifactError) -> Self {
        use ArtifactError::{Deleted, InvalidPath, Missing, NoArtifact, NoNode, NotStored, Store};
        match error {
            Store(error) => error.into(),
            InvalidPath(_) | NotStored(_) => Self::new(Code::InvalidArgument, error.to_string()),
            NoNode { .. } | NoArtifact { .. } | Missing(_) | Deleted(_) => {
                Self::new(Code::NotFound, error.to_string())
            }
        }
    }
}
