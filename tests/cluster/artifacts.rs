//! Artifacts in the test cluster's S3 server.

use crate::harness::*;

/// A namespace whose default repository is that server.
pub fn with_store(password: &str) -> Namespace {
    let ns = Namespace::new();
    ns.create(&format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: store}}, stringData: {{id: admin, key: {password}}}}}"
    ));
    ns.create(
        r#"
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: artifact-repositories
          annotations: {workflows.argoproj.io/default-artifact-repository: ours}
        data:
          ours: |
            s3:
              {endpoint: "10.200.0.1:9000", insecure: true, bucket: my-bucket, keyFormat: "{{workflow.uid}}/{{pod.name}}",
               accessKeySecret: {name: store, key: id}, secretKeySecret: {name: store, key: key}}
        "#,
    );
    ns
}

#[test]
fn private_files_pass_between_users_who_are_not_root_and_see_no_secret() {
    let ns = with_store("password");
    let workflow = ns.submit(
        r#"
        templates:
          - name: both
            steps:
              - [{name: make, template: make}]
              - - name: read
                  template: read
                  arguments: {artifacts: [{name: a, from: "{{steps.make.outputs.artifacts.a}}"}]}
          - name: make
            outputs: {artifacts: [{name: a, path: /tmp/a, archive: {tar: {compressionLevel: 0}}}]}
            container:
              sh: "umask 077; head -c 9000000 /dev/urandom >/tmp/a; md5sum </tmp/a"
              securityContext: {runAsUser: 1234}
            sidecars: [{name: beside, sh: sleep 600}]
          - name: read
            inputs: {artifacts: [{name: a, path: /in/a}]}
            container:
              sh: "md5sum </in/a && ! grep -q password /proc/1/environ"
              securityContext: {runAsUser: 4321, readOnlyRootFilesystem: true}
        "#,
    );
    workflow.succeeds();
    assert_eq!(workflow.log("read"), workflow.log("make"));
    let pod = workflow.ended_pod("make");
    assert!(container_end(&pod, "podreeve-store") <= container_end(&pod, "beside"));
}

#[test]
fn a_deleted_pod_uses_its_grace_period_to_store_its_log() {
    let ns = with_store("password");
    let workflow = ns.submit(
        r#"
        archiveLogs: true
        templates: [{name: work, container: {sh: "echo working; mark up; sleep 600"}}]
        "#,
    );
    ns.marks.wait("up", 1);
    wait_until("the helper to start", || running_containers(&workflow.pod("")).len() == 2);
    ns.evict(&workflow.pod_name("")).unwrap();
    workflow.ends("Error");
    workflow.assert_node("", "Error", "pod deleted");
    assert_eq!(workflow.node("")["outputs"]["artifacts"][0]["name"], "main-logs");
}

#[test]
fn wrong_credentials_are_an_error_that_names_the_artifact() {
    let ns = with_store("mistaken");
    let workflow = ns.submit(
        "templates: [{name: work, container: {sh: ': >/tmp/a'}, outputs: {artifacts: [{name: a, path: /tmp/a}]}}]",
    );
    workflow.ends("Error");
    workflow.assert_node("", "Error", "output artifact a: ");
    workflow.assert_node("", "Error", "SignatureDoesNotMatch");
}

#[test]
fn a_workflow_that_needs_a_repository_and_has_none_gets_no_pod() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - {name: both, steps: [[{name: first, template: plain}], [{name: second, template: make}]]}
          - {name: plain, container: {sh: "true"}}
          - {name: make, container: {sh: "true"}, outputs: {artifacts: [{name: a, path: /tmp/a}]}}
        "#,
    );
    let status = workflow.ends("Error");
    assert_contains(text(&status["message"]), "template \"make\": there is no artifact repository");
    assert!(workflow.pods().is_empty());
}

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
