//! What keeps the workflows of one namespace from starting: its limit, and an Argo controller that serves it.

use crate::harness::*;

pub const LIMIT: &str = "workflows.argoproj.io/parallelism-limit";
pub const GATED: &str = "templates: [{name: work, container: {sh: await go}}]";
const PODLESS: &str = "templates: [{name: nothing, suspend: {duration: '0'}}]";

#[track_caller]
pub fn waits(workflow: &Workflow, words: &str) {
    workflow.wait_for(words, |status| text(&status["message"]).contains(words).then_some(()));
}

/// Submits workflows until the controller has seen what should make them wait. Returns the one that does.
#[track_caller]
pub fn first_to_wait<'a>(ns: &'a Namespace, words: &str) -> Workflow<'a> {
    wait_for(words, || {
        let workflow = ns.submit(PODLESS);
        let has_reason =
            || workflow.status()["phase"] == "Pending" && text(&workflow.status()["message"]).contains(words);
        wait_until("its end or its reason", || workflow.is_finished() || has_reason());
        (!workflow.is_finished()).then_some(workflow)
    })
}

/// As Argo's Helm chart installs it, with no Lease. No node takes its pod.
pub fn argo_deployment(ns: &Namespace, name: &str, flags: &str) {
    ns.create(&format!(
        r#"
        kind: Deployment
        metadata: {{name: {name}}}
        spec:
          selector: {{matchLabels: {{app: {name}}}}}
          template:
            metadata: {{labels: {{app: {name}}}}}
            spec:
              nodeSelector: {{pool: none}}
              containers: [{{name: controller, image: "argo:test", command: [workflow-controller], args: [{flags}]}}]
        "#
    ));
}

/// Edits a workflow under the name by which the API server knows Argo's controller.
fn write_as_argo(ns: &Namespace, workflow: &Workflow, status: Value) {
    let labels = json!({"workflows.argoproj.io/phase": status["phase"]});
    let patch = json!({"metadata": {"labels": labels}, "status": status}).to_string();
    let command =
        ["kubectl", "-n", &ns.name, "patch", "workflow", &workflow.name, "--type=merge", "-p", &patch];
    tool(&[&command[..], &["--field-manager=workflow-controller"]].concat()).succeeds();
}

#[test]
fn a_namespaces_label_limits_it_and_a_client_that_sets_the_phase_waits_its_turn() {
    let ns = Namespace::new();
    let first = ns.submit(GATED);
    first.reaches("", "Running");
    ns.label(LIMIT, "few");
    let second = first_to_wait(&ns, "not a whole number");
    ns.label(LIMIT, "1");
    waits(&second, "parallelism-limit is 1");

    let mut running = ns.manifest("templates: [{name: work, container: {sh: mark ran}}]");
    running["status"] = json!({"phase": "Running"});
    let created = ns.submit_object(running);
    ns.all("Workflow").patch(&second.name, json!({"status": {"phase": "Running", "message": ""}}));
    for workflow in [&created, &second] {
        waits(workflow, "parallelism-limit is 1");
        assert_eq!(workflow.status()["phase"], "Pending");
    }
    ns.submit("{shutdown: Stop, onExit: work, templates: [{name: work, container: {sh: mark ran}}]}")
        .ends("Failed");
    assert_eq!(ns.marks.count("ran"), 0);

    ns.marks.set("go");
    let freed = time(&first.succeeds()["finishedAt"]);
    assert!([&created, &second].iter().all(|it| time(&it.succeeds()["startedAt"]) >= freed));
    assert_eq!(ns.marks.count("ran"), 1);
}

#[test]
fn a_retry_that_sets_the_phase_as_kubeflows_does_runs_again_and_takes_its_lock() {
    let ns = Namespace::new();
    let locked = |script| {
        format!(
            "{{synchronization: {{mutexes: [{{name: m}}]}}, templates: [{{name: work, container: {{sh: {script}}}}}]}}"
        )
    };
    let retried = ns.submit(&locked("test -e go"));
    retried.ends("Failed");
    ns.submit(&locked("await go")).reaches("", "Running");
    let labels = json!({"workflows.argoproj.io/completed": null, "workflows.argoproj.io/phase": "Running"});
    let status = json!({"phase": "Running", "message": "", "finishedAt": null, "nodes": null});
    ns.all("Workflow").patch(&retried.name, json!({"metadata": {"labels": labels}, "status": status}));
    waits(&retried, "Mutex/m");
    ns.marks.set("go");
    retried.succeeds();
}

#[test]
fn argos_lease_in_a_tenants_namespace_holds_that_namespaces_steps_and_no_others() {
    let (ns, other) = (Namespace::new(), Namespace::new());
    let running = ns.submit(
        r#"
        templates:
          - {name: main, steps: [[{name: first, template: gated}], [{name: second, template: gated}]]}
          - {name: gated, container: {sh: mark ran; await go}}
        "#,
    );
    running.reaches("first", "Running");
    let spec = json!({"holderIdentity": "argo-1", "renewTime": format!("{:.6}", Timestamp::now()), "leaseDurationSeconds": 3600});
    ns.all("Lease").create(json!({"metadata": {"name": "workflow-controller"}, "spec": spec}));
    let sign = format!("its Lease {}/workflow-controller", ns.name);
    let new = first_to_wait(&ns, &sign);
    ns.marks.set("go");
    running.reaches("first", "Succeeded");
    other.submit(PODLESS).succeeds();
    waits(&running, &sign);
    assert_contains(&ns.podreeve(&["why", &new.name]).succeeds(), "instanceID");
    assert_eq!(ns.marks.count("ran"), 1);

    ns.all("Lease").delete("workflow-controller");
    new.succeeds();
    running.succeeds();
    assert_eq!(ns.marks.count("ran"), 2);
}

#[test]
fn argos_deployment_counts_with_our_instance_id_and_only_where_it_has_rights() {
    let (ns, other) = (Namespace::new(), Namespace::new());
    ns.create("{kind: ConfigMap, metadata: {name: theirs}, data: {config: 'instanceID: theirs'}}");
    argo_deployment(&ns, "another-id", "--configmap, theirs");
    argo_deployment(&ns, "beyond", &format!("--namespaced, --managed-namespace={}", other.name));
    argo_deployment(&ns, "everywhere", "");
    let waiting = first_to_wait(&ns, &format!("its Deployment {}/everywhere", ns.name));
    other.submit(PODLESS).succeeds();

    for name in ["beyond", "everywhere"] {
        ns.all("Deployment").patch(name, json!({"spec": {"replicas": 0}}));
    }
    waiting.succeeds();
}

#[test]
fn argo_is_seen_by_its_pod() {
    let ns = Namespace::new();
    ns.create(
        r#"
        kind: Pod
        metadata:
          name: theirs
          labels: {workflows.argoproj.io/workflow: w, workflows.argoproj.io/completed: "false"}
          annotations: {workflows.argoproj.io/node-name: w}
        spec: {nodeSelector: {pool: none}, containers: [{name: wait, image: "argo:test"}]}
        "#,
    );
    let waiting = first_to_wait(&ns, &format!("its pod {}/theirs", ns.name));
    ns.all("Pod").delete("theirs");
    waiting.succeeds();
}

#[test]
fn argo_is_seen_by_its_write_and_keeps_the_workflow_that_it_has_begun() {
    let (ns, other) = (Namespace::new(), Namespace::new());
    ns.label(LIMIT, "none");
    let theirs = first_to_wait(&ns, "not a whole number");
    write_as_argo(&ns, &theirs, json!({"phase": "Running", "message": "begun"}));
    let version = theirs.object()["metadata"]["resourceVersion"].take();
    ns.label(LIMIT, "0");
    first_to_wait(&ns, &format!("its write to workflow {}", theirs.name));
    other.submit(PODLESS).succeeds();
    assert_eq!(theirs.object()["metadata"]["resourceVersion"], version);
}
