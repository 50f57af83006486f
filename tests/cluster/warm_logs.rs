//! What the commands, the server and the archive say of items that share a pod.

use crate::archive::{Archive, Kind};
use crate::harness::*;
use crate::server::Server;

/// The items run in turn. The second uses memory, and the third fails once it is let go.
const SPEC: &str = r#"
    templates:
      - {name: main, steps: [[{name: each, template: work, withItems: [a, b, c, d], arguments: {parameters: [{name: x, value: "{{item}}"}]}}]]}
      - name: work
        metadata: {annotations: {podreeve.dev/reuse-pods: "1"}}
        inputs: {parameters: [{name: x}]}
        container:
          sh: |
            x={{inputs.parameters.x}}
            echo first of $x; echo second of $x >&2
            case $x in
              b) held=$(head -c 20000000 /dev/zero | tr '\0' x) ;;
              c) await go; echo broken; exit 3 ;;
            esac
            printf "last of $x"
"#;

#[test]
fn each_item_of_a_reused_pod_has_its_own_lines_times_and_memory() {
    let archive = Archive::new(Kind::Sqlite);
    let (ns, database) = (&archive.ns, archive.database_flag());
    let mut server = Server::start(ns, &[&database, "--keep-log-lines=2", "--managed-namespace", &ns.name]);
    let mut manifest = ns.manifest(SPEC);
    manifest["metadata"] = json!({"name": "w", "labels": {"test.podreeve.dev/archive": "true"}});
    let workflow = ns.submit_object(manifest);
    let run = |words: &[&str]| ns.podreeve(words).succeeds();
    let all = ns.command(&["logs", "w", "-f"]).spawn().unwrap();

    workflow.reaches("each(2:c)", "Running");
    wait_until("the kubelet to say so", || workflow.pods()[0]["status"]["phase"] == "Running");
    let pod = text(&workflow.pods()[0]["metadata"]["name"]).to_owned();
    wait_until("its lines", || run(&["logs", "w", "each(2:c)"]) == "first of c\nsecond of c\n");
    let why = ns.podreeve(&["why", "w"]).output;
    for words in [&format!("its command runs in pod {pod}"), "parallelism: each(3:d)", "waits for its turn"] {
        assert_contains(&why, words);
    }
    assert_contains(&run(&["top", "w", "-o", "json"]), &pod);
    assert_contains(&run(&["get", "w", "-o", "wide"]), &pod);
    let user = server.editor(ns);
    let item = text(&workflow.node("each(2:c)")["id"]).to_owned();
    let mut one = user.stream(&format!(
        "/api/v1/workflows/{{ns}}/w/log?podName={item}&logOptions.follow=true&logOptions.tailLines=1&selector=!none"
    ));
    let line = one.message()["result"].take();
    assert_eq!(line["content"], "second of c");
    ns.marks.set("go");
    assert_eq!((one.message()["result"]["content"].take(), one.line()), (json!("broken"), None));
    workflow.ends("Failed");

    let lines = |(index, x)| {
        let last = if x == "c" { "broken".into() } else { format!("last of {x}") };
        [format!("first of {x}"), format!("second of {x}"), last]
            .map(|it| format!("each({index}:{x}): {it}\n"))
    };
    let expected: String = (0..).zip(["a", "b", "c", "d"]).flat_map(lines).collect();
    assert_eq!(Ran::from(all.wait_with_output().unwrap()).succeeds(), expected);
    assert_eq!(run(&["logs", "w"]), expected);
    assert_eq!(run(&["logs", "w", text(&line["podName"])]), "first of c\nsecond of c\nbroken\n");
    assert_eq!(run(&["logs", "w", "each(1:b)", "--tail=2"]), "second of b\nlast of b");
    assert_eq!(run(&["logs", "w", "--grep=first of d", "--since=1h"]), "each(3:d): first of d\n");
    assert_contains(&ns.podreeve(&["logs", "w", &pod]).errors, "the items of each share pod");

    let timeline: Value = run(&["timeline", "w", "-o", "json"]).parse().unwrap();
    assert!(items(&timeline["attempts"]).all(|attempt| attempt["warm"] == "reused"), "{timeline}");
    assert_eq!(large_attempts(&timeline), ["each(1:b)"]);
    let stages = items(&timeline["attempts"]).flat_map(|attempt| items(&attempt["stages"]));
    let times = stages.filter(|it| it["stage"] == "running").flat_map(|it| [&it["start"], &it["end"]]);
    let times: Vec<jiff::Timestamp> = times.map(|time| text(time).parse().unwrap()).collect();
    assert!(times.len() == 8 && times.is_sorted(), "{timeline}");
    let last_lines = |why: &[&str]| {
        ns.podreeve(why).output.parse::<Value>().unwrap()["findings"][0]["containers"][0]["log"].take()
    };
    assert_eq!(last_lines(&["why", "w", "-o", "json"]), "first of c\nsecond of c\nbroken\n");

    // Only the failed item runs again, and the first pod keeps the lines of the others.
    archive.settle(&mut server.process);
    ns.podreeve(&["retry", "w"]).succeeds();
    workflow.ends("Failed");
    assert_eq!(run(&["logs", "w"]), expected);
    archive.settle(&mut server.process);
    archive.remove("w");
    assert_eq!(last_lines(&["why", "w", "-o", "json", &database]), "second of c\nbroken\n");
    let timeline: Value = run(&["timeline", "w", "-o", "json", &database]).parse().unwrap();
    assert_eq!(large_attempts(&timeline), ["each(1:b)"]);
}

/// Every attempt must have a peak.
fn large_attempts(timeline: &Value) -> Vec<&str> {
    let large =
        items(&timeline["attempts"]).filter(|it| it["peakMemoryBytes"].as_u64().unwrap() > 20_000_000);
    large.map(|attempt| text(&attempt["name"])).collect()
}
