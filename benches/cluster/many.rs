//! Very many one-step workflows, on a simulated node.

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, future, stream};
use podreeve::kubernetes::kinds;
use podreeve_engine::pod::{FINALIZER, Pod, WATCH_LABEL};
use podreeve_model::status::names;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::controller::Leader;
use crate::harness::{Harness, in_time, name_of, seconds, text, workflow};
use crate::namespace::Namespace;
use crate::node::{self, Pods};

const SUBMITTERS: usize = 32;
/// A workflow's first status, its pod, its last status, and the pod's release.
const MIN_WRITES: usize = 4;
const KEPT: usize = 10_000;
const IDLE_TIME: Duration = Duration::from_secs(30);

/// What the controller wrote for one workflow.
struct Sample {
    first: Value,
    pod: Value,
    last: Value,
    event: Value,
}

pub async fn at_once(harness: &Harness) {
    let (few, many) = (race(harness, 500).await, race(harness, 5000).await);
    harness.report_with_limit("controller CPU for 5,000, times that for 500", many / few, 12.0);
}

/// Returns the controller's CPU time.
async fn race(harness: &Harness, count: usize) -> f64 {
    let (leader, space) = (Leader::fresh(harness, json!({})).await, harness.space().await);
    let (cpu, one) = (leader.cpu_seconds(), one_step());
    let submit =
        stream::iter(0..count).for_each_concurrent(SUBMITTERS, async |_| drop(space.submit(&one).await));
    let run = async {
        future::join(submit, space.completions(count)).await;
        space.settle().await;
    };
    let took = node::serve(&space, Pods::Succeed, seconds(run)).await;
    let cpu = leader.cpu_seconds() - cpu;
    let writes = space.writes();
    let events = writes.iter().filter(|write| write["objectRef"]["resource"] == "events").count();
    harness
        .report(&format!("{count} workflows: writes, each"), (writes.len() - events) as f64 / count as f64);
    harness.report(&format!("{count} workflows: Events, each"), events as f64 / count as f64);
    harness.report(&format!("{count} workflows: controller CPU, s"), cpu);
    harness.report_with_limit(
        &format!("{count} workflows: controller's peak, MB"),
        leader.peak_megabytes(),
        150.0,
    );
    space.clear().await;

    let (sample, space) = (Sample::take(harness).await, harness.space().await);
    let replayed = node::serve(
        &space,
        Pods::Succeed,
        seconds(sample.replay(&space, count, writes.len() - events - MIN_WRITES * count, events)),
    )
    .await;
    harness.report(&format!("{count} replayed, s"), replayed);
    harness.report_with_limit(&format!("{count} workflows, times that"), took / replayed, 1.3);
    space.clear().await;
    node::remove(&harness.api).await;
    cpu
}

/// They have a `ttlStrategy`, which is the one reason that the controller knows of a finished workflow.
pub async fn idle(harness: &Harness) {
    let (sample, space) = (Sample::take(harness).await, harness.space().await);
    let keep = async |number| drop(space.submit(&copy(&sample.last, &space, number)).await);
    stream::iter(0..KEPT).for_each_concurrent(SUBMITTERS, keep).await;
    let leader = Leader::fresh(harness, json!({})).await;
    tokio::time::sleep(IDLE_TIME).await;
    let cpu = leader.cpu_seconds();
    tokio::time::sleep(IDLE_TIME).await;
    harness.report_with_limit("10,000 kept: controller, MB", leader.resident_megabytes(), 30.0);
    harness.report("10,000 kept: of those, the program's own files, MB", leader.file_megabytes());
    // Renewing the Lease and its watches is all that it does.
    harness.report_with_limit(
        "10,000 kept: percent of one core",
        (leader.cpu_seconds() - cpu) / IDLE_TIME.as_secs_f64() * 100.0,
        0.1,
    );
    space.clear().await;
    node::remove(&harness.api).await;
}

fn one_step() -> Value {
    let mut one = workflow(1, 1, node::step());
    one["spec"]["ttlStrategy"] = json!({"secondsAfterCompletion": 86_400});
    one
}

/// The object under another name, as it would be sent.
fn copy(object: &Value, space: &Namespace, number: usize) -> Value {
    let (mut copy, metadata) = (object.clone(), &object["metadata"]);
    copy["metadata"] = json!({"name": format!("w-{number}"), "namespace": space.name});
    for field in ["labels", "annotations", "finalizers"] {
        copy["metadata"][field] = metadata[field].clone();
    }
    copy
}

impl Sample {
    async fn take(harness: &Harness) -> Self {
        let space = harness.space().await;
        let mut versions = space.watch::<Value>(kinds::WORKFLOWS, Default::default());
        let mut pods = space.watch::<Value>(kinds::PODS, Default::default());
        let name = space.submit(&one_step()).await;
        let first = loop {
            let version = in_time(versions.next()).await.unwrap();
            if version["status"]["phase"] == "Running" {
                break version;
            }
        };
        let mut pod = in_time(pods.next()).await.unwrap();
        pod["status"].take();
        node::serve(&space, Pods::Succeed, space.completions(1)).await;
        let last = space.of(kinds::WORKFLOWS).get(&name).await.unwrap();
        let event = in_time(space.watch::<Value>(kinds::EVENTS, Default::default()).next()).await.unwrap();
        space.clear().await;
        Self { first, pod, last, event }
    }

    /// The writes that each workflow needs, and as many statuses in between and Events as the controller
    /// wrote in all. Another instance id keeps the controller out of it.
    async fn replay(&self, space: &Namespace, count: usize, between: usize, events: usize) {
        let foreign = |object: &Value, number| {
            let mut copy = copy(object, space, number);
            copy["metadata"]["labels"][names::INSTANCE_ID] = "replay".into();
            copy
        };
        let (senders, ends): (HashMap<_, _>, Vec<_>) = (0..count)
            .map(|number| (format!("w-{number}"), oneshot::channel()))
            .map(|(name, (sender, end))| ((name, sender), end))
            .unzip();
        let (mut senders, mut versions) = (senders, space.watch::<Pod>(kinds::PODS, Default::default()));
        let watcher = tokio::spawn(async move {
            while !senders.is_empty() {
                let pod = in_time(versions.next()).await.unwrap();
                if let Some(sender) = pod.is_terminal().then(|| senders.remove(&pod.metadata.name)).flatten()
                {
                    sender.send(()).unwrap();
                }
            }
        });
        let submit = async |(number, end)| {
            let mut fresh = foreign(&self.first, number);
            fresh["status"].take();
            (number, end, space.of(kinds::WORKFLOWS).create(&fresh).await.unwrap())
        };
        let api = space.api.with_own_queue();
        let (workflows, pods) = (api.of(kinds::WORKFLOWS, &space.name), api.of(kinds::PODS, &space.name));
        let drive = async |(number, end, made): (usize, oneshot::Receiver<()>, Value)| {
            let (name, mut pod) = (name_of(&made), foreign(&self.pod, number));
            let save = async |mut next: Value, before: &Value| {
                next["metadata"]["resourceVersion"] = text(&before["metadata"]["resourceVersion"]).into();
                workflows.replace(&name, &next).await.unwrap()
            };
            let mut saved = save(foreign(&self.first, number), &made).await;
            let mut owner = self.pod["metadata"]["ownerReferences"][0].clone();
            (owner["name"], owner["uid"]) = (name.clone().into(), made["metadata"]["uid"].clone());
            pod["metadata"]["ownerReferences"] = json!([owner]);
            pods.create(&pod).await.unwrap();
            for write in (number..between).step_by(count) {
                let mut next = foreign(&self.first, number);
                next["status"]["message"] = write.to_string().into();
                saved = save(next, &saved).await;
            }
            end.await.unwrap();
            save(foreign(&self.last, number), &saved).await;
            let release =
                json!({"$deleteFromPrimitiveList/finalizers": [FINALIZER], "labels": {WATCH_LABEL: null}});
            pods.patch(&name, &json!({"metadata": release})).await.unwrap();
            for number in (number..events).step_by(count) {
                let mut event = copy(&self.event, space, number);
                event["involvedObject"]["namespace"] = space.name.clone().into();
                api.of(kinds::EVENTS, &space.name).create(&event).await.unwrap();
            }
        };
        let submitted = stream::iter(ends.into_iter().enumerate()).map(submit).buffer_unordered(SUBMITTERS);
        future::join(submitted.for_each_concurrent(None, drive), space.completions(count)).await;
        watcher.await.unwrap();
    }
}
