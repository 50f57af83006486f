//! Artifacts and archived logs, with a folder as the repository.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::{fs, thread};

use nix::sys::signal::Signal;

use crate::harness::{Outcome, Scratch, workflow};

const ARGUMENTS: [&str; 4] = ["-o", "json", "--artifacts", "kept"];

fn shell(script: &str) -> String {
    format!("container: {{image: busybox, command: [sh, -ec, {script:?}]}}")
}

/// One step with these fields.
fn step(scratch: &Scratch, fields: &str, script: &str) -> Outcome {
    let spec = format!("templates: [{{name: main, {fields}, {}}}]", shell(script));
    scratch.start(&workflow(&spec), &ARGUMENTS).finish()
}

/// `make` leaves `/out/thing`, and `read` finds it at `/in/thing`.
fn pass(scratch: &Scratch, output: &str, make: &str, input: &str, read: &str) -> Outcome {
    let spec = format!(
        "
        templates:
        - name: main
          steps:
          - [{{name: make, template: make}}]
          - [{{name: read, template: read, arguments: {{artifacts: [{{name: a, from: '{{{{steps.make.outputs.artifacts.a}}}}'}}]}}}}]
        - {{name: make, outputs: {{artifacts: [{{name: a, path: /out/thing, {output}}}]}}, {}}}
        - {{name: read, inputs: {{artifacts: [{{name: a, path: /in/thing, {input}}}]}}, {}}}
        ",
        shell(&format!("mkdir /out; cd /out; {make}")),
        shell(&format!("cd /in; {read}")),
    );
    scratch.start(&workflow(&spec), &ARGUMENTS).finish()
}

fn kept(scratch: &Scratch, key: &str) -> String {
    fs::read_to_string(scratch.path().join("kept").join(key)).unwrap()
}

#[test]
fn a_folder_keeps_its_modes_links_and_empty_folders_in_either_archive() {
    for archive in ["", "archive: {zip: {}}", "archive: {tar: {compressionLevel: 0}}"] {
        let make =
            "mkdir -p thing/empty; echo hi >thing/run; chmod 750 thing/run; ln -s /etc/passwd thing/link";
        let read = "cat thing/run; stat -c %a thing/run; readlink thing/link; ls -d thing/e*";
        let outcome = pass(&Scratch::new(), archive, make, "", read).exits(0);
        assert_eq!(outcome.log("read"), ["hi", "750", "/etc/passwd", "thing/empty"], "{archive}");
    }
}

#[test]
fn a_file_of_several_parts_arrives_whole() {
    let make = "head -c 20000000 /dev/urandom >thing; cksum <thing";
    let outcome = pass(&Scratch::new(), "archive: {none: {}}", make, "", "cksum <thing").exits(0);
    assert_eq!(outcome.log("read"), outcome.log("make"));
    assert!(outcome.log("read")[0].ends_with(" 20000000"));
}

#[test]
fn a_mode_applies_to_all_that_a_folder_holds_only_if_asked() {
    let (make, read) = ("mkdir thing; : >thing/file", "stat -c %a thing thing/file");
    for (input, modes) in [("mode: 0700", ["700", "644"]), ("mode: 0700, recurseMode: true", ["700", "700"])]
    {
        assert_eq!(
            pass(&Scratch::new(), "archive: {none: {}}", make, input, read).exits(0).log("read"),
            modes
        );
    }
}

#[test]
fn keys_and_archives_are_argos() {
    let scratch = Scratch::new();
    let outcome = step(&scratch, "outputs: {artifacts: [{name: a, path: /d/}]}", "mkdir /d; : >/d/f");
    let outcome = outcome.exits(0).says("the artifacts are in ");
    assert_eq!(outcome.node("w")["outputs"]["artifacts"][0]["s3"], serde_json::json!({"key": "w/w/a.tgz"}));
    let listing =
        Command::new("tar").arg("-tzf").arg(scratch.path().join("kept/w/w/a.tgz")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&listing.stdout), "d\nd/f\n");
}

#[test]
fn an_input_that_is_changed_in_place_is_also_an_output() {
    let scratch = Scratch::new();
    let fields = "inputs: {artifacts: [{name: a, path: /f, raw: {data: one}}]}, \
                  outputs: {artifacts: [{name: a, path: /f, archive: {none: {}}}]}";
    step(&scratch, fields, "printf ' two' >>{{outputs.artifacts.a.path}}").exits(0);
    assert_eq!(kept(&scratch, "w/w/f"), "one two");
}

#[test]
fn what_is_missing_is_an_error_that_names_it() {
    let cases = [
        ("outputs: {artifacts: [{name: a, path: /absent}]}", "output artifact a: /absent does not exist"),
        (
            "inputs: {artifacts: [{name: a, path: /a, s3: {key: k}}]}",
            "input artifact a: the key \"k\" does not exist",
        ),
        (
            "inputs: {artifacts: [{name: a, path: /a, http: {url: 'http://127.0.0.1:1', \
             auth: {basicAuth: {passwordSecret: {name: s, key: k}}}}}]}",
            "input artifact a: Secret \"s\" does not exist",
        ),
    ];
    for (fields, message) in cases {
        assert_eq!(step(&Scratch::new(), fields, "true").exits(1).says(message).phases(["w"]), ["Error"]);
    }
}

#[test]
fn the_log_of_a_step_that_fails_is_archived_with_both_streams() {
    let scratch = Scratch::new();
    let outcome = step(&scratch, "archiveLocation: {archiveLogs: true}", "echo out; echo err >&2; exit 3");
    assert_eq!(outcome.exits(1).phases(["w"]), ["Failed"]);
    assert!(["out\nerr\n", "err\nout\n"].contains(&&*kept(&scratch, "w/w/main.log")));
}

#[test]
fn the_log_of_a_step_that_is_stopped_has_its_last_words() {
    let scratch = Scratch::new();
    let script = shell("trap 'echo last; exit' TERM; echo running; while :; do sleep 1 & wait; done");
    let mut running = scratch
        .start(&workflow(&format!("archiveLogs: true\ntemplates: [{{name: main, {script}}}]")), &ARGUMENTS);
    running.wait_for("w: running");
    running.signal(Signal::SIGINT);
    assert_eq!(running.finish().exits(1).node("w")["outputs"]["artifacts"][0]["name"], "main-logs");
    assert_eq!(kept(&scratch, "w/w/main.log"), "running\nlast\n");
}

#[test]
fn an_http_input_rides_out_a_passing_fault() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for (status, connection) in ["503 Busy", "200 OK"].iter().zip(listener.incoming()) {
            let mut connection = connection.unwrap();
            BufReader::new(&connection).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(
                connection,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 3\r\n\r\n{status:.3}"
            )
            .unwrap();
        }
    });
    let fields =
        format!("inputs: {{artifacts: [{{name: a, path: /a, http: {{url: 'http://{address}/a'}}}}]}}");
    assert_eq!(step(&Scratch::new(), &fields, "cat /a").exits(0).log("w"), ["200"]);
}

#[test]
fn a_git_input_has_its_branch_its_depth_and_its_revision() {
    let origin = tempfile::tempdir().unwrap();
    let history = "git init -qb trunk repo; cd repo; git config user.name t; git config user.email t@example.com
                   for n in 1 2 3; do echo $n >n; git add n; git commit -qm $n; git tag v$n; done; git branch old v2";
    assert!(Command::new("sh").args(["-ec", history]).current_dir(&origin).status().unwrap().success());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, base) =
        (listener.local_addr().unwrap(), format!("--base-path={}", origin.path().display()));
    thread::spawn(move || {
        for connection in listener.incoming().map(Result::unwrap) {
            let side = || Stdio::from(OwnedFd::from(connection.try_clone().unwrap()));
            let daemon = ["daemon", "--inetd", "--export-all", &base];
            Command::new("git").args(daemon).stdin(side()).stdout(side()).status().unwrap();
        }
    });
    for (options, expected) in
        [("", ["3", "3"]), ("branch: old, depth: 1", ["2", "1"]), ("revision: v1, depth: 1", ["1", "1"])]
    {
        let fields = format!(
            "inputs: {{artifacts: [{{name: a, path: /src, git: {{repo: 'git://{address}/repo', {options}}}}}]}}"
        );
        let outcome = step(&Scratch::new(), &fields, "cd /src; cat n; git rev-list --count HEAD");
        assert_eq!(outcome.exits(0).log("w"), expected, "{options}");
    }
}

#[test]
fn a_store_that_is_not_supported_is_refused_by_name() {
    let fields = "inputs: {artifacts: [{name: a, path: /a, oss: {key: k}}]}";
    step(&Scratch::new(), fields, "true").exits(2).says("OSS artifacts are not supported");
}

#[test]
fn an_output_that_cannot_be_packed_does_not_keep_the_next_from_being_stored() {
    let scratch = Scratch::new();
    let outputs = "outputs: {artifacts: [{name: odd, path: /odd, archive: {zip: {}}}, \
                   {name: plain, path: /plain, archive: {none: {}}, s3: {key: plain}}]}";
    let outcome = step(&scratch, outputs, r"mkdir /odd; touch /odd/$(printf '\377'); echo kept >/plain");
    outcome.exits(1).says("output artifact odd");
    assert_eq!(kept(&scratch, "plain"), "kept\n");
}
