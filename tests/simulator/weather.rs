//! Which faults a run has, and how often.
//!
//! Each kind is left out of most runs, so that no kind hides what another would show.

use std::ops::Range;

use podreeve_model::status::HoldWhen;
use serde::{Deserialize, Serialize};

use crate::dice::Dice;

/// A fault that may strike each time that there is occasion for it. None may change an outcome.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    CrashAfterWrite,
    Throttled,
    /// The request is carried out, and its reply is lost.
    LostReply,
    /// The connection breaks, and the request is carried out later, or never.
    LateRequest,
    SlowRequest,
    StaleWatch,
    /// An event comes before its turn, and again in it.
    EarlyEvent,
    /// The watch starts over, perhaps from a cache that is behind.
    Relist,
    RepeatedReport,
    BrokenConnection,
    SlowKubelet,
    /// The request gets this status, and is not carried out.
    Refused(u16),
}

/// The answers of a cluster that pushes back.
const REFUSALS: [u16; 4] = [401, 403, 404, 422];

/// For a while, every request of one kind is refused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outage {
    /// The start of the request's description.
    pub kind: String,
    pub code: u16,
    pub during: Range<u64>,
}

/// What the workflow's holds say from the start. A user removes them at `lifted_at`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Holding {
    /// `None` if the annotation cannot be read.
    pub when: Option<HoldWhen>,
    pub until: u64,
    pub lifted_at: u64,
}

/// Something that happens once, at a set time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Upset {
    Crash,
    Annotate,
    Suspend,
    Resume,
    DeletePod,
    ForceDeletePod,
    Evict,
    /// The kubelet restarts, rejects a pod whether or not that runs, and forgets its containers.
    Reject,
    /// A node is cut off for less than it takes to be lost.
    NodeHiccup,
    NodeLoss,
    /// A user restarts a step.
    Restart,
    Stop,
    Terminate,
    DeleteWorkflow,
}

impl Upset {
    pub fn may_change_outcome(self) -> bool {
        !matches!(self, Self::Crash | Self::Annotate | Self::Suspend | Self::Resume | Self::Restart)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Weather {
    /// With their chances, in percent.
    pub faults: Vec<(Fault, u64)>,
    /// With their times.
    pub upsets: Vec<(Upset, u64)>,
    /// The most pods that may be unfinished at once.
    pub quota: Option<usize>,
    /// When the faults cease and the quota is lifted, so that the workflow must then end.
    pub clears_at: u64,
    pub outage: Option<Outage>,
    pub holding: Option<Holding>,
    pub channel_blocked: bool,
    pub injects_sidecar: bool,
    /// Whether someone runs `argo retry` if the workflow fails.
    pub retries: bool,
}

impl Weather {
    pub fn new(mut dice: Dice) -> Self {
        use Fault::*;
        use Upset::*;
        let mut weather = Self {
            clears_at: dice.within(15_000..70_000),
            channel_blocked: dice.percent(15),
            injects_sidecar: dice.percent(12),
            retries: dice.percent(25),
            ..Self::default()
        };
        if dice.percent(80) {
            let requests = [CrashAfterWrite, Throttled, LostReply, LateRequest, SlowRequest];
            let news = [StaleWatch, EarlyEvent, Relist, RepeatedReport, BrokenConnection, SlowKubelet];
            for fault in requests.into_iter().chain(news) {
                if dice.percent(35) {
                    weather.faults.push((fault, dice.pick(&[5, 15, 40])));
                }
            }
            let refusals =
                REFUSALS.map(|code| dice.percent(12).then(|| (Refused(code), dice.pick(&[5, 15, 40]))));
            weather.faults.extend(refusals.into_iter().flatten());
            weather.outage = dice.percent(20).then(|| {
                let kinds = ["Save", "ReadWorkflow", "CreatePod", "FindPod", "Patch", "Delete", "Object", ""];
                let during = dice.within(0..8000)..weather.clears_at;
                Outage { kind: dice.pick(&kinds).into(), code: dice.pick(&REFUSALS), during }
            });
            weather.quota = dice.percent(15).then(|| dice.index(0..3));
        }
        weather.holding = dice.percent(10).then(|| Holding {
            when: dice.pick(&[
                Some(HoldWhen::Before),
                Some(HoldWhen::After),
                Some(HoldWhen::OnFailure),
                None,
            ]),
            until: dice.within(1000..40_000),
            lifted_at: dice.within(1000..40_000),
        });
        let pods = [DeletePod, DeletePod, ForceDeletePod, Evict, Reject, NodeHiccup, NodeLoss];
        let upsets = [
            &pods[..],
            &[Crash, Crash, Annotate, Suspend, Restart, Restart, Stop, Terminate, DeleteWorkflow],
        ]
        .concat();
        for _ in 0..dice.pick(&[0, 0, 1, 1, 2, 4]) {
            let latest = dice.pick(&[1500, 6000, 15_000]);
            weather.upsets.push((dice.pick(&upsets), dice.within(0..latest)));
        }
        weather
    }

    /// Whether nothing comes between the controller and the cluster.
    pub fn is_fair(&self) -> bool {
        self.faults.is_empty()
            && self.outage.is_none()
            && self.upsets.iter().all(|(upset, _)| *upset != Upset::Crash)
    }

    pub fn may_change_outcome(&self) -> bool {
        self.upsets.iter().any(|(upset, _)| upset.may_change_outcome())
    }
}
