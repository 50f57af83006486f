//! Pods with more than one container: none of them lingers.

use crate::harness::*;

#[test]
fn a_sidecar_that_ignores_term_ends_within_its_grace_period() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        podSpecPatch: '{"terminationGracePeriodSeconds": 2}'
        templates:
          - name: work
            container: {sh: await serving}
            sidecars: [{name: stubborn, sh: "trap '' TERM; mark serving; sleep 600"}]
        "#,
    );
    workflow.succeeds();
    assert_eq!(ns.marks.processes(), 0);
    let pod = workflow.ended_pod("");
    assert_within(2 + 5, container_end(&pod, "main"), container_end(&pod, "stubborn"), "the sidecar's end");
}

#[test]
fn a_sidecar_that_fails_by_itself_fails_its_step() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: work
            container: {sh: await go}
            sidecars: [{name: broken, sh: "mark broken; exit 3"}]
        "#,
    );
    ns.marks.wait("broken", 1);
    wait_until("the sidecar to end", || running_containers(&workflow.pod("")) == ["main"]);
    ns.marks.set("go");
    workflow.ends("Failed");
    workflow.assert_node("", "Failed", "broken: Error (exit code 3)");
}

/// Main kills its own executor, which only a shared process namespace allows.
pub const EXECUTOR_KILLED: &str = r#"
    podSpecPatch: '{"shareProcessNamespace": true}'
    templates:
      - name: work
        container: {sh: "await go; kill -KILL $PPID; sleep 600"}
        sidecars: [{name: server, sh: "mark serving; sleep 600"}]
"#;

#[test]
fn a_sidecar_ends_when_mains_executor_is_killed() {
    let ns = Namespace::new();
    let workflow = ns.submit(EXECUTOR_KILLED);
    ns.marks.wait("serving", 1);
    ns.marks.set("go");
    workflow.ends("Failed");
    workflow.assert_node("", "Failed", "exit code 137");
    assert_eq!(running_containers(&workflow.ended_pod("")), [""; 0]);
}

#[test]
fn init_containers_come_first_and_one_that_fails_is_named() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: work
            initContainers: [{name: first, sh: mark order first}, {name: second, sh: "mark order second; echo no disk >/dev/termination-log; exit 4"}]
            container: {sh: mark order main}
        "#,
    );
    workflow.ends("Failed");
    workflow.assert_node("", "Failed", "second: Error (exit code 4): no disk");
    assert_eq!(ns.marks.lines("order"), ["first", "second"]);
}

#[test]
fn a_container_set_runs_its_graph() {
    let ns = Namespace::new();
    // Left and right each wait for the other, so they must run side by side.
    let workflow = ns.submit(
        r#"
        templates:
          - name: diamond
            containerSet:
              containers:
                - {name: main, dependencies: [left, right], sh: mark order bottom}
                - {name: left, dependencies: [top], sh: "mark left; await right; mark order side"}
                - {name: right, dependencies: [top], sh: "mark right; await left; mark order side"}
                - {name: top, sh: mark order top}
        "#,
    );
    workflow.succeeds();
    assert_eq!(ns.marks.lines("order"), ["top", "side", "side", "bottom"]);
    workflow.assert_node("left", "Succeeded", "");
}

#[test]
fn a_container_set_skips_what_depends_on_a_failure() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: pair
            containerSet:
              containers:
                - {name: first, sh: exit 5}
                - {name: main, dependencies: [first], sh: mark ran}
        "#,
    );
    workflow.ends("Failed");
    workflow.assert_node("", "Failed", "first: Error (exit code 5)");
    assert_eq!(ns.marks.count("ran"), 0);
}

#[test]
fn a_native_sidecar_is_left_to_the_kubelet() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: work
            initContainers:
              - name: native
                restartPolicy: Always
                sh: sleep 600 & trap 'mark stopped; exit' TERM; mark serving; wait
            container: {sh: await serving}
        "#,
    );
    workflow.succeeds();
    assert_eq!(ns.marks.processes(), 0);
    assert_eq!(ns.marks.count("stopped"), 1);
    assert_eq!(workflow.pod("")["spec"]["initContainers"][1]["command"], json!(["sh", "-c"]));
}

const TWO_STEPS_WITH_LONG_GRACE: &str = r#"
    templates:
      - name: main
        steps: [[{name: first, template: first}], [{name: second, template: second}]]
      - name: first
        podSpecPatch: '{"terminationGracePeriodSeconds": 45}'
        container: {sh: await go}
      - name: second
        podSpecPatch: '{"terminationGracePeriodSeconds": 1}'
        container: {sh: mark second}
"#;

/// Runs [`TWO_STEPS_WITH_LONG_GRACE`] with a sidecar that lives out its whole grace period.
pub fn check_injected_sidecar(ns: &Namespace) {
    ns.inject_sidecar();
    let workflow = ns.submit(TWO_STEPS_WITH_LONG_GRACE);
    wait_until("the sidecar to run", || running_containers(&workflow.pod("first")) == ["main", "stubborn"]);
    ns.marks.set("go");
    workflow.succeeds();

    for pod in workflow.pods() {
        assert_eq!(running_containers(&pod), [""; 0], "a container has outlived the workflow");
    }
    let sidecar_end = container_end(&workflow.pod("first"), "stubborn");
    assert!(ns.marks.time("second") < sidecar_end, "the next step waited for the sidecar");
}

#[test]
fn an_injected_sidecar_neither_delays_the_next_step_nor_outlives_the_workflow() {
    check_injected_sidecar(&Namespace::new());
}

#[test]
fn a_plain_job_succeeds_with_a_sidecar_that_follows_main() {
    let ns = Namespace::new();
    let image = executor_image();
    ns.create(&format!(
        r#"
        kind: Job
        metadata: {{name: plain}}
        spec:
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              volumes: [{{name: init, emptyDir: {{}}}}]
              initContainers:
                - name: init
                  image: {image}
                  command: [/podreeve-init, install, /run/init]
                  volumeMounts: &mounts [{{name: init, mountPath: /run/init}}]
              containers:
                - name: main
                  image: busybox:test
                  command: [/run/init/podreeve-init, --shared, /run/init, --]
                  args: [sh, -c, "until wget -q -O /dev/null http://127.0.0.1:8000/sh; do sleep 0.2; done"]
                  volumeMounts: *mounts
                - name: web
                  image: busybox:test
                  command: [/run/init/podreeve-init, --shared, /run/init, --name, web, --follow, main, --]
                  args: [httpd, -f, -p, "8000", -h, /bin]
                  volumeMounts: *mounts
        "#
    ));
    let end = wait_for("the Job to end", || {
        let job = ns.all("Job").get("plain");
        let mut kinds = items(&job["status"]["conditions"]).map(|condition| text(&condition["type"]));
        kinds.find(|kind| ["Complete", "Failed"].contains(kind)).map(str::to_owned)
    });
    assert_eq!(end, "Complete");
}
