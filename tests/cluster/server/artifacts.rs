//! The routes for artifacts, with the test cluster's S3 server as this machine reaches it.

use super::{Client, Server, account};
use crate::archive::{Archive, Kind};
use crate::artifacts::put;
use crate::harness::*;

const ENDPOINT: &str = "127.0.0.1:19000";

/// Stores some files, and makes the finished workflow `made`, whose node `made` names them.
pub fn add_workflow(archive: &Archive) -> Value {
    let ns = &archive.ns;
    ns.create("{kind: Secret, metadata: {name: store}, stringData: {id: admin, key: password}}");
    for (path, content) in [
        ("main.log", "stored line\n"),
        ("page.html", "<script>alert(1)</script>"),
        ("tree/%3Cb%3E%20x.txt", "odd"),
        ("tree/site/index.html", "index"),
    ] {
        put(&format!("{}/made/{path}", ns.name), content);
    }
    let at =
        |name: &str, path: &str| json!({"name": name, "s3": {"key": format!("{}/made/{path}", ns.name)}});
    let node = json!({
        "id": "made", "name": "made", "displayName": "made", "type": "Pod", "phase": "Succeeded",
        "templateName": "work", "hostNodeName": "gone",
        "inputs": {"artifacts": [at("source", "main.log"), {"name": "inline", "raw": {"data": "written"}}]},
        "outputs": {"artifacts": [at("main-logs", "main.log"), at("page", "page.html"), at("tree", "tree")]},
    });
    let s3 = json!({
        "endpoint": ENDPOINT, "insecure": true, "bucket": "my-bucket",
        "accessKeySecret": {"name": "store", "key": "id"}, "secretKeySecret": {"name": "store", "key": "key"},
    });
    let status =
        json!({"nodes": {"made": node}, "artifactRepositoryRef": {"artifactRepository": {"s3": s3}}});
    archive.add_finished("made", json!({"status": status}))
}

pub fn reader_of(server: &Server, ns: &Namespace, resources: &[&str]) -> Client {
    let rule = json!({"apiGroups": ["argoproj.io", ""], "resources": resources, "verbs": ["get", "list"]});
    server.anonymous(ns).with_token(&account(ns, json!([rule])))
}

#[test]
fn artifacts_go_to_those_who_may_read_the_workflow_and_its_secrets() {
    let (archive, elsewhere) = (Archive::new(Kind::Sqlite), Namespace::new());
    let (ns, made) = (&archive.ns, add_workflow(&archive));
    let uid = text(&made["metadata"]["uid"]);
    let mut server = Server::start(ns, &["--managed-namespace", &ns.name, &archive.database_flag()]);
    archive.settle(&mut server.process);
    let reader = reader_of(&server, ns, &["workflows", "secrets"]);
    let neighbour = reader_of(&server, &elsewhere, &["workflows", "secrets"]);
    let refused = [
        (server.anonymous(ns), 401),
        (server.stranger(ns), 403),
        (server.anonymous(ns).with_header("authorization", neighbour.credential()), 403),
        (reader_of(&server, ns, &["workflows"]), 403),
    ];
    let files = format!("/artifact-files/{}/workflows/made/made/outputs", ns.name);
    for (path, content) in [
        ("/artifacts/{ns}/made/made/main-logs".into(), "stored line\n"),
        ("/input-artifacts/{ns}/made/made/source".into(), "stored line\n"),
        (format!("/artifacts-by-uid/{uid}/made/main-logs"), "stored line\n"),
        (format!("/input-artifacts-by-uid/{uid}/made/source"), "stored line\n"),
        (format!("{files}/tree/%3Cb%3E%20x.txt"), "odd"),
        (format!("/artifact-files/{{ns}}/archived-workflows/{uid}/made/inputs/source"), "stored line\n"),
    ] {
        assert_eq!(reader.get(&path).has_status(200), content, "{path}");
        for (client, status) in &refused {
            assert_eq!(client.get(&path).status, *status, "{path}");
        }
    }
    assert_eq!(reader.get("/input-artifacts/{ns}/made/made/inline").has_status(200), "written");

    let page = reader.get(&format!("{files}/page"));
    assert_eq!(page.header("content-type"), "text/html; charset=utf-8");
    assert!(page.header("content-security-policy").starts_with("sandbox; default-src 'none';"));
    assert_contains(page.header("content-disposition"), "filename=\"page.html\"");

    for (from, to) in [("tree", "tree/"), ("tree/site/", "tree/site/index.html")] {
        let answer = reader.get(&format!("{files}/{from}"));
        assert_eq!((answer.status, answer.header("location")), (307, &*format!("{files}/{to}")));
    }
    let listing = reader.get(&format!("{files}/tree/")).has_status(200);
    assert_contains(&listing, r#"<a href="./%3Cb%3E%20x.txt">&lt;b&gt; x.txt</a>"#);
    assert_contains(&listing, r#"<a href="./site/">"#);

    for path in ["none/made/page", "made/none/page", "made/made/none", "made/made/source"] {
        reader.get(&format!("/artifacts/{{ns}}/{path}")).has_status(404);
    }
    reader.get(&format!("{files}/tree/none")).has_status(404);
    reader.get(&format!("{files}/tree/..%2Fmain.log")).has_status(400);
}

#[test]
fn the_servers_own_identity_reads_only_a_workflows_own_keys_in_the_configured_store() {
    let archive = Archive::new(Kind::Sqlite);
    let ns = &archive.ns;
    let store = json!({"endpoint": ENDPOINT, "insecure": true, "bucket": "my-bucket"});
    let mut repository = json!({"s3": store});
    repository["s3"]["keyFormat"] = json!("{{workflow.namespace}}/{{workflow.name}}/{{pod.name}}");
    archive.configure("artifactRepository", &repository.to_string());
    let (own, others) = (format!("{}/made/a", ns.name), format!("{}/other/a", ns.name));
    put(&own, "ours");
    put(&others, "theirs");
    let mut readdressed = json!({"name": "readdressed", "s3": store});
    (readdressed["s3"]["endpoint"], readdressed["s3"]["key"]) = (json!("localhost:19000"), json!(own));
    let artifacts = json!([{"name": "own", "s3": {"key": own}}, {"name": "main-logs", "s3": {"key": others}}, readdressed]);
    let node = json!({
        "id": "made", "name": "made", "type": "Pod", "phase": "Succeeded", "hostNodeName": "gone",
        "outputs": {"artifacts": artifacts},
    });
    let status =
        json!({"nodes": {"made": node}, "artifactRepositoryRef": {"artifactRepository": repository}});
    archive.add_finished("made", json!({"status": status}));

    let identity = [("AWS_ACCESS_KEY_ID", "admin"), ("AWS_SECRET_ACCESS_KEY", "password")];
    let server = Server::of(ns.command(&["server", "--listen=127.0.0.1:0", "--secure=false"]).envs(identity));
    let editor = server.editor(ns);
    let get = |name: &str| editor.get(&format!("/artifacts/{{ns}}/made/made/{name}"));
    assert_eq!(get("own").has_status(200), "ours");
    assert_contains(&get("main-logs").has_status(403), "outside the folder");
    assert_contains(&get("readdressed").has_status(403), "not the artifactRepository");
    let logs = editor.get("/api/v1/workflows/{ns}/made/log?logOptions.container=main").body;
    assert_contains(&logs, "outside the folder");
}
