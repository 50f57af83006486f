//! A stop gets through, and a step keeps its identity, whatever admission makes of our requests.

use crate::access::why;
use crate::harness::*;

/// A running step with a container that only the kubelet can end.
fn with_stubborn_sidecar(ns: &Namespace) -> Workflow<'_> {
    ns.inject_sidecar();
    let workflow = ns.submit(
        r#"{podSpecPatch: "terminationGracePeriodSeconds: 2", templates: [{name: work, container: {sh: exec sleep 600}}]}"#,
    );
    wait_until("its pod to run", || workflow.pod("")["status"]["phase"] == "Running");
    workflow
}

#[test]
fn a_stop_goes_on_to_deletion_when_a_quota_has_no_room_for_a_deadline() {
    let ns = Namespace::new();
    let quotas = ns.all("ResourceQuota");
    quotas.create(
        json!({"metadata": {"name": "q"}, "spec": {"hard": {"pods": "0"}, "scopes": ["Terminating"]}}),
    );
    wait_until("the quota to be counted", || quotas.get("q")["status"]["used"].is_object());
    let workflow = with_stubborn_sidecar(&ns);
    workflow.edit(json!({"shutdown": "Terminate"}));
    workflow.ends("Failed");
    wait_until("the pod to go", || workflow.pods().is_empty());
}

#[test]
fn a_stop_goes_on_to_deletion_when_a_webhook_is_down_and_fails_closed() {
    let ns = Namespace::new();
    let workflow = with_stubborn_sidecar(&ns);
    let webhook = Webhook::unreachable(&ns, "UPDATE", &workflow.name);
    workflow.edit(json!({"shutdown": "Terminate"}));
    workflow.ends("Failed");
    drop(webhook);
    wait_until("the pod to go", || workflow.pods().is_empty());
}

#[test]
fn a_stop_that_is_refused_in_every_way_says_so_and_takes_the_first_way_that_opens() {
    let ns = Namespace::new();
    let workflow = with_stubborn_sidecar(&ns);
    let [updates, _deletions] =
        ["UPDATE", "DELETE"].map(|operation| ns.forbid(&[operation], &["pods"], "true"));
    workflow.edit(json!({"shutdown": "Terminate"}));
    assert_contains(&why(&ns, &workflow.name, "its pod cannot be stopped"), "not in this test");
    drop(updates);
    workflow.ends("Failed");
    assert_eq!(workflow.ended_pod("")["status"]["reason"], "DeadlineExceeded");
}

#[test]
fn a_pod_is_created_behind_webhooks_that_take_twenty_seconds_to_fail_open() {
    let ns = Namespace::new();
    let _webhook = Webhook::silent(&ns, 20);
    ns.submit("templates: [{name: work, container: {sh: mark ran}}]").succeeds();
    assert_eq!((ns.pod_creates().len(), ns.marks.count("ran")), (1, 1));
}

#[test]
fn a_pod_whose_annotations_are_replaced_gives_its_outputs_and_can_be_stopped() {
    let ns = Namespace::new();
    let patch = r#"[JSONPatch{op: "add", path: "/metadata/annotations", value: {"theirs": "only"}}]"#;
    let _policy = ns
        .mutate_pods(&["CREATE", "UPDATE"], patch, |pod| pod["metadata"]["annotations"]["theirs"] == "only");
    let workflow = ns.submit(
        r#"
        templates:
          - name: main
            steps:
              - [{name: first, template: first}]
              - [{name: second, template: second, arguments: {parameters: [{name: word, value: "{{steps.first.outputs.result}}"}]}}]
          - {name: first, container: {sh: "echo kept${PODREEVE_SPEC_NODE-}"}}
          - {name: second, inputs: {parameters: [{name: word}]}, container: {sh: "mark heard {{inputs.parameters.word}}; exec sleep 600"}}
        "#,
    );
    assert_eq!(ns.marks.wait("heard", 1), ["kept"]);
    assert!(workflow.pods().iter().all(|pod| pod["metadata"]["annotations"] == json!({"theirs": "only"})));
    assert_contains(&ns.podreeve(&["logs", &workflow.name]).succeeds(), "first: kept");
    workflow.edit(json!({"shutdown": "Terminate"}));
    workflow.ends("Failed");
    assert_eq!(ns.marks.processes(), 0);
    wait_until("the pods to be let go", || {
        workflow.pods().iter().all(|pod| pod["metadata"]["finalizers"].is_null())
    });
}
