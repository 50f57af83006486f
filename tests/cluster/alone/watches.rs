//! The controller's watches and its Lease, when a connection goes silent, a right goes, or an object is too deep.

use crate::harness::*;

#[test]
fn connections_that_go_silent_cost_no_lease_and_are_replaced_within_30_seconds() {
    let cluster = Cluster::alone();
    // Workflows side by side leave several idle connections.
    let busy: Vec<_> =
        (0..8).map(|_| cluster.submit("templates: [{name: a, suspend: {duration: '0'}}]")).collect();
    busy.iter().for_each(|workflow| drop(workflow.succeeds()));
    let leader = cluster.leader();
    cluster.silence(text(&cluster.controller_objects("Pod").get(&leader.pod)["status"]["podIP"]));
    let silenced = Timestamp::now();
    assert_within(30, silenced, time(&cluster.trial()["status"]["startedAt"]), "seeing a new workflow");
    assert_eq!(cluster.leader().lease["acquireTime"], leader.lease["acquireTime"]);
    assert_contains(&cluster.controller_log(), "has gone silent");
}

#[test]
fn a_leader_that_cannot_watch_pods_is_not_ready_and_hands_over() {
    let cluster = Cluster::alone();
    let leader = cluster.leader();
    cluster.revoke(&[("pods", "watch")]);
    wait_until("the leader to be not Ready", || leader.readiness().contains("cannot watch"));
    assert_ne!(leader.successor().pod, leader.pod);
    cluster.upgrade();
    cluster.submit("templates: [{name: work, container: {sh: 'true'}}]").succeeds();
}

#[test]
fn an_object_that_is_nested_too_deep_fails_alone_by_the_name_of_the_limit() {
    const LIMIT: &str = "nested more than 100 levels deep";
    let cluster = Cluster::alone();
    let shell = Shell::new(&cluster);
    let spec = |depth: usize| {
        let steps = json!([[{"name": "a", "template": "rest", "withItems": ["DEEP"]}]]);
        let templates =
            json!([{"name": "main", "steps": steps}, {"name": "rest", "suspend": {"duration": "0"}}]);
        let deep = format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
        json!({"entrypoint": "main", "podPriorityClassName": "private", "templates": templates})
            .to_string()
            .replace(r#""DEEP""#, &deep)
    };
    // The harness could not parse the answer.
    let create = |kind: &str, name: &str, spec: &str| {
        let head = format!(
            r#""apiVersion": "argoproj.io/v1alpha1", "kind": "{kind}", "metadata": {{"name": "{name}"}}"#
        );
        std::fs::write(shell.path().join("deep.json"), format!(r#"{{{head}, "spec": {spec}}}"#)).unwrap();
        shell.run(&format!("kubectl -n {} create -f deep.json", cluster.name));
    };
    cluster.stop_controller();
    create("Workflow", "listed", &spec(118));
    create("Workflow", "deeper", &spec(3000));
    create("Workflow", "allowed", &spec(90));
    create("WorkflowTemplate", "deep", &spec(200));
    create("Workflow", "referring", r#"{"workflowTemplateRef": {"name": "deep"}}"#);
    create(
        "CronWorkflow",
        "deep",
        &format!(r#"{{"schedules": ["0 0 1 1 *"], "workflowSpec": {}}}"#, spec(200)),
    );
    assert_contains(&cluster.podreeve(&["list"]).succeeds(), "deeper");

    cluster.start_controller();
    Workflow::named(&cluster, "allowed").succeeds();
    create("Workflow", "watched", &spec(200));
    for name in ["listed", "deeper", "referring", "watched"] {
        cluster.podreeve(&["wait", name]);
        assert_contains(text(&Workflow::named(&cluster, name).ends("Failed")["message"]), LIMIT);
    }
    let conditions =
        format!("kubectl -n {} get cronworkflow deep -o 'jsonpath={{.status.conditions}}'", cluster.name);
    wait_until("the CronWorkflow to name the limit", || shell.run(&conditions).contains(LIMIT));
    assert!(!cluster.controller_log().contains("private"));
}
