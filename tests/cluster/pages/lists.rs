//! The lists, the forms that submit, and signing in. The first argument of `lists.py` names what it does.

use super::browse;
use crate::archive::{Archive, Kind};
use crate::harness::*;
use crate::server::account;

/// `lists.py` has the same text, and looks for it wherever it should be shown.
const MARKUP: &str = "<img src=x onerror=alert(1)>&amp;\"'</textarea>";

#[test]
fn workflows_are_found_followed_and_acted_on_in_their_list() {
    let archive = Archive::new(Kind::Sqlite);
    let ns = &archive.ns;
    for number in 0..50 {
        archive.add_finished(&format!("old-{number:02}"), json!({}));
    }
    let status = json!({"phase": "Error", "message": MARKUP, "nodes": null});
    archive.add_finished("marked-up", json!({"metadata": {"labels": {"team": "data"}}, "status": status}));
    for (name, spec) in [
        ("stuck", "{nodeSelector: {pool: absent}, templates: [{name: fit, container: {sh: 'true'}}]}"),
        ("broken", "templates: [{name: work, container: {sh: 'await fail; test -e mended || exit 3'}}]"),
        ("gate-a", "templates: [{name: main, suspend: {}}]"),
        ("gate-b", "templates: [{name: main, suspend: {}}]"),
    ] {
        let mut manifest = ns.manifest(spec);
        manifest["metadata"] = json!({"name": name});
        ns.submit_object(manifest);
    }
    browse(ns, "lists.py", &["workflows", &archive.database_flag()]);
}

#[test]
fn templates_schedules_and_pasted_manifests_are_submitted_from_their_pages() {
    let archive = Archive::new(Kind::Sqlite);
    let ns = &archive.ns;
    let mut spec = ns.manifest(
        r#"
        arguments:
          parameters:
          - {name: size, value: small, enum: [small, large]}
          - {name: note, value: "\nfirst\nsecond"}
          - {name: who}
        templates:
        - {name: greet, container: {sh: 'true'}}
        - name: wait
          inputs: {parameters: [{name: seconds, default: "0"}]}
          suspend: {duration: "{{inputs.parameters.seconds}}"}
        "#,
    )["spec"]
        .take();
    spec["arguments"]["parameters"][2]["description"] = MARKUP.into();
    let metadata = json!({"name": "greeting", "annotations": {"workflows.argoproj.io/description": MARKUP}});
    ns.all("WorkflowTemplate").create(json!({"metadata": metadata, "spec": spec}));

    let quick = json!({"entrypoint": "main", "templates": [{"name": "main", "suspend": {"duration": "0"}}]});
    // Kubernetes deletes the cluster template with the namespace.
    let uid = Collection::cluster_wide("Namespace").get(&ns.name)["metadata"]["uid"].take();
    let owners = json!([{"apiVersion": "v1", "kind": "Namespace", "name": ns.name, "uid": uid}]);
    Collection::cluster_wide("ClusterWorkflowTemplate")
        .create(json!({"metadata": {"name": ns.name, "ownerReferences": owners}, "spec": quick}));
    let yearly = json!({"schedules": ["30 4 29 2 *"], "timezone": "Asia/Tokyo", "workflowSpec": quick});
    ns.all("CronWorkflow").create(json!({"metadata": {"name": "leap-day"}, "spec": yearly}));
    browse(ns, "lists.py", &["definitions", &archive.database_flag()]);
}

#[test]
fn a_browser_signs_in_and_has_only_the_tokens_rights() {
    let ns = Namespace::new();
    let reading =
        json!({"apiGroups": ["argoproj.io"], "resources": ["workflows"], "verbs": ["list", "get", "watch"]});
    let token = account(&ns, json!([reading]));
    let workflow = ns.submit("templates: [{name: main, suspend: {}}]");
    browse(&ns, "lists.py", &["sign_in", &token, &workflow.name]);
}

#[test]
fn local_runs_show_in_their_list_as_they_happen() {
    browse(&Namespace::new(), "lists.py", &["local"]);
}
