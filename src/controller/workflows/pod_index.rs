//! The pods that the watch shows, by their own UID and by their workflow's.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use podreeve_engine::pod::{Pod, WATCH_LABEL};

#[derive(Default)]
pub struct PodIndex {
    pods: HashMap<String, Arc<Pod>>,
    by_workflow: HashMap<String, HashSet<String>>,
}

impl PodIndex {
    pub fn get(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.pods.get(uid)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values()
    }

    pub fn of_workflow(&self, uid: &str) -> impl Iterator<Item = &Arc<Pod>> {
        self.by_workflow.get(uid).into_iter().flatten().filter_map(|uid| self.pods.get(uid))
    }

    /// Returns its earlier version, whose labels may have named another workflow.
    pub fn insert(&mut self, pod: Arc<Pod>) -> Option<Arc<Pod>> {
        let uid = pod.metadata.uid.clone();
        let before = self.remove(&uid);
        self.by_workflow.entry(workflow_of(&pod).into()).or_default().insert(uid.clone());
        self.pods.insert(uid, pod);
        before
    }

    pub fn remove(&mut self, uid: &str) -> Option<Arc<Pod>> {
        let pod = self.pods.remove(uid)?;
        let siblings = self.by_workflow.get_mut(workflow_of(&pod))?;
        siblings.remove(uid);
        if siblings.is_empty() {
            self.by_workflow.remove(workflow_of(&pod));
        }
        Some(pod)
    }
}

pub fn workflow_of(pod: &Pod) -> &str {
    pod.metadata.labels.get(WATCH_LABEL).map_or("", String::as_str)
}
