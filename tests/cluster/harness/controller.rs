//! The deployed controller, from outside: its replicas, its Lease and its log.

use std::fs;

use jiff::Timestamp;
pub use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{Collection, items, text, wait_for, wait_until};

/// The name of its namespace, and of each of its objects there.
pub(super) const NAME: &str = "podreeve";

pub(super) fn own(kind: &str) -> Collection {
    Collection::within(NAME, kind)
}

/// The replica that holds the Lease.
pub struct Leader {
    pub pod: String,
    pub lease: Value,
    process: Pid,
}

impl Leader {
    /// Waits until a running replica holds the Lease, and executors can reach it.
    #[track_caller]
    pub(super) fn find() -> Self {
        wait_for("a leader", || {
            let lease = own("Lease").find(NAME)?["spec"].take();
            let holds =
                |pod: &Value| text(&lease["holderIdentity"]).starts_with(text(&pod["metadata"]["name"]));
            let pod = own("Pod").list().into_iter().find(holds)?;
            let address = own("EndpointSlice").find(NAME)?["endpoints"][0]["addresses"][0].take();
            let serving = address == pod["status"]["podIP"] && pod["metadata"]["deletionTimestamp"].is_null();
            let process = process_of(text(&pod["status"]["containerStatuses"][0]["containerID"]))?;
            serving.then(|| Self { pod: text(&pod["metadata"]["name"]).to_owned(), lease, process })
        })
    }

    pub fn signal(&self, signal: Signal) {
        nix::sys::signal::kill(self.process, signal).unwrap();
    }

    /// What it has allocated and not given back to the kernel.
    pub fn heap_megabytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process)).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.split_whitespace().next().unwrap().parse::<u64>().unwrap() / 1024
    }

    /// What its `/readyz` says.
    pub fn readiness(&self) -> String {
        own("Pod").send("GET", &format!("/{}:8080/proxy/readyz", self.pod), &Value::Null).1
    }

    /// Waits until the Lease has been taken anew.
    #[track_caller]
    pub fn successor(&self) -> Self {
        wait_for("the next leader", || {
            Some(Self::find()).filter(|next| next.lease["acquireTime"] != self.lease["acquireTime"])
        })
    }
}

/// The leader's `/metrics` page.
pub fn metrics() -> String {
    let (status, page) =
        own("Pod").send("GET", &format!("/{}:8080/proxy/metrics", Leader::find().pod), &Value::Null);
    assert!(status.is_success(), "{page}");
    page
}

/// The value of one series of the leader's, written with its labels. One that is not there yet is 0.
pub fn metric(series: &str) -> f64 {
    let value = |line: &str| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok();
    metrics().lines().find_map(value).unwrap_or_default()
}

/// What comes before the names of this build's images.
pub fn registry() -> String {
    executor_image().rsplit_once('/').unwrap().0.to_owned()
}

pub fn executor_image() -> String {
    let deployment = own("Deployment").get(NAME);
    let mut variables = items(&deployment["spec"]["template"]["spec"]["containers"][0]["env"]);
    text(&variables.find(|variable| variable["name"] == "PODREEVE_EXECUTOR_IMAGE").unwrap()["value"])
        .to_owned()
}

/// The one process of a container, as this machine numbers it.
fn process_of(container_id: &str) -> Option<Pid> {
    let (_, id) = container_id.split_once("://")?;
    fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let inside = fs::read_to_string(entry.path().join("cgroup")).ok()?.contains(id);
        (inside && fs::read(entry.path().join("cmdline")).ok()?.starts_with(b"/podreeve\0"))
            .then(|| Pid::from_raw(pid))
    })
}

/// Waits until exactly this many replicas exist, all of them ready.
pub(super) fn scale(replicas: usize) {
    own("Deployment").patch(NAME, json!({"spec": {"replicas": replicas}}));
    wait_until(&format!("the controller to have {replicas} replicas"), || {
        let pods = own("Pod").list();
        let ready = |pod: &Value| {
            pod["metadata"]["deletionTimestamp"].is_null()
                && items(&pod["status"]["conditions"])
                    .any(|is| is["type"] == "Ready" && is["status"] == "True")
        };
        pods.len() == replicas && pods.iter().all(ready)
    });
}

pub fn log_since(since: Timestamp) -> String {
    let pods = own("Pod");
    let log = |pod: &Value| {
        let request = format!("/{}/log?sinceTime={since:.0}", text(&pod["metadata"]["name"]));
        pods.send("GET", &request, &Value::Null).1
    };
    pods.list().iter().map(log).collect()
}
