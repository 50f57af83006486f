//! What is kept of real pods, and what the commands say once the pods and their workflows have gone.

use super::*;
use crate::docs::Page;

const TEMPLATE: &str = r#"
    templates:
      - {name: main, steps: [[{name: load, template: load}], [{name: check, template: check}]]}
      - name: load
        container:
          sh: "held=$(head -c 20000000 /dev/zero | tr '\\0' x); echo ${#held}"
          resources: {requests: {memory: 64Mi}}
      - name: check
        container: {sh: "mark check; await go; seq 100; printf 'no such column: \\0 é\\n'; [ -e mended ] || exit 3"}
"#;

fn add_template(archive: &Archive) {
    let spec = archive.ns.manifest(TEMPLATE)["spec"].take();
    archive.ns.all("WorkflowTemplate").create(json!({"metadata": {"name": "nightly"}, "spec": spec}));
}

fn submit<'a>(archive: &'a Archive, name: &str, mut spec: Value) -> Workflow<'a> {
    spec["workflowTemplateRef"] = json!({"name": "nightly"});
    let labels =
        json!({TO_ARCHIVE: "true", "team": "data", "workflows.argoproj.io/workflow-template": "nightly"});
    archive.ns.submit_object(json!({"metadata": {"name": name, "labels": labels}, "spec": spec}))
}

#[track_caller]
fn assert_timeline_is_whole(archive: &Archive, name: &str) {
    let chart = archive.podreeve(&["timeline", name]).succeeds();
    assert!(chart.contains("RUNNING") && chart.contains("MiB") && !chart.contains("UNKNOWN"), "{chart}");
}

test_on!(attempts_outlast_their_pods: postgres = Postgres, mysql = MySql);

fn attempts_outlast_their_pods(kind: Kind) {
    let archive = Archive::new(kind);
    let (ns, database) = (&archive.ns, &archive.database);
    let mut server = archive.serve(&["--keep-log-lines=3"]);
    add_template(&archive);
    let collected = submit(&archive, "collected", json!({"podGC": {"strategy": "OnPodCompletion"}}));
    let retried = submit(&archive, "retried", json!({}));
    ns.marks.wait("check", 2);
    wait_until("podGC to delete the first step's pod", || collected.pods().len() == 1);
    ns.marks.set("go");
    collected.ends("Failed");
    retried.ends("Failed");
    archive.settle(&mut server);
    archive.remove("collected");

    assert_eq!(database.count("podreeve_attempts WHERE cause = 'exited' AND log IS NOT NULL"), 2);
    let why = archive.podreeve(&["why", "collected"]).output;
    for words in ["exit code 3", "99\n", "100\n", "no such column: ", "é"] {
        assert_contains(&why, words);
    }
    assert!(!why.contains(" 98\n"), "{why}");
    assert_timeline_is_whole(&archive, "collected");
    let top = archive.json(&["top", "collected"]);
    let load = items(&top["templates"]).find(|it| it["name"] == "load").unwrap();
    assert!(load["peakMemoryBytes"].as_u64() > Some(20_000_000), "{top}");

    assert_eq!(archive.list(&["--status=Failed"]).len(), 2);
    ns.marks.set("mended");
    ns.podreeve(&["retry", "retried"]).succeeds();
    retried.succeeds();
    archive.settle(&mut server);
    assert_eq!((archive.list(&["--status=Succeeded"]), archive.list(&[]).len()), (vec!["retried".into()], 2));
    assert_eq!(database.count("argo_archived_workflows_labels WHERE value = 'Failed'"), 1);
    assert_eq!(database.count("podreeve_attempts WHERE log IS NOT NULL"), 1);
    archive.remove("retried");
    assert_timeline_is_whole(&archive, "retried");

    let history = archive.json(&["history", "nightly"]);
    let [load, check] = [0, 1].map(|step| &history["steps"][step]);
    assert_eq!(
        [&load["name"], &load["attempts"], &load["successRate"]],
        [&json!("load"), &json!(2), &json!(1.0)]
    );
    assert!(load["peakMemoryBytes"].as_u64() > Some(20_000_000), "{history}");
    assert_eq!(load["memoryRequestBytes"], 64 << 20);
    assert!(load["medianSeconds"].as_f64() > Some(0.0), "{history}");
    assert!(load["p95Seconds"].as_f64() >= load["medianSeconds"].as_f64(), "{history}");
    assert_eq!(check["successRate"], 0.5);
    assert_eq!(check["causes"], json!([{"cause": "exited 3", "count": 1}]));
    assert_eq!(archive.json(&["history", "nightly", "--runs=1"])["steps"][0]["attempts"], 1);

    archive.podreeve(&["archive", "delete", "collected"]).succeeds();
    assert_eq!((archive.list(&[]), database.count("podreeve_attempts")), (vec!["retried".into()], 2));
}

#[test]
fn the_archives_page() {
    let archive = Archive::new(Kind::Sqlite);
    let (ns, mut page) = (&archive.ns, Page::read("docs/archive.md"));
    let (shell, mut server) = (Shell::new(ns), archive.serve(&[]));
    let export = format!("export PODREEVE_DATABASE={}\n", archive.database.url());
    let mut run = |words| shell.attempt(&(export.clone() + &page.take(words)));
    add_template(&archive);
    ns.marks.set("go");
    submit(&archive, "nightly-7xk2p", json!({})).ends("Failed");
    archive.settle(&mut server);
    assert_contains(
        &archive.podreeve(&["archive", "retry", "nightly-7xk2p"]).exits(2).errors,
        "nightly-7xk2p",
    );
    archive.remove("nightly-7xk2p");

    assert_contains(&run("archive list").succeeds(), "nightly-7xk2p");
    let why = run("why nightly").output;
    assert!(
        why.contains("exit code 3") && !why.contains("no such column"),
        "log lines are kept unasked: {why}"
    );
    assert_timeline_is_whole(&archive, "nightly-7xk2p");
    assert_contains(&run("history nightly").succeeds(), "exited 3");

    ns.marks.set("mended");
    run("archive retry").succeeds();
    Workflow::named(ns, "nightly-7xk2p").succeeds();
    assert_eq!(Workflow::named(ns, "nightly-7xk2p").pods().len(), 1, "the step that had succeeded ran again");
    run("archive resubmit").succeeds();
    let copies = ns.all("Workflow").labelled("workflows.argoproj.io/resubmitted-from-workflow=nightly-7xk2p");
    Workflow::named(ns, &names(&copies)[0]).succeeds();
    archive.settle(&mut server);
    assert_eq!(archive.list(&[]).len(), 3);
    page.pass_over("benches/archive.py");
}
