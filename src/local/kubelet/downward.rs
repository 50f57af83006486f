//! The downward API: a pod's own fields and resources, as text.

use std::collections::BTreeMap;

use nix::sys::statvfs::statvfs;
use nix::sys::sysinfo::sysinfo;

use super::error::PodError;
use super::spec::{Pod, ResourceFieldRef};
use super::{ADDRESS, NODE_NAME};

pub fn field(pod: &Pod, path: &str) -> Result<String, PodError> {
    let metadata = &pod.metadata;
    let all = |map: &BTreeMap<String, String>| {
        map.iter().map(|(key, value)| format!("{key}={value:?}")).collect::<Vec<_>>().join("\n")
    };
    let one = |map: &BTreeMap<String, String>, key: &str| map.get(key).cloned().unwrap_or_default();
    Ok(match path.strip_suffix("']").and_then(|path| path.split_once("['")).ok_or(path) {
        Ok(("metadata.labels", key)) => one(&metadata.labels, key),
        Ok(("metadata.annotations", key)) => one(&metadata.annotations, key),
        Err("metadata.labels") => all(&metadata.labels),
        Err("metadata.annotations") => all(&metadata.annotations),
        Err("metadata.name") => metadata.name.clone(),
        Err("metadata.namespace") => metadata.namespace.clone(),
        Err("metadata.uid") => metadata.uid.clone(),
        Err("spec.nodeName") => NODE_NAME.into(),
        Err("spec.serviceAccountName") if pod.spec.service_account_name.is_empty() => "default".into(),
        Err("spec.serviceAccountName") => pod.spec.service_account_name.clone(),
        Err("status.podIP" | "status.podIPs" | "status.hostIP" | "status.hostIPs") => ADDRESS.into(),
        _ => {
            return Err(PodError::invalid(
                "fieldRef",
                format!("{path:?} is not a field that a pod can read"),
            ));
        }
    })
}

/// A request or a limit in units of the divisor, rounded up. `own` is the container that asks.
pub fn resource(pod: &Pod, own: &str, selector: &ResourceFieldRef) -> Result<String, PodError> {
    let invalid = |reason: String| PodError::invalid("resourceFieldRef", reason);
    let name = if selector.container_name.is_empty() { own } else { &selector.container_name };
    let container = pod.spec.all_containers().find(|container| container.name == name);
    let resources = &container.ok_or_else(|| invalid(format!("there is no container {name:?}")))?.resources;
    let read = |text: &str| {
        podreeve_model::manifest::quantity_millis(text)
            .ok_or_else(|| invalid(format!("{text:?} is not a quantity")))
    };

    // An absent limit is all that the node has, and an absent request is the limit.
    let amount = match selector.resource.split_once('.') {
        Some(("limits", kind)) => {
            resources.limits.get(kind).map_or(Ok(capacity(kind) * 1000), |text| read(text))?
        }
        Some(("requests", kind)) => {
            resources.requests.get(kind).or(resources.limits.get(kind)).map_or(Ok(0), |text| read(text))?
        }
        _ => return Err(invalid(format!("{:?} is neither a limit nor a request", selector.resource))),
    };
    let divisor = if selector.divisor.is_empty() { 0 } else { read(&selector.divisor)? };
    Ok(amount.div_ceil(if divisor == 0 { 1000 } else { divisor }).to_string())
}

fn capacity(kind: &str) -> u128 {
    match kind {
        "cpu" => std::thread::available_parallelism().map_or(1, |count| count.get() as u128),
        "memory" => sysinfo().map_or(0, |machine| machine.ram_total().into()),
        "ephemeral-storage" => statvfs(&std::env::temp_dir())
            .map_or(0, |disk| disk.blocks() as u128 * disk.fragment_size() as u128),
        _ => 0,
    }
}
