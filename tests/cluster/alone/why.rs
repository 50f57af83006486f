//! `podreeve why` names the causes that lie outside the workflow.

use crate::harness::*;
use crate::why::finds;

#[test]
fn why_names_a_blocked_channel_and_then_an_absent_controller() {
    let cluster = Cluster::alone();
    let large = cluster.submit(
        r#"
        templates:
          - name: make
            container: {sh: "mark started; await go; seq 5000 >/tmp/large"}
            outputs: {parameters: [{name: large, valueFrom: {path: /tmp/large}}]}
        "#,
    );
    large.reaches("", "Running");
    cluster.marks.wait("started", 1);
    cluster.block_channel();
    cluster.marks.set("go");
    let unheard = cluster.submit("templates: [{name: work, container: {sh: await end}}]");
    finds(&cluster, &[&large.name], "channel: w-", &["nothing runs but the executor"]);
    finds(&cluster, &[&unheard.name], "channel: w-", &["cannot reach the controller"]);
    let logged =
        |line: &str| [&unheard.name, "node=", r#"cause="channel""#].iter().all(|it| line.contains(it));
    assert!(cluster.controller_log().lines().any(logged));

    cluster.marks.set("end");
    cluster.mend();
    large.succeeds();
    unheard.succeeds();
    cluster.stop_controller();
    let unserved = cluster.submit("templates: [{name: wait, suspend: {}}]");
    finds(&cluster, &[&unserved.name], "no-controller: the workflow", &["nobody renews its Lease"]);
    cluster.start_controller();
    assert!(!finds(&cluster, &[&unserved.name], "suspension: w-", &[]).contains("no-controller"));
}

#[test]
fn why_names_a_lost_node() {
    let cluster = Cluster::alone();
    cluster.configure(json!({"nodeLostSeconds": "3600"}));
    let workflow = cluster.submit(
        "{nodeSelector: {kubernetes.io/hostname: node2}, templates: [{name: work, container: {sh: await go}}]}",
    );
    wait_until("the kubelet's word", || running_containers(&workflow.pod("")) == ["main"]);
    cluster.cut(2);
    let expected = ["node2, is not Ready", ", in 5", "when the attempt is given up\n"];
    finds(&cluster, &[&workflow.name], "node-lost: w-", &expected);

    // One who may only view the namespace can read neither the node nor the settings. The status has the limit.
    let viewer = cluster.viewer();
    let flag = format!("--kubeconfig={}", viewer.path().display());
    finds(&cluster, &[&workflow.name, &flag], "node-lost: w-", &expected);
    cluster.marks.set("go");
}
