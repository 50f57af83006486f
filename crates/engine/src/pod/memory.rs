//! A container's memory: what it asked for, what it used, and what `memory-ceiling` gives the next attempt.

use std::collections::BTreeMap;

use podreeve_model::json::items;
use podreeve_model::manifest::{MEMORY_CEILING, Text, memory_bytes, memory_quantity, quantity_millis};
use podreeve_model::status::{Cause, Memory, Usage};
use serde_json::Value;

use super::containers::name_of;
use super::member::Member;
use super::{HELPER, INIT, Pod, ResourceRequirements, Role};

impl Pod {
    /// A container's memory as the API server admitted it, with any LimitRange's defaults. One with no limit has
    /// the pod's, if the pod has one.
    pub fn memory(&self, container: &str) -> Option<Memory> {
        let of = |resources: &ResourceRequirements| {
            Some(Memory { limit: bytes(&resources.limits)?, request: bytes(&resources.requests) })
        };
        self.resources(container).and_then(of).or_else(|| of(&self.spec.resources))
    }

    fn resources(&self, container: &str) -> Option<&ResourceRequirements> {
        let mut all = self.spec.init_containers.iter().chain(&self.spec.containers);
        all.find(|it| it.name == container).map(|it| &it.resources)
    }

    pub(super) fn out_of_memory(&self, container: String, code: i32) -> Cause {
        let memory = self.memory(&container).filter(|_| container != INIT && container != HELPER);
        Cause::OutOfMemory { container, code, memory }
    }
}

fn bytes(amounts: &BTreeMap<String, Text>) -> Option<u64> {
    memory_bytes(&amounts.get("memory")?.0)
}

/// What the main containers of an attempt that has ended have used. `None` if none of them ran.
pub(super) fn usage(pod: &Pod, members: &[Member]) -> Option<Usage> {
    let mut usage = None;
    let add = |sum: &mut Option<u64>, more: Option<u64>| {
        *sum = sum.iter().copied().chain(more).reduce(u64::saturating_add)
    };
    for main in members.iter().filter(|member| member.role == Role::Main) {
        let (record, memory) =
            (main.record.as_deref().filter(|it| it.started_at.is_some()), pod.memory(main.name));
        let was_killed = main.own_outcome().is_some_and(|it| matches!(it.cause, Cause::OutOfMemory { .. }));
        if record.is_none() && !was_killed {
            continue;
        }
        let usage = usage.get_or_insert(Usage { attempts: 1, ..Usage::default() });
        let peak = memory.filter(|_| was_killed).map(|it| it.limit).or(record.map(|it| it.peak_memory_bytes));
        // A short command is given a second, or its average would be its start-up.
        let millicores = record.map_or(0, |record| {
            let millis = record.finished_at.saturating_sub(record.started_at.unwrap_or(0)).max(1000);
            record.cpu_millis.saturating_mul(1000) / millis.unsigned_abs()
        });
        usage.out_of_memory |= u32::from(was_killed);
        usage.peak_memory_bytes = usage.peak_memory_bytes.saturating_add(peak.unwrap_or(0));
        usage.cpu_millicores = usage.cpu_millicores.saturating_add(millicores);
        let requests = pod.resources(main.name).map(|resources| &resources.requests);
        let cpu = requests.and_then(|requests| quantity_millis(&requests.get("cpu")?.0)?.try_into().ok());
        add(&mut usage.memory_request_bytes, requests.and_then(bytes));
        add(&mut usage.memory_limit_bytes, memory.map(|memory| memory.limit));
        add(&mut usage.cpu_request_millicores, cpu);
    }
    usage
}

/// Gives each container of a pod's spec that has been killed for memory twice what it had then.
pub(super) fn raise(
    pod: &mut Value,
    killed: &BTreeMap<String, Memory>,
    mains: &[&str],
    ceiling: u64,
) -> Result<(), String> {
    let stated = |owner: &Value, side: &str| {
        let quantity = &owner["resources"][side]["memory"];
        quantity.as_u64().or_else(|| memory_bytes(quantity.as_str()?))
    };
    // Validation cannot see a limit that comes from a tag, a patch or the controller's settings.
    let limits = items(&pod["containers"]).filter(|it| mains.contains(&name_of(it)));
    if let Some(limit) = limits.filter_map(|it| stated(it, "limits")).find(|limit| *limit > ceiling) {
        return Err(format!("{MEMORY_CEILING} is below the memory limit of {}", memory_quantity(limit)));
    }
    for (name, memory) in killed {
        let place = |list| Some((list, items(&pod[list]).position(|it| name_of(it) == name)?));
        let Some((list, index)) = place("containers").or(place("initContainers")) else { continue };
        let Memory { limit, request } = memory.doubled(ceiling);
        let has_pods_limit = stated(&pod[list][index], "limits").is_none() && stated(pod, "limits").is_some();
        for (side, amount) in [("limits", Some(limit)), ("requests", request)] {
            let Some(amount) = amount else { continue };
            let (own, whole) = (stated(&pod[list][index], side), stated(pod, side));
            if !has_pods_limit {
                pod[list][index]["resources"][side]["memory"] = memory_quantity(amount).into();
            }
            if let Some(whole) = whole {
                let others = if has_pods_limit { 0 } else { whole.saturating_sub(own.unwrap_or(0)) };
                pod["resources"][side]["memory"] = memory_quantity(amount.saturating_add(others)).into();
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn raised(mut pod: Value) -> Value {
        let killed = [("main".into(), Memory { limit: 96 << 20, request: Some(48 << 20) })].into();
        raise(&mut pod, &killed, &["main"], 160 << 20).unwrap();
        pod
    }

    #[test]
    fn the_limit_stops_at_the_ceiling_and_the_request_keeps_its_share() {
        let pod = raised(json!({"containers": [{"name": "side"}, {"name": "main"}]}));
        let resources = json!({"limits": {"memory": "160Mi"}, "requests": {"memory": "80Mi"}});
        assert_eq!(pod, json!({"containers": [{"name": "side"}, {"name": "main", "resources": resources}]}));
    }

    #[test]
    fn a_limit_of_the_whole_pod_grows_with_it() {
        let limited = |memory: &str| json!({"limits": {"memory": memory}});
        let pod = raised(json!({"resources": limited("96Mi"), "containers": [{"name": "main"}]}));
        assert_eq!(pod, json!({"resources": limited("160Mi"), "containers": [{"name": "main"}]}));
        let main = json!({"name": "main", "resources": limited("96Mi")});
        assert_eq!(
            raised(json!({"resources": limited("100Mi"), "containers": [main]}))["resources"],
            limited("164Mi")
        );
    }
}
