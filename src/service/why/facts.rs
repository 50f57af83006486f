//! Reads the Events, nodes and locks that a diagnosis uses. What the user may not read is left out.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use podreeve_engine::diagnosis::lingering::{ExaminedPod, Owner, OwnerKind, OwnerOutcome};
use podreeve_engine::diagnosis::{Facts, Hosts};
use podreeve_engine::pod::{Pod, unready_since};
use podreeve_model::status::{Cause, Lock, Node, Phase, StateAnnotation, Workflow, names};
use serde_json::{Value, json};

use super::controller;
use crate::kubernetes::kinds::{EVENTS, JOBS, NODES, WORKFLOWS};
use crate::service::logs::{ItemLogs, ItemQuery};
use crate::service::{Cluster, Selector};

const MAX_CONCURRENT_READS: usize = 16;

/// Adds to `facts` all that may explain why `workflow` has not ended.
pub async fn gather(cluster: &Cluster, workflow: &Workflow, pods: &[Pod], facts: &mut Facts) {
    if workflow.status.phase.is_some_and(Phase::is_failure) {
        // An item's peak memory is in its reused pod's log.
        let is_killed = |node: &&Node| matches!(node.own_cause(), Some(Cause::OutOfMemory { .. }));
        let items = ItemQuery::marks(workflow, workflow.status.nodes.values().filter(is_killed));
        facts.items = ItemLogs::find(cluster, pods, items).await.records(facts);
    }
    let open: Vec<_> = pods.iter().filter(|pod| !pod.is_over()).collect();
    let is_watched = |pod: &Pod| pod.metadata.labels.contains_key(podreeve_engine::pod::WATCH_LABEL);
    if workflow.status.is_finished() && open.is_empty() && !pods.iter().any(is_watched) {
        return;
    }
    let mut selectors =
        vec![format!("involvedObject.uid={}", workflow.metadata.uid), write_refused_selector()];
    if open.iter().any(|pod| pod.condition("Ready").is_none_or(|ready| ready.status != "True")) {
        selectors.extend(["type=Warning", "reason=Pulling", "reason=Pulled"].map(pod_event_selector));
    }
    let (events, hosts, holders, controller) = tokio::join!(
        events(cluster, &selectors),
        unready_hosts(cluster, open),
        lock_holders(cluster, workflow),
        controller::find(cluster, workflow)
    );
    facts.add_events(&events);
    (facts.hosts, facts.holders) = (hosts, holders);
    if let Some(controller::Found { namespace, state, config }) = controller {
        (facts.controller, facts.controller_namespace) = (state, Some(namespace));
        facts.node_lost_seconds = config
            .map(|config| config.node_lost_seconds.unwrap_or(podreeve_model::config::NODE_LOST_SECONDS));
    }
}

/// The Events that tell when images were pulled. A cluster keeps them for about an hour.
pub async fn image_pull_events(cluster: &Cluster) -> Vec<Value> {
    events(cluster, &["reason=Pulling", "reason=Pulled"].map(pod_event_selector)).await
}

/// The Events that tell of pods which the controller may not change.
pub async fn write_refused_events(cluster: &Cluster) -> Vec<Value> {
    events(cluster, &[write_refused_selector()]).await
}

async fn events(cluster: &Cluster, fields: &[String]) -> Vec<Value> {
    let lists = fields.iter().map(async |fields| cluster.list(EVENTS, &Selector::fields(fields)).await);
    futures::future::join_all(lists).await.into_iter().flatten().flatten().collect()
}

/// The cluster's nodes that are not Ready. It reads only the nodes of pods that are not Ready or are being
/// deleted, because Kubernetes marks every pod of a lost node as not Ready.
pub async fn unready_hosts(cluster: &Cluster, pods: impl IntoIterator<Item = &Pod>) -> Hosts {
    let is_unready =
        |pod: &&Pod| pod.is_deleted() || pod.condition("Ready").is_none_or(|it| it.status != "True");
    let names =
        pods.into_iter().filter(|pod| !pod.is_over()).filter(is_unready).map(|pod| &pod.spec.node_name);
    let names: BTreeSet<_> = names.filter(|name| !name.is_empty()).collect();
    let everywhere = cluster.everywhere();
    let read = async |name: &String| {
        let node = everywhere.find(NODES, name).await.ok()?;
        Some(node.as_ref().and_then(unready_since).map(|since| (name.clone(), since)))
    };
    let read: Vec<_> = stream::iter(names).map(read).buffer_unordered(MAX_CONCURRENT_READS).collect().await;
    Hosts(read.into_iter().collect::<Option<Vec<_>>>().map(|unready| unready.into_iter().flatten().collect()))
}

/// For each lock, the workflows that hold it. It is empty unless `workflow` waits for a lock.
async fn lock_holders(cluster: &Cluster, workflow: &Workflow) -> BTreeMap<Lock, Vec<String>> {
    let mut holders: BTreeMap<_, Vec<_>> = BTreeMap::new();
    if workflow.state.lock_requests.values().all(|request| request.held) {
        return holders;
    }
    // A mutex can be shared between namespaces.
    let unfinished = Selector::labels(format!("{}!=true", names::COMPLETED));
    let all = match cluster.everywhere().list_metadata(WORKFLOWS, &unfinished).await {
        Ok(all) => all,
        Err(_) => cluster.list_metadata(WORKFLOWS, &unfinished).await.unwrap_or_default(),
    };
    for metadata in all {
        let requests = StateAnnotation::of(&json!({"metadata": metadata})).lock_requests.into_values();
        for lock in
            requests.filter(|request| request.held).flat_map(|request| request.locks).collect::<BTreeSet<_>>()
        {
            holders.entry(lock).or_default().push(format!("{}/{}", metadata.namespace, metadata.name));
        }
    }
    holders
}

/// The outcomes of the pods' owners that have ended, by UID, and how many owners could not be read.
pub async fn owner_outcomes(
    cluster: &Cluster,
    pods: &[ExaminedPod],
) -> (BTreeMap<String, OwnerOutcome>, usize) {
    let open = pods.iter().filter(|examined| !examined.pod.is_terminal() && !examined.pod.is_deleted());
    let owners: BTreeSet<_> =
        open.filter_map(|it| Some((&it.pod.metadata.namespace, it.owner.as_ref()?))).collect();
    let read = async |(namespace, owner): (&String, &Owner)| {
        let kind = match owner.kind {
            OwnerKind::Workflow => WORKFLOWS,
            OwnerKind::Job => JOBS,
        };
        let found = cluster.within(namespace).find(kind, &owner.name).await.ok()?;
        Some(owner.outcome(found.as_ref()).map(|outcome| (owner.uid.clone(), outcome)))
    };
    let read: Vec<_> = stream::iter(owners).map(read).buffer_unordered(MAX_CONCURRENT_READS).collect().await;
    let unreadable = read.iter().filter(|outcome| outcome.is_none()).count();
    (read.into_iter().flatten().flatten().collect(), unreadable)
}

fn write_refused_selector() -> String {
    pod_event_selector(&format!("reason={}", names::WRITE_REFUSED))
}

fn pod_event_selector(fields: &str) -> String {
    format!("involvedObject.kind=Pod,{fields}")
}
