//! The controller's ConfigMap, edited while it runs.

use crate::harness::*;

#[test]
fn an_edit_takes_effect_and_a_bad_one_keeps_the_last_good_settings_and_says_why() {
    let cluster = Cluster::alone();
    let leader = cluster.leader();
    cluster.edit_settings(json!({"workflowDefaults": "metadata: {labels: {edition: first}}"}));
    wait_until("the edit to take effect", || cluster.trial()["metadata"]["labels"]["edition"] == "first");

    cluster.edit_settings(
        json!({"workflowDefaults": "metadata: {labels: {edition: second}}", "parallelism": "many"}),
    );
    wait_until("the reason", || cluster.controller_log().contains("parallelism cannot be used"));
    assert_eq!(cluster.trial()["metadata"]["labels"]["edition"], "first");

    cluster.edit_settings(json!({"parallelism": null}));
    wait_until("the mended edit to take effect", || {
        cluster.trial()["metadata"]["labels"]["edition"] == "second"
    });
    assert_eq!(cluster.leader().lease["acquireTime"], leader.lease["acquireTime"]);
}

#[test]
fn images_main_container_and_executor_shape_a_pod() {
    let cluster = Cluster::alone();
    cluster.configure(json!({
        "images": "'busybox:test': {entrypoint: [sh, -c], cmd: [echo $WORD]}",
        "mainContainer": "env: [{name: WORD, value: configured}]",
        "executor": "resources: {limits: {memory: 40Mi}}",
    }));
    let workflow = cluster.submit("templates: [{name: work, container: {image: 'busybox:test'}}]");
    workflow.succeeds();
    assert_eq!(workflow.log(""), "configured\n");
    assert_eq!(workflow.pod("")["spec"]["initContainers"][0]["resources"]["limits"]["memory"], "40Mi");
}

#[test]
fn a_registry_that_never_answers_holds_up_no_other_workflow() {
    let cluster = Cluster::alone();
    let registry = listen_on_hub();
    registry.set_nonblocking(true).unwrap();
    let silent = format!("http://{}", registry.local_addr().unwrap());
    let mirrors = json!({"silent.test": [silent], "*": ["http://10.200.0.1:5000"]});
    cluster.configure(json!({"registryMirrors": mirrors.to_string()}));
    let stalled = cluster.submit("templates: [{name: work, container: {image: silent.test/app}}]");
    let _connection = wait_for("the look-up", || registry.accept().ok());

    cluster.submit("templates: [{name: work, container: {image: 'greeter:test'}}]").succeeds();
    stalled.assert_node("", "Pending", "looking up the entrypoint of image silent.test/app");
    stalled.edit(json!({"shutdown": "Terminate"}));
    stalled.ends("Failed");
}

const GATED: &str = "templates: [{name: work, container: {sh: await go}}]";

#[track_caller]
fn assert_queued(workflow: &Workflow) {
    let phase = workflow.wait_for("the reason", |status| {
        text(&status["message"]).to_lowercase().contains("parallelism").then(|| status["phase"].clone())
    });
    assert_eq!((phase, workflow.pods().len()), (json!("Pending"), 0));
}

#[test]
fn namespace_parallelism_queues_a_workflow_behind_its_neighbour_only() {
    let cluster = Cluster::alone();
    cluster.configure(json!({"namespaceParallelism": "1"}));
    let first = cluster.submit(GATED);
    first.reaches("", "Running");
    let second = cluster.submit(GATED);
    assert_queued(&second);
    cluster.another_namespace().submit("templates: [{name: work, container: {sh: 'true'}}]").succeeds();

    cluster.marks.set("go");
    second.succeeds();
    assert!(time(&first.succeeds()["finishedAt"]) <= time(&second.node("")["startedAt"]));
}

#[test]
fn parallelism_queues_a_workflow_behind_any_other() {
    let cluster = Cluster::alone();
    let elsewhere = cluster.another_namespace();
    let first = elsewhere.submit(GATED);
    first.reaches("", "Running");
    // Whatever else the cluster is running counts too, once earlier tests' namespaces have gone.
    wait_until("earlier tests to be cleared away", || {
        Collection::cluster_wide("Namespace")
            .list()
            .iter()
            .all(|namespace| namespace["status"]["phase"] == "Active")
    });
    let running = Collection::cluster_wide("Workflow").labelled("workflows.argoproj.io/phase=Running").len();
    cluster.configure(json!({"parallelism": (running + 1).to_string()}));
    cluster.submit(GATED).reaches("", "Running");
    let last = cluster.submit(GATED);
    assert_queued(&last);

    elsewhere.marks.set("go");
    last.reaches("", "Running");
}

#[test]
fn with_an_instance_id_only_the_workflows_labelled_for_it_run() {
    const LABEL: &str = "workflows.argoproj.io/controller-instanceid";
    let cluster = Cluster::alone();
    cluster.edit_settings(json!({"instanceID": "blue"}));
    let mut manifest = cluster.manifest("templates: [{name: work, container: {sh: mark ran}}]");
    let plain = manifest.clone();
    manifest["metadata"]["labels"] = json!({LABEL: "blue"});
    let first = cluster.submit_object(manifest.clone());
    first.succeeds();
    assert_eq!(first.pod("")["metadata"]["labels"][LABEL], "blue");

    let other = cluster.submit_object(plain);
    cluster.submit_object(manifest).succeeds();
    assert!(other.status().is_null() && cluster.marks.count("ran") == 2);
    // New replicas, which have no restart back-off to pass on to the next test.
    cluster.stop_controller();
    cluster.edit_settings(json!({"instanceID": null}));
    cluster.start_controller();
    other.succeeds();
}

#[test]
fn with_the_executor_on_the_node_a_pod_has_no_init_container_and_waits_for_the_file() {
    let cluster = Cluster::alone();
    let spec = "templates: [{name: work, script: {image: 'busybox:test', command: [sh], source: echo ran}}]";
    cluster.configure(json!({"executorHostPath": "/var/lib/podreeve/podreeve-init"}));
    let workflow = cluster.submit(spec);
    workflow.succeeds();
    assert_eq!(
        (workflow.log(""), &workflow.pod("")["spec"]["initContainers"]),
        ("ran\n".into(), &Value::Null)
    );

    cluster.configure(json!({"executorHostPath": "/var/lib/podreeve/absent"}));
    cluster.submit(spec).says("", "/var/lib/podreeve/absent is not a file");
}

#[test]
fn the_executor_runs_from_a_noexec_folder_and_a_node_that_refuses_it_is_named_as_the_cause() {
    let cluster = Cluster::alone();
    let spec = "templates: [{name: work, container: {sh: 'true'}}]";
    // runc mounts a read-only volume again, with only the options that the pod asks for.
    cluster.mount_noexec();
    cluster.configure(json!({"executorHostPath": "/run/noexec/podreeve-init"}));
    cluster.submit(spec).succeeds();

    // A runtime that keeps the option fails as this one does for a file that is not executable.
    cluster.marks.set("plain");
    cluster.configure(json!({"executorHostPath": state().join("marks").join(&cluster.name).join("plain")}));
    let refused = cluster.submit(spec);
    refused.ends("Error");
    refused.assert_node("", "Error", "mounted noexec");
}
