//! Decides a daemon's address: its Service's cluster IP or, if it cannot have a Service, its pod's IP.

use std::net::IpAddr;

use jiff::SignedDuration;
use podreeve_model::manifest::{STABLE_ADDRESS, Template};
use podreeve_model::status::{Address, NodeId, Routes, Wait, abridged, whole_seconds};
use serde_json::Value;

use super::service::{declared_ports, endpoint_slice, service, service_name};
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::clock::{Clock, after};
use crate::workflow::interface::requests::ObjectRequests;
use crate::workflow::interface::world::{PORT_LIMIT, World};
use crate::workflow::nodes::NodeStore;

/// How long a daemon that is up may go without a port, or without its Service, before it falls back to its pod's IP.
const SERVICE_TIMEOUT: SignedDuration = SignedDuration::from_secs(10);

/// Sets the IP of a daemon's node. The node is up while it has one, and keeps the last IP that it had.
pub fn set_ip(nodes: &mut NodeStore, id: &str, ip: Option<String>) {
    let node = nodes.get_mut(id);
    if node.daemoned != ip.is_some() || ip.as_ref().is_some_and(|ip| *ip != node.pod_ip) {
        node.daemoned = ip.is_some();
        node.pod_ip = ip.unwrap_or_else(|| node.pod_ip.clone());
        nodes.mark_changed();
    }
}

pub struct Addresses<'p, 'a> {
    pub nodes: &'p mut NodeStore<'a>,
    pub requests: &'p mut ObjectRequests<'a>,
    pub clock: &'p mut Clock,
    pub world: &'a World<'a>,
}

impl Addresses<'_, '_> {
    /// Gives the node that stands for a daemon its address. `pods` are the Pod nodes that are up.
    pub fn publish(&mut self, id: &str, template: &Template, pods: &[NodeId]) -> Result<(), WaitOrError> {
        let own_ip = pods.first().map(|pod| self.nodes.get(pod).pod_ip.clone());
        if !self.world.has_services || template.annotation(STABLE_ADDRESS) == Some("false") {
            set_ip(self.nodes, id, own_ip);
            return Ok(());
        }
        if pods.is_empty() && !self.nodes.workflow.state.addresses.contains_key(id) {
            return Ok(());
        }
        let now = whole_seconds(self.world.now);
        let before = self.nodes.workflow.state.addresses.get(id).cloned();
        let mut address = before.clone().unwrap_or(Address { since: Some(now), ..Address::default() });
        let routed =
            if address.fallback.is_some() { Ok(()) } else { self.route(id, template, pods, &mut address) };
        let ip = match (&address.fallback, &routed) {
            (Some(_), _) => own_ip,
            (None, Ok(())) => Some(address.ip.clone()),
            // One more port or one more replica is no reason to hold up its dependants.
            (None, Err(WaitOrError::Wait(_))) if self.nodes.get(id).daemoned => Some(address.ip.clone()),
            (None, Err(_)) => None,
        };
        match (&address.fallback, &routed) {
            _ if pods.is_empty() => {}
            (Some(reason), _) => {
                let node = self.nodes.get_mut(id);
                node.set_wait(None);
                node.message =
                    abridged(format!("its address is its pod's own, and will change with it: {reason}"));
            }
            (None, Err(WaitOrError::Wait(reason))) if ip.is_none() => {
                self.nodes.set_wait(id, Some(reason.clone()))
            }
            (None, _) => {}
        }
        if before.as_ref() != Some(&address) {
            self.nodes.workflow.state.addresses.insert(id.to_owned(), address);
            self.nodes.mark_changed();
        }
        set_ip(self.nodes, id, ip.filter(|_| !pods.is_empty()));
        routed.or_else(|error| if matches!(error, WaitOrError::Wait(_)) { Ok(()) } else { Err(error) })
    }

    /// Makes the Service lead to `pods`. What is wanted is stored before it is asked for, so that
    /// after a crash it is asked for again, and the Service is never forgotten.
    fn route(
        &mut self,
        id: &str,
        template: &Template,
        pods: &[NodeId],
        address: &mut Address,
    ) -> Result<(), WaitOrError> {
        // The IPs come from the pods, since a status can be edited to lead anywhere.
        let seen =
            || pods.iter().filter_map(|pod| self.world.attempts.get(&self.nodes.workflow.state.attempt(pod)));
        let mut open = address.wanted.open.clone();
        for port in seen().flat_map(|pod| &pod.ports) {
            open.extend((open.len() < PORT_LIMIT).then_some(port));
        }
        let ports = declared_ports(template).chain(open.iter().copied()).collect();
        let wanted = Routes { ports, open, pods: seen().filter_map(|pod| pod.ip.parse().ok()).collect() };
        if wanted != address.wanted {
            (address.wanted, address.applied, address.revision) = (wanted, false, address.revision + 1);
        }
        if address.applied {
            let kept =
                [service(self.nodes.workflow, id, address), endpoint_slice(self.nodes.workflow, id, address)];
            self.requests.kept.extend(kept);
            return Ok(());
        }
        let result = match address.wanted.ports.is_empty() {
            true => Err(WaitOrError::Wait(Wait::Port.into())),
            false => self.apply_service(id, address),
        };
        let name = service_name(self.nodes.workflow, id);
        let is_failing = self
            .requests
            .pending
            .keys()
            .any(|request| request.name == name && self.requests.is_failing(request));
        address.fallback = match &result {
            // Steps have been given the Service's IP, so it is too late to fall back.
            _ if !self.nodes.get(id).pod_ip.is_empty() => return result,
            Ok(()) => None,
            Err(WaitOrError::Error(reason)) => Some(reason.clone()),
            Err(WaitOrError::Wait(_)) if !is_failing && !address.wanted.ports.is_empty() => None,
            Err(WaitOrError::Wait(_)) if !self.clock.has_come(after(address.since, SERVICE_TIMEOUT)) => None,
            Err(WaitOrError::Wait(reason)) if is_failing => Some(reason.to_string()),
            Err(WaitOrError::Wait(_)) => {
                Some(format!("it declares no port, and opened none within {SERVICE_TIMEOUT:#}"))
            }
        };
        if address.fallback.is_some() { Ok(()) } else { result }
    }

    fn apply_service(&mut self, id: &str, address: &mut Address) -> Result<(), WaitOrError> {
        let (request, body) = service(self.nodes.workflow, id, address);
        let service = self.requests.send(request, body)?.unwrap_or(&Value::Null);
        let ip = service["spec"]["clusterIP"].as_str().filter(|ip| ip.parse::<IpAddr>().is_ok());
        let ip = ip.ok_or_else(|| {
            WaitOrError::Error(format!("Service {} has no cluster IP", service_name(self.nodes.workflow, id)))
        })?;
        let applied = Address { ip: ip.into(), applied: true, ..address.clone() };
        let (request, body) = endpoint_slice(self.nodes.workflow, id, &applied);
        self.requests.send(request, body)?;
        *address = applied;
        Ok(())
    }
}
