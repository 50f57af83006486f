//! Steps on real kubelets, beside bare pods.

use std::path::Path;
use std::time::Duration;

use futures::{StreamExt, future};
use jiff::Timestamp;
use podreeve::kubernetes::kinds;
use podreeve::kubernetes::watcher::named;
use podreeve_engine::pod::Pod;
use serde_json::{Value, json};

use crate::bare::{self, CHAIN, SIDE_BY_SIDE};
use crate::controller::Leader;
use crate::harness::{
    Harness, container, in_time, items, median, quiet, seconds, state, text, time, until, workflow,
};
use crate::namespace::Namespace;

const STOPS: usize = 9;

/// How pods get the executor. The default comes last, and so is what the controller is left with.
const WAYS: [(&str, Option<&str>); 2] =
    [("node-local", Some("/var/lib/podreeve/podreeve-init")), ("init", None)];

pub async fn chain(harness: &Harness) {
    let bare = bare::chain(harness).await;
    let floor = chain_with_no_controller(harness).await;
    harness.report("with an init container, each made once the last has run", floor / bare);
    for ((way, path), most) in WAYS.into_iter().zip([0.45, 0.7]) {
        Leader::fresh(harness, json!({"executorHostPath": path})).await;
        let (space, took) = steps(harness, CHAIN, 1).await;
        harness.report_with_limit(&format!("{way}: 20 steps, times that"), took / bare, most);
        // No workflow waits for its Events, so the last one may still be on its way.
        let is_last = |event: &Value| event["reason"] == "WorkflowSucceeded";
        let events = space.of(kinds::EVENTS);
        until(async || items(&events.list("").await.unwrap()["items"]).iter().any(is_last)).await;
        let writes = space.writes();
        let to = |kinds: &[&str]| {
            writes.iter().filter(|write| kinds.contains(&text(&write["objectRef"]["resource"]))).count()
        };
        harness.report_with_limit(
            &format!("{way}: writes to workflows and pods, a step"),
            to(&["workflows", "pods"]) as f64 / CHAIN as f64,
            4.0,
        );
        harness.report(&format!("{way}: Events"), to(&["events"]) as f64);
        harness.report_with_limit(
            &format!("{way}: record made to next pod created, median ms"),
            median(hand_offs(&space, &writes).await),
            50.0,
        );
        space.clear().await;
    }
}

pub async fn fan_out(harness: &Harness) {
    let bare = bare::pods(harness, SIDE_BY_SIDE, SIDE_BY_SIDE, &bare::spec()).await;
    harness.report("100 bare pods side by side, s", bare);
    let floor = bare::pods(harness, SIDE_BY_SIDE, SIDE_BY_SIDE, &shaped_like_a_step()).await;
    harness.report("the same with an init container and volumes, times that", floor / bare);
    for (way, path) in WAYS {
        Leader::fresh(harness, json!({"executorHostPath": path})).await;
        let (space, took) = steps(harness, 1, SIDE_BY_SIDE).await;
        harness.report_with_limit(&format!("{way}: 100 steps, times that"), took / bare, 1.6);
        space.clear().await;
    }
}

pub async fn stop(harness: &Harness) {
    let (space, mut bare, mut ours) = (harness.space().await, Vec::new(), Vec::new());
    for round in 0..STOPS {
        bare.push(time_to_term(&space, &format!("pod{round}"), false).await);
        ours.push(time_to_term(&space, &format!("step{round}"), true).await);
    }
    let (bare, ours) = (median(bare), median(ours));
    harness.report("pod deleted to TERM, median ms", bare * 1000.0);
    harness.report_with_limit("stop requested to TERM, times that", ours / bare, 1.0);
    space.clear().await;
}

/// All that a step's pod asks of a kubelet, with no code of Podreeve's in it.
fn shaped_like_a_step() -> Value {
    let (mut spec, mut init) = (bare::spec(), container("true"));
    let mounts = ["shared", "token"].map(|name| json!({"name": name, "mountPath": format!("/{name}")}));
    let token = json!({"serviceAccountToken": {"audience": "nobody", "path": "token"}});
    (init["name"], init["volumeMounts"]) = ("init".into(), json!([mounts[0]]));
    (spec["initContainers"], spec["containers"][0]["volumeMounts"]) = (json!([init]), json!(mounts));
    spec["volumes"] =
        json!([{"name": "shared", "emptyDir": {}}, {"name": "token", "projected": {"sources": [token]}}]);
    spec
}

/// The least that any controller could take with an init container: each pod is created in the
/// millisecond in which the last one's command has run.
async fn chain_with_no_controller(harness: &Harness) -> f64 {
    let space = harness.space().await;
    let (pods, marks) = (space.of(kinds::PODS), state().join("marks").join(&space.name));
    let mut versions = space.watch::<Pod>(kinds::PODS, named(&format!("pod{CHAIN}")));
    quiet().await;
    let took = seconds(async {
        for name in (1..=CHAIN).map(|step| format!("pod{step}")) {
            let mut spec = shaped_like_a_step();
            spec["containers"][0]["command"] = json!(["touch", format!("/marks/{name}")]);
            let (mount, volume) = lend(&marks);
            spec["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(mount);
            spec["volumes"].as_array_mut().unwrap().push(volume);
            pods.create(&json!({"metadata": {"name": name}, "spec": spec})).await.unwrap();
            appearance(&marks.join(name)).await;
        }
        // A workflow, too, completes only when its last pod has.
        while !in_time(versions.next()).await.unwrap().is_terminal() {}
    })
    .await;
    space.clear().await;
    took
}

/// The mount and the volume that show a folder of this machine as `/marks`.
fn lend(folder: &Path) -> (Value, Value) {
    let volume = json!({"name": "marks", "hostPath": {"path": folder, "type": "DirectoryOrCreate"}});
    (json!({"name": "marks", "mountPath": "/marks"}), volume)
}

async fn appearance(file: &Path) {
    in_time(async {
        while !file.exists() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    })
    .await;
}

async fn steps(harness: &Harness, groups: usize, width: usize) -> (Namespace, f64) {
    let (space, workflow) =
        (harness.space().await, workflow(groups, width, json!({"container": container("true")})));
    quiet().await;
    let took = seconds(future::join(space.submit(&workflow), space.completions(1))).await;
    space.settle().await;
    (space, took)
}

/// The milliseconds from each executor's record until the API server had answered the next create.
async fn hand_offs(space: &Namespace, writes: &[Value]) -> Vec<f64> {
    let mut ends: Vec<_> = space.records().await.iter().map(|record| record.finished_at).collect();
    let creates =
        writes.iter().filter(|write| write["verb"] == "create" && write["objectRef"]["resource"] == "pods");
    let mut creates: Vec<_> = creates.map(|write| time(&write["stageTimestamp"]).as_millisecond()).collect();
    ends.sort_unstable();
    creates.sort_unstable();
    ends.iter().zip(&creates[1..]).map(|(end, next)| (next - end) as f64).collect()
}

async fn time_to_term(space: &Namespace, name: &str, as_workflow: bool) -> f64 {
    let marks = state().join("marks").join(&space.name).join(name);
    let mut main = container("sleep 600 & trap ': >/marks/term; exit' TERM; : >/marks/up; wait");
    let (mount, volume) = lend(&marks);
    main["volumeMounts"] = json!([mount]);
    let (kind, mut object) = match as_workflow {
        true => (kinds::WORKFLOWS, workflow(1, 1, json!({"container": main}))),
        false => (kinds::PODS, json!({"spec": {"restartPolicy": "Never", "containers": [main]}})),
    };
    (object["metadata"], object["spec"]["volumes"]) = (json!({"name": name}), json!([volume]));
    let objects = space.of(kind);
    objects.create(&object).await.unwrap();
    let mut pods = space.watch::<Pod>(kinds::PODS, named(name));
    while in_time(pods.next()).await.unwrap().status.phase != "Running" {}
    // Both are measured at rest, as a step that has run for a while would be.
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(marks.join("up").exists());

    let began = Timestamp::now();
    match as_workflow {
        true => objects.merge(name, &json!({"spec": {"shutdown": "Terminate"}})).await.unwrap(),
        false => objects.delete(name, &json!({})).await.unwrap(),
    };
    appearance(&marks.join("term")).await;
    Timestamp::now().duration_since(began).as_secs_f64()
}
