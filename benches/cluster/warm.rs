//! Warm pods on real kubelets, beside bare pods: made ahead for a chain, and reused for a loop.

use podreeve::kubernetes::kinds;
use podreeve_model::manifest::{REUSE_PODS, WARM_PODS};
use podreeve_protocol::LogMark;
use serde_json::json;

use crate::bare::{self, CHAIN, SIDE_BY_SIDE};
use crate::breakdown::{Run, Sequence, median_hand_off};
use crate::controller::Leader;
use crate::harness::{Harness, container, items, name_of, workflow};
use crate::namespace::Namespace;

const STEP_SECONDS: usize = 2;
/// A pod takes most of one step to start, so a second leaves it room to be late.
const PODS_AHEAD: usize = 2;
const ITEMS: usize = 1000;
const REUSED_PODS: usize = 4;

pub async fn ahead(harness: &Harness) {
    let mut chain = workflow(CHAIN, 1, json!({"container": container(&format!("sleep {STEP_SECONDS}"))}));
    chain["metadata"]["annotations"] = json!({WARM_PODS: PODS_AHEAD.to_string()});
    let space = harness.space().await;
    let run = Run::of(&space, &chain).await;
    let steps = [Sequence::new(space.records().await)];
    assert_eq!(steps[0].commands().len(), CHAIN, "each step has run once");

    let work = (CHAIN * STEP_SECONDS) as f64;
    harness.report("20 steps: time beyond the 40 s of work, s", run.seconds() - work);
    run.report_parts(harness, "20 steps", &steps, work);
    harness.report_with_limit(
        "one step's end to the next one's process, median ms",
        median_hand_off(&steps),
        100.0,
    );
    run.report_hand_off(harness, &steps[0]);
    harness.report("API writes, a step", run.writes.len() as f64 / CHAIN as f64);
    space.clear().await;

    if harness.has_baselines {
        let bare = bare::chain(harness).await;
        harness.report_with_limit("time beyond the work, times that", (run.seconds() - work) / bare, 0.12);
    }
}

pub async fn reused(harness: &Harness) {
    let (few, many) = (fan_out(harness, ITEMS).await, fan_out(harness, 10 * ITEMS).await);
    harness.report_with_limit("10,000 items, times 1,000 items", many / few, 10.0);
    if harness.has_baselines {
        let bare = bare::pods(harness, ITEMS, SIDE_BY_SIDE, &bare::spec()).await;
        harness.report("1,000 bare pods, 100 at a time, s", bare);
        harness.report_with_limit("1,000 items, times that", few / bare, 0.08);
    }
}

/// Returns the workflow's time.
async fn fan_out(harness: &Harness, count: usize) -> f64 {
    let annotations = json!({REUSE_PODS: REUSED_PODS.to_string()});
    let step = json!({"container": container("true"), "metadata": {"annotations": annotations}});
    let (leader, space) = (Leader::fresh(harness, json!({})).await, harness.space().await);
    let cpu = leader.cpu_seconds();
    let run = Run::of(&space, &workflow(1, count, step)).await;
    let (cpu, label) = (leader.cpu_seconds() - cpu, format!("{count} items"));
    let pods = items_by_pod(&space).await;
    let logged: usize = pods.iter().map(|pod| pod.commands().len()).sum();
    assert_eq!(logged, count, "each item has run once, in a reused pod");

    harness.report(&format!("{label}: s"), run.seconds());
    run.report_parts(harness, &label, &pods, 0.0);
    harness.report(&format!("{label}: a hand-off, median ms"), median_hand_off(&pods));
    harness.report(&format!("{label}: pods that ran any"), pods.len() as f64);
    harness.report_with_limit(
        &format!("{label}: API writes, an item"),
        run.writes.len() as f64 / count as f64,
        0.25,
    );
    harness.report(&format!("{label}: controller CPU, s"), cpu);
    harness.report(&format!("{label}: controller's peak, MB"), leader.peak_megabytes());
    space.clear().await;
    run.seconds()
}

/// The items of each pod that ran any, from the marks in its log.
async fn items_by_pod(space: &Namespace) -> Vec<Sequence> {
    let client = space.api.client().kube().clone();
    let logs = kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(client, &space.name);
    let main = kube::api::LogParams { container: Some("main".into()), ..Default::default() };
    let mut sequences = Vec::new();
    for pod in items(&space.of(kinds::PODS).list_metadata("").await.unwrap()["items"]) {
        let log = logs.logs(&name_of(pod), &main).await.unwrap();
        sequences.push(Sequence::new(log.lines().filter_map(|line| match LogMark::split(line)?.1 {
            LogMark::Begin { .. } => None,
            LogMark::End { record, .. } => Some(record),
        })));
    }
    sequences.retain(|sequence| !sequence.commands().is_empty());
    sequences
}
