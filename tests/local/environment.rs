//! A step's variables and working folder.

use crate::harness::{Running, Scratch, run, workflow};

pub const OBJECTS: &str = "
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: teal, size: large}}
---
{apiVersion: v1, kind: Secret, metadata: {name: keys}, data: {token: czNjcmV0}, stringData: {user: ada}}
";

#[test]
fn a_step_has_none_of_the_users_variables() {
    let scratch = Scratch::new();
    scratch
        .write("w.yaml", workflow("templates: [{name: main, container: {image: busybox, command: [env]}}]"));
    let outcome =
        Running::start(scratch.podreeve(&["w.yaml", "-o", "json"]).env("PRIVATE", "1")).finish().exits(0);
    let names = outcome.log("w").into_iter().filter_map(|line| Some(line.split_once('=')?.0));
    let mut names: Vec<_> = names.filter(|name| !name.starts_with("ARGO_")).collect();
    names.sort_unstable();
    assert_eq!(names, ["HOME", "HOSTNAME", "PATH"]);
}

#[test]
fn variables_come_from_every_source_that_a_kubelet_has() {
    let manifest = workflow(
        r#"
        templates:
        - name: main
          metadata: {labels: {team: data}}
          container:
            image: busybox
            resources: {limits: {memory: 1Gi}, requests: {cpu: 0.25}}
            envFrom:
            - {configMapRef: {name: settings}, prefix: C_}
            - {secretRef: {name: keys}}
            - {secretRef: {name: absent, optional: true}}
            env:
            - {name: C_size, value: "not $(C_size)"}
            - {name: EARLY, value: "$(POD)"}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: TEAM, valueFrom: {fieldRef: {fieldPath: "metadata.labels['team']"}}}
            - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
            - {name: CPU, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}
            - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: token}}}
            - {name: MAYBE, valueFrom: {configMapKeyRef: {name: settings, key: absent, optional: true}}}
            command: [printf, '%s\n']
            args: ["$(C_colour) $(C_size) $(user) $(KEY)", "$(POD) $(TEAM) $(MEMORY) $(CPU)", "$(EARLY) $(MAYBE) $$(POD) $$"]
        "#,
    );
    let expected = ["teal not large ada s3cret", "w data 1024 1", "$(POD) $(MAYBE) $(POD) $"];
    assert_eq!(run(&(manifest + OBJECTS)).exits(0).log("w"), expected);
}

#[test]
fn a_missing_secret_or_key_is_an_error_that_names_it() {
    for (reference, message) in [
        ("{name: absent, key: token}", r#"Secret "absent" is in none of the files given"#),
        ("{name: keys, key: absent}", r#"Secret "keys" has no key "absent""#),
    ] {
        let container = format!(
            "{{image: busybox, command: [env], env: [{{name: A, valueFrom: {{secretKeyRef: {reference}}}}}]}}"
        );
        let manifest = workflow(&format!("templates: [{{name: main, container: {container}}}]"));
        assert_eq!(run(&(manifest + OBJECTS)).exits(1).says(message).phases(["w"]), ["Error"]);
    }
}

#[test]
fn a_working_folder_is_made_even_among_the_machines_own() {
    for folder in ["/src/app", "/usr/src/podreeve-test"] {
        let container =
            format!("{{image: busybox, workingDir: {folder}, command: [sh, -c, 'touch here && pwd']}}");
        let outcome = run(&workflow(&format!("templates: [{{name: main, container: {container}}}]")));
        assert_eq!(outcome.exits(0).log("w"), [folder]);
    }
}

#[test]
fn a_step_has_its_pods_host_name_and_aliases() {
    let outcome = run(&workflow(
        "
        hostAliases: [{ip: 127.0.0.9, hostnames: [store.test]}]
        templates: [{name: main, container: {image: busybox, command: [sh, -c, 'uname -n; grep store.test /etc/hosts']}}]
        ",
    ));
    assert_eq!(outcome.exits(0).log("w"), ["w", "127.0.0.9\tstore.test"]);
}

#[test]
fn a_field_with_no_local_effect_is_named_once() {
    let outcome = run(&workflow(
        "
        templates:
        - {name: main, steps: [[{name: a, template: probed}, {name: b, template: probed}]]}
        - {name: probed, container: {image: busybox, command: ['true'], livenessProbe: {exec: {command: ['true']}}}}
        ",
    ));
    assert_eq!(outcome.exits(0).errors.matches("livenessProbe has no effect").count(), 1);
}

#[test]
fn a_script_written_for_argo_has_its_variables() {
    let source = r#"echo 1/2 >$ARGO_PROGRESS_FILE && echo "$ARGO_CONTAINER_NAME $ARGO_NODE_ID""#;
    assert_eq!(run(&crate::harness::script(source)).exits(0).log("w"), ["main w"]);
}
