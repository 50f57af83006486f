//! Each way of installing, from the docs' own commands.

use crate::alone::controller::check_survives;
use crate::docs::Page;
use crate::harness::*;

const TRIVIAL: &str = "templates: [{name: work, container: {sh: 'true'}}]";
const ENDLESS: &str = "templates: [{name: work, container: {sh: sleep 600}}]";

/// The CRDs as someone else has installed them: one is missing, and one differs from ours.
fn foreign_crds() -> Vec<Value> {
    let crds = Collection::cluster_wide("CustomResourceDefinition");
    crds.delete("clusterworkflowtemplates.argoproj.io");
    crds.patch("workflows.argoproj.io", json!({"spec": {"names": {"shortNames": ["wf", "theirs"]}}}));
    wait_for("the CRDs to settle", || {
        let is_settled = |crd: &Value| crd["status"]["acceptedNames"] == crd["spec"]["names"];
        Some(crds.list()).filter(|all| all.len() == 4 && all.iter().all(is_settled))
    })
}

/// One test, since the pages lean on each other.
#[test]
fn helm_and_kustomize_install_upgrade_and_uninstall_and_leave_the_crds_as_they_were() {
    let cluster = Cluster::alone();
    let mut shell = Shell::new(&cluster);
    let [mut installing, mut operating] = ["docs/installing.md", "docs/operating.md"].map(Page::read);
    installing.pass_over("docker buildx");
    let (drain, helm_uninstall) = (operating.take("podreeve terminate"), operating.take("helm uninstall"));
    cluster.uninstall();
    let crds = foreign_crds();

    shell.run(&installing.take("helm install"));
    assert_contains(&shell.run("podreeve submit examples/hello.yaml --log"), "Hello, world!");
    let old = shell.registry.clone();
    // The test registry serves every host.
    shell.registry = format!("next.{old}");
    let upgraded = cluster.another_namespace();
    check_survives(&upgraded, || drop(shell.run(&installing.take("helm upgrade"))));
    assert_eq!(registry(), shell.registry);
    let executor = |pod: &Value| text(&pod["spec"]["initContainers"][0]["image"]).starts_with(&old);
    assert_eq!(upgraded.all("Pod").list().iter().map(executor).collect::<Vec<_>>(), [true, false]);

    let ended = cluster.submit(ENDLESS);
    ended.reaches("", "Running");
    shell.run(&format!("{drain}\n{helm_uninstall}"));
    assert_eq!((ended.status()["phase"].take(), cluster.marks.processes()), (json!("Failed"), 0));

    let managed = format!("managedNamespace={}", cluster.name);
    shell.run(&installing.take("managedNamespace").replace("managedNamespace=workflows", &managed));
    assert_serves_only(&cluster, &upgraded);
    shell.run(&helm_uninstall);

    shell.run(&installing.take("my-podreeve"));
    let abandoned = cluster.submit(ENDLESS);
    abandoned.reaches("", "Running");
    shell.run(&operating.take("delete -k"));
    shell.run(&operating.take("finalizers"));
    assert!(abandoned.pod("")["metadata"]["finalizers"].is_null());

    let now = Collection::cluster_wide("CustomResourceDefinition").list();
    assert!(now.len() == 5 && crds.iter().all(|crd| now.contains(crd)), "{now:?}");
}

#[test]
fn the_single_namespace_overlay_serves_its_own_namespace_with_one_cluster_role_and_leaves_it_there() {
    let cluster = Cluster::alone();
    let (shell, other) = (Shell::new(&cluster), cluster.another_namespace());
    cluster.uninstall();
    shell.run(&format!(
        r#"
        cd deploy/single-namespace
        sed -i 's/^namespace: .*/namespace: {}/' kustomization.yaml
        echo "images: [{{name: podreeve, newName: $REGISTRY/podreeve}}, {{name: podreeve-init, newName: $REGISTRY/podreeve-init}}]" >>kustomization.yaml
        kubectl apply -k .
        "#,
        cluster.name
    ));
    assert_serves_only(&cluster, &other);
    let roles = "kubectl get clusterroles -l app.kubernetes.io/name=podreeve -o 'jsonpath={..resources[*]}'";
    assert_eq!(shell.run(roles), "nodes namespaces tokenreviews");

    let kept = cluster.submit("workflowTemplateRef: {name: shared, clusterScope: true}");
    crate::sharing::waits(&kept, "forbidden");
    kept.edit(json!({"shutdown": "Stop"}));
    kept.ends("Failed");
    shell.run("kubectl delete -k deploy/single-namespace");
    assert!(kept.is_finished() && shell.run(roles).is_empty());
}

#[track_caller]
fn assert_serves_only(served: &Namespace, other: &Namespace) {
    let passed_over = other.submit(TRIVIAL);
    // Too large for a termination message, so its token has been reviewed.
    let outputs = "outputs: {parameters: [{name: large, valueFrom: {path: /tmp/large}}]}";
    served
        .submit(&format!("templates: [{{name: work, container: {{sh: seq 5000 >/tmp/large}}, {outputs}}}]"))
        .succeeds();
    assert!(passed_over.status().is_null());
    other.all("Workflow").delete(&passed_over.name);
}

#[test]
fn the_node_local_executor_is_installed() {
    let cluster = Cluster::alone();
    let shell = Shell::new(&cluster);
    shell.run("kubectl delete -k deploy/node-local");
    shell.run(&Page::read("docs/performance.md").take("my-installer"));
    shell.run("kubectl -n podreeve-installer rollout status daemonset/podreeve-installer");
    wait_until("a pod with no init container", || {
        let workflow = cluster.submit(TRIVIAL);
        workflow.succeeds();
        workflow.pod("")["spec"]["initContainers"].is_null()
    });
}
