//! Passes on the Kubernetes requests that our commands make, with the caller's credential, and no others.
//!
//! The API server checks each of them. The list here matters where callers share the server's own account, and keeps
//! the server from being a way into the cluster for whoever has a token and no route to the API server.

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Path, RawQuery, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, Method, Request};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http_body_util::BodyExt;
use podreeve_model::status::names;
use serde_json::{Value, json};

use self::Verb::{Create, Delete, Get, List, Log, Update};
use crate::kubernetes::kinds::{
    CLUSTER_WORKFLOW_TEMPLATES, CRON_WORKFLOWS, EVENTS, Kind, LEASES, NODES, PODS, WORKFLOW_TEMPLATES,
    WORKFLOWS,
};
use crate::server::caller::Caller;
use crate::server::error::{ApiError, Code};
use crate::server::state::Server;
use crate::service::Cluster;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verb {
    Get,
    /// Or watch.
    List,
    Create,
    /// Or patch.
    Update,
    Delete,
    Log,
}

const EDIT: &[Verb] = &[Get, List, Create, Update, Delete];
const NAMESPACED: [(Kind, &[Verb]); 6] = [
    (WORKFLOWS, EDIT),
    (WORKFLOW_TEMPLATES, EDIT),
    (CRON_WORKFLOWS, EDIT),
    // Only those of workflows. `retry` deletes them.
    (PODS, &[Get, List, Delete, Log]),
    // These, and nodes, are for `why`.
    (EVENTS, &[List]),
    (LEASES, &[Get, List]),
];
const CLUSTER_SCOPED: [(Kind, &[Verb]); 2] = [(CLUSTER_WORKFLOW_TEMPLATES, EDIT), (NODES, &[Get])];

/// A request that may be passed on.
struct Target<'a> {
    kind: Kind,
    verb: Verb,
    /// `None` for a kind that has none, and empty for all.
    namespace: Option<&'a str>,
    /// Empty for a collection.
    name: &'a str,
}

/// A refusal is a Kubernetes Status, which is what the client reads.
pub async fn pass_on(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    (method, headers): (Method, HeaderMap),
    (Path(path), RawQuery(query)): (Path<String>, RawQuery),
    body: Bytes,
) -> Response {
    let passed = async {
        let caller = caller?;
        let refused =
            || ApiError::new(Code::PermissionDenied, format!("the server does not pass on {method} {path}"));
        let target = Target::parse(&method, &path).ok_or_else(refused)?;
        let cluster = caller.cluster(target.namespace.unwrap_or_default())?;
        let query = target.query(query.as_deref().unwrap_or_default());
        let mut request =
            Request::builder().method(&method).uri(format!("{}?{query}", target.path(&cluster)));
        for name in [ACCEPT, CONTENT_TYPE] {
            request =
                headers.get(&name).into_iter().fold(request, |request, value| request.header(&name, value));
        }
        let request = request.body(target.body(&caller, body).await?.into());
        let request = request.map_err(|error| ApiError::new(Code::InvalidArgument, error.to_string()))?;
        target.require_workflows_pod(&cluster).await?;
        send(&server, &cluster, &target, request).await
    };
    passed.await.unwrap_or_else(|ApiError { code, message }| {
        let status = json!({"kind": "Status", "status": "Failure", "code": code.status().as_u16(), "message": message});
        (code.status(), Json(status)).into_response()
    })
}

async fn send(
    server: &Server,
    cluster: &Cluster,
    target: &Target<'_>,
    request: Request<kube::client::Body>,
) -> Result<Response, ApiError> {
    let mut parameters = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let is_stream = target.verb == Log || parameters.any(|(key, _)| key == "watch");
    let permit = is_stream.then(|| server.open_stream()).transpose()?;
    let answer =
        cluster.api().send_raw(request).await.map_err(|error| cluster.explain(target.kind, error))?;
    let (head, body) = answer.into_parts();
    let kept = [CONTENT_TYPE, RETRY_AFTER].into_iter();
    let headers: HeaderMap =
        kept.filter_map(|name| Some((name.clone(), head.headers.get(name)?.clone()))).collect();
    let body = Body::from_stream(body.into_data_stream().inspect(move |_| _ = &permit));
    Ok((head.status, headers, body).into_response())
}

impl<'a> Target<'a> {
    /// `path` has been decoded, and has no slash at its start.
    fn parse(method: &Method, path: &'a str) -> Option<Self> {
        let segments: Vec<_> = path.split('/').collect();
        let is_plain = |segment: &&str| {
            !matches!(*segment, "" | "." | "..")
                && segment.chars().all(|next| next.is_ascii_alphanumeric() || "-._:".contains(next))
        };
        let (group, version, rest) = match segments[..] {
            _ if !segments.iter().all(is_plain) => return None,
            ["api", version, ref rest @ ..] => ("", version, rest),
            ["apis", group, version, ref rest @ ..] => (group, version, rest),
            _ => return None,
        };
        let (namespace, rest) = match *rest {
            ["namespaces", namespace, ref rest @ ..] => (namespace, rest),
            _ => ("", rest),
        };
        let (plural, name, verb) = match (method.as_str(), rest) {
            ("GET", &[plural]) => (plural, "", List),
            ("POST", &[plural]) => (plural, "", Create),
            ("GET", &[plural, name]) => (plural, name, Get),
            ("PUT" | "PATCH", &[plural, name]) => (plural, name, Update),
            ("DELETE", &[plural, name]) => (plural, name, Delete),
            ("GET", &[plural, name, "log"]) => (plural, name, Log),
            _ => return None,
        };
        let find = |allowed: &[(Kind, &[Verb])]| {
            let is_named = |kind: &Kind| (kind.group, kind.version, kind.plural) == (group, version, plural);
            allowed
                .iter()
                .find(|(kind, verbs)| is_named(kind) && verbs.contains(&verb))
                .map(|(kind, _)| *kind)
        };
        match find(&NAMESPACED) {
            Some(kind) => Some(Self { kind, verb, namespace: Some(namespace), name }),
            None => Some(Self { kind: find(&CLUSTER_SCOPED)?, verb, namespace: None, name }),
        }
    }

    /// The cluster's namespace is the managed one where the request asked for all.
    fn path(&self, cluster: &Cluster) -> String {
        let root = if self.kind.group.is_empty() { "api" } else { "apis" };
        let scope = match self.namespace.map(|_| cluster.namespace()) {
            None | Some("") => String::new(),
            Some(namespace) => format!("/namespaces/{namespace}"),
        };
        let path = format!("/{root}/{}{scope}/{}/{}", self.kind.api_version(), self.kind.plural, self.name);
        if self.verb == Log { path + "/log" } else { path.trim_end_matches('/').into() }
    }

    /// Narrows a list of pods to those of workflows.
    fn query(&self, query: &str) -> String {
        let (selectors, others): (Vec<_>, Vec<_>) =
            form_urlencoded::parse(query.as_bytes()).partition(|(key, _)| key == "labelSelector");
        let ours = (self.is_of_pods() && self.verb == List).then_some(names::WORKFLOW);
        let labels =
            selectors.iter().map(|(_, value)| &**value).filter(|value| !value.is_empty()).chain(ours);
        let labels = labels.collect::<Vec<_>>().join(",");
        let mut query = form_urlencoded::Serializer::new(String::new());
        query
            .extend_pairs(others)
            .extend_pairs((!labels.is_empty()).then_some(("labelSelector", labels)))
            .finish()
    }

    /// What is created gets the same labels as through Argo's routes.
    async fn body(&self, caller: &Caller, body: Bytes) -> Result<Vec<u8>, ApiError> {
        if self.verb != Create {
            return Ok(body.into());
        }
        let object =
            serde_json::from_slice(&body).ok().filter(|object: &Value| object["metadata"].is_object());
        let mut object =
            object.ok_or_else(|| ApiError::new(Code::InvalidArgument, "the body is not an object"))?;
        caller.label_creator(&mut object).await;
        Ok(object.to_string().into())
    }

    /// The request itself reports a pod that does not exist.
    async fn require_workflows_pod(&self, cluster: &Cluster) -> Result<(), ApiError> {
        if !self.is_of_pods() || self.name.is_empty() {
            return Ok(());
        }
        match cluster.find(PODS, self.name).await? {
            Some(pod) if pod["metadata"]["labels"][names::WORKFLOW].is_null() => {
                Err(ApiError::new(Code::PermissionDenied, format!("pod {} is not a workflow's", self.name)))
            }
            _ => Ok(()),
        }
    }

    fn is_of_pods(&self) -> bool {
        self.kind.plural == PODS.plural
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(request: &str) -> Option<Target<'_>> {
        let (method, path) = request.split_once(' ').unwrap();
        Target::parse(&method.parse().unwrap(), path)
    }

    #[test]
    fn only_what_a_command_needs_is_passed_on() {
        for (request, expected) in [
            ("GET apis/argoproj.io/v1alpha1/workflows", Some(List)),
            ("PATCH apis/argoproj.io/v1alpha1/namespaces/a/workflows/w", Some(Update)),
            ("POST apis/argoproj.io/v1alpha1/clusterworkflowtemplates", Some(Create)),
            ("GET api/v1/namespaces/a/pods/p/log", Some(Log)),
            ("DELETE apis/argoproj.io/v1alpha1/namespaces/a/workflows", None),
            ("GET api/v1/namespaces/a/secrets/s", None),
            ("GET api/v1/namespaces/a/configmaps/c", None),
            ("POST api/v1/namespaces/a/pods", None),
            ("GET api/v1/namespaces/a/pods/p/exec", None),
            ("GET api/v1/namespaces/a/pods/../log", None),
            ("GET api/v1/namespaces/a/pods/p%2Fexec", None),
            ("GET api/v1/namespaces/a/pods/p?x/log", None),
            ("GET api/v1/namespaces//pods", None),
            ("GET api/v1/namespaces/a", None),
            ("GET api/v1/nodes/n/proxy", None),
            ("GET api/v1/nodes/n/log", None),
            ("GET apis/other.example/v1alpha1/workflows", None),
        ] {
            assert_eq!(parse(request).map(|target| target.verb), expected, "{request}");
        }
    }

    #[test]
    fn a_list_of_pods_has_only_those_of_workflows() {
        let query = parse("GET api/v1/pods").unwrap().query("labelSelector=&watch=true&labelSelector=a%3Db");
        assert_eq!(query, "watch=true&labelSelector=a%3Db%2Cworkflows.argoproj.io%2Fworkflow");
    }
}
