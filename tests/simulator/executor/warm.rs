//! An executor that starts with no command: it waits, takes its starts, and ends when told to or when abandoned.

use podreeve_engine::pod::{HELPER, MAIN};
use podreeve_model::status::AttemptId;
use podreeve_protocol::{Cause, Directive, Record, Report, Spec, Start, WAITING_LIMIT, Warm};

use super::command::bare_record;
use super::{Container, Life, OFFER_MILLIS, Place, Step};
use crate::checks::text;
use crate::weather::Fault;
use crate::world::World;

pub struct WarmExecutor {
    spec: Spec,
    /// About itself, and no item.
    pub report: Report,
    stop: Option<Cause>,
}

impl WarmExecutor {
    pub(super) fn new(spec: Spec) -> Self {
        let report = Report { container: spec.container.clone(), waiting: true, ..Report::default() };
        Self { spec, report, stop: None }
    }

    fn is_reused(&self) -> bool {
        self.spec.warm == Some(Warm::Reused)
    }
}

impl Container {
    fn has_unstored_item(&self) -> bool {
        self.steps.iter().any(|step| !step.is_stored)
    }

    pub fn has_missed_a_start(&self, all: &[Self]) -> bool {
        all.iter().filter_map(|other| other.steps.last()).any(|step| self.step_of(&step.attempt).is_none())
    }
}

impl World {
    /// The warm executor in a container, until it has its own record.
    fn warm(&mut self, at: usize, index: usize) -> Option<&mut WarmExecutor> {
        let container = self.container(at, index);
        container.warm.as_mut().filter(|warm| container.life == Life::Running && warm.report.record.is_none())
    }

    pub(super) fn start_waiting(&mut self, at: usize, index: usize) {
        self.after(5..60, move |world| world.report(at, index));
        self.wait_for_controller(at, index);
    }

    /// Ends an executor that runs no command, unless it has a connection within the limit.
    pub fn wait_for_controller(&mut self, at: usize, index: usize) {
        if self.warm(at, index).is_none()
            || self.is_connected(at, index)
            || self.container(at, index).runs_command()
        {
            return;
        }
        let progress = move |world: &mut Self| {
            let container = world.container(at, index);
            (container.connection.number, container.steps.len())
        };
        let before = progress(self);
        let end = move |world: &mut Self| {
            if progress(world) == before && world.warm(at, index).is_some() {
                world.count("warm executors that ended for want of a controller");
                world.stop_waiting(at, index, Cause::Deadline);
            }
        };
        let (limit, longer_limit) =
            (self.clock + WAITING_LIMIT.as_millis() as u64, self.clock + OFFER_MILLIS);
        self.at(limit, move |world| {
            let sandbox = &world.cluster.sandboxes[at];
            let container = &sandbox.containers[index];
            match container.has_unstored_item() || container.has_missed_a_start(&sandbox.containers) {
                true => world.at(longer_limit, end),
                false => end(world),
            }
        });
    }

    pub(super) fn take_start(&mut self, at: usize, index: usize, start: Start) {
        let attempt = AttemptId::parse(&start.attempt).expect("a start names its attempt");
        let Some(warm) = self.warm(at, index).filter(|it| it.report.waiting && it.stop.is_none()) else {
            return;
        };
        let is_item = warm.is_reused();
        let stored = self.api.workflow.as_ref().map(|it| text(&it["status"]["nodes"][&attempt.node]["name"]));
        let node_name = stored.unwrap_or(&start.name).to_owned();
        let container = self.container(at, index);
        if container.runs_command() || container.step_of(&attempt).is_some() {
            return;
        }
        let words: Vec<_> = start.command.iter().map(String::as_str).collect();
        let variable = |name: &str| start.variables.get(name).cloned();
        let mut step = Step::new(&attempt, &node_name, start.spec, &words, variable, container.memory_limit);
        step.report.attempt = is_item.then_some(start.attempt);
        container.steps.push(step);
        container.warm.take_if(|_| !is_item);
        let (name, turn) = (container.name.clone(), container.steps.len() - 1);
        self.note("container", || format!("pod-{at}/{name} takes {attempt}, which is {node_name}"));
        if name == MAIN {
            self.check_taken(at);
        }
        self.report(at, index);
        self.begin(Place { at, index, turn });
        self.review_items(at);
    }

    /// An item's command starts only once each of its pod's executors has taken the item, or has exited.
    pub(super) fn awaits_others(&self, Place { at, index, turn }: Place) -> bool {
        let containers = &self.cluster.sandboxes[at].containers;
        let step = &containers[index].steps[turn];
        let lags = |it: &Container| it.runs_executor() && it.step_of(&step.attempt).is_none();
        step.is_item() && containers.iter().any(lags)
    }

    pub(super) fn review_items(&mut self, at: usize) {
        for index in 0..self.cluster.sandboxes[at].containers.len() {
            let place = self.latest(at, index);
            let is_due =
                |step: &mut Step| step.is_item() && step.spec.container != HELPER && step.is_unstarted();
            if self.command(place).is_some_and(is_due) {
                self.go_on(place, None);
            }
        }
    }

    /// An item is about to end. The executor says first if it is fit for no other.
    pub(super) fn review_fitness(&mut self, at: usize, index: usize) {
        if self.strikes(Fault::UnfitExecutor) {
            self.warm(at, index).into_iter().for_each(|warm| warm.report.waiting = false);
            self.report(at, index);
        }
    }

    pub(super) fn obey_as_warm(&mut self, at: usize, index: usize, directive: Directive) {
        let container = self.container(at, index);
        let has_ended = container.warm.as_ref().is_some_and(|warm| warm.report.record.is_some());
        match directive {
            Directive::Item { attempt, item } => {
                let is_its = |step: &Step| step.report.attempt.as_ref() == Some(&attempt);
                if let Some(turn) = container.steps.iter().position(is_its) {
                    self.direct_step(Place { at, index, turn }, *item);
                }
            }
            Directive::Terminate => {
                let place = self.latest(at, index);
                self.stop_waiting(at, index, Cause::Stopped);
                self.stop_command(place, Cause::Stopped);
            }
            Directive::Stored if has_ended && !container.has_unstored_item() => self.exit(at, index, 0),
            Directive::Stored
            | Directive::Received
            | Directive::Hold(_)
            | Directive::Release { .. }
            | Directive::Start(_)
            | Directive::Unknown => {}
        }
    }

    /// The executor takes no more starts, and ends once its item has.
    pub(super) fn stop_waiting(&mut self, at: usize, index: usize, cause: Cause) {
        let Some(warm) = self.warm(at, index).filter(|warm| warm.stop.is_none()) else { return };
        (warm.stop, warm.report.stopping, warm.report.waiting) = (Some(cause), true, !warm.is_reused());
        self.review_stop(at, index);
    }

    pub(super) fn end_item(&mut self, at: usize, index: usize) {
        self.review_sidecars(at);
        self.review_upload(at);
        self.review_stop(at, index);
        self.wait_for_controller(at, index);
    }

    fn review_stop(&mut self, at: usize, index: usize) {
        let (now, container) = (self.now(), self.container(at, index));
        let (is_busy, unused) = (container.runs_command(), container.steps.is_empty());
        let has_news = container.has_unstored_item();
        let Some(warm) = self.warm(at, index) else { return };
        let Some(cause) = warm.stop else { return };
        if !is_busy {
            let record =
                Record { unused, all_stored: warm.is_reused() && !has_news, ..bare_record(cause, now) };
            let message = record.to_message(warm.spec.message_limit);
            warm.report.record = Some(record);
            self.container(at, index).message = message;
            // After a signal it offers its items' records until it is killed.
            let offer =
                if has_news && cause == Cause::Signalled { OFFER_MILLIS..OFFER_MILLIS + 1 } else { 20..1000 };
            self.after(offer, move |world| world.exit(at, index, 0));
        }
        self.report(at, index);
    }
}
