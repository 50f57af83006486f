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
    let read = |text: &str| millis(text).ok_or_else(|| invalid(format!("{text:?} is not a quantity")));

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

/// A Kubernetes quantity in thousandths, rounded up. Whole numbers keep `0.1` exact.
fn millis(quantity: &str) -> Option<u128> {
    let end = quantity.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(quantity.len());
    let (number, suffix) = quantity.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let position = |names: [&str; 6]| (1u8..).zip(names).find_map(|(n, name)| (name == suffix).then_some(n));
    let (factor, exponent) = if let Some(power) = position(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (1024u128.pow(power.into()), 0)
    } else if let Some(power) = position(["k", "M", "G", "T", "P", "E"]) {
        (1, 3 * i64::from(power))
    } else {
        match suffix {
            "" => (1, 0),
            "m" => (1, -3),
            _ => (1, suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into()),
        }
    };
    let exponent = exponent + 3 - i64::try_from(fraction.len()).ok()?;
    let scale = 10u128.checked_pow(exponent.unsigned_abs().try_into().ok()?)?;
    let value = digits.checked_mul(factor)?;
    if exponent < 0 { Some(value.div_ceil(scale)) } else { value.checked_mul(scale) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_each_of_their_forms() {
        let cases = [("2", 2000), ("0.1", 100), ("250m", 250), ("1.5Ki", 1_536_000), ("1M", 1_000_000_000)];
        for (text, expected) in cases.into_iter().chain([("1e3", 1_000_000), ("0.0001", 1)]) {
            assert_eq!(millis(text), Some(expected), "{text}");
        }
        for text in ["", "Mi", "1MB", "1.2.3", "-1", "1e99"] {
            assert_eq!(millis(text), None, "{text}");
        }
    }
}
