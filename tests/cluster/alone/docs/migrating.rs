//! Beside Argo, in its place, and back. Argo itself cannot run here, so a Deployment stands in for it.

use crate::admission::argo_deployment;
use crate::docs::Page;
use crate::harness::*;

const LABEL: &str = "workflows.argoproj.io/controller-instanceid";
const TRIVIAL: &str = "templates: [{name: work, container: {sh: mark ran}}]";

/// What can be seen of an Argo controller for all namespaces, with no instance id and no leader election.
struct Argo(Namespace);

impl Argo {
    fn new(namespace: Namespace) -> Self {
        let name = &namespace.name;
        tool(&["kubectl", "create", "clusterrole", name, "--verb=update", "--resource=workflows"]).succeeds();
        let account = format!("--serviceaccount={name}:default");
        tool(&["kubectl", "create", "clusterrolebinding", name, "--clusterrole", name, &account]).succeeds();
        argo_deployment(&namespace, "workflow-controller", "");
        Self(namespace)
    }

    fn scale_down(&self) {
        let deployments = self.0.all("Deployment");
        deployments.patch("workflow-controller", json!({"spec": {"replicas": 0}}));
        wait_until("Argo to stop", || deployments.get("workflow-controller")["status"]["replicas"].is_null());
    }
}

impl Drop for Argo {
    fn drop(&mut self) {
        self.scale_down();
        tool(&["kubectl", "delete", "clusterrole,clusterrolebinding", &self.0.name]).succeeds();
    }
}

#[test]
fn a_controller_exits_when_argo_serves_all_namespaces_with_its_instance_id_and_does_not_start_again() {
    let cluster = Cluster::alone();
    let argo = Argo::new(cluster.another_namespace());
    let refusal = format!("as its Deployment {}/workflow-controller shows", argo.0.name);
    wait_until("each replica to have exited, and then to have refused to start", || {
        cluster.controller_objects("Pod").list().iter().all(|pod| {
            let status = &pod["status"]["containerStatuses"][0];
            let last_words = text(&status["lastState"]["terminated"]["message"]);
            last_words.contains(&refusal) && !last_words.contains("standing by") && status["ready"] == false
        })
    });
    let waiting = cluster.submit(TRIVIAL);
    // New replicas, which have no back-off to sit through.
    cluster.stop_controller();
    assert!(waiting.status().is_null());
    drop(argo);
    cluster.start_controller();
    waiting.succeeds();
}

#[test]
fn from_one_workflow_to_all_and_back() {
    let cluster = Cluster::alone();
    let (shell, mut page) = (Shell::new(&cluster), Page::read("docs/migrating.md"));
    cluster.uninstall();
    let (argo, theirs) = (Argo::new(cluster.another_namespace()), cluster.another_namespace());
    let mut run = |words| {
        for command in page.take(words).replace("\\\n", "").lines() {
            shell.run(&command.replace("-n argo", &format!("-n {}", argo.0.name)));
            if command.contains("--replicas 0") {
                argo.scale_down();
            }
        }
    };
    let cron = |namespace: &Namespace| {
        let spec = json!({"schedules": ["@every 2s"], "workflowSpec": {"entrypoint": "a", "templates": [{"name": "a", "suspend": {"duration": "0"}}]}});
        namespace.all("CronWorkflow").create(json!({"metadata": {"name": "nightly"}, "spec": spec}));
    };
    let has_scheduled = |selector: &str| {
        let selector =
            format!("workflows.argoproj.io/cron-workflow,workflows.argoproj.io/phase=Succeeded,{selector}");
        !cluster.all("Workflow").labelled(&selector).is_empty()
    };
    cron(&cluster);
    cron(&theirs);
    let argos = theirs.submit(TRIVIAL);
    let mut third = theirs.manifest(TRIVIAL);
    third["metadata"]["labels"] = json!({LABEL: "a-third"});
    let third = theirs.submit_object(third);

    run("podreeve lint");
    run("helm install");
    run("kubectl label cronworkflow nightly");
    wait_until("a scheduled run with our label", || has_scheduled(&format!("{LABEL}=podreeve")));
    assert_eq!(theirs.controller_requests(), [] as [Value; 0]);

    run("--replicas 0");
    argos.succeeds();
    wait_until("a scheduled run with no label", || has_scheduled(&format!("!{LABEL}")));

    run("--replicas 1");
    shell.run("podreeve submit workflows/build.yaml --instanceid podreeve --wait");
    let argos = theirs.submit(TRIVIAL);
    shell.run("podreeve submit workflows/build.yaml --instanceid podreeve --wait");
    assert!(argos.status().is_null() && third.status().is_null());
}
