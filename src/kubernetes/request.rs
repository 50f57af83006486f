//! Builds the request for each of the API's verbs. No I/O.

use bytes::Bytes;
use hyper::Method;
use hyper::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value;

use super::paths::escape;
use super::{Collection, Error};

const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// A clone shares the body.
#[derive(Clone)]
pub struct Request {
    method: Method,
    /// The path, and the query if there is one.
    target: String,
    content_type: &'static str,
    accept: &'static str,
    body: Bytes,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PatchType {
    /// Only for built-in kinds.
    Strategic,
    Merge,
    Json,
    /// Server-side apply, which also creates an object that is absent.
    Apply,
}

/// A request's JSON, as a value or already encoded.
pub struct Body(Bytes);

impl From<Vec<u8>> for Body {
    fn from(json: Vec<u8>) -> Self {
        Self(json.into())
    }
}

impl From<&Value> for Body {
    fn from(json: &Value) -> Self {
        Self(json.to_string().into())
    }
}

impl Collection {
    pub fn get(&self, name: &str) -> Result<Request, Error> {
        Ok(Request::get(self.object_path(name)?))
    }

    /// The selectors have the syntax of `kubectl get -l` and `--field-selector`. An empty one selects all.
    pub fn list(&self, labels: &str, fields: &str) -> Request {
        Request::get(self.path()).query("labelSelector", labels).query("fieldSelector", fields)
    }

    pub fn list_metadata(&self, labels: &str, fields: &str) -> Request {
        Request { accept: METADATA_LIST, ..self.list(labels, fields) }
    }

    pub fn create(&self, object: impl Into<Body>) -> Request {
        Request::write(Method::POST, self.path(), object.into())
    }

    pub fn create_subresource(
        &self,
        name: &str,
        subresource: &str,
        object: impl Into<Body>,
    ) -> Result<Request, Error> {
        Ok(Request::write(Method::POST, format!("{}/{subresource}", self.object_path(name)?), object.into()))
    }

    pub fn replace(&self, name: &str, object: impl Into<Body>) -> Result<Request, Error> {
        Ok(Request::write(Method::PUT, self.object_path(name)?, object.into()))
    }

    pub fn patch(&self, name: &str, patch_type: PatchType, patch: impl Into<Body>) -> Result<Request, Error> {
        let content_type = match patch_type {
            PatchType::Strategic => "application/strategic-merge-patch+json",
            PatchType::Merge => "application/merge-patch+json",
            PatchType::Json => "application/json-patch+json",
            PatchType::Apply => "application/apply-patch+yaml",
        };
        Ok(Request { content_type, ..Request::write(Method::PATCH, self.object_path(name)?, patch.into()) })
    }

    /// `options` is a `DeleteOptions`.
    pub fn delete(&self, name: &str, options: impl Into<Body>) -> Result<Request, Error> {
        Ok(Request::write(Method::DELETE, self.object_path(name)?, options.into()))
    }
}

impl Request {
    pub(super) fn get(path: String) -> Self {
        Self { method: Method::GET, target: path, content_type: JSON, accept: JSON, body: Bytes::new() }
    }

    fn write(method: Method, path: String, Body(body): Body) -> Self {
        Self { method, body, ..Self::get(path) }
    }

    /// Kubernetes' verb for it, given whether it names an object.
    pub fn verb(&self, is_named: bool) -> &'static str {
        match self.method {
            Method::POST => "Create",
            Method::PUT => "Update",
            Method::PATCH => "Patch",
            Method::DELETE => "Delete",
            _ if is_named => "Get",
            _ => "List",
        }
    }

    /// Adds a parameter, unless its value is empty.
    pub fn query(mut self, key: &'static str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.target.contains('?') { "&" } else { "?" };
            self.target.extend([separator, key, "="].into_iter().chain(escape(value)));
        }
        self
    }

    /// Asks for one page of a list. `token` is empty at first, and then the last page's [`continue_token`].
    pub fn page(self, limit: u32, token: &str) -> Self {
        self.query("limit", &limit.to_string()).query("continue", token)
    }

    /// Asks for only the object's metadata in the response.
    pub fn metadata_only(self) -> Self {
        Self { accept: METADATA, ..self }
    }

    pub(super) fn into_http(self) -> Result<hyper::Request<kube::client::Body>, Error> {
        let request = hyper::Request::builder().method(self.method).uri(&self.target);
        let request = request.header(CONTENT_TYPE, self.content_type).header(ACCEPT, self.accept);
        request.body(self.body.into()).map_err(|source| Error::InvalidUri { uri: self.target, source })
    }
}

/// `None` for the last page of a list.
pub fn continue_token(page: &Value) -> Option<String> {
    page["metadata"]["continue"].as_str().filter(|token| !token.is_empty()).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::kinds::PODS;

    #[test]
    fn a_query_is_escaped_and_leaves_out_empty_values() {
        let request = Collection::new(PODS, "").list("", "a!=b&watch=true").page(2, "").into_http().unwrap();
        assert_eq!(request.uri(), "/api/v1/pods?fieldSelector=a%21%3Db%26watch%3Dtrue&limit=2");
    }
}
