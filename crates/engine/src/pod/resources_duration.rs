//! A pod's `resourcesDuration`: how long its containers held how much of each resource, as Argo counts it.

use std::collections::BTreeMap;
use std::sync::Arc;

use podreeve_model::manifest::quantity_millis;
use podreeve_model::status::ResourcesDuration;

use super::member::Member;
use super::{Container, Pod, ResourceRequirements};

const MEBIBYTE: u128 = 1000 << 20;
/// What a container counts as holding if it states nothing, in thousandths.
const DEFAULTS: [(&str, u128); 2] = [("cpu", 100), ("memory", 100 * MEBIBYTE)];

/// `None` if no container has ended. An item of a reused pod is not charged for the pod's start.
pub(super) fn resources_duration(
    pod: &Pod,
    members: &[Member],
    is_item: bool,
) -> Option<Arc<ResourcesDuration>> {
    let mut sums = ResourcesDuration::new();
    let states_nothing = |container: &&Container| container.resources == ResourceRequirements::default();
    let heir = pod.spec.containers.iter().find(states_nothing).map(|container| &container.name);
    for container in pod.spec.init_containers.iter().filter(|_| !is_item).chain(&pod.spec.containers) {
        let Some(seconds) = seconds_run(pod, members, &container.name) else { continue };
        // The resources of the pod as a whole count once, for the first container that has none.
        let stated = if Some(&container.name) == heir { &pod.spec.resources } else { &container.resources };
        let mut amounts = BTreeMap::from(DEFAULTS);
        let stated = stated.limits.iter().chain(&stated.requests);
        amounts
            .extend(stated.filter_map(|(name, amount)| Some((name.as_str(), quantity_millis(&amount.0)?))));
        for (name, amount) in amounts {
            let held = i64::try_from(amount.saturating_mul(seconds) / unit(name)).unwrap_or(i64::MAX);
            let sum = sums.entry(name.to_owned()).or_default();
            *sum = sum.saturating_add(held);
        }
    }
    (!sums.is_empty()).then(|| sums.into())
}

/// A step ends by its executor's record, a second or two before the kubelet shows its container's end.
fn seconds_run(pod: &Pod, members: &[Member], name: &str) -> Option<u128> {
    let record =
        members.iter().find(|member| member.name == name).and_then(|member| member.record.as_deref());
    let (start, end) = match record {
        Some(record) => (record.started_at? / 1000, record.finished_at / 1000),
        None => {
            let ended = pod.container(name)?.terminated()?;
            // A container that never started can have the epoch as its start.
            (ended.started_at.map(|it| it.as_second()).filter(|it| *it > 0)?, ended.finished_at?.as_second())
        }
    };
    Some(end.saturating_sub(start).try_into().unwrap_or(0))
}

/// In thousandths.
fn unit(resource: &str) -> u128 {
    match resource {
        "memory" => 100 * MEBIBYTE,
        "storage" | "ephemeral-storage" => 10 * 1024 * MEBIBYTE,
        _ => 1000,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn held_for_30_seconds(spec: Value) -> Value {
        let ended = |name: &str| {
            let times = json!({"startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T00:00:30Z"});
            json!({"name": name, "state": {"terminated": times}})
        };
        let status = json!({"initContainerStatuses": [ended("init")], "containerStatuses": [ended("main"), ended("side")]});
        json!(resources_duration(
            &serde_json::from_value(json!({"spec": spec, "status": status})).unwrap(),
            &[],
            false
        ))
    }

    #[test]
    fn each_container_counts_by_its_request_or_else_its_limit_or_else_the_default() {
        let requests = json!({"cpu": "500m", "ephemeral-storage": "1Mi"});
        let resources =
            json!({"requests": requests, "limits": {"cpu": 2, "memory": "1Gi", "example.com/gpu": 1}});
        let containers = json!([{"name": "main", "resources": resources}, {"name": "still-running"}]);
        assert_eq!(
            held_for_30_seconds(json!({"initContainers": [{"name": "init"}], "containers": containers})),
            json!({"cpu": 18, "memory": 337, "ephemeral-storage": 0, "example.com/gpu": 30})
        );
    }

    #[test]
    fn the_pods_own_resources_count_once() {
        let spec = json!({"resources": {"requests": {"cpu": "2"}}, "containers": [{"name": "main"}, {"name": "side"}]});
        assert_eq!(held_for_30_seconds(spec), json!({"cpu": 63, "memory": 60}));
    }
}
