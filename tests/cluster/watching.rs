//! What the executor sees of a running step, and what is done about it: stalls, memory, progress and restarts.

use crate::docs::Page;
use crate::harness::*;

fn json_of(ns: &Namespace, words: &[&str]) -> Value {
    serde_json::from_str(&ns.podreeve(&[words, &["-o", "json"]].concat()).succeeds()).unwrap()
}

#[test]
fn a_stalled_step_is_stopped_explained_and_retried() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: hang
            retryStrategy: {limit: 1}
            metadata: {annotations: {podreeve.dev/stall-timeout: 3s, podreeve.dev/verbose: "true"}}
            container: {sh: "mark ran; sleep 600 | cat"}
        "#,
    );
    workflow.ends("Failed");
    assert_eq!(ns.marks.count("ran"), 2);
    for words in ["stalled: no output, progress, CPU or I/O for 3s", "`sleep 600` waits for a timer"] {
        workflow.assert_node("(0)", "Failed", words);
    }
    assert_contains(&workflow.log("(0)"), "sending SIGTERM to every process");
    assert_eq!(json_of(&ns, &["why", &workflow.name])["findings"][0]["cause"], "stalled");
    assert_eq!(json_of(&ns, &["timeline", &workflow.name])["attempts"][0]["cause"], "stalled");
}

#[test]
fn memory_is_doubled_after_a_kill_for_memory_and_after_nothing_else() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: eat
            retryStrategy: {limit: 3}
            metadata: {annotations: {podreeve.dev/memory-ceiling: 96Mi}}
            container:
              sh: "[ {{retries}} = 1 ] && exit 137; tail /dev/zero"
              resources: {requests: {memory: 16Mi}, limits: {memory: 32Mi}}
        "#,
    );
    workflow.ends("Failed");
    let memory = |attempt| {
        let resources = workflow.pod(attempt)["spec"]["containers"][0]["resources"].take();
        ["requests", "limits"].map(|side| text(&resources[side]["memory"]).to_owned()).join(" ")
    };
    assert_eq!(
        ["(0)", "(1)", "(2)", "(3)"].map(memory),
        ["16Mi 32Mi", "32Mi 64Mi", "32Mi 64Mi", "48Mi 96Mi"]
    );
    workflow.assert_node("(0)", "Failed", "it used all of its 32Mi, and the next attempt gets 64Mi");
    workflow.assert_node("(3)", "Failed", "it used all of its 96Mi, and it has no retry left");
    assert_eq!(workflow.node("(1)")["message"], "main: Error (exit code 137)");

    let used = json_of(&ns, &["top", &workflow.name])["templates"][0].take();
    assert_eq!([&used["attempts"], &used["outOfMemory"]], [4, 3]);
    assert_eq!([&used["peakMemoryBytes"], &used["memoryRequestBytes"]], [96 << 20, 16 << 20]);
    assert_contains(&metrics(), r#"podreeve_recoveries_total{kind="memory-raised"}"#);
}

#[test]
fn a_running_step_shows_its_progress_and_use_and_is_restarted_once() {
    let ns = Namespace::new();
    let mut manifest = ns.manifest(
        r#"
        podGC: {strategy: OnPodCompletion}
        templates:
          - {name: main, steps: [[{name: fit, template: fit}, {name: other, template: other}]]}
          - name: fit
            container:
              sh: |
                mark fit
                [ $(wc -l <fit) = 1 ] || exit 0
                held=$(head -c 20000000 /dev/zero | tr '\0' x)
                echo 25/100 >$ARGO_PROGRESS_FILE
                sleep 600; echo ${#held}
              resources: {limits: {memory: 256Mi}}
          - {name: other, container: {sh: "mark other; await go"}}
        "#,
    );
    manifest["metadata"] = json!({"name": "train"});
    let workflow = ns.submit_object(manifest);
    workflow.wait_for("its progress", |status| (status["progress"] == "25/101").then_some(()));

    let fit = wait_for("it to be idle", || {
        let top = json_of(&ns, &["top", "train"]);
        items(&top["steps"])
            .find(|it| it["name"] == "fit" && it["idleSeconds"].as_f64() >= Some(1.0))
            .cloned()
    });
    assert!((20_000_000..256 << 20).contains(&fit["memoryBytes"].as_u64().unwrap()), "{fit}");
    assert_eq!((&fit["memoryLimitBytes"], &fit["progress"]), (&json!(256 << 20), &json!("25/100")));
    assert_eq!(fit["cpuCores"], 0.0);
    let why = ns.podreeve(&["why", "train"]).succeeds();
    for words in ["it has been idle for", "its progress as 25/100", "waits for a timer"] {
        assert_contains(&why, words);
    }

    let (shell, mut page) = (Shell::new(&ns), Page::read("docs/steps.md"));
    assert_contains(&shell.run(&page.take("top train")), "of 256 MiB");
    assert_contains(&ns.podreeve(&["restart", "train", "fti"]).exits(2).errors, "the nearest are fit");
    assert_eq!(shell.run(&page.take("restart train fit")), "workflow train is restarting fit\n");
    workflow.reaches("fit", "Succeeded");
    ns.marks.set("go");
    workflow.succeeds();
    assert_eq!(["fit", "other"].map(|mark| ns.marks.count(mark)), [2, 1]);
    assert_contains(&ns.podreeve(&["timeline", "train"]).succeeds(), "restarted");
    assert_contains(&ns.podreeve(&["restart", "train", "fit"]).exits(2).errors, "fit is not running");

    wait_until("the pods to go", || workflow.pods().is_empty());
    assert_contains(&shell.run(&page.take("top train")), "SUGGESTED REQUESTS");
    let peak = json_of(&ns, &["top", "train"])["templates"][0]["peakMemoryBytes"].as_u64();
    assert!(peak > Some(20_000_000), "{peak:?}");
}

#[test]
fn a_restart_runs_all_of_a_container_set_again_and_uses_no_retry() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: set
            retryStrategy: {limit: 0}
            containerSet:
              containers:
                - {name: first, sh: "mark first"}
                - {name: main, dependencies: [first], sh: "mark main; [ $(wc -l <main) = 2 ] || sleep 600"}
        "#,
    );
    ns.marks.wait("main", 1);
    workflow.reaches("first", "Succeeded");
    ns.podreeve(&["restart", &workflow.name, "set"]).succeeds();
    let status = workflow.succeeds();
    assert_eq!(["first", "main"].map(|mark| ns.marks.count(mark)), [2, 2]);
    assert!(nodes(&status).iter().all(|node| node["phase"] == "Succeeded") && !workflow.has_node("(1)"));
}
