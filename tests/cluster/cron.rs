//! CronWorkflows on the real API server. `crates/engine/tests/cron.rs` has their rules.

use crate::harness::*;

pub fn every_two_seconds(ns: &Namespace, more: &str) {
    ns.create(&format!(
        r#"
        apiVersion: argoproj.io/v1alpha1
        kind: CronWorkflow
        metadata: {{name: tick}}
        spec:
          schedules: ["@every 2s"]
          {more}
          workflowMetadata: {{labels: {{team: a}}}}
          workflowSpec:
            entrypoint: main
            templates: [{{name: main, suspend: {{duration: "0"}}}}]
        "#
    ));
}

#[test]
fn runs_are_made_counted_and_pruned_until_the_stop_strategy_holds() {
    let ns = Namespace::new();
    every_two_seconds(
        &ns,
        "concurrencyPolicy: Forbid\n          successfulJobsHistoryLimit: 1\n          stopStrategy: {expression: cronworkflow.succeeded >= 3}",
    );
    let status = wait_for("it to stop", || {
        Some(ns.all("CronWorkflow").get("tick")["status"].take())
            .filter(|status| status["phase"] == "Stopped")
    });
    assert_eq!((&status["succeeded"], &status["active"]), (&json!(3), &json!([])));
    let kept = wait_for("one run to be left", || {
        Some(ns.all("Workflow").labelled("team=a")).filter(|runs| runs.len() == 1)
    });
    let (metadata, last) = (&kept[0]["metadata"], time(&status["lastScheduledTime"]));
    assert_eq!(metadata["name"], format!("tick-{}", last.as_second()));
    assert_eq!(time(&metadata["annotations"]["workflows.argoproj.io/scheduled-time"]), last);
}

#[test]
fn a_backfill_runs_each_time_once_and_in_turn() {
    let ns = Namespace::new();
    let run = ns.manifest(
        r#"
        activeDeadlineSeconds: 200
        templates:
          - name: main
            container: {sh: "mark runs {{workflow.scheduledTime}}; mark days '{{workflow.parameters.day}}'; await go"}
        "#,
    );
    let spec = json!({"schedules": ["@daily"], "suspend": true, "workflowSpec": run["spec"]});
    let cron = json!({"apiVersion": run["apiVersion"], "kind": "CronWorkflow", "metadata": {"name": "c"}, "spec": spec});
    ns.podreeve_reading(
        &["cron", "create", "-", "-p", "day=today", "--schedule=0 6 * * *"],
        &cron.to_string(),
    )
    .succeeds();
    let backfill = |end| {
        ns.podreeve(&["cron", "backfill", "c", "--argname=day", "--start=2020-01-01", "--end", end])
            .succeeds()
    };

    assert_eq!(backfill("2020-01-02"), "workflow c-backfill-1577858400 submitted\n");
    ns.marks.wait("runs", 1);
    let repeated =
        "workflow c-backfill-1577858400 already exists\nworkflow c-backfill-1577944800 submitted\n";
    assert_eq!(backfill("2020-01-03"), repeated);
    let second = Workflow::named(&ns, "c-backfill-1577944800");
    second.wait_for("its turn", |status| text(&status["message"]).contains("c-backfill").then_some(()));
    ns.marks.set("go");
    second.succeeds();
    assert_eq!(ns.marks.lines("runs"), ["2020-01-01T06:00:00Z", "2020-01-02T06:00:00Z"]);
    assert_eq!(ns.marks.lines("days")[1], "2020-01-02 06:00:00 +0000 UTC");
}
