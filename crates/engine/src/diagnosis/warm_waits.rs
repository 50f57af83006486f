//! Findings about an item that waits for a reused pod, and about a warm pod that waits for a step.

use podreeve_model::manifest::REUSE_PODS;
use podreeve_model::status::{Node, Phase, Reason, Wait, names};
use podreeve_model::text::{brief_list, printable};

use super::warm::{self, PodKind};
use super::{Diagnosis, Finding, Topic};
use crate::pod::{self, Pod};

impl Diagnosis<'_> {
    /// `None` unless the node is an item that waits for a reused pod.
    pub(super) fn waiting_item(&self, node: &Node) -> Option<Finding> {
        if node.phase != Phase::Pending || self.workflow.state.ordinary_items.contains(&node.id) {
            return None;
        }
        let open = || self.outline.reused_pods(node).iter().filter(|pod| !pod.is_over());
        let first = *open().next()?;
        if !matches!(node.wait, None | Some(Wait::Uncreated)) {
            let (uid, _) = warm::assigned_pod(self.workflow, node)?;
            return self.stated_wait(node, open().find(|pod| pod.metadata.uid == *uid).copied());
        }
        if open().all(|pod| pod.status.phase != "Running") {
            let finding = self.explain(&pod::waiting_reason(first), Some(node), Some(first));
            return Some(finding.detail(format!("its loop's items share that pod, {}", first.metadata.name)));
        }
        let what = "it waits for its turn in the pods that its loop's items share";
        let finding = Finding::new(Topic::Wait(Reason::Parallelism), what)
            .since(node.started_at)
            .until("the items before it have ended")
            .deadline(self.deadline(Some(node), None))
            .advise(format!("raise the template's {REUSE_PODS}"));
        Some(finding)
    }

    /// Names the pods that wait for steps which have not started.
    pub(super) fn pods_made_ahead(&self) -> Option<String> {
        let open = self.outline.unused_pods().iter().filter(|pod| !pod.is_over() && !pod.is_deleted());
        let names: Vec<_> = open.map(|pod| pod.metadata.name.clone()).collect();
        (!names.is_empty()).then(|| format!("pods that are made ahead, and wait: {}", brief_list(&names)))
    }

    /// For a pod that runs no step now. `None` unless it is a warm pod that may yet get one.
    pub(super) fn waiting_pod(&self, pod: &Pod) -> Option<Finding> {
        if pod.is_over() || pod.is_deleted() || self.workflow.status.is_finished() {
            return None;
        }
        let finding = match warm::reuse_of(pod) {
            Some(reuse) => {
                let step = printable(&reuse.step);
                Finding::new(Topic::Later, format!("the items of {step} share it, and it waits for the next"))
                    .until("its loop has ended, or has no item left for it")
            }
            None if PodKind::of(pod) == PodKind::Ahead => {
                let step = pod.metadata.annotations.get(names::NODE_NAME).map_or("a later step", |it| it);
                let what = format!("it was made ahead for {}, and waits for its command", printable(step));
                Finding::new(Topic::Later, what).until("that step is due, or turns out not to need it")
            }
            None => return None,
        };
        let unstarted = (pod.status.phase != "Running").then(|| pod::waiting_reason(pod).message);
        Some(finding.detail(unstarted).about(pod.metadata.name.clone()))
    }
}
