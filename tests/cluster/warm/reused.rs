//! Pods in which the items of a loop run one after another.

use std::collections::BTreeSet;

use super::{name_of, sorted, stored};
use crate::artifacts::with_store;
use crate::harness::*;

/// A workflow whose step `item` calls `template` with each of `items` as the input `v`, in at most `pods` pods.
#[track_caller]
fn sharing(ns: &Namespace, pods: &str, items: &[&str], template: &str) -> Value {
    let mut manifest = ns.manifest(&format!("templates: [{{name: main}}, {template}]"));
    let templates = &mut manifest["spec"]["templates"];
    let arguments = json!({"parameters": [{"name": "v", "value": "{{item}}"}]});
    templates[0]["steps"] =
        json!([[{"name": "item", "template": "work", "withItems": items, "arguments": arguments}]]);
    templates[1]["name"] = "work".into();
    templates[1]["inputs"] = json!({"parameters": [{"name": "v"}]});
    templates[1]["metadata"]["annotations"]["podreeve.dev/reuse-pods"] = pods.into();
    manifest
}

#[test]
fn the_items_share_as_many_pods_as_the_template_asks_for() {
    let ns = Namespace::new();
    let work = "{container: {sh: 'mark hosts $HOSTNAME; await go'}}";
    let workflow = ns.submit_object(sharing(&ns, "2", &["a", "b", "c", "d", "e"], work));
    ns.marks.wait("hosts", 2);
    ns.marks.set("go");
    workflow.succeeds();
    let hosts = ns.marks.lines("hosts");
    assert_eq!((hosts.len(), BTreeSet::from_iter(&hosts).len(), workflow.pods().len()), (5, 2, 2));
}

#[test]
fn each_item_has_its_own_outputs_exit_code_retries_and_log() {
    let ns = Namespace::new();
    let items = ["a", "b", "flaky", "c", "broken", "d"];
    let workflow = ns.submit_object(sharing(
        &ns,
        "2",
        &items,
        r#"{
          retryStrategy: {limit: 1},
          outputs: {parameters: [{name: p, valueFrom: {path: /tmp/p}}]},
          container: {
            env: [{name: V, value: "{{inputs.parameters.v}}"}],
            sh: 'mark ran $V-{{retries}}; mark hosts $HOSTNAME; echo out-$V; echo err-$V >&2; echo "<$V>" >/tmp/p;
                 case $V-{{retries}} in flaky-0) exit 3;; broken-*) exit 4;; esac'}}"#,
    ));
    workflow.ends("Failed");
    let attempts = ["a-0", "b-0", "broken-0", "broken-1", "c-0", "d-0", "flaky-0", "flaky-1"];
    assert_eq!(sorted(ns.marks.lines("ran")), attempts);
    // A retry may come after an idle pod has ended, so there may have been more than two in all.
    assert!(BTreeSet::from_iter(ns.marks.lines("hosts")).len() < items.len());

    for (node, phase, code, value) in [
        ("item(0:a)(0)", "Succeeded", "0", "<a>"),
        ("item(2:flaky)(0)", "Failed", "3", "<flaky>"),
        ("item(2:flaky)(1)", "Succeeded", "0", "<flaky>"),
        ("item(4:broken)(1)", "Failed", "4", "<broken>"),
        ("item(5:d)(0)", "Succeeded", "0", "<d>"),
    ] {
        workflow.assert_node(node, phase, "");
        let outputs = &workflow.node(node)["outputs"];
        assert_eq!(
            (text(&outputs["exitCode"]), text(&outputs["parameters"][0]["value"])),
            (code, value),
            "{node}"
        );
    }
    for pod in workflow.pods() {
        wait_until("the pod to end", || running_containers(&ns.all("Pod").get(name_of(&pod))).is_empty());
    }
    let logs = ns.podreeve(&["logs", &workflow.name]).succeeds();
    assert_eq!(logs.lines().count(), 2 * attempts.len(), "{logs}");
    for line in logs.lines() {
        let item = line.rsplit('-').next().unwrap();
        assert_contains(line, &format!(":{item})"));
    }
}

#[test]
fn an_items_deadline_counts_from_its_own_start_and_ends_only_that_item() {
    let ns = Namespace::new();
    let workflow = ns.submit_object(sharing(
        &ns,
        "1",
        &["600", "0"],
        "{activeDeadlineSeconds: 6, container: {sh: 'mark hosts $HOSTNAME; sleep {{inputs.parameters.v}}'}}",
    ));
    workflow.ends("Failed");
    workflow.assert_node("item(0:600)", "Failed", "deadline");
    workflow.assert_node("item(1:0)", "Succeeded", "");
    let hosts = ns.marks.lines("hosts");
    assert_eq!(hosts[0], hosts[1]);
}

#[test]
fn an_item_finds_the_files_on_a_claim_but_no_process_or_output_of_the_one_before() {
    let ns = with_store("password");
    let mut manifest = sharing(
        &ns,
        "1",
        &["a", "b", "c"],
        r#"{
          outputs: {
            parameters: [{name: p, valueFrom: {path: /tmp/p, default: none}}],
            artifacts: [
              {name: own, path: /tmp/own, archive: {none: {}}},
              {name: kept, path: "/work/{{inputs.parameters.v}}", archive: {none: {}}}]},
          container: {
            env: [{name: V, value: "{{inputs.parameters.v}}"}],
            volumeMounts: [{name: work, mountPath: /work}],
            sh: 'echo $V: $(ls /work) $(ls /tmp/p /tmp/own 2>/dev/null) $(pidof sleep) >>found;
                 mark hosts $HOSTNAME; [ $V = b ] || echo $V >/tmp/p; echo $V >>/tmp/own; echo $V >/work/$V; echo said $V;
                 setsid sh -c "trap \"\" TERM; exec sleep 600" >/dev/null 2>&1 &
                 until [ "$(pidof sleep)" ]; do :; done'}}"#,
    );
    manifest["spec"]["archiveLogs"] = true.into();
    manifest["spec"]["podSpecPatch"] = "terminationGracePeriodSeconds: 2".into();
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    manifest["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "work"}, "spec": claim}]);
    let workflow = ns.submit_object(manifest);
    workflow.succeeds();
    assert_eq!(BTreeSet::from_iter(ns.marks.lines("hosts")).len(), 1);
    assert_eq!(ns.marks.lines("found"), ["a:", "b: a", "c: a b"]);
    for (node, item, value) in [("item(0:a)", "a", "a"), ("item(1:b)", "b", "none"), ("item(2:c)", "c", "c")]
    {
        assert_eq!(workflow.node(node)["outputs"]["parameters"][0]["value"], value);
        assert_eq!(stored(&workflow, node, "own"), format!("{item}\n"));
        assert_eq!(stored(&workflow, node, "kept"), format!("{item}\n"));
        assert_eq!(stored(&workflow, node, "main-logs"), format!("said {item}\n"));
    }
}

/// Its items run in the order of their names, and `b` does not end by itself.
const STUCK_AT_B: &str =
    "{container: {sh: 'mark ran {{inputs.parameters.v}}; [ {{inputs.parameters.v}} != b ] || sleep 600'}}";

/// Of the items `a` to `d`, each has run once, and all but `b` have succeeded.
#[track_caller]
fn assert_only_b_fails(ns: &Namespace, workflow: &Workflow, phase: &str, message: &str) {
    workflow.ends("Failed");
    workflow.assert_node("item(1:b)", phase, message);
    for node in ["item(0:a)", "item(2:c)", "item(3:d)"] {
        workflow.assert_node(node, "Succeeded", "");
    }
    assert_eq!(sorted(ns.marks.lines("ran")), ["a", "b", "c", "d"]);
}

#[test]
fn a_deleted_pod_disrupts_only_the_item_that_it_runs() {
    let ns = Namespace::new();
    let workflow = ns.submit_object(sharing(&ns, "1", &["a", "b", "c", "d"], STUCK_AT_B));
    ns.marks.wait("ran", 2);
    workflow.reaches("item(0:a)", "Succeeded");
    ns.all("Pod").delete(name_of(&workflow.pods()[0]));
    assert_only_b_fails(&ns, &workflow, "Error", "pod deleted");
}

/// Runs four items on one pod, of which the second runs `eat`.
#[track_caller]
fn check_only_b_is_oom_killed(eat: &str) {
    let ns = Namespace::new();
    let work = json!({
        "container": {
            "env": [{"name": "V", "value": "{{inputs.parameters.v}}"}],
            "sh": format!("mark ran $V; case $V in b) {eat};; esac"),
            "resources": {"limits": {"memory": "32Mi", "cpu": "500m"}, "requests": {"memory": "32Mi", "cpu": "500m"}},
            "volumeMounts": [{"name": "memory", "mountPath": "/memory"}],
        },
        "volumes": [{"name": "memory", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}}],
    });
    let workflow = ns.submit_object(sharing(&ns, "1", &["a", "b", "c", "d"], &work.to_string()));
    assert_only_b_fails(&ns, &workflow, "Failed", "OOMKilled");
}

#[test]
fn an_item_that_is_killed_for_memory_fails_alone() {
    check_only_b_is_oom_killed("tail /dev/zero");
}

/// With cgroup v2 the kernel kills the whole container. With v1 it picks one victim, so make that the executor.
#[test]
fn a_container_that_is_killed_for_memory_fails_only_the_item_that_it_runs() {
    check_only_b_is_oom_killed(
        "echo 1000 >/proc/1/oom_score_adj; head -c 64m /dev/zero >/memory/ballast; sleep 600",
    );
}

#[test]
fn a_stop_ends_the_running_item_and_starts_no_other() {
    let ns = Namespace::new();
    let workflow = ns.submit_object(sharing(&ns, "1", &["a", "b", "c"], STUCK_AT_B));
    ns.marks.wait("ran", 2);
    workflow.edit(json!({"shutdown": "Stop"}));
    workflow.ends("Failed");
    workflow.assert_node("item(0:a)", "Succeeded", "");
    workflow.assert_node("item(1:b)", "Failed", "");
    wait_until("the pod to end", || workflow.pods().iter().all(|pod| running_containers(pod).is_empty()));
    assert_eq!((ns.marks.lines("ran"), ns.marks.processes()), (vec!["a".to_owned(), "b".to_owned()], 0));
}

#[test]
fn an_injected_sidecar_is_stopped_together_with_the_running_item() {
    let ns = Namespace::new();
    ns.inject_sidecar();
    let template = r#"{
        podSpecPatch: '{"terminationGracePeriodSeconds": 45}',
        container: {sh: 'trap "" TERM; mark ran; await go'}}"#;
    let workflow = ns.submit_object(sharing(&ns, "1", &["a", "b"], template));
    ns.marks.wait("ran", 1);
    workflow.edit(json!({"shutdown": "Terminate"}));
    wait_until("the kubelet to be asked", || workflow.pods()[0]["spec"]["activeDeadlineSeconds"] == 1);
    workflow.assert_node("item(0:a)", "Running", "");
    ns.marks.set("go");
    workflow.ends("Failed");
    workflow.assert_node("item(0:a)", "Failed", "Terminate");
    assert_eq!(running_containers(&workflow.pods()[0]), [""; 0]);
    assert_eq!(ns.marks.lines("ran").len(), 1);
}

#[test]
fn pod_gc_goes_by_how_the_loop_has_ended() {
    let ns = Namespace::new();
    let submit = |codes: &[&str]| {
        let mut manifest = sharing(&ns, "1", codes, "{container: {sh: 'exit {{inputs.parameters.v}}'}}");
        manifest["spec"]["podGC"] = json!({"strategy": "OnPodSuccess", "deleteDelayDuration": "0s"});
        ns.submit_object(manifest)
    };
    let (failed, succeeded) = (submit(&["1", "0"]), submit(&["0", "0"]));
    failed.ends("Failed");
    succeeded.succeeds();
    wait_until("the pod of the loop that succeeded to go", || succeeded.pods().is_empty());
    let is_kept = |pod: &Value| {
        pod["metadata"]["finalizers"].is_null() && pod["metadata"]["deletionTimestamp"].is_null()
    };
    wait_until("the other to be let go", || matches!(&failed.pods()[..], [pod] if is_kept(pod)));
}

#[test]
fn an_item_whose_pod_differs_gets_an_ordinary_one_and_timeline_says_why() {
    let ns = Namespace::new();
    let workflow = ns.submit_object(sharing(
        &ns,
        "1",
        &["a", "b"],
        r#"{
          metadata: {labels: {item: "{{inputs.parameters.v}}"}},
          container: {
            env: [{name: LABEL, valueFrom: {fieldRef: {fieldPath: "metadata.labels['item']"}}}],
            sh: "mark ran {{inputs.parameters.v}}=$LABEL"}}"#,
    ));
    workflow.succeeds();
    assert_eq!(sorted(ns.marks.lines("ran")), ["a=a", "b=b"]);
    assert_contains(
        &ns.podreeve(&["timeline", &workflow.name]).succeeds(),
        "its pod differs from the other items'",
    );
}
