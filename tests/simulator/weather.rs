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
    /// The directive is lost, and so is all that follows until the executor gives the connection up.
    LostDirective,
    SlowDirective,
    /// An item leaves something behind, so its executor takes no other.
    UnfitExecutor,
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
    /// The connections of a pod's executors break, though they may be idle.
    Disconnect,
    /// A quota refuses a pod of another workflow in the namespace.
    RivalOverQuota,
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
        self.disrupts_pod() || matches!(self, Self::Stop | Self::Terminate | Self::DeleteWorkflow)
    }

    fn disrupts_pod(self) -> bool {
        use Upset::*;
        matches!(self, DeletePod | ForceDeletePod | Evict | Reject | NodeHiccup | NodeLoss)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Weather {
    /// With their chances, in percent.
    pub faults: Vec<(Fault, u64)>,
    /// With their times.
    pub upsets: Vec<(Upset, u64)>,
    /// Each hits a warm pod just as it is sent a start, after this many earlier starts.
    pub upsets_at_starts: Vec<(Upset, u64)>,
    /// The most pods that may be unfinished at once.
    pub quota: Option<usize>,
    /// The quota is never lifted, so the workflow must get by with it.
    pub keeps_quota: bool,
    /// When the faults cease and the quota is lifted, so that the workflow must then end.
    pub clears_at: u64,
    pub outage: Option<Outage>,
    pub holding: Option<Holding>,
    /// The setting `maxPodRequestsInFlight`, unless it has its default.
    pub max_pod_requests: Option<usize>,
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
            for fault in requests.into_iter().chain(news).chain([LostDirective, SlowDirective, UnfitExecutor])
            {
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
            &[Disconnect, RivalOverQuota],
        ]
        .concat();
        for _ in 0..dice.pick(&[0, 0, 1, 1, 2, 4]) {
            let latest = dice.pick(&[1500, 6000, 15_000]);
            weather.upsets.push((dice.pick(&upsets), dice.within(0..latest)));
        }
        if dice.percent(40) {
            let upset = if dice.percent(60) {
                dice.pick(&[&pods[..], &[Crash; 3]].concat())
            } else {
                dice.pick(&upsets)
            };
            weather.upsets_at_starts.push((upset, dice.pick(&[0, 0, 1, 2])));
        }
        weather.max_pod_requests = dice.pick(&[None, None, Some(1), Some(2)]);
        weather.keeps_quota = weather.quota.is_some_and(|quota| quota > 0) && dice.percent(60);
        weather
    }

    pub fn all_upsets(&self) -> impl Iterator<Item = Upset> {
        self.upsets.iter().chain(&self.upsets_at_starts).map(|(upset, _)| *upset)
    }

    /// Whether nothing comes between the controller and the cluster.
    pub fn is_fair(&self) -> bool {
        self.faults.is_empty()
            && self.outage.is_none()
            && self.all_upsets().all(|upset| !matches!(upset, Upset::Crash | Upset::Disconnect))
    }

    pub fn may_change_outcome(&self) -> bool {
        self.all_upsets().any(Upset::may_change_outcome)
    }

    pub fn may_disrupt_pods(&self) -> bool {
        self.all_upsets().any(Upset::disrupts_pod)
    }
}
