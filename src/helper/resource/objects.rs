//! Which objects a template means, by its manifest or by its flags.

use std::fmt;

use podreeve_model::manifest::Flags;
use serde_json::Value;

use super::Error;
use super::api::{Api, escape, persist};
use super::discovery::{Discovery, Kind};

#[derive(Clone)]
pub struct Target {
    pub kind: Kind,
    pub namespace: String,
    /// Empty for an object that is yet to be given one.
    pub name: String,
    /// Its document in the manifest, if it has one.
    pub body: Value,
}

impl Target {
    pub fn collection(&self) -> String {
        self.kind.collection(&self.namespace)
    }

    /// A name comes from parameters, and must not lead anywhere but to one object of this kind.
    pub fn path(&self) -> Result<String, Error> {
        match self.name.as_str() {
            "" => Err(Error::Invalid(format!("the {} has no metadata.name", self.kind.kind))),
            name if matches!(name, "." | "..") || name.contains(['/', '%']) => {
                Err(Error::Invalid(format!("{name:?} cannot be an object's name")))
            }
            name => Ok(format!("{}/{}", self.collection(), escape(name))),
        }
    }

    pub fn named(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind.kind, self.name)
    }
}

pub fn metadata<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

/// All are looked up before any is acted on, so that a slip in the last leaves nothing half done.
pub async fn of_manifest(api: &Api, documents: Vec<Value>, flags: &Flags) -> Result<Vec<Target>, Error> {
    if flags.selects() {
        return Err(Error::Invalid("a selector or --all needs a type in `flags`, and no manifest".into()));
    }
    let unlisted = documents.into_iter().flat_map(|document| match &document["items"] {
        Value::Array(items) if document["kind"] == "List" => items.clone(),
        _ => vec![document],
    });
    let (mut discovery, mut targets) = (Discovery::new(api), Vec::new());
    for body in unlisted {
        let (Some(api_version), Some(kind)) = (body["apiVersion"].as_str(), body["kind"].as_str()) else {
            return Err(Error::Invalid("each object in the manifest needs an apiVersion and a kind".into()));
        };
        // A tag with no quotes around it can turn into a number, which must not pass for "absent".
        let is_text = |field: &&str| matches!(body["metadata"][*field], Value::Null | Value::String(_));
        if let Some(field) = ["name", "generateName", "namespace"].iter().find(|field| !is_text(field)) {
            return Err(Error::Invalid(format!("the {kind}'s metadata.{field} is not text: quote it")));
        }
        let namespace = match (metadata(&body, "namespace"), flags.namespace.as_deref()) {
            ("", given) => given.unwrap_or(api.namespace()),
            (own, Some(given)) if own != given => {
                return Err(Error::Invalid(format!(
                    "the manifest's namespace is {own:?}, and the flag's {given:?}"
                )));
            }
            (own, _) => own,
        };
        let kind = discovery.by_kind(api_version, kind).await?;
        targets.push(Target {
            kind,
            namespace: namespace.into(),
            name: metadata(&body, "name").into(),
            body,
        });
    }
    Ok(targets)
}

pub async fn of_flags(api: &Api, flags: &Flags) -> Result<Vec<Target>, Error> {
    let namespace = flags.namespace.as_deref().unwrap_or(api.namespace());
    let (mut discovery, mut targets) = (Discovery::new(api), Vec::new());
    for (word, name) in &flags.targets {
        let kind = discovery.by_word(word).await?;
        let any = Target { kind, namespace: namespace.into(), name: String::new(), body: Value::Null };
        if let Some(name) = name {
            targets.push(any.named(name));
            continue;
        }
        let [labels, fields] = [&flags.selector, &flags.field_selector]
            .map(|given| escape(given.as_deref().unwrap_or_default()));
        let path = format!("{}?labelSelector={labels}&fieldSelector={fields}", any.collection());
        let mut list = persist(async |_| api.get(&path).await).await?;
        for item in list["items"].as_array_mut().into_iter().flatten() {
            // A list's items do not say what they are.
            item["apiVersion"] = any.kind.api_version.as_str().into();
            item["kind"] = any.kind.kind.as_str().into();
            let named = any.named(metadata(item, "name"));
            targets.push(Target { body: item.take(), ..named });
        }
    }
    Ok(targets)
}
