//! Templates from other files and folders, and running one directly.

use crate::harness::{Outcome, Running, Scratch, run, workflow};

const LIBRARY: &str = r#"
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: library}
spec:
  entrypoint: outer
  arguments: {parameters: [{name: v, value: own}]}
  workflowMetadata: {labels: {from: library}}
  templates:
  - name: outer
    inputs: {parameters: [{name: v}]}
    steps: [[{name: in, template: inner, arguments: {parameters: [{name: v, value: "<{{inputs.parameters.v}}>"}]}}]]
  - {name: inner, inputs: {parameters: [{name: v}]}, suspend: {duration: 0}}
"#;

const SHARED: &str = "
apiVersion: argoproj.io/v1alpha1
kind: ClusterWorkflowTemplate
metadata: {name: shared}
spec: {entrypoint: pass, templates: [{name: pass, suspend: {duration: 0}}]}
";

fn run_with(manifest: &str, arguments: &[&str]) -> Outcome {
    let scratch = Scratch::new();
    scratch.write("w.yaml", manifest);
    scratch.write("templates/library.yaml", LIBRARY);
    scratch.write("templates/cluster/shared.yml", SHARED);
    scratch.write("templates/README.md", "# Not a manifest: [");
    Running::start(scratch.podreeve(arguments).args(["-o", "json"])).finish()
}

const CALLER: &str = "
    templates:
    - name: main
      dag:
        tasks:
        - {name: a, templateRef: {name: library, template: outer}, arguments: {parameters: [{name: v, value: given}]}}
        - {name: b, templateRef: {name: shared, template: pass, clusterScope: true}}
        - {name: c, inline: {suspend: {duration: 0}}}
    - {name: inner, container: {image: busybox, command: ['false']}}
    ";

#[test]
fn references_are_found_in_a_folder_and_keep_their_own_scope() {
    let outcome = run_with(&workflow(CALLER), &["w.yaml", "templates"]).exits(0);
    assert_eq!(outcome.input("w.a[0].in", "v"), "<given>");
    assert_eq!(outcome.phases(["w.b", "w.c"]), ["Succeeded"; 2]);
    assert!(outcome.workflow["status"]["storedTemplates"]["namespaced/library/inner"].is_object());
}

#[test]
fn a_reference_to_a_file_that_was_not_given_is_refused() {
    run_with(&workflow(CALLER), &["w.yaml", "templates/cluster"]).exits(2).says("library");
}

#[test]
fn a_workflow_overrides_the_template_that_it_refers_to() {
    let spec = "workflowTemplateRef: {name: library}\narguments: {parameters: [{name: v, value: mine}]}";
    let outcome =
        run_with(&workflow(spec).replace("  entrypoint: main\n", ""), &["templates", "w.yaml"]).exits(0);
    assert_eq!(outcome.input("w[0].in", "v"), "<mine>");
    assert_eq!(outcome.workflow["metadata"]["labels"]["from"], "library");
}

#[test]
fn a_template_runs_directly() {
    let root_input = |arguments: &[&str]| {
        let outcome = run_with("", arguments).exits(0);
        let name = outcome.workflow["metadata"]["name"].as_str().unwrap();
        assert!(name.starts_with("library-"), "{name}");
        (outcome.input(name, "v").to_owned(), outcome.node(name)["type"].clone())
    };
    assert_eq!(root_input(&["templates/library.yaml"]), ("own".into(), "Steps".into()));
    let chosen = ["templates", "--from", "library", "--entrypoint", "inner", "-p", "v=set"];
    assert_eq!(root_input(&chosen), ("set".into(), "Suspend".into()));
}

#[test]
fn of_several_templates_the_one_in_the_first_file_runs() {
    let outcome = run_with("", &["templates/cluster/shared.yml", "templates"]).exits(0);
    assert_eq!(outcome.workflow["spec"]["workflowTemplateRef"]["name"], "shared");
    run_with("", &["templates"]).exits(2).says("library").says("shared").says("--from");
}

#[test]
fn a_cron_workflow_runs_once_now() {
    let manifest = "
apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata: {name: nightly}
spec: {schedules: ['0 3 * * *'], workflowSpec: {workflowTemplateRef: {name: library}}}
";
    let outcome = run_with(manifest, &["w.yaml", "templates"]).exits(0);
    assert_eq!(outcome.workflow["metadata"]["labels"]["workflows.argoproj.io/cron-workflow"], "nightly");
}

#[test]
fn a_template_that_is_named_at_run_time_cannot_use_what_is_not_supported() {
    let library = "
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: other}
spec:
  templates:
  - {name: plain, suspend: {duration: 0}, annotations: {workflows.argoproj.io/display-name: 'shown-{{steps.name}}'}}
  - {name: windows, nodeSelector: {kubernetes.io/os: windows}, container: {image: busybox, command: ['true']}}
---
";
    let caller = workflow(
        "
        podMetadata: {labels: {empty: }}
        templates:
        - name: main
          steps:
          - [{name: a, templateRef: {name: other, template: '{{item}}'}, withItems: [plain]}]
          - [{name: b, templateRef: {name: other, template: '{{item}}'}, withItems: [windows]}]
        ",
    );
    let outcome = run(&format!("{library}{caller}")).exits(1).says("Windows nodes are not supported");
    assert_eq!(outcome.node("w[0].a(0:plain)")["displayName"], "shown-a");
}
