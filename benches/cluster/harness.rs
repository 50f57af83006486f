//! What every benchmark uses: a namespace of its own, workflows, waiting, the audit log, and the report of figures.

use std::cell::Cell;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use jiff::Timestamp;
use podreeve::controller::api::{Api, Objects};
use podreeve::kubernetes::kinds;
use podreeve::kubernetes::kinds::Kind;
use podreeve::kubernetes::watcher::{Selection, Watchable};
use podreeve_engine::reconciler::RequestError;
use podreeve_engine::watch::{PartialObjectMetadata, WatchEvent};
use podreeve_model::status::names;
use serde_json::{Value, json};

pub const NAMESPACES: Kind = Kind { group: "", version: "v1", plural: "namespaces" };
/// Far longer than any measure takes.
const TIMEOUT: Duration = Duration::from_secs(1800);

pub struct Harness {
    pub api: Api,
    pub missed: Cell<bool>,
}

pub struct Namespace {
    pub api: Api,
    pub name: String,
}

impl Harness {
    pub async fn connect() -> Self {
        let kubeconfig = kube::config::Kubeconfig::read_from(state().join("inner.kubeconfig"));
        let kubeconfig = kubeconfig.expect("the test cluster is up");
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
        Self { api: Api::new(kube::Client::try_from(config).unwrap().into()), missed: false.into() }
    }

    pub async fn space(&self) -> Namespace {
        let made = self.api.of(NAMESPACES, "").create(&json!({"metadata": {"generateName": "bench-"}})).await;
        let space = Namespace { api: self.api.clone(), name: name_of(&made.unwrap()) };
        until(async || space.of(kinds::SERVICE_ACCOUNTS).get("default").await.is_ok()).await;
        space
    }

    pub fn report(&self, what: &str, figure: f64) {
        println!("  {what:<58}{figure:>10.2}");
    }

    pub fn report_with_limit(&self, what: &str, figure: f64, most: f64) {
        let held = figure <= most;
        println!("  {what:<58}{figure:>10.2}  {} {most}", if held { "within" } else { "MISSES" });
        self.missed.set(self.missed.get() || !held);
    }
}

impl Namespace {
    pub fn of(&self, kind: Kind) -> Objects<'_> {
        self.api.of(kind, &self.name)
    }

    /// Every version from now on of the objects that fit, beginning with those that there are.
    pub fn watch<T: Watchable>(
        &self,
        kind: Kind,
        selection: Selection,
    ) -> impl Stream<Item = T> + Unpin + use<T> {
        Box::pin(self.api.watch(kind, &self.name, selection).flat_map(|change| {
            stream::iter(match change {
                WatchEvent::Listed(all) => all,
                WatchEvent::Applied(object) => vec![object],
                WatchEvent::Left(_) => Vec::new(),
            })
        }))
    }

    pub async fn submit(&self, workflow: &Value) -> String {
        name_of(&self.of(kinds::WORKFLOWS).create(workflow).await.unwrap())
    }

    /// Waits until `count` workflows have completed, all of them with success.
    pub async fn completions(&self, count: usize) {
        let selection = Selection::default().labels(&format!("{}=true", names::COMPLETED));
        let (mut completed, mut seen) =
            (self.watch::<PartialObjectMetadata>(kinds::WORKFLOWS, selection), HashSet::new());
        while seen.len() < count {
            let PartialObjectMetadata { metadata } = in_time(completed.next()).await.unwrap();
            assert_eq!(metadata.labels[names::PHASE], "Succeeded", "{}/{}", self.name, metadata.name);
            seen.insert(metadata.name);
        }
    }

    /// Waits until the controller has let go of every pod.
    pub async fn settle(&self) {
        let held =
            async || self.of(kinds::PODS).list_metadata(podreeve_engine::pod::WATCH_LABEL).await.unwrap();
        until(async || items(&held().await["items"]).is_empty()).await;
    }

    /// The controller's writes here, from the API server's audit log.
    pub fn writes(&self) -> Vec<Value> {
        let logs = fs::read_dir(state().join("log")).unwrap().map(|entry| entry.unwrap().path());
        let logs = logs.filter(|path| path.file_name().unwrap().to_string_lossy().starts_with("audit"));
        let lines =
            logs.flat_map(|path| BufReader::new(File::open(path).unwrap()).lines().map(Result::unwrap));
        let ours =
            lines.filter(|line| line.contains(&self.name) && line.contains("serviceaccount:podreeve:"));
        let entries = ours.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        entries
            .filter(|entry| ["create", "update", "patch", "delete"].contains(&text(&entry["verb"])))
            .collect()
    }

    /// Returns when all is gone, so that the next measure has the machine to itself.
    pub async fn remove(self) {
        let at_once = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
        let namespaces = self.api.of(NAMESPACES, "");
        namespaces.delete(&self.name, &json!({})).await.unwrap();
        // Kubernetes would delete them one at a time.
        for objects in [kinds::PODS, kinds::WORKFLOWS, kinds::EVENTS].map(|kind| self.of(kind)) {
            let all = objects.list_metadata("").await.unwrap();
            let delete = async |object| drop(objects.delete(&name_of(object), &at_once).await);
            stream::iter(items(&all["items"])).for_each_concurrent(32, delete).await;
        }
        until(async || namespaces.get(&self.name).await == Err(RequestError::NotFound)).await;
    }
}

/// `groups` groups in a row, each of `width` steps. `step` is the template of each.
pub fn workflow(groups: usize, width: usize, mut step: Value) -> Value {
    let group = |number| json!([{"name": format!("s{number}"), "template": "step", "withSequence": {"count": width}}]);
    step["name"] = "step".into();
    let templates = match groups * width {
        1 => json!([step]),
        _ => json!([{"name": "all", "steps": (0..groups).map(group).collect::<Value>()}, step]),
    };
    json!({
        "apiVersion": podreeve_model::manifest::API_VERSION,
        "kind": "Workflow",
        "metadata": {"generateName": "w-"},
        "spec": {"entrypoint": templates[0]["name"], "templates": templates},
    })
}

pub fn container(script: &str) -> Value {
    json!({"name": "main", "image": "busybox", "imagePullPolicy": "IfNotPresent", "command": ["sh", "-c", script]})
}

pub fn state() -> PathBuf {
    std::env::var_os("CLUSTER_STATE").unwrap_or("/var/lib/test-cluster".into()).into()
}

pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(TIMEOUT, work).await.expect("the measure ends")
}

pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    in_time(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    })
    .await;
}

/// Waits until the machine is mostly idle. Kubelets go on clearing pods away after those have left the API.
pub async fn quiet() {
    let idle_and_all = || {
        let stat = fs::read_to_string("/proc/stat").unwrap();
        let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(8).map(|it| it.parse().unwrap()).collect();
        (ticks[3], ticks.iter().sum::<f64>())
    };
    until(async || {
        let before = idle_and_all();
        tokio::time::sleep(Duration::from_secs(3)).await;
        let after = idle_and_all();
        (after.0 - before.0) / (after.1 - before.1) > 0.8
    })
    .await;
}

pub async fn seconds(work: impl Future) -> f64 {
    let began = std::time::Instant::now();
    work.await;
    began.elapsed().as_secs_f64()
}

pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

pub fn name_of(object: &Value) -> String {
    text(&object["metadata"]["name"]).into()
}
