//! What runs in a container: the executor as `docs/executor.md` describes it, and its command.

use podreeve_engine::pod::transfer::{Transfer, TransferSpec};
use podreeve_engine::pod::{HELPER, INIT, MAIN};
use podreeve_engine::reconciler::{Event, Executor};
use podreeve_model::manifest::memory_bytes;
use podreeve_model::status::AttemptId;
use podreeve_protocol::{Captured, Cause, Directive, Held, Port, Record, Report, Spec, Transport};
use serde_json::{Value, json};

use crate::artifacts;
use crate::checks::Success;
use crate::kubelet::index_of;
use crate::weather::Fault;
use crate::workflows::{OnStop, Script};
use crate::world::World;

const OFFER_MILLIS: u64 = 600_000;
const UPLOAD: Script =
    Script { millis: Some(900), failures: 0, output_bytes: 0, on_stop: OnStop::Ignores, mebibytes: 0 };

#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    Unstarted,
    Unpullable,
    Running,
    Exited(i32),
}

pub struct Container {
    pub name: String,
    pub image: String,
    pub life: Life,
    /// The termination message.
    pub message: String,
    /// `None` for the installer, and for an injected sidecar, which ignores every signal.
    step: Option<Step>,
}

struct Step {
    spec: Spec,
    script: Script,
    attempt: u64,
    report: Report,
    stop: Option<Cause>,
    has_stalled: bool,
    lacks_memory: bool,
    /// For a helper, the key of the checkpoint, and whether it is saved after a success too.
    checkpoint: Option<(String, bool)>,
    signals: Vec<i32>,
    /// Something has asked the command to end, whether or not the executor can tell.
    cut_short: bool,
    /// What its command has achieved, if its artifact can be stored too.
    success: Option<Success>,
}

impl Container {
    pub fn new(name: &str, written: &Value) -> Self {
        let variable = |name: &str| {
            let found = written["env"].as_array()?.iter().find(|variable| variable["name"] == name)?;
            found["value"].as_str().map(str::to_owned)
        };
        let argument = |index: usize| written["args"][index].as_str().unwrap_or_default();
        let script = || match name {
            HELPER => UPLOAD,
            _ => serde_json::from_str(argument(0)).expect("the first argument is the script"),
        };
        let limit = written["resources"]["limits"]["memory"].as_str().and_then(memory_bytes);
        let transfers = TransferSpec::from_variables(variable).map_or(Vec::new(), |job| job.transfers);
        let checkpoint =
            |it: &Transfer| Some((it.artifact.location().key().into(), it.checkpoint.as_ref()?.has_pre_stop));
        let step = Spec::from_variables(variable).expect("the spec can be read").map(|spec| Step {
            spec,
            script: script(),
            has_stalled: false,
            lacks_memory: limit.is_some_and(|limit| limit < script().mebibytes << 20),
            checkpoint: transfers.iter().find_map(checkpoint),
            attempt: argument(1).parse().unwrap_or(0),
            success: None,
            report: Report { container: name.into(), ..Report::default() },
            stop: None,
            signals: Vec::new(),
            cut_short: false,
        });
        let image = written["image"].as_str().and_then(|it| it.split('@').next()).unwrap_or_default().into();
        Self { name: name.into(), image, life: Life::Unstarted, message: String::new(), step }
    }

    pub fn has_started(&self) -> bool {
        matches!(self.life, Life::Running | Life::Exited(_))
    }
}

/// What the command of this attempt, and of no other, writes.
fn output_of(attempt: &AttemptId, bytes: usize) -> String {
    format!("{:.<bytes$}", format!("{}/{}", attempt.node, attempt.epoch))
}

impl World {
    /// The executor in a container, for as long as that runs.
    fn step(&mut self, at: usize, index: usize) -> Option<&mut Step> {
        let container = &mut self.cluster.sandboxes[at].containers[index];
        container.step.as_mut().filter(|_| container.life == Life::Running)
    }

    /// The same, for as long as its command runs.
    fn command(&mut self, at: usize, index: usize) -> Option<&mut Step> {
        self.step(at, index).filter(|step| step.report.record.is_none())
    }

    pub fn start_container(&mut self, at: usize, index: usize) {
        let (name, clock) = (self.cluster.sandboxes[at].containers[index].name.clone(), self.clock);
        self.note("container", || format!("pod-{at}/{name} starts"));
        if name == INIT {
            self.check_start(at, &name);
            return self.after(20..200, move |world| world.exit(at, index, 0));
        }
        let Some(step) = self.step(at, index) else { return self.check_start(at, &name) };
        if name == HELPER {
            return self.review_upload(at);
        }
        step.report.hold = step.spec.hold;
        if let Some(millis) = step.spec.deadline_millis {
            self.at(clock + millis, move |world| world.stop_command(at, index, Cause::Deadline));
        }
        self.go_on(at, index, None);
    }

    /// Starts the command or, given its exit code, writes the record, unless the container is held there.
    fn go_on(&mut self, at: usize, index: usize, exit_code: Option<i32>) {
        let now = self.now().as_millisecond();
        let Some(step) = self.command(at, index) else { return };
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
                self.at(self.clock + (held.until - now) as u64, move |world| world.review_hold(at, index));
                self.report(at, index);
            }
            (None, Some(code)) => self.write_record(at, index, Some(code)),
            (None, None) if step.stop.is_some() => self.write_record(at, index, None),
            (None, None) => self.start_command(at, index),
        }
    }

    /// The container that stores artifacts starts its command when `main` has ended, or will never start.
    fn review_upload(&mut self, at: usize) {
        let containers = &self.cluster.sandboxes[at].containers;
        let Some(index) = containers.iter().position(|it| it.name == HELPER) else { return };
        let main = containers.iter().find(|it| it.name == MAIN).map(|it| it.life);
        let Some(step) = self.command(at, index).filter(|step| step.report.started_at.is_none()) else {
            return;
        };
        if matches!(main, Some(Life::Exited(_))) || (main != Some(Life::Running) && step.stop.is_some()) {
            self.start_command(at, index);
        } else {
            self.after(5..60, move |world| world.report(at, index));
        }
    }

    /// Stores what `main` has left, if it has, and returns the receipts.
    fn upload(&mut self, at: usize) -> String {
        let sandbox = &mut self.cluster.sandboxes[at];
        let checkpoint = sandbox.containers.iter().find_map(|it| it.step.as_ref()?.checkpoint.clone());
        let main = sandbox.containers.iter_mut().find(|it| it.name == MAIN).and_then(|it| it.step.as_mut());
        let has_run =
            |main: &&mut Step| main.report.record.as_ref().is_some_and(|it| it.started_at.is_some());
        let Some(main) = main.filter(has_run) else { return String::new() };
        main.success.take().into_iter().for_each(|success| self.history.succeeded(&sandbox.attempt, success));
        let mut receipts = String::new();
        if !main.spec.stages.is_empty() {
            self.store.keys.insert(sandbox.node_name.clone());
            receipts += &format!("{}\n", json!({"stored": {"name": artifacts::NAME}}));
        }
        if let Some((key, is_kept)) = checkpoint {
            let is_saved = is_kept || !main.report.record.as_ref().is_some_and(Record::has_succeeded);
            // Nothing can tell when a lost node has stopped writing.
            if is_saved && !sandbox.lost {
                self.store.checkpoints.insert(key)
            } else {
                self.store.checkpoints.remove(&key)
            };
            receipts += &json!({"checkpoint": if is_saved { "saved" } else { "deleted" }}).to_string();
            self.count(if is_saved { "checkpoints saved" } else { "checkpoints deleted" });
        }
        receipts
    }

    fn review_hold(&mut self, at: usize, index: usize) {
        if let Some(held) = self.command(at, index).and_then(|step| step.report.held) {
            self.go_on(at, index, held.exit_code);
        }
    }

    fn start_command(&mut self, at: usize, index: usize) {
        let (name, clock) = (self.cluster.sandboxes[at].containers[index].name.clone(), self.clock);
        self.check_start(at, &name);
        let Some(step) = self.step(at, index) else { return };
        (step.report.started_at, step.report.ready) = (Some(clock as i64), step.spec.readiness.is_none());
        let (script, probed) = (step.script, step.spec.ports);
        let code = if step.lacks_memory { 137 } else { i32::from(step.attempt < script.failures) };
        step.report.progress = (script.millis == Some(4000)).then(|| "1/4".into());
        if let Some(millis) = step.spec.stall_millis.filter(|_| script.millis.is_none()) {
            self.at(clock + millis, move |world| {
                let Some(step) = world.command(at, index).filter(|step| step.stop.is_none()) else { return };
                step.has_stalled = true;
                world.count("stalls");
                world.stop_command(at, index, Cause::Deadline);
            });
        }
        if let Some(millis) = script.millis {
            self.at(clock + millis, move |world| world.end_command(at, index, code));
        }
        if probed {
            self.after(0..2000, move |world| {
                let Some(step) = world.command(at, index) else { return };
                step.report.ready = true;
                step.report.ports = vec![Port { number: 80, transport: Transport::Tcp }];
                world.report(at, index);
            });
        }
        self.after(5..60, move |world| world.report(at, index));
    }

    /// The kubelet asks a container to end.
    pub fn signal(&mut self, at: usize, index: usize) {
        let is_main = self.cluster.sandboxes[at].containers[index].name == MAIN;
        let runs = self.command(at, index).is_some_and(|step| !step.cut_short && step.report.held.is_none());
        let sandbox = &mut self.cluster.sandboxes[at];
        sandbox.was_disrupted |= sandbox.is_upset && is_main && runs;
        let Some(step) = self.command(at, index) else { return };
        step.cut_short = true;
        match step.script.on_stop {
            _ if step.report.held.is_some() => {
                step.signals = vec![15];
                self.stop_command(at, index, Cause::Signalled);
            }
            OnStop::PreStop => self.after(1..500, move |world| world.end_command(at, index, 0)),
            OnStop::OwnSignal => {
                step.signals = vec![3];
                self.after(1..500, move |world| world.end_command(at, index, 0));
            }
            OnStop::Dies | OnStop::ExitsZero | OnStop::Ignores => {
                step.signals = vec![15];
                self.stop_command(at, index, Cause::Signalled);
            }
        }
    }

    fn stop_command(&mut self, at: usize, index: usize, cause: Cause) {
        let Some(step) = self.command(at, index).filter(|step| step.stop.is_none()) else { return };
        (step.stop, step.cut_short, step.report.stopping) = (Some(cause), true, true);
        if step.report.held.is_some() {
            return self.review_hold(at, index);
        } else if step.spec.container == HELPER {
            self.review_upload(at);
            return self.report(at, index);
        }
        let (delay, code) = match step.script.on_stop {
            OnStop::Dies | OnStop::OwnSignal | OnStop::PreStop => (1..20, 143),
            OnStop::ExitsZero => (1..1500, 0),
            OnStop::Ignores => (step.spec.grace_millis..step.spec.grace_millis + 5, 137),
        };
        self.after(delay, move |world| world.end_command(at, index, code));
        self.report(at, index);
    }

    fn end_command(&mut self, at: usize, index: usize, code: i32) {
        if self.command(at, index).is_some_and(|step| step.report.held.is_none()) {
            self.go_on(at, index, Some(code));
        }
    }

    /// With no `exit_code`, the command never started.
    fn write_record(&mut self, at: usize, index: usize, exit_code: Option<i32>) {
        let code = exit_code.unwrap_or(143);
        let (attempt, clock) = (self.cluster.sandboxes[at].attempt.clone(), self.clock);
        let receipt = (self.cluster.sandboxes[at].containers[index].name == HELPER).then(|| self.upload(at));
        let Some(step) = self.command(at, index) else { return };
        let output = receipt.unwrap_or_else(|| output_of(&attempt, step.script.output_bytes));
        let value = || Captured::Value(output.clone());
        let record = Record {
            cause: step.stop.unwrap_or(if step.lacks_memory && code == 137 {
                Cause::OutOfMemory
            } else {
                Cause::Exited
            }),
            stalled: step.has_stalled,
            unused: false,
            exit_code,
            message: None,
            signals: step.signals.clone(),
            started_at: step.report.started_at,
            stopped_at: None,
            finished_at: clock as i64,
            peak_memory_bytes: 0,
            cpu_millis: 0,
            result: step.spec.result.then(value),
            outputs: step.spec.outputs.iter().map(|output| (output.name.clone(), value())).collect(),
        };
        let message = record.to_message(step.spec.message_limit);
        let (name, cause) = (step.spec.container.clone(), record.cause);
        let is_whole = Record::from_message(&message).as_ref() == Some(&record);
        let succeeded = name == MAIN && code == 0 && !step.cut_short;
        let is_provable = is_whole && step.script.on_stop != OnStop::PreStop;
        let output = (!step.spec.outputs.is_empty()).then_some(output);
        let has_artifact = !step.spec.stages.is_empty();
        step.report.record = Some(record);
        step.success = succeeded.then_some(Success { sandbox: at, output, has_artifact, is_provable });
        if let Some(success) = step.success.take_if(|_| !has_artifact) {
            self.history.succeeded(&attempt, success);
        }
        self.note("container", || format!("pod-{at}/{name}: the command ends, {cause:?} with {code}"));
        self.cluster.sandboxes[at].containers[index].message = message;
        self.report(at, index);
        let offer = if is_whole { 20..1000 } else { OFFER_MILLIS..OFFER_MILLIS + 1 };
        self.after(offer, move |world| world.exit(at, index, code));
    }

    pub fn exit(&mut self, at: usize, index: usize, code: i32) {
        let containers = &mut self.cluster.sandboxes[at].containers;
        if containers[index].life != Life::Running {
            return;
        }
        containers[index].life = Life::Exited(code);
        let (name, count) = (containers[index].name.clone(), containers.len());
        self.note("container", || format!("pod-{at}/{name} exits"));
        self.hang_up(at, index);
        for other in 0..count {
            let containers = &self.cluster.sandboxes[at].containers;
            let has_ended = |name: &String| {
                containers.iter().any(|it| it.name == *name && matches!(it.life, Life::Exited(_)))
            };
            let followed = containers[other].step.as_ref().map_or(&[][..], |step| &step.spec.follow);
            if followed.contains(&name) && followed.iter().all(has_ended) {
                self.stop_command(at, other, Cause::Followed);
            }
        }
        self.review_upload(at);
        self.sandbox_changed(at);
    }

    /// Sends an executor's whole state, over a new connection if need be.
    fn report(&mut self, at: usize, index: usize) {
        let pod_uid = self.cluster.sandboxes[at].uid.clone();
        let leader = self.controller.leader.as_ref().filter(|leader| leader.reconciler.is_some());
        let is_routed = leader.is_some_and(|leader| leader.shown_pods.contains(&pod_uid));
        if self.weather.channel_blocked || self.is_cut_off(at) || !is_routed {
            return;
        }
        let Some(report) = self.step(at, index).map(|step| step.report.clone()) else { return };
        let executor = Executor { pod_uid: pod_uid.clone(), container: report.container.clone() };
        if self.breaks_connection(&executor) {
            return;
        }
        self.note("channel", || {
            let cause = report.record.as_ref().map(|record| record.cause);
            format!("{pod_uid}/{} reports: stopping {}, record {cause:?}", report.container, report.stopping)
        });
        self.leader().connected.insert(executor.clone());
        let event = Event::Report { pod_uid, report: report.into() };
        if self.strikes(Fault::RepeatedReport) {
            let event = event.clone();
            let repeat = self.in_this_term(move |world| {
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
        let sandbox = &self.cluster.sandboxes[at];
        let executor =
            Executor { pod_uid: sandbox.uid.clone(), container: sandbox.containers[index].name.clone() };
        if self.controller.leader.as_mut().is_some_and(|leader| leader.connected.remove(&executor)) {
            self.tell(Event::Disconnected(executor));
        }
    }

    fn breaks_connection(&mut self, executor: &Executor) -> bool {
        let breaks = self.strikes(Fault::BrokenConnection);
        if breaks {
            let (at, index) = self.place_of(executor);
            self.hang_up(at, index);
            self.after(50..15_000, move |world| world.report(at, index));
        }
        breaks
    }

    fn place_of(&self, executor: &Executor) -> (usize, usize) {
        let at = index_of(&executor.pod_uid);
        let mut containers = self.cluster.sandboxes[at].containers.iter();
        (at, containers.position(|it| it.name == executor.container).expect("it has reported"))
    }

    /// Executors keep trying to connect. The tries that would fail are not simulated.
    pub fn reconnect_executors(&mut self) {
        for at in 0..self.cluster.sandboxes.len() {
            for index in 0..self.cluster.sandboxes[at].containers.len() {
                if self.step(at, index).is_some() {
                    self.after(10..1000, move |world| world.report(at, index));
                }
            }
        }
    }

    pub fn direct(&mut self, executor: Executor, directive: Directive) {
        let (at, index) = self.place_of(&executor);
        self.note("reconciler", || format!("tells pod-{at}/{}: {directive:?}", executor.container));
        if !self.leader().connected.contains(&executor)
            || self.is_cut_off(at)
            || self.breaks_connection(&executor)
        {
            return;
        }
        self.after(1..10, move |world| {
            let code = world
                .step(at, index)
                .and_then(|step| Some(step.report.record.as_ref()?.exit_code.unwrap_or(143)));
            match (directive, code) {
                (Directive::Terminate, _) => world.stop_command(at, index, Cause::Stopped),
                (Directive::Stored, Some(code)) => world.exit(at, index, code),
                (Directive::Hold(hold), _) => {
                    world.command(at, index).into_iter().for_each(|step| step.report.hold = hold);
                    world.review_hold(at, index);
                    world.report(at, index);
                }
                (Directive::Release { .. }, _) => panic!("nobody has released a step"),
                (Directive::Start(_) | Directive::Item { .. }, _) => panic!("no pod is warm"),
                (Directive::Stored | Directive::Received | Directive::Unknown, _) => {}
            }
        });
    }
}
