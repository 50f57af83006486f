//! Finds items in the logs of reused pods: their lines, their times and what they used.
//!
//! Each log is read once, and only as far as the last item that is wanted of it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::io::{self, BufRead};

use jiff::Timestamp;
use podreeve_engine::diagnosis::Facts;
use podreeve_engine::diagnosis::warm::{self, Item};
use podreeve_engine::pod::Pod;
use podreeve_engine::timeline::{ItemContainer, ItemRecord};
use podreeve_model::status::{Node, NodeId, Workflow};

use super::lines::{Extent, Lines, split_timestamp};
use super::split::{Section, Splitter};
use super::spool::Spool;
use crate::service::{Cluster, Error};

/// What to look for.
#[derive(Default)]
pub struct ItemQuery {
    pub items: Vec<Item>,
    /// The items whose lines are wanted, besides their marks.
    pub with_lines: HashSet<NodeId>,
    /// If it is empty, every container that has marks.
    pub containers: BTreeSet<String>,
    /// Earlier lines are left out.
    pub since: Option<Timestamp>,
}

pub struct ItemLogs<'p> {
    /// By node, and then by container.
    found: HashMap<NodeId, BTreeMap<String, (&'p Pod, Section)>>,
    spool: Spool,
    /// Why a log could not be read, which may have had some of the items.
    pub error: Option<Error>,
}

/// The items that may still be in a log, by their nodes.
type Wanted<'q> = HashMap<&'q str, &'q Item>;

impl ItemQuery {
    /// For the marks of those of `nodes` that may have run in a reused pod.
    pub fn marks<'w>(workflow: &Workflow, nodes: impl IntoIterator<Item = &'w Node>) -> Self {
        let items = nodes.into_iter().filter_map(|node| Item::of(workflow, node));
        Self { items: items.collect(), ..Self::default() }
    }
}

impl<'p> ItemLogs<'p> {
    /// `pods` may have others besides the reused ones.
    pub async fn find(cluster: &Cluster, pods: &'p [Pod], query: ItemQuery) -> Self {
        let ItemQuery { items, with_lines, containers, since } = query;
        let mut logs = Self::new(Spool::new(Some(with_lines), since));
        let mut loops = BTreeMap::<_, Vec<_>>::new();
        for item in &items {
            loops.entry(&item.reuse).or_default().push(item);
        }
        let mut reused: Vec<_> = pods.iter().filter_map(|pod| Some((pod, warm::reuse_of(pod)?))).collect();
        // The latest run of a retried workflow has the attempts that count.
        reused.sort_by_cached_key(|(pod, _)| Reverse(pod.attempt_info().map(|info| info.epoch)));
        for (pod, reuse) in reused {
            for container in warm::marked_containers(pod) {
                if !containers.is_empty() && !containers.contains(&container) {
                    continue;
                }
                let of_loop = loops.get(&reuse).into_iter().flatten().copied();
                let wanted: Wanted = of_loop
                    .filter(|item| item.may_be_in(pod) && !logs.has_end(item, &container))
                    .map(|item| (item.node.as_str(), item))
                    .collect();
                if !wanted.is_empty() {
                    logs.read(cluster, pod, &container, Some(wanted)).await;
                }
            }
        }
        logs
    }

    /// Every item that one reused pod has run.
    pub async fn of_pod(cluster: &Cluster, pod: &'p Pod, with_lines: bool) -> Self {
        let mut logs = Self::new(Spool::new((!with_lines).then(HashSet::new), None));
        for container in warm::marked_containers(pod) {
            logs.read(cluster, pod, &container, None).await;
        }
        logs
    }

    fn new(spool: Spool) -> Self {
        Self { found: HashMap::new(), spool, error: None }
    }

    async fn read(
        &mut self,
        cluster: &Cluster,
        pod: &'p Pod,
        container: &str,
        mut wanted: Option<Wanted<'_>>,
    ) {
        if matches!(self.error, Some(Error::Forbidden(_))) {
            return;
        }
        let running = wanted.iter().flat_map(HashMap::values).filter(|item| !item.host.is_empty());
        let mut splitter = Splitter::new(running.filter_map(|item| item.awaited.clone()).next());
        let read = async {
            let mut lines = Lines::open(cluster, pod, container, Extent::default()).await?;
            while wanted.as_ref().is_none_or(|wanted| !wanted.is_empty()) {
                let next = splitter.next_section(&mut lines, &mut self.spool).await;
                let Some(section) = next.map_err(|error| cluster.unreachable(error))? else { break };
                if wanted.as_mut().is_none_or(|wanted| accepts(wanted, &section)) {
                    self.add(pod, container, section);
                }
            }
            Ok::<_, Error>(())
        };
        match read.await {
            Ok(()) => {}
            // A container that never started has no log, which the API server answers with an error.
            Err(Error::Refused(_)) if !pod.container(container).is_some_and(|it| it.was_created()) => {}
            Err(error) => _ = self.error.get_or_insert(error),
        }
    }

    /// Of a node's attempts, only the latest is kept.
    fn add(&mut self, pod: &'p Pod, container: &str, section: Section) {
        let known = self.found.entry(section.attempt.node.clone()).or_default();
        known.retain(|_, (_, other)| other.attempt >= section.attempt);
        if known.values().all(|(_, other)| other.attempt == section.attempt) {
            known.insert(container.into(), (pod, section));
        }
    }

    fn get(&self, node: &str, container: &str) -> Option<&(&'p Pod, Section)> {
        self.found.get(node)?.get(container)
    }

    fn has_end(&self, item: &Item, container: &str) -> bool {
        self.get(&item.node, container).is_some_and(|(_, section)| is_last(item, section))
    }

    /// The pod that has run the item.
    pub fn pod_of(&self, node: &str) -> Option<&'p Pod> {
        self.found.get(node)?.values().next().map(|(pod, _)| *pod)
    }

    /// The first container in which the item did not succeed, other than by being stopped.
    pub fn failed_container(&self, node: &str) -> Option<&str> {
        use podreeve_protocol::Cause::{Followed, Skipped, Stopped};
        let has_failed = |section: &Section| {
            let record = section.record.as_ref();
            record.is_none_or(|it| !it.has_succeeded() && ![Followed, Skipped, Stopped].contains(&it.cause))
        };
        self.found.get(node)?.iter().find(|(_, (_, section))| has_failed(section)).map(|(name, _)| &**name)
    }

    /// `facts` has the Events of the pods' image pulls.
    pub fn records(&self, facts: &Facts) -> HashMap<NodeId, ItemRecord> {
        let record = |(node, sections): (&NodeId, &BTreeMap<String, (&Pod, Section)>)| {
            let containers = sections.iter().map(|(name, (_, section))| {
                (name.clone(), ItemContainer { began: section.first, record: section.record.clone() })
            });
            Some((node.clone(), ItemRecord::new(self.pod_of(node)?, &containers.collect(), facts)))
        };
        self.found.iter().filter_map(record).collect()
    }

    /// With their times before them. `None` if the item was not found.
    pub(super) fn lines(
        &mut self,
        node: &str,
        container: &str,
    ) -> Option<io::Result<impl BufRead + use<'_>>> {
        let range = self.get(node, container)?.1.lines.clone();
        Some(self.spool.read(&range))
    }

    /// The item's last `count` lines. `None` if it was not found.
    pub fn tail(&mut self, node: &str, container: &str, count: usize) -> Option<Result<String, Error>> {
        let tail = self.lines(node, container)?.and_then(|lines| {
            let mut last = VecDeque::new();
            for line in lines.split(b'\n') {
                last.push_back(line?);
                last.drain(..last.len().saturating_sub(count));
            }
            Ok(last
                .iter()
                .map(|line| String::from_utf8_lossy(split_timestamp(line).1).into_owned() + "\n")
                .collect())
        });
        Some(tail.map_err(|error| Error::Unreadable(error.to_string())))
    }
}

/// Whether the section is a wanted item's. After its last attempt, the item is no longer wanted.
fn accepts(wanted: &mut Wanted, section: &Section) -> bool {
    let node = section.attempt.node.as_str();
    let Some(item) = wanted.get(node).filter(|item| item.is_current(&section.attempt, section.last)) else {
        return false;
    };
    if is_last(item, section) {
        wanted.remove(node);
    }
    true
}

fn is_last(item: &Item, section: &Section) -> bool {
    section.record.as_ref().is_some_and(|record| item.ends_with(record))
}
