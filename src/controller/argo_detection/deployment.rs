//! Tells whether a Deployment is an Argo controller with our instance id, and which namespaces it serves.

use podreeve_engine::managed_fields::ARGO_CONTROLLER;
use podreeve_engine::reconciler::RequestError;
use podreeve_model::manifest::{self, argo_types};
use serde_json::{Value, json};

use crate::controller::api::Api;
use crate::kubernetes::kinds;
use crate::kubernetes::watcher::Watchable;

argo_types! {
    /// Only these fields are kept, since the watch shows every Deployment in the cluster.
    pub struct Deployment {
        pub metadata: Metadata,
        pub spec: Spec,
        pub status: Status,
    }

    pub struct Metadata {
        pub namespace: String,
        pub name: String,
        pub resource_version: String,
    }

    pub struct Spec {
        pub replicas: u32,
        pub template: Template,
    }

    pub struct Status {
        pub replicas: u32,
    }

    pub struct Template {
        pub spec: PodSpec,
    }

    pub struct PodSpec {
        pub service_account_name: String,
        pub containers: Vec<Container>,
    }

    pub struct Container {
        pub image: String,
        pub command: Vec<String>,
        pub args: Vec<String>,
    }
}

impl Watchable for Deployment {
    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl Container {
    /// The value of `--name VALUE` or `--name=VALUE`. It is empty for a last word with no value.
    fn flag(&self, name: &str) -> Option<&str> {
        let mut words = self.command.iter().chain(&self.args);
        let rest = words.find_map(|word| {
            word.strip_prefix("--")?
                .strip_prefix(name)
                .filter(|rest| rest.is_empty() || rest.starts_with('='))
        })?;
        rest.strip_prefix('=').or(words.next().map(String::as_str)).or(Some(""))
    }
}

impl Deployment {
    /// The container that runs Argo's controller, unless the Deployment is scaled to nothing.
    pub fn argo(&self) -> Option<&Container> {
        let is_argo = |path: &str| {
            let name = path.rsplit('/').next().and_then(|name| name.split([':', '@']).next());
            name.is_some_and(|name| name.strip_prefix("argo-").unwrap_or(name) == ARGO_CONTROLLER)
        };
        let mut containers = self.spec.template.spec.containers.iter();
        containers
            .find(|it| is_argo(&it.image) || it.command.first().is_some_and(|program| is_argo(program)))
            .filter(|_| self.spec.replicas > 0 || self.status.replicas > 0)
    }

    /// The namespace in which it serves the workflows of this instance id, which is empty for all of them.
    ///
    /// Any tenant can create a Deployment. So unless it `is_trusted`, it counts beyond its own namespace only where
    /// its service account may update workflows, which is a right that no tenant can grant.
    pub async fn serves(
        &self,
        api: &Api,
        instance_id: &str,
        is_trusted: bool,
    ) -> Result<Option<String>, RequestError> {
        let (Some(argo), home) = (self.argo(), self.metadata.namespace.as_str()) else { return Ok(None) };
        let name = argo.flag("configmap").unwrap_or("workflow-controller-configmap");
        let config_map = match api.of(kinds::CONFIG_MAPS, home).get(name).await {
            Err(RequestError::NotFound | RequestError::Refused(_) | RequestError::Denied(..)) => Value::Null,
            other => other?,
        };
        let data = &config_map["data"];
        let document = data["config"].as_str().and_then(|text| manifest::parse_text(text).ok());
        let setting = |key: &str| match document.as_ref().map_or(&data[key], |all| &all[key]) {
            Value::Null => String::new(),
            Value::String(text) => text.trim().to_owned(),
            other => other.to_string(),
        };
        if setting("instanceID") != instance_id {
            return Ok(None);
        }
        let served = match argo.flag("namespaced").is_some_and(|value| value != "false") {
            true => argo.flag("managed-namespace").unwrap_or(home).to_owned(),
            false => setting("namespace"),
        };
        let counts = is_trusted || served == home || self.may_write_workflows(api, &served).await?;
        Ok(Some(if counts { served } else { home.to_owned() }))
    }

    async fn may_write_workflows(&self, api: &Api, namespace: &str) -> Result<bool, RequestError> {
        let (home, account) = (&self.metadata.namespace, &self.spec.template.spec.service_account_name);
        let account = if account.is_empty() { "default" } else { account };
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {
                "user": format!("system:serviceaccount:{home}:{account}"),
                "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{home}")],
                "resourceAttributes": {"group": "argoproj.io", "resource": "workflows", "verb": "update", "namespace": namespace},
            },
        });
        Ok(api.of(kinds::ACCESS_REVIEWS, "").create(&review).await?["status"]["allowed"] == true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn argo_is_known_by_its_image_or_its_command_while_it_has_replicas() {
        let is_argo = |container: Value, replicas: u32| {
            let spec = json!({"replicas": replicas, "template": {"spec": {"containers": [container]}}});
            serde_json::from_value::<Deployment>(json!({"spec": spec})).unwrap().argo().is_some()
        };
        assert!(is_argo(json!({"image": "registry.test:5000/argoproj/workflow-controller:v4"}), 1));
        assert!(is_argo(json!({"image": "copy", "command": ["/bin/workflow-controller"]}), 1));
        assert!(!is_argo(json!({"image": "workflow-controller"}), 0));
        assert!(!is_argo(
            json!({"image": "workflow-controller/other", "command": ["scheduled-workflow-controller"]}),
            1
        ));
    }

    #[test]
    fn a_flag_has_either_form() {
        let args = "--configmap a --managed-namespace=b --namespaced".split(' ').map(Into::into).collect();
        let container = Container { args, ..Container::default() };
        let values =
            ["configmap", "managed-namespace", "namespaced", "namespace"].map(|it| container.flag(it));
        assert_eq!(values, [Some("a"), Some("b"), Some(""), None]);
    }
}
