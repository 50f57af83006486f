//! One attempt's command in one container: its holds, its run, its stop and its record.

use jiff::Timestamp;
use podreeve_engine::pod::{HELPER, MAIN};
use podreeve_model::status::AttemptId;
use podreeve_protocol::{Captured, Cause, Held, Port, Record, Report, Spec, Transport};

use super::upload::{self, Checkpoint};
use super::{OFFER_MILLIS, Place};
use crate::checks::Success;
use crate::workflows::{OnStop, Script};
use crate::world::World;

pub struct Step {
    pub attempt: AttemptId,
    pub node_name: String,
    /// The third argument of its command, which is its loop's item or an earlier step's output.
    pub input: String,
    pub report: Report,
    pub(super) spec: Spec,
    script: Script,
    /// The status with which its command exits, if nothing stops it.
    exit_code: i32,
    pub(super) stop: Option<Cause>,
    has_stalled: bool,
    lacks_memory: bool,
    pub(super) checkpoint: Option<Checkpoint>,
    signals: Vec<i32>,
    /// Something has asked the command to end, whether or not the executor can tell.
    cut_short: bool,
    /// What its command has achieved, if its artifact can be stored too.
    pub(super) success: Option<Success>,
    /// For an item, that the executor has been told so, and no longer reports it.
    pub(super) is_stored: bool,
}

impl Step {
    /// `words` end with the command's arguments.
    pub(super) fn new(
        attempt: &AttemptId,
        node_name: &str,
        spec: Spec,
        words: &[&str],
        variable: impl Fn(&str) -> Option<String>,
        memory_limit: Option<u64>,
    ) -> Self {
        let mut arguments = words.iter().skip_while(|word| !word.starts_with('{'));
        let [script, retries, input] = [(); 3].map(|()| arguments.next().copied().unwrap_or_default());
        let script = match spec.container.as_str() {
            HELPER => upload::SCRIPT,
            _ => serde_json::from_str(script).expect("the first argument is the script"),
        };
        let lacks_memory = memory_limit.is_some_and(|limit| limit < script.mebibytes << 20);
        Self {
            attempt: attempt.clone(),
            node_name: node_name.into(),
            input: input.into(),
            report: Report { container: spec.container.clone(), hold: spec.hold, ..Report::default() },
            spec,
            script,
            exit_code: if lacks_memory { 137 } else { script.exit_code(retries.parse().unwrap_or(0), input) },
            stop: None,
            has_stalled: false,
            lacks_memory,
            checkpoint: Checkpoint::of(variable),
            signals: Vec::new(),
            cut_short: false,
            success: None,
            is_stored: false,
        }
    }

    pub fn is_item(&self) -> bool {
        self.report.attempt.is_some()
    }

    /// Whether it is neither held nor has started its command.
    pub(super) fn is_unstarted(&self) -> bool {
        self.report.started_at.is_none() && self.report.held.is_none()
    }

    /// What the command of this attempt, and of no other, writes.
    fn output(&self) -> String {
        let bytes = self.script.output_bytes;
        format!("{:.<bytes$}", format!("{}/{}", self.attempt.node, self.attempt.epoch))
    }
}

/// A record that says no more than why and when something ended.
pub(super) fn bare_record(cause: Cause, now: Timestamp) -> Record {
    Record {
        cause,
        stalled: false,
        unused: false,
        all_stored: false,
        exit_code: None,
        message: None,
        signals: Vec::new(),
        started_at: None,
        stopped_at: None,
        finished_at: now.as_millisecond(),
        peak_memory_bytes: 0,
        cpu_millis: 0,
        result: None,
        outputs: Default::default(),
    }
}

impl World {
    /// Starts the command or, given its exit code, writes the record, unless the container is held there.
    pub(super) fn go_on(&mut self, place: Place, exit_code: Option<i32>) {
        let now = self.now().as_millisecond();
        let Some(step) = self.command(place) else { return };
        let hold = step.report.hold;
        let until = match exit_code {
            None => hold.before,
            Some(0) => hold.after,
            Some(_) => hold.after.max(hold.on_failure),
        };
        step.report.held =
            until.filter(|until| *until > now && step.stop.is_none()).map(|until| Held { until, exit_code });
        match (step.report.held, exit_code) {
            (Some(held), _) => {
                self.count("holds");
                self.at(self.clock + (held.until - now) as u64, move |world| world.review_hold(place));
                self.report(place.at, place.index);
            }
            (None, Some(code)) => self.write_record(place, Some(code)),
            (None, None) if step.stop.is_some() => self.write_record(place, None),
            (None, None) if self.awaits_others(place) => {}
            (None, None) => self.start_command(place),
        }
    }

    pub(super) fn review_hold(&mut self, place: Place) {
        if let Some(held) = self.command(place).and_then(|step| step.report.held) {
            self.go_on(place, held.exit_code);
        }
    }

    pub(super) fn start_command(&mut self, place: Place) {
        let (Place { at, index, .. }, clock, now) = (place, self.clock, self.now().as_millisecond());
        self.check_start(at, index);
        let Some(step) = self.step(place) else { return };
        (step.report.started_at, step.report.ready) = (Some(now), step.spec.readiness.is_none());
        let (script, probed, code) = (step.script, step.spec.ports, step.exit_code);
        step.report.progress = (script.millis == Some(4000)).then(|| "1/4".into());
        if let Some(millis) = step.spec.stall_millis.filter(|_| script.millis.is_none()) {
            self.at(clock + millis, move |world| {
                let Some(step) = world.command(place).filter(|step| step.stop.is_none()) else { return };
                step.has_stalled = true;
                world.count("stalls");
                world.stop_command(place, Cause::Deadline);
            });
        }
        if let Some(millis) = script.millis {
            self.at(clock + millis, move |world| world.end_command(place, code));
        }
        if probed {
            self.after(0..2000, move |world| {
                let Some(step) = world.command(place) else { return };
                step.report.ready = true;
                step.report.ports = vec![Port { number: 80, transport: Transport::Tcp }];
                world.report(at, index);
            });
        }
        self.after(5..60, move |world| world.report(at, index));
    }

    pub(super) fn signal_command(&mut self, place: Place) {
        let is_upset = self.cluster.sandboxes[place.at].is_upset;
        let Some(step) = self.command(place) else { return };
        let is_idle = step.report.held.is_some() || (step.is_unstarted() && step.spec.container != HELPER);
        let runs = !std::mem::replace(&mut step.cut_short, true) && !is_idle;
        let disrupted = (is_upset && runs && step.spec.container == MAIN).then(|| step.attempt.clone());
        match step.script.on_stop {
            _ if is_idle => {
                step.signals = vec![15];
                self.stop_command(place, Cause::Signalled);
            }
            OnStop::PreStop => self.after(1..500, move |world| world.end_command(place, 0)),
            OnStop::OwnSignal => {
                step.signals = vec![3];
                self.after(1..500, move |world| world.end_command(place, 0));
            }
            OnStop::Dies | OnStop::ExitsZero | OnStop::Ignores => {
                step.signals = vec![15];
                self.stop_command(place, Cause::Signalled);
            }
        }
        self.history.disrupted.extend(disrupted);
    }

    pub(super) fn stop_command(&mut self, place: Place, cause: Cause) {
        let Some(step) = self.command(place).filter(|step| step.stop.is_none()) else { return };
        (step.stop, step.cut_short, step.report.stopping) = (Some(cause), true, true);
        if step.report.held.is_some() {
            return self.review_hold(place);
        } else if step.spec.container == HELPER {
            self.review_upload(place.at);
            return self.report(place.at, place.index);
        } else if step.is_unstarted() {
            return self.write_record(place, None);
        }
        let (delay, code) = match step.script.on_stop {
            OnStop::Dies | OnStop::OwnSignal | OnStop::PreStop => (1..20, 143),
            OnStop::ExitsZero => (1..1500, 0),
            OnStop::Ignores => (step.spec.grace_millis..step.spec.grace_millis + 5, 137),
        };
        self.after(delay, move |world| world.end_command(place, code));
        self.report(place.at, place.index);
    }

    fn end_command(&mut self, place: Place, code: i32) {
        if self.command(place).is_some_and(|step| step.report.held.is_none()) {
            self.go_on(place, Some(code));
        }
    }

    /// With no `exit_code`, the command never started.
    fn write_record(&mut self, place: Place, exit_code: Option<i32>) {
        let (Place { at, index, .. }, code, now) = (place, exit_code.unwrap_or(143), self.now());
        if self.command(place).is_some_and(|step| step.is_item()) {
            self.review_fitness(at, index);
        }
        let receipt = (self.container(at, index).name == HELPER).then(|| self.upload(place));
        let Some(step) = self.command(place) else { return };
        let output = receipt.unwrap_or_else(|| step.output());
        let value = || Captured::Value(output.clone());
        let own_cause = if step.lacks_memory && code == 137 { Cause::OutOfMemory } else { Cause::Exited };
        let record = Record {
            stalled: step.has_stalled,
            exit_code,
            signals: step.signals.clone(),
            started_at: step.report.started_at,
            result: step.spec.result.then(value),
            outputs: step.spec.outputs.iter().map(|output| (output.name.clone(), value())).collect(),
            ..bare_record(step.stop.unwrap_or(own_cause), now)
        };
        let message = record.to_message(step.spec.message_limit);
        let (name, cause, attempt) = (step.spec.container.clone(), record.cause, step.attempt.clone());
        let (is_item, is_whole) = (step.is_item(), Record::from_message(&message).as_ref() == Some(&record));
        let succeeded = name == MAIN && code == 0 && !step.cut_short;
        let is_in_pod = !is_item && is_whole && step.script.on_stop != OnStop::PreStop;
        let output = (!step.spec.outputs.is_empty()).then_some(output);
        let has_artifact = !step.spec.stages.is_empty();
        step.report.record = Some(record);
        step.success = succeeded.then_some(Success { sandbox: at, output, has_artifact, is_in_pod, is_item });
        if let Some(success) = step.success.take_if(|_| !has_artifact) {
            self.history.succeeded(&attempt, success);
        }
        self.note("container", || format!("pod-{at}/{name}: the command ends, {cause:?} with {code}"));
        self.report(at, index);
        if is_item {
            return self.end_item(at, index);
        }
        self.container(at, index).message = message;
        let offer = if is_whole { 20..1000 } else { OFFER_MILLIS..OFFER_MILLIS + 1 };
        self.after(offer, move |world| world.exit(at, index, code));
    }
}
