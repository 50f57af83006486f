//! What runs in a container: the executor as `docs/executor.md` describes it, from its start to its exit.

mod command;
mod upload;
mod warm;

use podreeve_engine::pod::{HELPER, INIT};
use podreeve_model::manifest::memory_bytes;
use podreeve_model::status::AttemptId;
use podreeve_protocol::{Cause, Directive, Report, Spec};
use serde_json::Value;

pub use self::command::Step;
use self::warm::WarmExecutor;
use crate::channel::Connection;
use crate::checks::text;
use crate::world::World;

/// How long an executor waits to hear that outputs are stored, if its termination message does not have them.
const OFFER_MILLIS: u64 = 600_000;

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
    pub started_at: u64,
    /// The termination message.
    pub message: String,
    /// One for each attempt that it has had. The installer has none, and nor has an injected sidecar, which
    /// ignores every signal.
    pub steps: Vec<Step>,
    /// Set in a reused pod, and in one that was made ahead until it takes its start.
    pub warm: Option<WarmExecutor>,
    pub connection: Connection,
    memory_limit: Option<u64>,
}

/// The indices of a sandbox, of a container in it, and of a step in that.
#[derive(Clone, Copy)]
struct Place {
    at: usize,
    index: usize,
    turn: usize,
}

impl Container {
    pub fn new(name: &str, written: &Value, attempt: &AttemptId, node_name: &str) -> Self {
        let variable = |name: &str| {
            let found = written["env"].as_array()?.iter().find(|variable| variable["name"] == name)?;
            found["value"].as_str().map(str::to_owned)
        };
        let mut container = Self {
            name: name.into(),
            image: text(&written["image"]).split('@').next().unwrap_or_default().into(),
            life: Life::Unstarted,
            started_at: 0,
            message: String::new(),
            steps: Vec::new(),
            warm: None,
            connection: Connection::default(),
            memory_limit: written["resources"]["limits"]["memory"].as_str().and_then(memory_bytes),
        };
        match Spec::from_variables(variable).expect("the spec can be read") {
            Some(spec) if spec.warm.is_some() => container.warm = Some(WarmExecutor::new(spec)),
            Some(spec) => {
                let words: Vec<_> = written["args"].as_array().into_iter().flatten().map(text).collect();
                let step = Step::new(attempt, node_name, spec, &words, variable, container.memory_limit);
                container.steps.push(step);
            }
            None => {}
        }
        container
    }

    pub fn has_started(&self) -> bool {
        matches!(self.life, Life::Running | Life::Exited(_))
    }

    pub fn runs_executor(&self) -> bool {
        self.life == Life::Running && (self.warm.is_some() || !self.steps.is_empty())
    }

    pub fn runs_command(&self) -> bool {
        self.life == Life::Running && self.steps.last().is_some_and(|step| step.report.record.is_none())
    }

    /// All that its executor has to say, in the order in which it says it.
    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        let steps = self.steps.iter().filter(|step| !step.is_stored).map(|step| &step.report);
        steps.chain(self.warm.as_ref().map(|warm| &warm.report))
    }

    pub fn step_of(&self, attempt: &AttemptId) -> Option<&Step> {
        self.steps.iter().find(|step| step.attempt == *attempt)
    }

    /// Whether the other containers can see that its part in an attempt is over.
    fn has_ended(&self, attempt: &AttemptId) -> bool {
        let is_over = |step: &Step| step.is_item() && step.report.record.is_some();
        matches!(self.life, Life::Exited(_)) || self.step_of(attempt).is_some_and(is_over)
    }
}

impl World {
    pub fn container(&mut self, at: usize, index: usize) -> &mut Container {
        &mut self.cluster.sandboxes[at].containers[index]
    }

    /// Where a container's latest step is, or else where its first would be.
    fn latest(&mut self, at: usize, index: usize) -> Place {
        Place { at, index, turn: self.container(at, index).steps.len().saturating_sub(1) }
    }

    /// A step, for as long as its container runs.
    fn step(&mut self, Place { at, index, turn }: Place) -> Option<&mut Step> {
        let container = self.container(at, index);
        container.steps.get_mut(turn).filter(|_| container.life == Life::Running)
    }

    /// The same, until it has its record.
    fn command(&mut self, place: Place) -> Option<&mut Step> {
        self.step(place).filter(|step| step.report.record.is_none())
    }

    pub fn start_container(&mut self, at: usize, index: usize) {
        self.container(at, index).started_at = self.clock;
        let name = self.container(at, index).name.clone();
        self.note("container", || format!("pod-{at}/{name} starts"));
        if self.container(at, index).steps.is_empty() {
            self.check_in_time(at, self.cluster.sandboxes[at].attempt.epoch);
        }
        if name == INIT {
            self.after(20..200, move |world| world.exit(at, index, 0));
        } else if self.container(at, index).warm.is_some() {
            self.start_waiting(at, index);
        } else {
            self.begin(Place { at, index, turn: 0 });
        }
    }

    fn begin(&mut self, place: Place) {
        let clock = self.clock;
        let Some(step) = self.step(place) else { return };
        if step.spec.container == HELPER {
            return self.review_upload(place.at);
        }
        if let Some(millis) = step.spec.deadline_millis {
            self.at(clock + millis, move |world| world.stop_command(place, Cause::Deadline));
        }
        self.go_on(place, None);
        self.review_sidecars(place.at);
    }

    /// The kubelet asks a container to end.
    pub fn signal(&mut self, at: usize, index: usize) {
        let place = self.latest(at, index);
        self.stop_waiting(at, index, Cause::Signalled);
        self.signal_command(place);
    }

    pub fn obey(&mut self, at: usize, index: usize, directive: Directive) {
        let is_warm = self.container(at, index).warm.is_some();
        match directive {
            Directive::Start(start) => self.take_start(at, index, *start),
            directive if is_warm => self.obey_as_warm(at, index, directive),
            directive => self.direct_step(Place { at, index, turn: 0 }, directive),
        }
    }

    fn direct_step(&mut self, place: Place, directive: Directive) {
        let Some(step) = self.step(place) else { return };
        let code = step.report.record.as_ref().map(|record| record.exit_code.unwrap_or(143));
        match (directive, code) {
            (Directive::Terminate, _) => self.stop_command(place, Cause::Stopped),
            (Directive::Stored, Some(_)) if step.is_item() => step.is_stored = true,
            (Directive::Stored, Some(code)) => self.exit(place.at, place.index, code),
            (Directive::Hold(hold), _) => {
                self.command(place).into_iter().for_each(|step| step.report.hold = hold);
                self.review_hold(place);
                self.report(place.at, place.index);
            }
            (Directive::Release { .. }, _) => panic!("nobody has released a step"),
            (Directive::Start(_) | Directive::Item { .. }, _) => panic!("only a reused pod has items"),
            (Directive::Stored | Directive::Received | Directive::Unknown, _) => {}
        }
    }

    pub fn exit(&mut self, at: usize, index: usize, code: i32) {
        let container = self.container(at, index);
        if container.life != Life::Running {
            return;
        }
        container.life = Life::Exited(code);
        let name = container.name.clone();
        self.note("container", || format!("pod-{at}/{name} exits"));
        self.hang_up(at, index);
        self.review_sidecars(at);
        self.review_upload(at);
        self.review_items(at);
        self.sandbox_changed(at);
    }

    /// Stops each command whose leading containers have all ended.
    fn review_sidecars(&mut self, at: usize) {
        for index in 0..self.cluster.sandboxes[at].containers.len() {
            let (place, sandbox) = (self.latest(at, index), &self.cluster.sandboxes[at]);
            let Some(Step { spec, attempt, .. }) = sandbox.containers[index].steps.last() else { continue };
            let mut followed = sandbox.containers.iter().filter(|it| spec.follow.contains(&it.name));
            if !spec.follow.is_empty() && followed.all(|it| it.has_ended(attempt)) {
                self.stop_command(place, Cause::Followed);
            }
        }
    }
}
