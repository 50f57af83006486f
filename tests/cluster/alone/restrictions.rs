//! The settings that say what may run, and where.

use crate::admission::{GATED, LIMIT, first_to_wait, waits};
use crate::harness::*;

/// A workflow with just this spec.
fn bare(spec: Value) -> Value {
    json!({"metadata": {"generateName": "w-"}, "spec": spec})
}

#[test]
fn strict_runs_only_templates_as_they_are_and_secure_ends_a_run_whose_template_changes() {
    let cluster = Cluster::alone();
    let template =
        cluster.manifest("templates: [{name: work, container: {sh: mark ran template; await go}}]");
    cluster.all("WorkflowTemplate").create(json!({"metadata": {"name": "t"}, "spec": template["spec"]}));
    let restrict = |mode: &str| {
        cluster.edit_settings(json!({"workflowRestrictions": format!("templateReferencing: {mode}")}));
        wait_until("a workflow with its own templates to be refused", || {
            let own = cluster.submit("templates: [{name: nothing, suspend: {duration: '0'}}]");
            wait_until("its end", || own.is_finished());
            text(&own.status()["message"])
                .contains(&format!("{mode}, so a workflow must use workflowTemplateRef"))
        });
    };
    restrict("Strict");
    let reference = json!({"name": "t"});
    let overriding =
        json!({"workflowTemplateRef": reference, "hostNetwork": false, "artifactGC": {"podSpecPatch": "{}"}});
    let status = cluster.submit_object(bare(overriding)).ends("Error");
    assert_contains(text(&status["message"]), "may set spec.hostNetwork, spec.artifactGC.podSpecPatch");

    let mut forged = bare(json!({"workflowTemplateRef": reference, "priority": 1}));
    let stored =
        cluster.manifest("templates: [{name: work, container: {sh: mark ran forged}}]")["spec"].take();
    forged["status"] = json!({"phase": "Running", "storedWorkflowTemplateSpec": stored});
    let changed = cluster.submit_object(forged);
    cluster.marks.wait("ran", 1);
    assert_eq!(cluster.marks.lines("ran"), ["template"]);

    restrict("Secure");
    cluster.all("WorkflowTemplate").patch("t", json!({"spec": {"parallelism": 1}}));
    let unchanged = cluster.submit_object(bare(json!({"workflowTemplateRef": reference})));
    cluster.marks.set("go");
    assert_contains(text(&changed.ends("Error")["message"]), "has changed since the workflow started");
    unchanged.succeeds();
}

#[test]
fn the_settings_outlive_their_config_map_and_a_restart_lets_nobody_jump_the_queue() {
    let cluster = Cluster::alone();
    let (config_maps, other) = (cluster.controller_objects("ConfigMap"), cluster.another_namespace());
    cluster.configure(json!({}));
    let first = cluster.submit(GATED);
    first.reaches("", "Running");
    let mut saved = config_maps.get("podreeve");
    saved["metadata"]["resourceVersion"].take();
    config_maps.delete("podreeve");
    wait_until("the deletion to be seen", || cluster.controller_log().contains("has been deleted"));
    assert!(cluster.trial()["metadata"]["annotations"]["settings"].is_string());

    cluster.label(LIMIT, "1");
    let queued = first_to_wait(&cluster, "parallelism-limit is 1");
    cluster.stop_controller();
    cluster.all("Workflow").patch(&queued.name, json!({"status": {"phase": "Running", "message": ""}}));
    let passed_over = other.submit(GATED);
    cluster.controller_objects("Deployment").patch("podreeve", json!({"spec": {"replicas": 1}}));
    wait_until("the reason", || cluster.controller_log().contains("there is no ConfigMap podreeve"));
    saved["data"]["namespace"] = cluster.name.as_str().into();
    config_maps.create(saved);
    waits(&queued, "parallelism-limit is 1");
    assert_eq!(first.status()["phase"], "Running");
    cluster.marks.set("go");
    queued.succeeds();
    assert!(passed_over.status().is_null());
    // New replicas, which have no restart back-off to pass on to the next test.
    cluster.stop_controller();
}

#[test]
fn the_locks_of_a_shared_namespace_hold_across_namespaces_and_a_look_up_stays_off_loopback() {
    let cluster = Cluster::alone();
    let tenant = cluster.another_namespace();
    cluster.create("{kind: ConfigMap, metadata: {name: sizes}, data: {k: '1'}}");
    cluster.configure(json!({"sharedLockNamespaces": json!([cluster.name]).to_string(), "registryMirrors": "{docker.io: ['http://10.200.0.1:5000']}"}));
    let locks = [
        format!("{{mutexes: [{{name: m, namespace: {}}}]}}", cluster.name),
        format!(
            "{{semaphores: [{{namespace: {}, configMapKeyRef: {{name: sizes, key: k}}}}]}}",
            cluster.name
        ),
    ];
    let spec = |locks| format!("{{synchronization: {locks}, templates: [{{name: nothing, suspend: {{}}}}]}}");
    for locks in &locks {
        let holder = cluster.submit(&spec(locks));
        holder.reaches("", "Running");
        let waiter = tenant.submit(&spec(locks));
        waits(&waiter, "Lock status: 0/1");
        holder.edit(json!({"shutdown": "Terminate"}));
        waiter.reaches("", "Running");
    }

    // The port of the controller under test, in its own pod.
    for host in ["127.0.0.1:8080", "localhost:8080"] {
        let status = cluster
            .submit(&format!("templates: [{{name: work, container: {{image: '{host}/app'}}}}]"))
            .ends("Error");
        assert_contains(text(&status["message"]), "loopback or link-local");
    }
}
