//! Reaches a cluster through `podreeve server`, for a user who has `ARGO_SERVER` and perhaps no kubeconfig.
//!
//! Under [`PREFIX`], the server passes on the few Kubernetes requests that commands make, and answers for the archive.
//! So a command runs the same code either way.

mod artifacts;
mod options;

use http_body_util::BodyExt;
use hyper::header::{ACCEPT, CONTENT_TYPE};
use hyper::{Method, Request, Response, StatusCode};
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::artifacts::{ArtifactPath, FOLDER_TYPE, Side, escape};
pub use self::options::ServerOptions;
use super::Error;
use crate::kubernetes::{self, Client, DeepJson};

/// Of the routes that only our own commands use.
pub const PREFIX: &str = "/api/podreeve/v1";
const JSON: &str = "application/json";

#[derive(Clone)]
pub struct ServerClient {
    client: Client,
    url: String,
}

/// The answer at [`PREFIX`] itself.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerInfo {
    pub managed_namespace: Option<String>,
    pub instance_id: Option<String>,
    pub has_archive: bool,
}

impl ServerClient {
    /// Makes one request, which shows that the server is ours and that it takes the token.
    pub(super) async fn connect(options: &ServerOptions) -> Result<(Self, ServerInfo), Error> {
        // An artifact may be JSON, and must arrive as it is.
        let server =
            Self { client: client(options.config("")?, DeepJson::Reject)?, url: options.url.clone() };
        let response = server.exchange(Method::GET, PREFIX, JSON, Vec::new()).await?;
        // Argo's server answers a route that it does not know with one of these, or with its own page.
        let is_unknown = matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::NOT_IMPLEMENTED);
        match server.read(response).await {
            Ok(info) => Ok((server, info)),
            Err(error) if !is_unknown && !matches!(error, Error::Unreadable(_)) => Err(error),
            Err(_) => Err(Error::Server(format!(
                "the server at {}, which ARGO_SERVER names, is not Podreeve's; check ARGO_BASE_HREF, or unset \
                 ARGO_SERVER to use your kubeconfig",
                server.url
            ))),
        }
    }

    /// A client that takes the server for an API server.
    pub(super) fn kubernetes(options: &ServerOptions) -> Result<(Client, kube::Config), Error> {
        let config = options.config(&format!("{PREFIX}/kubernetes"))?;
        Ok((client(config.clone(), DeepJson::Truncate)?, config))
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.read(self.exchange(Method::GET, path, JSON, Vec::new()).await?).await
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let body = serde_json::to_vec(body).map_err(|error| Error::Invalid(error.to_string()))?;
        self.read(self.exchange(Method::POST, path, JSON, body).await?).await
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Vec<u8>,
    ) -> Result<Response<Body>, Error> {
        let request = Request::builder().method(method).uri(path).header(ACCEPT, accept);
        let request = request.header(CONTENT_TYPE, JSON).body(body.into());
        let request = request.map_err(|error| Error::Invalid(error.to_string()))?;
        self.client.send_raw(request).await.map_err(|error| self.unreachable(error))
    }

    async fn read<T: DeserializeOwned>(&self, response: Response<Body>) -> Result<T, Error> {
        let body = self.body_of(self.successful(response).await?).await?;
        serde_json::from_slice(&body).map_err(|error| Error::Unreadable(error.to_string()))
    }

    async fn successful(&self, response: Response<Body>) -> Result<Response<Body>, Error> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = self.body_of(response).await?;
        let (json, text) =
            (serde_json::from_slice::<Value>(&body).unwrap_or_default(), String::from_utf8_lossy(&body));
        let said = json["message"].as_str().or(text.lines().next()).unwrap_or_default();
        let url = &self.url;
        Err(Error::Server(match status {
            StatusCode::UNAUTHORIZED => {
                format!("cannot sign in to the server at {url}: {said}; check ARGO_TOKEN")
            }
            _ => format!("the server at {url} answered {status}: {said}"),
        }))
    }

    async fn body_of(&self, response: Response<Body>) -> Result<bytes::Bytes, Error> {
        Ok(response.into_body().collect().await.map_err(|error| self.unreachable(error))?.to_bytes())
    }

    fn unreachable(&self, error: impl Into<kubernetes::Error>) -> Error {
        Error::Server(format!(
            "the server at {}, which ARGO_SERVER names, cannot be reached: {}; check ARGO_SECURE and \
             ARGO_INSECURE_SKIP_VERIFY, or unset ARGO_SERVER to use your kubeconfig",
            self.url,
            error.into().root_cause()
        ))
    }
}

fn client(config: kube::Config, deep_json: DeepJson) -> Result<Client, Error> {
    Client::new(config, deep_json)
        .map_err(|error| Error::Server(format!("cannot set up a client for ARGO_SERVER: {error}")))
}
