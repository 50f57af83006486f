//! Turns the stored versions of one workflow into Argo's counters of phases, and into its metrics of locks.

use std::collections::BTreeMap;

use podreeve_model::status::{LockRequest, NodeId, Phase, Workflow};

use super::argo::ArgoMetrics;

#[derive(Default)]
pub(super) struct ArgoWorkflowMetrics {
    /// The first version counts only in the gauges, since the controller that stored it has counted the rest.
    has_seen: bool,
    phase: Option<Phase>,
    lock_requests: BTreeMap<NodeId, LockRequest>,
}

impl ArgoWorkflowMetrics {
    /// `None` takes the workflow out of the gauges.
    pub fn stored(&mut self, metrics: &ArgoMetrics, workflow: Option<&Workflow>) {
        let none = BTreeMap::new();
        self.count_locks(metrics, workflow.map_or(&none, |workflow| &workflow.state.lock_requests));
        let Some(workflow) = workflow else { return };
        let before = std::mem::replace(&mut self.phase, workflow.status.phase);
        if std::mem::replace(&mut self.has_seen, true) && before != self.phase {
            count_phase(metrics, workflow, before);
        }
    }

    fn count_locks(&mut self, metrics: &ArgoMetrics, requests: &BTreeMap<NodeId, LockRequest>) {
        if *requests == self.lock_requests {
            return;
        }
        let before = std::mem::replace(&mut self.lock_requests, requests.clone());
        for (these, others, change) in [(requests, &before, 1), (&before, requests, -1)] {
            for (_, request) in these.iter().filter(|(holder, request)| others.get(*holder) != Some(request))
            {
                for lock in &request.locks {
                    metrics.add_lock_requests(lock, request.held, change);
                }
            }
        }
        // A lock that is granted and released between two versions is never stored as held, and is not counted.
        let was_held = |holder: &str| before.get(holder).is_some_and(|request| request.held);
        let taken =
            requests.iter().filter(|(holder, request)| self.has_seen && request.held && !was_held(holder));
        taken.flat_map(|(_, request)| &request.locks).for_each(|lock| metrics.lock_taken(lock));
    }
}

fn count_phase(metrics: &ArgoMetrics, workflow: &Workflow, before: Option<Phase>) {
    let (status, namespace) = (&workflow.status, &workflow.metadata.namespace);
    // A workflow with no pods can start and end in one write.
    let ran_unseen = status.is_finished() && before < Some(Phase::Running) && !status.nodes.is_empty();
    let entered = || ran_unseen.then_some(Phase::Running).into_iter().chain(status.phase);
    entered().for_each(|phase| metrics.workflow_entered(namespace, phase));

    let Some(template) = workflow.spec.as_ref().ok().and_then(|spec| spec.workflow_template_ref.as_ref())
    else {
        return;
    };
    let new = before.is_none().then(|| "New".to_owned());
    for phase in new.into_iter().chain(entered().map(|phase| phase.to_string())) {
        metrics.template_triggered(namespace, template, &phase);
    }
    if let (true, Some(start), Some(end)) = (status.is_finished(), status.started_at, status.finished_at) {
        metrics.template_ran(namespace, template, end.duration_since(start).as_secs_f64());
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use podreeve_engine::workflow::{Measure, Sample};
    use podreeve_model::status::Lock;
    use serde_json::json;

    use super::*;
    use crate::controller::metrics::Metrics;

    fn workflow(phase: &str, held: Option<bool>) -> Workflow {
        let mut workflow = Workflow::decode(json!({
            "metadata": {"name": "w", "namespace": "n"},
            "spec": {"workflowTemplateRef": {"name": "t"}},
            "status": {"phase": phase, "startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T00:00:07Z"},
        }))
        .unwrap();
        let locks = [Lock::Semaphore { namespace: "n".into(), name: "sizes".into(), key: "k".into() }];
        let request = |held| (String::new(), LockRequest { locks: locks.into(), held, ..Default::default() });
        workflow.state.lock_requests.extend(held.map(request));
        workflow
    }

    fn value(metrics: &Metrics, series: &str) -> Option<String> {
        let (page, prefix) =
            (metrics.page(Timestamp::UNIX_EPOCH).unwrap(), format!("argo_workflows_{series} "));
        page.lines().find_map(|line| Some(line.strip_prefix(&prefix)?.to_owned()))
    }

    #[test]
    fn each_phase_and_grant_counts_once_across_leaders_and_an_idle_lock_has_no_gauge() {
        let metrics = &Metrics::new().unwrap();
        let of_lock = r#"{lock_name="sizes/k",namespace="n",storage="configmap",type="semaphore"}"#;
        let locks =
            || ["held", "pending", "taken_total"].map(|it| value(metrics, &format!("locks_{it}{of_lock}")));
        let (mut first, mut second) = (ArgoWorkflowMetrics::default(), ArgoWorkflowMetrics::default());
        first.stored(&metrics.argo, Some(&workflow("", None)));
        first.stored(&metrics.argo, Some(&workflow("Pending", Some(false))));
        assert_eq!(locks(), [Some("0".into()), Some("1".into()), None]);
        first.stored(&metrics.argo, Some(&workflow("Running", Some(true))));
        first.stored(&metrics.argo, None);
        second.stored(&metrics.argo, Some(&workflow("Running", Some(true))));
        assert_eq!(locks(), [Some("1".into()), Some("0".into()), Some("1".into())]);
        second.stored(&metrics.argo, Some(&workflow("Failed", None)));
        assert_eq!(locks(), [None, None, Some("1".into())]);

        let template = r#"cluster_scope="false",name="t",namespace="n""#;
        for phase in ["New", "Pending", "Running", "Failed"] {
            let triggered =
                value(metrics, &format!(r#"workflowtemplate_triggered_total{{{template},phase="{phase}"}}"#));
            let total = value(metrics, &format!(r#"total_count{{namespace="n",phase="{phase}"}}"#));
            assert_eq!(
                (triggered.as_deref(), total.as_deref()),
                (Some("1"), (phase != "New").then_some("1"))
            );
        }
        assert_eq!(value(metrics, &format!("workflowtemplate_runtime_sum{{{template}}}")).unwrap(), "7");
    }

    #[test]
    fn a_manifest_cannot_spoil_the_page_with_the_name_of_one_of_the_controllers_metrics() {
        let metrics = &Metrics::new().unwrap();
        let own = metrics.argo.registry.gather();
        let own = own.iter().map(|family| family.name().trim_start_matches("argo_workflows_"));
        for name in own.chain(["total_count", "k8s_request_duration_sum", "gauge_sum"]) {
            let labels = [("l".into(), "v".into())].into();
            let sample = Sample { name: name.into(), help: "h".into(), labels, measure: Measure::Count(1.0) };
            metrics.record_declared("uid", sample, Timestamp::UNIX_EPOCH);
            assert_eq!(
                value(metrics, &format!(r#"{name}{{l="v"}}"#)).is_some(),
                name == "gauge_sum",
                "{name}"
            );
        }
    }
}
