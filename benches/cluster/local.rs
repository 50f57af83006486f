//! `podreeve run`, beside `xargs` starting the same commands.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::harness::{Harness, container, median, quiet, seconds, workflow};

const STEPS: usize = 1000;
const ROUNDS: usize = 3;

pub async fn steps(harness: &Harness) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("steps.json");
    std::fs::write(&file, workflow(1, STEPS, json!({"container": container("true")})).to_string()).unwrap();
    let program = std::env::var_os("PODREEVE_PROGRAM").expect("benches/run names the program");
    let (mut xargs, mut run) = (Command::new("sh"), Command::new(program));
    quiet().await;
    xargs.args(["-c", &format!("seq {STEPS} | xargs -P $(nproc) -n 1 sh -c true")]);
    run.arg("run").arg(file).env("XDG_STATE_HOME", folder.path());
    let time = async |command: &mut Command| {
        seconds(async { assert!(command.stdout(Stdio::null()).status().unwrap().success()) }).await
    };
    let (mut theirs, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        theirs.push(time(&mut xargs).await);
        ours.push(time(&mut run).await);
    }
    let theirs = median(theirs);
    harness.report("1,000 commands under xargs, s", theirs);
    harness.report_with_limit("1,000 steps, times that", median(ours) / theirs, 10.0);
}
