//! Folders that are stored with no archive, as one object for each file.

use super::{delete, get, keys_under, put, request, with_store};
use crate::harness::*;

/// A template that marks, under its parameter `as`, the names in its input.
const LIST: &str = r#"
          - name: list
            inputs: {parameters: [{name: as}], artifacts: [{name: a, path: /in, optional: true}]}
            container: {sh: "cd /in; mark {{inputs.parameters.as}} \"$(find * | sort | xargs)\""}
"#;

#[test]
fn a_step_gets_only_what_was_uploaded_by_every_route_and_a_key_gets_all_that_is_under_it() {
    let ns = with_store("password");
    for stale in ["out/stale", "out/sub/stale"] {
        put(&format!("{}/tree/{stale}", ns.name), "stale");
    }
    let spec = r#"
        templates:
          - name: main
            steps:
              - [{name: wrap, template: wrap}]
              - - name: by-scope
                  template: list
                  arguments:
                    parameters: [{name: as, value: scope}]
                    artifacts: [{name: a, from: "{{steps.wrap.outputs.artifacts.a}}"}]
                - name: by-global
                  template: list
                  arguments:
                    parameters: [{name: as, value: global}]
                    artifacts: [{name: a, from: "{{workflow.outputs.artifacts.all}}", subPath: sub}]
                - name: by-key
                  template: list
                  arguments:
                    parameters: [{name: as, value: key}]
                    artifacts: [{name: a, s3: {key: "{{workflow.namespace}}/tree"}}]
          - name: wrap
            memoize: {key: k, cache: {configMap: {name: cache}}}
            dag: {tasks: [{name: make, template: make}]}
            outputs: {artifacts: [{name: a, globalName: all, from: "{{tasks.make.outputs.artifacts.a}}"}]}
          - name: make
            container: {sh: "mark made; mkdir -p /tmp/a/sub; touch /tmp/a/top /tmp/a/sub/inner"}
            outputs: {artifacts: [{name: a, path: /tmp/a, archive: {none: {}}, s3: {key: "{{workflow.namespace}}/tree/out"}}]}
    "#;
    // The second takes the folder from the cache.
    for _ in 0..2 {
        ns.submit(&[spec, LIST].concat()).succeeds();
    }
    assert_eq!(ns.marks.count("made"), 1);
    assert_eq!(ns.marks.lines("scope"), ["sub sub/inner top"; 2]);
    assert_eq!(ns.marks.lines("global"), ["inner"; 2]);
    assert_eq!(ns.marks.lines("key"), ["out out/stale out/sub out/sub/inner out/sub/stale out/top"; 2]);
}

/// `make` fills `/tmp/a`. `read` gets it, or a part of it, at `/in/a`.
fn passing(make: &str, sub_path: &str, read: &str) -> String {
    let spec = r#"
        artifactGC: {strategy: OnWorkflowDeletion}
        templates:
          - name: main
            steps:
              - [{name: make, template: make}]
              - - name: read
                  template: read
                  arguments: {artifacts: [{name: a, from: "{{steps.make.outputs.artifacts.a}}", subPath: "PART"}]}
          - name: make
            container: {sh: "mkdir /tmp/a; cd /tmp/a; MAKE"}
            outputs: {artifacts: [{name: a, path: /tmp/a, archive: {none: {}}, s3: {key: "{{workflow.uid}}/a"}}]}
          - {name: read, inputs: {artifacts: [{name: a, path: /in/a}]}, container: {sh: "cd /in; READ"}}
    "#;
    spec.replace("MAKE", make).replace("PART", sub_path).replace("READ", read)
}

fn uid(workflow: &Workflow) -> String {
    text(&workflow.object()["metadata"]["uid"]).to_owned()
}

#[test]
fn a_retry_passes_on_none_of_the_failed_runs_files_and_they_are_collected_too() {
    let ns = with_store("password");
    let make = "if test -e /marks/mended; then touch second; else touch first; false; fi";
    let workflow = ns.submit(&passing(make, "", "ls a"));
    workflow.ends("Failed");
    ns.marks.set("mended");
    ns.podreeve(&["retry", &workflow.name]).succeeds();
    workflow.succeeds();
    assert_eq!(workflow.log("read"), "second\n");
    let folder = uid(&workflow);
    delete(&ns, &workflow.name);
    assert_eq!(keys_under(&folder), [""; 0]);
}

#[test]
fn links_and_empty_folders_arrive_and_other_tools_see_plain_objects() {
    let ns = with_store("password");
    let make = "mkdir -p d/empty; echo hi >d/file; ln -s d/file link; ln -s d through";
    let whole = ns.submit(&passing(make, "", "readlink a/link; cat a/link; ls -d a/d/empty"));
    let empty = ns.submit(&passing("true", "", "find a -type d"));
    let file = ns.submit(&passing(make, "d/file", "cat a"));
    let through = ns.submit(&passing(make, "through/file", "true"));
    for (workflow, log) in [(&whole, "d/file\nhi\na/d/empty\n"), (&empty, "a\n"), (&file, "hi\n")] {
        workflow.succeeds();
        assert_eq!(workflow.log("read"), log);
    }
    through.ends("Failed");
    through.assert_node("read", "Error", "\"through\" is a link");
    let folder = format!("{}/a", uid(&whole));
    assert_eq!((keys_under(&folder), &*get(&format!("{folder}/d/file"))), (vec!["d/file".into()], "hi\n"));
}

#[test]
fn a_file_that_has_gone_from_the_store_is_an_error_even_in_an_optional_input() {
    let ns = with_store("password");
    let spec = r#"
        templates:
          - name: main
            steps:
              - [{name: make, template: make}]
              - [{name: pause, template: pause}]
              - - name: list
                  template: list
                  arguments:
                    parameters: [{name: as, value: listed}]
                    artifacts: [{name: a, from: "{{steps.make.outputs.artifacts.a}}"}]
          - {name: pause, suspend: {}}
          - name: make
            container: {sh: "mkdir /tmp/a; touch /tmp/a/lost /tmp/a/kept"}
            outputs: {artifacts: [{name: a, path: /tmp/a, archive: {none: {}}, s3: {key: "{{workflow.uid}}/a"}}]}
    "#;
    let workflow = ns.submit(&[spec, LIST].concat());
    workflow.reaches("pause", "Running");
    request(&format!("/{}/a/lost", uid(&workflow)), &["-X", "DELETE"]);
    ns.podreeve(&["resume", &workflow.name]).succeeds();
    workflow.ends("Failed");
    workflow.assert_node("list", "Error", "a/lost\" was stored by an earlier step, and has been deleted");
}

#[test]
fn a_folder_of_many_files_and_a_large_one_passes_and_is_collected() {
    let ns = with_store("password");
    let make = "seq 1200 | while read name; do : >\\\"$name +=%\\\"; done; head -c 9000000 /dev/zero >large";
    let workflow = ns.submit(&passing(make, "", "ls a | wc -l; wc -c <a/large"));
    workflow.succeeds();
    assert_eq!(workflow.log("read"), "1201\n9000000\n");
    let folder = uid(&workflow);
    delete(&ns, &workflow.name);
    assert_eq!(keys_under(&folder), [""; 0]);
}
