//! The run's loop: tell the engine what holds, do what it plans, and wait for something to change.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use podreeve_engine::edit;
use podreeve_engine::workflow::{self, Plan};
use podreeve_model::config::Config;
use podreeve_model::manifest::Shutdown;
use podreeve_model::status::Workflow;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::approval::{self, Approver, Reply, Suspended};
use super::history::Restarts;
use super::interrupts::Interrupts;
use super::kubelet::Machine;
use super::namespace::Namespace;
use super::pods::Pods;

/// A pass of the engine costs more as the workflow grows. After a pass that took longer than this, the next
/// is delayed by a multiple of that time. Changes are batched meanwhile, and queued pods go on starting.
const CHEAP_PASS: Duration = Duration::from_millis(1);
const DELAY_FACTOR: u32 = 4;
/// The delay is longer while pods are queued, because the machine has enough work without the next pass.
const DELAY_FACTOR_WITH_QUEUE: u32 = 40;
/// Bounds that longer delay, so that a stop is still prompt.
const MAX_DELAY_WITH_QUEUE: Duration = Duration::from_millis(500);
/// The history's copy of the workflow is written this long after a change, or a multiple of the time
/// that the last write took.
const RECORD_DELAY: Duration = Duration::from_millis(200);
const RECORD_FACTOR: u32 = 20;

pub struct Driver<'a> {
    workflow: &'a mut Workflow,
    config: &'a Config,
    machine: &'a Machine,
    pods: Pods,
    approver: Approver,
    question: Option<(Suspended, BoxFuture<'static, Reply>)>,
    interrupts: u32,
    namespace: Namespace<'a>,
}

impl<'a> Driver<'a> {
    /// Runs `workflow` to its end.
    pub async fn run(
        workflow: &'a mut Workflow,
        config: &'a Config,
        machine: &'a Arc<Machine>,
        interrupts: &Interrupts,
    ) {
        let (sender, mut events) = mpsc::unbounded_channel();
        let (pods, approver) = (Pods::new(machine.clone(), sender), Approver::new(machine.console.clone()));
        let mut driver = Self {
            workflow,
            config,
            machine,
            pods,
            approver,
            question: None,
            interrupts: 0,
            namespace: Namespace::new(config, &machine.objects),
        };

        let restarts = Restarts::listen(machine.recorder.folder());
        let mut due = Some(Instant::now());
        let mut earliest_pass = Instant::now();
        let (mut record_at, mut record_delay) = (None, RECORD_DELAY);
        loop {
            let began = Instant::now();
            if due.is_some_and(|due| due <= began) {
                due = driver.pass(interrupts);
                if driver.workflow.status.is_finished() {
                    driver.machine.recorder.workflow(driver.workflow);
                    return;
                }
                record_at.get_or_insert(began + record_delay);
                let took = began.elapsed();
                let delay_with_queue = (took * DELAY_FACTOR_WITH_QUEUE).min(MAX_DELAY_WITH_QUEUE);
                let delay = (took * DELAY_FACTOR).max(if driver.pods.has_queue() {
                    delay_with_queue
                } else {
                    Duration::ZERO
                });
                earliest_pass = if took > CHEAP_PASS { Instant::now() + delay } else { began };
            }
            driver.pods.start_queued();
            let now = Instant::now();
            if record_at.take_if(|time| *time <= now).is_some() {
                driver.machine.recorder.workflow(driver.workflow);
                record_delay = RECORD_DELAY.max(now.elapsed() * RECORD_FACTOR);
            }
            let mut batch = Vec::new();
            let wake = [due, record_at, driver.pods.next_chance()].into_iter().flatten().min();
            tokio::select! {
                _ = events.recv_many(&mut batch, usize::MAX) => batch.into_iter().for_each(|event| driver.pods.apply(event)),
                () = interrupts.next() => {
                    driver.interrupt();
                    earliest_pass = Instant::now();
                }
                (subject, reply) = answered(&mut driver.question) => approval::apply(driver.workflow, &subject, reply),
                attempt = restarts.next() => drop(edit::restart(driver.workflow, &attempt)),
                () = driver.pods.pulls.next() => {}
                () = until(wake) => continue,
            }
            due = Some(due.map_or(earliest_pass, |due| due.min(earliest_pass)));
        }
    }

    /// Advances the workflow and acts on the plan. Returns when to do so again if nothing happens.
    fn pass(&mut self, interrupts: &Interrupts) -> Option<Instant> {
        let is_interrupted = || interrupts.is_pending();
        let claims: Vec<_> = workflow::pvc_names(&self.workflow.status).map(str::to_owned).collect();
        let plan = self.namespace.advance(
            self.workflow,
            self.pods.observations(),
            Timestamp::now(),
            &is_interrupted,
        );
        // The engine deletes the workflow's claims all at once, if `volumeClaimGC` says so.
        if self.workflow.status.persistent_volume_claims.is_empty() {
            claims.iter().for_each(|name| self.machine.claims.delete(name));
        }
        self.ask(&plan);
        let wake = plan
            .wake
            .map(|wake| Duration::try_from(wake.duration_since(Timestamp::now())).unwrap_or_default());
        let has_launches = !plan.launch.is_empty();
        let mut changed = self.pods.apply_plan(plan, self.workflow, self.config);
        if has_launches && let Err(reason) = workflow::check_waiting(self.pods.queued_sizes()) {
            workflow::abort(self.workflow, reason);
            changed = true;
        }
        if changed { Some(Instant::now()) } else { Instant::now().checked_add(wake?) }
    }

    /// Keeps one question open, for as long as anything waits to be resumed.
    fn ask(&mut self, plan: &Plan) {
        let workflow = &*self.workflow;
        let held = workflow
            .spec
            .as_ref()
            .is_ok_and(|spec| spec.suspend == Some(true) && spec.shutdown == Shutdown::None);
        let whole = (held && workflow.state.aborted.is_none()).then_some(Suspended::Workflow);
        let waiting: Vec<_> =
            whole.into_iter().chain(plan.resumable.iter().cloned().map(Suspended::Node)).collect();
        self.question.take_if(|(subject, _)| !waiting.contains(subject));
        if let (None, Some(subject)) = (&self.question, waiting.into_iter().next()) {
            let reply = self.approver.ask(&subject, workflow).boxed();
            self.question = Some((subject, reply));
        }
    }

    fn interrupt(&mut self) {
        self.interrupts += 1;
        let console = &self.machine.console;
        match self.interrupts {
            1 => {
                console.note("stopping; exit handlers will run. Press Ctrl-C again to terminate");
                self.workflow.edit_spec("shutdown", "Stop".into());
            }
            2 => {
                console.note("terminating. Press Ctrl-C again to kill the steps at once");
                self.workflow.edit_spec("shutdown", "Terminate".into());
            }
            _ => self.pods.kill_all(),
        }
    }
}

async fn answered(question: &mut Option<(Suspended, BoxFuture<'static, Reply>)>) -> (Suspended, Reply) {
    let Some((subject, reply)) = question else { return pending().await };
    let answered = (subject.clone(), reply.await);
    *question = None;
    answered
}

async fn until(time: Option<Instant>) {
    match time {
        Some(time) if time <= Instant::now() => {}
        Some(time) => sleep_until(time).await,
        None => pending().await,
    }
}
