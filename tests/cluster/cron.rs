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
