//! `resource` and `http` templates: what they do, with whose rights, and what losing their pod changes.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Command;

use crate::harness::*;

/// A namespace whose default service account may do this to the kinds that these tests use.
fn allowing(verbs: &str) -> Namespace {
    let ns = Namespace::new();
    let kinds = "[configmaps, services, statefulsets]";
    ns.create(&format!(
        "{{kind: Role, metadata: {{name: steps}}, rules: [{{apiGroups: ['', apps], resources: {kinds}, verbs: [{verbs}]}}]}}"
    ));
    ns.create(
        "{kind: RoleBinding, metadata: {name: steps}, roleRef: {kind: Role, name: steps}, \
          subjects: [{kind: ServiceAccount, name: default}]}",
    );
    ns
}

/// A workflow of one `resource` with these fields.
fn submit<'a>(ns: &'a Namespace, fields: &str, manifest: &str) -> Workflow<'a> {
    ns.submit(&format!("templates: [{{name: act, resource: {{{fields}, manifest: '{manifest}'}}}}]"))
}

fn config_map(metadata: &str, data: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{{metadata}}}, data: {{{data}}}}}")
}

/// Deletes the step's pod, and returns once its replacement has said these words.
fn lose_pod(ns: &Namespace, workflow: &Workflow, words: &str) {
    let pod_that_says = |other_than: &Value| {
        wait_for(words, || {
            let pod = workflow.pods().pop().filter(|pod| pod["metadata"]["uid"] != *other_than)?;
            let name = text(&pod["metadata"]["name"]);
            let running = pod["status"]["phase"] == "Running" && ns.log(name, "main").contains(words);
            (running || workflow.is_finished()).then(|| pod["metadata"].clone())
        })
    };
    let first = pod_that_says(&Value::Null);
    assert!(!workflow.is_finished());
    ns.all("Pod").delete(text(&first["name"]));
    pod_that_says(&first["uid"]);
}

const SERVED: &str = r#"
    onExit: tidy
    templates:
      - name: main
        steps:
          - - {name: address, template: address}
            - {name: server, template: server}
          - - {name: use, template: use}
      - name: address
        resource:
          action: create
          manifest: |
            {apiVersion: v1, kind: Service, metadata: {name: store, labels: {part: store}},
             spec: {selector: {part: store}, ports: [{port: 8080}]}}
      - name: server
        resource:
          action: apply
          successCondition: status.readyReplicas > 0
          manifest: |
            apiVersion: apps/v1
            kind: StatefulSet
            metadata: {name: store}
            spec:
              selector: {matchLabels: {part: store}}
              template:
                metadata: {labels: {part: store}}
                spec:
                  terminationGracePeriodSeconds: 1
                  containers:
                    - name: server
                      image: IMAGE
                      command: [sh, -c, "cd /tmp && echo stocked >index.html && exec httpd -f -p 8080"]
      - name: use
        retryStrategy: {limit: 5}
        http: {url: "http://store:8080/", timeoutSeconds: 5, successCondition: response.body contains "stocked"}
      - name: tidy
        steps:
          - - {name: no-address, inline: {resource: {action: delete, flags: [svc, -l, part=store]}}}
            - {name: no-server, inline: {resource: {action: delete, flags: [sts/store, --ignore-not-found]}}}
"#;

#[test]
fn a_stateful_set_is_made_used_and_removed() {
    let ns = allowing("'*'");
    ns.submit(&SERVED.replace("IMAGE", "busybox:test")).succeeds();
    assert_eq!((ns.all("Service").list(), ns.all("StatefulSet").list()), (vec![], vec![]));
}

#[test]
fn a_stateful_set_is_removed_when_the_workflow_is_stopped_half_way() {
    let ns = allowing("'*'");
    let workflow = ns.submit(&SERVED.replace("IMAGE", ABSENT_IMAGE));
    workflow.reaches("address", "Succeeded");
    workflow.says("server", "waiting for its successCondition");
    wait_until("the StatefulSet", || ns.all("StatefulSet").find("store").is_some());
    workflow.edit(json!({"shutdown": "Stop"}));
    workflow.ends("Failed");
    assert_eq!((ns.all("Service").list(), ns.all("StatefulSet").list()), (vec![], vec![]));
}

#[test]
fn a_lost_pod_does_not_create_twice_and_a_retry_does() {
    let ns = allowing("create, get, watch");
    let workflow = ns.submit(&format!(
        "templates: [{{name: act, retryStrategy: {{limit: 1}}, resource: {{action: create, \
         successCondition: data.state == good, failureCondition: data.state == bad, manifest: '{}'}}}}]",
        config_map("generateName: job-, labels: {made: here}", "")
    ));
    let maps = ns.all("ConfigMap");
    lose_pod(&ns, &workflow, "waiting for");
    let [first] = &maps.labelled("made")[..] else { panic!("{:?}", maps.labelled("made")) };
    assert!(!workflow.has_node("(1)"));

    maps.patch(text(&first["metadata"]["name"]), json!({"data": {"state": "bad"}}));
    let second = wait_for("a second object", || {
        maps.labelled("made").into_iter().find(|map| map["metadata"]["uid"] != first["metadata"]["uid"])
    });
    maps.patch(text(&second["metadata"]["name"]), json!({"data": {"state": "good"}}));
    workflow.succeeds();
    workflow.assert_node("(0)", "Failed", "failure condition 'data.state == bad' evaluated true");
}

#[test]
fn a_lost_pod_does_not_patch_or_replace_twice() {
    let json_patch = "[{op: replace, path: /data/by, value: step}]";
    let whole = config_map("name: it", "by: step");
    for (fields, manifest) in [
        ("action: patch, mergeStrategy: json, flags: [configmap, it]", json_patch),
        ("action: patch", &whole),
        ("action: replace", &whole),
    ] {
        // With no right to watch, the step has to look again and again.
        let ns = allowing("get, patch, update");
        let maps = ns.all("ConfigMap");
        ns.create(&config_map("name: it", "by: nobody"));
        let workflow = submit(&ns, &format!("{fields}, successCondition: data.done"), manifest);
        wait_until("the change", || maps.get("it")["data"]["by"] == "step");
        maps.patch("it", json!({"data": {"by": "another"}}));
        lose_pod(&ns, &workflow, "waiting for");
        maps.patch("it", json!({"data": {"done": "yes"}}));
        workflow.succeeds();
        assert_eq!(maps.get("it")["data"]["by"], "another", "{fields}");
    }
}

#[test]
fn a_lost_pod_does_not_delete_the_objects_successor() {
    let ns = allowing("get, watch, delete");
    let maps = ns.all("ConfigMap");
    ns.create(&config_map("name: first", ""));
    ns.create(&config_map("name: held, finalizers: [example.com/hold]", ""));
    let workflow = submit(&ns, "action: delete, flags: [cm, first, held]", "");
    wait_until("the deletion", || maps.find("first").is_none());
    // Creation times have whole seconds.
    let began = time(&workflow.node("")["startedAt"]).as_second();
    wait_until("a later second", || jiff::Timestamp::now().as_second() > began);
    ns.create(&config_map("name: first", ""));
    lose_pod(&ns, &workflow, "to go");
    assert!(!workflow.is_finished());
    maps.patch("held", json!({"metadata": {"finalizers": null}}));
    workflow.succeeds();
    assert!(maps.find("first").is_some());
}

#[test]
fn an_owned_object_is_made_and_read_under_a_quota_and_the_restricted_level() {
    let ns = allowing("create");
    ns.label("pod-security.kubernetes.io/enforce", "restricted");
    ns.limit(
        json!({"requests.cpu": "1", "requests.memory": "1Gi", "limits.cpu": "1", "limits.memory": "1Gi"}),
    );
    let workflow = ns.submit(&format!(
        r#"
        templates:
          - name: act
            resource: {{action: create, setOwnerReference: true, manifest: '{}'}}
            outputs:
              parameters:
                - {{name: text, valueFrom: {{jsonPath: "{{.data.text}}"}}}}
                - {{name: owner, valueFrom: {{jqFilter: ".metadata.ownerReferences[].uid"}}}}
        "#,
        config_map("name: it", "text: $(HOSTNAME) $$")
    ));
    workflow.succeeds();
    let outputs = &workflow.node("")["outputs"]["parameters"];
    assert_eq!(outputs[0]["value"], "$(HOSTNAME) $$");
    assert_eq!(outputs[1]["value"], workflow.object()["metadata"]["uid"]);
}

#[test]
fn a_manifest_may_be_an_input_artifact() {
    let ns = allowing("create");
    let workflow = ns.submit(&format!(
        r#"
        templates:
          - name: act
            inputs: {{artifacts: [{{name: it, path: /work/it.yaml, raw: {{data: '{}'}}}}]}}
            resource: {{action: create, manifestFrom: {{artifact: {{name: it}}}}}}
        "#,
        config_map("name: it", "a: b")
    ));
    workflow.succeeds();
    assert_eq!(ns.all("ConfigMap").get("it")["data"]["a"], "b");
    assert_eq!(workflow.log(""), "");
}

#[test]
fn a_refusal_is_the_nodes_message() {
    let ns = allowing("create, get");
    ns.create(&config_map("name: taken", ""));
    let cases = [
        ("action: create", config_map("name: taken", ""), "already exists"),
        ("action: get", config_map("name: absent", ""), "not found"),
        ("action: delete", config_map("name: taken", ""), ":default\" cannot delete"),
        (
            "action: create",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, date: {}}".into(),
            "unknown field",
        ),
    ];
    for (workflow, words) in cases.map(|(fields, manifest, words)| (submit(&ns, fields, &manifest), words)) {
        workflow.ends("Failed");
        workflow.assert_node("", "Failed", words);
    }
}

#[test]
fn a_request_comes_from_the_pod_and_is_not_repeated_when_that_is_lost() {
    let ns = Namespace::new();
    ns.create("{kind: Secret, metadata: {name: login}, stringData: {token: open-sesame}}");
    let listener = listen_on_hub();
    let workflow = ns.submit(&format!(
        "templates: [{{name: ask, http: {{url: 'http://{}', timeoutSeconds: 600, \
         headers: [{{name: X-Key, valueFrom: {{secretKeyRef: {{name: login, key: token}}}}}}]}}}}]",
        listener.local_addr().unwrap()
    ));
    listener.set_nonblocking(true).unwrap();
    let (stream, _) = wait_for("the request", || listener.accept().ok());
    let mut head = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    assert!(head.any(|line| line == "x-key: open-sesame"));
    assert!(!workflow.pod("").to_string().contains("sesame"));
    ns.all("Pod").delete(&workflow.pod_name(""));
    workflow.ends("Error");
    assert!(listener.accept().is_err());
}

#[test]
fn a_local_run_acts_with_the_context_that_it_is_given() {
    let ns = Namespace::new();
    let manifest = config_map(&format!("name: it, namespace: {}", ns.name), "a: b");
    let spec = format!("templates: [{{name: act, resource: {{action: apply, manifest: '{manifest}'}}}}]");
    let mut workflow = ns.manifest(&spec);
    workflow["spec"]["volumes"].take();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, workflow.to_string()).unwrap();
    let kubeconfig = state().join("kubeconfig");
    let context = kube::config::Kubeconfig::read_from(&kubeconfig).unwrap().current_context.unwrap();

    let mut run = Command::new(env!("CARGO_BIN_EXE_podreeve"));
    run.arg("run")
        .arg(file.path())
        .args(["--kube-context", &context])
        .env_clear()
        .env("KUBECONFIG", kubeconfig);
    let output = run.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(ns.all("ConfigMap").get("it")["data"]["a"], "b");
}
