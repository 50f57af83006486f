//! Finds the daemons' addresses that a pod must be able to reach before its command starts.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use podreeve_model::status::{Address, NodeId, names};
use podreeve_protocol::{Port, Transport};

use crate::workflow::error::WaitOrError;

/// The addresses that appear in `rendered`, each with a port to try. The pod waits for them because its
/// Kubernetes node may not have programmed the Service yet.
pub fn addresses_in(
    addresses: &BTreeMap<NodeId, Address>,
    rendered: &impl serde::Serialize,
) -> Result<Vec<SocketAddr>, WaitOrError> {
    let text = if addresses.is_empty() { String::new() } else { serde_json::to_string(rendered)? };
    let mut reachable = Vec::new();
    for address in addresses.values().filter(|address| address.fallback.is_none()) {
        let Some(ip) = address.ip.parse().ok().filter(|_| names::mentions_address(&text, &address.ip)) else {
            continue;
        };
        // All ports of a Service are programmed together, so it is enough to try one. Prefer a port that
        // has been seen open, since the daemon may never open the others.
        let tcp = |ports: &BTreeSet<Port>| {
            ports.iter().find(|port| port.transport == Transport::Tcp).map(|port| port.number)
        };
        let port = if address.wanted.open.is_empty() {
            tcp(&address.wanted.ports)
        } else {
            tcp(&address.wanted.open)
        };
        reachable.extend(port.map(|port| SocketAddr::new(ip, port)));
    }
    Ok(reachable)
}
