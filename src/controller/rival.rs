//! Looks out for an Argo controller that serves our workflows too, which would run their steps twice.

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::api::{self, Api};
use super::warden::Failure;
use super::watch::{Change, named, watch};

#[derive(Debug, thiserror::Error)]
pub enum RivalError {
    #[error(
        "an Argo controller ({holder}) holds the Lease {lease}, and so serves the same workflows; \
         stop it, or give Podreeve another instanceID in its ConfigMap"
    )]
    Holds { lease: String, holder: String },
    #[error("cannot tell whether an Argo controller serves the same workflows: {0}")]
    Unknown(#[from] Failure),
}

/// Fails if Argo's Lease for this instance id is held in `namespace`, or anywhere if that is empty.
/// Otherwise it returns what waits until that is so.
pub async fn look_out(
    api: &Api,
    namespace: &str,
    instance_id: &str,
) -> Result<impl Future<Output = RivalError> + use<>, RivalError> {
    let name = match instance_id {
        "" => "workflow-controller".to_owned(),
        id => format!("workflow-controller-{id}"),
    };
    // A watch that is forbidden would only keep trying.
    let leases = api.of(api::LEASES, namespace).list(&format!("metadata.name={name}")).await?;
    if let Some(rival) = leases["items"].as_array().and_then(|leases| holder(leases, Timestamp::now())) {
        return Err(rival);
    }
    let mut changes = Box::pin(watch::<Value>(api, api::LEASES, namespace, named(&name)));
    Ok(async move {
        loop {
            let leases = match changes.next().await {
                Some(Change::Listed(all)) => all,
                Some(Change::Applied(lease)) => vec![lease],
                Some(Change::Left(_)) | None => Vec::new(),
            };
            if let Some(rival) = holder(&leases, Timestamp::now()) {
                return rival;
            }
        }
    })
}

/// A controller that was killed leaves its name in the Lease, so the time of the last renewal decides.
fn holder(leases: &[Value], now: Timestamp) -> Option<RivalError> {
    leases.iter().find_map(|lease| {
        let (metadata, spec) = (&lease["metadata"], &lease["spec"]);
        let holder = spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty())?.to_owned();
        let renewed: Timestamp = spec["renewTime"].as_str()?.parse().ok()?;
        let duration = SignedDuration::from_secs(spec["leaseDurationSeconds"].as_i64()?);
        let lease = format!("{}/{}", metadata["namespace"].as_str()?, metadata["name"].as_str()?);
        (now.duration_since(renewed) < duration).then_some(RivalError::Holds { lease, holder })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lease_is_held_until_it_is_released_or_runs_out() {
        let is_held = |name: &str, second| {
            let spec = json!({"holderIdentity": name, "renewTime": "1970-01-01T00:00:00.000000Z", "leaseDurationSeconds": 15});
            let lease =
                json!({"metadata": {"namespace": "argo", "name": "workflow-controller"}, "spec": spec});
            holder(&[lease], Timestamp::from_second(second).unwrap()).is_some()
        };
        assert_eq!([is_held("a", 14), is_held("a", 15), is_held("", 1)], [true, false, false]);
    }
}
