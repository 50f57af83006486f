//! Finds the earlier run from which a workflow's durations are estimated.

use std::time::{Duration, Instant};

use podreeve_engine::reconciler::RequestError;
use podreeve_model::status::{Baseline, Workflow};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::controller::api::Api;
use crate::controller::cache::Cache;
use crate::kubernetes::kinds::WORKFLOWS;

/// A burst of runs of one template then lists the earlier ones once, and not once for each.
const CACHE_TIME: Duration = Duration::from_secs(10);

/// The name of the newest match, and when that was found.
type Newest = Mutex<Option<(String, Instant)>>;

/// By namespace and label selector.
#[derive(Default)]
pub struct Baselines(Cache<(String, String), Newest>);

impl Baselines {
    pub async fn find(&self, api: &Api, namespace: &str, selector: &str) -> Result<Value, RequestError> {
        let workflows = api.of(WORKFLOWS, namespace);
        let entry = self.0.entry((namespace.into(), selector.into()), Newest::default);
        let mut newest = entry.lock().await;
        if newest.as_ref().is_none_or(|(_, found_at)| found_at.elapsed() > CACHE_TIME) {
            let list = workflows.list_cached_metadata(selector).await?;
            let all = list["items"].as_array().into_iter().flatten().map(|item| &item["metadata"]);
            let last = all.max_by_key(|metadata| metadata["creationTimestamp"].as_str());
            *newest = last.and_then(|metadata| Some((metadata["name"].as_str()?.to_owned(), Instant::now())));
        }
        let (name, _) = newest.clone().ok_or(RequestError::NotFound)?;
        drop(newest);
        let object = workflows.get(&name).await?;
        let decoded = tokio::task::block_in_place(|| Workflow::decode(object));
        decoded.map(|it| json!(Baseline::of(&it))).map_err(|error| RequestError::Refused(error.to_string()))
    }
}
