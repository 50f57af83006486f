//! The leading controller, as a process of this machine.

use std::fs;
use std::net::IpAddr;
use std::path::PathBuf;

use podreeve::controller::api::Api;
use podreeve::kubernetes::kinds;
use serde_json::{Value, json};

use crate::harness::{Harness, items, name_of, text, until};

/// The name of its namespace, and of each of its objects there.
pub const NAME: &str = "podreeve";
/// Linux counts CPU time in these, whatever its own tick is.
const TICKS_PER_SECOND: f64 = 100.0;

pub async fn config_map(api: &Api) -> Value {
    api.of(kinds::CONFIG_MAPS, NAME).get(NAME).await.unwrap()
}

/// Puts `settings` into its ConfigMap, which it watches.
pub async fn configure(harness: &Harness, settings: Value) {
    harness.api.of(kinds::CONFIG_MAPS, NAME).merge(NAME, &json!({"data": settings})).await.unwrap();
}

pub struct Leader {
    pub address: IpAddr,
    process: PathBuf,
}

impl Leader {
    /// A new process, so that its peak memory is this measure's alone. `settings` go into its ConfigMap.
    pub async fn fresh(harness: &Harness, settings: Value) -> Self {
        configure(harness, settings).await;
        let pods = harness.api.of(kinds::PODS, NAME);
        let old: Vec<_> = items(&pods.list("").await.unwrap()["items"]).iter().map(name_of).collect();
        for name in &old {
            pods.delete(name, &json!({})).await.unwrap();
        }
        let mut leader = None;
        until(async || {
            let all = pods.list("").await.unwrap();
            let is_up = |pod: &Value| !old.contains(&name_of(pod)) && pod["status"]["phase"] == "Running";
            let slice = harness.api.of(kinds::ENDPOINT_SLICES, NAME).get(NAME).await.unwrap();
            let serves = |pod: &&Value| pod["status"]["podIP"] == slice["endpoints"][0]["addresses"][0];
            leader = items(&all["items"]).iter().find(serves).and_then(Self::of);
            leader.is_some() && items(&all["items"]).iter().all(is_up)
        })
        .await;
        leader.unwrap()
    }

    fn of(pod: &Value) -> Option<Self> {
        let (_, container) = text(&pod["status"]["containerStatuses"][0]["containerID"]).split_once("://")?;
        let process = fs::read_dir("/proc").ok()?.flatten().map(|entry| entry.path()).find(|process| {
            fs::read(process.join("cmdline")).is_ok_and(|words| words.starts_with(b"/podreeve\0"))
                && fs::read_to_string(process.join("cgroup")).is_ok_and(|groups| groups.contains(container))
        })?;
        Some(Self { address: text(&pod["status"]["podIP"]).parse().ok()?, process })
    }

    pub fn cpu_seconds(&self) -> f64 {
        let stat = fs::read_to_string(self.process.join("stat")).unwrap();
        let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
    }

    pub fn resident_megabytes(&self) -> f64 {
        self.megabytes("VmRSS:")
    }

    /// The resident pages of the program and its libraries, which the kernel can drop and read again.
    pub fn file_megabytes(&self) -> f64 {
        self.megabytes("RssFile:")
    }

    pub fn peak_megabytes(&self) -> f64 {
        self.megabytes("VmHWM:")
    }

    fn megabytes(&self, field: &str) -> f64 {
        let status = fs::read_to_string(self.process.join("status")).unwrap();
        let kilobytes = status.split_once(field).unwrap().1.split_whitespace().next().unwrap();
        kilobytes.parse::<f64>().unwrap() * 1024.0 / 1e6
    }
}
