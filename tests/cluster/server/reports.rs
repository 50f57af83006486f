//! The routes that Argo lacks.

use super::{Server, account};
use crate::archive::{Archive, Kind};
use crate::harness::*;

#[test]
fn why_timeline_top_and_history_give_what_their_commands_print() {
    let archive = Archive::new(Kind::Sqlite);
    let (ns, database) = (&archive.ns, archive.database_flag());
    let mut server = Server::start(ns, &[&database, "--managed-namespace", &ns.name]);
    let rules = json!([
        {"apiGroups": ["argoproj.io"], "resources": ["workflows"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["pods", "pods/log", "pods/exec", "events"], "verbs": ["*"]},
    ]);
    let user = server.anonymous(ns).with_token(&account(ns, rules));
    let mut manifest = ns.manifest(
        "templates: [{name: work, container: {sh: 'mark ran; await go; echo no such table; exit 3'}}]",
    );
    let labels =
        json!({"test.podreeve.dev/archive": "true", "workflows.argoproj.io/workflow-template": "nightly"});
    manifest["metadata"] = json!({"name": "w", "labels": labels});
    let workflow = ns.submit_object(manifest);
    let report = |name: &str| user.get(&format!("/api/v1/workflows/{{ns}}/w/{name}")).json();
    let printed = |words: &[&str]| -> Value {
        serde_json::from_str(&ns.podreeve(&[words, &["-o", "json", &database]].concat()).output).unwrap()
    };

    ns.marks.wait("ran", 1);
    let step = wait_for("the step to be measured", || report("top")["steps"].get(0).cloned());
    assert!(step["memoryBytes"].as_u64() > Some(0), "{step}");
    let events = "/api/v1/stream/events/{ns}?listOptions.fieldSelector=involvedObject.kind%3DPod";
    assert_eq!(user.stream(events).message()["result"]["involvedObject"]["name"], step["pod"]);
    user.send("PUT", "/api/v1/workflows/{ns}/w/restart", json!({"step": "work"})).has_status(200);
    ns.marks.wait("ran", 2);
    ns.marks.set("go");
    workflow.ends("Failed");
    let why = report("why");
    assert_eq!(why["findings"][0]["cause"], "exited");
    assert_contains(&why.to_string(), "no such table");

    archive.settle(&mut server.process);
    archive.remove("w");
    assert_eq!(report("why"), printed(&["why", "w"]));
    assert_eq!(report("timeline"), printed(&["timeline", "w"]));
    assert_eq!(report("top")["templates"][0]["name"], "work");
    let history = user.get("/api/v1/history/{ns}/nightly?kind=WorkflowTemplate&runs=5").json();
    assert_eq!((&history["runs"], &history), (&json!(1), &printed(&["history", "nightly"])));
}
