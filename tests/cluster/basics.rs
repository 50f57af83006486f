//! The path of one step, from a manifest to its end.

use std::process::Command;

use crate::harness::*;

#[test]
fn a_step_needs_no_rights_and_its_pod_stops_with_its_command() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        arguments: {parameters: [{name: whom, value: cluster}]}
        templates:
          - name: greet
            inputs: {parameters: [{name: whom}]}
            container: {sh: "echo good day, {{inputs.parameters.whom}}; mark last"}
        "#,
    );
    workflow.succeeds();
    assert_eq!(workflow.log(""), "good day, cluster\n");

    let pod = workflow.ended_pod("");
    let names =
        |list: &str| items(&pod["spec"][list]).map(|container| text(&container["name"])).collect::<Vec<_>>();
    assert_eq!((names("initContainers"), names("containers")), (vec!["init"], vec!["main"]));
    assert_eq!(pod["spec"]["serviceAccountName"], "default");
    assert_within(3, ns.marks.time("last"), container_end(&pod, "main"), "the container's end");
}

#[test]
fn the_first_example_runs_as_it_is() {
    let ns = Namespace::new();
    let created = ns.create(include_str!("../../examples/hello.yaml"));
    let workflow = Workflow::named(&ns, text(&created["metadata"]["name"]));
    workflow.succeeds();
    assert_eq!(workflow.log(""), "Hello, world!\n");
}

#[test]
fn a_finished_workflow_and_its_pod_have_the_labels_that_clients_read() {
    let ns = Namespace::new();
    let workflow = ns.submit("templates: [{name: fail, container: {sh: exit 7}}]");
    workflow.ends("Failed");
    workflow.assert_node("", "Failed", "main: Error (exit code 7)");
    assert_eq!(workflow.node("")["outputs"]["exitCode"], "7");
    assert_eq!(workflow.node("")["hostNodeName"], workflow.pod("")["spec"]["nodeName"]);

    let labels = &workflow.object()["metadata"]["labels"];
    assert_eq!(labels["workflows.argoproj.io/phase"], "Failed");
    assert_eq!(labels["workflows.argoproj.io/completed"], "true");
    wait_until("the pod to be released", || {
        let metadata = &workflow.pod("")["metadata"];
        metadata["finalizers"].is_null() && metadata["labels"]["workflows.argoproj.io/completed"] == "true"
    });
}

/// Kubernetes charges the quota even for a create that fails because the pod exists.
#[test]
fn a_pod_is_created_once_and_charged_once_however_often_its_workflow_changes() {
    let ns = Namespace::new();
    ns.limit(json!({"pods": "10", "cpu": "10", "memory": "10Gi"}));
    let quota = ns.all("ResourceQuota").history();
    let workflow = ns.submit(
        r#"
        templates:
          - name: work
            container:
              sh: await go
              resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {cpu: 500m, memory: 64Mi}}
        "#,
    );
    for touch in 0..20 {
        ns.all("Workflow")
            .patch(&workflow.name, json!({"metadata": {"labels": {"touch": touch.to_string()}}}));
    }
    workflow.reaches("", "Running");
    ns.marks.set("go");
    workflow.succeeds();

    assert_eq!(ns.pod_creates().len(), 1);
    let used = |quota: &Value| text(&quota["status"]["used"]["pods"]).parse::<u32>().unwrap();
    assert_eq!(quota.versions().iter().map(used).max(), Some(1));
}

#[test]
fn a_200_kb_parameter_arrives_unchanged_on_the_cluster_and_locally() {
    const LINE: &str = r#"it's "quoted", costs $$5 or $(HOME), and {{workflow.name}} \n stays"#;
    const REPEATS: usize = 3000;
    let ns = Namespace::new();
    let mut manifest = ns.manifest(
        r#"
        templates:
          - name: main
            steps:
              - - {name: make, template: make}
              - - name: pass
                  template: pass
                  arguments: {parameters: [{name: text, value: "{{steps.make.outputs.parameters.text}}"}]}
              - - name: show
                  template: pass
                  arguments: {parameters: [{name: text, value: "{{steps.pass.outputs.parameters.text}}"}]}
          - name: make
            script: {image: "busybox:test", command: [sh]}
            outputs: {parameters: [{name: text, valueFrom: {path: /tmp/text}}]}
          - name: pass
            inputs: {parameters: [{name: text}]}
            script:
              image: busybox:test
              command: [sh]
              source: |
                cat >/tmp/text <<'END'
                {{inputs.parameters.text}}
                END
            outputs: {parameters: [{name: text, valueFrom: {path: /tmp/text}}]}
        "#,
    );
    // In octal, so that the manifest itself holds no tag.
    let octal: String = LINE.bytes().map(|byte| format!("\\{byte:03o}")).collect();
    manifest["spec"]["templates"][1]["script"]["source"] =
        format!("for i in $(seq {REPEATS}); do printf '{octal}\\n'; done >/tmp/text").into();
    let expected = vec![LINE; REPEATS].join("\n");
    assert!(expected.len() > 200_000);

    let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
    serde_json::to_writer(&file, &manifest).unwrap();
    let mut local = Command::new(env!("CARGO_BIN_EXE_podreeve"));
    // With no home, the run is not recorded.
    let local = local.args(["run", "-o", "json"]).arg(file.path()).env_clear().output().unwrap();
    assert!(local.status.success(), "{:.2000}", String::from_utf8_lossy(&local.stderr));
    let local = serde_json::from_slice::<Value>(&local.stdout).unwrap()["status"].take();

    for (place, status) in [("locally", local), ("on the cluster", ns.submit_object(manifest).succeeds())] {
        let nodes = nodes(&status);
        let last = nodes.iter().find(|node| node["displayName"] == "show").unwrap();
        assert!(last["outputs"]["parameters"][0]["value"] == expected, "the value was changed {place}");
    }
}

#[test]
fn a_malformed_workflow_fails_with_a_reason_and_affects_no_other() {
    let ns = Namespace::new();
    let sound = "templates: [{name: work, container: {sh: await go}}]";
    let bystander = ns.submit(sound);
    bystander.reaches("", "Running");

    let mut wrong_type = ns.manifest(sound);
    wrong_type["spec"]["templates"] = json!("none");
    assert_contains(text(&ns.submit_object(wrong_type).ends("Failed")["message"]), "templates");

    let no_entrypoint = ns.submit("{entrypoint: other, templates: [{name: work, container: {sh: 'true'}}]}");
    assert_contains(text(&no_entrypoint.ends("Failed")["message"]), "other");

    for status in
        [json!({"phase": "Running", "nodes": 7}), json!({"phase": "Running", "compressedNodes": "!"})]
    {
        let mut unreadable = ns.manifest(sound);
        unreadable["status"] = status;
        assert_contains(text(&ns.submit_object(unreadable).ends("Error")["message"]), "cannot be read");
    }

    ns.marks.set("go");
    bystander.succeeds();
    assert_eq!(ns.pod_creates().len(), 1);
}

#[test]
fn a_local_run_pulls_its_images_from_the_registry() {
    let home = tempfile::tempdir().unwrap();
    let (file, config) = (home.path().join("w.json"), home.path().join("config.json"));
    let data = json!({"registryMirrors": "{'*': [http://127.0.0.1:15000]}"});
    let config_map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": data});
    std::fs::write(&config, config_map.to_string()).unwrap();
    // The first has no command, and the second's image has one file.
    let init = json!({"name": "greet", "image": "greeter:test"});
    let container =
        json!({"image": "lone:test", "args": ["find", "/", "-xdev", "-type", "f", "-size", "+100k"]});
    let spec = json!({"entrypoint": "main", "templates": [{"name": "main", "initContainers": [init], "container": container}]});
    let workflow = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"name": "w"}, "spec": spec});
    std::fs::write(&file, workflow.to_string()).unwrap();

    let mut run = Command::new(env!("CARGO_BIN_EXE_podreeve"));
    run.args(["run", "--pull", "--config"]).args([config, file]).env_clear().env("HOME", home.path());
    let output = Ran::from(run.output().unwrap()).succeeds();
    assert!(output.starts_with("w/greet: hello from the image\nw: /busybox\n\n"), "{output}");
}
