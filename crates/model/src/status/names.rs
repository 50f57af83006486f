//! The names that Argo's clients rely on: labels, annotations, Events' reasons, node ids and pod names.

use std::collections::BTreeMap;

use super::{Node, NodeId};

pub const PHASE: &str = "workflows.argoproj.io/phase";
pub const COMPLETED: &str = "workflows.argoproj.io/completed";
pub const ARCHIVING_STATUS: &str = "workflows.argoproj.io/workflow-archiving-status";
/// Its values: it is to be archived, it has been, and this is the archive's copy.
pub const ARCHIVING_PENDING: &str = "Pending";
pub const ARCHIVED: &str = "Archived";
pub const PERSISTED: &str = "Persisted";
pub const WORKFLOW: &str = "workflows.argoproj.io/workflow";
pub const WORKFLOW_TEMPLATE: &str = "workflows.argoproj.io/workflow-template";
pub const CLUSTER_WORKFLOW_TEMPLATE: &str = "workflows.argoproj.io/cluster-workflow-template";
pub const CRON_WORKFLOW: &str = "workflows.argoproj.io/cron-workflow";
pub const RESUBMITTED_FROM: &str = "workflows.argoproj.io/resubmitted-from-workflow";
pub const INSTANCE_ID: &str = "workflows.argoproj.io/controller-instanceid";
pub const COMPONENT: &str = "workflows.argoproj.io/component";
pub const ON_EXIT: &str = "workflows.argoproj.io/on-exit";
pub const NODE_NAME: &str = "workflows.argoproj.io/node-name";
pub const NODE_ID: &str = "workflows.argoproj.io/node-id";
pub const DISPLAY_NAME: &str = "workflows.argoproj.io/display-name";
pub const POD_NAME_FORMAT: &str = "workflows.argoproj.io/pod-name-format";
pub const PROGRESS: &str = "workflows.argoproj.io/progress";
pub const SCHEDULED_TIME: &str = "workflows.argoproj.io/scheduled-time";
pub const CONFIG_MAP_TYPE: &str = "workflows.argoproj.io/configmap-type";

/// On a finished workflow that has a `ttlStrategy`: when to delete it, in seconds since the epoch.
pub const EXPIRY_LABEL: &str = "podreeve.dev/expires-at";

/// The reasons of the Events from which `podreeve why` learns when a workflow was stopped or suspended.
pub const STOPPING: &str = "WorkflowStopping";
pub const SUSPENDED: &str = "WorkflowSuspended";
/// The reason of the Event that the controller records when the API server refuses a write. The object's own
/// status cannot say so, since writing it is what failed.
pub const WRITE_REFUSED: &str = "WriteRefused";

/// Labels an object for the controller with this `instanceID`, replacing any other. An empty id removes the
/// label.
pub fn set_instance(labels: &mut BTreeMap<String, String>, id: &str) {
    match id {
        "" => labels.remove(INSTANCE_ID),
        id => labels.insert(INSTANCE_ID.into(), id.into()),
    };
}

/// The label selector for the objects of the controller with this id.
pub fn of_instance(id: &str) -> String {
    match id {
        "" => format!("!{INSTANCE_ID}"),
        id => format!("{INSTANCE_ID}={id}"),
    }
}

/// Whether `text` holds this IP address, and not merely a longer one with the same digits.
pub fn mentions_address(text: &str, ip: &str) -> bool {
    let digit = |c: char| c.is_ascii_digit();
    text.match_indices(ip)
        .any(|(at, _)| !text[..at].ends_with(digit) && !text[at + ip.len()..].starts_with(digit))
}

/// 32-bit FNV-1a.
pub fn hash(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// The ids that a node may have, Argo's first.
///
/// Among 10,000 names, two share a hash in one workflow of a hundred. The later one takes its next
/// id, where Argo would take both for the same node.
pub fn node_ids<'a>(workflow: &'a str, node: &'a str) -> impl Iterator<Item = NodeId> + 'a {
    (0..3).map(move |spare| match spare {
        0 if node == workflow => workflow.to_owned(),
        0 => format!("{workflow}-{}", hash(node)),
        _ => format!("{workflow}-{}", hash(&format!("{spare}#{node}"))),
    })
}

pub fn pod_name(workflow: &str, node: &Node) -> String {
    let template = node.template();
    pod_name_of(workflow, &node.id, &node.name, template)
}

/// As [`pod_name`], for a node that is not stored yet.
pub fn pod_name_of(workflow: &str, id: &str, name: &str, template: &str) -> String {
    let Some(hash) = id.strip_prefix(workflow).and_then(|rest| rest.strip_prefix('-')) else {
        return workflow.to_owned();
    };
    // Clients leave the template out wherever the name holds ".inline", so we must too.
    let plain = template.is_empty() || name.contains(".inline");
    let prefix = if plain { workflow.to_owned() } else { format!("{workflow}-{template}") };
    format!("{}-{hash}", &prefix[..prefix.floor_char_boundary(242)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_not_found_inside_a_longer_one() {
        let texts = ["http://10.0.0.1:80", "10.0.0.17", "110.0.0.1", "10.0.0.17,10.0.0.1"];
        assert_eq!(texts.map(|text| mentions_address(text, "10.0.0.1")), [true, false, false, true]);
    }

    #[test]
    fn the_hash_is_fnv_1a() {
        assert_eq!(hash("foobar"), 0xbf9c_f968);
    }

    #[test]
    fn the_root_and_its_pod_have_the_workflows_name() {
        assert_eq!(node_ids("w", "w").next().unwrap(), "w");
        assert_eq!(pod_name_of("w", "w", "w", "main"), "w");
    }

    #[test]
    fn a_long_pod_name_keeps_its_hash() {
        let name = pod_name_of("w", "w-4294967295", "w.a", &"t".repeat(300));
        assert_eq!((name.len(), name.ends_with("t-4294967295")), (253, true));
    }

    #[test]
    fn names_with_one_hash_have_different_spare_ids() {
        let (first, second): (Vec<_>, Vec<_>) =
            (node_ids("w", "costarring").collect(), node_ids("w", "liquid").collect());
        assert_eq!(first[0], second[0]);
        assert_ne!(first[1], second[1]);
    }
}
