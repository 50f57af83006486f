//! Exit codes, and pods of several containers: init containers, sidecars, container sets and daemons.

use nix::sys::signal::{Signal, kill};

use crate::harness::{Marker, Scratch, eventually, run, script, workflow};

#[test]
fn an_exit_code_or_a_signal_reaches_the_node() {
    for (source, code) in [("exit 7", "7"), ("kill -KILL $$", "137"), ("exec no-such-program", "127")] {
        let outcome = run(&script(source)).exits(1);
        assert_eq!(outcome.phases(["w"]), ["Failed"]);
        assert_eq!(outcome.node("w")["outputs"]["exitCode"], code);
    }
}

#[test]
fn a_container_with_no_command_says_what_to_set() {
    let outcome =
        run(&workflow("templates: [{name: main, container: {image: example.test/tool, args: [go]}}]"));
    outcome.exits(1).says("example.test/tool").says("command");
}

#[test]
fn init_containers_run_in_order_and_a_failed_one_holds_back_main() {
    let manifest = workflow(
        "
        templates:
        - name: main
          volumes: [{name: v, emptyDir: {}}]
          initContainers:
          - {name: one, image: busybox, mirrorVolumeMounts: true, command: [sh, -c, 'echo 1 >> /v/log']}
          - {name: two, image: busybox, mirrorVolumeMounts: true, command: [sh, -c, 'echo 2 >> /v/log; exit CODE']}
          container: {image: busybox, command: [cat, /v/log], volumeMounts: [{name: v, mountPath: /v}]}
        ",
    );
    assert_eq!(run(&manifest.replace("CODE", "0")).exits(0).log("w"), ["1", "2"]);
    assert!(
        run(&manifest.replace("CODE", "3")).exits(1).says("two: Error (exit code 3)").log("w").is_empty()
    );
}

#[test]
fn a_sidecar_of_either_kind_is_stopped_once_main_has_ended() {
    for (field, policy) in [("sidecars", ""), ("initContainers", "restartPolicy: Always")] {
        let marker = Marker::new();
        let manifest = workflow(
            r#"
            templates:
            - name: main
              volumes: [{name: v, emptyDir: {}}]
              FIELD:
              - name: side
                image: busybox
                mirrorVolumeMounts: true
                command: [sh, -c, "sleep MARKER & trap 'echo told; exit' TERM; touch /v/up; wait"]
                POLICY
              container:
                image: busybox
                command: [sh, -c, 'until [ -e /v/up ]; do sleep 0.05; done']
                volumeMounts: [{name: v, mountPath: /v}]
            "#,
        );
        let outcome =
            run(&manifest.replace("FIELD", field).replace("POLICY", policy).replace("MARKER", &marker.0));
        assert_eq!(outcome.exits(0).log("w/side"), ["told"]);
        assert_eq!(marker.processes(), 0);
    }
}

#[test]
fn a_step_whose_executor_or_shim_is_killed_fails_and_leaves_no_sidecar() {
    for generation in [0, 1] {
        let (scratch, main, side) = (Scratch::new(), Marker::new(), Marker::new());
        let manifest = workflow(
            "
            templates:
            - name: main
              sidecars: [{name: side, image: busybox, command: [sleep, 'SIDE']}]
              container: {image: busybox, command: [sleep, 'MAIN']}
            ",
        );
        let running =
            scratch.start(&manifest.replace("MAIN", &main.0).replace("SIDE", &side.0), &["-o", "json"]);
        eventually("both containers run", || main.processes() + side.processes() == 2);
        kill(main.ancestors().nth(generation).unwrap(), Signal::SIGKILL).unwrap();
        assert_eq!(running.finish().exits(1).says("exit code 137").phases(["w"]), ["Failed"]);
        eventually("nothing is left", || main.processes() + side.processes() == 0);
    }
}

#[test]
fn a_stop_during_an_init_container_starts_nothing_more() {
    let manifest = workflow(
        "
        templates:
        - name: main
          initContainers: [{name: slow, image: busybox, command: [sh, -c, 'sleep 9999 & trap exit TERM; echo up; wait']}]
          container: {image: busybox, command: [echo, ran]}
        ",
    );
    let scratch = Scratch::new();
    let mut running = scratch.start(&manifest, &["-o", "json"]);
    running.wait_for("w/slow: up");
    running.signal(Signal::SIGINT);
    let outcome = running.finish().exits(1);
    assert_eq!((outcome.phases(["w"]), outcome.log("w").len()), (["Failed"], 0));
}

#[test]
fn a_native_sidecar_that_exits_is_started_again() {
    let outcome = run(&workflow(
        "
        templates:
        - name: main
          volumes: [{name: v, emptyDir: {}}]
          initContainers:
          - {name: side, image: busybox, restartPolicy: Always, mirrorVolumeMounts: true, command: [sh, -c, 'mkdir /v/once || touch /v/twice']}
          container:
            image: busybox
            command: [sh, -c, 'until [ -e /v/twice ]; do sleep 0.05; done']
            volumeMounts: [{name: v, mountPath: /v}]
        ",
    ));
    assert_eq!(outcome.exits(0).phases(["w"]), ["Succeeded"]);
}

#[test]
fn a_container_set_follows_its_dependencies() {
    let manifest = workflow(
        "
        templates:
        - name: main
          volumes: [{name: v, emptyDir: {}}]
          containerSet:
            volumeMounts: [{name: v, mountPath: /v}]
            containers:
            - {name: main, image: busybox, dependencies: [b], command: [cat, /v/log]}
            - {name: b, image: busybox, dependencies: [a], command: [sh, -c, 'echo b >> /v/log; exit CODE']}
            - {name: a, image: busybox, command: [sh, -c, 'echo a >> /v/log']}
        ",
    );
    assert_eq!(run(&manifest.replace("CODE", "0")).exits(0).log("w"), ["a", "b"]);
    let failed = run(&manifest.replace("CODE", "1")).exits(1);
    assert_eq!(failed.phases(["w", "w.a", "w.b"]), ["Failed", "Succeeded", "Failed"]);
    assert!(failed.log("w").is_empty());
}

#[test]
fn a_daemon_is_at_loopback_once_it_is_ready_and_ends_with_its_scope() {
    let marker = Marker::new();
    let manifest = workflow(
        r#"
        volumes: [{name: v, persistentVolumeClaim: {claimName: v}}]
        templates:
        - name: main
          steps:
          - [{name: server, template: server}]
          - [{name: client, template: client, arguments: {parameters: [{name: ip, value: "{{steps.server.ip}}"}]}}]
        - name: server
          daemon: true
          container:
            image: busybox
            command: [sh, -c, 'sleep 0.3; echo served > /v/page; touch /tmp/ready; exec sleep MARKER']
            readinessProbe: {exec: {command: [test, -e, /tmp/ready]}}
            volumeMounts: [{name: v, mountPath: /v}]
        - name: client
          inputs: {parameters: [{name: ip}]}
          container: {image: busybox, command: [cat, /v/page], volumeMounts: [{name: v, mountPath: /v}]}
        "#,
    );
    let outcome = run(&manifest.replace("MARKER", &marker.0)).exits(0);
    assert_eq!((outcome.input("w[1].client", "ip"), outcome.log("client")), ("127.0.0.1", vec!["served"]));
    assert_eq!((outcome.phases(["w[0].server"]), marker.processes()), (["Succeeded"], 0));
}
