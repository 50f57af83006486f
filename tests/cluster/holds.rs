//! `podreeve debug`, and Argo's pause variables.

use crate::harness::*;

#[test]
fn a_running_step_is_held_when_it_fails_and_can_be_entered_and_released() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: main
            steps:
              - [{name: first, template: job, continueOn: {failed: true}}, {name: witness, template: paused}]
              - [{name: second, template: last}]
          - {name: paused, container: {sh: "true", env: [{name: ARGO_DEBUG_PAUSE_BEFORE, value: "true"}]}}
          - name: job
            container: {sh: "echo left >/tmp/clue; mark started; await go; exit 3", env: [{name: OWN, value: set}]}
          - {name: last, container: {sh: "mark second"}}
        "#,
    );
    let debug = |words: &[&str]| ns.podreeve(&[&["debug", &workflow.name], words].concat());
    ns.marks.wait("started", 1);
    assert_contains(&debug(&["frist", "--after"]).exits(2).errors, "the nearest are first");
    debug(&["first", "--on-failure"]).succeeds();
    debug(&["second", "--before"]).succeeds();
    // Nothing shows that an executor has its hold. But this release is sent after it, and has further to go.
    workflow.says("witness", "held for debugging");
    debug(&["witness", "--release"]).succeeds();
    workflow.reaches("witness", "Succeeded");
    ns.marks.set("go");

    workflow.says("first", "held for debugging after exit code 3, until ");
    let typed = "echo $(cat /tmp/clue) $OWN $PWD ${PODREEVE_SPEC_0-none}; exit 5";
    let shell = ns.podreeve_reading(&["debug", &workflow.name, "--shell"], typed).exits(5);
    assert_eq!(shell.output, "left set /marks none\n");
    assert_contains(&debug(&["first", "--release"]).succeeds(), "released first");

    workflow.says("second", "held for debugging before its command");
    workflow.assert_node("first", "Failed", "exit code 3");
    assert_eq!(ns.marks.count("second"), 0);
    debug(&["--release"]).succeeds();
    workflow.succeeds();
    assert_eq!((ns.marks.count("started"), ns.marks.count("second")), (1, 1));
}

#[test]
fn argos_pause_ends_with_its_marker_a_release_or_a_stop() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        securityContext: {runAsUser: 1000}
        templates:
          - name: main
            steps:
              - - {name: marked, template: before}
                - {name: released, template: before}
                - {name: stopped, template: before}
                - {name: done, template: after}
          - name: before
            container: {sh: "mark ran", env: [{name: ARGO_DEBUG_PAUSE_BEFORE, value: "true"}]}
          - name: after
            container: {sh: "true", env: [{name: ARGO_DEBUG_PAUSE_AFTER, value: "true"}]}
        "#,
    );
    for step in ["marked", "released", "stopped", "done"] {
        workflow.says(step, "held for debugging");
    }
    assert_contains(&ns.podreeve(&["debug", &workflow.name, "--shell"]).exits(2).errors, "name one step");
    // The container may end before the shell has.
    ns.podreeve_reading(
        &["debug", &workflow.name, "marked", "--shell"],
        "touch /var/run/argo/ctr/main/before",
    );
    ns.podreeve(&["debug", &workflow.name, "released", "--release"]).succeeds();
    workflow.reaches("marked", "Succeeded");
    workflow.reaches("released", "Succeeded");

    workflow.edit(json!({"shutdown": "Terminate"}));
    workflow.ends("Failed");
    workflow.assert_node("stopped", "Failed", "");
    workflow.assert_node("done", "Succeeded", "");
    assert_eq!((ns.marks.count("ran"), ns.marks.processes()), (2, 0));
}

#[test]
fn no_step_starts_while_the_holds_cannot_be_read() {
    let ns = Namespace::new();
    let [corrected, terminated] = [r#"{"holds": [{"when": "before"}]}"#, r#"{"hold": []}"#].map(|holds| {
        let mut manifest = ns.manifest("templates: [{name: work, container: {sh: mark ran}}]");
        manifest["metadata"]["annotations"] = json!({"podreeve.dev/holds": holds});
        ns.submit_object(manifest)
    });
    corrected.says("", "podreeve.dev/holds to be corrected or removed: missing field `until`");
    terminated.says("", "unknown field `hold`");
    assert_contains(&ns.podreeve(&["why", &corrected.name]).succeeds(), "holds cannot be read");
    terminated.edit(json!({"shutdown": "Terminate"}));
    terminated.ends("Failed");
    assert!(ns.pod_creates().is_empty());
    ns.all("Workflow")
        .patch(&corrected.name, json!({"metadata": {"annotations": {"podreeve.dev/holds": "{}"}}}));
    corrected.succeeds();
    assert_eq!(ns.marks.count("ran"), 1);
}
