//! Our containers pass the LimitRanges, quotas and admission policies that the step's own container passes.

use super::{delete, with_store};
use crate::harness::*;

fn limit_range(ns: &Namespace, limits: &str) {
    ns.create(&format!(
        "{{apiVersion: v1, kind: LimitRange, metadata: {{name: range}}, spec: {{limits: [{limits}]}}}}"
    ));
    let pod = json!({"metadata": {"name": "rehearsal"}, "spec": {"containers": [{"name": "main", "image": "busybox:test"}]}});
    wait_until("the LimitRange to be in force", || {
        ns.all("Pod")
            .rehearse(pod.clone())
            .is_ok_and(|pod| pod["spec"]["containers"][0]["resources"] != json!({}))
    });
}

/// Runs a step that has an input and an output of several parts, and returns its pod.
#[track_caller]
fn carry(ns: &Namespace, resources: &str) -> Value {
    let workflow = ns.submit(&format!(
        r#"
        templates:
          - name: work
            inputs: {{artifacts: [{{name: a, path: /a, raw: {{data: hello}}}}]}}
            outputs: {{artifacts: [{{name: b, path: /tmp/b, archive: {{none: {{}}}}}}]}}
            container: {{sh: "grep hello /a && truncate -s 9M /tmp/b", resources: {resources}}}
        "#
    ));
    workflow.succeeds();
    assert_none_refused(ns);
    workflow.pod("")
}

#[track_caller]
fn assert_none_refused(ns: &Namespace) {
    let refused: Vec<_> =
        ns.pod_creates().into_iter().filter(|create| create["responseStatus"]["code"] == 403).collect();
    assert_eq!(refused, [] as [Value; 0]);
}

#[test]
fn artifact_containers_keep_a_limit_ranges_minimum_maximum_and_ratio() {
    let ns = with_store("password");
    limit_range(
        &ns,
        "{type: Container, min: {cpu: 100m, memory: 100Mi}, max: {cpu: 400m, memory: 200Mi},
          maxLimitRequestRatio: {cpu: 2, memory: 1.1}}",
    );
    carry(&ns, "{requests: {cpu: 200m, memory: 190Mi}, limits: {cpu: 400m, memory: 200Mi}}");
}

#[test]
fn a_guaranteed_pod_stays_guaranteed() {
    let pod = carry(&with_store("password"), "{limits: {cpu: 200m, memory: 64Mi}}");
    assert_eq!(pod["status"]["qosClass"], "Guaranteed");
    assert!(pod["spec"]["resources"].is_null());
}

#[test]
fn the_helper_shrinks_to_the_room_that_a_quota_leaves() {
    let ns = with_store("password");
    ns.limit(json!({"requests.cpu": "50m", "requests.memory": "128Mi", "limits.cpu": "800m", "limits.memory": "400Mi"}));
    let pod = carry(&ns, "{requests: {cpu: 50m, memory: 128Mi}, limits: {cpu: 500m, memory: 300Mi}}");
    assert!(pod["spec"]["resources"].is_null());
}

#[test]
fn the_helper_shares_the_steps_resources_under_a_quota_that_the_step_fills() {
    let ns = with_store("password");
    ns.limit(json!({"cpu": "300m", "memory": "128Mi", "limits.cpu": "300m", "limits.memory": "128Mi"}));
    let pod = carry(&ns, "{limits: {cpu: 300m, memory: 128Mi}}");
    assert_eq!(pod["status"]["qosClass"], "Guaranteed");
    assert_eq!(
        pod["spec"]["containers"][0]["resources"]["requests"],
        json!({"cpu": "300m", "memory": "128Mi"})
    );
}

#[test]
fn a_step_that_states_nothing_fits_a_quota_that_its_defaults_fill() {
    let ns = with_store("password");
    limit_range(
        &ns,
        "{type: Container, default: {cpu: 500m, memory: 256Mi}, defaultRequest: {cpu: 50m, memory: 64Mi}}",
    );
    ns.limit(json!({"cpu": "50m", "memory": "64Mi", "limits.cpu": "500m", "limits.memory": "256Mi"}));
    carry(&ns, "{}");
}

#[test]
fn a_limit_ranges_maximum_for_a_pod_is_kept() {
    let ns = with_store("password");
    limit_range(
        &ns,
        "{type: Pod, max: {cpu: 500m, memory: 256Mi}}, {type: Container, default: {cpu: 500m, memory: 256Mi}}",
    );
    carry(&ns, "{requests: {cpu: 50m, memory: 64Mi}}");
}

#[test]
fn every_pod_of_ours_keeps_a_ratio_and_sets_every_limit() {
    let ns = with_store("password");
    limit_range(
        &ns,
        "{type: Container, max: {cpu: 400m, memory: 200Mi}, maxLimitRequestRatio: {cpu: 2, memory: 1}}",
    );
    let _policy = ns.forbid(
        &["CREATE"],
        &["pods"],
        "(object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
            ['cpu', 'memory', 'ephemeral-storage'].exists(name, !(name in c.resources.limits)))",
    );
    ns.create("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: read}, rules: [{apiGroups: [''], resources: [configmaps], verbs: [get]}]}");
    ns.create(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: read},
          roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: read}, subjects: [{kind: ServiceAccount, name: default}]}",
    );
    let workflow = ns.submit(
        r#"
        artifactGC: {strategy: OnWorkflowDeletion}
        templates:
          - name: all
            steps: [[{name: ask, template: ask}], [{name: get, template: get}], [{name: make, template: make}]]
          - {name: ask, http: {url: "http://10.200.0.1:9000/minio/health/live"}}
          - {name: get, resource: {action: get, flags: [configmap, artifact-repositories]}}
          - name: make
            inputs: {artifacts: [{name: a, path: /a, raw: {data: hello}}]}
            outputs: {artifacts: [{name: b, path: /a}]}
            container: {sh: "true", resources: {requests: {cpu: 200m, ephemeral-storage: 0}, limits: {cpu: 400m, ephemeral-storage: 1Gi}}}
        "#,
    );
    workflow.succeeds();
    delete(&ns, &workflow.name);
    assert_none_refused(&ns);
}
