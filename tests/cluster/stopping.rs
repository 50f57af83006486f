//! Every way to stop a step ends all of its containers within the grace period and five seconds.

use jiff::ToSpan;

use crate::harness::*;

const GRACE: i64 = 3;
const BOUND: i64 = GRACE + 5;

/// A step that ignores TERM and would run for ever, one that comes after it, and an exit handler.
pub fn stubborn(ns: &Namespace) -> Value {
    ns.manifest(&format!(
        r#"
        podSpecPatch: '{{"terminationGracePeriodSeconds": {GRACE}}}'
        onExit: farewell
        templates:
          - name: main
            steps: [[{{name: work, template: work}}], [{{name: next, template: next}}]]
          - name: work
            container:
              sh: trap '' TERM; echo working; mark started; while :; do touch alive; sleep 0.2; done
            sidecars: [{{name: side, sh: "trap '' TERM; mark started; while :; do touch alive; sleep 0.2; done"}}]
          - {{name: next, container: {{sh: mark next}}}}
          - {{name: farewell, container: {{sh: "mark farewell {{{{workflow.status}}}}"}}}}
        "#
    ))
}

fn start<'a>(ns: &'a Namespace, manifest: Value) -> Workflow<'a> {
    let workflow = ns.submit_object(manifest);
    ns.marks.wait("started", 2);
    workflow.reaches("work", "Running");
    workflow
}

/// Checks that a [`stubborn`] workflow, which was due to stop at `due`, did so in time and kept its log.
#[track_caller]
fn check_stopped(ns: &Namespace, workflow: &Workflow, due: Timestamp) {
    workflow.ends("Failed");
    assert_eq!(ns.marks.processes(), 0, "a process has outlived the workflow");
    let pod = workflow.ended_pod("work");
    for container in ["main", "side"] {
        assert_within(BOUND, due, container_end(&pod, container), &format!("the end of {container}"));
    }
    assert_eq!(workflow.log("work"), "working\n");
    assert_eq!(ns.marks.count("next"), 0);
}

pub fn check_stop(ns: &Namespace) {
    let workflow = start(ns, stubborn(ns));
    let before = Timestamp::now();
    let asked = workflow.edit(json!({"shutdown": "Stop"}));
    check_stopped(ns, &workflow, asked);
    assert_eq!(workflow.status()["message"], "Stopped with strategy 'Stop'");
    assert_eq!(ns.marks.lines("farewell"), ["Failed"]);
    assert!(ns.marks.time("alive") <= ns.marks.time("farewell"), "the exit handler ran beside the step");
    // The executor keeps 300 ms for its record, and the kubelet rounds down to a second.
    let earliest = before + (GRACE - 1).seconds() - 300.milliseconds();
    assert!(
        container_end(&workflow.pod("work"), "main") >= earliest,
        "the step did not get its grace period"
    );
}

pub fn check_terminate(ns: &Namespace) {
    let workflow = start(ns, stubborn(ns));
    let asked = workflow.edit(json!({"shutdown": "Terminate"}));
    check_stopped(ns, &workflow, asked);
    assert_eq!((ns.marks.count("farewell"), ns.pod_creates().len()), (0, 1));
}

pub fn check_workflow_deadline(ns: &Namespace) {
    // Set once the step runs, since a loaded machine may take any time to start it.
    let workflow = start(ns, stubborn(ns));
    let started = time(&workflow.status()["startedAt"]);
    let seconds = Timestamp::now().duration_since(started).as_secs() + 3;
    let set = workflow.edit(json!({"activeDeadlineSeconds": seconds}));
    check_stopped(ns, &workflow, set.max(started + seconds.seconds()));
    workflow.assert_node("work", "Failed", "deadline");
    assert_eq!(ns.marks.count("farewell"), 1);
}

pub fn check_deletion(ns: &Namespace) {
    let workflow = start(ns, stubborn(ns));
    ns.all("Workflow").delete(&workflow.name);
    let asked = Timestamp::now();
    wait_until("the workflow and its pod to go", || {
        ns.all("Workflow").list().is_empty() && workflow.pods().is_empty()
    });
    wait_until("its processes to go", || ns.marks.processes() == 0);
    assert_within(BOUND, asked, ns.marks.time("alive"), "the step's end");
    assert_eq!(ns.pod_creates().len(), 1);
}

#[test]
fn stop_ends_the_step_and_then_runs_the_exit_handler() {
    check_stop(&Namespace::new());
}

#[test]
fn terminate_ends_the_step_and_creates_no_pod() {
    check_terminate(&Namespace::new());
}

#[test]
fn a_workflows_deadline_ends_the_step_and_spares_the_exit_handler() {
    check_workflow_deadline(&Namespace::new());
}

#[test]
fn deleting_a_workflow_ends_its_step_and_strands_no_pod() {
    check_deletion(&Namespace::new());
}

/// Long enough for the step to have started on a loaded machine.
const LIMIT: i64 = 40;

#[test]
fn a_templates_deadline_counts_from_its_pods_start() {
    let ns = Namespace::new();
    let mut manifest = stubborn(&ns);
    manifest["spec"]["templates"][1]["activeDeadlineSeconds"] = LIMIT.into();
    let workflow = start(&ns, manifest);
    let due = time(&workflow.pod("work")["status"]["startTime"]) + LIMIT.seconds();
    check_stopped(&ns, &workflow, due);
    workflow.assert_node("work", "Failed", "longer than the specified deadline");
    assert!(container_end(&workflow.pod("work"), "main") >= due);
}

#[test]
fn a_templates_timeout_counts_from_its_nodes_start() {
    let ns = Namespace::new();
    let mut manifest = stubborn(&ns);
    manifest["spec"]["templates"][1]["timeout"] = format!("{LIMIT}s").into();
    let workflow = start(&ns, manifest);
    let due = time(&workflow.node("work")["startedAt"]) + LIMIT.seconds();
    check_stopped(&ns, &workflow, due);
    assert!(container_end(&workflow.pod("work"), "main") >= due);
}

#[test]
fn terminate_ends_an_injected_sidecar_with_the_step() {
    let ns = Namespace::new();
    ns.inject_sidecar();
    let workflow = start(&ns, stubborn(&ns));
    wait_until("the sidecar to run", || running_containers(&workflow.pod("work")).contains(&"stubborn"));
    let asked = workflow.edit(json!({"shutdown": "Terminate"}));
    check_stopped(&ns, &workflow, asked);
    assert_within(BOUND, asked, container_end(&workflow.pod("work"), "stubborn"), "the sidecar's end");
}

#[test]
fn terminate_ends_an_exit_handler_that_stop_has_spared() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        onExit: farewell
        templates:
          - {name: work, container: {sh: sleep 600}}
          - {name: farewell, container: {sh: sleep 600}}
        "#,
    );
    workflow.reaches("", "Running");
    workflow.edit(json!({"shutdown": "Stop"}));
    workflow.reaches(".onExit", "Running");
    workflow.edit(json!({"shutdown": "Terminate"}));
    workflow.ends("Failed");
    assert_eq!(ns.marks.processes(), 0);
}

pub fn check_pods_that_have_not_started(ns: &Namespace) {
    let workflow = ns.submit(&format!(
        r#"
        podSpecPatch: '{{"terminationGracePeriodSeconds": {GRACE}}}'
        volumes: [{{name: secret, secret: {{secretName: absent}}}}]
        templates:
          - name: main
            steps:
              - - {{name: unscheduled, template: unscheduled}}
                - {{name: pulling, template: pulling}}
                - {{name: mounting, template: mounting}}
                - {{name: preparing, template: preparing}}
          - {{name: unscheduled, nodeSelector: {{pool: absent}}, container: {{sh: mark ran}}}}
          - {{name: pulling, container: {{sh: mark ran, image: "{ABSENT_IMAGE}"}}}}
          - {{name: mounting, container: {{sh: mark ran, volumeMounts: [{{name: secret, mountPath: /secret}}]}}}}
          - name: preparing
            initContainers:
              - name: prepare
                sh: trap '' TERM; echo preparing; mark started; while :; do touch alive; sleep 0.2; done
            container: {{sh: mark ran}}
        "#
    ));
    workflow.says("unscheduled", "Unschedulable");
    workflow.says("pulling", "ImagePull");
    workflow.says("mounting", "absent");
    ns.marks.wait("started", 1);
    let asked = workflow.edit(json!({"shutdown": "Terminate"}));
    workflow.ends("Failed");

    assert_eq!((ns.marks.processes(), ns.marks.count("ran"), ns.pod_creates().len()), (0, 0, 4));
    assert_within(BOUND, asked, ns.marks.time("alive"), "the init container's end");
    assert_eq!(ns.log(&workflow.pod_name("preparing"), "prepare"), "preparing\n");
    wait_until("no pod to be pending", || {
        workflow.pods().iter().all(|pod| pod["status"]["phase"] == "Failed")
    });
}

#[test]
fn terminate_ends_pods_in_every_state_before_their_start() {
    check_pods_that_have_not_started(&Namespace::new());
}

#[test]
fn pending_timeout_ends_a_pod_that_cannot_start() {
    let ns = Namespace::new();
    let workflow =
        ns.submit("templates: [{name: work, pendingTimeout: 3s, nodeSelector: {pool: absent}, container: {sh: 'true'}}]");
    workflow.ends("Failed");
    workflow.assert_node("", "Failed", "pendingTimeout");
    wait_until("the pod to go", || workflow.pods().is_empty());
}

#[test]
fn a_suspended_workflow_lets_its_step_finish_and_starts_no_other() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: main
            steps: [[{name: first, template: first}], [{name: second, template: second}]]
          - {name: first, container: {sh: await go}}
          - {name: second, container: {sh: mark second}}
        "#,
    );
    workflow.reaches("first", "Running");
    workflow.edit(json!({"suspend": true}));
    ns.marks.set("go");
    workflow.reaches("first", "Succeeded");
    workflow.ended_pod("first");
    assert_contains(text(&workflow.status()["message"]), "suspended");
    assert_eq!(ns.pod_creates().len(), 1);

    workflow.edit(json!({"suspend": null}));
    workflow.succeeds();
    assert_eq!(ns.marks.count("second"), 1);
}

#[test]
fn fail_fast_starts_nothing_after_a_failure() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: main
            failFast: true
            parallelism: 1
            steps: [[{name: work, template: work, withSequence: {count: 4}}]]
          - {name: work, container: {sh: "mark ran; exit 1"}}
        "#,
    );
    workflow.ends("Failed");
    assert_eq!((ns.marks.count("ran"), ns.pod_creates().len()), (1, 1));
}
