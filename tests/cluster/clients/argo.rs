//! Argo's own command line, with no Argo server, on workflows that our controller runs.

use std::fs;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::harness::*;

/// Standard output, of an `argo` command that must succeed. It gets only the test cluster's kubeconfig.
#[track_caller]
fn argo(ns: &Namespace, words: &[&str]) -> String {
    let program = format!("{PROJECT}/target/argo/bin/argo");
    assert!(Path::new(&program).exists(), "there is no {program}; tests/cluster/run installs it");
    tool(&[&["timeout", "240", &program, "-n", &ns.name], words].concat()).succeeds()
}

/// As [`argo`], with a file that holds `object` as the last word.
#[track_caller]
fn argo_with_file(ns: &Namespace, words: &[&str], object: &Value) -> String {
    let file = NamedTempFile::with_suffix(".json").unwrap();
    fs::write(&file, object.to_string()).unwrap();
    argo(ns, &[words, &[file.path().to_str().unwrap()]].concat())
}

#[test]
fn it_submits_follows_resumes_ends_and_deletes_workflows() {
    let ns = Namespace::new();
    let manifest = ns.manifest(
        r#"
        onExit: bye
        templates:
          - name: main
            steps:
              - [{name: ask, template: ask}]
              - [{name: say, template: say, arguments: {parameters: [{name: word, value: "{{steps.ask.outputs.parameters.word}}"}]}}]
          - {name: ask, suspend: {}, outputs: {parameters: [{name: word, valueFrom: {supplied: {}}}]}}
          - {name: say, inputs: {parameters: [{name: word}]}, container: {sh: "echo said {{inputs.parameters.word}}"}}
          - {name: bye, suspend: {duration: "0"}}
        "#,
    );
    argo_with_file(&ns, &["lint"], &manifest);
    let workflow = Workflow::named(&ns, argo_with_file(&ns, &["submit", "-o", "name"], &manifest).trim());
    let name = &*workflow.name;
    workflow.reaches("ask", "Running");

    argo(
        &ns,
        &["node", "set", name, "--node-field-selector=displayName=ask", "-p", "word=hello", "-m", "seen"],
    );
    argo(&ns, &["suspend", name]);
    workflow
        .wait_for("the suspension", |status| text(&status["message"]).contains("suspended").then_some(()));
    workflow.assert_node("ask", "Running", "seen");
    assert_contains(&argo(&ns, &["list", "--running"]), "Running (Suspended)");
    argo(&ns, &["resume", name, "--node-field-selector=displayName=ask"]);
    workflow.reaches("[0]", "Succeeded");
    assert!(workflow.pods().is_empty(), "a step started while the workflow was suspended");
    argo(&ns, &["resume", name]);
    assert_contains(&argo(&ns, &["wait", name]), "Succeeded");
    assert_contains(&argo(&ns, &["logs", name]), "said hello");
    for verb in ["get", "watch"] {
        assert_contains(&argo(&ns, &[verb, name]), &workflow.pod_name("say"));
    }

    for (verb, runs_exit_handler) in [("stop", true), ("terminate", false)] {
        let again = Workflow::named(&ns, argo(&ns, &["resubmit", name, "-o", "name"]).trim());
        again.reaches("ask", "Running");
        argo(&ns, &[verb, &again.name]);
        again.ends("Failed");
        assert_eq!(
            again.has_node(".onExit") && again.node(".onExit")["phase"] == "Succeeded",
            runs_exit_handler
        );
    }
    argo(&ns, &["delete", "--completed"]);
    wait_until("the workflows to go", || ns.all("Workflow").list().is_empty());
}

#[test]
fn its_retry_and_ours_can_follow_one_another() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        onExit: bye
        arguments: {parameters: [{name: code, value: "1"}]}
        templates:
          - name: main
            dag:
              tasks:
                - {name: once, template: once}
                - {name: inner, template: inner, depends: once, arguments: {parameters: [{name: v, value: "{{tasks.once.outputs.result}}"}]}}
                - {name: last, template: bye, depends: inner}
          - name: inner
            inputs: {parameters: [{name: v}]}
            steps: [[{name: flaky, template: flaky, arguments: {parameters: [{name: v, value: "{{inputs.parameters.v}}"}]}}]]
          - {name: once, container: {sh: "mark once; echo kept"}}
          - name: flaky
            inputs: {parameters: [{name: v}]}
            container: {sh: "mark flaky {{inputs.parameters.v}}-{{workflow.parameters.code}}; exit {{workflow.parameters.code}}"}
          - {name: bye, suspend: {duration: "0"}}
        "#,
    );
    workflow.ends("Failed");
    argo(&ns, &["retry", &workflow.name, "-p", "code=2"]);
    workflow.ends("Failed");
    ns.podreeve(&["retry", &workflow.name, "-p", "code=3"]).succeeds();
    workflow.ends("Failed");
    let memoized = argo(&ns, &["resubmit", &workflow.name, "--memoized", "-p", "code=4", "-o", "name"]);
    Workflow::named(&ns, memoized.trim()).ends("Failed");
    argo(&ns, &["retry", &workflow.name, "-p", "code=0"]);
    workflow.succeeds();

    assert_eq!(ns.marks.lines("flaky"), ["kept-1", "kept-2", "kept-3", "kept-4", "kept-0"]);
    assert_eq!(ns.marks.count("once"), 1);
    workflow.assert_node("last", "Succeeded", "");
    workflow.assert_node(".onExit", "Succeeded", "");
}

#[test]
fn it_manages_templates_and_cron_workflows() {
    let ns = Namespace::new();
    let name = &*ns.name;
    let spec = json!({"entrypoint": "main", "templates": [{"name": "main", "suspend": {"duration": "0"}}]});
    let cron = json!({"schedules": ["0 0 1 1 *"], "workflowSpec": spec});
    let kinds = [
        ("template", "WorkflowTemplate", &spec),
        ("cluster-template", "ClusterWorkflowTemplate", &spec),
        ("cron", "CronWorkflow", &cron),
    ];
    for (verb, kind, spec) in kinds {
        let object = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        argo_with_file(&ns, &[verb, "lint"], &object);
        argo_with_file(&ns, &[verb, "create"], &object);
        // Argo's `update` does not try again if the controller's first write to a CronWorkflow gets in its way.
        let is_settled = || verb != "cron" || ns.all(kind).get(name)["status"]["phase"] == "Active";
        wait_until("the first status", is_settled);
        ns.podreeve_reading(&[verb, "update", "-"], &object.to_string()).succeeds();
        argo_with_file(&ns, &[verb, "update"], &object);
        assert_contains(&argo(&ns, &[verb, "list"]), name);
        assert_contains(&argo(&ns, &[verb, "get", name]), name);
        let run = argo(&ns, &["submit", "--from", &format!("{}/{name}", kind.to_lowercase()), "-o", "name"]);
        Workflow::named(&ns, run.trim()).succeeds();
    }

    argo(&ns, &["cron", "suspend", name]);
    assert_contains(&ns.podreeve(&["cron", "get", name]).succeeds(), "none: it is suspended");
    argo(&ns, &["cron", "resume", name]);
    // Argo's backfill is a workflow that creates the runs.
    let role = ["create", "rolebinding", "edit", "--clusterrole=podreeve-edit", "-n", name];
    tool(&[&["kubectl"], &role[..], &[&format!("--serviceaccount={name}:default")]].concat()).succeeds();
    argo(&ns, &["cron", "backfill", name, "--format=2006-01-02", "--start=2019-06-01", "--end=2020-06-01"]);
    let all = ns.all("Workflow").list();
    let parent = all.iter().map(|it| text(&it["metadata"]["name"])).find(|it| it.starts_with("backfill-wf-"));
    Workflow::named(&ns, parent.unwrap()).succeeds();

    for (verb, ..) in kinds {
        argo(&ns, &[verb, "delete", name]);
        assert_contains(&ns.podreeve(&[verb, "get", name]).exits(2).errors, "there is no");
    }
}
