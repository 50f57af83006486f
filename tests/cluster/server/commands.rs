//! Our own commands through the server, with no kubeconfig.

use std::fs;

use tempfile::TempDir;

use super::artifacts::{add_workflow, reader_of};
use super::{Client, Server};
use crate::archive::{Archive, Kind};
use crate::harness::*;

const KUBERNETES: &str = "/api/podreeve/v1/kubernetes";

fn podreeve(client: &Client, line: &str) -> Ran {
    client.run(&["podreeve"].into_iter().chain(line.split(' ')).collect::<Vec<_>>())
}

#[test]
fn a_workflow_is_run_followed_and_retried() {
    let (ns, elsewhere, folder) = (Namespace::new(), Namespace::new(), TempDir::new().unwrap());
    let server = Server::start(&ns, &["--secure"]);
    let editor = server.editor(&ns);
    let mut manifest = ns.manifest(
        "templates: [{name: work, container: {sh: 'echo hello; mark ran; [ $(wc -l <ran) = 2 ]'}}]",
    );
    manifest["metadata"] = json!({"name": "twice"});
    let file = folder.path().join("twice.json");
    fs::write(&file, manifest.to_string()).unwrap();
    let submit = format!("submit --log {}", file.display());

    assert_contains(&podreeve(&editor, &submit).exits(1).output, "hello");
    let labels = &ns.all("Workflow").get("twice")["metadata"]["labels"];
    assert_contains(text(&labels["workflows.argoproj.io/creator"]), "user-");
    assert_contains(&podreeve(&editor, "why twice").output, "exit code 1");
    podreeve(&editor, "retry twice --wait").succeeds();
    assert_contains(&podreeve(&editor, "top @latest").succeeds(), "Workflow twice: Succeeded.");
    assert_eq!(podreeve(&editor, "list -o name").succeeds(), "twice\n");

    let neighbour =
        server.anonymous(&ns).with_header("authorization", server.editor(&elsewhere).credential());
    for client in [&server.stranger(&ns), &neighbour] {
        for line in ["list", "logs twice", "delete twice", &submit] {
            assert_contains(&podreeve(client, line).exits(2).errors, "no permission");
        }
    }
    let unknown = editor.with_token("unknown");
    assert_contains(&podreeve(&unknown, "list").exits(2).errors, "check ARGO_TOKEN");
    let flag = format!("list -o name -n {} --kubeconfig {}", ns.name, state().join("kubeconfig").display());
    assert_eq!(podreeve(&unknown, &flag).succeeds(), "twice\n");
    podreeve(&editor, "delete twice").succeeds();
    wait_until("the workflow to go", || ns.all("Workflow").find("twice").is_none());
}

#[test]
fn the_archive_and_the_store_are_read_by_the_server() {
    let (archive, elsewhere, folder) =
        (Archive::new(Kind::Sqlite), Namespace::new(), TempDir::new().unwrap());
    let (ns, made) = (&archive.ns, add_workflow(&archive));
    let uid = text(&made["metadata"]["uid"]);
    let labels = json!({"workflows.argoproj.io/workflow-template": "nightly"});
    archive.add_finished("other", json!({"metadata": {"labels": labels}}));
    let mut server = Server::start(ns, &["--managed-namespace", &ns.name, &archive.database_flag()]);
    archive.settle(&mut server.process);
    let reader = reader_of(&server, ns, &["workflows", "secrets", "pods", "pods/log"]);

    // The second copy goes over the first.
    for _ in 0..2 {
        podreeve(&reader, &format!("cp made {} --path=", folder.path().display())).succeeds();
    }
    for (path, content) in
        [("main.log", "stored line\n"), ("tree/<b> x.txt", "odd"), ("tree/site/index.html", "index")]
    {
        assert_eq!(fs::read_to_string(folder.path().join(path)).unwrap(), content);
    }

    archive.remove("made");
    assert_contains(&podreeve(&reader, "logs made").succeeds(), "stored line");
    assert_contains(&podreeve(&reader, "timeline made").succeeds(), "made");
    assert_contains(&podreeve(&reader, "get absent").exits(2).errors, "there is no workflow \"absent\"");
    assert_eq!(podreeve(&reader, "archive list -o name --chunk-size 1").succeeds().lines().count(), 2);
    let selected = "archive list -o name -l !workflows.argoproj.io/workflow-template";
    assert_eq!(podreeve(&reader, selected).succeeds(), "made\n");
    assert_contains(&podreeve(&reader, "history nightly").succeeds(), "of its last 1 runs");

    let neighbour = server.editor(&elsewhere);
    for client in [&server.stranger(ns), &reader.with_header("authorization", neighbour.credential())] {
        for line in ["archive list", "archive get made", "history nightly", "archive list-label-keys"] {
            assert_contains(&podreeve(client, line).exits(2).errors, "no permission");
        }
        for call in ["byUid", "delete", "attempts", "logTail"] {
            let request = json!({"namespace": "", "call": {call: {"uid": uid, "node": "made"}}});
            client.send("POST", "/api/podreeve/v1/archive", request).has_status(403);
        }
    }
    podreeve(&reader, "archive delete made").exits(2);
    podreeve(&server.editor(ns), &format!("archive delete {uid}")).succeeds();
    assert_eq!(podreeve(&reader, "archive list -o name").succeeds(), "other\n");
}

/// Here callers share the server's own account, which is an administrator's.
#[test]
fn the_server_passes_on_nothing_else() {
    let ns = Namespace::new();
    ns.create("{kind: Pod, metadata: {name: plain}, spec: {nodeSelector: {pool: absent}, containers: [{name: a, image: a}]}}");
    let server = Server::start(&ns, &["--auth-mode=server", "--managed-namespace", &ns.name]);
    let anyone = server.anonymous(&ns);
    assert_eq!(anyone.get(&format!("{KUBERNETES}/api/v1/pods")).json()["items"], json!([]));
    for (method, path) in [
        ("GET", "{ns}/secrets"),
        ("GET", "{ns}/pods/plain"),
        ("GET", "{ns}/pods/plain/log"),
        ("DELETE", "{ns}/pods/plain"),
        ("POST", "{ns}/pods/plain/exec"),
        ("POST", "{ns}/serviceaccounts/default/token"),
        ("GET", "default/pods"),
    ] {
        anyone.send(method, &format!("{KUBERNETES}/api/v1/namespaces/{path}"), "").has_status(403);
    }
}

#[test]
fn argos_own_server_is_named_as_the_wrong_one() {
    let ns = Namespace::new();
    ns.create("{kind: ConfigMap, metadata: {name: podreeve}}");
    let server = Server::start_argo(&ns);
    assert_contains(&podreeve(&server.stranger(&ns), "list").exits(2).errors, "is not Podreeve's");
}
