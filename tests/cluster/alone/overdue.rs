//! The metric that says that the first promise is not being kept.

use crate::harness::*;

#[test]
fn a_container_that_cannot_be_stopped_counts_as_overdue_until_it_has_ended() {
    let cluster = Cluster::alone();
    let workflow = cluster.submit(
        r#"
        nodeSelector: {kubernetes.io/hostname: node2}
        podSpecPatch: "terminationGracePeriodSeconds: 1"
        templates: [{name: work, container: {sh: sleep 600}}]
        "#,
    );
    wait_until("the kubelet to show it", || running_containers(&workflow.pod("")) == ["main"]);
    assert_eq!(metric("podreeve_containers_overdue"), 0.0);
    cluster.cut(2);
    workflow.edit(json!({"shutdown": "Terminate"}));
    wait_until("it to be overdue", || metric("podreeve_containers_overdue") == 1.0);

    cluster.mend();
    wait_until("the workflow to end", || workflow.is_finished());
    wait_until("none to be overdue", || metric("podreeve_containers_overdue") == 0.0);
}
