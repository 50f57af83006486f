//! `podreeve lint`, as a user or a CI job runs it.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

const LIBRARY: &str = "\
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: lib}
spec:
  templates: [{name: work, container: {image: busybox}}]
";

fn workflow(template: &str) -> String {
    format!(
        "\
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {{generateName: nightly-}}
spec:
  workflowTemplateRef: {{name: lib}}
  entrypoint: {template}
"
    )
}

fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn lint(folder: impl AsRef<Path>, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_podreeve"));
    command.current_dir(folder).arg("lint").args(arguments);
    command.env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
    command
}

fn outcome(command: &mut Command) -> (i32, String) {
    let Output { status, stdout, .. } = command.output().unwrap();
    (status.code().unwrap(), String::from_utf8(stdout).unwrap())
}

#[test]
fn a_folder_is_searched_at_any_depth_and_other_files_are_passed_over() {
    let folder = folder(&[
        ("flows/nightly.YML", &workflow("work")),
        ("deep/er/lib.yaml", LIBRARY),
        ("settings.json", r#"{"apiVersion": "v1", "kind": "ConfigMap"}"#),
        ("README.md", "{ not YAML"),
        (".git/x.yaml", "{ not YAML"),
    ]);
    #[cfg(unix)]
    std::os::unix::fs::symlink("..", folder.path().join("flows/loop")).unwrap();
    let clean = (0, "Checked 2 manifests: no problems.\n".into());
    assert_eq!(outcome(&mut lint(&folder, &[".", "deep/er/lib.yaml"])), clean);
    let nothing = (0, "Found no workflow or template to check.\n".into());
    assert_eq!(outcome(&mut lint(&folder, &["settings.json"])), nothing);
}

#[test]
fn a_report_has_the_place_a_snippet_and_a_suggestion() {
    let folder = folder(&[("lib.yaml", LIBRARY), ("nightly.yaml", &workflow("wrok"))]);
    let report = "\
error: there is no template named `wrok`
 --> nightly.yaml:6:15
  |
6 |   entrypoint: wrok
  |               ^^^^
  |
  = note: in Workflow nightly-, at spec.entrypoint
  = help: did you mean `work`?

Checked 2 manifests: 1 error.
";
    assert_eq!(outcome(&mut lint(&folder, &["lib.yaml", "nightly.yaml"])), (1, report.into()));
}

#[test]
fn json_output_is_one_object_with_every_problem() {
    let folder = folder(&[("lib.yaml", LIBRARY), ("nightly.yaml", &workflow("wrok"))]);
    let (status, output) = outcome(&mut lint(&folder, &["-o", "json", "lib.yaml", "nightly.yaml"]));
    let problem = json!({
        "severity": "error", "kind": "invalid", "file": "nightly.yaml", "line": 6, "column": 15,
        "object": "Workflow nightly-", "usedBy": null, "path": "spec.entrypoint",
        "message": "there is no template named `wrok`", "help": "did you mean `work`?",
    });
    let expected = json!({"manifests": 2, "errors": 1, "warnings": 0, "problems": [problem]});
    assert_eq!((status, serde_json::from_str::<Value>(&output).unwrap()), (1, expected));
}

#[test]
fn a_warning_alone_does_not_fail() {
    let folder = folder(&[("lib.yaml", &format!("{LIBRARY}  podSpecPatch: '['\n"))]);
    let (status, output) = outcome(&mut lint(&folder, &["."]));
    assert_eq!((status, output.lines().last()), (0, Some("Checked 1 manifest: 1 warning.")));
}

#[test]
fn a_file_that_cannot_be_read_does_not_hide_the_others() {
    let folder = folder(&[("broken.yaml", "a: ["), ("nightly.yaml", &workflow("work"))]);
    let (status, output) = outcome(&mut lint(&folder, &["absent.yaml", "."]));
    assert_eq!(status, 1);
    for part in ["cannot read the file", "absent.yaml", "not valid YAML", "no WorkflowTemplate named `lib`"] {
        assert!(output.contains(part), "{output}");
    }
    assert_eq!(outcome(&mut lint(&folder, &[])).0, 2);
}

#[test]
fn standard_input_is_read_for_a_dash() {
    let folder = folder(&[("lib.yaml", LIBRARY), ("input", &workflow("wrok"))]);
    let input = fs::File::open(folder.path().join("input")).unwrap();
    let (status, output) = outcome(lint(&folder, &["-", "lib.yaml"]).stdin(input));
    assert!(status == 1 && output.contains("<stdin>:6:15"), "{output}");
}

#[test]
fn colour_comes_only_when_asked_for_and_never_from_the_file() {
    let hostile = workflow(r#""\e[31m""#).replace("nightly-", r#""\e[31m""#);
    let folder = folder(&[("lib.yaml", LIBRARY), ("\x1b[31m.yaml", &hostile)]);
    let (_, coloured) = outcome(lint(&folder, &["."]).env("CLICOLOR_FORCE", "1"));
    assert!(coloured.contains('\x1b') && !coloured.contains("\x1b[31m"), "{coloured:?}");
    let (_, plain) = outcome(lint(&folder, &["."]).env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1"));
    assert!(!plain.contains('\x1b'), "{plain:?}");
}

#[test]
fn a_closed_pipe_leaves_the_verdict_and_no_complaint() {
    for form in ["text", "json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = lint(".", &["-o", form, "-"]);
        let mut child = command.stdin(Stdio::piped()).stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(workflow("work").as_bytes()).unwrap();
        let Output { status, stderr, .. } = child.wait_with_output().unwrap();
        assert_eq!((status.code(), &stderr[..]), (Some(1), &b""[..]));
    }
}

#[test]
fn unrendered_files_are_skipped_with_one_note_unless_they_are_named() {
    let helm = workflow("{{ .Values.entrypoint }}") + "{{- if .Values.more }}\n";
    let patch = LIBRARY.replace("image: busybox", "args: [more]");
    let folder = folder(&[
        ("my chart/Chart.yaml", "name: flows"),
        ("my chart/templates/deep/flow.yaml", &helm),
        ("my chart/templates/plain.yaml", &workflow("work").replace("lib", "rendered")),
        ("my chart/templates/shared.yaml", &LIBRARY.replace("lib", "shared")),
        ("outside.yaml", &workflow("work").replace("lib", "shared")),
        ("my chart/files/flow.yaml", &helm),
        ("base/lib.yaml", LIBRARY),
        ("base/kustomization.yaml", "resources: [lib.yaml]"),
        (
            "prod/Kustomization",
            "{patches: [{path: parts/a.yaml}, {patch: x}], patchesStrategicMerge: [./b.yaml]}",
        ),
        ("prod/parts/a.yaml", &patch),
        ("prod/b.yaml", &patch),
    ]);
    let report = "\
note: skipped 4 Helm templates and 2 kustomize patch files. To check the rendered output, run:
  helm template './my chart' | podreeve lint -
  kubectl kustomize ./prod | podreeve lint -

Checked 2 manifests: no problems.
";
    assert_eq!(outcome(&mut lint(&folder, &["."])), (0, report.into()));

    let (status, output) = outcome(&mut lint(&folder, &["-o", "json", "prod/parts"]));
    let skipped = json!([{"file": "prod/parts/a.yaml", "tool": "kustomize", "folder": "./prod"}]);
    assert_eq!((status, &serde_json::from_str::<Value>(&output).unwrap()["skipped"]), (0, &skipped));

    for named in ["my chart/templates/deep/flow.yaml", "prod/b.yaml"] {
        let (status, output) = outcome(&mut lint(&folder, &[".", named]));
        assert!(status == 1 && output.contains(named), "{output}");
    }
}

#[test]
fn a_file_that_no_chart_or_kustomization_owns_is_checked() {
    let folder = folder(&[
        ("chart/Chart.yaml", "name: flows"),
        ("chart/examples/flow.yaml", &LIBRARY.replace("busybox", "'{{inputs.parameters.image}}'")),
        ("templates/flow.yaml", "{{- if .Values.more }}\na: b\n"),
        ("prod/kustomization.yaml", "resources: [flow.yaml]"),
        ("prod/flow.yaml", &workflow("wrok")),
    ]);
    let (status, output) = outcome(&mut lint(&folder, &["."]));
    assert!(status == 1 && !output.contains("skipped"), "{output}");
    for file in ["chart/examples/flow.yaml", "templates/flow.yaml", "prod/flow.yaml"] {
        assert!(output.contains(file), "{output}");
    }
}
