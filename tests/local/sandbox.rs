//! What a step can and cannot touch, and what happens where namespaces are forbidden.

use std::fs;

use nix::sys::signal::Signal;

use crate::harness::{Marker, Outcome, Running, Scratch, eventually, program, run, script, workflow};

#[test]
fn the_executor_is_pid_1_and_no_other_process_is_in_sight() {
    let outcome = run(&script("echo $PPID; set -- /proc/[0-9]*; echo $#")).exits(0);
    assert_eq!(outcome.log("w"), ["1", "2"]);
}

#[test]
fn parallel_steps_each_write_their_own_file_at_one_path() {
    // Each reads its file back only once both have written.
    let outcome = run(&workflow(
        r#"
        volumes: [{name: both, persistentVolumeClaim: {claimName: both}}]
        templates:
        - name: main
          steps: [[{name: s, template: write, withItems: [a, b], arguments: {parameters: [{name: v, value: "{{item}}"}]}}]]
        - name: write
          inputs: {parameters: [{name: v}]}
          outputs: {parameters: [{name: out, valueFrom: {path: /tmp/out}}]}
          script:
            image: busybox
            command: [sh, -e]
            volumeMounts: [{name: both, mountPath: /both}]
            source: |
              echo {{inputs.parameters.v}} | tee /tmp/out /out > /both/{{inputs.parameters.v}}
              until [ -e /both/a ] && [ -e /both/b ]; do sleep 0.05; done
              cat /out
        "#,
    ))
    .exits(0);
    assert_eq!([outcome.output("w[0].s(0:a)", "out"), outcome.output("w[0].s(1:b)", "out")], ["a", "b"]);
    assert_eq!([outcome.log("s(0:a)"), outcome.log("s(1:b)")], [["a"], ["b"]]);
}

#[test]
fn a_step_does_not_see_the_users_files() {
    let scratch = Scratch::new();
    let file = scratch.write("precious", "mine");
    let (folder, path) = (scratch.path().display(), file.display());
    let source = format!("test ! -e {path}; mkdir -p {folder}; echo ruined > {path}");
    scratch.start(&script(&source), &[]).finish().exits(0);
    assert_eq!(fs::read_to_string(&file).unwrap(), "mine");
}

#[test]
fn the_machines_programs_are_read_only_and_stay_so() {
    let source = "mount -o remount,bind,rw /usr 2> /dev/null || echo refused
                  for folder in /usr /etc; do touch $folder/podreeve-test 2>&1 | grep -o Read-only; done";
    assert_eq!(run(&script(source)).exits(0).log("w"), ["refused", "Read-only", "Read-only"]);
}

#[test]
fn a_step_inherits_no_descriptor_and_reads_no_input() {
    // The run itself has inherited one: see `program`. The fourth here is that of `ls`.
    let outcome = run(&script("cat; ls /proc/self/fd")).exits(0);
    assert_eq!(outcome.log("w"), ["0", "1", "2", "3"]);
}

#[test]
fn the_security_context_sets_the_user_and_a_read_only_root() {
    let outcome = run(&workflow(
        "
        securityContext: {runAsUser: 1234, runAsGroup: 99}
        templates:
        - name: main
          container:
            image: busybox
            securityContext: {readOnlyRootFilesystem: true}
            command: [sh, -c, 'id -u; id -g; touch /tmp/x 2>&1 | grep -o Read-only']
        ",
    ));
    assert_eq!(outcome.exits(0).log("w"), ["1234", "99", "Read-only"]);
}

#[test]
fn a_finished_run_leaves_no_process_and_no_file() {
    for flags in [&[][..], &["--unconfined"]] {
        let (scratch, marker) = (Scratch::new(), Marker::new());
        let source = format!("setsid sleep {} & mkdir -p shut/in; chmod 0 shut/in shut", marker.0);
        scratch.start(&script(&source), flags).finish().exits(0);
        assert_eq!(marker.processes(), 0);
        assert!(scratch.is_swept());
    }
}

#[test]
fn nothing_survives_a_run_that_is_killed() {
    for flags in [&[][..], &["--unconfined"]] {
        let (scratch, marker) = (Scratch::new(), Marker::new());
        let source = format!("trap '' TERM HUP; setsid sleep {0} & sleep {0}", marker.0);
        let running = scratch.start(&script(&source), flags);
        eventually("both processes run", || marker.processes() == 2);
        assert!(!scratch.is_swept());
        running.signal(Signal::SIGKILL);
        eventually("nothing is left", || marker.processes() == 0 && scratch.is_swept());
    }
}

/// Runs in namespaces of the test's own, after `setup` has made them hostile.
fn run_after(setup: &str, flags: &str) -> Outcome {
    let scratch = Scratch::new();
    scratch.write("w.yaml", script("echo ran"));
    let line = format!("{setup} && exec {} run w.yaml -o json {flags}", program());
    let mut command = scratch.command("unshare");
    command.args(["--user", "--map-root-user", "--mount", "sh", "-c", &line]);
    let outcome = Running::start(&mut command).finish();
    assert!(scratch.is_swept());
    outcome
}

#[test]
fn a_refusal_at_any_stage_is_explained_and_unconfined_gets_past_it() {
    let stages = [
        (
            "echo 0 > /proc/sys/user/max_user_namespaces",
            "cannot create user",
            "user.max_user_namespaces=15000",
        ),
        ("mount -o remount,bind,ro /proc", "cannot map your user id", "seccomp=unconfined"),
        ("mount --bind /dev/null /proc/uptime", "cannot mount a private /proc", "systempaths=unconfined"),
    ];
    for (setup, stage, remedy) in stages {
        let refused = run_after(setup, "").exits(2).says(stage).says(remedy).says("--unconfined");
        assert_eq!(refused.output, "");
        assert_eq!(run_after(setup, "--unconfined").exits(0).log("w"), ["ran"]);
    }
}

#[test]
fn an_unconfined_step_has_its_outputs_but_no_volumes() {
    let scratch = Scratch::new();
    let manifest = workflow(
        "
        templates:
        - name: main
          steps: [[{name: a, template: plain}], [{name: b, template: mounted}]]
        - name: plain
          outputs: {parameters: [{name: out, valueFrom: {path: out}}]}
          script: {image: busybox, command: [sh], source: echo kept > out}
        - name: mounted
          volumes: [{name: v, emptyDir: {}}]
          container: {image: busybox, command: ['true'], volumeMounts: [{name: v, mountPath: /data}]}
        ",
    );
    let outcome = scratch.start(&manifest, &["--unconfined", "-o", "json"]).finish().exits(1);
    assert_eq!(outcome.output("w[0].a", "out"), "kept");
    assert!(!scratch.path().join("out").exists());
    outcome.says("the volume at /data needs a mount namespace");
}
