//! The connections between executors and the controller, and what goes wrong with them.

use std::collections::BTreeMap;

use podreeve_engine::reconciler::{Event, Executor};
use podreeve_protocol::{Directive, Report};

use crate::kubelet::index_of;
use crate::weather::Fault;
use crate::world::World;

/// An executor's latest connection, which may have ended.
#[derive(Default)]
pub struct Connection {
    /// Counts its connections. What is on its way over one does not arrive over the next.
    pub number: u64,
    /// What a warm executor has reported on it, by item.
    sent: BTreeMap<Option<String>, Report>,
    /// When the last directive arrives. None overtakes another.
    busy_until: u64,
    /// It carries nothing any more, though neither end knows that yet.
    is_silent: bool,
}

impl Connection {
    fn renew(&mut self) {
        *self = Self { number: self.number + 1, ..Self::default() };
    }
}

impl World {
    fn executor(&self, at: usize, index: usize) -> Executor {
        let sandbox = &self.cluster.sandboxes[at];
        Executor { pod_uid: sandbox.uid.clone(), container: sandbox.containers[index].name.clone() }
    }

    fn place_of(&self, executor: &Executor) -> (usize, usize) {
        let at = index_of(&executor.pod_uid);
        let mut containers = self.cluster.sandboxes[at].containers.iter();
        (at, containers.position(|it| it.name == executor.container).expect("the pod has that container"))
    }

    pub fn is_connected(&self, at: usize, index: usize) -> bool {
        self.controller.leader.as_ref().is_some_and(|it| it.connected.contains(&self.executor(at, index)))
    }

    /// Sends an executor's state, over a new connection if need be.
    pub fn report(&mut self, at: usize, index: usize) {
        let executor = self.executor(at, index);
        let leader = self.controller.leader.as_ref().filter(|leader| leader.reconciler.is_some());
        let is_routed = leader.is_some_and(|leader| leader.shown_pods.contains(&executor.pod_uid));
        let is_blocked = self.weather.channel_blocked || self.is_cut_off(at) || !is_routed;
        let is_new = !self.is_connected(at, index);
        let container = self.container(at, index);
        if is_blocked || !container.runs_executor() || (container.connection.is_silent && !is_new) {
            return;
        }
        // A warm executor may wait for long with nothing new to say, and the controller must not rely on more.
        let is_due = |report: &&Report| {
            let was_sent = container.connection.sent.get(&report.attempt) == Some(report);
            is_new || container.warm.is_none() || !was_sent
        };
        for report in container.reports().filter(is_due).cloned().collect::<Vec<_>>() {
            if self.breaks_connection(at, index) {
                return;
            }
            let is_first = self.leader().connected.insert(executor.clone());
            let connection = &mut self.container(at, index).connection;
            if is_first {
                connection.renew();
            }
            connection.sent.insert(report.attempt.clone(), report.clone());
            self.deliver_report(executor.clone(), report);
        }
    }

    fn deliver_report(&mut self, executor: Executor, report: Report) {
        self.note("channel", || {
            let (Executor { pod_uid, container }, stopping) = (&executor, report.stopping);
            let cause = report.record.as_ref().map(|record| record.cause);
            let item = report.attempt.as_ref().map_or(String::new(), |attempt| format!(" of {attempt}"));
            let waiting = if report.waiting { " waiting," } else { "" };
            format!("{pod_uid}/{container} reports{item}:{waiting} stopping {stopping}, record {cause:?}")
        });
        let event = Event::Report { pod_uid: executor.pod_uid.clone(), report: report.into() };
        if self.strikes(Fault::RepeatedReport) {
            let event = event.clone();
            let repeat = self.in_this_term(move |world| {
                world.note("channel", || format!("an old report of {} comes again", executor.pod_uid));
                world.tell(event);
                if !world.leader().connected.contains(&executor) {
                    world.tell(Event::Disconnected(executor));
                }
            });
            self.after(1..6000, repeat);
        }
        self.tell(event);
    }

    /// The controller finds that an executor's connection has ended.
    pub fn hang_up(&mut self, at: usize, index: usize) {
        let executor = self.executor(at, index);
        if self.controller.leader.as_mut().is_some_and(|leader| leader.connected.remove(&executor)) {
            self.tell(Event::Disconnected(executor));
            self.wait_for_controller(at, index);
        }
    }

    /// The controller has dropped these connections, and does not hear of their end.
    pub fn abandon(&mut self, executors: impl IntoIterator<Item = Executor>) {
        let mut places: Vec<_> = executors.into_iter().map(|it| self.place_of(&it)).collect();
        places.sort_unstable();
        places.into_iter().for_each(|(at, index)| self.wait_for_controller(at, index));
    }

    pub fn break_connection(&mut self, at: usize, index: usize) {
        self.hang_up(at, index);
        self.after(50..15_000, move |world| world.report(at, index));
    }

    /// The executor is the first to notice, so the controller sees a new connection and no end of the old one.
    fn go_silent(&mut self, at: usize, index: usize) {
        self.note("channel", || "loses that directive, and goes silent".into());
        let connection = &mut self.container(at, index).connection;
        connection.is_silent = true;
        let number = connection.number;
        self.after(10..15_000, move |world| {
            if world.container(at, index).connection.number == number && world.is_connected(at, index) {
                world.container(at, index).connection.renew();
                world.report(at, index);
            }
        });
    }

    fn breaks_connection(&mut self, at: usize, index: usize) -> bool {
        self.strikes(Fault::BrokenConnection).then(|| self.break_connection(at, index)).is_some()
    }

    /// Executors keep trying to connect. The tries that would fail are not simulated.
    pub fn reconnect_executors(&mut self) {
        for at in 0..self.cluster.sandboxes.len() {
            for index in 0..self.cluster.sandboxes[at].containers.len() {
                if self.container(at, index).runs_executor() {
                    self.after(10..1000, move |world| world.report(at, index));
                }
            }
        }
    }

    pub fn direct(&mut self, executor: Executor, directive: Directive) {
        let (at, index) = self.place_of(&executor);
        self.note("reconciler", || match &directive {
            Directive::Start(start) => {
                format!("tells pod-{at}/{}: Start {}", executor.container, start.attempt)
            }
            directive => format!("tells pod-{at}/{}: {directive:?}", executor.container),
        });
        self.check_directive(at, index, &directive);
        if matches!(directive, Directive::Start(_)) {
            self.upset_start(at);
        }
        if self.is_cut_off(at) {
            // It is never acknowledged, so the executor starts over when its node is back.
            return self.container(at, index).connection.sent.clear();
        }
        if !self.is_connected(at, index) || self.breaks_connection(at, index) {
            return;
        }
        if self.container(at, index).connection.is_silent {
            return;
        } else if self.strikes(Fault::LostDirective) {
            return self.go_silent(at, index);
        }
        let delay = if self.strikes(Fault::SlowDirective) { 10..8000 } else { 1..10 };
        let time = self.clock + self.dice.within(delay);
        let connection = &mut self.container(at, index).connection;
        connection.busy_until = connection.busy_until.max(time);
        let (time, number) = (connection.busy_until, connection.number);
        self.at(time, move |world| {
            if world.container(at, index).connection.number == number {
                world.obey(at, index, directive);
            }
        });
    }
}
