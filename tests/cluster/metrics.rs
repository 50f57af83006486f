//! The controller's own metrics. Other tests add to them too, so each is checked for at least its part.

use std::fs;

use regex::Regex;

use crate::harness::*;

#[test]
fn a_workflow_shows_in_the_gauges_while_it_runs_and_in_the_counters_when_it_has_ended() {
    let ns = Namespace::new();
    let counters = [
        r#"podreeve_workflows_ended_total{phase="Failed"}"#,
        r#"podreeve_attempts_ended_total{cause="completed",phase="Succeeded"}"#,
        r#"podreeve_attempts_ended_total{cause="exited",phase="Failed"}"#,
        "podreeve_hand_off_seconds_count",
    ];
    let before = counters.map(metric);
    let workflow = ns.submit(
        r#"
        templates:
          - name: main
            steps:
              - [{name: first, template: gated}]
              - [{name: second, template: fail}, {name: pause, template: pause}]
          - {name: gated, container: {sh: await go}}
          - {name: fail, container: {sh: exit 3}}
          - {name: pause, suspend: {}}
        "#,
    );
    for gauge in [r#"workflows{phase="Running"}"#, r#"attempts{phase="Running"}"#, "executors", "leading"] {
        wait_until(gauge, || metric(&format!("podreeve_{gauge}")) >= 1.0);
    }
    workflow.reaches("first", "Running");
    for gauge in [
        r#"gauge{phase="Running"}"#,
        r#"pods_gauge{phase="Running"}"#,
        r#"workflow_condition{status="True",type="PodRunning"}"#,
        r#"k8s_request_total{kind="pods",status_code="201",verb="Create"}"#,
        r#"log_messages{level="info"}"#,
        "operation_duration_seconds_count",
        "is_leader",
    ] {
        wait_until(gauge, || metric(&format!("argo_workflows_{gauge}")) >= 1.0);
    }
    ns.marks.set("go");
    workflow.reaches("second", "Failed");
    wait_until("the wait", || metric(r#"podreeve_waits{reason="suspension"}"#) >= 1.0);
    ns.podreeve(&["resume", &workflow.name]).succeeds();
    workflow.ends("Failed");
    for (counter, before) in counters.into_iter().zip(before) {
        wait_until(counter, || metric(counter) > before);
    }
    for (name, phase, count) in [
        ("total_count", "Running", 1.0),
        ("total_count", "Failed", 1.0),
        ("pods_total_count", "Pending", 2.0),
        ("pods_total_count", "Succeeded", 1.0),
        ("pods_total_count", "Failed", 1.0),
    ] {
        let series = format!(r#"argo_workflows_{name}{{namespace="{}",phase="{phase}"}}"#, ns.name);
        wait_until(&series, || metric(&series) == count);
    }

    // This one is on the page only after a failure, and `alone::throttling` reads it.
    let page = metrics() + "podreeve_api_errors_total";
    assert!(!page.lines().any(|line| line.starts_with("podreeve_") && line.contains(" -")), "{page}");
    let series = Regex::new(r"podreeve_\w+").unwrap();
    for file in ["docs/monitoring.md", "deploy/monitoring/alerts.yaml"] {
        let text = fs::read_to_string(format!("{PROJECT}/{file}")).unwrap();
        for name in series.find_iter(&text) {
            assert_contains(&page, name.as_str());
        }
    }
}
