//! Every manifest in `examples/` lints clean, runs, and does what it sets out to.

use std::fs::{self, File};
use std::io::Write;

use nix::pty::openpty;

use crate::harness::{Outcome, Running, Scratch, program};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

/// The arguments of `podreeve run`, and something that the run prints.
const EXPECTED: [(&[&str], &str); 15] = [
    (&["artifacts.yaml"], "summarise: 3 orders for 100 parts"),
    (&["ci.yaml"], "publish: published greet.sh from main"),
    (&["daemon.yaml"], "test: the server answered pong"),
    (&["exit-handler.yaml"], "clean-up: removed the test environment"),
    (&["fan-out.yaml"], "total: 19 letters in all"),
    (&["hello.yaml"], ": Hello, world!"),
    (&["mutex.yaml"], ": migrated orders"),
    (&["nightly.yaml"], ": exported the orders up to 20"),
    (&["retry.yaml"], ": the workflow ended as Succeeded"),
    (&["sidecar.yaml"], ": NO POD LINGERS"),
    (&["spot.yaml"], ": rendered every frame"),
    (&["sweep.yaml"], r#"choose: the best trial is {"depth":4,"loss":10,"trees":100}"#),
    (&["template-ref.yaml", "workflow-template.yaml"], "deployed registry.example.com/checkout:v1.4.0"),
    (&["warm-pods.yaml"], ": converted page 6"),
    (&["workflow-template.yaml", "-p", "service=billing"], "built registry.example.com/billing:latest"),
];

fn manifests() -> Vec<String> {
    let names = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".yaml")).collect()
}

/// A folder with a copy of each example, since the run's user may not be able to read this checkout.
fn copies() -> Scratch {
    let scratch = Scratch::new();
    for name in manifests() {
        scratch.write(&name, fs::read(format!("{FOLDER}/{name}")).unwrap());
    }
    scratch
}

fn run(scratch: &Scratch, arguments: &[&str]) -> Outcome {
    Running::start(scratch.podreeve(arguments).args(["-o", "json"])).finish()
}

#[test]
fn every_example_has_a_test_and_is_in_the_index() {
    let index = fs::read_to_string(format!("{FOLDER}/README.md")).unwrap();
    for name in manifests() {
        let tested = name == "approval.yaml" || EXPECTED.iter().any(|(arguments, _)| arguments[0] == name);
        assert!(tested, "no test runs {name}");
        assert!(index.contains(&format!("({name})")), "examples/README.md does not list {name}");
    }
}

#[test]
fn every_example_lints_clean() {
    let scratch = copies();
    let report = Running::start(scratch.command(&program()).arg("lint").args(manifests())).finish();
    assert!(report.code == Some(0) && !report.output.contains("warning"), "{}", report.output);
}

#[test]
fn every_example_succeeds() {
    let scratch = copies();
    for (arguments, line) in EXPECTED {
        let outcome = run(&scratch, arguments).exits(0).says(line);
        assert!(!outcome.errors.contains("warning"), "{}", outcome.errors);
    }
}

#[test]
fn the_approval_is_given_on_the_terminal() {
    let (scratch, terminal) = (copies(), openpty(None, None).unwrap());
    let running = Running::start(scratch.podreeve(&["approval.yaml", "-o", "json"]).stdin(terminal.slave));
    let mut keyboard = File::from(terminal.master);
    keyboard.write_all(b"y\nCHG-1042\n").unwrap();
    running.finish().exits(0).says("deployed to production, ticket: CHG-1042");
}

#[test]
fn the_pipeline_tests_another_branch_and_does_not_publish_it() {
    let outcome = run(&copies(), &["ci.yaml", "-p", "branch=fix/typo"]).exits(0).says("test: Hello, tests");
    assert!(outcome.log("publish").is_empty(), "{}", outcome.errors);
}

#[test]
fn the_exit_handler_alerts_only_on_a_failure() {
    let scratch = copies();
    assert!(run(&scratch, &["exit-handler.yaml"]).exits(0).log("alert").is_empty());
    let failed = run(&scratch, &["exit-handler.yaml", "-p", "exit-code=1"]).exits(1);
    failed.says("removed the test environment").says("ended as Failed");
}
