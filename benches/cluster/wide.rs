//! One workflow of very many steps, on a simulated node.

use std::time::Duration;

use futures::{FutureExt, StreamExt, future};
use podreeve::kubernetes::kinds;
use podreeve::kubernetes::watcher::named;
use podreeve_model::status::{Phase, SIZE_LIMIT, Workflow};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::controller::Leader;
use crate::harness::{Harness, in_time, items, median, quiet, seconds, text, workflow};
use crate::namespace::Namespace;
use crate::node::{self, Pods};

pub async fn growth(harness: &Harness) {
    let (few, many) = (fan_out(harness, 1000).await, fan_out(harness, 10_000).await);
    harness.report_with_limit("controller CPU for 10,000, times that for 1,000", many / few, 15.0);
}

/// Returns the controller's CPU time.
async fn fan_out(harness: &Harness, steps: usize) -> f64 {
    let leader = Leader::fresh(harness, json!({})).await;
    let (space, other) = (harness.space().await, harness.space().await);
    quiet().await;
    let measure = async {
        let neighbours = Neighbours::measure_alone(&other, Duration::from_secs(2)).await;
        let (cpu, mut sizes) = (leader.cpu_seconds(), Vec::new());
        let run = follow(&space, workflow(1, steps, node::step()), Phase::Succeeded, &mut sizes);
        let (took, delays) = neighbours.beside(seconds(run)).await;
        space.settle().await;
        let cpu = leader.cpu_seconds() - cpu;
        harness.report(&format!("{steps} steps: s"), took);
        harness.report(&format!("{steps} steps: controller CPU, s"), cpu);
        harness.report(&format!("{steps} steps: controller's peak, MB"), leader.peak_megabytes());
        harness.report(&format!("{steps} steps: status writes, a second"), sizes.len() as f64 / took);
        harness.report(
            &format!("{steps} steps: status written, KB a step"),
            sizes.iter().sum::<f64>() / steps as f64 / 1000.0,
        );
        harness.report_with_limit(
            &format!("{steps} steps: largest object, MiB"),
            most(&sizes) / SIZE_LIMIT as f64,
            1.0,
        );
        harness.report_with_limit(
            &format!("{steps} steps: a small workflow's worst delay, s"),
            delays.worst,
            1.0,
        );
        harness.report(&format!("{steps} steps: its median delay, s"), delays.median);
        cpu
    };
    let cpu = node::serve(&space, Pods::Succeed, node::serve(&other, Pods::Succeed, measure)).await;
    future::join(space.clear(), other.clear()).await;
    node::remove(&harness.api).await;
    cpu
}

/// A workflow that outgrows its object while steps run. Random parameters cannot be compressed.
pub async fn too_large(harness: &Harness) {
    let space = harness.space().await;
    let mut step = node::step();
    step["inputs"] = json!({"parameters": [{"name": "noise", "value": "{{=sprig.randAlphaNum(10000)}}"}]});
    let mut large = workflow(1, 200, step);
    large["spec"]["parallelism"] = 10.into();
    let ended = node::serve(&space, Pods::Succeed, async {
        let ended = follow(&space, large, Phase::Error, &mut Vec::new()).await;
        space.settle().await;
        ended
    })
    .await;
    assert!(ended.status.message.contains("past the limit"), "{}", ended.status.message);
    let pods = space.of(kinds::PODS).list("").await.unwrap();
    let running = items(&pods["items"]).iter().filter(|pod| pod["status"]["phase"] != "Succeeded");
    harness.report("nodes kept in its record", ended.status.nodes.len() as f64);
    harness.report_with_limit("pods left running", running.count() as f64, 0.0);
    space.clear().await;
    node::remove(&harness.api).await;
}

/// Runs a workflow to its end, and notes the size of each version that the controller writes.
async fn follow(space: &Namespace, workflow: Value, expected: Phase, sizes: &mut Vec<f64>) -> Workflow {
    let name = space.submit(&workflow).await;
    let mut versions = space.watch::<Value>(kinds::WORKFLOWS, named(&name));
    loop {
        let version = in_time(versions.next()).await.unwrap();
        sizes.push(version.to_string().len() as f64);
        if !text(&version["status"]["finishedAt"]).is_empty() {
            let ended = Workflow::decode(version).unwrap();
            assert_eq!(ended.status.phase, Some(expected), "{}", ended.status.message);
            return ended;
        }
    }
}

/// One-step workflows that are submitted while a wide one runs.
pub struct Neighbours<'a> {
    space: &'a Namespace,
    /// From the end of one until the next is submitted.
    pause: Duration,
    /// The seconds that one takes when nothing else runs.
    alone: f64,
}

/// The seconds that neighbours took beyond their time alone.
pub struct Delays {
    pub worst: f64,
    pub median: f64,
}

impl<'a> Neighbours<'a> {
    pub async fn measure_alone(space: &'a Namespace, pause: Duration) -> Self {
        let mut times = Vec::new();
        for _ in 0..5 {
            times.push(small_workflow(space).await);
        }
        Self { space, pause, alone: median(times) }
    }

    /// The one that is running when `work` ends is waited for, since it may be the one that was delayed most.
    pub async fn beside<T>(&self, work: impl Future<Output = T>) -> (T, Delays) {
        let (ended, mut end) = oneshot::channel();
        let neighbours = async {
            let mut delays = Vec::new();
            while tokio::time::timeout(self.pause, &mut end).await.is_err() {
                delays.push(small_workflow(self.space).await - self.alone);
            }
            Delays { worst: most(&delays), median: median(delays) }
        };
        future::join(work.inspect(|_| ended.send(()).unwrap()), neighbours).await
    }
}

pub async fn small_workflow(space: &Namespace) -> f64 {
    seconds(follow(space, workflow(1, 1, node::step()), Phase::Succeeded, &mut Vec::new())).await
}

fn most(figures: &[f64]) -> f64 {
    figures.iter().copied().reduce(f64::max).expect("there is a figure")
}
