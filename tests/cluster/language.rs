//! The parts of the manifest language that need Kubernetes or a registry.

use crate::harness::*;

#[test]
fn a_container_with_no_command_runs_its_images_entrypoint() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: main
            steps: [[{name: bare, template: bare}, {name: given, template: given}]]
          - {name: bare, container: {image: "greeter:test"}}
          - {name: given, container: {image: "greeter:test", args: [from, the, manifest]}}
        "#,
    );
    workflow.succeeds();
    assert_eq!(workflow.log("bare"), "hello from the image\n");
    assert_eq!(workflow.log("given"), "hello from the manifest\n");
}

#[test]
fn a_failed_look_up_of_an_entrypoint_says_what_to_set() {
    let ns = Namespace::new();
    let workflow = ns.submit(&format!("templates: [{{name: work, container: {{image: '{ABSENT_IMAGE}'}}}}]"));
    let node = workflow.says("", "command");
    assert_contains(text(&node["message"]), ABSENT_IMAGE);
    assert_contains(text(&node["message"]), "images");
    assert_eq!(ns.pod_creates().len(), 0);
}

#[test]
fn a_templated_pod_spec_patch_and_pod_metadata_reach_the_pod() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        arguments: {parameters: [{name: memory, value: 48Mi}]}
        podMetadata: {labels: {team: blue}, annotations: {note: kept}}
        podSpecPatch: '{"hostname": "patched"}'
        templates:
          - name: work
            podSpecPatch: |
              containers:
                - name: main
                  env: [{name: ADDED, value: by the patch}]
                  resources: {limits: {memory: "{{workflow.parameters.memory}}"}}
            container: {sh: 'echo "$OWN, $ADDED, on `hostname`"', env: [{name: OWN, value: as written}]}
        "#,
    );
    workflow.succeeds();
    assert_eq!(workflow.log(""), "as written, by the patch, on patched\n");
    let pod = workflow.pod("");
    assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"]["memory"], "48Mi");
    assert_eq!(pod["metadata"]["labels"]["team"], "blue");
    assert_eq!(pod["metadata"]["annotations"]["note"], "kept");
}

#[test]
fn a_parameter_comes_from_a_config_map() {
    let ns = Namespace::new();
    ns.create(
        r#"
        kind: ConfigMap
        metadata: {name: values, labels: {workflows.argoproj.io/configmap-type: Parameter}}
        data: {colour: green}
        "#,
    );
    let workflow = ns.submit(
        r#"
        templates:
          - name: say
            inputs: {parameters: [{name: colour, valueFrom: {configMapKeyRef: {name: values, key: colour}}}]}
            container: {sh: "echo {{inputs.parameters.colour}}"}
        "#,
    );
    workflow.succeeds();
    assert_eq!(workflow.log(""), "green\n");
}

/// Two steps that share a claim. The second exits with `code` if it finds what the first wrote.
fn with_claim<'a>(ns: &'a Namespace, strategy: &str, code: u8) -> Workflow<'a> {
    let mut manifest = ns.manifest(&format!(
        r#"
        volumeClaimTemplates:
          - metadata: {{name: work}}
            spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Mi}}}}}}
        templates:
          - name: main
            steps: [[{{name: write, template: write}}], [{{name: read, template: read}}]]
          - name: write
            container: {{sh: echo kept >/work/file, volumeMounts: &work [{{name: work, mountPath: /work}}]}}
          - name: read
            container: {{sh: cat /work/file && exit {code}, volumeMounts: *work}}
        "#
    ));
    manifest["spec"]["volumeClaimGC"] = json!({"strategy": strategy});
    ns.submit_object(manifest)
}

#[test]
fn a_claim_is_shared_by_steps_and_goes_as_its_strategy_says() {
    let ns = Namespace::new();
    let claims = ns.all("PersistentVolumeClaim");
    let claim = |workflow: &Workflow| claims.find(&format!("{}-work", workflow.name));
    let succeeded = with_claim(&ns, "OnWorkflowSuccess", 0);
    let failed = with_claim(&ns, "OnWorkflowSuccess", 9);
    let completed = with_claim(&ns, "OnWorkflowCompletion", 9);

    succeeded.succeeds();
    assert_eq!(succeeded.log("read"), "kept\n");
    failed.ends("Failed");
    completed.ends("Failed");
    // The finished pods stay for their logs, and must not keep a claim from going.
    wait_until("two claims to go", || claim(&succeeded).is_none() && claim(&completed).is_none());
    assert!(claim(&failed).is_some_and(|claim| claim["metadata"]["deletionTimestamp"].is_null()));

    ns.all("Workflow").delete(&failed.name);
    wait_until("the last claim to go with its workflow", || claim(&failed).is_none());
}

#[test]
fn a_claim_that_someone_elses_pod_still_mounts_keeps_its_protection() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        volumeClaimTemplates: [{metadata: {name: work}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Mi}}}}]
        templates: [{name: main, suspend: {}}]
        "#,
    );
    workflow.reaches("", "Running");
    let (claims, name) = (ns.all("PersistentVolumeClaim"), format!("{}-work", workflow.name));
    ns.create(&format!(
        r#"
        kind: Pod
        metadata: {{name: job}}
        spec:
          volumes: [{{name: work, persistentVolumeClaim: {{claimName: {name}}}}}]
          containers: [{{name: main, image: "busybox:test", command: [sleep, "600"], volumeMounts: [{{name: work, mountPath: /work}}]}}]
        "#
    ));
    wait_until("the pod to run", || ns.all("Pod").get("job")["status"]["phase"] == "Running");
    ns.podreeve(&["resume", &workflow.name]).succeeds();
    workflow.succeeds();
    let claim = claims.get(&name)["metadata"].take();
    assert!(claim["deletionTimestamp"].is_string());
    assert_eq!(claim["finalizers"], json!(["kubernetes.io/pvc-protection"]));
    ns.all("Pod").force_delete("job");
    wait_until("the claim to go", || claims.find(&name).is_none());
}

#[test]
fn a_disruption_budget_guards_a_workflows_pods_and_goes_at_its_end() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        "{podDisruptionBudget: {minAvailable: 99}, templates: [{name: work, container: {sh: await go}}]}",
    );
    wait_until("the pod to run", || workflow.pod("")["status"]["phase"] == "Running");
    let budgets = ns.all("PodDisruptionBudget");
    wait_until("the budget to count the pod", || {
        budgets.get(&workflow.name)["status"]["currentHealthy"] == 1
    });
    assert_contains(&ns.evict(&workflow.name).unwrap_err(), "disruption budget");

    ns.marks.set("go");
    workflow.succeeds();
    assert_eq!(budgets.find(&workflow.name), None);
}

#[test]
fn editing_or_deleting_a_template_does_not_change_a_run_in_progress() {
    let ns = Namespace::new();
    let say = |words: &str| json!([{"name": "say", "container": {"image": "busybox:test", "command": ["echo", words]}}]);
    let (templates, shared) =
        (ns.all("WorkflowTemplate"), Collection::cluster_wide("ClusterWorkflowTemplate"));
    templates.create(json!({"metadata": {"name": "edited"}, "spec": {"templates": say("as it was")}}));
    shared.create(json!({"metadata": {"name": ns.name}, "spec": {"templates": say("still here")}}));
    ns.create(&format!(
        r#"
        kind: WorkflowTemplate
        metadata: {{name: whole}}
        spec:
          entrypoint: main
          templates:
            - name: main
              steps:
                - - {{name: gate, template: gate}}
                - - {{name: edited, templateRef: {{name: edited, template: say}}}}
                  - {{name: deleted, templateRef: {{name: {}, template: say, clusterScope: true}}}}
            - {{name: gate, container: {{sh: await go}}}}
        "#,
        ns.name
    ));
    let workflow = ns.submit("workflowTemplateRef: {name: whole}");
    workflow.reaches("gate", "Running");

    templates.patch("edited", json!({"spec": {"templates": say("changed")}}));
    templates.delete("whole");
    shared.delete(&ns.name);
    ns.marks.set("go");
    workflow.succeeds();
    assert_eq!(workflow.log("edited"), "as it was\n");
    assert_eq!(workflow.log("deleted"), "still here\n");
}

#[test]
fn a_template_that_was_created_a_moment_before_is_found() {
    let ns = Namespace::new();
    let run = |index: u8| {
        let spec = json!({"entrypoint": "nothing", "templates": [{"name": "nothing", "suspend": {"duration": "0"}}]});
        ns.all("WorkflowTemplate")
            .create(json!({"metadata": {"name": format!("new-{index}")}, "spec": spec}));
        ns.submit(&format!("workflowTemplateRef: {{name: new-{index}}}"))
    };
    for workflow in (0..10).map(run).collect::<Vec<_>>() {
        workflow.succeeds();
    }
}

#[test]
fn an_unknown_field_is_refused_wherever_it_is_written() {
    let ns = Namespace::new();
    let misspelt = "templates: [{name: work, container: {sh: 'true', securityContxt: {runAsUser: 1}}}]";
    ns.all("WorkflowTemplate")
        .create(json!({"metadata": {"name": "t"}, "spec": ns.manifest(misspelt)["spec"]}));
    for spec in [
        misspelt,
        "workflowTemplateRef: {name: t}",
        "templates: [{name: main, steps: [[{name: a, templateRef: {name: t, template: work}}]]}]",
        "templates: [{name: work, podSpecPatch: 'securityContxt: {}', container: {sh: 'true'}}]",
    ] {
        assert_contains(text(&ns.submit(spec).ends("Failed")["message"]), "unknown field `securityContxt`");
    }
    crate::cron::every_two_seconds(&ns, "suspnd: true");
    let status = wait_for("its status", || {
        Some(ns.all("CronWorkflow").get("tick")["status"].take()).filter(Value::is_object)
    });
    assert_contains(text(&status["conditions"][0]["message"]), "unknown field `suspnd`");
    assert!(ns.all("Pod").list().is_empty() && ns.all("Workflow").labelled("team=a").is_empty());
}

#[test]
fn an_unsupported_feature_is_refused_by_name() {
    let ns = Namespace::new();
    let status = ns.submit("templates: [{name: work, plugin: {any: {}}}]").ends("Failed");
    assert_contains(text(&status["message"]), "plugin templates are not supported");
}

#[test]
fn a_workflow_for_another_instance_is_left_alone() {
    let ns = Namespace::new();
    let spec = "templates: [{name: work, container: {sh: mark ran}}]";
    let mut foreign = ns.manifest(spec);
    foreign["metadata"]["labels"] = json!({"workflows.argoproj.io/controller-instanceid": "another"});
    let foreign = ns.submit_object(foreign);
    ns.submit(spec).succeeds();
    assert_eq!((foreign.status(), ns.marks.count("ran")), (Value::Null, 1));
}
