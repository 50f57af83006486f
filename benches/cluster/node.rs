//! A simulated node: it tells the real API server that its pods run and succeed, and starts nothing.

use std::collections::HashSet;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use podreeve::controller::api::Api;
use podreeve::kubernetes::kinds;
use podreeve_engine::pod::Pod;
use podreeve_protocol::Record;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::harness::{container, delete};
use crate::namespace::Namespace;

const NAME: &str = "simulated";
/// A kubelet sends one status at a time, so this stands for as many nodes.
const PARALLEL: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Pods {
    Succeed,
    RunOn,
}

/// A template whose pods are bound to this node from the start, since the scheduler is not what is measured.
pub fn step() -> Value {
    json!({"container": container("true"), "podSpecPatch": json!({"nodeName": NAME}).to_string()})
}

/// Acts as the node of the pods in `space` for as long as `work` runs.
pub async fn serve<T>(space: &Namespace, fate: Pods, work: impl Future<Output = T>) -> T {
    let api = space.api.with_own_queue();
    let taints = json!([{"key": "podreeve.dev/simulated", "effect": "NoSchedule"}]);
    let node =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NAME}, "spec": {"taints": taints}});
    api.of(kinds::NODES, "").apply(NAME, &node).await.unwrap();
    beat(&api).await;
    // Dropping the set ends its tasks, even if `work` fails.
    let mut tasks = JoinSet::new();
    tasks.spawn({
        let api = api.clone();
        async move {
            loop {
                tokio::time::sleep(Duration::from_secs(4)).await;
                beat(&api).await;
            }
        }
    });
    let (mut started, mut stopped) = (HashSet::new(), HashSet::new());
    let duties = space.watch::<Pod>(kinds::PODS, Default::default()).filter(move |pod| {
        let is_to_stop = pod.is_deleted() || pod.spec.active_deadline_seconds.is_some();
        let seen = if is_to_stop { &mut stopped } else { &mut started };
        std::future::ready(!pod.is_terminal() && seen.insert(pod.metadata.uid.clone()))
    });
    // The watch is read at its own pace, or the API server would close it.
    let (sender, mut queue) = tokio::sync::mpsc::unbounded_channel();
    tasks.spawn(duties.for_each(move |pod| {
        _ = sender.send(pod);
        std::future::ready(())
    }));
    let client = api.client().kube().clone();
    let queue = futures::stream::poll_fn(move |context| queue.poll_recv(context));
    tasks.spawn(queue.for_each_concurrent(PARALLEL, move |pod| run(client.clone(), pod, fate)));
    work.await
}

pub async fn remove(api: &Api) {
    delete(api.of(kinds::NODES, ""), NAME).await;
}

async fn beat(api: &Api) {
    let ready =
        json!({"type": "Ready", "status": "True", "lastHeartbeatTime": format!("{:.0}", Timestamp::now())});
    let nodes = kube::Api::<k8s_openapi::api::core::v1::Node>::all(api.client().kube().clone());
    let patch = Patch::Merge(json!({"status": {"conditions": [ready]}}));
    nodes.patch_status(NAME, &PatchParams::default(), &patch).await.unwrap();
}

async fn run(client: kube::Client, pod: Pod, fate: Pods) {
    let now = Timestamp::now();
    let record = json!({"cause": "exited", "exitCode": 0, "startedAt": now.as_millisecond(), "finishedAt": now.as_millisecond()});
    let message = serde_json::from_value::<Record>(record).unwrap().to_message(4096);
    let status = |phase: &str, state: Value| {
        let container = |name: &str, state: &Value| json!({"name": name, "state": state, "containerID": "simulated://1", "image": "", "imageID": "", "ready": false, "restartCount": 0});
        let done = json!({"terminated": {"exitCode": 0, "reason": "Completed"}});
        json!({"status": {
            "phase": phase,
            "startTime": format!("{now:.0}"),
            "initContainerStatuses": pod.spec.init_containers.iter().map(|init| container(&init.name, &done)).collect::<Value>(),
            "containerStatuses": [container("main", &state)],
        }})
    };
    let running = status("Running", json!({"running": {}}));
    let ended = status(
        "Succeeded",
        json!({"terminated": {"exitCode": 0, "reason": "Completed", "message": message}}),
    );
    let patches = match fate {
        _ if pod.is_deleted() || pod.spec.active_deadline_seconds.is_some() => vec![ended],
        Pods::Succeed => vec![running, ended],
        Pods::RunOn => vec![running],
    };
    let pods = kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(client, &pod.metadata.namespace);
    for patch in patches {
        match pods.patch_status(&pod.metadata.name, &PatchParams::default(), &Patch::Merge(patch)).await {
            // It has gone, or has been ended already.
            Err(kube::Error::Api(status)) if [404, 422].contains(&status.code) => return,
            result => drop(result.unwrap()),
        }
    }
}
