//! Asks the API server which resource a manifest's `kind`, or a type name as kubectl takes it, stands for.
//!
//! kube's `Discovery` has no short or singular names, and fails as a whole when one API group is down.

use std::cell::RefCell;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::paths::api_root;
use super::{Client, Collection, Error, Request, StatusReason};

/// A kind that is known only at run time. Those that Podreeve itself uses are in `kinds.rs`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApiResource {
    pub api_version: String,
    pub kind: String,
    #[serde(rename = "name")]
    pub plural: String,
    pub namespaced: bool,
    singular_name: String,
    short_names: Vec<String>,
}

pub struct Discovery<'a> {
    client: &'a Client,
    /// By API version.
    cache: RefCell<HashMap<String, Vec<ApiResource>>>,
}

impl ApiResource {
    /// `namespace` is ignored for a kind that has none.
    pub fn collection(&self, namespace: &str) -> Collection {
        Collection::at(&self.api_version, &self.plural, self.namespaced.then_some(namespace))
    }

    fn has_name(&self, wanted: &str) -> bool {
        let mut names = [&self.plural, &self.singular_name, &self.kind].into_iter().chain(&self.short_names);
        names.any(|name| !name.is_empty() && name.eq_ignore_ascii_case(wanted))
    }
}

impl<'a> Discovery<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client, cache: RefCell::default() }
    }

    pub async fn by_kind(&self, api_version: &str, kind: &str) -> Result<Option<ApiResource>, Error> {
        Ok(self.resources(api_version).await?.into_iter().find(|resource| resource.kind == kind))
    }

    /// Takes what kubectl takes: `deploy`, `Deployment`, `deployments.apps` or `deployments.v1.apps`.
    pub async fn by_type_name(&self, type_name: &str) -> Result<Option<ApiResource>, Error> {
        let (name, qualifier) = type_name.split_once('.').unwrap_or((type_name, ""));
        // An API group whose server is down must not hide the others, so its error counts only if none matches.
        let mut not_found = Ok(None);
        for version in self.api_versions(qualifier).await? {
            match self.resources(&version).await.map(|all| all.into_iter().find(|it| it.has_name(name))) {
                Ok(Some(resource)) => return Ok(Some(resource)),
                Ok(None) => {}
                Err(error) if version == "v1" => return Err(error),
                Err(error) => not_found = Err(error),
            }
        }
        not_found
    }

    /// The API versions to search, in order. `qualifier` is empty, `GROUP` or `VERSION.GROUP`.
    async fn api_versions(&self, qualifier: &str) -> Result<Vec<String>, Error> {
        let groups = self.client.send(Request::get("/apis".into())).await?;
        let groups = groups["groups"].as_array().into_iter().flatten();
        let preferred = groups.filter_map(|group| group["preferredVersion"]["groupVersion"].as_str());
        let in_group = |version: &&str| qualifier.is_empty() || version.split('/').next() == Some(qualifier);
        let exact = qualifier.split_once('.').map(|(version, group)| format!("{group}/{version}"));
        Ok(["v1"].into_iter().chain(preferred).filter(in_group).map(String::from).chain(exact).collect())
    }

    /// Leaves out subresources, such as `pods/log`. An API version that the cluster lacks has no resources.
    async fn resources(&self, api_version: &str) -> Result<Vec<ApiResource>, Error> {
        if let Some(resources) = self.cache.borrow().get(api_version) {
            return Ok(resources.clone());
        }
        let list = match self.client.send(Request::get(api_root(api_version))).await {
            Err(error)
                if matches!(error.reason(), Some(StatusReason::NotFound | StatusReason::NotServed)) =>
            {
                Value::Null
            }
            list => list?,
        };
        let mut resources = Vec::<ApiResource>::deserialize(&list["resources"]).unwrap_or_default();
        resources.retain(|resource| !resource.plural.contains('/'));
        resources.iter_mut().for_each(|resource| api_version.clone_into(&mut resource.api_version));
        self.cache.borrow_mut().insert(api_version.into(), resources.clone());
        Ok(resources)
    }
}
