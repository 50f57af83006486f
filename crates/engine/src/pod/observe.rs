//! Works out an attempt's state from its pod's status and its executors' reports.
//!
//! This is a total function: a report that is missing is an outcome, never a reason to wait.

use podreeve_model::status::{Cause, Disruption, NodeProgress, Outcome, StatedWait, Wait};
use podreeve_protocol::{self, Record};

use super::member::Member;
use super::resources_duration::resources_duration;
use super::transfer::Receipt;
use super::{AttemptInfo, ContainerStatus, MAIN, Pod, Reports, Role, Terminated, task};
use crate::workflow::{Collected, Ending, Observation, PORT_LIMIT, State};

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

pub fn observe(pod: &Pod, evidence: Evidence) -> Observation {
    observe_as(pod, &pod.attempt_info().unwrap_or_default(), evidence)
}

/// For an item of a reused pod, `info` has the item's keys, and `evidence` has the item's reports.
pub fn observe_as(pod: &Pod, info: &AttemptInfo, evidence: Evidence) -> Observation {
    let is_item = evidence.reports.values().any(|report| report.attempt.is_some());
    let member =
        |(name, role): (_, &Role)| Member::new(String::as_str(name), *role, pod, evidence.reports, is_item);
    let members: Vec<_> = info.roles.iter().map(member).collect();
    let mains = || members.iter().filter(|member| member.role == Role::Main);
    let main = mains().find(|member| member.name == MAIN);
    // An item is over with its records, unless a signal says that its pod is going too.
    let is_done = |member: &Member| member.record.as_ref().is_some_and(|record| record.signals.is_empty());
    let has_ended = pod.is_over() || (is_item && members.iter().all(is_done));
    let alive = !has_ended && evidence.lost.is_none() && !evidence.vanished;
    let disruption = disruption(pod, evidence);
    let state = match outcome(pod, info, &members, disruption.as_ref(), alive) {
        Some(outcome) => {
            let ran = is_item
                || !shows_every_start(pod, info, disruption.as_ref())
                || mains().any(Member::may_have_run);
            State::Ended(Ending { outcome, exit_code: main.and_then(Member::exit_code), ran })
        }
        None if mains().any(Member::has_started) => {
            let mut serving =
                members.iter().filter(|member| matches!(member.role, Role::Main | Role::Sidecar));
            State::Running { ready: serving.all(|member| member.is_ready(info)) }
        }
        None => State::Waiting(match &disruption {
            Some(disruption) => Wait::Disrupted.with_message(disruption.message.clone()),
            None => waiting_reason(pod),
        }),
    };
    let member_state = |member: &Member| match member.own_outcome() {
        Some(outcome) if member.is_ordinary(info) => {
            State::Ended(Ending { outcome, exit_code: member.exit_code(), ran: true })
        }
        _ if member.has_started() => State::Running { ready: true },
        _ => State::default(),
    };
    let record = main.and_then(|main| main.record.as_deref());
    let helper = members.iter().find(|member| member.role == Role::Helper);
    let has_ended = matches!(state, State::Ended(_));
    let reported =
        evidence.reports.values().filter_map(|report| NodeProgress::parse(report.progress.as_ref()?));
    Observation {
        resources_duration: has_ended.then(|| resources_duration(pod, &members, is_item)).flatten(),
        usage: has_ended.then(|| super::memory::usage(pod, &members)).flatten().map(Box::new),
        // The containers share one file, and one that has ended has an earlier line of it.
        progress: reported.max_by_key(|progress| progress.done),
        checkpoint: helper
            .and_then(|helper| Receipt::all(helper.record.as_deref()?).find_map(Receipt::checkpoint)),
        state,
        alive,
        disrupted: disruption.is_some(),
        unheard: evidence.unheard,
        held: members.iter().filter(|_| alive && disruption.is_none()).find_map(Member::held),
        node_wait: None,
        host: pod.spec.node_name.clone(),
        ip: pod.status.pod_ip.clone(),
        ports: evidence
            .reports
            .values()
            .flat_map(|report| report.ports.iter().copied())
            .take(PORT_LIMIT)
            .collect(),
        admitted_at: match info.warm.is_empty() {
            true => pod.status.start_time,
            false => mains().filter_map(Member::started_at).min(),
        },
        is_warm_pod: false,
        outputs: collected(info, record, helper),
        members: mains().map(|member| (member.name.to_owned(), member_state(member))).collect(),
    }
}

/// Whether a container that the pod's status does not show as started never was. Only a kubelet that has had
/// the pod throughout can vouch for that. One that restarts may reject a running pod, and forget its containers.
fn shows_every_start(pod: &Pod, info: &AttemptInfo, disruption: Option<&Outcome>) -> bool {
    let is_forgotten =
        |it: &Outcome| matches!(it.cause, Cause::Disrupted(Disruption::NodeLost | Disruption::Rejected));
    let mut mains = info.roles.iter().filter(|(_, role)| **role == Role::Main);
    let has_statuses = pod.spec.node_name.is_empty() || mains.all(|(name, _)| pod.container(name).is_some());
    pod.is_over() && has_statuses && !disruption.is_some_and(is_forgotten)
}

/// The values in the main container's record, and the artifacts in the helper's.
fn collected(info: &AttemptInfo, main: Option<&Record>, helper: Option<&Member>) -> Option<Collected> {
    let storing = helper.is_some_and(|helper| !helper.is_over());
    let helper = helper.and_then(|helper| helper.record.as_deref());
    main.or(helper)?;
    let stored = helper.into_iter().flat_map(Receipt::all).filter_map(Receipt::stored);
    Some(Collected {
        result: main.and_then(task::result),
        parameters: main.map(|main| main.outputs.clone()).unwrap_or_default(),
        artifacts: stored.filter_map(|name| Some((name.clone(), info.keys.get(&name)?.clone()))).collect(),
        artifacts_withheld: !info.keys.is_empty() && helper.is_some_and(|helper| !helper.is_whole()),
        storing,
    })
}

/// How the attempt ended, if it has.
fn outcome(
    pod: &Pod,
    info: &AttemptInfo,
    members: &[Member],
    disruption: Option<&Outcome>,
    alive: bool,
) -> Option<Outcome> {
    let of = |role| members.iter().filter(move |member| member.role == role);
    let ended_alone = of(Role::Main).all(|main| main.is_ordinary(info));
    if alive {
        // If the executor never ran in a container, the sidecars never see that container end.
        let never_ran = (of(Role::Main).chain(of(Role::Helper))).any(|member| {
            member.record.is_none() && member.terminated().is_some() && !member.will_be_followed(members)
        });
        let helper_stuck = of(Role::Helper).any(Member::is_stuck);
        let over = of(Role::Main).all(Member::is_over)
            && of(Role::Helper).all(|helper| helper.is_over() || helper_stuck)
            && of(Role::Sidecar).all(|sidecar| sidecar.is_over() || sidecar.is_stuck() || helper_stuck);
        // The kubelet can show all containers ended a moment before it says that it has evicted them.
        let has_live_container = pod.statuses().any(|status| status.terminated().is_none());
        let explained = ended_alone
            || disruption.is_some()
            || (has_live_container && of(Role::Main).all(|main| main.terminated().is_some()));
        if !(over && explained || never_ran && has_live_container && disruption.is_none()) {
            return None;
        }
    }
    // A helper with no keys has only a checkpoint to look after, which a success does not need.
    let helper_failure = of(Role::Helper).filter(|_| !info.keys.is_empty()).find_map(Member::helper_failure);
    let cut_short =
        helper_failure.is_some() && of(Role::Main).all(|main| main.own_outcome() == Some(Outcome::SUCCESS));
    if let Some(disruption) = disruption.filter(|_| !ended_alone || cut_short) {
        return Some(disruption.clone());
    }
    let skipped = |main: &&Member| {
        main.record.as_ref().is_some_and(|record| record.cause == podreeve_protocol::Cause::Skipped)
    };
    let (skipped, tried): (Vec<_>, Vec<_>) = of(Role::Main).partition(skipped);
    let failure = tried
        .into_iter()
        .chain(skipped)
        .filter_map(Member::own_outcome)
        .find(|outcome| outcome.cause != Cause::Completed);
    let sidecar_failure =
        || of(Role::Sidecar).filter(|_| disruption.is_none()).find_map(Member::sidecar_failure);
    let complete = of(Role::Main).next().is_some() && of(Role::Main).all(|main| main.own_outcome().is_some());
    Some(match failure.or_else(|| failed_init(pod)).or(helper_failure).or_else(sidecar_failure) {
        Some(failure) => failure,
        None if complete => Outcome::SUCCESS,
        None => Outcome::error(format!("the pod ended before its command did: {}", pod.status.message)),
    })
}

fn failed_init(pod: &Pod) -> Option<Outcome> {
    let plain = pod.spec.init_containers.iter().filter(|init| init.restart_policy != "Always");
    plain.filter_map(|init| pod.container(&init.name)).find_map(|status| {
        let Terminated { exit_code, reason, message, .. } =
            status.terminated().filter(|end| end.exit_code != 0)?;
        let (container, code) = (status.name.clone(), *exit_code);
        let record = Record::from_message(message);
        let detail =
            record.as_ref().map_or(&**message, |it| it.message.as_deref().unwrap_or_default()).trim();
        let fault = || {
            let words = format!("{container}: {reason} (exit code {code}): {detail}");
            Outcome::error(words.trim_end_matches([':', ' ']).to_owned())
        };
        // Only a failure of Podreeve's own work is an Error.
        Some(match record.as_ref().map(|record| record.cause) {
            Some(podreeve_protocol::Cause::Stopped) => Cause::Stopped.into(),
            Some(podreeve_protocol::Cause::Deadline) => Cause::Deadline.into(),
            Some(podreeve_protocol::Cause::Failed) => fault(),
            _ if container == super::INIT => fault(),
            cause if cause == Some(podreeve_protocol::Cause::OutOfMemory) || reason == "OOMKilled" => {
                pod.out_of_memory(container, code).with(detail)
            }
            _ => Cause::Exited { container, code }.with(detail),
        })
    })
}

/// What is ending the pod from outside, if anything is.
fn disruption(pod: &Pod, evidence: Evidence) -> Option<Outcome> {
    let target = pod.condition("DisruptionTarget").filter(|condition| condition.status == "True");
    let (why, said) = target.map_or(("", ""), |target| (&target.reason, &target.message));
    let (reason, message) = (pod.status.reason.as_str(), pod.status.message.as_str());
    let disrupted = |disruption, detail: &str| Some(Cause::Disrupted(disruption).with(detail));
    match reason {
        _ if why == "DeletionByPodGC" => disrupted(Disruption::NodeLost, said),
        "Evicted" | "Preempting" => disrupted(Disruption::Evicted, message),
        "Terminated" | "Shutdown" | "NodeShutdown" => disrupted(Disruption::NodeShutdown, ""),
        "DeadlineExceeded" => Some(Cause::Deadline.into()),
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
pub fn waiting_reason(pod: &Pod) -> StatedWait {
    if pod.spec.node_name.is_empty() {
        let refusal = pod.condition("PodScheduled").filter(|condition| condition.status == "False");
        return refusal
            .map_or(Wait::Unscheduled.into(), |refusal| Wait::kubernetes(&refusal.reason, &refusal.message));
    }
    if let Some(wait) = pod.statuses().find_map(ContainerStatus::obstacle) {
        return Wait::kubernetes(&wait.reason, &wait.message);
    }
    match pod.status.init_container_statuses.iter().rfind(|init| init.state.running.is_some()) {
        Some(init) if init.name != super::INIT => Wait::InitContainer { container: init.name.clone() }.into(),
        _ => Wait::Initializing.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_receipt_cannot_choose_a_key_or_add_an_artifact() {
        let info = json!({"roles": {super::super::HELPER: "helper"}, "keys": {"out": "mine/out.tgz"}});
        let pod = json!({"metadata": {"annotations": {super::super::ATTEMPT_ANNOTATION: info.to_string()}}});
        let receipts =
            ["out", "extra"].map(|name| json!({"stored": {"name": name, "key": "theirs"}}).to_string());
        let mut record: Record = serde_json::from_value(json!({"cause": "exited", "finishedAt": 0})).unwrap();
        record.result = Some(podreeve_protocol::Captured::Value(receipts.join("\n")));
        let report = podreeve_protocol::Report { record: Some(record), ..Default::default() };
        let reports = Reports::from([(super::super::HELPER.into(), report)]);
        let outputs = observe(&serde_json::from_value(pod).unwrap(), (&reports).into()).outputs.unwrap();
        assert_eq!(outputs.artifacts, [("out".into(), "mine/out.tgz".into())].into());
    }

    #[test]
    fn a_killed_command_is_not_judged_before_the_kubelet_has_said_why() {
        let info = json!({"roles": {MAIN: "main"}}).to_string();
        let main = json!({"name": MAIN, "containerID": "1", "state": {"terminated": {"exitCode": 137}}});
        let state = |status| {
            let pod = json!({"metadata": {"annotations": {super::super::ATTEMPT_ANNOTATION: info}}, "status": status});
            observe(&serde_json::from_value(pod).unwrap(), (&Reports::new()).into()).state
        };
        assert!(matches!(
            state(json!({"phase": "Running", "containerStatuses": [main]})),
            State::Running { .. }
        ));
        assert!(matches!(
            state(json!({"phase": "Failed", "reason": "Evicted", "containerStatuses": [main]})),
            State::Ended(Ending {
                outcome: Outcome { cause: Cause::Disrupted(Disruption::Evicted), .. },
                ..
            })
        ));
        let injected = json!({"name": "proxy", "state": {"running": {}}});
        assert!(matches!(
            state(json!({"phase": "Running", "containerStatuses": [main, injected]})),
            State::Ended(_)
        ));
    }
}
