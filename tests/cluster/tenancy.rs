//! A workflow cannot lead the controller out of its namespace, or to show a Secret.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::*;

#[test]
fn no_name_in_a_workflow_leads_to_a_request_about_another_namespace() {
    let (ns, other) = (Namespace::new(), Namespace::new());
    other.create("{kind: ConfigMap, metadata: {name: prize}, data: {key: '1'}}");
    let escape = format!("../../{}/configmaps/prize", other.name);
    let step = "{name: work, container: {sh: 'true'}}";
    let refused = [
        format!(
            "{{arguments: {{parameters: [{{name: p, valueFrom: {{configMapKeyRef: {{name: {escape}, key: key}}}}}}]}}, templates: [{step}]}}"
        ),
        format!(
            "{{synchronization: {{semaphores: [{{namespace: {}, configMapKeyRef: {{name: prize, key: key}}}}]}}, templates: [{step}]}}",
            other.name
        ),
        format!(
            "{{synchronization: {{mutexes: [{{namespace: {}, name: m}}]}}, templates: [{step}]}}",
            other.name
        ),
        format!("workflowTemplateRef: {{name: {escape}}}"),
        format!(
            "templates: [{{name: work, memoize: {{key: k, cache: {{configMap: {{name: {escape}}}}}}}, container: {{sh: 'true'}}}}]"
        ),
    ];
    for workflow in refused.map(|spec| ns.submit(&spec)) {
        wait_until("the end", || workflow.is_finished());
        assert!(
            workflow.status()["phase"] != "Succeeded" && workflow.pods().is_empty(),
            "{}",
            workflow.object()
        );
    }

    let claim = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}";
    let claims = format!("[{{metadata: {{name: data, namespace: {}}}, spec: {{{claim}}}}}]", other.name);
    let workflow = ns.submit(&format!("{{volumeClaimTemplates: {claims}, templates: [{step}]}}"));
    wait_until("the end", || workflow.is_finished());

    let elsewhere = |entry: &&Value| entry["objectRef"]["namespace"] == *other.name;
    assert_eq!(other.controller_requests().iter().find(elsewhere), None);
    assert!(other.all("PersistentVolumeClaim").list().is_empty() && !ns.controller_requests().is_empty());
}

#[test]
fn an_edited_annotation_cannot_hold_the_mutex_of_another_namespace() {
    let (ns, other) = (Namespace::new(), Namespace::new());
    let locked =
        |template| format!("{{synchronization: {{mutexes: [{{name: m}}]}}, templates: [{template}]}}");
    let workflow = ns.submit(&locked("{name: work, suspend: {}}"));
    workflow.reaches("", "Running");
    let state = text(&workflow.object()["metadata"]["annotations"]["podreeve.dev/state"])
        .replace(&ns.name, &other.name);
    assert_contains(&state, &other.name);
    ns.all("Workflow")
        .patch(&workflow.name, json!({"metadata": {"annotations": {"podreeve.dev/state": state}}}));
    other.submit(&locked("{name: work, suspend: {duration: '0'}}")).succeeds();
}

#[test]
fn an_edited_status_cannot_have_a_claim_deleted_that_the_workflow_does_not_own() {
    let ns = Namespace::new();
    ns.create("{kind: PersistentVolumeClaim, metadata: {name: prize}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}");
    let workflow = ns.submit("templates: [{name: work, container: {sh: await go}}]");
    workflow.reaches("", "Running");
    let claims = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "prize"}}]);
    ns.all("Workflow").patch(&workflow.name, json!({"status": {"persistentVolumeClaims": claims}}));
    ns.marks.set("go");
    workflow.succeeds();
    let requests = ns.controller_requests();
    let verbs =
        requests.iter().filter(|entry| entry["objectRef"]["name"] == "prize").map(|entry| &entry["verb"]);
    assert_eq!(verbs.collect::<Vec<_>>(), ["get"]);
}

#[test]
fn secrets_that_are_refused_show_in_no_status_event_or_log() {
    const SECRET: &str = "a-secret-that-opens-nothing";
    let (ns, began) = (Namespace::new(), Timestamp::now());
    ns.create(&format!("{{kind: Secret, metadata: {{name: s}}, stringData: {{k: {SECRET}}}}}"));
    let workflow = ns.submit(
        r#"
        templates:
          - name: main
            steps: [[{name: store, template: store}, {name: clone, template: clone}, {name: call, template: call}]]
          - name: store
            container: {sh: "echo >/tmp/a", env: [{name: S, valueFrom: {secretKeyRef: &secret {name: s, key: k}}}]}
            outputs:
              artifacts:
                - name: a
                  path: /tmp/a
                  s3: {endpoint: "10.200.0.1:9000", insecure: true, bucket: my-bucket, key: a, accessKeySecret: *secret, secretKeySecret: *secret}
          - name: clone
            container: {sh: "true"}
            inputs:
              artifacts:
                - {name: a, path: /a, git: {repo: "http://10.200.0.1:9000/absent.git", usernameSecret: *secret, passwordSecret: *secret}}
          - name: call
            http: {url: "http://10.200.0.1:9000/absent", headers: [{name: Authorization, valueFrom: {secretKeyRef: *secret}}]}
        "#,
    );
    workflow.ends("Failed");
    let mut shown = format!("{}{}", workflow.object(), log_since(began));
    for (step, words) in [("store", "output artifact a"), ("clone", "input artifact a"), ("call", "non-2xx")]
    {
        assert_contains(text(&workflow.node(step)["message"]), words);
        shown += &workflow.ended_pod(step).to_string();
    }
    let events = wait_for("the last Event", || {
        Some(json!(ns.all("Event").list()).to_string()).filter(|all| all.contains("WorkflowFailed"))
    });
    shown += &(events
        + &ns.log(&workflow.pod_name("store"), "podreeve-store")
        + &ns.log(&workflow.pod_name("clone"), "init"));
    assert_contains(&shown, "a step has ended");
    for form in
        [SECRET.into(), BASE64_STANDARD.encode(SECRET), BASE64_STANDARD.encode(format!("{SECRET}:{SECRET}"))]
    {
        assert!(!shown.contains(&form), "{form} is in {shown}");
    }
}

#[test]
fn the_controller_may_not_exec_or_read_a_log_or_a_users_secret() {
    let _deployed = Namespace::new();
    let may = |what: &str| {
        let asked = ["kubectl", "auth", "can-i", "--as", "system:serviceaccount:podreeve:podreeve"];
        tool(&asked.into_iter().chain(what.split(' ')).collect::<Vec<_>>()).output.trim().to_owned()
    };
    assert_eq!([may("create pods"), may("get secret/podreeve-ca -n podreeve")], ["yes"; 2]);
    let denied = [
        "create pods --subresource exec",
        "get pods --subresource log",
        "get secrets",
        "list secrets -n podreeve",
    ];
    assert_eq!(denied.map(may), ["no"; 4]);
}
