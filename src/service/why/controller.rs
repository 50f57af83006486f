//! Finds the controller that serves a workflow, in whichever namespace it is installed, and tells whether it runs.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use podreeve_engine::diagnosis::Controller;
use podreeve_model::config::Config;
use podreeve_model::json::items;
use podreeve_model::status::{Workflow, names};
use serde_json::Value;

use crate::kubernetes::kinds::{CONFIG_MAPS, DEPLOYMENTS, LEASES};
use crate::service::{Cluster, Selector};

/// The default name of the controller's namespace, its Lease and its ConfigMap.
const DEFAULT_NAME: &str = "podreeve";
const DEPLOYMENT_LABEL: &str = "app.kubernetes.io/name=podreeve";
/// Twice the interval at which a leader renews its Lease.
const LEASE_RENEWAL_WAIT: Duration = Duration::from_secs(4);

pub struct Found {
    pub namespace: String,
    pub state: Controller,
    /// `None` if its ConfigMap cannot be read.
    pub config: Option<Config>,
}

/// A place where a controller may be installed.
#[derive(Debug, PartialEq)]
struct Installation {
    namespace: String,
    lease: String,
    config_map: String,
    /// Empty if it serves every namespace.
    managed_namespace: String,
}

/// An installation that would serve the workflow.
struct Candidate {
    installation: Installation,
    config: Option<Config>,
    /// The Lease's spec.
    lease: Option<Value>,
}

/// If several controllers would serve the workflow, one that runs is chosen.
pub async fn find(cluster: &Cluster, workflow: &Workflow) -> Option<Found> {
    let installations = installations(cluster, &workflow.metadata.namespace).await;
    let candidates = join_all(installations.into_iter().map(|it| it.candidate(cluster, workflow))).await;
    let mut candidates: Vec<_> = candidates.into_iter().flatten().collect();
    if let Some(leader) = candidates.iter().position(Candidate::was_just_renewed) {
        return Some(candidates.swap_remove(leader).found(Controller::Leading));
    }
    let watched = join_all(candidates.into_iter().map(|candidate| candidate.watch_lease(cluster))).await;
    watched.into_iter().min_by_key(|found| match found.state {
        Controller::Leading => 0,
        Controller::Absent { .. } => 1,
        Controller::Unknown => 2,
    })
}

/// The controllers' Deployments, and then the other namespaces that have a Lease of the default name. A user
/// who may list neither may still be able to read the workflow's own namespace, or the default one.
async fn installations(cluster: &Cluster, workflow_namespace: &str) -> Vec<Installation> {
    let everywhere = cluster.everywhere();
    let (labelled, named) =
        (Selector::labels(DEPLOYMENT_LABEL), Selector::fields(format!("metadata.name={DEFAULT_NAME}")));
    let (deployments, leases) =
        tokio::join!(everywhere.list(DEPLOYMENTS, &labelled), everywhere.list_metadata(LEASES, &named));
    let mut all: Vec<_> = deployments.iter().flatten().filter_map(Installation::of_deployment).collect();
    let leased = leases.iter().flatten().map(|lease| &*lease.namespace);
    for namespace in leased.chain([workflow_namespace, DEFAULT_NAME]) {
        if !all.iter().any(|known| known.namespace == namespace) {
            all.push(Installation::of_container(namespace, &Value::Null));
        }
    }
    all
}

impl Installation {
    fn of_deployment(deployment: &Value) -> Option<Self> {
        let mut containers = items(&deployment["spec"]["template"]["spec"]["containers"]);
        let controller = containers.find(|container| words(container).any(|word| word == "controller"))?;
        Some(Self::of_container(deployment["metadata"]["namespace"].as_str()?, controller))
    }

    /// What the container does not set has its default.
    fn of_container(namespace: &str, container: &Value) -> Self {
        let flag = |name: &str| words(container).skip_while(|word| *word != name).nth(1);
        let variable = items(&container["env"]).find(|it| it["name"] == "PODREEVE_MANAGED_NAMESPACE");
        let managed = flag("--managed-namespace").or(variable.and_then(|it| it["value"].as_str()));
        Self {
            namespace: namespace.into(),
            lease: flag("--service").unwrap_or(DEFAULT_NAME).into(),
            config_map: flag("--config-map").unwrap_or(DEFAULT_NAME).into(),
            managed_namespace: managed.unwrap_or_default().into(),
        }
    }

    /// `None` if nothing can be read here, or if this controller serves other workflows.
    async fn candidate(self, cluster: &Cluster, workflow: &Workflow) -> Option<Candidate> {
        let namespace = cluster.within(&self.namespace);
        let (lease, config) =
            tokio::join!(self.read_lease(cluster), namespace.get(CONFIG_MAPS, &self.config_map));
        let config =
            config.ok().and_then(|found| Config::from_config_map(&found).ok()).map(|(config, _)| config);
        let (instance, configured) = config.as_ref().map_or(("", ""), |it| (&it.instance_id, &it.namespace));
        let metadata = &workflow.metadata;
        let serves_workflow = metadata.labels.get(names::INSTANCE_ID).map_or("", String::as_str) == instance
            && [configured, &self.managed_namespace]
                .iter()
                .all(|only| only.is_empty() || *only == metadata.namespace);
        (serves_workflow && (lease.is_some() || config.is_some())).then_some(Candidate {
            installation: self,
            config,
            lease,
        })
    }

    async fn read_lease(&self, cluster: &Cluster) -> Option<Value> {
        cluster
            .within(&self.namespace)
            .get(LEASES, &self.lease)
            .await
            .ok()
            .map(|mut lease| lease["spec"].take())
    }
}

impl Candidate {
    fn renewed(&self) -> Option<Timestamp> {
        self.lease.as_ref()?["renewTime"].as_str()?.parse().ok()
    }

    fn was_just_renewed(&self) -> bool {
        let is_recent = |time| Timestamp::now().duration_since(time).unsigned_abs() < LEASE_RENEWAL_WAIT;
        self.lease.as_ref().is_some_and(|lease| lease["holderIdentity"] != "")
            && self.renewed().is_some_and(is_recent)
    }

    /// This machine's clock may be wrong, so the controller counts as absent only if its Lease does not change.
    async fn watch_lease(self, cluster: &Cluster) -> Found {
        let Some(lease) = &self.lease else { return self.found(Controller::Unknown) };
        tokio::time::sleep(LEASE_RENEWAL_WAIT).await;
        let state = match self.installation.read_lease(cluster).await {
            Some(later) if later == *lease => Controller::Absent { since: self.renewed() },
            Some(_) => Controller::Leading,
            None => Controller::Unknown,
        };
        self.found(state)
    }

    fn found(self, state: Controller) -> Found {
        Found { namespace: self.installation.namespace, state, config: self.config }
    }
}

/// A container's command line, with each `--flag=value` as two words.
fn words(container: &Value) -> impl Iterator<Item = &str> {
    let written = items(&container["command"]).chain(items(&container["args"]));
    written.filter_map(Value::as_str).flat_map(|word| word.splitn(2, '='))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_deployment_tells_its_lease_its_settings_and_the_namespace_that_it_serves() {
        let controller = json!({
            "command": ["/podreeve", "controller"],
            "args": ["--service=leader", "--config-map", "settings"],
            "env": [{"name": "PODREEVE_MANAGED_NAMESPACE", "value": "data"}],
        });
        let pod = json!({"spec": {"containers": [{"args": ["--service=proxy"]}, controller]}});
        let found =
            Installation::of_deployment(&json!({"metadata": {"namespace": "ci"}, "spec": {"template": pod}}));
        let [namespace, lease, config_map, managed_namespace] =
            ["ci", "leader", "settings", "data"].map(String::from);
        assert_eq!(found, Some(Installation { namespace, lease, config_map, managed_namespace }));
    }
}
