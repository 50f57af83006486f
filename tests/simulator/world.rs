//! The virtual clock, and everything that happens on it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::StateAnnotation;

use crate::api::Api;
use crate::artifacts::Store;
use crate::checks::{History, Promise};
use crate::controller::Controller;
use crate::dice::Dice;
use crate::kubelet::Cluster;
use crate::schedule::Schedule;
use crate::weather::{Fault, Weather};
use crate::workflows::Sample;

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
/// Far more than any run needs that is getting somewhere.
const MAX_STEPS: u64 = 40_000;

type Action = Box<dyn FnOnce(&mut World)>;

pub struct World {
    /// Milliseconds since the start.
    pub clock: u64,
    /// By time, and then in the order in which they were put there.
    agenda: BTreeMap<(u64, u64), Action>,
    planned: u64,
    pub dice: Dice,
    pub weather: Weather,
    pub sample: Sample,
    pub api: Api,
    pub cluster: Cluster,
    pub controller: Controller,
    pub store: Store,
    pub history: History,
    /// What another workflow has stored of its locks.
    pub competitor: StateAnnotation,
    /// The first promise that was broken, which ends the run.
    pub broken: Option<(Promise, String)>,
    /// How often things of note have happened, which shows that a range of seeds has met them.
    pub tally: BTreeMap<&'static str, u64>,
    pub trace: Option<String>,
}

impl World {
    pub fn new(Schedule { sample, weather, rolls, seed }: Schedule, traced: bool) -> Self {
        let mut dice = Dice::new(seed, 2);
        dice.replayed = rolls;
        Self {
            clock: 0,
            agenda: BTreeMap::new(),
            planned: 0,
            dice,
            api: Api::default(),
            cluster: Cluster::default(),
            controller: Controller::new(weather.max_pod_requests),
            store: Store::default(),
            history: History::default(),
            competitor: StateAnnotation::default(),
            broken: None,
            tally: BTreeMap::new(),
            trace: traced.then(|| format!("{weather:?}\nwarm-pods {}\n{}\n", sample.warm_pods, sample.spec)),
            weather,
            sample,
        }
    }

    /// Runs until nothing more is going to happen, or a promise is broken.
    pub fn run(&mut self) {
        if catch_unwind(AssertUnwindSafe(|| self.run_agenda())).is_err() {
            self.breach(Promise::NothingPanics, "see the message above".into());
        }
    }

    fn run_agenda(&mut self) {
        self.lead(SignedDuration::ZERO);
        self.submit();
        self.plan_competitor();
        for (upset, time) in self.weather.upsets.clone() {
            self.at(time, move |world| world.upset(upset));
        }
        for _ in 0..MAX_STEPS {
            let Some(((time, _), action)) = self.agenda.pop_first() else { return self.check_the_end() };
            self.clock = time;
            action(self);
            if self.broken.is_some() {
                return;
            }
        }
        self.breach(Promise::NothingSpins, format!("the run is still going after {MAX_STEPS} steps"));
    }

    pub fn at(&mut self, time: u64, action: impl FnOnce(&mut Self) + 'static) {
        self.planned += 1;
        self.agenda.insert((time.max(self.clock), self.planned), Box::new(action));
    }

    /// Acts after some number of milliseconds in that range.
    pub fn after(&mut self, delay: Range<u64>, action: impl FnOnce(&mut Self) + 'static) {
        let time = self.clock + self.dice.within(delay);
        self.at(time, action);
    }

    pub fn now(&self) -> Timestamp {
        START + SignedDuration::from_millis(self.clock as i64)
    }

    /// The time as Kubernetes writes it, in whole seconds.
    pub fn now_in_seconds(&self) -> Timestamp {
        START + SignedDuration::from_secs(self.clock as i64 / 1000)
    }

    pub fn is_stormy(&self) -> bool {
        self.clock < self.weather.clears_at
    }

    pub fn strikes(&mut self, fault: Fault) -> bool {
        let chance = self.weather.faults.iter().find(|(kind, _)| *kind == fault).map(|(_, chance)| *chance);
        let strikes =
            self.is_stormy() && chance.is_some_and(|chance| self.dice.roll(&fault, 0..100) < chance);
        if strikes {
            self.count("faults");
        }
        strikes
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn note(&mut self, who: &str, what: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            let _ = writeln!(trace, "{:9.3}  {who:10}  {}", self.clock as f64 / 1000.0, what());
        }
    }

    pub fn breach(&mut self, promise: Promise, detail: String) {
        self.note("BROKEN", || format!("{promise:?}: {detail}"));
        self.broken.get_or_insert((promise, detail));
    }
}

/// The first reading of the clock at which `time` has come.
pub fn clock_at(time: Timestamp) -> u64 {
    u128::try_from(time.duration_since(START).as_nanos()).map_or(0, |nanos| nanos.div_ceil(1_000_000) as u64)
}
