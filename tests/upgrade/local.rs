//! A release's local history and its artifacts open with this build's commands.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::fixture;

/// Standard output, of a command that must succeed.
#[track_caller]
fn podreeve(state: &Path, words: &[&str]) -> String {
    let ran = Command::new(env!("CARGO_BIN_EXE_podreeve")).args(words).env("XDG_STATE_HOME", state).output();
    let ran = ran.unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap()
}

#[test]
fn a_recorded_run_has_its_steps_its_logs_and_its_cause() {
    for (verb, run, said) in [
        ("get", "finished", "2 attempts; No more retries left"),
        ("logs", "finished", "make: made\nuse(0): two\nuse(1): two\n"),
        ("why", "finished", "exited: use(1)"),
        ("timeline", "finished", "use(0)"),
        ("get", "killed", "podreeve run was killed before this had ended"),
        ("logs", "killed", "up\n"),
    ] {
        let output = podreeve(&fixture("9d91ad9/local"), &[verb, run, "--local"]);
        assert!(output.contains(said), "{verb} {run}: {output}");
    }
}

#[test]
fn stored_artifacts_are_fetched_by_their_keys() {
    let scratch = tempfile::tempdir().unwrap();
    let (manifest, artifacts) = (scratch.path().join("w.yaml"), fixture("9d91ad9/local/artifacts"));
    let written = r#"
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: w}
spec:
  entrypoint: read
  templates:
    - name: read
      inputs:
        artifacts:
          - {name: packed, path: /tmp/packed, s3: {key: finished/finished-make-1833778401/packed.tgz}}
          - {name: plain, path: /tmp/plain, s3: {key: finished/finished-make-1833778401/d}}
      container: {image: busybox, command: [sh, -c, "cd /tmp; echo $(cat packed/1 packed/e/2 plain/1 plain/e/2)"]}
"#;
    fs::write(&manifest, written).unwrap();
    podreeve(
        scratch.path(),
        &["run", manifest.to_str().unwrap(), "--artifacts", artifacts.to_str().unwrap()],
    );
    assert!(podreeve(scratch.path(), &["logs", "w", "--local"]).ends_with("one two one two\n"));
}
