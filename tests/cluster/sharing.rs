//! What workflows share through the controller: locks, caches and metrics.

use crate::harness::*;

/// A workflow that holds its locks until it is stopped, and needs no pod.
pub fn holder<'a>(ns: &'a Namespace, locks: &str, priority: i32) -> Workflow<'a> {
    ns.submit(&format!(
        "{{priority: {priority}, synchronization: {locks}, templates: [{{name: hold, suspend: {{}}}}]}}"
    ))
}

#[track_caller]
pub fn waits(workflow: &Workflow, words: &str) {
    workflow.wait_for(words, |status| {
        (status["phase"] == "Pending" && text(&status["message"]).contains(words)).then_some(())
    });
}

#[test]
fn a_mutex_goes_by_priority_when_its_holder_is_deleted_or_stopped() {
    let (ns, mutex) = (Namespace::new(), "{mutex: {name: m}}");
    let first = holder(&ns, mutex, 0);
    first.reaches("", "Running");
    assert_eq!(
        first.status()["synchronization"]["mutex"]["holding"][0]["holder"],
        format!("{}/{}", ns.name, first.name)
    );
    let [low, high] = [0, 5].map(|priority| {
        let workflow = holder(&ns, mutex, priority);
        waits(&workflow, "Mutex/m lock. Lock status: 0/1");
        workflow
    });
    ns.all("Workflow").delete(&first.name);
    high.reaches("", "Running");
    assert_eq!(low.status()["phase"], "Pending");
    high.edit(json!({"shutdown": "Stop"}));
    low.reaches("", "Running");
}

#[test]
fn a_semaphore_of_steps_follows_its_config_map() {
    let ns = Namespace::new();
    ns.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: sizes}, data: {gate: '1'}}");
    let workflow = ns.submit(
        r#"
        templates:
          - {name: main, steps: [[{name: s, template: work, withItems: [a, b]}]]}
          - name: work
            synchronization: {semaphores: [{configMapKeyRef: {name: sizes, key: gate}}]}
            container: {sh: "mark started; await go"}
        "#,
    );
    ns.marks.wait("started", 1);
    let waiting = |node: &Value| text(&node["message"]).contains("Lock status: 0/1");
    workflow.wait_for("one step to wait", |status| nodes(status).into_iter().find(waiting));
    assert_eq!(workflow.pods().len(), 1);
    ns.all("ConfigMap").patch("sizes", json!({"data": {"gate": "2"}}));
    ns.marks.wait("started", 2);
    ns.marks.set("go");
    assert!(workflow.succeeds().get("synchronization").is_none());
}

fn memoized(cache: &str, max_age: &str) -> String {
    format!(
        r#"
        templates:
          - name: work
            memoize: {{key: k, maxAge: {max_age}, cache: {{configMap: {{name: {cache}}}}}}}
            outputs: {{parameters: [{{name: from, value: "{{{{workflow.name}}}}"}}]}}
            suspend: {{duration: "0"}}
        "#
    )
}

#[test]
fn a_cache_serves_later_workflows_until_its_entry_is_too_old() {
    let ns = Namespace::new();
    let run = |max_age| {
        let workflow = ns.submit(&memoized("cache", max_age));
        workflow.succeeds();
        (text(&workflow.node("")["outputs"]["parameters"][0]["value"]).to_owned(), workflow.name)
    };
    let (_, first) = run("1h");
    let entry: Value = serde_json::from_str(text(&ns.all("ConfigMap").get("cache")["data"]["k"])).unwrap();
    assert_eq!(entry["nodeID"], first);
    assert_eq!(run("1h").0, first);
    let (from, third) = run("0s");
    assert_eq!(from, third);
}

#[test]
fn workflows_that_wait_for_a_mutex_find_what_its_first_holder_has_cached() {
    let (ns, mutex) = (Namespace::new(), "{mutex: {name: m}}");
    let first = holder(&ns, mutex, 0);
    first.reaches("", "Running");
    let manifest = memoized("cache", "1h")
        .replace("suspend:", &format!("synchronization: {mutex}\n            suspend:"));
    let workflows = [(); 3].map(|()| ns.submit(&manifest));
    workflows.iter().for_each(|workflow| drop(workflow.says("", "Lock status: 0/1")));
    first.edit(json!({"shutdown": "Stop"}));
    let mut hits = workflows.map(|workflow| {
        workflow.succeeds();
        workflow.node("")["memoizationStatus"]["hit"] == true
    });
    hits.sort();
    assert_eq!(hits, [false, true, true]);
}

#[test]
fn a_full_cache_drops_the_entry_that_was_used_longest_ago_and_keeps_what_each_writer_adds() {
    let ns = Namespace::new();
    let entry = |year: u32| {
        let time = format!("{year}-01-01T00:00:00Z");
        json!({"creationTimestamp": time, "lastHitTimestamp": time, "nodeID": "x".repeat(349_400)})
            .to_string()
    };
    let labels = json!({"workflows.argoproj.io/configmap-type": "Cache"});
    let data = json!({"k": entry(2020), "idle": entry(2021), "newer": entry(2022)});
    ns.all("ConfigMap").create(json!({"metadata": {"name": "full", "labels": labels}, "data": data}));
    let stored = || ns.all("ConfigMap").get("full")["data"].take();

    let manifest = memoized("full", "999999h");
    ns.submit(&manifest).succeeds();
    wait_until("the hit to be recorded", || stored()["k"] != data["k"]);
    let writers = ["a", "b", "c"].map(|key| ns.submit(&manifest.replace("key: k", &format!("key: {key}"))));
    for writer in writers {
        assert!(!writer.succeeds()["conditions"].to_string().contains("MemoizationError"));
    }
    assert_eq!(Vec::from_iter(stored().as_object().unwrap().keys()), ["a", "b", "c", "k", "newer"]);
}

#[test]
fn a_cache_that_cannot_be_written_is_reported_and_another_config_map_is_never_written() {
    let ns = Namespace::new();
    let labels = json!({"workflows.argoproj.io/configmap-type": "Cache"});
    ns.all("ConfigMap").create(json!({"metadata": {"name": "frozen", "labels": labels}, "immutable": true}));
    assert_contains(
        &ns.submit(&memoized("frozen", "1h")).succeeds()["conditions"].to_string(),
        "were not cached",
    );
    ns.all("ConfigMap").create(json!({"metadata": {"name": "settings"}}));
    assert_contains(
        text(&ns.submit(&memoized("settings", "1h")).ends("Error")["message"]),
        "needs the label",
    );
    assert!(ns.all("ConfigMap").get("settings")["data"].is_null());
}

#[test]
fn a_manifests_metrics_are_on_the_leaders_endpoint() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        metrics:
          prometheus:
            - {name: age, help: h, labels: &own [{key: ns, value: "{{workflow.namespace}}"}], gauge: {realtime: true, value: "{{workflow.duration}}"}}
            - {name: failures, help: h, labels: *own, when: "{{status}} == Failed", counter: {value: "1"}}
        templates:
          - {name: main, steps: [[{name: s, template: count, withItems: [1, 7]}], [{name: hold, template: hold}]]}
          - name: count
            suspend: {duration: "0"}
            metrics:
              prometheus:
                - {name: steps, help: h, labels: *own, counter: {value: "2"}}
                - {name: sizes, help: h, labels: *own, histogram: {buckets: [5], value: "3"}}
          - {name: hold, suspend: {}}
        "#,
    );
    let value = |name: &str| {
        let series = format!("argo_workflows_{name}{{ns=\"{}\"}} ", ns.name);
        metrics().lines().find_map(|line| line.strip_prefix(&series)?.parse::<f64>().ok())
    };
    let age = wait_for("the gauge", || value("age"));
    wait_until("the gauge to grow", || value("age") > Some(age));
    assert_eq!([value("steps"), value("sizes_sum"), value("failures")], [Some(4.0), Some(6.0), None]);
    workflow.edit(json!({"shutdown": "Terminate"}));
    assert_eq!((wait_for("the counter", || value("failures")), value("steps")), (1.0, Some(4.0)));
}

#[test]
fn a_steps_lock_is_kept_until_its_containers_have_ended() {
    let ns = Namespace::new();
    ns.inject_sidecar();
    let workflow = ns.submit(
        r#"
        templates:
          - {name: main, steps: [[{name: s, template: work, withItems: [a, b]}]]}
          - name: work
            synchronization: {mutexes: [{name: m}]}
            podSpecPatch: "terminationGracePeriodSeconds: 6"
            container: {sh: "true"}
        "#,
    );
    workflow.succeeds();
    let mut pods = workflow.pods();
    pods.sort_by_key(|pod| time(&pod["metadata"]["creationTimestamp"]));
    let (ended, next) =
        (container_end(&pods[0], "stubborn"), time(&pods[1]["metadata"]["creationTimestamp"]));
    assert!(
        ended <= next,
        "the first holder's sidecar ran until {ended}, and the next pod was made at {next}"
    );
}
