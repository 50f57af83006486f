//! `retryStrategy` with real pods. The engine's own tests cover its many combinations.

use crate::harness::*;

#[test]
fn a_step_is_retried_up_to_its_limit_with_one_create_for_each_attempt() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        retryStrategy: {limit: "2"}
        templates: [{name: fail, container: {sh: "mark try {{retries}}; exit 1"}}]
        "#,
    );
    workflow.ends("Failed");
    workflow.assert_node("", "Failed", "No more retries left");
    assert_eq!(ns.marks.lines("try"), ["0", "1", "2"]);
    assert_eq!(ns.pod_creates().len(), 3);
}

#[test]
fn each_policy_retries_what_it_names() {
    let ns = Namespace::new();
    // A missing output is an Error, and an exit status is a Failure.
    let (failure, error) = ("exit 1", "true");
    let cases = [
        ("Always", failure, true),
        ("Always", error, true),
        ("OnFailure", failure, true),
        ("OnFailure", error, false),
        ("OnError", failure, false),
        ("OnError", error, true),
        ("OnTransientError", failure, false),
    ];
    let submit = |(policy, script, _)| {
        ns.submit(&format!(
            r#"
            templates:
              - name: work
                retryStrategy: {{limit: 1, retryPolicy: {policy}}}
                container: {{sh: "{script}"}}
                outputs: {{parameters: [{{name: missing, valueFrom: {{path: /missing}}}}]}}
            "#
        ))
    };
    for (workflow, (policy, script, retried)) in cases.map(submit).iter().zip(cases) {
        workflow.ends(if script == failure { "Failed" } else { "Error" });
        assert_eq!(workflow.has_node("(1)"), retried, "{policy} after `{script}`");
    }
}

#[test]
fn an_expression_sees_the_last_attempt() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: fail
            retryStrategy: {limit: 9, expression: "asInt(lastRetry.exitCode) < 11 && lastRetry.status == 'Failed'"}
            container: {sh: "mark try; exit 1{{retries}}"}
        "#,
    );
    workflow.ends("Failed");
    workflow.assert_node("", "Failed", "expression evaluated to false");
    assert_eq!(ns.marks.count("try"), 2);
}

#[test]
fn steps_and_dags_are_retried_as_a_whole() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: outer
            retryStrategy: {limit: 1}
            steps: [[{name: graph, template: inner}]]
          - name: inner
            retryStrategy: {limit: 1}
            dag: {tasks: [{name: flaky, template: flaky}]}
          - {name: flaky, container: {sh: "mark try; [ `wc -l <try` = 4 ]"}}
        "#,
    );
    workflow.succeeds();
    assert_eq!(ns.marks.count("try"), 4);
}

#[test]
fn a_backoff_grows_to_its_cap_and_says_so() {
    let ns = Namespace::new();
    // Uncapped, the second wait would be 50 minutes.
    let workflow = ns.submit(
        r#"
        templates:
          - name: fail
            retryStrategy: {limit: 2, backoff: {duration: 3s, factor: 1000, cap: 10s}}
            container: {sh: "mark try-{{retries}}; exit 1"}
        "#,
    );
    let versions = ns.all("Workflow").history();
    workflow.ends("Failed");
    let gap = |from: &str, to: &str| ns.marks.time(to).duration_since(ns.marks.time(from)).as_secs();
    // The status keeps whole seconds.
    assert!(gap("try-0", "try-1") >= 2 && gap("try-1", "try-2") >= 9);
    let said = |version: &Value| version["status"]["nodes"][&workflow.name]["message"] == "Backoff for 10s";
    assert!(versions.versions().iter().any(said));
}

#[test]
fn max_duration_ends_the_attempt_that_is_running() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: slow
            retryStrategy: {limit: 9, backoff: {duration: 1s, maxDuration: 10s}}
            container: {sh: sleep 600}
        "#,
    );
    workflow.ends("Failed");
    workflow.assert_node("", "Failed", "Max duration limit exceeded");
    assert_eq!(ns.marks.processes(), 0);
}

#[test]
fn node_anti_affinity_moves_a_retry_to_another_node() {
    let ns = Namespace::new();
    // The template's own preference would otherwise put both attempts on node2.
    let workflow = ns.submit(
        r#"
        templates:
          - name: flaky
            retryStrategy: {limit: 1, affinity: {nodeAntiAffinity: {}}}
            affinity:
              nodeAffinity:
                preferredDuringSchedulingIgnoredDuringExecution:
                  - weight: 1
                    preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node2]}]}
            container: {sh: "[ {{retries}} = 1 ]"}
        "#,
    );
    workflow.succeeds();
    assert_ne!(workflow.node("(0)")["hostNodeName"], workflow.node("(1)")["hostNodeName"]);
}
