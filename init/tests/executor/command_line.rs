//! The executor on its own, with no spec and no controller.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::pod::{EXECUTOR, Pod};

/// The status, standard output and standard error of `script`, in which `$init` is the executor.
fn shell(pod: &Pod, script: &str) -> (Option<i32>, String, String) {
    let mut command = Command::new("sh");
    let output =
        command.args(["-c", script]).env("init", EXECUTOR).current_dir(pod.path("")).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code(), text(output.stdout), text(output.stderr))
}

#[test]
fn with_no_spec_it_needs_and_leaves_nothing() {
    let pod = Pod::new();
    assert_eq!(
        shell(&pod, r#"env -i "$init" -- sh -c 'echo hi; exit 9'"#),
        (Some(9), "hi\n".into(), "".into())
    );
    assert_eq!(fs::read_dir(pod.path("")).unwrap().count(), 0);
}

#[test]
fn arguments_need_not_be_text() {
    let (_, stdout, _) =
        shell(&Pod::new(), r#""$init" -- printf '%s|' "$(printf '\377')" '' -- | od -An -tx1"#);
    assert_eq!(stdout.trim(), "ff 7c 7c 2d 2d 7c");
}

#[test]
fn a_jobs_sidecar_succeeds_when_it_is_stopped_but_not_when_it_fails() {
    for (flags, on_term, status) in
        [("", "-", 0), ("--grace 0.1", "", 0), ("--stop-signal HUP", "-", 0), ("", "exit 3", 3)]
    {
        let script = format!(
            r#"mkfifo up
            "$init" --shared . --name proxy --follow main {flags} -- sh -c 'trap "{on_term}" TERM; echo >up; {}' &
            "$init" --shared . -- cat up; wait $!"#,
            crate::pod::IDLE
        );
        assert_eq!(shell(&Pod::new(), &script).0, Some(status), "{flags} {on_term}");
    }
}

#[test]
fn install_replaces_a_copy_that_is_running_with_one_that_anyone_can_run() {
    let pod = Pod::new();
    let script = r#"umask 077; "$init" install bin && bin/podreeve-init -- bin/podreeve-init install bin && ls -A bin"#;
    assert_eq!(shell(&pod, script), (Some(0), "podreeve-init\n".into(), "".into()));
    let copy = pod.path("bin/podreeve-init");
    assert_eq!(fs::metadata(&copy).unwrap().permissions().mode() & 0o777, 0o755);
    assert!(fs::read(copy).unwrap() == fs::read(EXECUTOR).unwrap());
}

#[test]
fn each_failure_to_start_has_a_status_and_a_reason() {
    for (script, status, reason) in [
        (
            r#""$init" true"#,
            2,
            r#""true" is not a flag, and a command goes after --; see podreeve-init --help"#,
        ),
        (r#""$init""#, 2, "there is no command after --"),
        (r#"PODREEVE_SPEC_0=$(echo {} | base64) "$init" --"#, 2, "there is no command after --"),
        (
            r#"PODREEVE_SPEC_0=$(echo '{"warm":"ahead"}' | base64) "$init" -- true"#,
            2,
            "there is a command after --",
        ),
        (r#": >file; "$init" install file"#, 125, "cannot install file/podreeve-init: "),
        (r#"PODREEVE_SPEC_0=! "$init" -- true"#, 125, "the PODREEVE_SPEC_* variables are not base64"),
        (
            r#"PODREEVE_SPEC_0=$(echo '{"version":9}' | base64) "$init" -- true"#,
            125,
            "the spec has version 9",
        ),
    ] {
        let (code, stdout, stderr) = shell(&Pod::new(), script);
        assert_eq!((code, &*stdout), (Some(status), ""), "{script}");
        assert!(stderr.starts_with(&format!("podreeve-init: {reason}")), "{stderr}");
    }
}

#[test]
fn help_and_version_are_printed() {
    let (status, stdout, _) = shell(&Pod::new(), r#""$init" --version && "$init" --help"#);
    assert_eq!(status, Some(0));
    assert!(stdout.starts_with(concat!("podreeve-init ", env!("CARGO_PKG_VERSION"), "\n")));
    assert!(stdout.contains("--follow NAME"));
}
