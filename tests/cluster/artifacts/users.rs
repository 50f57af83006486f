//! Artifact containers are never root and name no user id, and files still pass between steps of any users.

use super::with_store;
use crate::harness::*;

/// `make` leaves private files, in a volume and outside, and `read` lists and changes them.
const PRIVATE_FILES: &str = r#"
    volumes: [{name: work, emptyDir: {}}]
    templates:
      - name: both
        steps:
          - [{name: make, template: make}]
          - - name: read
              template: read
              arguments:
                artifacts:
                  - {name: a, from: "{{steps.make.outputs.artifacts.a}}"}
                  - {name: b, from: "{{steps.make.outputs.artifacts.b}}"}
      - name: make
        outputs: {artifacts: [{name: a, path: /tmp/a}, {name: b, path: /work/b, archive: {zip: {}}}]}
        container:
          sh: "umask 077; mkdir /tmp/a /work/b; echo one >/tmp/a/key; echo two >/work/b/run; chmod 750 /work/b/run"
          volumeMounts: [{name: work, mountPath: /work}]
      - name: read
        inputs: {artifacts: [{name: a, path: /in/a}, {name: b, path: /work/b}]}
        container:
          sh: "cat /in/a/key /work/b/run; stat -c '%u %a' /in/a /in/a/key /work/b/run; touch /in/a/new /work/b/run"
          volumeMounts: [{name: work, mountPath: /work}]
"#;

fn forbid_user_ids(ns: &Namespace) -> impl Sized {
    ns.forbid(
        &["CREATE"],
        &["pods"],
        "(object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, c.name != 'main' &&
            (has(c.securityContext.runAsUser) || !c.securityContext.runAsNonRoot || has(c.securityContext.capabilities.add)))",
    )
}

#[test]
fn roots_private_files_keep_their_owner_and_modes_through_containers_that_are_not_root() {
    let ns = with_store("password");
    let _policy = forbid_user_ids(&ns);
    let workflow = ns.submit(PRIVATE_FILES);
    workflow.succeeds();
    assert_eq!(workflow.log("read"), "one\ntwo\n0 700\n0 600\n0 750\n");
}

#[test]
fn files_keep_their_modes_when_the_cluster_assigns_the_user() {
    let ns = with_store("password");
    let _forbidden = forbid_user_ids(&ns);
    let _assigned = ns.mutate_pods(
        &["CREATE"],
        "[JSONPatch{op: 'add', path: '/spec/securityContext', value: {'runAsUser': 1000680000, 'fsGroup': 1000680000}}]",
        |pod| pod["spec"]["securityContext"]["runAsUser"] == 1_000_680_000,
    );
    let workflow = ns.submit(PRIVATE_FILES);
    workflow.succeeds();
    assert_eq!(workflow.log("read"), "one\ntwo\n1000680000 700\n1000680000 600\n1000680000 750\n");
}

#[test]
fn an_input_reaches_a_volume_that_only_root_can_write() {
    let ns = with_store("password");
    let _policy = forbid_user_ids(&ns);
    let workflow = ns.submit(
        r#"
        templates:
          - name: both
            steps:
              - [{name: make, template: make}]
              - - name: read
                  template: read
                  arguments: {artifacts: [{name: a, from: "{{steps.make.outputs.artifacts.a}}"}]}
          - name: make
            outputs: {artifacts: [{name: a, path: /tmp/a}]}
            container:
              sh: "mkdir -p -m 755 own/a /tmp/a; echo old >own/a/old; cd /tmp/a; echo new >new; chmod 640 new; ln -s new link; : >shut; chmod 0 shut"
          - name: read
            inputs:
              artifacts: [{name: a, path: /marks/own/a}, {name: b, path: /marks/own/deep/b, mode: 256, raw: {data: b}}]
            container: {sh: "cd own; cat a/old a/link; stat -c '%u %a' a/new a/shut deep/b"}
        "#,
    );
    workflow.succeeds();
    assert_eq!(workflow.log("read"), "old\nnew\n0 640\n0 0\n0 400\n");
}

#[test]
fn the_images_ssh_runs_as_a_user_who_has_no_name() {
    let ns = Namespace::new();
    let listener = listen_on_hub();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|stream| _ = std::io::Write::write(&mut &stream, b"SSH-1.1-old\r\n"))
    });
    let workflow = ns.submit(&format!(
        "{{securityContext: {{runAsUser: 1000680000}}, templates: [{{name: read, container: {{sh: 'true'}},
          inputs: {{artifacts: [{{name: a, path: /a, git: {{repo: 'ssh://git@{address}/repo'}}}}]}}}}]}}"
    ));
    workflow.ends("Error");
    // It has got as far as the server's greeting. `tests/stores` clones as such a user.
    workflow.assert_node("", "Error", "Protocol major versions differ");
}
