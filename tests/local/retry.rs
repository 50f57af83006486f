//! `retry --local`, which goes on with a recorded run.

use std::fs;

use nix::sys::signal::Signal;

use crate::harness::{Outcome, Running, Scratch, eventually, program, script, workflow};

fn podreeve(scratch: &Scratch, line: &str) -> Outcome {
    let mut command = scratch.command(&program());
    // A retry finds the run's files from any folder.
    Running::start(command.current_dir("/").args(line.split(' '))).finish()
}

/// `make` leaves a result, an artifact and a file on a volume. `check` reads them, and exits with `code`.
fn chain(settings: &str) -> String {
    workflow(&format!(
        r#"
        {settings}
        arguments: {{parameters: [{{name: code, value: "3"}}]}}
        volumeClaimTemplates: [{{metadata: {{name: data}}}}]
        onExit: bye
        templates:
        - name: main
          steps:
          - [{{name: make, template: make}}]
          - - name: check
              template: check
              arguments:
                parameters: [{{name: said, value: "{{{{steps.make.outputs.result}}}}"}}]
                artifacts: [{{name: file, from: "{{{{steps.make.outputs.artifacts.file}}}}"}}]
        - name: make
          outputs: {{artifacts: [{{name: file, path: /tmp/file}}]}}
          script:
            image: busybox
            command: [sh, -e]
            volumeMounts: [{{name: data, mountPath: /data}}]
            source: echo result; echo artifact >/tmp/file; echo volume >/data/file
        - name: check
          inputs: {{parameters: [{{name: said}}], artifacts: [{{name: file, path: /in/file}}]}}
          script:
            image: busybox
            command: [sh]
            volumeMounts: [{{name: data, mountPath: /data}}]
            source: echo {{{{inputs.parameters.said}}}} $(cat /in/file) $(cat /data/file 2>/dev/null); exit {{{{workflow.parameters.code}}}}
        - {{name: bye, container: {{image: busybox, command: [echo, "{{{{workflow.status}}}}"]}}}}
        "#
    ))
}

#[test]
fn a_retry_runs_only_the_failed_step_with_what_the_earlier_ones_left() {
    let scratch = Scratch::new();
    let first = scratch.start(&chain(""), &["-o", "json"]).finish().exits(1);
    assert!(!first.errors.contains("{\""), "a helper's JSON is among the steps' lines:\n{}", first.errors);
    podreeve(&scratch, "retry --local w").exits(1);

    let retried = podreeve(&scratch, "retry --local @latest -p code=0 -o json").exits(0);
    assert_eq!((retried.log("make"), retried.log("check")), (vec![], vec!["result artifact volume"]));
    assert_eq!(retried.node("w[0].make")["startedAt"], first.node("w[0].make")["startedAt"]);
    assert_eq!(podreeve(&scratch, "get --local w -o json").workflow, retried.workflow);
    assert_eq!(podreeve(&scratch, "logs --local w make").output, "result\n");
    assert_eq!(podreeve(&scratch, "logs --local w w.onExit").output, "Succeeded\n");

    podreeve(&scratch, "retry --local w").exits(2).says("cannot retry w: it has succeeded");
    let line = "retry --local w --restart-successful --node-field-selector displayName=check -o json";
    assert_eq!(podreeve(&scratch, line).exits(0).log("check"), ["result artifact"]);
}

#[test]
fn a_claim_that_volume_claim_gc_has_deleted_is_empty_in_the_retry() {
    let scratch = Scratch::new();
    let manifest = chain("volumeClaimGC: {strategy: OnWorkflowCompletion}");
    scratch.start(&manifest, &["--artifacts", "kept"]).finish().exits(1);
    let retried = podreeve(&scratch, "retry --local w -p code=0 -o json").exits(0);
    assert_eq!(retried.log("check"), ["result artifact"]);
}

#[test]
fn a_retry_reads_secrets_again_and_drops_the_old_log() {
    let scratch = Scratch::new();
    let secret = |word| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{WORD: {word}}}}}")
    };
    let manifest = workflow(
        "templates: [{name: main, container: {image: busybox, envFrom: [{secretRef: {name: s}}],
          command: [sh, -c, 'test $WORD = right || { echo denied; exit 1; }']}}]",
    );
    scratch.write("secret.yaml", secret("wrong"));
    scratch.start(&manifest, &["secret.yaml"]).finish().exits(1);
    scratch.write("secret.yaml", secret("right"));
    fs::remove_file(scratch.path().join("w.yaml")).unwrap();
    podreeve(&scratch, "retry --local w").exits(0).says("w.yaml cannot be read again");
    assert_eq!(podreeve(&scratch, "logs --local w").exits(0).output, "");
}

#[test]
fn a_run_can_be_retried_once_it_is_killed_and_not_before() {
    let scratch = Scratch::new();
    let manifest = script("echo up; sleep {{workflow.parameters.time}}");
    let mut running = scratch.start(&manifest, &["-o", "json", "-p", "time=9999"]);
    running.wait_for("w: up");
    podreeve(&scratch, "retry --local w").exits(2).says("it is still running");
    let phase = || podreeve(&scratch, "get --local w -o json").workflow["status"]["phase"].clone();
    eventually("the run is recorded as running", || phase() == "Running");

    running.signal(Signal::SIGKILL);
    running.finish();
    assert_eq!(podreeve(&scratch, "retry --local w -p time=0 -o json").exits(0).log("w"), ["up"]);
    podreeve(&scratch, "retry --local other").exits(2).says("other");
}
