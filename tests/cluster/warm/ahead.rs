//! Pods that are made while the step before them runs.

use jiff::ToSpan;

use super::{assert_ran_in, name_of, pods_for, stored, submit_warm, waiting_pod};
use crate::artifacts::with_store;
use crate::harness::*;

#[test]
fn a_waiting_pod_gets_an_earlier_output_and_expands_variables_as_an_ordinary_pod_does() {
    let ns = Namespace::new();
    ns.create("{kind: ConfigMap, metadata: {name: words}, data: {MAPPED: from-map}}");
    ns.create("{kind: Secret, metadata: {name: words}, stringData: {key: from-secret}}");
    let spec = r#"
        templates:
          - name: main
            steps:
              - [{name: first, template: first}]
              - - {name: command, template: command, arguments: &word {parameters: [{name: word, value: "{{steps.first.outputs.result}}"}]}}
                - {name: script, template: script, arguments: *word}
          - {name: first, container: {sh: "await go; echo pear"}}
          - name: command
            inputs: &input {parameters: [{name: word}]}
            container:
              image: busybox:test
              envFrom: [{configMapRef: {name: words}}]
              env:
                - {name: PLAIN, value: plain}
                - {name: SECRET, valueFrom: {secretKeyRef: {name: words, key: key}}}
                - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
                - {name: TAGGED, value: "{{inputs.parameters.word}} $$(PLAIN)"}
                - {name: BUILT, value: "$(PLAIN) $(SECRET) $(ABSENT)"}
              command: [sh, -c, 'printf "%s\n" "$@" "$TAGGED" "$BUILT" "$SECRET"; [ "$POD" = {{pod.name}} ]', sh]
              args: ["{{inputs.parameters.word}}", "$(TAGGED)", "$(MAPPED) $(SECRET)", "$$(PLAIN) $$$(PLAIN) $$", "$(PATH) $(ABSENT)"]
          - name: script
            inputs: *input
            script: {image: "busybox:test", command: [sh], source: "echo '{{inputs.parameters.word}} $$ $(HOSTNAME)'"}
    "#;
    let (warm, ordinary) = (submit_warm(&ns, "2", spec), ns.submit(spec));
    let waiting = ["command", "script"].map(|step| (step, waiting_pod(&warm, step)));
    ns.marks.set("go");
    warm.succeeds();
    ordinary.succeeds();
    for (step, pod) in waiting {
        assert_ran_in(&warm, step, &pod);
        assert!(name_of(&pod).starts_with(&format!("{}-{step}-", warm.name)), "{}", name_of(&pod));
        assert!(time(&warm.node(step)["startedAt"]) >= time(&warm.node("first")["finishedAt"]));
        assert_eq!(warm.log(step), ordinary.log(step));
    }
    let tagged = "pear $(PLAIN)";
    let arguments = format!("pear\n{tagged}\nfrom-map from-secret\n$(PLAIN) $plain $\n$(PATH) $(ABSENT)");
    assert_eq!(
        warm.log("command"),
        format!("{arguments}\n{tagged}\nplain from-secret $(ABSENT)\nfrom-secret\n")
    );
    assert_eq!(warm.log("script"), "pear $$ $(HOSTNAME)\n");
}

#[test]
fn a_step_with_a_sidecar_stores_its_artifacts_and_its_log_from_a_waiting_pod() {
    let ns = with_store("password");
    let workflow = submit_warm(
        &ns,
        "1",
        r#"
        archiveLogs: true
        templates:
          - {name: main, steps: [[{name: first, template: first}], [{name: make, template: make}]]}
          - {name: first, container: {sh: await go}}
          - name: make
            outputs: {artifacts: [{name: a, path: /tmp/a, archive: {none: {}}}]}
            container: {sh: "await beside; echo made >/tmp/a; echo said"}
            sidecars: [{name: beside, sh: "mark beside; sleep 600"}]
        "#,
    );
    let pod = waiting_pod(&workflow, "make");
    assert_eq!(ns.marks.count("beside"), 0, "the sidecar ran before its step was due");
    ns.marks.set("go");
    workflow.succeeds();
    assert_ran_in(&workflow, "make", &pod);
    assert_eq!(stored(&workflow, "make", "a"), "made\n");
    assert_eq!(stored(&workflow, "make", "main-logs"), "said\n");
    workflow.ended_pod("make");
}

#[test]
fn a_step_that_never_runs_leaves_no_pod() {
    let ns = Namespace::new();
    let submit = |script: &str, continues: bool| {
        let spec = r#"
            templates:
              - name: main
                steps:
                  - [{name: first, template: first, continueOn: {failed: CONTINUES}}]
                  - [{name: second, template: second, when: "{{steps.first.status}} == Succeeded"}]
                  - [{name: last, template: last}]
              - {name: first, container: {sh: "SCRIPT"}}
              - {name: second, container: {sh: mark ran}}
              - {name: last, suspend: {}}
        "#;
        submit_warm(&ns, "1", &spec.replace("SCRIPT", script).replace("CONTINUES", &continues.to_string()))
    };
    let (skipped, failed) = (submit("await go; exit 1", true), submit("await go; exit 1", false));
    let stopped = submit("await never", false);
    for workflow in [&skipped, &failed, &stopped] {
        waiting_pod(workflow, "second");
    }
    ns.marks.set("go");
    stopped.edit(json!({"shutdown": "Stop"}));

    // This workflow goes on, so its pod must go because of the skip alone.
    skipped.reaches("second", "Skipped");
    wait_until("the skipped step's pod to go", || pods_for(&skipped, "second").is_empty());
    for workflow in [&failed, &stopped] {
        workflow.ends("Failed");
        wait_until("the unused pod to go", || pods_for(workflow, "second").is_empty());
        assert!(!workflow.has_node("second"));
    }
    assert_eq!(ns.marks.count("ran"), 0);
}

#[test]
fn losing_an_unused_pod_costs_no_retry() {
    let ns = Namespace::new();
    let workflow = submit_warm(
        &ns,
        "2",
        r#"
        templates:
          - name: main
            steps: [[{name: first, template: first}], [{name: deleted, template: work}, {name: forced, template: work}]]
          - {name: first, container: {sh: await go}}
          - {name: work, retryStrategy: {limit: 1, retryPolicy: Always}, container: {sh: "mark ran {{retries}}"}}
        "#,
    );
    let [deleted, forced] = ["deleted(0)", "forced(0)"].map(|step| waiting_pod(&workflow, step));
    ns.all("Pod").delete(name_of(&deleted));
    ns.all("Pod").force_delete(name_of(&forced));
    // A start that is sent to a pod as it is lost is in doubt, so the pods must have gone first.
    for pod in [deleted, forced] {
        let uid = &pod["metadata"]["uid"];
        wait_until("the pod to go", || workflow.pods().iter().all(|it| it["metadata"]["uid"] != *uid));
    }
    ns.marks.set("go");
    workflow.succeeds();
    assert_eq!(ns.marks.lines("ran"), ["0", "0"]);
    assert!(!workflow.has_node("deleted(1)") && !workflow.has_node("forced(1)"));
}

#[test]
fn a_steps_deadline_counts_from_when_it_is_due() {
    let ns = Namespace::new();
    let workflow = submit_warm(
        &ns,
        "1",
        r#"
        templates:
          - {name: main, steps: [[{name: first, template: first}], [{name: slow, template: slow}]]}
          - {name: first, container: {sh: "await go; mark ended"}}
          - {name: slow, activeDeadlineSeconds: 6, container: {sh: "trap 'mark asked; exit 1' TERM; sleep 600 & wait"}}
        "#,
    );
    let pod = waiting_pod(&workflow, "slow");
    let limit = Timestamp::now() + 6.seconds();
    wait_until("the pod to be older than its step's deadline", || Timestamp::now() > limit);
    ns.marks.set("go");
    workflow.ends("Failed");
    workflow.assert_node("slow", "Failed", "deadline");
    assert_ran_in(&workflow, "slow", &pod);
    assert!(ns.marks.time("asked") >= ns.marks.time("ended") + 5.seconds(), "the wait was counted");
}

#[test]
fn a_pod_that_cannot_be_made_ahead_is_an_ordinary_one_and_timeline_says_why() {
    let ns = Namespace::new();
    let workflow = submit_warm(
        &ns,
        "3",
        r#"
        templates:
          - name: main
            steps:
              - [{name: first, template: first}]
              - - {name: image, template: image, arguments: &tag {parameters: [{name: tag, value: "{{steps.first.outputs.result}}"}]}}
                - {name: linked, template: linked, arguments: *tag}
                - {name: init, template: init}
                - {name: plain, template: plain}
              - [{name: later, template: image, arguments: *tag}]
          - {name: first, container: {sh: "await go; echo test"}}
          - {name: image, inputs: {parameters: [{name: tag}]}, container: {sh: await on, image: "busybox:{{inputs.parameters.tag}}"}}
          - name: linked
            inputs: {parameters: [{name: tag}]}
            container: {sh: mark linked $B, env: [{name: A, value: "{{inputs.parameters.tag}}"}, {name: B, value: "<$(A)>"}]}
          - {name: init, initContainers: [{name: before, sh: mark init}], container: {sh: "true"}}
          - {name: plain, container: {sh: "true"}}
        "#,
    );
    waiting_pod(&workflow, "plain");
    assert_eq!(workflow.pods().len(), 2);
    ns.marks.set("go");
    // The output is known by now, which is why `lint` does not warn of this step.
    let later = waiting_pod(&workflow, "later");
    ns.marks.set("on");
    workflow.succeeds();
    assert_ran_in(&workflow, "later", &later);
    assert_eq!(ns.marks.count("init"), 1);
    assert_eq!(ns.marks.lines("linked"), ["<test>"]);
    let timeline = ns.podreeve(&["timeline", &workflow.name]).succeeds();
    assert_contains(&timeline, "its pod depends on an earlier step");
    assert_contains(&timeline, "its init containers run when its pod starts");
}
