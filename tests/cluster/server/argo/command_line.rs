//! The `argo` command, with `ARGO_HTTP1=true` and no kubeconfig.

use std::{fs, thread};

use tempfile::NamedTempFile;

use crate::archive::{Archive, Kind, names, uid};
use crate::harness::*;
use crate::server::{Client, Server, allow_cluster_templates, template_spec};

const ASKS: &str = r#"
    onExit: bye
    arguments: {parameters: [{name: code, value: "3"}]}
    templates:
      - name: main
        steps:
          - [{name: ask, template: ask}]
          - [{name: say, template: say, arguments: {parameters: [{name: word, value: "{{steps.ask.outputs.parameters.word}}"}]}}]
      - {name: ask, suspend: {}, outputs: {parameters: [{name: word, valueFrom: {supplied: {}}}]}}
      - name: say
        inputs: {parameters: [{name: word}]}
        container: {sh: "echo said {{inputs.parameters.word}}; echo and more; exit {{workflow.parameters.code}}"}
      - {name: bye, suspend: {duration: "0"}}
"#;

/// With a file that holds `object` as the last word.
fn with_file(user: &Client, words: &[&str], object: &Value) -> Ran {
    let file = NamedTempFile::with_suffix(".json").unwrap();
    fs::write(&file, object.to_string()).unwrap();
    user.argo(&[words, &[file.path().to_str().unwrap()]].concat())
}

#[test]
fn it_runs_follows_retries_ends_and_deletes_workflows() {
    let ns = Namespace::new();
    let server = Server::start(&ns, &["--secure"]);
    let user = server.editor(&ns);
    let argo = |words: &[&str]| user.argo(words).succeeds();
    assert_contains(&argo(&["version"]), concat!("argo-server: v", env!("CARGO_PKG_VERSION")));

    let manifest = ns.manifest(ASKS);
    with_file(&user, &["lint"], &manifest).succeeds();
    let broken = ns.manifest("{entrypoint: absent, templates: [{name: main, suspend: {}}]}");
    assert_contains(&with_file(&user, &["lint"], &broken).exits(1).output, "absent");
    assert_contains(&with_file(&user, &["submit"], &broken).exits(1).errors, "absent");
    with_file(&user, &["submit", "--server-dry-run", "-o", "json"], &manifest).succeeds();
    assert!(ns.all("Workflow").list().is_empty());

    let workflow =
        Workflow::named(&ns, with_file(&user, &["submit", "-o", "name"], &manifest).succeeds().trim());
    let name = &*workflow.name;
    workflow.reaches("ask", "Running");
    argo(&["node", "set", name, "--node-field-selector=displayName=ask", "-p", "word=hello", "-m", "seen"]);
    workflow.assert_node("ask", "Running", "seen");
    argo(&["suspend", name]);
    assert_eq!(workflow.object()["spec"]["suspend"], true);
    assert_contains(&argo(&["list", "--running"]), "Running (Suspended)");
    thread::scope(|scope| {
        let followers = [&["logs", "--follow", name][..], &["watch", name], &["wait", name]].map(|words| {
            let (user, words) = (&user, words.to_vec());
            scope.spawn(move || user.argo(&words))
        });
        argo(&["resume", name]);
        let [logs, watch, wait] = followers.map(|follower| follower.join().unwrap());
        assert_contains(&logs.succeeds(), "said hello");
        assert_contains(&watch.succeeds(), "exit code 3");
        assert_contains(&wait.exits(1).output, "Failed");
    });
    let pod = workflow.pod_name("say");
    assert_contains(&argo(&["get", "@latest"]), &pod);
    assert_eq!(argo(&["logs", name, &pod, "--no-color", "--grep=^and"]), format!("{pod}: and more\n"));
    assert_eq!(argo(&["logs", name, "--selector=no=such"]), "");

    argo(&["retry", name, "-p", "code=0"]);
    assert_contains(&argo(&["wait", name]), "Succeeded");
    for (verb, runs_exit_handler) in [("stop", true), ("terminate", false)] {
        let again = Workflow::named(&ns, argo(&["resubmit", name, "-o", "name"]).trim());
        again.reaches("ask", "Running");
        argo(&[verb, &again.name]);
        again.ends("Failed");
        let has_run = again.has_node(".onExit") && again.node(".onExit")["phase"] == "Succeeded";
        assert_eq!(has_run, runs_exit_handler);
    }
    assert_eq!(argo(&["list", "--chunk-size=1", "-o", "name"]).lines().count(), 3);
    argo(&["delete", "--completed"]);
    wait_until("the workflows to go", || ns.all("Workflow").list().is_empty());
}

#[test]
fn it_manages_templates_and_cron_workflows() {
    let ns = Namespace::new();
    let server = Server::start(&ns, &[]);
    let (user, name) = (server.editor(&ns), &*ns.name);
    let argo = |words: &[&str]| user.argo(words).succeeds();
    allow_cluster_templates(&ns);
    let cron = json!({"schedules": ["0 0 1 1 *"], "workflowSpec": template_spec()});
    for (verb, kind, spec) in [
        ("template", "WorkflowTemplate", template_spec()),
        ("cluster-template", "ClusterWorkflowTemplate", template_spec()),
        ("cron", "CronWorkflow", cron),
    ] {
        let stored = if verb == "cluster-template" { Collection::cluster_wide(kind) } else { ns.all(kind) };
        let mut object = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        with_file(&user, &[verb, "lint"], &object).succeeds();
        with_file(&user, &[verb, "create"], &object).succeeds();
        // Argo's `update` does not try again if the controller's first write to a CronWorkflow gets in its way.
        wait_until("the first status", || verb != "cron" || stored.get(name)["status"]["phase"] == "Active");
        object["metadata"]["labels"] = json!({"edition": "second"});
        with_file(&user, &[verb, "update"], &object).succeeds();
        assert_eq!(stored.get(name)["metadata"]["labels"]["edition"], "second");
        assert_contains(&argo(&[verb, "list"]), name);
        assert_contains(&argo(&[verb, "get", name]), name);

        let from = format!("--from={}/{name}", kind.to_lowercase());
        let run = Workflow::named(
            &ns,
            argo(&["submit", &from, "-p", "word=given", "-l", "a=b", "-o", "name"]).trim(),
        );
        run.succeeds();
        assert_eq!(run.object()["spec"]["arguments"]["parameters"][0]["value"], "given");
        assert_eq!(run.object()["metadata"]["labels"]["a"], "b");
        if verb == "cron" {
            for (action, is_suspended) in [("suspend", true), ("resume", false)] {
                argo(&[verb, action, name]);
                assert_eq!(stored.get(name)["spec"]["suspend"] == true, is_suspended);
            }
        }
        argo(&[verb, "delete", name]);
        assert_eq!(stored.find(name), None);
    }
}

#[test]
fn it_reads_and_runs_again_what_is_archived() {
    let archive = Archive::new(Kind::Sqlite);
    let ns = &archive.ns;
    let mut server = Server::start(ns, &[&archive.database_flag(), "--managed-namespace", &ns.name]);
    let user = server.editor(ns);
    let argo = |words: &[&str]| user.argo(words).succeeds();
    let failed = json!({"phase": "Failed", "nodes": {"old": {"phase": "Failed"}}});
    let old =
        archive.add_finished("old", json!({"metadata": {"labels": {"team": "data"}}, "status": failed}));
    archive.settle(&mut server.process);
    archive.remove("old");

    assert_contains(&argo(&["archive", "list"]), "old");
    assert_eq!(argo(&["list", "-o", "name"]), "old\n");
    assert_contains(&argo(&["get", "old"]), "Failed");
    assert_contains(&argo(&["archive", "get", uid(&old)]), "Failed");
    assert_contains(&argo(&["archive", "list-label-keys"]), "team");
    assert_eq!(argo(&["archive", "list-label-values", "-l", "team"]), "data\n");
    argo(&["archive", "resubmit", uid(&old)]);
    Workflow::named(ns, &names(&ns.all("Workflow").list())[0]).succeeds();
    argo(&["archive", "retry", uid(&old)]);
    Workflow::named(ns, "old").succeeds();
    argo(&["archive", "delete", uid(&old)]);
    user.get(&format!("/api/v1/archived-workflows/{}", uid(&old))).has_status(404);
}
