//! `--debug`, and Argo's pause variables.

use std::fs::File;
use std::io::Write;

use nix::pty::openpty;
use nix::sys::termios::{LocalFlags, tcgetattr};

use crate::harness::{Running, Scratch, run, workflow};

const FAILING: &str = r#"
    templates:
    - name: main
      steps: [[{name: fine, template: fine}], [{name: broken, template: broken}]]
    - {name: fine, container: {image: busybox, command: ["true"]}}
    - name: broken
      retryStrategy: {limit: 1}
      container:
        image: busybox
        command: [sh, -c, "echo left >clue; echo tried; exit 3"]
        env: [{name: OWN, value: set}]
"#;

#[test]
fn a_failed_step_gets_a_shell_with_its_own_files_and_variables() {
    for mode in [&["--debug"][..], &["--debug", "--unconfined"]] {
        let (scratch, terminal) = (Scratch::new(), openpty(None, None).unwrap());
        scratch.write("w.yaml", workflow(FAILING));
        let mut command = scratch.podreeve(&["w.yaml", "-o", "json"]);
        let mut running = Running::start(command.args(mode).stdin(terminal.slave.try_clone().unwrap()));
        let mut keyboard = File::from(terminal.master);
        running.wait_for("broken(0) has ended with exit code 3. This is a shell in it");
        writeln!(keyboard, "echo $(cat clue) $OWN ${{PODREEVE_SPEC_0-none}} $(test -t 0 && echo tty); exit")
            .unwrap();
        running.wait_for("left set none tty");
        running.wait_for("broken(1): tried");
        writeln!(keyboard, "n").unwrap();

        let outcome =
            running.finish().exits(1).says("broken(1) has ended with exit code 3. Open a shell in it?");
        assert_eq!(outcome.node("w[1].broken(0)")["outputs"]["exitCode"], "3");
        assert!(!outcome.errors.contains("fine has ended"), "{}", outcome.errors);
        assert!(
            tcgetattr(&terminal.slave).unwrap().local_flags.contains(LocalFlags::ICANON | LocalFlags::ECHO)
        );
    }
}

#[test]
fn with_no_terminal_nothing_is_held() {
    Scratch::new().start(&workflow(FAILING), &["--debug"]).finish().exits(2).says("is not a terminal");
    let paused = r#"
        templates:
        - name: main
          container: {image: busybox, command: ["true"], env: [{name: ARGO_DEBUG_PAUSE_BEFORE, value: "true"}]}
    "#;
    run(&workflow(paused)).exits(0).says("w is about to start, and is not held");
}
