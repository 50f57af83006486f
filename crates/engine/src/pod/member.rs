//! What one container's status and record say by themselves.

use std::borrow::Cow;

use jiff::Timestamp;
use podreeve_model::status::{Cause, Outcome, Wait};
use podreeve_protocol::{self, Held, Record, Report};

use super::transfer::Receipt;
use super::{AttemptInfo, ContainerStatus, Pod, Reports, Role, Terminated, task};

/// One container that runs under the executor.
pub(super) struct Member<'a> {
    pub name: &'a str,
    pub role: Role,
    is_item: bool,
    pod: &'a Pod,
    status: Option<&'a ContainerStatus>,
    report: Option<&'a Report>,
    /// From the channel if it came that way, since that one is never cut short.
    pub record: Option<Cow<'a, Record>>,
}

impl<'a> Member<'a> {
    /// A reused pod's termination message is about the pod, and never about an item.
    pub fn new(name: &'a str, role: Role, pod: &'a Pod, reports: &'a Reports, is_item: bool) -> Self {
        let (status, report) = (pod.container(name), reports.get(name));
        let left =
            || Record::from_message(&status.filter(|_| !is_item)?.terminated()?.message).map(Cow::Owned);
        let record = report.and_then(|report| report.record.as_ref()).map(Cow::Borrowed).or_else(left);
        Self { name, role, is_item, pod, status, report, record }
    }

    pub fn terminated(&self) -> Option<&'a Terminated> {
        self.status.filter(|status| status.was_created())?.terminated()
    }

    pub fn is_over(&self) -> bool {
        self.record.is_some() || self.terminated().is_some()
    }

    /// It cannot start, as when its image is missing.
    pub fn is_stuck(&self) -> bool {
        self.report.is_none() && self.status.and_then(ContainerStatus::obstacle).is_some()
    }

    pub fn held(&self) -> Option<Wait> {
        let Held { until, exit_code } = self.report.filter(|_| !self.is_over())?.held?;
        let until = Timestamp::from_second(until / 1000).ok()?;
        Some(exit_code.map_or(Wait::HeldBefore { until }, |code| Wait::HeldAfter { code, until }))
    }

    pub fn has_started(&self) -> bool {
        match (&self.record, self.report) {
            (Some(record), _) => record.started_at.is_some(),
            (None, Some(report)) => report.started_at.is_some(),
            (None, None) => self.status.is_some_and(ContainerStatus::was_created),
        }
    }

    pub fn started_at(&self) -> Option<Timestamp> {
        let recorded = self.record.as_ref().and_then(|record| record.started_at);
        Timestamp::from_second(recorded.or_else(|| self.report?.started_at)? / 1000).ok()
    }

    pub fn may_have_run(&self) -> bool {
        match &self.record {
            Some(record) => record.started_at.is_some() || record.cause == podreeve_protocol::Cause::Failed,
            None => self.report.is_some() || self.status.is_some_and(ContainerStatus::was_created),
        }
    }

    pub fn is_ready(&self, info: &AttemptInfo) -> bool {
        let reported =
            self.report.is_some_and(|report| report.ready) && !info.kubelet_probed.contains(self.name);
        !self.is_over() && (reported || self.status.is_some_and(|status| status.ready))
    }

    /// Whether its record shows that the command ended by itself, with no signal or hook.
    pub fn is_ordinary(&self, info: &AttemptInfo) -> bool {
        use podreeve_protocol::Cause::{Exited, OutOfMemory, Skipped};
        let own = |record: &Record| {
            matches!(record.cause, Exited | OutOfMemory | Skipped) && record.signals.is_empty()
        };
        self.record.as_deref().is_some_and(own) && !info.pre_stop
    }

    /// An executor that has left a record of its own has outlived its item, so its exit code is not the item's.
    pub fn exit_code(&self) -> Option<i32> {
        let is_own = |end: &&Terminated| !self.is_item || Record::from_message(&end.message).is_none();
        let of_container = || self.terminated().filter(is_own).map(|end| end.exit_code);
        self.record.as_ref().map_or_else(of_container, |record| record.exit_code)
    }

    /// How it ended, if it has, taken by itself.
    pub fn own_outcome(&self) -> Option<Outcome> {
        let container = self.name.to_owned();
        let exited = |code, detail: &str| Cause::Exited { container: container.clone(), code }.with(detail);
        let fault = |words: &str| Outcome::error(format!("{container}: {words}"));
        let Some(record) = &self.record else {
            let Terminated { exit_code: code, reason, message, .. } = self.terminated()?;
            return Some(match reason.as_str() {
                "OOMKilled" => self.pod.out_of_memory(container, *code).into(),
                "StartError"
                    if message.contains(super::EXECUTOR_PATH) && message.contains("permission denied") =>
                {
                    fault(&format!(
                        "its node does not let the executor run, as when the folder that holds it is mounted noexec. \
                         If `executorHostPath` is set, name another folder there, or remove it. {reason}: {message}"
                    ))
                }
                "StartError" | "ContainerCannotRun" => fault(&format!("{reason}: {message}")),
                _ if *code == 0 => fault("the container exited with code 0, but its executor left no record"),
                _ => exited(*code, "its executor was killed"),
            });
        };
        let message = task::reason(record).or(record.message.as_deref()).unwrap_or_default();
        Some(match (record.cause, record.exit_code) {
            (podreeve_protocol::Cause::Exited, Some(0)) => Outcome::SUCCESS,
            (podreeve_protocol::Cause::Exited | podreeve_protocol::Cause::Followed, Some(code)) => {
                exited(code, message)
            }
            (podreeve_protocol::Cause::OutOfMemory, code) => {
                self.pod.out_of_memory(container, code.unwrap_or(137)).with(message)
            }
            (podreeve_protocol::Cause::Signalled, code) => {
                let detail = format!("it was told to stop by a signal: {message}");
                exited(code.unwrap_or(143), detail.strip_suffix(": ").unwrap_or(&detail))
            }
            (podreeve_protocol::Cause::Stopped, _) => Cause::Stopped.into(),
            (podreeve_protocol::Cause::Deadline, _) if record.stalled => Cause::Stalled.with(message),
            (podreeve_protocol::Cause::Deadline, _) => Cause::Deadline.into(),
            (podreeve_protocol::Cause::Skipped, _) => {
                fault("not run, since a container that it depends on did not succeed")
            }
            (
                podreeve_protocol::Cause::Failed
                | podreeve_protocol::Cause::Exited
                | podreeve_protocol::Cause::Followed,
                _,
            ) => fault(message),
        })
    }

    /// Whether the helper will see its end, and has logs to save before the attempt is over. An
    /// executor takes its lock before it reports.
    pub fn will_be_followed(&self, members: &[Member]) -> bool {
        self.report.is_some()
            && self.role == Role::Main
            && members.iter().any(|member| member.role == Role::Helper)
    }

    /// Only the helper's record shows that the artifacts are stored. It may finish after a stop.
    pub fn helper_failure(&self) -> Option<Outcome> {
        let unstored = |why: &str| Some(Outcome::error(format!("the artifacts were not stored: {why}")));
        let record = self.record.as_deref();
        if let Some(failure) = record.and_then(|record| Receipt::all(record).find_map(Receipt::failure)) {
            return Some(Outcome::error(failure));
        }
        match (self.own_outcome(), self.status.and_then(ContainerStatus::obstacle)) {
            _ if record.is_some_and(|record| record.exit_code == Some(0)) => None,
            (Some(stopped @ Outcome { cause: Cause::Stopped, .. }), _) => Some(stopped),
            (Some(outcome), _) => unstored(&outcome.message),
            (None, Some(wait)) => unstored(&format!("{}: {}", wait.reason, wait.message)),
            (None, None) => unstored("the pod ended first"),
        }
    }

    /// A sidecar is expected to die of the signal that ends it, or to be stopped before its command starts. Any
    /// other failure is its step's.
    pub fn sidecar_failure(&self) -> Option<Outcome> {
        let followed =
            self.record.as_ref().is_some_and(|record| record.cause == podreeve_protocol::Cause::Followed);
        match self.exit_code() {
            Some(0 | 137 | 143) => None,
            None | Some(129..) if followed => None,
            _ if !self.may_have_run() => None,
            _ => self.own_outcome(),
        }
    }
}
