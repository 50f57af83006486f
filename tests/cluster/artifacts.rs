//! Artifacts in the test cluster's S3 server.

use crate::harness::*;

/// A namespace whose default repository is that server.
fn with_store(password: &str) -> Namespace {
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
