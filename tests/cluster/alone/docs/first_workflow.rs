//! What a newcomer types: the README, and the page that leads to a first workflow on a cluster.

use std::fs;

use crate::docs::Page;
use crate::harness::*;

#[test]
fn a_newcomer_installs_the_controller_runs_a_workflow_and_fixes_a_stuck_one() {
    let cluster = Cluster::alone();
    let (shell, mut page) = (Shell::new(&cluster), Page::read("docs/first-workflow.md"));
    page.pass_over("cargo install");
    page.pass_over("docker build");
    cluster.uninstall();

    shell.run(&page.take("helm install"));
    assert_contains(&shell.run(&page.take("hello.yaml")), "Hello, world!");

    shell.run(&page.take("submit greet.yaml"));
    let missing = r#"secret "guest" not found"#;
    Workflow::named(&cluster, "greet").says("", missing);
    assert_contains(&shell.run(&page.take("why greet")), missing);
    assert_contains(&shell.run(&page.take("create secret")), "Welcome, Ada");

    shell.run(&page.take("delete greet"));
    wait_until("the workflow and its pod to go", || {
        cluster.all("Workflow").find("greet").is_none() && cluster.all("Pod").list().len() == 1
    });
}

#[test]
fn the_readme_explains_a_full_quota() {
    let cluster = Cluster::alone();
    let (shell, mut readme) = (Shell::new(&cluster), Page::read("README.md"));
    readme.pass_over("cargo run");
    cluster.limit(json!({"pods": "2"}));
    let mut manifest = cluster.manifest(
        r#"
        templates:
          - {name: main, steps: [[{name: fit, template: fit, withSequence: {count: 8}}]]}
          - {name: fit, pendingTimeout: 30m, container: {sh: sleep 600}}
        "#,
    );
    manifest["metadata"] = json!({"name": "train"});
    let train = cluster.submit_object(manifest);

    let why = readme.take("why train").replace("training", &cluster.name);
    let sample = ["quota: fit(", "and 3 more", "limited: pods=2", "when its pendingTimeout fails it"];
    wait_until("the README's finding", || {
        let said = shell.run(&why);
        sample.iter().all(|words| said.contains(words))
    });
    train.edit(json!({"shutdown": "Terminate"}));
    train.ends("Failed");
}

#[test]
fn the_way_to_a_first_workflow_is_under_1500_words() {
    let words = |page| fs::read_to_string(format!("{PROJECT}/{page}")).unwrap().split_whitespace().count();
    let total = words("README.md") + words("docs/first-workflow.md");
    assert!(total < 1500, "the two pages have {total} words");
}
