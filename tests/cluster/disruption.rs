//! Pods that are taken away: never a success, always retried, and replaced if they never ran.

use crate::harness::*;

/// A step whose first attempt exits 0 when it is asked to stop, and whose second succeeds at once.
fn polite(ns: &Namespace, policy: &str) -> Value {
    ns.manifest(&format!(
        r#"
        templates:
          - name: work
            retryStrategy: {{limit: 1, retryPolicy: {policy}}}
            container:
              sh: |
                [ {{{{retries}}}} = 0 ] || exit 0
                trap 'mark asked TERM; exit 0' TERM
                trap 'mark asked USR1; exit 0' USR1
                mark started
                await released & wait
        "#
    ))
}

/// Checks that `disrupt`, given the first attempt's pod, leads to a second attempt.
#[track_caller]
fn check_retried(ns: &Namespace, manifest: Value, (phase, words): (&str, &str), disrupt: impl FnOnce(&str)) {
    let workflow = ns.submit_object(manifest);
    ns.marks.wait("started", 1);
    let pod = workflow.pod_name("(0)");
    disrupt(&pod);
    workflow.succeeds();
    workflow.assert_node("(0)", phase, words);
    workflow.assert_node("(1)", "Succeeded", "");
    assert_eq!(ns.marks.count("started"), 1);
}

const DELETED: (&str, &str) = ("Error", "pod deleted");

#[test]
fn a_deleted_pod_that_exits_0_is_retried_under_every_policy() {
    for policy in ["OnFailure", "OnError", "OnTransientError", "Always"] {
        let ns = Namespace::new();
        check_retried(&ns, polite(&ns, policy), DELETED, |pod| ns.all("Pod").delete(pod));
        assert_eq!(ns.marks.lines("asked"), ["TERM"]);
    }
}

#[test]
fn a_force_deleted_pod_is_retried() {
    let ns = Namespace::new();
    check_retried(&ns, polite(&ns, "OnFailure"), DELETED, |pod| ns.all("Pod").force_delete(pod));
}

#[test]
fn a_pod_whose_finalizer_is_stripped_is_retried() {
    let ns = Namespace::new();
    check_retried(&ns, polite(&ns, "OnFailure"), DELETED, |pod| {
        ns.all("Pod").patch(pod, json!({"metadata": {"finalizers": null}}));
        ns.all("Pod").force_delete(pod);
    });
}

#[test]
fn an_exit_on_the_images_own_stop_signal_is_no_success() {
    let ns = Namespace::new();
    let mut manifest = polite(&ns, "OnFailure");
    // With a command of its own, the image is never looked up, so the executor is not told the signal.
    manifest["spec"]["templates"][0]["container"]["image"] = "stops-on-usr1:test".into();
    check_retried(&ns, manifest, DELETED, |pod| ns.all("Pod").delete(pod));
    assert_eq!(ns.marks.lines("asked"), ["USR1"]);
}

#[test]
fn an_exit_through_pre_stop_is_no_success() {
    let ns = Namespace::new();
    let mut manifest = polite(&ns, "OnFailure");
    // The hook outlasts the command, so no signal is ever sent.
    let hook = json!({"exec": {"command": ["sh", "-c", "mark released; sleep 600"]}});
    manifest["spec"]["templates"][0]["container"]["lifecycle"] = json!({"preStop": hook});
    check_retried(&ns, manifest, DELETED, |pod| ns.all("Pod").delete(pod));
    assert_eq!(ns.marks.count("asked"), 0);
}

#[test]
fn a_drained_pod_is_retried() {
    let ns = Namespace::new();
    check_retried(&ns, polite(&ns, "OnFailure"), DELETED, |pod| drop(ns.evict(pod).unwrap()));
}

#[test]
fn a_preempted_pod_is_retried() {
    let ns = Namespace::new();
    // A node's port is the scarce resource here, and one that no other test wants.
    let ports = json!([{"containerPort": 80, "hostPort": fastrand::u16(20_000..30_000)}]);
    let mut manifest = polite(&ns, "OnFailure");
    manifest["spec"]["templates"][0]["container"]["ports"] = ports.clone();
    check_retried(&ns, manifest, ("Error", "preempt"), |pod| {
        let node = ns.all("Pod").get(pod)["spec"]["nodeName"].take();
        ns.all("Pod").create(json!({"metadata": {"name": "important"}, "spec": {
            "priorityClassName": "system-cluster-critical",
            "nodeSelector": {"kubernetes.io/hostname": node},
            "restartPolicy": "Never",
            "containers": [{"name": "main", "image": "busybox:test", "command": ["true"], "ports": ports}],
        }}));
    });
}

#[test]
fn a_pod_that_the_kubelet_evicts_is_retried() {
    let ns = Namespace::new();
    let mut manifest = polite(&ns, "OnError");
    manifest["spec"]["templates"][0]["container"]["resources"] =
        json!({"limits": {"ephemeral-storage": "8Mi"}});
    let script = &mut manifest["spec"]["templates"][0]["container"]["args"][0];
    *script =
        text(script).replace("mark started", "head -c 32m /dev/zero >/tmp/ballast; mark started").into();
    check_retried(&ns, manifest, ("Failed", "pod evicted"), |_| {});
}

#[test]
fn a_deleted_pod_with_no_retry_strategy_is_an_error() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        "templates: [{name: work, container: {sh: \"sleep 600 & trap 'exit 0' TERM; mark started; wait\"}}]",
    );
    ns.marks.wait("started", 1);
    ns.all("Pod").delete(&workflow.name);
    workflow.ends("Error");
    workflow.assert_node("", "Error", "pod deleted");
    assert_eq!((ns.marks.count("started"), ns.pod_creates().len()), (1, 1));
}

#[test]
fn an_expression_can_refuse_to_retry_a_disruption() {
    let ns = Namespace::new();
    let mut manifest = polite(&ns, "Always");
    manifest["spec"]["templates"][0]["retryStrategy"]["expression"] =
        "!(lastRetry.message matches 'pod deleted')".into();
    let workflow = ns.submit_object(manifest);
    ns.marks.wait("started", 1);
    ns.all("Pod").delete(&workflow.pod_name("(0)"));
    workflow.ends("Error");
    assert!(!workflow.has_node("(1)"));
}

#[test]
fn a_deleted_pod_of_a_loop_under_parallelism_gets_its_new_attempt_at_once() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        parallelism: 2
        templates:
          - name: main
            steps: [[{name: shard, template: shard, withItems: [a, b, c]}]]
          - name: shard
            retryStrategy: {limit: 3}
            container: {sh: "mark started; await go"}
        "#,
    );
    let first = ns.marks.wait("started", 2).remove(0);
    ns.all("Pod").delete(&first);
    // No other step has ended, so nothing but the deletion can have brought this about.
    ns.marks.wait("started", 3);
    ns.marks.set("go");
    workflow.succeeds();
    assert_eq!(ns.marks.count("started"), 4);
}

/// Deletes the workflow's one pod, and waits for another.
fn delete_and_await_replacement(ns: &Namespace, workflow: &Workflow) {
    let old = workflow.pod("")["metadata"].take();
    ns.all("Pod").delete(text(&old["name"]));
    wait_until("a replacement", || {
        assert!(!workflow.is_finished(), "the pod was not replaced");
        workflow.pods().iter().any(|pod| pod["metadata"]["uid"] != old["uid"])
    });
}

#[test]
fn a_pod_that_was_never_bound_is_replaced_three_times() {
    let ns = Namespace::new();
    let workflow =
        ns.submit("{nodeSelector: {pool: absent}, templates: [{name: work, container: {sh: mark ran}}]}");
    for _ in 0..3 {
        delete_and_await_replacement(&ns, &workflow);
    }
    ns.all("Pod").delete(&workflow.name);
    workflow.ends("Error");
    workflow.assert_node("", "Error", "pod deleted");
}

#[test]
fn a_pod_that_is_deleted_before_main_starts_is_replaced_with_no_retry_strategy() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: work
            initContainers: [{name: prepare, sh: "mark preparing; await go"}]
            container: {sh: mark ran}
        "#,
    );
    ns.marks.wait("preparing", 1);
    delete_and_await_replacement(&ns, &workflow);
    ns.marks.set("go");
    workflow.succeeds();
    assert_eq!(ns.marks.count("ran"), 1);
}
