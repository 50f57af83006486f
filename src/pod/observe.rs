//! What a pod's status and its executors' reports come to.
//!
//! This is a total function: a report that is missing is an outcome, never a reason to wait.

use std::borrow::Cow;

use jiff::Timestamp;
use podreeve_init::protocol::{self, Held, Record, Report};

use super::{ContainerStatus, MAIN, Pod, Reports, Role, Stamp, Terminated, task};
use crate::artifact::Receipt;
use crate::engine::{Collected, Ending, Observation, State};
use crate::status::{Cause, Disruption, Wait};

/// An EndpointSlice holds 100, and the declared ones need room too.
const PORT_LIMIT: usize = 64;

/// What is known of a pod beyond its own status.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub reports: &'a Reports,
    /// Why its node is given up for lost, if it is.
    pub lost: Option<&'a str>,
    /// The object has gone, and this was the last that was seen of it.
    pub vanished: bool,
    /// A main container has run for a while, and its executor has said nothing.
    pub unheard: bool,
}

impl<'a> From<&'a Reports> for Evidence<'a> {
    fn from(reports: &'a Reports) -> Self {
        Self { reports, lost: None, vanished: false, unheard: false }
    }
}

/// One container that runs under the executor.
struct Member<'a> {
    name: &'a str,
    role: Role,
    status: Option<&'a ContainerStatus>,
    report: Option<&'a Report>,
    /// From the channel if it came that way, since that one is never cut short.
    record: Option<Cow<'a, Record>>,
}

pub fn observe(pod: &Pod, evidence: Evidence) -> Observation {
    let stamp = pod.stamp().unwrap_or_default();
    let members: Vec<_> =
        stamp.roles.iter().map(|(name, role)| Member::new(name, *role, pod, evidence.reports)).collect();
    let mains = || members.iter().filter(|member| member.role == Role::Main);
    let main = mains().find(|member| member.name == MAIN);
    let alive = !pod.is_over() && evidence.lost.is_none() && !evidence.vanished;
    let disruption = disruption(pod, evidence);
    let state = match cause(pod, &stamp, &members, disruption.as_ref(), alive) {
        Some(cause) => {
            // Only the kubelet can vouch that it never started a container.
            let vouched =
                pod.is_over() && !matches!(disruption, Some(Cause::Disrupted(Disruption::NodeLost, _)));
            let ran = !vouched || mains().any(Member::may_have_run);
            State::Ended(Ending { cause, exit_code: main.and_then(Member::exit_code), ran })
        }
        None if mains().any(Member::has_started) => {
            let mut serving =
                members.iter().filter(|member| matches!(member.role, Role::Main | Role::Sidecar));
            State::Running { ready: serving.all(|member| member.is_ready(&stamp)) }
        }
        None => {
            State::Waiting(disruption.as_ref().map_or_else(|| waiting_reason(pod).into(), Cause::to_string))
        }
    };
    let member_state = |member: &Member| match member.own_cause() {
        Some(cause) if member.is_ordinary(&stamp) => {
            State::Ended(Ending { cause, exit_code: member.exit_code(), ran: true })
        }
        _ if member.has_started() => State::Running { ready: true },
        _ => State::default(),
    };
    let record = main.and_then(|main| main.record.as_deref());
    Observation {
        state,
        alive,
        disrupted: disruption.is_some(),
        unheard: evidence.unheard,
        held: members.iter().filter(|_| alive && disruption.is_none()).find_map(Member::held),
        host: pod.spec.node_name.clone(),
        ip: pod.status.pod_ip.clone(),
        ports: evidence
            .reports
            .values()
            .flat_map(|report| report.ports.iter().copied())
            .take(PORT_LIMIT)
            .collect(),
        admitted_at: pod.status.start_time,
        outputs: collected(record, members.iter().find(|member| member.role == Role::Helper)),
        members: mains().map(|member| (member.name.to_owned(), member_state(member))).collect(),
    }
}

/// The values in the main container's record, and the artifacts in the helper's.
fn collected(main: Option<&Record>, helper: Option<&Member>) -> Option<Collected> {
    let storing = helper.is_some_and(|helper| !helper.is_over());
    let helper = helper.and_then(|helper| helper.record.as_deref());
    main.or(helper)?;
    Some(Collected {
        result: main.and_then(task::result),
        parameters: main.map(|main| main.outputs.clone()).unwrap_or_default(),
        artifacts: helper
            .map(|helper| Receipt::all(helper).filter_map(Receipt::stored).collect())
            .unwrap_or_default(),
        artifacts_withheld: helper.is_some_and(|helper| !helper.is_whole()),
        storing,
    })
}

/// How the attempt ended, if it has.
fn cause(
    pod: &Pod,
    stamp: &Stamp,
    members: &[Member],
    disruption: Option<&Cause>,
    alive: bool,
) -> Option<Cause> {
    let of = |role| members.iter().filter(move |member| member.role == role);
    let ended_alone = of(Role::Main).all(|main| main.is_ordinary(stamp));
    if alive {
        // Its sidecars cannot follow a container in which the executor never ran.
        let stillborn = (of(Role::Main).chain(of(Role::Helper))).any(|member| {
            member.record.is_none() && member.terminated().is_some() && !member.will_be_followed(members)
        });
        let helper_stuck = of(Role::Helper).any(Member::is_stuck);
        let over = of(Role::Main).all(Member::is_over)
            && of(Role::Helper).all(|helper| helper.is_over() || helper_stuck)
            && of(Role::Sidecar).all(|sidecar| sidecar.is_over() || sidecar.is_stuck() || helper_stuck);
        // The kubelet can show all containers ended a moment before it says that it has evicted them.
        let outlived = pod.statuses().any(|status| status.terminated().is_none());
        let explained = ended_alone
            || disruption.is_some()
            || (outlived && of(Role::Main).all(|main| main.terminated().is_some()));
        if !(over && explained || stillborn && outlived && disruption.is_none()) {
            return None;
        }
    }
    let helper_failure = of(Role::Helper).find_map(Member::helper_failure);
    let cut_short =
        helper_failure.is_some() && of(Role::Main).all(|main| main.own_cause() == Some(Cause::Completed));
    if let Some(disruption) = disruption.filter(|_| !ended_alone || cut_short) {
        return Some(disruption.clone());
    }
    let skipped =
        |main: &&Member| main.record.as_ref().is_some_and(|record| record.cause == protocol::Cause::Skipped);
    let (skipped, tried): (Vec<_>, Vec<_>) = of(Role::Main).partition(skipped);
    let failure = tried
        .into_iter()
        .chain(skipped)
        .filter_map(Member::own_cause)
        .find(|cause| *cause != Cause::Completed);
    let sidecar_failure =
        || of(Role::Sidecar).filter(|_| disruption.is_none()).find_map(Member::sidecar_failure);
    let complete = of(Role::Main).next().is_some() && of(Role::Main).all(|main| main.own_cause().is_some());
    Some(match failure.or_else(|| failed_init(pod)).or(helper_failure).or_else(sidecar_failure) {
        Some(failure) => failure,
        None if complete => Cause::Completed,
        None => Cause::Fault(format!("the pod ended before its command did: {}", pod.status.message)),
    })
}

fn failed_init(pod: &Pod) -> Option<Cause> {
    let plain = pod.spec.init_containers.iter().filter(|init| init.restart_policy != "Always");
    plain.filter_map(|init| pod.container(&init.name)).find_map(|status| {
        let Terminated { exit_code, reason, message, .. } =
            status.terminated().filter(|end| end.exit_code != 0)?;
        let message = match Record::from_message(message) {
            Some(Record { cause: protocol::Cause::Stopped, .. }) => return Some(Cause::Stopped),
            Some(Record { cause: protocol::Cause::Deadline, .. }) => return Some(Cause::Deadline),
            Some(record) => record.message.unwrap_or_default(),
            None => message.clone(),
        };
        let words = format!("{}: {reason} (exit code {exit_code}): {}", status.name, message.trim());
        Some(Cause::Fault(words.trim_end_matches([':', ' ']).to_owned()))
    })
}

/// What is ending the pod from outside, if anything is.
fn disruption(pod: &Pod, evidence: Evidence) -> Option<Cause> {
    let target = pod.condition("DisruptionTarget").filter(|condition| condition.status == "True");
    let (why, said) = target.map_or(("", ""), |target| (&target.reason, &target.message));
    let (reason, message) = (pod.status.reason.as_str(), pod.status.message.as_str());
    let disrupted = |disruption, detail: &str| Some(Cause::Disrupted(disruption, detail.to_owned()));
    match reason {
        _ if why == "DeletionByPodGC" => disrupted(Disruption::NodeLost, said),
        "Evicted" | "Preempting" => disrupted(Disruption::Evicted, message),
        "Terminated" | "Shutdown" | "NodeShutdown" => disrupted(Disruption::NodeShutdown, ""),
        "DeadlineExceeded" => Some(Cause::Deadline),
        _ if why == "TerminationByKubelet" && said.contains("shutdown") => {
            disrupted(Disruption::NodeShutdown, "")
        }
        _ if why == "TerminationByKubelet" => disrupted(Disruption::Evicted, said),
        _ if !reason.is_empty() && pod.status.phase == "Failed" => disrupted(Disruption::Rejected, message),
        _ => match evidence.lost.filter(|_| !pod.is_over()) {
            Some(lost) => disrupted(Disruption::NodeLost, lost),
            None => disrupted(Disruption::Deleted, said).filter(|_| pod.is_deleted() || evidence.vanished),
        },
    }
}

/// What keeps a pod from starting, as far as its status tells.
pub fn waiting_reason(pod: &Pod) -> Wait {
    if pod.spec.node_name.is_empty() {
        let refusal = pod.condition("PodScheduled").filter(|condition| condition.status == "False");
        return refusal
            .map_or(Wait::Unscheduled, |refusal| Wait::kubernetes(&refusal.reason, &refusal.message));
    }
    if let Some(wait) = pod.statuses().find_map(ContainerStatus::obstacle) {
        return Wait::kubernetes(&wait.reason, &wait.message);
    }
    match pod.status.init_container_statuses.iter().rfind(|init| init.state.running.is_some()) {
        Some(init) if init.name != super::INIT => Wait::InitContainer { container: init.name.clone() },
        _ => Wait::Initializing,
    }
}

impl<'a> Member<'a> {
    fn new(name: &'a str, role: Role, pod: &'a Pod, reports: &'a Reports) -> Self {
        let (status, report) = (pod.container(name), reports.get(name));
        let left = || Record::from_message(&status?.terminated()?.message).map(Cow::Owned);
        let record = report.and_then(|report| report.record.as_ref()).map(Cow::Borrowed).or_else(left);
        Self { name, role, status, report, record }
    }

    fn terminated(&self) -> Option<&'a Terminated> {
        self.status.filter(|status| status.was_created())?.terminated()
    }

    fn is_over(&self) -> bool {
        self.record.is_some() || self.terminated().is_some()
    }

    /// It cannot start, as when its image is missing.
    fn is_stuck(&self) -> bool {
        self.report.is_none() && self.status.and_then(ContainerStatus::obstacle).is_some()
    }

    fn held(&self) -> Option<Wait> {
        let Held { until, exit_code } = self.report.filter(|_| !self.is_over())?.held?;
        let until = Timestamp::from_second(until / 1000).ok()?;
        Some(exit_code.map_or(Wait::HeldBefore { until }, |code| Wait::HeldAfter { code, until }))
    }

    fn has_started(&self) -> bool {
        match (&self.record, self.report) {
            (Some(record), _) => record.started_at.is_some(),
            (None, Some(report)) => report.started_at.is_some(),
            (None, None) => self.status.is_some_and(ContainerStatus::was_created),
        }
    }

    fn may_have_run(&self) -> bool {
        match &self.record {
            Some(record) => record.started_at.is_some() || record.cause == protocol::Cause::Failed,
            None => self.report.is_some() || self.status.is_some_and(ContainerStatus::was_created),
        }
    }

    fn is_ready(&self, stamp: &Stamp) -> bool {
        let reported =
            self.report.is_some_and(|report| report.ready) && !stamp.kubelet_probed.contains(self.name);
        !self.is_over() && (reported || self.status.is_some_and(|status| status.ready))
    }

    /// Whether its record shows an end that nothing outside had a hand in.
    fn is_ordinary(&self, stamp: &Stamp) -> bool {
        use protocol::Cause::{Exited, OutOfMemory, Skipped};
        let own = |record: &Record| {
            matches!(record.cause, Exited | OutOfMemory | Skipped) && record.signals.is_empty()
        };
        self.record.as_deref().is_some_and(own) && !stamp.pre_stop
    }

    fn exit_code(&self) -> Option<i32> {
        self.record
            .as_ref()
            .map_or_else(|| self.terminated().map(|end| end.exit_code), |record| record.exit_code)
    }

    /// How it ended, if it has, taken by itself.
    fn own_cause(&self) -> Option<Cause> {
        let container = self.name.to_owned();
        let exited = |code, detail: &str| Cause::Exited {
            container: container.clone(),
            code,
            detail: detail.to_owned(),
        };
        let fault = |words: &str| Cause::Fault(format!("{container}: {words}"));
        let Some(record) = &self.record else {
            let Terminated { exit_code: code, reason, message, .. } = self.terminated()?;
            return Some(match reason.as_str() {
                "OOMKilled" => Cause::OutOfMemory { container, code: *code },
                "StartError" | "ContainerCannotRun" => fault(&format!("{reason}: {message}")),
                _ if *code == 0 => fault("the container exited with code 0, but its executor left no record"),
                _ => exited(*code, "its executor was killed"),
            });
        };
        let message = task::reason(record).or(record.message.as_deref()).unwrap_or_default();
        Some(match (record.cause, record.exit_code) {
            (protocol::Cause::Exited, Some(0)) => Cause::Completed,
            (protocol::Cause::Exited | protocol::Cause::Followed, Some(code)) => exited(code, message),
            (protocol::Cause::OutOfMemory, code) => {
                Cause::OutOfMemory { container, code: code.unwrap_or(137) }
            }
            (protocol::Cause::Signalled, code) => {
                exited(code.unwrap_or(143), "it was told to stop by a signal")
            }
            (protocol::Cause::Stopped, _) => Cause::Stopped,
            (protocol::Cause::Deadline, _) => Cause::Deadline,
            (protocol::Cause::Skipped, _) => {
                fault("not run, since a container that it depends on did not succeed")
            }
            (protocol::Cause::Failed | protocol::Cause::Exited | protocol::Cause::Followed, _) => {
                fault(message)
            }
        })
    }

    /// Whether the helper will see its end, and has logs to save before the attempt is over. An
    /// executor takes its lock before it reports.
    fn will_be_followed(&self, members: &[Member]) -> bool {
        self.report.is_some()
            && self.role == Role::Main
            && members.iter().any(|member| member.role == Role::Helper)
    }

    /// Only the helper's record shows that the artifacts are stored. It may finish after a stop.
    fn helper_failure(&self) -> Option<Cause> {
        let unstored = |why: &str| Some(Cause::Fault(format!("the artifacts were not stored: {why}")));
        let record = self.record.as_deref();
        if let Some(failure) = record.and_then(|record| Receipt::all(record).find_map(Receipt::failure)) {
            return Some(Cause::Fault(failure));
        }
        match (self.own_cause(), self.status.and_then(ContainerStatus::obstacle)) {
            _ if record.is_some_and(|record| record.exit_code == Some(0)) => None,
            (Some(Cause::Stopped), _) => Some(Cause::Stopped),
            (Some(cause), _) => unstored(&cause.to_string()),
            (None, Some(wait)) => unstored(&format!("{}: {}", wait.reason, wait.message)),
            (None, None) => unstored("the pod ended first"),
        }
    }

    /// A sidecar is expected to die of the signal that ends it. Any other failure is its step's.
    fn sidecar_failure(&self) -> Option<Cause> {
        let followed = self.record.as_ref().is_some_and(|record| record.cause == protocol::Cause::Followed);
        match self.exit_code() {
            Some(0 | 137 | 143) => None,
            None | Some(129..) if followed => None,
            _ => self.own_cause(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_killed_command_is_not_judged_before_the_kubelet_has_said_why() {
        let stamp = json!({"roles": {MAIN: "main"}}).to_string();
        let main = json!({"name": MAIN, "containerID": "1", "state": {"terminated": {"exitCode": 137}}});
        let state = |status| {
            let pod = json!({"metadata": {"annotations": {super::super::STAMP_ANNOTATION: stamp}}, "status": status});
            observe(&serde_json::from_value(pod).unwrap(), (&Reports::new()).into()).state
        };
        assert!(matches!(
            state(json!({"phase": "Running", "containerStatuses": [main]})),
            State::Running { .. }
        ));
        assert!(matches!(
            state(json!({"phase": "Failed", "reason": "Evicted", "containerStatuses": [main]})),
            State::Ended(Ending { cause: Cause::Disrupted(Disruption::Evicted, _), .. })
        ));
        let injected = json!({"name": "proxy", "state": {"running": {}}});
        assert!(matches!(
            state(json!({"phase": "Running", "containerStatuses": [main, injected]})),
            State::Ended(_)
        ));
    }
}
