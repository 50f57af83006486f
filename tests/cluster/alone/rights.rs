//! The controller's role loses its rules for a while, as when someone applies a wrong one.

use crate::access::why;
use crate::harness::*;
use crate::sharing::{holder, waits};

#[test]
fn whatever_lacks_a_right_waits_and_goes_on_when_the_right_is_back() {
    let cluster = Cluster::alone();
    cluster.create("{kind: ConfigMap, metadata: {name: sizes}, data: {gate: '1'}}");
    let gated = cluster.submit(
        r#"
        templates:
          - {name: main, steps: [[{name: first, template: pause}], [{name: locked, template: locked}, {name: free, template: work}]]}
          - {name: pause, suspend: {}}
          - {name: locked, synchronization: {semaphores: [{configMapKeyRef: {name: sizes, key: gate}}]}, container: {sh: mark ran}}
          - {name: work, container: {sh: mark ran}}
        "#,
    );
    gated.reaches("first", "Running");
    cluster.revoke(&[("configmaps", "get"), ("pods", "create")]);
    cluster.podreeve(&["resume", &gated.name]).succeeds();
    gated.says("locked", r#"cannot get resource "configmaps""#);
    gated.says("free", r#"cannot create resource "pods""#);
    why(&cluster, &gated.name, "give the controller's service account the right");
    let unstarted = holder(&cluster, "{}", 0);
    waits(&unstarted, "waiting to read ConfigMap");
    wait_until("the metric", || metric(r#"podreeve_waits{reason="access"}"#) >= 3.0);

    cluster.upgrade();
    gated.succeeds();
    unstarted.reaches("", "Running");
    assert_eq!(cluster.marks.count("ran"), 2);
}
