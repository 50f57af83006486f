//! What deletes finished workflows waits until they are archived.

use std::process::Command;

use super::*;

#[test]
fn ttl_strategy_and_history_limits_wait_for_the_archive() {
    let archive = Archive::new(Kind::Sqlite);
    let (ns, workflows) = (&archive.ns, archive.ns.all("Workflow"));
    let mut manifest = ns.manifest("templates: [{name: main, suspend: {duration: '0'}}]");
    let cron = |name, labels| {
        let spec = json!({
            "schedules": ["@every 1s"], "concurrencyPolicy": "Forbid", "successfulJobsHistoryLimit": 0,
            "stopStrategy": {"expression": "cronworkflow.succeeded >= 2"},
            "workflowMetadata": {"labels": labels}, "workflowSpec": manifest["spec"],
        });
        ns.all("CronWorkflow").create(json!({"metadata": {"name": name}, "spec": spec}));
    };
    cron("kept", json!({TO_ARCHIVE: "true"}));
    manifest["spec"]["ttlStrategy"] = json!({"secondsAfterCompletion": 0});
    let mut selected = manifest.clone();
    selected["metadata"] = json!({"name": "brief", "labels": {TO_ARCHIVE: "true"}});
    ns.submit_object(selected).succeeds();
    wait_until("the schedule to stop", || ns.all("CronWorkflow").get("kept")["status"]["phase"] == "Stopped");

    // This one ends later, and `archiveLabelSelector` leaves it out. Its deletion shows that the others were due.
    let unselected = ns.submit_object(manifest);
    wait_until("the unselected one to expire", || workflows.find(&unselected.name).is_none());
    let mut waiting = archive.with_status("Pending");
    assert_eq!(waiting.len(), 3, "{waiting:?}");
    let why = archive.ns.podreeve(&["why", "brief", "-o", "json"]).output;
    let why: Value = serde_json::from_str(&why).unwrap();
    assert!(items(&why["findings"]).any(|finding| finding["cause"] == "archive"), "{why}");

    archive.serve(&[]).wait_until("all to be deleted", || workflows.list().is_empty());
    let mut archived = archive.list(&[]);
    archived.sort();
    waiting.sort();
    assert_eq!(archived, waiting);
}

/// The policy covers all that a controller serves, so this test runs one of its own, for one namespace.
#[test]
fn retention_policy_keeps_the_newest_and_waits_for_the_archive() {
    let archive = Archive::new(Kind::Sqlite);
    let (ns, workflows) = (&archive.ns, archive.ns.all("Workflow"));
    archive.configure("instanceID", &ns.name);
    archive.configure("retentionPolicy", "{completed: 1, failed: 2}");
    for (name, phase, status) in [
        ("a", "Succeeded", Some("Pending")),
        ("b", "Succeeded", None),
        ("c", "Succeeded", None),
        ("d", "Failed", None),
        ("e", "Error", None),
    ] {
        let labels =
            json!({"workflows.argoproj.io/controller-instanceid": ns.name, ARCHIVING_STATUS: status});
        archive.add_finished(name, json!({"metadata": {"labels": labels}, "status": {"phase": phase}}));
    }
    ns.all("Service").create(json!({"metadata": {"name": "podreeve"}, "spec": {"ports": [{"port": 443}]}}));
    let flags = "controller --image=unused --executor-image=unused --pod-name=outside --pod-ip=10.200.0.1 \
        --channel-port=0 --http-port=0";
    let mut command = Command::new(env!("CARGO_BIN_EXE_podreeve"));
    command.args(flags.split_whitespace()).args(["--namespace", &ns.name, "--managed-namespace", &ns.name]);
    let mut controller = Process::start(command.env_clear().env("KUBECONFIG", state().join("kubeconfig")));

    // The Error goes last in a round.
    controller.wait_until("the excess to be deleted", || workflows.find("e").is_none());
    assert_eq!(names(&workflows.list()), ["a", "c", "d"]);
    archive.serve(&[]).wait_until("the archived one to be deleted", || workflows.find("a").is_none());
    assert_eq!(names(&workflows.list()), ["c", "d"]);
    assert_eq!(archive.list(&[&format!("--instanceid={}", ns.name)]), ["a"]);
}
