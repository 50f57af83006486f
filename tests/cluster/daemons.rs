//! Daemons keep their address through failure, and always end.

use crate::harness::*;

/// A server that declares no port, and a consumer that marks each new answer until it is told to go.
/// The consumer fails if its very first request does.
pub fn serving(server: &str, consumer: &str) -> String {
    format!(
        r#"
        templates:
          - name: main
            steps:
              - [{{name: server, template: server}}]
              - [{{name: consumer, template: consumer, arguments: {{parameters: [{{name: ip, value: "{{{{steps.server.ip}}}}"}}]}}}}]
          - name: server
            daemon: true
            {server}
            container: {{sh: "mkdir /tmp/www; hostname >/tmp/www/index.html; exec httpd -f -p 8080 -h /tmp/www"}}
          - name: consumer
            inputs: {{parameters: [{{name: ip}}]}}
            {consumer}
            container:
              sh: |
                mark answers "$(wget -qO- http://{{{{inputs.parameters.ip}}}}:8080/)"
                grep -q . answers || exit 1
                until [ -e go ]; do
                  now=$(timeout 2 wget -qO- http://{{{{inputs.parameters.ip}}}}:8080/) && ! grep -qx "$now" answers && mark answers "$now"
                  sleep 0.3
                done
        "#
    )
}

#[test]
fn a_consumer_reaches_the_replacement_at_the_same_address() {
    let ns = Namespace::new();
    let workflow = ns.submit(&serving("retryStrategy: {limit: 1}", ""));
    let first = workflow.pod_name("server(0)");
    assert_eq!(ns.marks.wait("answers", 1), [first.as_str()]);
    assert_eq!(workflow.node("server")["podIP"], ns.all("Service").list()[0]["spec"]["clusterIP"]);
    ns.all("Pod").delete(&first);
    assert_eq!(ns.marks.wait("answers", 2)[1], workflow.pod_name("server(1)"));
    ns.marks.set("go");
    workflow.succeeds();
    workflow.assert_node("server(0)", "Error", "pod deleted");
    workflow.assert_node("server(1)", "Succeeded", "");
    assert!(ns.all("Service").list().is_empty() && ns.all("EndpointSlice").list().is_empty());
    assert_eq!(ns.marks.processes(), 0);
}

#[test]
fn a_daemon_with_no_attempts_left_fails_its_scope_and_stops_its_consumer() {
    let ns = Namespace::new();
    let workflow = ns.submit(&serving("retryStrategy: {limit: 0}", ""));
    ns.marks.wait("answers", 1);
    ns.all("Pod").delete(&workflow.pod_name("server(0)"));
    assert_contains(text(&workflow.ends("Failed")["message"]), "daemon server failed");
    workflow.assert_node("consumer", "Failed", "its scope has ended");
    assert_eq!((ns.marks.processes(), ns.all("Service").list().len()), (0, 0));
}

#[test]
fn replicas_all_answer_at_one_address() {
    let ns = Namespace::new();
    let workflow = ns.submit(&serving("metadata: {annotations: {podreeve.dev/replicas: '2'}}", ""));
    let mut answers = ns.marks.wait("answers", 2);
    let mut pods = ["server(0:replica)", "server(1:replica)"].map(|replica| workflow.pod_name(replica));
    answers.sort();
    pods.sort();
    assert_eq!(answers, pods);
    ns.marks.set("go");
    workflow.succeeds();
    workflow.assert_node("server", "Succeeded", "");
}

#[test]
fn without_a_service_the_address_is_the_pods_and_the_node_says_why() {
    let ns = Namespace::new();
    ns.limit(json!({"services": "0"}));
    let workflow = ns.submit(&serving("retryStrategy: {limit: 1}", ""));
    assert_contains(text(&workflow.says("server", "its pod's own")["message"]), "exceeded quota");
    assert_eq!(ns.marks.wait("answers", 1), [workflow.pod_name("server(0)")]);
    assert_eq!(workflow.node("server")["podIP"], workflow.pod("server(0)")["status"]["podIP"]);
    workflow.edit(json!({"shutdown": "Stop"}));
    workflow.ends("Failed");
    workflow.assert_node("server", "Succeeded", "");
}

#[test]
fn a_referenced_daemon_that_ignores_term_is_dead_before_its_dag_ends_and_keeps_its_log() {
    let ns = Namespace::new();
    ns.create(
        r#"
        apiVersion: argoproj.io/v1alpha1
        kind: WorkflowTemplate
        metadata: {name: services}
        spec:
          templates:
            - name: stubborn
              daemon: true
              annotations: {podreeve.dev/stable-address: "false"}
              retryStrategy: {limit: 1}
              podSpecPatch: "terminationGracePeriodSeconds: 2"
              container:
                sh: "trap '' TERM; [ {{retries}} = 1 ] || exit 0; echo serving; touch /tmp/up; sleep 600"
                readinessProbe: {exec: {command: [test, -e, /tmp/up]}}
        "#,
    );
    let workflow = ns.submit(
        r#"
        templates:
          - name: main
            dag:
              tasks:
                - {name: daemon, templateRef: {name: services, template: stubborn}}
                - {name: use, template: use, depends: daemon}
          - {name: use, suspend: {}}
        "#,
    );
    workflow.reaches("use", "Running");
    assert!(ns.all("Service").list().is_empty());
    workflow.assert_node("daemon(0)", "Failed", "was not asked to");
    workflow.edit(json!({"activeDeadlineSeconds": 1}));
    workflow.ends("Failed");
    assert!(running_containers(&workflow.pod("daemon(1)")).is_empty());
    assert_eq!((ns.marks.processes(), workflow.log("daemon(1)").as_str()), (0, "serving\n"));
    workflow.assert_node("daemon", "Succeeded", "");
}

#[test]
fn a_daemons_service_and_slice_are_put_back_if_they_are_changed_or_deleted() {
    let ns = Namespace::new();
    let workflow = ns.submit(&serving("retryStrategy: {limit: 1}", ""));
    ns.marks.wait("answers", 1);
    let name = text(&ns.all("Service").list()[0]["metadata"]["name"]).to_owned();
    let changes = [
        ("Service", "spec", json!({"spec": {"selector": {"app": "other"}}})),
        ("EndpointSlice", "endpoints", json!({"endpoints": [{"addresses": ["10.244.9.9"]}]})),
    ];
    for (kind, field, change) in changes {
        let (objects, before) = (ns.all(kind), ns.all(kind).get(&name));
        let is_back = || objects.find(&name).is_some_and(|now| now[field] == before[field]);
        assert_ne!(objects.patch(&name, change)[field], before[field]);
        wait_until("the change to be undone", is_back);
        objects.delete(&name);
        wait_until("it to be made again", is_back);
        assert_ne!(objects.get(&name)["metadata"]["uid"], before["metadata"]["uid"]);
    }
    ns.all("Pod").delete(&workflow.pod_name("server(0)"));
    assert_eq!(ns.marks.wait("answers", 2)[1], workflow.pod_name("server(1)"));
    ns.marks.set("go");
    workflow.succeeds();
    assert!(ns.all("Service").list().is_empty());
}
