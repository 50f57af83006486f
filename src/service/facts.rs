//! Gathers what a diagnosis goes by. Whatever the user may not read is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use podreeve_engine::diagnosis::lingering::{ExaminedPod, Owner, OwnerKind, OwnerOutcome};
use podreeve_engine::diagnosis::{Controller, Facts, Hosts};
use podreeve_engine::pod::{Pod, unready_since};
use podreeve_model::config::Config;
use podreeve_model::status::{Lock, StateAnnotation, Workflow, names};
use serde_json::{Value, json};

use super::{Cluster, Selector};
use crate::kubernetes::kinds::{CONFIG_MAPS, EVENTS, JOBS, LEASES, NODES, WORKFLOWS};

/// The controller's namespace, and the name of its Lease and its ConfigMap, as `deploy` has them.
const CONTROLLER: &str = "podreeve";
/// A leader renews its Lease every 2 s.
const RENEWAL: Duration = Duration::from_secs(4);
const AT_ONCE: usize = 16;

impl Cluster {
    /// Adds to `facts` all that may explain why `workflow` has not ended.
    pub async fn investigate(&self, workflow: &Workflow, pods: &[Pod], facts: &mut Facts) {
        let open: Vec<_> = pods.iter().filter(|pod| !pod.is_over()).collect();
        let is_kept = |pod: &Pod| pod.metadata.labels.contains_key(podreeve_engine::pod::WATCH_LABEL);
        if workflow.status.is_finished() && open.is_empty() && !pods.iter().any(is_kept) {
            return;
        }
        let mut wanted = vec![format!("involvedObject.uid={}", workflow.metadata.uid), refusals()];
        if open.iter().any(|pod| pod.condition("Ready").is_none_or(|ready| ready.status != "True")) {
            wanted.extend(["type=Warning", "reason=Pulling", "reason=Pulled"].map(of_pods));
        }
        let (events, hosts, holders, (controller, config)) = tokio::join!(
            self.events(&wanted),
            self.hosts(open),
            self.holders(workflow),
            self.controller(workflow)
        );
        facts.add_events(&events);
        facts.node_lost_seconds = config
            .map(|config| config.node_lost_seconds.unwrap_or(podreeve_model::config::NODE_LOST_SECONDS));
        (facts.hosts, facts.holders, facts.controller) = (hosts, holders, controller);
    }

    /// The Events that tell when images were pulled. A cluster keeps them for about an hour.
    pub async fn pull_events(&self) -> Vec<Value> {
        self.events(&["reason=Pulling", "reason=Pulled"].map(of_pods)).await
    }

    /// The Events that tell of pods which the controller may not change.
    pub async fn refusal_events(&self) -> Vec<Value> {
        self.events(&[refusals()]).await
    }

    async fn events(&self, fields: &[String]) -> Vec<Value> {
        let lists = fields.iter().map(async |fields| self.list(EVENTS, &Selector::fields(fields)).await);
        futures::future::join_all(lists).await.into_iter().flatten().flatten().collect()
    }

    /// Reads only the nodes of pods that are not Ready, as all of a lost node's are.
    pub async fn hosts(&self, pods: impl IntoIterator<Item = &Pod>) -> Hosts {
        let is_suspect =
            |pod: &&Pod| pod.is_deleted() || pod.condition("Ready").is_none_or(|it| it.status != "True");
        let names =
            pods.into_iter().filter(|pod| !pod.is_over()).filter(is_suspect).map(|pod| &pod.spec.node_name);
        let names: BTreeSet<_> = names.filter(|name| !name.is_empty()).collect();
        let everywhere = self.everywhere();
        let read = async |name: &String| {
            let node = everywhere.find(NODES, name).await.ok()?;
            Some(node.as_ref().and_then(unready_since).map(|since| (name.clone(), since)))
        };
        let read: Vec<_> = stream::iter(names).map(read).buffer_unordered(AT_ONCE).collect().await;
        Hosts(
            read.into_iter()
                .collect::<Option<Vec<_>>>()
                .map(|unready| unready.into_iter().flatten().collect()),
        )
    }

    async fn holders(&self, workflow: &Workflow) -> BTreeMap<Lock, Vec<String>> {
        let mut holders: BTreeMap<_, Vec<_>> = BTreeMap::new();
        if workflow.state.claims.values().all(|claim| claim.held) {
            return holders;
        }
        // A mutex can be shared between namespaces.
        let unfinished = Selector::labels(format!("{}!=true", names::COMPLETED));
        let all = match self.everywhere().list_metadata(WORKFLOWS, &unfinished).await {
            Ok(all) => all,
            Err(_) => self.list_metadata(WORKFLOWS, &unfinished).await.unwrap_or_default(),
        };
        for metadata in all {
            let claims = StateAnnotation::of(&json!({"metadata": metadata})).claims.into_values();
            for lock in
                claims.filter(|claim| claim.held).flat_map(|claim| claim.locks).collect::<BTreeSet<_>>()
            {
                holders.entry(lock).or_default().push(format!("{}/{}", metadata.namespace, metadata.name));
            }
        }
        holders
    }

    /// Whether the workflow's controller runs, and its settings.
    async fn controller(&self, workflow: &Workflow) -> (Controller, Option<Config>) {
        let home = self.within(CONTROLLER);
        let read_lease =
            async || home.get(LEASES, CONTROLLER).await.ok().map(|mut lease| lease["spec"].take());
        let (lease, config) = tokio::join!(read_lease(), home.get(CONFIG_MAPS, CONTROLLER));
        let config =
            config.ok().and_then(|found| Config::from_config_map(&found).ok()).map(|(config, _)| config);
        let instance = workflow.metadata.labels.get(names::INSTANCE_ID).map_or("", String::as_str);
        let is_its_own = config.as_ref().map_or("", |config| &config.instance_id) == instance;
        let Some(lease) = lease.filter(|_| is_its_own) else {
            return (Controller::Unknown, config.filter(|_| is_its_own));
        };

        let since = lease["renewTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
        let age = since.map_or(SignedDuration::MAX, |since| Timestamp::now().duration_since(since));
        if lease["holderIdentity"] != "" && age.unsigned_abs() < RENEWAL {
            return (Controller::Leading, config);
        }
        // This machine's clock may be wrong, so only a Lease that stays as it is shows an absence.
        tokio::time::sleep(RENEWAL).await;
        let controller = match read_lease().await {
            Some(later) if later == lease => Controller::Absent { since },
            Some(_) => Controller::Leading,
            None => Controller::Unknown,
        };
        (controller, config)
    }

    /// The fates of the owners that have ended, by their UID, and how many owners could not be read.
    pub async fn fates(&self, residents: &[ExaminedPod]) -> (BTreeMap<String, OwnerOutcome>, usize) {
        let open =
            residents.iter().filter(|resident| !resident.pod.is_terminal() && !resident.pod.is_deleted());
        let owners: BTreeSet<_> =
            open.filter_map(|it| Some((&it.pod.metadata.namespace, it.owner.as_ref()?))).collect();
        let read = async |(namespace, owner): (&String, &Owner)| {
            let kind = match owner.kind {
                OwnerKind::Workflow => WORKFLOWS,
                OwnerKind::Job => JOBS,
            };
            let found = self.within(namespace).find(kind, &owner.name).await.ok()?;
            Some(owner.fate(found.as_ref()).map(|fate| (owner.uid.clone(), fate)))
        };
        let read: Vec<_> = stream::iter(owners).map(read).buffer_unordered(AT_ONCE).collect().await;
        let unread = read.iter().filter(|fate| fate.is_none()).count();
        (read.into_iter().flatten().flatten().collect(), unread)
    }
}

fn refusals() -> String {
    of_pods(&format!("reason={}", names::WRITE_REFUSED))
}

fn of_pods(fields: &str) -> String {
    format!("involvedObject.kind=Pod,{fields}")
}
