//! Volumes as folders.

use crate::environment::OBJECTS;
use crate::harness::{Outcome, Scratch, run, workflow};

fn mounted(volumes: &str, mounts: &str, command: &str) -> Outcome {
    let container = format!("{{image: busybox, volumeMounts: [{mounts}], command: [sh, -ec, {command:?}]}}");
    run(&(workflow(&format!("volumes: [{volumes}]\ntemplates: [{{name: main, container: {container}}}]"))
        + OBJECTS))
}

#[test]
fn a_claim_lasts_from_step_to_step_and_an_empty_dir_does_not() {
    let outcome = run(&workflow(
        "
        volumeClaimTemplates: [{metadata: {name: kept}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]
        volumes: [{name: fresh, emptyDir: {}}]
        templates:
        - {name: main, steps: [[{name: a, template: count}], [{name: b, template: count}]]}
        - name: count
          container:
            image: busybox
            volumeMounts: [{name: kept, mountPath: /kept}, {name: fresh, mountPath: /kept/fresh}]
            command: [sh, -ec, 'for f in /kept/n /kept/fresh/n; do echo >> $f; wc -l < $f; done']
        ",
    ))
    .exits(0);
    assert_eq!([outcome.log("a"), outcome.log("b")], [["1", "1"], ["2", "1"]]);
}

#[test]
fn a_config_map_can_be_mounted_among_the_machines_settings() {
    let outcome = mounted(
        "{name: v, configMap: {name: settings}}",
        "{name: v, mountPath: /etc/app/conf}, {name: v, mountPath: /etc/size.conf, subPath: size}",
        "echo $(ls /etc/app/conf) $(cat /etc/size.conf); test -s /etc/passwd
         for f in /etc/app/conf/size /etc/passwd; do chmod u+r $f 2>&1 | grep -o Read-only; done",
    );
    assert_eq!(outcome.exits(0).log("w"), ["colour size large", "Read-only", "Read-only"]);
}

#[test]
fn a_projected_volume_joins_its_sources_with_their_paths_and_modes() {
    let outcome = mounted(
        "{name: v, projected: {defaultMode: 256, sources: [
            {secret: {name: keys, items: [{key: token, path: auth/token}]}},
            {configMap: {name: absent, optional: true}},
            {downwardAPI: {items: [{path: pod, mode: 420, fieldRef: {fieldPath: metadata.name}}]}}]}}",
        "{name: v, mountPath: /var/run/secrets/app}",
        "cd /var/run/secrets/app; for f in auth/token pod; do echo $(stat -c %a $f) $(cat $f); done",
    );
    assert_eq!(outcome.exits(0).log("w"), ["400 s3cret", "644 w"]);
}

#[test]
fn a_sub_path_is_made_and_a_read_only_mount_is_so() {
    let outcome = mounted(
        "{name: v, emptyDir: {}}",
        "{name: v, mountPath: /part, subPath: a/b}, {name: v, mountPath: /whole, readOnly: true}",
        "echo through > /part/f; cat /whole/a/b/f; touch /whole/x 2>&1 | grep -o Read-only",
    );
    assert_eq!(outcome.exits(0).log("w"), ["through", "Read-only"]);
}

#[test]
fn a_link_in_a_volume_leads_no_mount_to_the_users_files() {
    let manifest = workflow(
        "
        volumes: [{name: v, persistentVolumeClaim: {claimName: v}}, {name: e, emptyDir: {}}]
        templates:
        - {name: main, steps: [[{name: link, template: link}], [{name: a, template: source}, {name: b, template: target}]]}
        - {name: link, container: {image: busybox, command: [ln, -s, FOLDER, /v/out], volumeMounts: [{name: v, mountPath: /v}]}}
        - {name: source, container: {image: busybox, command: [touch, /v/made], volumeMounts: [{name: v, mountPath: /v, subPath: out}]}}
        - {name: target, container: {image: busybox, command: ['true'], volumeMounts: [{name: v, mountPath: /v}, {name: e, mountPath: /v/out/made}]}}
        ",
    );
    let scratch = Scratch::new();
    let manifest = manifest.replace("FOLDER", scratch.path().to_str().unwrap());
    scratch.start(&manifest, &["-o", "json"]).finish().exits(1).says("its subPath leads out of the volume");
    assert!(!scratch.path().join("made").exists());
}

#[test]
fn what_cannot_be_mounted_is_refused_by_name() {
    let cases = [
        ("hostPath: {path: /home}", "", r#"the hostPath volume "v" cannot be used in a local run"#),
        (
            "projected: {sources: [{serviceAccountToken: {path: t}}]}",
            "",
            "the serviceAccountToken in the volume",
        ),
        ("configMap: {name: absent}", "", r#"ConfigMap "absent" is in none of the files given"#),
        ("configMap: {name: settings, items: [{key: size, path: ../x}]}", "", r#""../x" must be relative"#),
        ("emptyDir: {}", ", subPath: a/../..", r#""a/../.." must be relative"#),
    ];
    for (volume, extra, message) in cases {
        let mount = format!("{{name: v, mountPath: /v{extra}}}");
        let outcome = mounted(&format!("{{name: v, {volume}}}"), &mount, "echo ran").exits(1).says(message);
        assert_eq!((outcome.phases(["w"]), outcome.log("w").len()), (["Error"], 0));
    }
}
