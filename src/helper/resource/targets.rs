//! Finds the objects that a template acts on, from its manifest or from its `flags`.

use std::fmt;

use podreeve_model::manifest::Flags;
use serde_json::Value;

use super::Error;
use super::api::retry;
use crate::kubernetes::discovery::{ApiResource, Discovery};
use crate::kubernetes::{Client, Collection, StatusReason};

#[derive(Clone)]
pub struct Target {
    pub resource: ApiResource,
    pub namespace: String,
    /// Empty for an object that has only a `generateName`.
    pub name: String,
    /// Its document in the manifest, if it has one.
    pub body: Value,
}

impl Target {
    pub fn collection(&self) -> Collection {
        self.resource.collection(&self.namespace)
    }

    /// The name, for a request that cannot do without one.
    pub fn required_name(&self) -> Result<&str, Error> {
        match self.name.as_str() {
            "" => Err(Error::Invalid(format!("the {} has no metadata.name", self.resource.kind))),
            name => Ok(name),
        }
    }

    pub async fn get(&self, client: &Client) -> Result<Value, Error> {
        Ok(client.send(self.collection().get(self.required_name()?)?).await?)
    }

    /// `None` if the object does not exist.
    pub async fn find(&self, client: &Client) -> Result<Option<Value>, Error> {
        match self.get(client).await {
            Err(Error::Refused { reason: StatusReason::NotFound, .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    pub fn named(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.resource.kind, self.name)
    }
}

pub fn metadata<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

/// Resolves every object before any is acted on, so that a mistake in the last one leaves nothing half done.
pub async fn of_manifest(
    client: &Client,
    documents: Vec<Value>,
    flags: &Flags,
) -> Result<Vec<Target>, Error> {
    if flags.selects() {
        return Err(Error::Invalid("a selector or --all needs a type in `flags`, and no manifest".into()));
    }
    let unlisted = documents.into_iter().flat_map(|document| match &document["items"] {
        Value::Array(items) if document["kind"] == "List" => items.clone(),
        _ => vec![document],
    });
    let (discovery, mut targets) = (Discovery::new(client), Vec::new());
    for body in unlisted {
        let (Some(api_version), Some(kind)) = (body["apiVersion"].as_str(), body["kind"].as_str()) else {
            return Err(Error::Invalid("each object in the manifest needs an apiVersion and a kind".into()));
        };
        // An unquoted `{{tag}}` can resolve to a number, which must not be read as an absent name.
        let is_text = |field: &&str| matches!(body["metadata"][*field], Value::Null | Value::String(_));
        if let Some(field) = ["name", "generateName", "namespace"].iter().find(|field| !is_text(field)) {
            return Err(Error::Invalid(format!("the {kind}'s metadata.{field} is not text: quote it")));
        }
        let namespace = match (metadata(&body, "namespace"), flags.namespace.as_deref()) {
            ("", given) => given.unwrap_or(client.kube().default_namespace()),
            (own, Some(given)) if own != given => {
                return Err(Error::Invalid(format!(
                    "the manifest's namespace is {own:?}, and the flag's {given:?}"
                )));
            }
            (own, _) => own,
        };
        let resource = retry(async |_| Ok(discovery.by_kind(api_version, kind).await?)).await?;
        let unknown = || Error::Invalid(format!("the cluster has no kind {kind:?} in {api_version:?}"));
        targets.push(Target {
            resource: resource.ok_or_else(unknown)?,
            namespace: namespace.into(),
            name: metadata(&body, "name").into(),
            body,
        });
    }
    Ok(targets)
}

pub async fn of_flags(client: &Client, flags: &Flags) -> Result<Vec<Target>, Error> {
    let namespace = flags.namespace.as_deref().unwrap_or(client.kube().default_namespace());
    let (discovery, mut targets) = (Discovery::new(client), Vec::new());
    for (type_name, name) in &flags.targets {
        let resource = (retry(async |_| Ok(discovery.by_type_name(type_name).await?)).await?)
            .ok_or_else(|| Error::Invalid(format!("the cluster has no resource type {type_name:?}")))?;
        let any = Target { resource, namespace: namespace.into(), name: String::new(), body: Value::Null };
        if let Some(name) = name {
            targets.push(any.named(name));
            continue;
        }
        let [labels, fields] =
            [&flags.selector, &flags.field_selector].map(|given| given.as_deref().unwrap_or_default());
        let mut list = retry(async |_| Ok(client.send(any.collection().list(labels, fields)).await?)).await?;
        for item in list["items"].as_array_mut().into_iter().flatten() {
            // A list's items have no `apiVersion` or `kind`.
            item["apiVersion"] = any.resource.api_version.as_str().into();
            item["kind"] = any.resource.kind.as_str().into();
            let named = any.named(metadata(item, "name"));
            targets.push(Target { body: item.take(), ..named });
        }
    }
    Ok(targets)
}
