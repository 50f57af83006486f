//! Where in the API a kind's objects are.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::Error;
use super::api::{Api, escape, persist};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Kind {
    pub api_version: String,
    pub kind: String,
    #[serde(rename = "name")]
    pub plural: String,
    pub namespaced: bool,
    singular_name: String,
    short_names: Vec<String>,
}

pub struct Discovery<'a> {
    api: &'a Api,
    known: HashMap<String, Vec<Kind>>,
}

impl Kind {
    pub fn collection(&self, namespace: &str) -> String {
        let scope =
            if self.namespaced { format!("/namespaces/{}", escape(namespace)) } else { String::new() };
        format!("{}{scope}/{}", root(&self.api_version), self.plural)
    }

    fn answers_to(&self, word: &str) -> bool {
        let mut names = [&self.plural, &self.singular_name, &self.kind].into_iter().chain(&self.short_names);
        names.any(|name| !name.is_empty() && name.eq_ignore_ascii_case(word))
    }
}

impl<'a> Discovery<'a> {
    pub fn new(api: &'a Api) -> Self {
        Self { api, known: HashMap::new() }
    }

    pub async fn by_kind(&mut self, api_version: &str, kind: &str) -> Result<Kind, Error> {
        let kinds = persist(async |_| self.kinds(api_version).await).await?;
        let found = kinds.into_iter().find(|known| known.kind == kind);
        found.ok_or_else(|| Error::Invalid(format!("the cluster has no kind {kind:?} in {api_version:?}")))
    }

    /// By what kubectl takes: `deploy`, `Deployment`, `deployments.apps` or `deployments.v1.apps`.
    pub async fn by_word(&mut self, written: &str) -> Result<Kind, Error> {
        let (word, qualifier) = written.split_once('.').unwrap_or((written, ""));
        let groups = persist(async |_| self.api.get("/apis").await).await?;
        let groups = groups["groups"].as_array().into_iter().flatten();
        let preferred = groups.filter_map(|group| group["preferredVersion"]["groupVersion"].as_str());
        let in_group = |version: &&str| qualifier.is_empty() || version.split('/').next() == Some(qualifier);
        let mut versions: Vec<_> =
            ["v1"].into_iter().chain(preferred).filter(in_group).map(String::from).collect();
        versions.extend(qualifier.split_once('.').map(|(version, group)| format!("{group}/{version}")));

        persist(async |_| {
            // A group whose server is down must not hide the others.
            let mut missing = Error::Invalid(format!("the cluster has no resource type {written:?}"));
            for version in &versions {
                match self.kinds(version).await.map(|kinds| kinds.into_iter().find(|it| it.answers_to(word)))
                {
                    Ok(Some(kind)) => return Ok(kind),
                    Ok(None) => {}
                    Err(error) if version == "v1" => return Err(error),
                    Err(error) => missing = error,
                }
            }
            Err(missing)
        })
        .await
    }

    async fn kinds(&mut self, api_version: &str) -> Result<Vec<Kind>, Error> {
        if let Some(kinds) = self.known.get(api_version) {
            return Ok(kinds.clone());
        }
        let list: Value = self.api.find(&root(api_version)).await?.unwrap_or_default();
        let mut kinds = Vec::<Kind>::deserialize(&list["resources"]).unwrap_or_default();
        kinds.retain(|kind| !kind.plural.contains('/'));
        kinds.iter_mut().for_each(|kind| api_version.clone_into(&mut kind.api_version));
        self.known.insert(api_version.into(), kinds.clone());
        Ok(kinds)
    }
}

fn root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}
