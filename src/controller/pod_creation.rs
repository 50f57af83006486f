//! Creates a pod, after fitting the resources of Podreeve's own containers to the namespace's LimitRanges and quotas.

use podreeve_engine::pod::resources;
use podreeve_engine::reconciler::RequestError;
use serde_json::Value;

use super::api::Api;
use crate::kubernetes::errors::status_codes::is_limit_range_violation;
use crate::kubernetes::kinds;

pub async fn create_pod(api: &Api, namespace: &str, mut pod: Value) -> Result<Value, RequestError> {
    let pods = api.of(kinds::PODS, namespace);
    if !resources::needs_fitting(&pod["spec"]) {
        return pods.create(&pod).await;
    }
    let list = async |kind| api.of(kind, namespace).list("").await;
    match tokio::try_join!(list(kinds::LIMIT_RANGES), list(kinds::RESOURCE_QUOTAS)) {
        Ok((limit_ranges, quotas)) => {
            resources::fit(&mut pod["spec"], &limit_ranges["items"], &quotas["items"]);
            pods.create(&pod).await
        }
        // Without the right to list those, the pod is sent as it was built, which mostly works. If a LimitRange then
        // refuses it, the missing right is the cause, so the step waits and does not fail.
        Err(RequestError::Denied(problem, why)) => pods.create(&pod).await.map_err(|failure| match failure {
            RequestError::Refused(reason) if is_limit_range_violation(&reason) => {
                RequestError::Denied(problem, format!("{why}; so {reason}"))
            }
            failure => failure,
        }),
        // The pod has not been sent, so this is never `Unknown`.
        Err(failure) => {
            Err(RequestError::Busy(format!("cannot list LimitRanges and ResourceQuotas: {failure}")))
        }
    }
}
