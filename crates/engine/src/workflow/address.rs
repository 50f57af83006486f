//! A daemon's stable address: a Service that follows whichever of its pods are up.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use jiff::SignedDuration;
use podreeve_model::manifest::Template;
use podreeve_model::status::{Address, NodeId, Reason, Routes, StatedWait, Wait, abridged, names};
use podreeve_protocol::{Port, Transport};
use serde_json::{Value, json};

use super::tree::is_within;
use super::{Answer, ObjectKind, ObjectRequest, PORT_LIMIT, Pass, Verb, WaitOrError, after};

/// Set to "false" on a template, it leaves the daemon with its pod's IP.
const STABLE_ADDRESS: &str = "podreeve.dev/stable-address";
/// How long a daemon that is up may go without a port, or without its Service, before its pod's IP must do.
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);

impl Pass<'_> {
    /// Gives the node that stands for a daemon its address. `pods` are the Pod nodes that are up.
    pub(super) fn front(
        &mut self,
        id: &str,
        template: &Template,
        pods: &[NodeId],
    ) -> Result<(), WaitOrError> {
        let own_ip = pods.first().map(|pod| self.node(pod).pod_ip.clone());
        if !self.world.has_services || template.annotation(STABLE_ADDRESS) == Some("false") {
            self.show_address(id, own_ip);
            return Ok(());
        }
        if pods.is_empty() && !self.workflow.state.addresses.contains_key(id) {
            return Ok(());
        }
        let now = self.now_in_seconds();
        let before = self.workflow.state.addresses.get(id).cloned();
        let mut address = before.clone().unwrap_or(Address { since: Some(now), ..Address::default() });
        let routed =
            if address.fallback.is_some() { Ok(()) } else { self.route(id, template, pods, &mut address) };
        let ip = match (&address.fallback, &routed) {
            (Some(_), _) => own_ip,
            (None, Ok(())) => Some(address.ip.clone()),
            // One more port or one more replica is no reason to hold up its dependants.
            (None, Err(WaitOrError::Wait(_))) if self.node(id).daemoned => Some(address.ip.clone()),
            (None, Err(_)) => None,
        };
        match (&address.fallback, &routed) {
            _ if pods.is_empty() => {}
            (Some(reason), _) => {
                let node = self.node_mut(id);
                node.set_wait(None);
                node.message =
                    abridged(format!("its address is its pod's own, and will change with it: {reason}"));
            }
            (None, Err(WaitOrError::Wait(reason))) if ip.is_none() => self.explain(id, Some(reason.clone())),
            (None, _) => {}
        }
        if before.as_ref() != Some(&address) {
            self.workflow.state.addresses.insert(id.to_owned(), address);
            self.mark_moved();
        }
        self.show_address(id, ip.filter(|_| !pods.is_empty()));
        routed.or_else(|snag| if matches!(snag, WaitOrError::Wait(_)) { Ok(()) } else { Err(snag) })
    }

    /// A node is up while it has an address to give, and keeps the last that it had.
    pub(super) fn show_address(&mut self, id: &str, ip: Option<String>) {
        let node = self.node_mut(id);
        if node.daemoned != ip.is_some() || ip.as_ref().is_some_and(|ip| *ip != node.pod_ip) {
            node.daemoned = ip.is_some();
            node.pod_ip = ip.unwrap_or_else(|| node.pod_ip.clone());
            self.mark_moved();
        }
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
            || pods.iter().filter_map(|pod| self.world.attempts.get(&self.workflow.state.attempt(pod)));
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
            let kept = [self.service(id, address), self.slice(id, address)];
            self.plan.kept.extend(kept);
            return Ok(());
        }
        let outcome = match address.wanted.ports.is_empty() {
            true => Err(WaitOrError::Wait(Wait::Port.into())),
            false => self.apply_service(id, address),
        };
        let mut answers = self
            .plan
            .object_requests
            .keys()
            .filter(|object_request| object_request.name == self.service_name(id));
        let stuck = answers.any(|object_request| {
            matches!(self.world.answers.get(object_request), Some(Answer::Waiting(..)))
        });
        address.fallback = match &outcome {
            _ if !self.node(id).pod_ip.is_empty() => return outcome, // its address has been given out
            Ok(()) => None,
            Err(WaitOrError::Fault(reason)) => Some(reason.clone()),
            Err(WaitOrError::Wait(_)) if !stuck && !address.wanted.ports.is_empty() => None,
            Err(WaitOrError::Wait(_)) if !self.has_come(after(address.since, PATIENCE)) => None,
            Err(WaitOrError::Wait(reason)) if stuck => Some(reason.to_string()),
            Err(WaitOrError::Wait(_)) => {
                Some(format!("it declares no port, and opened none within {PATIENCE:#}"))
            }
        };
        if address.fallback.is_some() { Ok(()) } else { outcome }
    }

    fn apply_service(&mut self, id: &str, address: &mut Address) -> Result<(), WaitOrError> {
        let (object_request, service) = self.service(id, address);
        let service = self.ask(object_request, service)?.unwrap_or(&Value::Null);
        let ip = service["spec"]["clusterIP"].as_str().filter(|ip| ip.parse::<IpAddr>().is_ok());
        let ip = ip.ok_or_else(|| {
            WaitOrError::Fault(format!("Service {} has no cluster IP", self.service_name(id)))
        })?;
        let applied = Address { ip: ip.into(), applied: true, ..address.clone() };
        let (object_request, slice) = self.slice(id, &applied);
        self.ask(object_request, slice)?;
        *address = applied;
        Ok(())
    }

    fn service(&self, id: &str, address: &Address) -> (ObjectRequest, Value) {
        // The empty selector takes the place of one that someone has added, which would lead to other pods.
        let mut spec = json!({"ports": ports(address), "selector": {}});
        // Steps have been given this address, so a Service that is made again must have it.
        if !address.ip.is_empty() {
            spec["clusterIP"] = address.ip.clone().into();
        }
        let service = json!({"apiVersion": "v1", "kind": "Service", "spec": spec});
        self.application(id, address, ObjectKind::Service, service)
    }

    fn slice(&self, id: &str, address: &Address) -> (ObjectRequest, Value) {
        let endpoint = |pod| json!({"addresses": [pod], "conditions": {"ready": true}});
        let labels = json!({
            "kubernetes.io/service-name": self.service_name(id),
            "endpointslice.kubernetes.io/managed-by": "podreeve.dev",
        });
        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"labels": labels},
            "addressType": if address.ip.contains(':') { "IPv6" } else { "IPv4" },
            "ports": ports(address),
            "endpoints": address.wanted.pods.iter().map(endpoint).collect::<Vec<_>>(),
        });
        self.application(id, address, ObjectKind::EndpointSlice, slice)
    }

    fn application(
        &self,
        id: &str,
        address: &Address,
        kind: ObjectKind,
        mut object: Value,
    ) -> (ObjectRequest, Value) {
        let name = self.service_name(id);
        let mut metadata = self.owned_metadata(&name);
        metadata["annotations"] = json!({names::NODE_NAME: self.node(id).name});
        json_patch::merge(&mut object["metadata"], &metadata);
        (ObjectRequest { verb: Verb::Apply(address.revision), kind, name }, object)
    }

    /// A Service's name is short and has no dots, so it cannot be made of the workflow's.
    fn service_name(&self, id: &str) -> String {
        format!("daemon-{:08x}-{:08x}", names::hash(&self.workflow.metadata.uid), names::hash(id))
    }

    /// Deletes the Services of the daemons within the node named `scope`.
    pub(super) fn close_addresses(&mut self, scope: &str) -> Result<(), StatedWait> {
        let within = |id: &&NodeId| {
            self.workflow.status.nodes.get(*id).is_none_or(|node| is_within(&node.name, scope))
        };
        let ids: Vec<_> = self.workflow.state.addresses.keys().filter(within).cloned().collect();
        let has_service = ids.iter().any(|id| !self.workflow.state.addresses[id].ip.is_empty());
        let names: Vec<_> = ids.iter().map(|id| self.service_name(id)).collect();
        let objects = names.iter().flat_map(|name| {
            [ObjectKind::Service, ObjectKind::EndpointSlice].map(|kind| (kind, name.clone()))
        });
        match self.all_object_requests(objects.map(|(kind, name)| (Verb::Delete, kind, name, Value::Null))) {
            // One that we may not delete, we could not have created.
            Err(WaitOrError::Wait(stated)) if has_service || stated.wait.reason() != Reason::Access => {
                return Err(stated);
            }
            Ok(()) | Err(_) => self.workflow.state.addresses.retain(|id, _| !ids.contains(id)),
        }
        Ok(())
    }

    /// What a pod that has been told of a daemon's address must reach before its command starts:
    /// the pod's node may not have programmed the Service yet.
    pub(super) fn addresses_in(&self, told: &impl serde::Serialize) -> Result<Vec<SocketAddr>, WaitOrError> {
        let addresses = &self.workflow.state.addresses;
        let text = if addresses.is_empty() { String::new() } else { serde_json::to_string(told)? };
        let mut reachable = Vec::new();
        for address in addresses.values().filter(|address| address.fallback.is_none()) {
            let Some(ip) = address.ip.parse().ok().filter(|_| names::mentions_address(&text, &address.ip))
            else {
                continue;
            };
            // A Service is programmed whole, so one port tells. One that was never seen open may never be.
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
}

fn ports(address: &Address) -> Vec<Value> {
    let port = |Port { number, transport }: &Port| json!({"name": format!("{transport:?}-{number}").to_lowercase(), "port": number, "protocol": transport});
    address.wanted.ports.iter().map(port).collect()
}

/// The ports that a template's containers list, or probe.
fn declared_ports(template: &Template) -> impl Iterator<Item = Port> {
    let members = template.container_set.iter().flat_map(|set| &set.containers);
    let containers =
        template.container.iter().chain(&template.script).chain(members).chain(&template.sidecars);
    containers.flat_map(|container| {
        let listed = container.get("ports").and_then(Value::as_array).into_iter().flatten();
        let listed = listed.map(|port| (&port["containerPort"], port["protocol"].as_str()));
        let probes = container
            .get("readinessProbe")
            .into_iter()
            .flat_map(|probe| ["httpGet", "tcpSocket", "grpc"].map(|kind| &probe[kind]["port"]));
        listed.chain(probes.map(|port| (port, None))).filter_map(|(number, protocol)| {
            let transport = match protocol.unwrap_or("TCP") {
                "TCP" => Transport::Tcp,
                "UDP" => Transport::Udp,
                _ => return None,
            };
            Some(Port { number: number.as_u64()?.try_into().ok()?, transport })
        })
    })
}
