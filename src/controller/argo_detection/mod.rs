//! Detects an Argo controller that serves the same workflows, which would run their steps twice.
//!
//! The evidence is a Lease, a Deployment or a pod, and counts only for the namespaces that its creator controls, so
//! that no tenant can stop another's workflows. Evidence for all namespaces stops this controller. Evidence for one
//! makes that namespace's workflows wait.

mod deployment;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::stream::{BoxStream, SelectAll};
use futures::{FutureExt, StreamExt};
use jiff::{SignedDuration, Timestamp};
use podreeve_engine::admission::ArgoControllers;
use podreeve_engine::managed_fields::ARGO_CONTROLLER;
use podreeve_engine::pod::{Pod, WATCH_LABEL};
use podreeve_engine::reconciler::RequestError;
use podreeve_engine::watch::WatchEvent;
use podreeve_model::status::names;
use serde_json::Value;
use tokio::sync::watch::{Receiver, Sender};

use self::deployment::Deployment;
use super::api::Api;
use super::timer::sleep_until;
use crate::kubernetes::kinds;
use crate::kubernetes::watcher::{Selection, named};

/// How soon a change to an Argo controller's ConfigMap or rights is seen.
const REVIEW_EVERY: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum ArgoDetectionError {
    #[error(
        "an Argo controller serves the same workflows, as {0} shows; \
         stop it, or give Podreeve another instanceID in its ConfigMap"
    )]
    Serves(String),
    #[error("cannot tell whether an Argo controller serves the same workflows: {0}")]
    Unknown(#[from] RequestError),
}

/// A change, with the namespace of the watch that shows it.
enum Change {
    Lease(String, WatchEvent<Value>),
    Deployment(String, WatchEvent<Deployment>),
    Pod(Box<WatchEvent<Pod>>),
}

/// Namespace and name.
type Key = (String, String);

pub struct ArgoDetector {
    api: Api,
    instance_id: String,
    /// From `--argo-namespace`. The operator trusts the objects in it.
    argo_namespace: Option<String>,
    changes: SelectAll<BoxStream<'static, Change>>,
    /// When each Lease expires.
    leases: BTreeMap<Key, Timestamp>,
    deployments: BTreeMap<Key, Deployment>,
    /// The namespace that each Deployment served when it was last reviewed.
    served: BTreeMap<Key, Option<String>>,
    pods: BTreeMap<Key, ()>,
    argo_controllers: Sender<ArgoControllers>,
}

impl ArgoDetector {
    /// Looks in `managed`, or everywhere if that is empty, and in `argo_namespace`.
    pub async fn start(
        api: &Api,
        managed: &str,
        argo_namespace: Option<&str>,
        instance_id: &str,
    ) -> Result<Self, ArgoDetectionError> {
        let lease = match instance_id {
            "" => ARGO_CONTROLLER.to_owned(),
            id => format!("{ARGO_CONTROLLER}-{id}"),
        };
        let (workflow, completed) = (names::WORKFLOW, names::COMPLETED);
        let labels =
            format!("{},{workflow},{completed}=false,!{WATCH_LABEL}", names::of_instance(instance_id));
        let pods =
            Selection::default().labels(&labels).fields("status.phase!=Succeeded,status.phase!=Failed");
        let mut watches =
            vec![api.watch(kinds::PODS, managed, pods).map(|change| Change::Pod(change.into())).boxed()];
        let elsewhere = argo_namespace.filter(|argo| !managed.is_empty() && *argo != managed);
        for namespace in [managed].into_iter().chain(elsewhere) {
            // A forbidden watch would retry for ever, so a list checks the right first.
            for kind in [kinds::LEASES, kinds::DEPLOYMENTS] {
                api.of(kind, namespace).list(&format!("metadata.name={lease}")).await?;
            }
            let (one, other) = (namespace.to_owned(), namespace.to_owned());
            let leases = api.watch(kinds::LEASES, namespace, named(&lease));
            let deployments = api.watch(kinds::DEPLOYMENTS, namespace, Selection::default());
            watches.push(leases.map(move |change| Change::Lease(one.clone(), change)).boxed());
            watches.push(deployments.map(move |change| Change::Deployment(other.clone(), change)).boxed());
        }
        let listings = futures::future::join_all(watches.iter_mut().map(StreamExt::next)).await;
        let (leases, deployments, served, pods, argo_controllers) = Default::default();
        let mut detector = Self {
            api: api.new_sender(),
            instance_id: instance_id.into(),
            argo_namespace: argo_namespace.map(Into::into),
            changes: watches.into_iter().collect(),
            leases,
            deployments,
            served,
            pods,
            argo_controllers,
        };
        listings.into_iter().flatten().for_each(|listing| detector.see(listing));
        detector.review_deployments(true).await?;
        detector.publish()?;
        Ok(detector)
    }

    pub fn subscribe(&self) -> Receiver<ArgoControllers> {
        self.argo_controllers.subscribe()
    }

    /// Returns when an Argo controller serves all namespaces.
    pub async fn follow(mut self) -> ArgoDetectionError {
        let mut reviews = tokio::time::interval_at(tokio::time::Instant::now() + REVIEW_EVERY, REVIEW_EVERY);
        reviews.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let mut is_due = false;
            tokio::select! {
                Some(change) = self.changes.next() => self.see(change),
                () = sleep_until(self.leases.values().min().copied()) => {}
                _ = reviews.tick() => is_due = true,
            }
            while let Some(Some(change)) = self.changes.next().now_or_never() {
                self.see(change);
            }
            if let Err(failure) = self.review_deployments(is_due).await {
                tracing::warn!(%failure, "cannot tell yet which workflows an Argo controller serves");
            }
            if let Err(error) = self.publish() {
                return error;
            }
        }
    }

    fn see(&mut self, change: Change) {
        match change {
            Change::Lease(scope, change) => apply(&mut self.leases, &scope, change, |lease| {
                let text = |field: &str| lease["metadata"][field].as_str().unwrap_or_default().to_owned();
                ((text("namespace"), text("name")), held_until(&lease))
            }),
            Change::Deployment(scope, change) => {
                apply(&mut self.deployments, &scope, change, |it| {
                    let key = (it.metadata.namespace.clone(), it.metadata.name.clone());
                    (key, it.argo().is_some().then_some(it))
                });
                self.served.retain(|key, _| self.deployments.contains_key(key));
            }
            // A pod of ours that has lost its label still has its attempt annotation.
            Change::Pod(change) => apply(&mut self.pods, "", *change, |pod| {
                let is_argos =
                    pod.metadata.annotations.contains_key(names::NODE_NAME) && pod.attempt_info().is_none();
                ((pod.metadata.namespace, pod.metadata.name), is_argos.then_some(()))
            }),
        }
    }

    /// Reviews the Deployments that are new, or `all`. One that cannot be reviewed keeps its last result.
    async fn review_deployments(&mut self, all: bool) -> Result<(), RequestError> {
        let mut result = Ok(());
        for (key, deployment) in &self.deployments {
            if all || !self.served.contains_key(key) {
                let is_trusted = self.argo_namespace.as_ref() == Some(&key.0);
                match deployment.serves(&self.api, &self.instance_id, is_trusted).await {
                    Ok(served) => _ = self.served.insert(key.clone(), served),
                    // A controller for one namespace has no right to ask about the others.
                    Err(RequestError::Refused(_) | RequestError::Denied(..)) => {
                        _ = self.served.insert(key.clone(), Some(key.0.clone()))
                    }
                    Err(failure) => result = Err(failure),
                }
            }
        }
        result
    }

    fn publish(&mut self) -> Result<(), ArgoDetectionError> {
        self.leases.retain(|_, until| *until > Timestamp::now());
        let evidence = |kind: &str, (namespace, name): &Key| format!("its {kind} {namespace}/{name}");
        let pods = self.pods.keys().map(|key| (key.0.clone(), evidence("pod", key)));
        let leases = self.leases.keys().map(|key| {
            let is_trusted = self.argo_namespace.as_ref() == Some(&key.0);
            (if is_trusted { String::new() } else { key.0.clone() }, evidence("Lease", key))
        });
        let deployments = self
            .served
            .iter()
            .filter_map(|(key, served)| Some((served.clone()?, evidence("Deployment", key))));
        let mut argo_controllers: ArgoControllers = pods.chain(leases).chain(deployments).collect();
        if let Some(evidence) = argo_controllers.remove("") {
            return Err(ArgoDetectionError::Serves(evidence));
        }
        if argo_controllers != *self.argo_controllers.borrow() {
            for (namespace, evidence) in
                argo_controllers.iter().filter(|(it, _)| !self.argo_controllers.borrow().contains_key(*it))
            {
                tracing::warn!(
                    namespace,
                    "an Argo controller serves this namespace, as {evidence} shows, so no step starts there"
                );
            }
            self.argo_controllers.send_replace(argo_controllers);
        }
        Ok(())
    }
}

/// Takes in a change from the watch of `scope`, and keeps only the objects for which `read` has a value.
fn apply<T, V>(
    known: &mut BTreeMap<Key, V>,
    scope: &str,
    change: WatchEvent<T>,
    read: impl Fn(T) -> (Key, Option<V>),
) {
    let objects = match change {
        WatchEvent::Listed(all) => {
            known.retain(|(namespace, _), _| !scope.is_empty() && namespace != scope);
            all
        }
        WatchEvent::Applied(object) => vec![object],
        WatchEvent::Left(object) => return drop(known.remove(&read(object).0)),
    };
    for (key, value) in objects.into_iter().map(read) {
        match value {
            Some(value) => known.insert(key, value),
            None => known.remove(&key),
        };
    }
}

/// A controller that was killed leaves its name in the Lease, so the time of the last renewal decides.
fn held_until(lease: &Value) -> Option<Timestamp> {
    let spec = &lease["spec"];
    spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty())?;
    let renewed: Timestamp = spec["renewTime"].as_str()?.parse().ok()?;
    renewed.checked_add(SignedDuration::from_secs(spec["leaseDurationSeconds"].as_i64()?)).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lease_is_held_until_it_is_released_or_runs_out() {
        let is_held = |name: &str, second| {
            let spec = json!({"holderIdentity": name, "renewTime": "1970-01-01T00:00:00.000000Z", "leaseDurationSeconds": 15});
            let lease =
                json!({"metadata": {"namespace": "argo", "name": "workflow-controller"}, "spec": spec});
            held_until(&lease) > Timestamp::from_second(second).ok()
        };
        assert_eq!([is_held("a", 14), is_held("a", 15), is_held("", 1)], [true, false, false]);
    }
}
