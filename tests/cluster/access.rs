//! Trouble with the controller's own access is a wait with its reason, which ends when access returns.

use crate::harness::*;
use crate::sharing::waits;

const ACCESS_WAITS: &str = r#"podreeve_waits{reason="access"}"#;

/// Waits until `podreeve why` has these words, and returns all that it says.
#[track_caller]
pub fn why(ns: &Namespace, subject: &str, words: &str) -> String {
    wait_for(words, || Some(ns.podreeve(&["why", subject]).succeeds()).filter(|said| said.contains(words)))
}

#[test]
fn a_status_that_may_not_be_written_is_a_wait_and_the_exit_handler_still_runs() {
    for reason in ["Forbidden", "Invalid"] {
        let ns = Namespace::new();
        let workflow = ns.submit(
            r#"
            onExit: last
            templates:
              - {name: work, container: {sh: "mark ran; await go"}}
              - {name: last, container: {sh: "mark last {{workflow.status}}"}}
            "#,
        );
        workflow.reaches("", "Running");
        let policy = ns.refuse(reason, &["UPDATE"], &["workflows"], "true");
        ns.marks.set("go");
        let said = why(&ns, &workflow.name, "access: the workflow");
        assert_contains(&said, "not in this test");
        assert!(!said.contains("no-controller"), "{said}");
        assert!(metric(ACCESS_WAITS) >= 1.0);
        drop(policy);
        workflow.succeeds();
        assert_eq!((ns.marks.count("ran"), ns.marks.lines("last")), (1, vec!["Succeeded".into()]));
    }
}

#[test]
fn a_claim_a_budget_and_a_pod_that_may_not_be_created_are_waited_for() {
    let ns = Namespace::new();
    let [claims, budgets, pods] = ["persistentvolumeclaims", "poddisruptionbudgets", "pods"]
        .map(|resource| ns.forbid(&["CREATE"], &[resource], "true"));
    let workflow = ns.submit(
        r#"
        volumeClaimTemplates: [{metadata: {name: work}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]
        podDisruptionBudget: {minAvailable: 1}
        templates: [{name: work, container: {sh: mark ran}}]
        "#,
    );
    waits(&workflow, "waiting to create PersistentVolumeClaim");
    why(&ns, &workflow.name, "access: the workflow");
    drop(claims);
    waits(&workflow, "waiting to create PodDisruptionBudget");
    drop(budgets);
    workflow.says("", "not in this test");
    why(&ns, &workflow.name, "change the policy");
    assert!(metric(ACCESS_WAITS) >= 1.0);
    drop(pods);
    workflow.succeeds();
    assert_eq!(ns.marks.count("ran"), 1);
}

#[test]
fn a_pod_that_admission_finds_unfit_is_an_error_and_no_wait() {
    let step = "templates: [{name: work, container: {sh: 'true', resources: {limits: {cpu: 1}}}}]";
    let ends = |ns: &Namespace, spec: &str, words| {
        let workflow = ns.submit(spec);
        workflow.ends("Error");
        workflow.assert_node("", "Error", words);
    };
    let ns = Namespace::new();
    ends(&ns, &format!("{{serviceAccountName: absent, {step}}}"), "error looking up service account");
    ends(&ns, &format!("{{podPriorityClassName: absent, {step}}}"), "no PriorityClass");
    let _policy = ns.refuse("Invalid", &["CREATE"], &["pods"], "true");
    ends(&ns, step, "not in this test");
    ns.create(
        "{kind: LimitRange, metadata: {name: small}, spec: {limits: [{type: Container, max: {cpu: 100m}}]}}",
    );
    wait_until("the range to be in force", || {
        let container = json!({"name": "main", "image": "busybox:test", "resources": {"limits": {"cpu": 1}}});
        ns.all("Pod")
            .rehearse(json!({"metadata": {"name": "p"}, "spec": {"containers": [container]}}))
            .is_err()
    });
    ends(&ns, step, "maximum cpu usage per Container");
}

#[test]
fn a_finalizer_that_may_not_be_removed_is_explained_and_removed_later() {
    let ns = Namespace::new();
    let policy = ns.forbid(&["UPDATE"], &["pods"], "true");
    let workflow = ns.submit("templates: [{name: work, container: {sh: 'true'}}]");
    workflow.succeeds();
    ns.all("Pod").delete(&workflow.name);
    let said = why(&ns, &format!("pod/{}", workflow.name), "Podreeve may not remove its finalizer");
    assert_contains(&said, "not in this test");
    assert!(!said.contains("check that Podreeve's controller runs"), "{said}");
    drop(policy);
    wait_until("the pod to go", || ns.all("Pod").find(&workflow.name).is_none());
}

#[test]
fn a_scheduled_run_that_may_not_be_created_is_tried_again_and_none_is_dropped() {
    let ns = Namespace::new();
    let policy = ns.forbid(&["CREATE"], &["workflows"], "true");
    crate::cron::every_two_seconds(&ns, "successfulJobsHistoryLimit: 1000");
    let cron = || ns.all("CronWorkflow").get("tick");
    wait_until("the reason", || {
        text(&cron()["status"]["conditions"][0]["message"]).contains("not in this test")
    });
    wait_until("the metric", || metric(ACCESS_WAITS) >= 1.0);
    drop(policy);
    let first = time(&cron()["metadata"]["creationTimestamp"]).as_second() + 2;
    wait_until("the first run", || ns.all("Workflow").find(&format!("tick-{first}")).is_some());
    wait_until("the condition to go", || items(&cron()["status"]["conditions"]).count() == 0);
}
