//! The server's pages, in Chromium. Each test makes its objects, and then runs a Playwright script that is beside it.

mod lists;
mod workflow;

use std::process::Command;

use crate::harness::*;

/// Runs a script of this folder with these arguments. `support.py` starts a server and a browser for it.
#[track_caller]
fn browse(ns: &Namespace, script: &str, arguments: &[&str]) {
    let ran = Command::new(format!("{PROJECT}/target/python/bin/python"))
        .args(["-B", &format!("{PROJECT}/tests/cluster/pages/{script}")])
        .args(arguments)
        .env("PODREEVE", env!("CARGO_BIN_EXE_podreeve"))
        .env("KUBECONFIG", state().join("kubeconfig"))
        .env("NAMESPACE", &ns.name)
        .env("MARKS", state().join("marks").join(&ns.name))
        .output()
        .unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()));
}
