//! The edits that Argo's clients make to a workflow, and workflows that its Python SDK builds.

mod argo;

use std::process::Command;

use crate::harness::*;

const FLAKY: &str = r#"
    onExit: bye
    templates:
      - name: main
        dag:
          tasks:
            - {name: once, template: once}
            - {name: flaky, template: flaky, depends: once, arguments: {parameters: [{name: v, value: "{{tasks.once.outputs.result}}"}]}}
            - {name: last, template: bye, depends: flaky}
      - {name: once, container: {sh: "mark once; echo kept"}}
      - {name: flaky, inputs: {parameters: [{name: v}]}, container: {sh: "mark flaky {{inputs.parameters.v}}; [ -e mended ]"}}
      - {name: bye, suspend: {duration: "0"}}
"#;

#[test]
fn a_retried_workflow_runs_only_what_failed_though_its_old_pod_is_in_the_way() {
    let ns = Namespace::new();
    let workflow = ns.submit(FLAKY);
    workflow.ends("Failed");
    // The client deletes the failed pod without waiting for it to go.
    let (old, pods) = (workflow.pod_name("flaky"), ns.all("Pod"));
    wait_until("the pod to be released", || pods.get(&old)["metadata"]["finalizers"].is_null());
    pods.patch(&old, json!({"metadata": {"finalizers": ["test.podreeve.dev/slow"]}}));
    pods.delete(&old);
    ns.marks.set("mended");
    let pruned =
        ["flaky", "last", ".onExit"].map(|name| (text(&workflow.node(name)["id"]).to_owned(), Value::Null));
    let reset = (workflow.name.clone(), json!({"phase": "Running", "message": "", "finishedAt": null}));
    let nodes: serde_json::Map<_, _> = pruned.into_iter().chain([reset]).collect();
    let labels = json!({"workflows.argoproj.io/completed": null, "workflows.argoproj.io/phase": null});
    let status = json!({"phase": "", "message": "", "finishedAt": null, "nodes": nodes});
    ns.all("Workflow").patch(&workflow.name, json!({"metadata": {"labels": labels}, "status": status}));

    workflow.says("flaky", "an earlier pod");
    pods.patch(&old, json!({"metadata": {"finalizers": null}}));
    workflow.succeeds();
    assert_eq!((ns.marks.count("once"), ns.marks.lines("flaky")), (1, vec!["kept".to_owned(); 2]));
    assert_eq!(ns.pod_creates().len(), 3);
    workflow.assert_node(".onExit", "Succeeded", "");
}

#[test]
fn a_memoized_resubmission_takes_the_outputs_of_what_succeeded() {
    let ns = Namespace::new();
    let first = ns.submit(FLAKY);
    first.ends("Failed");
    ns.marks.set("mended");
    // Names and ids are made anew, annotations are copied, and all that did not succeed is Pending.
    let (old, name) = (first.object(), "again");
    let mut copied = serde_json::Map::new();
    for mut node in ["", "once", "flaky"].map(|node| first.node(node)) {
        let renamed = text(&node["name"]).replace(&first.name, name);
        let id = podreeve_model::status::names::node_ids(name, &renamed).next().unwrap();
        let kept = json!({"type": "Skipped", "phase": "Skipped"});
        let fate =
            if node["phase"] == "Succeeded" { kept } else { json!({"phase": "Pending", "message": ""}) };
        json_patch::merge(&mut node, &fate);
        let boundary = Some(name).filter(|_| id != name);
        json_patch::merge(&mut node, &json!({"id": id, "name": renamed, "boundaryID": boundary}));
        copied.insert(id, node);
    }
    let metadata = json!({"name": name, "annotations": old["metadata"]["annotations"]});
    let again = json!({"apiVersion": old["apiVersion"], "kind": "Workflow", "metadata": metadata, "spec": old["spec"], "status": {"nodes": copied}});
    ns.submit_object(again).succeeds();
    assert_eq!((ns.marks.count("once"), ns.marks.lines("flaky")), (1, vec!["kept".to_owned(); 2]));
}

#[test]
fn a_suspend_node_that_a_client_sets_and_resumes_passes_its_output_on() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: main
            steps:
              - [{name: ask, template: ask}]
              - [{name: no-go, template: ask, when: "{{steps.ask.outputs.parameters.answer}} != agreed"}]
          - {name: ask, suspend: {}, outputs: {parameters: [{name: answer, valueFrom: {supplied: {}}}]}}
        "#,
    );
    let ask = workflow.reaches("ask", "Running");
    assert_eq!(ask["outputs"]["parameters"][0]["valueFrom"], json!({"supplied": {}}));
    let set = json!({"phase": "Succeeded", "finishedAt": ask["startedAt"], "outputs": {"parameters": [{"name": "answer", "value": "agreed"}]}});
    ns.all("Workflow").patch(&workflow.name, json!({"status": {"nodes": {text(&ask["id"]): set}}}));
    workflow.succeeds();
    workflow.assert_node("no-go", "Skipped", "agreed != agreed");
}

#[test]
fn workflows_that_hera_builds_run() {
    let built = Command::new(format!("{PROJECT}/target/python/bin/python"))
        .arg(format!("{PROJECT}/tests/cluster/hera_workflows.py"))
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let ns = Namespace::new();
    let manifests: [Value; 2] = serde_json::from_slice(&built.stdout).unwrap();
    for (workflow, log) in
        manifests.map(|manifest| ns.submit_object(manifest)).iter().zip(["[4,9]\n", "again\n"])
    {
        workflow.succeeds();
        assert_eq!(workflow.log("last"), log);
    }
}
