//! Whether any controller is serving a workflow.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{Wait, names};

use super::{Controller, Diagnosis, Finding, SuggestedFlags, Topic};
use crate::pod::ContainerStatus;

/// How long something may be overdue before it suggests that no controller is acting. One normally takes a
/// second or two.
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_secs(10);

impl Diagnosis<'_> {
    pub(super) fn absent_controller(&self) -> Option<Finding> {
        let (facts, topic) = (self.facts, Topic::NoController);
        let oldest_overdue =
            self.oldest_overdue().filter(|(since, _)| facts.now.duration_since(*since) >= OVERDUE_AFTER);
        let finding = match (facts.controller, oldest_overdue) {
            _ if facts.flags == SuggestedFlags::Local => return None,
            (Controller::Absent { since }, _) => {
                Finding::new(topic, "no controller is running: nobody renews its Lease").since(since)
            }
            (Controller::Unknown, Some((since, sign))) => {
                Finding::new(topic, "no controller seems to serve this workflow")
                    .detail(sign)
                    .since(Some(since))
            }
            (Controller::Leading, Some((since, sign))) => {
                Finding::new(topic, "a controller is running, but is not serving this workflow")
                    .detail(sign)
                    .detail("it may serve another namespace only, or be overloaded".to_owned())
                    .since(Some(since))
            }
            (_, None) => return None,
        };
        let instance = self.workflow.metadata.labels.get(names::INSTANCE_ID);
        let finding = finding
            .about("the workflow".into())
            .detail(
                instance.map(|id| format!("its label asks for the controller whose instanceID is {id:?}")),
            )
            .detail("commands run on, but no step starts, and what follows may be stale".to_owned())
            .until("a controller takes it up");
        let suggest = |purpose, command: &str, namespace| {
            facts.flags.suggest(
                purpose,
                &format!("kubectl {command} -l app.kubernetes.io/name=podreeve"),
                namespace,
            )
        };
        Some(match facts.controller_namespace.as_deref() {
            Some(namespace) => finding
                .advise(suggest("see its pods", "get pods", namespace))
                .advise(suggest("read its log", "logs", namespace)),
            None => finding.advise(suggest("look for its pods", "get pods -A", "")),
        })
    }

    /// The oldest change that a controller would have acted on at once, and when it happened.
    fn oldest_overdue(&self) -> Option<(Timestamp, String)> {
        let workflow = self.workflow;
        let untouched = workflow.metadata.creation_timestamp.filter(|_| workflow.status.phase.is_none());
        let untouched = untouched.map(|created| (created, "it has never been given a status".to_owned()));
        let open = workflow.status.nodes.values().filter(|node| !node.phase.is_finished());
        let overdue = open.filter_map(|node| {
            let (since, what) = match (self.outline.pod(node), &node.wait) {
                (Some(pod), _) if pod.is_terminal() => {
                    let ends = pod.statuses().filter_map(ContainerStatus::terminated);
                    (ends.filter_map(|end| end.finished_at).max()?, "its pod has ended")
                }
                (_, Some(Wait::Timer { until })) => (*until, "its suspension is over"),
                _ => return None,
            };
            Some((since, format!("{} is still {}, though {what}", self.outline.label(node), node.phase)))
        });
        untouched.into_iter().chain(overdue).min()
    }
}
