//! What every benchmark uses: namespaces, workflows, waiting, the report of figures, and cleaning up.

use std::cell::RefCell;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use podreeve::controller::api::{Api, Objects};
use podreeve::kubernetes::kinds;
use podreeve_engine::reconciler::RequestError;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::namespace::Namespace;
use crate::{controller, node, webhook};

/// Far longer than any one wait of a measure takes.
const TIMEOUT: Duration = Duration::from_secs(600);
/// Longer than the kubelets take to clear away the pods of any measure.
const QUIET_TIMEOUT: Duration = Duration::from_secs(180);

pub struct Harness {
    pub api: Api,
    /// Whether `warm` and `reuse` run their bare pods.
    pub has_baselines: bool,
    pub bare_chain: OnceCell<f64>,
    /// The figures that have missed their targets.
    pub missed: RefCell<Vec<String>>,
    /// The data of the controller's ConfigMap before the first measure.
    settings: Value,
    spaces: RefCell<Vec<Namespace>>,
}

impl Harness {
    pub async fn connect(has_baselines: bool) -> Self {
        let kubeconfig = kube::config::Kubeconfig::read_from(state().join("inner.kubeconfig"));
        let kubeconfig = kubeconfig.expect("the test cluster is up");
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
        let api = Api::new(kube::Client::try_from(config).unwrap().into());
        let settings = controller::config_map(&api).await["data"].take();
        let (bare_chain, missed, spaces) = Default::default();
        Self { api, has_baselines, bare_chain, missed, settings, spaces }
    }

    pub async fn space(&self) -> Namespace {
        let space = Namespace::create(&self.api).await;
        self.spaces.borrow_mut().push(space.clone());
        space
    }

    pub fn report(&self, what: &str, figure: f64) {
        println!("  {what:<62}{figure:>10.3}");
    }

    pub fn report_with_limit(&self, what: &str, figure: f64, most: f64) {
        let held = figure <= most;
        println!("  {what:<62}{figure:>10.3}  {} {most}", if held { "within" } else { "MISSES" });
        self.missed.borrow_mut().extend((!held).then(|| what.into()));
    }

    /// Undoes all that a measure has done to the cluster, however far it got, but leaves its namespaces there, empty.
    pub async fn restore(&self) {
        webhook::remove(&self.api).await;
        node::remove(&self.api).await;
        let mut config_map = controller::config_map(&self.api).await;
        config_map["data"] = self.settings.clone();
        let config_maps = self.api.of(kinds::CONFIG_MAPS, controller::NAME);
        config_maps.replace(controller::NAME, &config_map).await.unwrap();
        let spaces = self.spaces.borrow().clone();
        for space in spaces {
            space.clear().await;
        }
    }

    /// Kubernetes takes over five seconds to delete even an empty namespace, so they all go together at the end.
    pub async fn remove_namespaces(&self) {
        let (spaces, namespaces) = (self.spaces.take(), || self.api.of(kinds::NAMESPACES, ""));
        for space in &spaces {
            delete(namespaces(), &space.name).await;
        }
        for space in &spaces {
            until(async || namespaces().get(&space.name).await == Err(RequestError::NotFound)).await;
        }
    }
}

/// Deletes the object if it is there.
pub async fn delete(objects: Objects<'_>, name: &str) {
    match objects.delete(name, &json!({})).await {
        Ok(_) | Err(RequestError::NotFound) => {}
        Err(error) => panic!("cannot delete {name}: {error}"),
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
    let began = Instant::now();
    loop {
        let before = idle_and_all();
        tokio::time::sleep(Duration::from_secs(3)).await;
        let after = idle_and_all();
        if (after.0 - before.0) / (after.1 - before.1) > 0.8 {
            return;
        }
        if began.elapsed() > QUIET_TIMEOUT {
            return println!("  (the machine is still busy, so the next figures are in doubt)");
        }
    }
}

pub async fn seconds(work: impl Future) -> f64 {
    let began = Instant::now();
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
