//! Asks the API server whether a user has a right, for what is kept outside Kubernetes.

use serde_json::json;

use super::{Cluster, Error};
use crate::kubernetes::kinds::{Kind, PODS, SELF_ACCESS_REVIEWS, WORKFLOWS};

#[derive(Clone, Copy)]
pub struct Right<'a> {
    verb: &'static str,
    kind: Kind,
    subresource: &'static str,
    /// Empty for every object.
    name: &'a str,
}

impl<'a> Right<'a> {
    pub const POD_LOGS: Self = Self { verb: "get", kind: PODS, subresource: "log", name: "" };

    pub fn workflows(verb: &'static str, name: &'a str) -> Self {
        Self { verb, kind: WORKFLOWS, subresource: "", name }
    }
}

impl Cluster {
    /// Fails with [`Error::Forbidden`] unless the user has the right in this namespace, or in all if that is empty.
    pub async fn require(&self, Right { verb, kind, subresource, name }: Right<'_>) -> Result<(), Error> {
        let attributes = json!({
            "verb": verb, "group": kind.group, "resource": kind.plural, "subresource": subresource,
            "namespace": self.namespace(), "name": name,
        });
        let review = json!({
            "apiVersion": SELF_ACCESS_REVIEWS.api_version(), "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": attributes},
        });
        if self.everywhere().create(SELF_ACCESS_REVIEWS, review, false).await?["status"]["allowed"] == true {
            return Ok(());
        }
        let resource = [kind.plural, subresource].join("/");
        let place = match self.namespace() {
            "" => "every namespace".into(),
            namespace => format!("namespace {namespace}"),
        };
        Err(Error::Forbidden(format!("you may not {verb} {} in {place}", resource.trim_end_matches('/'))))
    }
}
