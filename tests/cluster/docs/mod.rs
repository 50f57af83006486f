//! The commands in the docs, run as they are written. Those that install are in `alone::docs`.

mod examples;
mod page;

use std::fs;

pub use self::page::Page;
use crate::harness::*;

/// The pages that some test reads.
const TESTED: [&str; 17] = [
    "archive",
    "cli",
    "compatibility",
    "debugging",
    "executor",
    "first-workflow",
    "holds",
    "installing",
    "lint",
    "local",
    "migrating",
    "monitoring",
    "operating",
    "performance",
    "schedules",
    "security",
    "steps",
];

#[test]
fn the_other_pages_have_no_commands_but_those_that_test_and_measure() {
    let passed_over: [(&str, &[&str]); 3] = [
        ("artifacts", &["benches/artifacts.py"]),
        ("guarantees", &["cargo test --test simulator"]),
        ("testing", &["tests/cluster/deploy", "tests/cluster/run"]),
    ];
    Page::read("CONTRIBUTING.md");
    for file in fs::read_dir(format!("{PROJECT}/docs")).unwrap().map(|file| file.unwrap().path()) {
        let name = file.file_stem().unwrap().to_str().unwrap();
        if file.is_file() && !TESTED.contains(&name) {
            let mut page = Page::read(&format!("docs/{name}.md"));
            let commands = passed_over.iter().filter(|(page, _)| *page == name).flat_map(|(_, all)| *all);
            commands.for_each(|words| page.pass_over(words));
        }
    }
}

#[test]
fn the_commands_that_need_no_cluster() {
    let shell = Shell::new(&Namespace::new());
    let [mut lint, mut local, mut executor] =
        ["lint", "local", "executor"].map(|it| Page::read(&format!("docs/{it}.md")));
    assert_contains(&shell.run(&local.take("fan-out.yaml")), "total: 19 letters in all");
    let said = shell.run(&local.take("build.yaml"));
    assert!(said.contains("building main") && said.contains("compiled"), "{said}");

    assert_contains(&shell.run(&Page::read("docs/compatibility.md").take("lint")), "Checked");
    assert_eq!(shell.run(&lint.take("helm template")).matches("Checked").count(), 2);
    shell.run("sed -i 's/entrypoint: main/entrypoint: mian/' workflows/build.yaml");
    assert_contains(
        &shell.attempt(&lint.take("jq")).exits(1).output,
        "::error file=workflows/build.yaml,line=",
    );

    assert_contains(
        &shell.run(&(executor.take("PODREEVE_SPEC_0") + "\ncat message")),
        r#"{"value":"hello"}"#,
    );
    executor.pass_over("cargo bench");
}

#[test]
fn the_command_lines_page() {
    let ns = Namespace::new();
    let (shell, mut page) = (Shell::new(&ns), Page::read("docs/cli.md"));
    assert_contains(&shell.run(&page.take("template create")), "workflowtemplate library deleted");
    shell.run("kubectl apply -f templates/");
    assert_contains(&shell.run(&page.take("release.yaml --watch")), "Succeeded");
    let logs = shell.run(&page.take("logs @latest -f"));
    assert!(logs.contains("tested") && logs.contains("proxying"), "{logs}");
    assert_contains(&shell.run(&page.take("submit build.yaml")), "building main");

    let mut manifest =
        ns.manifest("templates: [{name: work, container: {sh: 'mark ran; [ $(wc -l <ran) = 2 ]'}}]");
    manifest["metadata"]["labels"] = json!({"team": "data"});
    let unsteady = ns.submit_object(manifest);
    unsteady.ends("Failed");
    shell.run(&page.take("delete --older"));
    unsteady.succeeds();

    for (command, phase) in page.take("resume @latest").lines().zip(["Succeeded", "Failed"]) {
        let workflow = Workflow::named(&ns, shell.run("podreeve submit approval.yaml -o name").trim());
        workflow.reaches("approve", "Running");
        shell.run(command);
        workflow.ends(phase);
    }
    let workflow = Workflow::named(&ns, shell.run("podreeve submit approval.yaml -o name").trim());
    workflow.reaches("approve", "Running");
    shell.run(&page.take("node set"));
    workflow.succeeds();
    workflow.assert_node("approve", "Succeeded", "approved by Ann");
    assert_eq!(workflow.node("approve")["outputs"]["parameters"][0]["value"], "ship");
}

fn submit_named<'a>(ns: &'a Namespace, name: &str, spec: &str) -> Workflow<'a> {
    let mut manifest = ns.manifest(spec);
    manifest["metadata"] = json!({"name": name});
    ns.submit_object(manifest)
}

#[test]
fn the_debugging_page() {
    let ns = Namespace::new();
    let (shell, mut page) = (Shell::new(&ns), Page::read("docs/debugging.md"));
    let mut run = |words| shell.attempt(&page.take(words).replace("research", &ns.name)).output;
    let train = "{nodeSelector: {pool: absent}, templates: [{name: fit, container: {sh: 'true'}}]}";
    let train = submit_named(&ns, "train", train);
    let publish =
        submit_named(&ns, "publish", "templates: [{name: upload, container: {sh: 'await go; exit 3'}}]");
    let build = submit_named(&ns, "build", "templates: [{name: pack, container: {sh: 'true'}}]");

    train.says("", "Unschedulable");
    assert_contains(&run("why train"), "scheduling: ");
    train.edit(json!({"shutdown": "Stop"}));
    train.ends("Failed");
    assert_contains(&run("why train"), "ended as Failed");
    publish.reaches("", "Running");
    assert_contains(&run("why publish"), "has been Running");
    ns.marks.set("go");
    publish.ends("Failed");
    assert_contains(&run("why publish"), "main: Error (exit code 3)");
    assert_eq!(run("-o json"), "exited\n");
    build.succeeds();
    assert_contains(&run("timeline build"), "the critical path");
    assert_contains(&run("--lingering"), "linger");
}

#[test]
fn the_holds_page() {
    let ns = Namespace::new();
    let (shell, mut page) = (Shell::new(&ns), Page::read("docs/holds.md"));
    let nightly = submit_named(
        &ns,
        "nightly",
        r#"
        suspend: true
        templates:
          - {name: main, steps: [[{name: export, template: export}]]}
          - {name: export, container: {sh: "echo no such column >/tmp/export.log; exit 3"}}
        "#,
    );
    assert_contains(&shell.run(&page.take("--on-failure")), "holding export if it fails");
    nightly.edit(json!({"suspend": false}));
    nightly.says("export", "held for debugging");
    assert_contains(&shell.run(&page.take("get nightly")), "after exit code 3");
    let typed = format!("printf 'cat /tmp/export.log\\nexit\\n' | {}", page.take("--shell"));
    assert_contains(&shell.run(&typed), "no such column");
    assert_contains(&shell.run(&page.take("--release")), "released export");
    nightly.ends("Failed");
}
