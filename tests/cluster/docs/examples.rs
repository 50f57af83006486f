//! Every manifest in `examples/` does on a cluster what it sets out to.

use std::fs;

use super::Page;
use crate::artifacts::with_store;
use crate::harness::*;

/// The examples that need only to be submitted, and something that each prints.
const PLAIN: [(&str, &str); 8] = [
    ("daemon", "the server answered pong"),
    ("fan-out", "19 letters in all"),
    ("hello", "Hello, world!"),
    ("retry", "the workflow ended as Succeeded"),
    ("sidecar", "NO POD LINGERS"),
    ("spot", "rendered every frame"),
    ("sweep", r#"the best trial is {"depth":4,"loss":10,"trees":100}"#),
    ("warm-pods", "converted page 6"),
];

/// The examples that only a test of their own runs.
const OTHERS: [&str; 8] =
    ["approval", "artifacts", "ci", "exit-handler", "mutex", "nightly", "template-ref", "workflow-template"];

/// The command that follows `LABEL:` in an example's opening comment.
#[track_caller]
fn command(example: &str, label: &str) -> String {
    let manifest = fs::read_to_string(format!("{PROJECT}/examples/{example}.yaml")).unwrap();
    let start = format!("# {label}:");
    let Some(command) = manifest.lines().find_map(|line| line.strip_prefix(start.as_str())) else {
        panic!("{example}.yaml has no line that starts with {start:?}")
    };
    command.trim().to_owned()
}

#[track_caller]
fn submit<'a>(ns: &'a Namespace, example: &str, flags: &[&str]) -> Workflow<'a> {
    let file = format!("{PROJECT}/examples/{example}.yaml");
    let words = [&["submit", file.as_str(), "-o", "name"][..], flags].concat();
    Workflow::named(ns, ns.podreeve(&words).succeeds().trim())
}

/// What all the steps of a workflow have printed.
#[track_caller]
fn logs(ns: &Namespace, workflow: &Workflow) -> String {
    ns.podreeve(&["logs", &workflow.name]).succeeds()
}

#[test]
fn every_example_has_a_test() {
    for file in fs::read_dir(format!("{PROJECT}/examples")).unwrap() {
        let file = file.unwrap().file_name().into_string().unwrap();
        let Some(name) = file.strip_suffix(".yaml") else { continue };
        assert!(OTHERS.contains(&name) || PLAIN.iter().any(|(it, _)| *it == name), "no test runs {file}");
    }
}

#[test]
fn the_plain_examples_succeed() {
    let ns = Namespace::new();
    for (workflow, line) in PLAIN.map(|(example, line)| (submit(&ns, example, &[]), line)) {
        workflow.succeeds();
        assert_contains(&logs(&ns, &workflow), line);
    }
}

#[test]
fn the_pipeline_publishes_only_the_main_branch() {
    let ns = with_store("password");
    let (main, other) = (submit(&ns, "ci", &[]), submit(&ns, "ci", &["-p", "branch=fix/typo"]));
    main.succeeds();
    assert_contains(&main.log("publish"), "published greet.sh from main");
    other.succeeds();
    assert_contains(&other.log("test"), "Hello, tests");
    other.assert_node("publish", "Skipped", "");
}

#[test]
fn the_temporary_artifact_is_deleted_and_the_report_stays() {
    let ns = with_store("password");
    let workflow = submit(&ns, "artifacts", &[]);
    workflow.succeeds();
    assert_contains(&workflow.log("summarise"), "3 orders for 100 parts");
    let output = |step: &str| workflow.node(step)["outputs"]["artifacts"][0].clone();
    wait_until("the orders to be deleted", || output("extract")["deleted"] == true);
    let report = output("summarise");
    assert!(text(&report["s3"]["key"]).ends_with("/report.txt") && report["deleted"] != true, "{report}");
}

#[test]
fn the_nightly_job_runs_on_demand_and_on_its_schedule() {
    let ns = Namespace::new();
    let mut page = Page::read("docs/schedules.md");
    let shell = Shell::new(&ns);
    assert_contains(&shell.run(&page.take("nightly.yaml")), "exported the orders up to 20");
    let managed = shell.run(&page.take("cron update"));
    assert_eq!(managed.matches("04:00:00 UTC (in ").count(), 5, "{managed}");
    assert_eq!(shell.run(&page.take("backfill")).matches("would be submitted").count(), 2);

    let schedules = ns.all("CronWorkflow");
    schedules.patch("nightly", json!({"spec": {"schedules": ["@every 2s"]}}));
    let run = wait_for("a scheduled run", || {
        schedules.get("nightly")["status"]["active"][0]["name"].as_str().map(String::from)
    });
    schedules.patch("nightly", json!({"spec": {"suspend": true}}));
    Workflow::named(&ns, &run).succeeds();
}

#[test]
fn the_spot_job_runs_again_after_a_disruption_but_not_after_its_own_failure() {
    let ns = Namespace::new();
    let job = submit(&ns, "spot", &["-p", "seconds=3600"]);
    job.reaches("(0)", "Running");
    Shell::new(&ns).run(&command("spot", "Then interrupt it"));
    job.reaches("(1)", "Running");
    job.assert_node("(0)", "Error", "pod deleted");

    let broken = submit(&ns, "spot", &["-p", "seconds=never"]);
    broken.ends("Failed");
    assert!(broken.has_node("(0)") && !broken.has_node("(1)"));
}

#[test]
fn the_release_reaches_production_only_if_it_is_approved() {
    let ns = Namespace::new();
    let shell = Shell::new(&ns);
    let answered = |label: &str| {
        let release = submit(&ns, "approval", &[]);
        release.reaches("approve", "Running");
        assert!(!release.has_node("production"));
        shell.run(&command("approval", label).replace("@latest", &release.name));
        release
    };
    let approved = answered("Approve it");
    approved.succeeds();
    assert_contains(&approved.log("production"), "deployed to production, ticket: CHG-1042");
    let rejected = answered("Reject it");
    rejected.ends("Failed");
    assert!(!rejected.has_node("production"));
}

#[test]
fn the_shared_template_runs_by_itself_and_from_another_workflow() {
    let ns = Namespace::new();
    let shell = Shell::new(&ns);
    shell.run(&command("workflow-template", "Install it"));
    let said = shell.run(&command("workflow-template", "Run it"));
    assert_contains(&said, "built registry.example.com/billing:latest");
    let said = shell.run(&command("template-ref", "Run it"));
    assert_contains(&said, "deployed registry.example.com/checkout:v1.4.0");
}

#[test]
fn a_migration_waits_only_for_one_of_the_same_database() {
    let ns = Namespace::new();
    let first = submit(&ns, "mutex", &["-p", "seconds=3600"]);
    first.reaches("", "Running");
    let second = submit(&ns, "mutex", &[]);
    second.says("", "migrate-orders");
    submit(&ns, "mutex", &["-p", "database=users"]).succeeds();
    assert!(second.pods().is_empty());
    first.edit(json!({"shutdown": "Stop"}));
    second.succeeds();
    assert_contains(&second.log(""), "migrated orders");
}

#[test]
fn the_exit_handler_always_cleans_up_and_alerts_only_on_a_failure() {
    let ns = Namespace::new();
    let (good, bad) = (submit(&ns, "exit-handler", &[]), submit(&ns, "exit-handler", &["-p", "exit-code=1"]));
    good.succeeds();
    good.assert_node("clean-up", "Succeeded", "");
    good.assert_node("alert", "Skipped", "");
    bad.ends("Failed");
    bad.assert_node("clean-up", "Succeeded", "");
    assert_contains(&bad.log("alert"), "ended as Failed");
}
