//! One warm pod's attempts, and how far each has come.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{AttemptId, Workflow};
use podreeve_protocol::{Captured, Directive, Report};

use super::MAX_UNSTORED_ITEMS;
use crate::pod::{Reports, Reuse};

#[derive(Default)]
pub(super) struct WarmPod {
    pub name: String,
    /// `None` until the pod has been seen.
    pub kind: Option<Kind>,
    /// A live read has found that it has gone, before it was ever seen.
    pub is_gone: bool,
    pub items: BTreeMap<AttemptId, Item>,
    /// The items that are [`Stage::Queued`], in the order in which to start them.
    pub queue: VecDeque<AttemptId>,
    /// The items that are [`Stage::InDoubt`] or [`Stage::Started`].
    pub active: BTreeSet<AttemptId>,
    /// The attempts that have left it unstarted, for as long as the stored workflow does not show that.
    pub withdrawn: BTreeSet<AttemptId>,
    /// The latest items that have left it with their records, oldest first.
    pub ended: VecDeque<AttemptId>,
    /// The containers that have been sent the current start since they last reported.
    pub told: BTreeSet<String>,
    /// The size of the values in its items' records.
    pub unstored_bytes: usize,
    /// How long its last item took.
    pub last_duration: Option<SignedDuration>,
    pub idle_since: Option<Timestamp>,
    /// It is to get no more attempts.
    pub is_closed: bool,
}

pub(super) enum Kind {
    Ahead(AttemptId),
    Reused(Reuse),
}

#[derive(Default)]
pub(super) struct Item {
    pub stage: Stage,
    /// Those of its artifacts. `None` if an executor has reported it, and it is not known to be assigned here.
    pub keys: Option<BTreeMap<String, String>>,
    pub reports: Reports,
    /// What each executor has been told since it last reported the item.
    pub told: BTreeMap<String, Vec<Directive>>,
    pub started_at: Option<Timestamp>,
    pub stopping_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Stage {
    /// No start has been taken, and none is on its way.
    Queued,
    /// An earlier leader has assigned it, and may have sent its start.
    InDoubt,
    #[default]
    Started,
    /// Its outcome has been observed or, in a pod that was made ahead, is that pod's to tell.
    Settled,
}

impl WarmPod {
    pub fn stage(&self, id: &AttemptId) -> Option<Stage> {
        self.items.get(id).map(|item| item.stage)
    }

    pub fn set_stage(&mut self, id: &AttemptId, stage: Stage) {
        self.unlist(id);
        self.items.entry(id.clone()).or_default().stage = stage;
        match stage {
            Stage::Queued => self.queue.push_back(id.clone()),
            Stage::InDoubt | Stage::Started => _ = self.active.insert(id.clone()),
            Stage::Settled => {}
        }
    }

    pub fn remove(&mut self, id: &AttemptId) -> Option<Item> {
        self.unlist(id);
        let item = self.items.remove(id)?;
        self.unstored_bytes -= item.reports.values().map(value_bytes).sum::<usize>();
        Some(item)
    }

    pub fn note_ended(&mut self, id: AttemptId) {
        if self.ended.len() == MAX_UNSTORED_ITEMS {
            self.ended.pop_front();
        }
        self.ended.push_back(id);
    }

    /// Whether the workflow wants nothing more of one of its items, as when someone has removed the node.
    pub fn is_past(&self, workflow: &Workflow, id: &AttemptId) -> bool {
        let was_awaited =
            self.reuse().is_some() && self.items.get(id).is_some_and(|item| item.keys.is_some());
        workflow.is_past(id) || (was_awaited && !workflow.awaits(id))
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.active.is_empty()
    }

    pub fn reuse(&self) -> Option<&Reuse> {
        if let Some(Kind::Reused(reuse)) = &self.kind { Some(reuse) } else { None }
    }

    fn unlist(&mut self, id: &AttemptId) {
        self.active.remove(id);
        if self.stage(id) == Some(Stage::Queued) {
            let is_last = self.queue.back() == Some(id);
            let at =
                if is_last { Some(self.queue.len() - 1) } else { self.queue.iter().position(|it| it == id) };
            at.and_then(|at| self.queue.remove(at));
        }
    }
}

pub(super) fn value_bytes(report: &Report) -> usize {
    let values = report.record.iter().flat_map(|record| record.result.iter().chain(record.outputs.values()));
    let size = |value: &Captured| match value {
        Captured::Value(text) | Captured::Unavailable(text) => text.len(),
        Captured::Withheld => 0,
    };
    values.map(size).sum()
}
