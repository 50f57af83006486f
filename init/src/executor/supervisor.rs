//! Looks after the command and all that it starts, while the step waits for one thing after another.
//!
//! Every wait goes through [`Supervisor::during`] or [`Supervisor::until`], so at no stage is an orphan
//! left unreaped, a signal unread or a stop unheeded.

use std::future::pending;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::time::Duration;

use podreeve_protocol::{Cause, Millis, Report};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::children::{Child, Children};
use super::descendants;
use super::signals::{self, Signals};
use super::stop::{Stop, StopPolicy};

/// What is left when the command ends has this long from TERM to KILL, if the grace period is no shorter.
const LEFTOVER_GRACE: Duration = Duration::from_secs(2);
/// A process that outlasts KILL by this long is stuck in the kernel, or is not the executor's to kill.
const KILL_LIMIT: Duration = Duration::from_secs(3);
/// KILL is sent again at this interval, for a process that forked and changed its group in between.
const KILL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Supervisor<'a> {
    signals: &'a Signals,
    children: &'a Children,
    report: &'a watch::Sender<Report>,
    stop_policy: StopPolicy,
    /// The reasons to stop that are not signals. Only the first counts.
    request: Option<Pin<Box<dyn Future<Output = Stop> + 'a>>>,
    command: Option<Child>,
    has_children: bool,
    /// The signals that came before the command ended.
    pub received: Vec<i32>,
    /// The first reason to stop that came before the command ended.
    pub stop: Option<Stop>,
    pub stopped_at: Option<Millis>,
    /// When the grace period of the first reason to stop ends, whenever that reason came.
    grace_ends: Option<Instant>,
    /// When the kubelet will kill the executor, if it has sent its signal.
    pub killed_at: Option<Instant>,
    /// Whether a process has outlasted KILL, or work has been left running in its thread.
    pub has_given_up: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        signals: &'a Signals,
        children: &'a Children,
        report: &'a watch::Sender<Report>,
        stop_policy: StopPolicy,
        request: impl Future<Output = Stop> + 'a,
    ) -> Self {
        Self {
            signals,
            children,
            report,
            stop_policy,
            request: Some(Box::pin(request)),
            command: None,
            has_children: false,
            received: Vec::new(),
            stop: None,
            stopped_at: None,
            grace_ends: None,
            killed_at: None,
            has_given_up: false,
        }
    }

    /// Takes charge of the command, and passes on the signals that came while there was none.
    pub fn watch(&mut self, command: Child) {
        let is_stop = |signal: i32| signal == libc::SIGTERM || signal == self.stop_policy.signal;
        self.received.iter().filter(|signal| !is_stop(**signal)).for_each(|signal| command.signal(*signal));
        self.command = Some(command);
        self.has_children = true;
    }

    pub fn dnotify(&self) -> Rc<Notify> {
        self.signals.dnotify.clone()
    }

    pub fn exit_code(&self) -> Option<u8> {
        self.command.as_ref()?.exit_code()
    }

    /// Whether a reason to stop has come, even after the command's end.
    pub fn is_ending(&self) -> bool {
        self.grace_ends.is_some()
    }

    /// Runs `work` to its end, or gives it up when `enough` holds. Pending signals and stops come
    /// first, even if `work` has nothing to wait for.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>, enough: fn(&Self) -> bool) -> Option<T> {
        let mut work = pin!(work);
        while !enough(self) {
            tokio::select! {
                biased;
                () = self.handle_next() => {}
                done = &mut work => return Some(done),
            }
        }
        None
    }

    pub async fn until(&mut self, enough: fn(&Self) -> bool) {
        self.during(pending::<()>(), enough).await;
    }

    /// Runs `work` for as long as it takes, unless the step is stopped and its time runs out.
    pub async fn unless_overdue<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        if let Some(done) = self.during(&mut work, Self::is_ending).await {
            return Some(done);
        }
        let overdue = self.grace_ends?.max(Instant::now() + Duration::from_secs(1));
        let done = timeout_at(overdue, self.during(work, |_| false)).await;
        self.has_given_up |= done.is_err();
        done.ok()?
    }

    /// Waits for the command to end by itself. After a stop it has one more grace period for that, or
    /// what is left of the kubelet's.
    pub async fn let_finish(&mut self) {
        self.until(|this| this.exit_code().is_some() || this.stop.is_some()).await;
        let overdue = self.killed_at.unwrap_or(Instant::now() + self.stop_policy.grace);
        let _ = timeout_at(overdue, self.until(|this| this.exit_code().is_some())).await;
    }

    /// Ends the command, if it still runs, and all else that it started. False if something survived.
    pub async fn end_everything(&mut self) -> bool {
        let Some(command) = self.command.as_ref().map(Child::pid).filter(|_| self.has_children) else {
            return true;
        };
        let (signal, grace_ends) = match (&self.stop, self.grace_ends) {
            (Some(_), Some(grace_ends)) => (self.stop_policy.signal, grace_ends),
            _ => (libc::SIGTERM, Instant::now() + LEFTOVER_GRACE.min(self.stop_policy.grace)),
        };
        tracing::debug!("sending {} to every process that is left", signals::name(signal));
        // A stopped process does nothing about a signal until it is continued.
        descendants::signal(command, &[signal, libc::SIGCONT]);
        let _ = timeout_at(grace_ends, self.until(|this| !this.has_children)).await;

        let give_up = Instant::now() + KILL_LIMIT;
        while self.has_children && Instant::now() < give_up {
            tracing::debug!("the grace period is over: sending SIGKILL to every process that is left");
            descendants::signal(command, &[libc::SIGKILL]);
            let _ = timeout(KILL_INTERVAL, self.until(|this| !this.has_children)).await;
        }
        self.has_given_up |= self.has_children;
        !self.has_children
    }

    /// A signal that has stopped an item was meant for the whole executor.
    pub fn take_signal_from(&mut self, item: &Supervisor) {
        if item.killed_at.is_some() {
            (self.killed_at, self.received) = (item.killed_at, item.received.clone());
            self.handle_stop(Cause::Signalled.into());
        }
    }

    /// Handles one signal or stop request. Nothing is lost if this is dropped before it returns.
    async fn handle_next(&mut self) {
        let request = async {
            match &mut self.request {
                Some(request) => request.await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            signal = self.signals.next() => self.handle_signal(signal),
            stop = request => {
                self.request = None;
                self.handle_stop(stop);
            }
        }
    }

    fn handle_signal(&mut self, signal: i32) {
        if signal == libc::SIGCHLD {
            self.has_children = self.children.reap();
            return;
        }
        if self.exit_code().is_none() && !self.received.contains(&signal) {
            self.received.push(signal);
        }
        if signal == libc::SIGTERM || signal == self.stop_policy.signal {
            tracing::debug!("received {}, which stops the command", signals::name(signal));
            self.killed_at.get_or_insert(Instant::now() + self.stop_policy.grace);
            self.handle_stop(Cause::Signalled.into());
        } else if let Some(command) = &self.command {
            tracing::debug!("received {}, and passed it on to the command", signals::name(signal));
            command.signal(signal);
        } else {
            tracing::debug!("received {}, which the command will get when it starts", signals::name(signal));
        }
    }

    pub fn handle_stop(&mut self, stop: Stop) {
        self.grace_ends.get_or_insert(Instant::now() + self.stop_policy.grace);
        if self.exit_code().is_none() && self.stop.is_none() {
            tracing::debug!(cause = ?stop.cause, "stopping");
            (self.stop, self.stopped_at) = (Some(stop), Some(super::now()));
            self.report.send_if_modified(|report| {
                report.record.is_none() && !std::mem::replace(&mut report.stopping, true)
            });
        }
    }
}
