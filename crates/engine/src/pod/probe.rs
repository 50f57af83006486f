//! A container's readiness probe, as the executor takes it.

use std::net::IpAddr;

use podreeve_model::json::items;
use podreeve_protocol::{Check, Probe};
use serde_json::Value;

use super::containers::{name_of, strings};

/// `None` if it has no probe, or one that the executor cannot run: gRPC, or a host by name.
pub(super) fn readiness(container: &Value) -> Option<Probe> {
    let probe = container.get("readinessProbe")?;
    let check = if let Some(exec) = probe.get("exec") {
        let command = strings(&exec["command"]);
        // Only the kubelet knows what `$(VAR)` stands for.
        (!command.iter().any(|word| word.contains("$("))).then_some(Check::Exec { command })?
    } else if let Some(get) = probe.get("httpGet") {
        let header = |header: &Value| {
            (name_of(header).to_owned(), header["value"].as_str().unwrap_or_default().to_owned())
        };
        let path = get["path"].as_str().unwrap_or_default();
        Check::Http {
            host: host(get)?,
            port: port(get, container)?,
            path: format!("/{}", path.strip_prefix('/').unwrap_or(path)),
            tls: get["scheme"] == "HTTPS",
            headers: items(&get["httpHeaders"]).map(header).collect(),
        }
    } else {
        let socket = probe.get("tcpSocket")?;
        Check::Tcp { host: host(socket)?, port: port(socket, container)? }
    };
    let millis = |field: &str| probe[field].as_u64().unwrap_or(0).saturating_mul(1000);
    Some(Probe {
        check,
        initial_delay_millis: millis("initialDelaySeconds"),
        timeout_millis: millis("timeoutSeconds").max(1000),
    })
}

fn host(target: &Value) -> Option<Option<String>> {
    match target["host"].as_str().unwrap_or_default() {
        "" => Some(None),
        host => host.parse::<IpAddr>().ok().map(|_| Some(host.to_owned())),
    }
}

fn port(target: &Value, container: &Value) -> Option<u16> {
    let number = match target["port"].as_str() {
        Some(name) => &items(&container["ports"]).find(|port| name_of(port) == name)?["containerPort"],
        None => &target["port"],
    };
    number.as_u64()?.try_into().ok()
}
