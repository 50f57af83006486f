//! The controller's process around the real [`Reconciler`]: leading, polling, and crashing.

use std::collections::{BTreeSet, HashSet};

use jiff::{SignedDuration, Timestamp};
use podreeve_engine::pod::{Delivery, TOKEN_PATH};
use podreeve_engine::reconciler::{Event, Executor, REQUEST_TIMEOUT, Reconciler, SharedState, WorkflowRef};
use podreeve_model::config::Config;
use podreeve_protocol::Channel;

use crate::checks::Promise;
use crate::sharing::Keeper;
use crate::users::{NAME, NAMESPACE, UID};
use crate::watch::{Feed, Watch};
use crate::world::{World, clock_at};

/// A reconciler may put work off until its directives are sent, but must get to it within this many polls.
const MAX_POLLS_AT_ONCE: u32 = 8;

pub struct Controller {
    pub leader: Option<Leader>,
    /// Counts the leaders, so that what was meant for one does not reach the next.
    pub term: u64,
    pub watches: [Watch; 2],
    pub shared_state: SharedState,
}

/// All that is lost in a crash.
#[derive(Default)]
pub struct Leader {
    pub reconciler: Option<Reconciler>,
    pub doubt_until: Timestamp,
    pub locks: Keeper,
    pub shows_workflow: bool,
    pub shown_pods: BTreeSet<String>,
    pub connected: HashSet<Executor>,
    pub unanswered: usize,
    poll_is_due: bool,
    wake: Option<u64>,
    /// How many polls in a row have asked for another at once.
    polls_at_once: u32,
}

impl Controller {
    pub fn new(max_pod_requests_in_flight: Option<usize>) -> Self {
        let address = ([10, 0, 0, 1], 443).into();
        let repository = serde_json::json!({"s3": {"endpoint": "store", "bucket": "b"}});
        let shared_state = SharedState {
            config: Config {
                artifact_repository: serde_json::from_value(repository).ok(),
                max_pod_requests_in_flight,
                ..Config::default()
            }
            .into(),
            delivery: Delivery::Image("executor".into()),
            own_image: "podreeve".into(),
            channel: Channel::Https { address, authority: String::new(), token: TOKEN_PATH.into() },
            unready_nodes: Default::default(),
        };
        Self { leader: None, term: 0, watches: Default::default(), shared_state }
    }
}

impl World {
    pub fn leader(&mut self) -> &mut Leader {
        self.controller.leader.as_mut().expect("only a leader acts")
    }

    /// Wraps an action so that it is dropped if the present leader has gone by then.
    pub fn in_this_term<F: FnOnce(&mut Self)>(&self, action: F) -> impl FnOnce(&mut Self) + use<F> {
        let term = self.controller.term;
        move |world| {
            if world.controller.term == term {
                action(world);
            }
        }
    }

    pub fn lead(&mut self, doubt: SignedDuration) {
        self.note("controller", || format!("leads, with {doubt:#} of doubt"));
        self.controller.leader = Some(Leader { doubt_until: self.now() + doubt, ..Leader::default() });
        self.list(Feed::Pods, 0);
        self.list(Feed::Workflows, 0);
    }

    /// The leader goes, and the next comes with the delay and the doubt that the Lease gives it.
    pub fn crash(&mut self) {
        let Some(leader) = self.controller.leader.take() else { return };
        self.controller.term += 1;
        let (how, delay, doubt) = match self.dice.within(0..8) {
            0..2 if leader.unanswered == 0 => ("exits cleanly", 10..1000, SignedDuration::ZERO),
            0..6 => ("crashes, and is restarted", 100..3000, REQUEST_TIMEOUT),
            6 => ("crashes, and a standby waits", 13_000..17_000, SignedDuration::from_secs(10)),
            _ => ("crashes, and stays away", 40_000..90_000, REQUEST_TIMEOUT),
        };
        self.note("controller", || how.into());
        self.count("changes of leader");
        self.abandon(leader.connected);
        let gone_at = self.clock;
        self.after(delay, move |world| {
            world.check_abandoned(gone_at);
            world.lead(doubt);
        });
    }

    pub fn hire(&mut self) {
        let leader = self.leader();
        if leader.reconciler.is_none() {
            let subject = WorkflowRef { namespace: NAMESPACE.into(), name: NAME.into(), uid: UID.into() };
            leader.reconciler = Some(Reconciler::new(subject, leader.doubt_until));
            self.note("controller", || "starts a reconciler".into());
            self.tell(Event::Queued(None));
            self.reconnect_executors();
        }
    }

    /// Hands an event to the reconciler, if there is one. Those that come close together share a poll.
    pub fn tell(&mut self, event: Event) {
        let now = self.now();
        let Some(Leader { reconciler: Some(reconciler), poll_is_due, .. }) = &mut self.controller.leader
        else {
            return;
        };
        reconciler.handle(event, now);
        if !std::mem::replace(poll_is_due, true) {
            let poll = self.in_this_term(|world| {
                world.leader().poll_is_due = false;
                world.poll();
            });
            self.after(0..4, poll);
        }
    }

    fn poll(&mut self) {
        let now = self.now();
        let Controller { leader: Some(leader), shared_state, .. } = &mut self.controller else { return };
        let Some(reconciler) = &mut leader.reconciler else { return };
        let output = reconciler.poll(shared_state, now);
        let (is_done, wake) = (reconciler.is_done(), output.wake.map(clock_at));
        let runs =
            reconciler.workflow().map_or(u32::MAX, |it| it.state.epoch + u32::from(!it.status.is_finished()));
        let is_new = std::mem::replace(&mut leader.wake, wake) != wake;
        let is_at_once = wake.is_some_and(|time| time <= self.clock);
        leader.polls_at_once = if is_at_once { leader.polls_at_once + 1 } else { 0 };
        let spins = leader.polls_at_once > MAX_POLLS_AT_ONCE;
        output.samples.iter().for_each(|sample| self.check_sample(sample, runs));
        output.directives.into_iter().for_each(|(executor, directive)| self.direct(executor, directive));
        output.requests.into_iter().for_each(|request| self.send(request));
        if output.is_over_quota {
            self.after(0..4, self.in_this_term(|world| world.tell(Event::QuotaExceeded)));
        }
        match wake {
            _ if is_done => {
                self.note("controller", || "the reconciler is done".into());
                let leader = self.leader();
                (leader.reconciler, leader.wake) = (None, None);
                let connected = std::mem::take(&mut leader.connected);
                self.abandon(connected);
            }
            Some(_) if spins => {
                self.breach(Promise::NothingSpins, "the reconciler keeps asking to be woken at once".into());
            }
            Some(time) if is_new || is_at_once => {
                let alarm = self.in_this_term(move |world| {
                    if world.leader().wake == Some(time) {
                        world.poll();
                    }
                });
                self.at(time, alarm);
            }
            Some(_) | None => {}
        }
    }
}
