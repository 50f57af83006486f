//! A measure's own namespace: its workflows, its pods' records, and the controller's writes to it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::time::SystemTime;

use futures::{Stream, StreamExt, stream};
use podreeve::controller::api::{Api, Objects};
use podreeve::kubernetes::kinds::{self, Kind};
use podreeve::kubernetes::watcher::{Selection, Watchable};
use podreeve_engine::watch::{PartialObjectMetadata, WatchEvent};
use podreeve_model::status::names;
use podreeve_protocol::Record;
use serde_json::{Value, json};

use crate::harness::{in_time, items, name_of, state, text, until};

#[derive(Clone)]
pub struct Namespace {
    pub api: Api,
    pub name: String,
    created: SystemTime,
}

impl Namespace {
    pub async fn create(api: &Api) -> Self {
        let (created, namespace) = (SystemTime::now(), json!({"metadata": {"generateName": "bench-"}}));
        let name = name_of(&api.of(kinds::NAMESPACES, "").create(&namespace).await.unwrap());
        let mut accounts = Box::pin(api.watch::<Value>(kinds::SERVICE_ACCOUNTS, &name, Selection::default()));
        // No pod can be created until the namespace has its default service account.
        while matches!(in_time(accounts.next()).await, Some(WatchEvent::Listed(all)) if all.is_empty()) {}
        Self { api: api.clone(), name, created }
    }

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

    /// The record in the termination message of each pod that ran a command.
    pub async fn records(&self) -> Vec<Record> {
        let pods = self.of(kinds::PODS).list("").await.unwrap();
        let record = |pod: &Value| {
            let ended = &pod["status"]["containerStatuses"][0]["state"]["terminated"];
            Record::from_message(text(&ended["message"])).unwrap()
        };
        items(&pods["items"]).iter().map(record).filter(|record| !record.unused).collect()
    }

    /// The controller's writes here, from the API server's audit log.
    pub fn writes(&self) -> Vec<Value> {
        let logs = fs::read_dir(state().join("log")).unwrap().map(|entry| entry.unwrap().path());
        let logs = logs.filter(|path| path.file_name().unwrap().to_string_lossy().starts_with("audit"));
        let logs = logs.filter(|path| path.metadata().unwrap().modified().unwrap() >= self.created);
        let lines =
            logs.flat_map(|path| BufReader::new(File::open(path).unwrap()).lines().map(Result::unwrap));
        let ours =
            lines.filter(|line| line.contains(&self.name) && line.contains("serviceaccount:podreeve:"));
        let entries = ours.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        entries
            .filter(|entry| ["create", "update", "patch", "delete"].contains(&text(&entry["verb"])))
            .collect()
    }

    /// Returns when its pods and workflows are gone, so that the next measure has the machine to itself.
    pub async fn clear(&self) {
        until(async || {
            let found = self.delete_all(kinds::PODS).await + self.delete_all(kinds::WORKFLOWS).await;
            self.delete_all(kinds::EVENTS).await;
            found == 0
        })
        .await;
    }

    /// Returns how many there were. Kubernetes would delete a collection one object at a time.
    async fn delete_all(&self, kind: Kind) -> usize {
        let at_once = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
        let objects = self.of(kind);
        let all = objects.list_metadata("").await.unwrap();
        let delete = async |object| drop(objects.delete(&name_of(object), &at_once).await);
        stream::iter(items(&all["items"])).for_each_concurrent(32, delete).await;
        items(&all["items"]).len()
    }
}
