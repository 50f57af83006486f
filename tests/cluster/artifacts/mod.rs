//! Artifacts in the test cluster's S3 server.

mod checkpoints;
mod collection;
mod folders;
mod policies;
mod rerun;
mod sources;
mod users;

use crate::harness::*;

/// A namespace whose default repository is that server.
pub fn with_store(password: &str) -> Namespace {
    with_repository(password, "{{workflow.uid}}/{{pod.name}}")
}

fn with_repository(password: &str, key_format: &str) -> Namespace {
    let ns = Namespace::new();
    ns.create(&format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: store}}, stringData: {{id: admin, key: {password}}}}}"
    ));
    ns.create(
        &r#"
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: artifact-repositories
          annotations: {workflows.argoproj.io/default-artifact-repository: ours}
        data:
          ours: |
            s3:
              {endpoint: "10.200.0.1:9000", insecure: true, bucket: my-bucket, keyFormat: "FORMAT",
               accessKeySecret: {name: store, key: id}, secretKeySecret: {name: store, key: key}}
        "#
        .replace("FORMAT", key_format),
    );
    ns
}

/// Makes a request of the bucket, as a user's own tool would.
fn request(rest: &str, options: &[&str]) -> String {
    let login = ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", "admin:password"];
    let url = format!("http://127.0.0.1:19000/my-bucket{rest}");
    let curl = ["curl", "-sSf", "--noproxy", "*", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", &url];
    tool(&[&curl[..], &login, options].concat()).succeeds()
}

pub fn put(key: &str, content: &str) {
    request(&format!("/{key}"), &["-X", "PUT", "--data-binary", content]);
}

pub fn get(key: &str) -> String {
    request(&format!("/{key}"), &[])
}

/// What follows `folder/` in each key that has it.
fn keys_under(folder: &str) -> Vec<String> {
    let listing = request(&format!("?list-type=2&prefix={}%2F", folder.replace('/', "%2F")), &[]);
    let keys = listing.split("<Key>").skip(1).filter_map(|rest| rest.split('<').next());
    keys.map(|key| key[folder.len() + 1..].to_owned()).collect()
}

/// Deletes a workflow, and waits until its finalizer has let it go.
fn delete(ns: &Namespace, name: &str) {
    ns.all("Workflow").delete(name);
    wait_until("the workflow to go", || ns.all("Workflow").find(name).is_none());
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

#[test]
fn only_the_main_containers_logs_are_archived() {
    let ns = with_store("password");
    let workflow = ns.submit(
        r#"
        archiveLogs: true
        templates:
          - name: work
            initContainers: [{name: login, sh: echo secret}]
            sidecars: [{name: proxy, sh: "echo secret; mark up; sleep 600"}]
            containerSet: {containers: [{name: main, sh: "await up; echo one"}, {name: second, sh: echo two}]}
        "#,
    );
    workflow.succeeds();
    let folder = format!("{}/{}", text(&workflow.object()["metadata"]["uid"]), workflow.name);
    assert_eq!(keys_under(&folder), ["main.log", "second.log"]);
    assert_eq!(["main", "second"].map(|name| get(&format!("{folder}/{name}.log"))), ["one\n", "two\n"]);
}

#[test]
fn with_no_key_format_workflows_of_one_name_keep_their_own_artifacts() {
    let (here, there) = (with_repository("password", ""), with_repository("password", ""));
    let run = |ns: &Namespace, word: &str| {
        let mut manifest = ns.manifest(&format!(
            "templates: [{{name: make, container: {{sh: 'printf {word} >/tmp/a'}}, \
                          outputs: {{artifacts: [{{name: a, path: /tmp/a, archive: {{none: {{}}}}}}]}}}}]"
        ));
        manifest["metadata"] = json!({"name": here.name});
        let workflow = ns.submit_object(manifest);
        workflow.succeeds();
        text(&workflow.node("")["outputs"]["artifacts"][0]["s3"]["key"]).to_owned()
    };
    let (first, elsewhere) = (run(&here, "first"), run(&there, "elsewhere"));
    delete(&here, &here.name);
    let again = run(&here, "again");
    assert_eq!([first, elsewhere, again].map(|key| get(&key)), ["first", "elsewhere", "again"]);
}
