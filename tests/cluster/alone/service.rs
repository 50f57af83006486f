//! The controller's own EndpointSlice, and a cluster that restricts those and assigns user ids, as OpenShift does.

use crate::daemons::serving;
use crate::harness::*;

#[test]
fn the_controllers_endpoint_slice_is_restored_when_it_is_changed_or_deleted() {
    let cluster = Cluster::alone();
    let (leader, slices) = (cluster.leader(), cluster.controller_objects("EndpointSlice"));
    let content = |slice: Value| json!([slice["metadata"]["labels"], slice["endpoints"], slice["ports"]]);
    let before = content(slices.get("podreeve"));
    let restored =
        || wait_until("the slice", || slices.find("podreeve").map(content).as_ref() == Some(&before));
    for patch in [
        json!({"endpoints": []}),
        json!({"ports": [{"name": "other", "port": 1}]}),
        json!({"metadata": {"labels": {"kubernetes.io/service-name": null}}}),
    ] {
        slices.patch("podreeve", patch);
        restored();
    }
    slices.delete("podreeve");
    restored();
    assert_eq!(cluster.leader().lease["acquireTime"], leader.lease["acquireTime"]);
}

#[test]
fn the_controller_runs_as_an_assigned_user_and_may_write_restricted_endpoints() {
    let cluster = Cluster::alone();
    // What OpenShift's RestrictedEndpointsAdmission asks of whoever puts a pod's address in a slice.
    let allowed = |namespace: &str| {
        format!(
            "authorizer.group('discovery.k8s.io').resource('endpointslices').subresource('restricted')\
             .namespace('{namespace}').name(request.name).check('create').allowed()"
        )
    };
    let _policy =
        cluster.forbid(&["CREATE", "UPDATE"], &["endpointslices"], &format!("!{}", allowed(&cluster.name)));
    cluster.run_controller_as(1_000_680_000);
    let workflow = cluster.submit(&serving("retryStrategy: {limit: 1}", ""));
    cluster.marks.wait("answers", 1);
    assert_eq!(workflow.node("server")["podIP"], cluster.all("Service").list()[0]["spec"]["clusterIP"]);
    cluster.marks.set("go");
    workflow.succeeds();
}
