//! Creates a pod, once any containers of ours in it are fitted to its namespace's LimitRanges and ResourceQuotas.

use podreeve_engine::pod::resources;
use podreeve_engine::reconciler::RequestError;
use serde_json::Value;

use super::api::Api;
use crate::kubernetes::kinds;
use crate::kubernetes::status_codes::is_limit_range_violation;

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
        // Most pods pass as they were built. One that a LimitRange refuses may lack only our right to read that.
        Err(RequestError::Denied(trouble, why)) => pods.create(&pod).await.map_err(|failure| match failure {
            RequestError::Refused(reason) if is_limit_range_violation(&reason) => {
                RequestError::Denied(trouble, format!("{why}; so {reason}"))
            }
            failure => failure,
        }),
        // No pod has been asked for yet, so nothing is in doubt.
        Err(failure) => {
            Err(RequestError::Busy(format!("cannot list LimitRanges and ResourceQuotas: {failure}")))
        }
    }
}
