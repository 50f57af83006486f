//! Work that the last release began is finished by this build, and no step of it runs twice.

use crate::harness::*;
use crate::sharing::{holder, waits};

/// Stores artifacts and starts a daemon. Then `busy` runs until it is told to go, and stores one more.
const PIPELINE: &str = r#"
    synchronization: {mutexes: [{name: m}]}
    artifactGC: {strategy: OnWorkflowDeletion}
    templates:
      - name: main
        steps:
          - [{name: make, template: make}, {name: server, template: server}]
          - [{name: busy, template: busy, withParam: '["{{workflow.labels.team}}"]'}, {name: late, template: late}]
          - - name: read
              template: read
              arguments:
                parameters:
                  - {name: word, value: "{{steps.make.outputs.parameters.word}}"}
                  - {name: ip, value: "{{steps.server.ip}}"}
                artifacts:
                  - {name: packed, from: "{{steps.make.outputs.artifacts.packed}}"}
                  - {name: plain, from: "{{steps.make.outputs.artifacts.plain}}"}
                  - {name: late, from: "{{steps.late.outputs.artifacts.late}}"}
      - name: make
        archiveLocation: {archiveLogs: true}
        container:
          sh: "mark make; echo made; mkdir -p /tmp/d/e; echo one >/tmp/d/1; echo two >/tmp/d/e/2; printf old >/tmp/word"
        outputs:
          parameters: [{name: word, valueFrom: {path: /tmp/word}}]
          artifacts: [{name: packed, path: /tmp/d}, {name: plain, path: /tmp/d, archive: {none: {}}}]
      - name: server
        daemon: true
        container:
          sh: "mark server; mkdir /tmp/www; echo served >/tmp/www/index.html; exec httpd -f -p 8080 -h /tmp/www"
      - {name: busy, container: {sh: "mark busy; await go"}}
      - name: late
        container: {sh: "mark late; await go; mkdir /tmp/late; echo three >/tmp/late/3"}
        outputs: {artifacts: [{name: late, path: /tmp/late, archive: {none: {}}}]}
      - name: read
        inputs:
          parameters: [{name: word}, {name: ip}]
          artifacts: [{name: packed, path: /in/packed}, {name: plain, path: /in/plain}, {name: late, path: /in/late}]
        container:
          sh: |
            cd /in
            mark read "$(echo {{inputs.parameters.word}} $(cat packed/1 plain/e/2 late/3; wget -qO- {{inputs.parameters.ip}}:8080))"
"#;

/// `OnFailure` covers an Error only if that is known to be a disruption.
const DISRUPTED: &str = r#"
    templates:
      - name: work
        retryStrategy: {limit: 1, retryPolicy: OnFailure}
        container: {sh: "mark attempts {{retries}}; [ {{retries}} = 1 ] || exec sleep 600"}
"#;

const FAILED: &str = r#"
    templates:
      - name: main
        steps:
          - [{name: make, template: make}]
          - [{name: use, template: use, arguments: {artifacts: [{name: a, from: "{{steps.make.outputs.artifacts.a}}"}]}}]
      - {name: make, container: {sh: "mark kept; echo kept >/tmp/a"}, outputs: {artifacts: [{name: a, path: /tmp/a}]}}
      - {name: use, inputs: {artifacts: [{name: a, path: /a}]}, container: {sh: "mark used $(cat /a); test -e go"}}
"#;

/// The release only warned of an unknown field.
const PAUSED: &str = "templates: [{name: work, colour: red, container: {sh: mark held, env: [{name: ARGO_DEBUG_PAUSE_BEFORE, value: 'true'}]}}]";

#[test]
fn work_that_the_last_release_began_is_finished_once() {
    let cluster = Cluster::alone();
    let ours = executor_image();
    cluster.install_release();
    assert_ne!(executor_image(), ours);
    cluster.create(
        "{apiVersion: v1, kind: Secret, metadata: {name: store}, stringData: {id: admin, key: password}}",
    );
    // With no keyFormat, so that the keys are the release's own.
    let repository = json!({"s3": {
        "endpoint": "10.200.0.1:9000", "insecure": true, "bucket": "my-bucket",
        "accessKeySecret": {"name": "store", "key": "id"}, "secretKeySecret": {"name": "store", "key": "key"},
    }});
    let annotations = json!({"workflows.argoproj.io/default-artifact-repository": "ours"});
    cluster.all("ConfigMap").create(json!({
        "metadata": {"name": "artifact-repositories", "annotations": annotations},
        "data": {"ours": repository.to_string()},
    }));

    let mut labelled = cluster.manifest(PIPELINE);
    labelled["metadata"]["labels"] = json!({"team": "a"});
    let pipeline = cluster.submit_object(labelled);
    let [disrupted, failed, paused] = [DISRUPTED, FAILED, PAUSED].map(|spec| cluster.submit(spec));
    pipeline.reaches("late", "Running");
    pipeline.reaches("busy(0:a)", "Running");
    let queued = holder(&cluster, "{mutexes: [{name: m}]}", 0);
    waits(&queued, "0/1");
    cluster.marks.wait("attempts", 1);
    disrupted.edit(json!({"suspend": true}));
    cluster.all("Pod").delete(&disrupted.pod_name("(0)"));
    disrupted.reaches("(0)", "Error");
    failed.ends("Failed");
    paused.says("", "held for debugging");

    cluster.upgrade();
    assert_eq!(executor_image(), ours);
    disrupted.edit(json!({"suspend": false}));
    disrupted.succeeds();
    assert_contains(&cluster.podreeve(&["why", &queued.name]).succeeds(), "needs the lock");
    cluster.podreeve(&["debug", &paused.name, "--release"]).succeeds();
    paused.succeeds();
    cluster.marks.set("go");
    cluster.podreeve(&["retry", &failed.name]).succeeds();
    pipeline.succeeds();
    failed.succeeds();
    queued.reaches("", "Running");

    assert_eq!(cluster.marks.lines("read"), ["old one two three served"]);
    assert_eq!(cluster.marks.lines("attempts"), ["0", "1"]);
    assert_eq!(cluster.marks.lines("used"), ["kept", "kept"]);
    for step in ["make", "server", "busy", "late", "kept", "held"] {
        assert_eq!(cluster.marks.count(step), 1, "{step}");
    }
    let key = text(&pipeline.node("make")["outputs"]["artifacts"][0]["s3"]["key"]).to_owned();
    let stored = state().join("s3/my-bucket").join(key);
    assert!(stored.exists());
    cluster.all("Workflow").delete(&pipeline.name);
    wait_until("the workflow to go", || cluster.all("Workflow").find(&pipeline.name).is_none());
    assert!(!stored.exists());
}
