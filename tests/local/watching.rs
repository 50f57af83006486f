//! Stalls, progress, checkpoints, `top` and `restart` in a local run.

use serde_json::Value;

use crate::harness::{Running, Scratch, eventually, program, run, workflow};

#[test]
fn a_stalled_step_is_retried_from_its_checkpoint() {
    let outcome = run(&workflow(
        r#"
        templates:
          - name: main
            retryStrategy: {limit: 1}
            metadata: {annotations: {podreeve.dev/stall-timeout: 1s, podreeve.dev/checkpoint: /state}}
            container:
              image: busybox
              command: [sh, -c, "cat /state/note 2>/dev/null && exit; echo resumed >/state/note; exec sleep 600"]
        "#,
    ))
    .exits(0)
    .says("(1): resumed");
    let message = outcome.node("w(0)")["message"].as_str().unwrap();
    assert!(
        message.starts_with("stalled: no output, progress, CPU or I/O for 1s; its checkpoint is saved\n"),
        "{message}"
    );
}

#[test]
fn a_run_that_is_under_way_can_be_measured_and_restarted() {
    let scratch = Scratch::new();
    let manifest = workflow(
        r#"
        templates:
          - name: main
            metadata: {annotations: {podreeve.dev/checkpoint: /state}}
            container:
              image: busybox
              command: [sh, -c, "mkdir /state/ran || exit 0; echo 3/4 >$ARGO_PROGRESS_FILE; exec sleep 600"]
        "#,
    );
    let running = scratch.start(&manifest, &["-o", "json"]);
    let ask =
        |words: &[&str]| Running::start(scratch.command(&program()).args(words).arg("--local")).finish();
    eventually("it is idle, with its progress shown", || {
        let step: &Value = &ask(&["top", "w", "-o", "json"]).workflow["steps"][0];
        step["progress"] == "3/4"
            && step["idleSeconds"].as_f64() >= Some(1.0)
            && step["memoryBytes"].as_u64() > Some(0)
    });
    assert!(ask(&["why", "w"]).output.contains("it has been idle for"));
    ask(&["restart", "w", "main"]).exits(0);
    running.finish().exits(0);
    assert_eq!(ask(&["top", "w", "-o", "json"]).workflow["templates"][0]["attempts"], 2);
}

#[test]
fn lint_knows_of_a_missing_repository_from_the_controllers_settings() {
    let scratch = Scratch::new();
    let template = "{name: main, annotations: {podreeve.dev/checkpoint: /state}, container: {image: i}}";
    scratch.write("w.yaml", workflow(&format!("templates: [{template}]")));
    scratch.write("settings.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: podreeve}}");
    let lint = |words: &[&str]| {
        Running::start(scratch.command(&program()).args(["lint", "w.yaml"]).args(words)).finish()
    };
    lint(&[]).exits(0);
    let report = lint(&["--config", "settings.yaml"]).exits(1).output;
    assert!(report.contains("`podreeve.dev/checkpoint` needs an artifact repository"), "{report}");
}
