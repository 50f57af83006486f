//! Which faults a run has, and how often.
//!
//! Each kind is left out of most runs, so that no kind hides what another would show.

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
    /// A node is cut off for less than it takes to be lost.
    NodeHiccup,
    NodeLoss,
    Stop,
    Terminate,
    DeleteWorkflow,
}

impl Upset {
    pub fn may_change_outcome(self) -> bool {
        !matches!(self, Self::Crash | Self::Annotate | Self::Suspend | Self::Resume)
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
            weather.quota = dice.percent(15).then(|| dice.index(0..3));
        }
        let pods = [DeletePod, DeletePod, ForceDeletePod, Evict, NodeHiccup, NodeLoss];
        let upsets =
            [&pods[..], &[Crash, Crash, Annotate, Suspend, Stop, Terminate, DeleteWorkflow]].concat();
        for _ in 0..dice.pick(&[0, 0, 1, 1, 2, 4]) {
            let latest = dice.pick(&[1500, 6000, 15_000]);
            weather.upsets.push((dice.pick(&upsets), dice.within(0..latest)));
        }
        weather
    }

    /// Whether nothing comes between the controller and the cluster.
    pub fn is_fair(&self) -> bool {
        self.faults.is_empty() && self.upsets.iter().all(|(upset, _)| *upset != Upset::Crash)
    }

    pub fn may_change_outcome(&self) -> bool {
        self.upsets.iter().any(|(upset, _)| upset.may_change_outcome())
    }
}
