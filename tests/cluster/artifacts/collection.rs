//! `artifactGC`: what it deletes, when, and what it leaves.

use jiff::ToSpan;

use super::{delete, get, keys_under, put, with_store};
use crate::harness::*;

/// Whether the store has the key of one of a finished step's artifacts.
fn is_stored(ns: &Namespace, artifact: &Value) -> bool {
    let key = text(&artifact["s3"]["key"]);
    let reader = ns.submit(&format!(
        "templates: [{{name: read, container: {{sh: 'true'}}, inputs: {{artifacts: [{{name: a, path: /a, s3: {{key: {key}}}}}]}}}}]"
    ));
    wait_until("the reader to end", || reader.is_finished());
    if reader.status()["phase"] != "Succeeded" {
        reader.assert_node("", "Error", "does not exist");
    }
    reader.status()["phase"] == "Succeeded"
}

#[test]
fn artifacts_are_deleted_on_completion_on_deletion_or_never() {
    let ns = with_store("password");
    ns.inject_sidecar();
    let workflow = ns.submit(
        r#"
        artifactGC: {strategy: OnWorkflowDeletion}
        templates:
          - name: make
            container: {sh: "mkdir /tmp/a; date | tee /tmp/a/1 /tmp/a/2 /tmp/b"}
            outputs:
              artifacts:
                - {name: early, path: /tmp/a, archive: {none: {}}, artifactGC: {strategy: OnWorkflowCompletion}}
                - {name: late, path: /tmp/b}
                - {name: kept, path: /tmp/b, artifactGC: {strategy: Never}}
        "#,
    );
    let artifacts = || workflow.node("")["outputs"]["artifacts"].clone();
    workflow.succeeds();
    wait_until("the first artifact to be deleted", || artifacts()[0]["deleted"] == true);
    let (artifacts, name) = (artifacts(), workflow.name.clone());
    assert!(!is_stored(&ns, &artifacts[0]) && is_stored(&ns, &artifacts[1]));

    ns.all("Workflow").delete(&name);
    wait_until("the workflow to go", || ns.all("Workflow").find(&name).is_none());
    assert!(!is_stored(&ns, &artifacts[1]) && is_stored(&ns, &artifacts[2]));
    wait_until("its pods to go", || ns.all("Pod").labelled("workflows.argoproj.io/component").is_empty());
}

#[test]
fn a_workflow_whose_artifacts_cannot_be_deleted_stays_and_says_why_unless_it_is_forced() {
    let ns = with_store("password");
    let [stays, goes] = [false, true].map(|forced| {
        ns.submit(&format!(
            "artifactGC: {{strategy: OnWorkflowDeletion, forceFinalizerRemoval: {forced}}}\n\
             templates: [{{name: make, container: {{sh: ': >/tmp/a'}}, outputs: {{artifacts: [{{name: a, path: /tmp/a}}]}}}}]"
        ))
    });
    let names = [&stays, &goes].map(|workflow| {
        workflow.succeeds();
        workflow.name.clone()
    });
    ns.all("Secret").delete("store");
    names.iter().for_each(|name| ns.all("Workflow").delete(name));
    wait_until("the forced one to go", || ns.all("Workflow").find(&names[1]).is_none());
    let message = wait_for("the condition", || {
        let status = stays.status();
        let failure =
            items(&status["conditions"]).find(|condition| condition["type"] == "ArtifactGCError")?;
        Some(text(&failure["message"]).to_owned())
    });
    assert_contains(&message, "output artifact a: Secret \"store\" does not exist");
    ns.all("Workflow").patch(&names[0], json!({"metadata": {"finalizers": null}}));
}

/// Stores a folder with these files at `out`, and an archive at `latest.tgz`, under the namespace's name.
fn publish<'a>(ns: &'a Namespace, files: &str) -> Workflow<'a> {
    let spec = r#"
        artifactGC: {strategy: OnWorkflowDeletion}
        templates:
          - name: make
            container: {sh: "mkdir /tmp/a; cd /tmp/a; touch FILES"}
            outputs:
              artifacts:
                - {name: plain, path: /tmp/a, archive: {none: {}}, s3: {key: "{{workflow.namespace}}/out"}}
                - {name: packed, path: /tmp/a, s3: {key: "{{workflow.namespace}}/latest.tgz"}}
    "#;
    let workflow = ns.submit(&spec.replace("FILES", files));
    workflow.succeeds();
    workflow
}

#[test]
fn only_the_objects_that_a_workflow_uploaded_are_deleted() {
    let ns = with_store("password");
    put(&format!("{}/out/by-hand", ns.name), "kept");
    let (first, second) = (publish(&ns, "first both"), publish(&ns, "second both"));

    delete(&ns, &first.name);
    let mut left = keys_under(&ns.name);
    left.retain(|key| !key.starts_with(".podreeve-"));
    assert_eq!(left, ["latest.tgz", "out/both", "out/by-hand", "out/second"]);
    delete(&ns, &second.name);
    assert_eq!(keys_under(&ns.name), ["out/by-hand"]);
}

#[test]
fn a_folder_with_no_record_loses_only_what_was_written_while_its_step_ran() {
    let ns = with_store("password");
    let began = Timestamp::now();
    put(&format!("{}/out/its-own", ns.name), "gone");
    put(&format!("{}/earlier/written-since", ns.name), "kept");
    let other = publish(&ns, "anothers");

    // As 0.1.0 left them: one step ran all this while, and the other an hour ago.
    let node = |name: &str, from: Timestamp, to: Timestamp| {
        let artifact = json!({
            "name": "a", "path": "/a", "archive": {"none": {}}, "s3": {"key": format!("{}/{name}", ns.name)},
            "artifactGC": {"strategy": "OnWorkflowDeletion"},
        });
        let outputs = json!({"artifacts": [artifact]});
        json!({"id": name, "name": name, "type": "Pod", "phase": "Succeeded", "startedAt": from, "finishedAt": to, "outputs": outputs})
    };
    let nodes = json!({
        "out": node("out", began, Timestamp::now()),
        "earlier": node("earlier", began - 2.hours(), began - 1.hour()),
    });
    let mut old = other.object();
    let labels =
        json!({"workflows.argoproj.io/completed": "true", "podreeve.dev/artifact-gc": "OnWorkflowDeletion"});
    old["metadata"] = json!({"name": "old", "labels": labels, "finalizers": old["metadata"]["finalizers"]});
    old["status"]["nodes"] = nodes;
    ns.submit_object(old);

    delete(&ns, "old");
    assert_eq!(keys_under(&format!("{}/out", ns.name)), ["anothers"]);
    assert_eq!(get(&format!("{}/earlier/written-since", ns.name)), "kept");
}
