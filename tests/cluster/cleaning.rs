//! What is left when a workflow has ended: what its user asked to keep, and no finalizer.

use jiff::ToSpan;

use crate::harness::*;

/// Steps named `good` and `bad`, which end at once, and then one named `last`, which awaits `go`.
fn collected<'a>(ns: &'a Namespace, pod_gc: Value, last_code: u8) -> Workflow<'a> {
    let mut manifest = ns.manifest(&format!(
        r#"
        templates:
          - name: main
            steps:
              - - {{name: good, template: good}}
                - {{name: bad, template: bad, continueOn: {{failed: true}}}}
              - - {{name: last, template: last}}
          - {{name: good, metadata: {{labels: {{step: good}}}}, container: {{sh: exit 0}}}}
          - {{name: bad, metadata: {{labels: {{step: bad}}}}, container: {{sh: exit 1}}}}
          - {{name: last, metadata: {{labels: {{step: last}}}}, container: {{sh: "await go; exit {last_code}"}}}}
        "#
    ));
    manifest["spec"]["podGC"] = pod_gc;
    ns.submit_object(manifest)
}

/// Waits until the pods of exactly these steps are left, and the controller has let go of those that have ended.
#[track_caller]
fn settles_with(workflow: &Workflow, steps: &[&str]) {
    wait_until(&format!("only the pods of {steps:?} to be left"), || {
        let pods = workflow.pods();
        let mut left: Vec<_> = pods.iter().map(|pod| text(&pod["metadata"]["labels"]["step"])).collect();
        left.sort();
        let settled = |pod: &Value| {
            let released = pod["metadata"]["finalizers"].is_null() || !workflow.is_finished();
            released && pod["metadata"]["deletionTimestamp"].is_null()
        };
        left == steps && pods.iter().all(settled)
    });
}

#[track_caller]
fn check_pod_gc(pod_gc: Value, last_code: u8, while_running: &[&str], at_the_end: &[&str]) {
    let ns = Namespace::new();
    let workflow = collected(&ns, pod_gc, last_code);
    workflow.reaches("last", "Running");
    settles_with(&workflow, while_running);
    ns.marks.set("go");
    workflow.ends(if last_code == 0 { "Succeeded" } else { "Failed" });
    settles_with(&workflow, at_the_end);
    workflow.assert_node("good", "Succeeded", "");
}

const ALL: &[&str] = &["bad", "good", "last"];

#[test]
fn with_no_pod_gc_every_pod_stays() {
    check_pod_gc(Value::Null, 0, ALL, ALL);
}

#[test]
fn pod_gc_on_pod_completion_takes_each_pod_as_it_ends() {
    check_pod_gc(json!({"strategy": "OnPodCompletion"}), 1, &["last"], &[]);
}

#[test]
fn pod_gc_on_pod_success_keeps_those_that_failed() {
    check_pod_gc(json!({"strategy": "OnPodSuccess"}), 0, &["bad", "last"], &["bad"]);
}

#[test]
fn pod_gc_on_workflow_completion_waits_for_the_end() {
    check_pod_gc(json!({"strategy": "OnWorkflowCompletion"}), 1, ALL, &[]);
}

#[test]
fn pod_gc_on_workflow_success_keeps_the_pods_of_a_failure() {
    check_pod_gc(json!({"strategy": "OnWorkflowSuccess"}), 0, ALL, &[]);
    check_pod_gc(json!({"strategy": "OnWorkflowSuccess"}), 1, ALL, ALL);
}

#[test]
fn pod_gc_takes_only_the_pods_that_its_selector_matches() {
    let selector =
        json!({"matchExpressions": [{"key": "step", "operator": "In", "values": ["bad", "last"]}]});
    check_pod_gc(
        json!({"strategy": "OnPodCompletion", "labelSelector": selector}),
        0,
        &["good", "last"],
        &["good"],
    );
}

#[test]
fn pod_gc_waits_out_its_delay() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        podGC: {strategy: OnPodCompletion, deleteDelayDuration: 15s}
        templates: [{name: work, container: {sh: mark ended}}]
        "#,
    );
    workflow.succeeds();
    wait_until("the pod to go", || workflow.pods().is_empty());
    assert!(Timestamp::now() >= ns.marks.time("ended") + 14.seconds());
}

#[test]
fn a_ttl_deletes_a_workflow_and_its_pods_by_how_it_ended() {
    let ns = Namespace::new();
    let submit = |strategy: &str, code: u8| {
        ns.submit(&format!(
            "{{ttlStrategy: {strategy}, templates: [{{name: work, container: {{sh: 'mark ended-{code}; exit {code}'}}}}]}}"
        ))
    };
    let kept = submit("{secondsAfterSuccess: 0}", 1);
    kept.ends("Failed");
    let doomed = [
        (submit("{secondsAfterSuccess: 10, secondsAfterCompletion: 3600}", 0), 0),
        (submit("{secondsAfterFailure: 10}", 2), 2),
        (submit("{secondsAfterCompletion: 10}", 3), 3),
    ];
    for (workflow, code) in &doomed {
        wait_until("the workflow to go", || ns.all("Workflow").find(&workflow.name).is_none());
        assert!(Timestamp::now() >= ns.marks.time(&format!("ended-{code}")) + 9.seconds());
    }
    wait_until("their pods to go", || doomed.iter().all(|(workflow, _)| workflow.pods().is_empty()));
    assert_eq!(kept.pods().len(), 1);
}

#[test]
fn a_namespace_can_be_deleted_with_workflows_in_flight() {
    let ns = Namespace::new();
    ns.submit(
        "templates: [{name: work, retryStrategy: {limit: 9}, container: {sh: 'mark started; sleep 600'}}]",
    );
    ns.submit("{nodeSelector: {pool: absent}, templates: [{name: work, container: {sh: 'true'}}]}").pod("");
    ns.marks.wait("started", 1);

    let namespaces = Collection::cluster_wide("Namespace");
    namespaces.delete(&ns.name);
    wait_until("the namespace to go", || namespaces.find(&ns.name).is_none());
    assert_eq!((ns.marks.processes(), ns.marks.count("started")), (0, 1));
}

#[test]
fn a_finished_workflow_is_kept_if_its_ttl_is_lengthened_or_removed() {
    const LABEL: &str = "podreeve.dev/expires-at";
    let ns = Namespace::new();
    let spec = "{ttlStrategy: {secondsAfterCompletion: 3600}, templates: [{name: nothing, suspend: {duration: '0'}}]}";
    let [longer, removed, unedited] = [(); 3].map(|()| ns.submit(spec));
    let end = time(&longer.succeeds()["finishedAt"]).as_second();
    removed.succeeds();
    unedited.succeeds();
    longer.edit(json!({"ttlStrategy": {"secondsAfterCompletion": 7200}}));
    removed.edit(json!({"ttlStrategy": null}));
    // As if the hour had passed.
    for workflow in [&longer, &removed, &unedited] {
        ns.all("Workflow").patch(&workflow.name, json!({"metadata": {"labels": {LABEL: "1"}}}));
    }
    wait_until("the one to go", || ns.all("Workflow").find(&unedited.name).is_none());
    wait_until("the others to be labelled anew", || {
        let label = |workflow: &Workflow| workflow.object()["metadata"]["labels"][LABEL].take();
        text(&label(&longer)).parse() == Ok(end + 7200) && label(&removed).is_null()
    });
}
