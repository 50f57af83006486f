//! The attempts that wait for an image, and the pulls that they wait for.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::sync::Arc;

use podreeve_engine::workflow::Attempt;
use podreeve_model::config;
use podreeve_model::status::AttemptId;
use serde_json::Value;
use tokio::task::JoinSet;

use super::images::Images;
use super::kubelet::OWN_IMAGE;

pub struct Pulls {
    /// `None` in a run that uses no images.
    images: Option<Arc<Images>>,
    /// The images that have been pulled.
    pub known: BTreeMap<String, config::Image>,
    /// By the image that is being pulled for them.
    waiting: BTreeMap<String, Vec<Attempt>>,
    tasks: JoinSet<(String, Result<config::Image, String>)>,
    /// Each attempt whose image has come, or the reason why it has not.
    settled: Vec<(Attempt, Result<(), String>)>,
}

impl Pulls {
    pub fn new(images: Option<Arc<Images>>) -> Self {
        let (known, waiting, tasks, settled) = Default::default();
        Self { images, known, waiting, tasks, settled }
    }

    pub fn is_used(&self) -> bool {
        self.images.is_some()
    }

    /// One of the pod's images that has yet to be pulled.
    pub fn lacking(&self, pod: &Value) -> Option<String> {
        let lists = ["initContainers", "containers"].map(|list| pod["spec"][list].as_array());
        let mut images =
            lists.into_iter().flatten().flatten().map(|it| it["image"].as_str().unwrap_or_default());
        images
            .find(|name| self.is_used() && *name != OWN_IMAGE && !self.known.contains_key(*name))
            .map(Into::into)
    }

    /// Attempts that need the same image share one pull. After a pull has failed, the next attempt starts a new one.
    pub fn wait_for(&mut self, name: String, attempt: Attempt) {
        if let Some(images) = self.images.clone().filter(|_| !self.waiting.contains_key(&name)) {
            let name = name.clone();
            self.tasks.spawn(async move {
                let pulled = images.pull(&name).await.map(|image| image.summary());
                let pulled = pulled.map_err(|error| format!("cannot pull image {name}: {error}"));
                (name, pulled)
            });
        }
        self.waiting.entry(name).or_default().push(attempt);
    }

    /// Returns when a pull has ended. Safe to cancel.
    pub async fn next(&mut self) {
        let Some(ended) = self.tasks.join_next().await else { return pending().await };
        let (name, pulled) = ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        let attempts = self.waiting.remove(&name).unwrap_or_default();
        let outcome = pulled.map(|image| drop(self.known.insert(name, image)));
        self.settled.extend(attempts.into_iter().map(|attempt| (attempt, outcome.clone())));
    }

    pub fn take_settled(&mut self) -> Vec<(Attempt, Result<(), String>)> {
        std::mem::take(&mut self.settled)
    }

    /// Forgets the attempts that are no longer wanted, and says which they were.
    pub fn abandon(&mut self, unwanted: impl Fn(&AttemptId) -> bool) -> BTreeSet<AttemptId> {
        let mut dropped = BTreeSet::new();
        let mut keep = |attempt: &Attempt| !(unwanted(&attempt.id) && dropped.insert(attempt.id.clone()));
        self.waiting.values_mut().for_each(|attempts| attempts.retain(&mut keep));
        self.settled.retain(|(attempt, _)| keep(attempt));
        dropped
    }
}
