//! Builds a daemon's Service and EndpointSlice, and deletes them.

use podreeve_model::manifest::Template;
use podreeve_model::status::{Address, NodeId, Reason, StatedWait, Workflow, names, node_name};
use podreeve_protocol::{Port, Transport};
use serde_json::{Value, json};

use crate::workflow::error::WaitOrError;
use crate::workflow::interface::requests::{ObjectKind, ObjectRequest, ObjectRequests, Verb, owned_metadata};

pub fn service(workflow: &Workflow, id: &str, address: &Address) -> (ObjectRequest, Value) {
    // The empty selector takes the place of one that someone has added, which would lead to other pods.
    let mut spec = json!({"ports": ports(address), "selector": {}});
    // Steps have been given this address, so a Service that is made again must have it.
    if !address.ip.is_empty() {
        spec["clusterIP"] = address.ip.clone().into();
    }
    let service = json!({"apiVersion": "v1", "kind": "Service", "spec": spec});
    apply_request(workflow, id, address, ObjectKind::Service, service)
}

pub fn endpoint_slice(workflow: &Workflow, id: &str, address: &Address) -> (ObjectRequest, Value) {
    let endpoint = |pod| json!({"addresses": [pod], "conditions": {"ready": true}});
    let labels = json!({
        "kubernetes.io/service-name": service_name(workflow,id),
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
    apply_request(workflow, id, address, ObjectKind::EndpointSlice, slice)
}

fn apply_request(
    workflow: &Workflow,
    id: &str,
    address: &Address,
    kind: ObjectKind,
    mut object: Value,
) -> (ObjectRequest, Value) {
    let name = service_name(workflow, id);
    let mut metadata = owned_metadata(workflow, &name);
    metadata["annotations"] = json!({names::NODE_NAME: workflow.status.nodes[id].name});
    json_patch::merge(&mut object["metadata"], &metadata);
    (ObjectRequest { verb: Verb::Apply(address.revision), kind, name }, object)
}

/// A Service's name is short and has no dots, so it cannot be made of the workflow's.
pub fn service_name(workflow: &Workflow, id: &str) -> String {
    format!("daemon-{:08x}-{:08x}", names::hash(&workflow.metadata.uid), names::hash(id))
}

/// Deletes the Services of the daemons within the node named `outer`.
pub fn delete_services(
    workflow: &mut Workflow,
    requests: &mut ObjectRequests,
    outer: &str,
) -> Result<(), StatedWait> {
    let within = |id: &&NodeId| {
        workflow.status.nodes.get(*id).is_none_or(|node| node_name::is_within(&node.name, outer))
    };
    let ids: Vec<_> = workflow.state.addresses.keys().filter(within).cloned().collect();
    let has_service = ids.iter().any(|id| !workflow.state.addresses[id].ip.is_empty());
    let names: Vec<_> = ids.iter().map(|id| service_name(workflow, id)).collect();
    let objects = names
        .iter()
        .flat_map(|name| [ObjectKind::Service, ObjectKind::EndpointSlice].map(|kind| (kind, name.clone())));
    match requests.delete_all(objects) {
        // Without the right to delete a Service, the controller will not have created one either. So it
        // waits for that right only if it knows that a Service exists.
        Err(WaitOrError::Wait(stated)) if has_service || stated.wait.reason() != Reason::Access => {
            return Err(stated);
        }
        Ok(()) | Err(_) => workflow.state.addresses.retain(|id, _| !ids.contains(id)),
    }
    Ok(())
}

fn ports(address: &Address) -> Vec<Value> {
    let port = |Port { number, transport }: &Port| {
        let name = format!("{transport:?}-{number}").to_lowercase();
        json!({"name": name, "port": number, "protocol": transport})
    };
    address.wanted.ports.iter().map(port).collect()
}

/// The ports that a template's containers list, or probe.
pub fn declared_ports(template: &Template) -> impl Iterator<Item = Port> {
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
