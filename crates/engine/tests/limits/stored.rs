//! A stored workflow, even one that someone has edited, can end itself and nothing else.

use std::sync::Arc;

use jiff::SignedDuration;
use podreeve_engine::pod::Delivery;
use podreeve_engine::reconciler::{
    Event, PodVerb, Reconciler, RequestError, RequestKind, SharedState, WorkflowRef,
};
use podreeve_model::config::{Config, MAX_POD_REQUESTS_IN_FLIGHT};
use podreeve_model::status::{NodeType, Phase, Workflow};
use podreeve_protocol::Channel;
use serde_json::{Value, json};

use crate::harness::{LARGE, NOW, Run, object, repeat};

pub fn reconciler_of(object: Value) -> Reconciler {
    let mut reconciler =
        Reconciler::new(WorkflowRef { namespace: "n".into(), name: "w".into(), uid: "1".into() }, NOW);
    reconciler.handle(Event::Workflow(object), NOW);
    reconciler
}

/// Polls, and answers each write of the workflow and each object request. Returns the other requests' jobs and bodies.
fn settle(reconciler: &mut Reconciler, version: &mut u32) -> Vec<(RequestKind, Value)> {
    settle_with(Config::default(), reconciler, version)
}

fn settle_with(config: Config, reconciler: &mut Reconciler, version: &mut u32) -> Vec<(RequestKind, Value)> {
    let shared_state = SharedState {
        config: config.into(),
        delivery: Delivery::Image("podreeve-init".into()),
        own_image: "podreeve".into(),
        channel: Channel::Socket { path: "unused".into() },
        unready_nodes: Default::default(),
    };
    let mut others = Vec::new();
    for _ in 0..20 {
        *version += 1;
        let now = NOW + SignedDuration::from_secs((*version).into());
        for request in reconciler.poll(&shared_state, now).requests {
            let saved = json!({"metadata": {"resourceVersion": version.to_string()}});
            match request.kind {
                RequestKind::SaveWorkflow => reconciler.handle(Event::Done(request.kind, Ok(saved)), now),
                RequestKind::Object(_) => {
                    reconciler.handle(Event::Done(request.kind, Err(RequestError::NotFound)), now)
                }
                kind => others.push((kind, serde_json::from_slice(&request.body).unwrap_or_default())),
            }
        }
    }
    others
}

#[test]
fn nodes_that_lead_to_one_another_are_walked_once() {
    let steps = ["a", "b"].map(|name| [json!({"name": name, "template": "pod"})]);
    let tasks = json!([{"name": "a", "template": "pod"}, {"name": "b", "template": "pod", "depends": "a"}]);
    for (main, first) in [(json!({"steps": steps}), "w[0].a"), (json!({"dag": {"tasks": tasks}}), "w.a")] {
        for kind in [NodeType::Pod, NodeType::Container, NodeType::Retry, NodeType::TaskGroup, NodeType::Dag]
        {
            let mut run = Run::new(main.clone(), &[]);
            run.pass(&|| false);
            let (own, all) =
                (run.node(first).id.clone(), Vec::from_iter(run.workflow.status.nodes.keys().cloned()));
            for node in run.workflow.status.nodes.values_mut() {
                (node.children, node.outbound_nodes, node.boundary) = (all.clone(), all.clone(), own.clone());
                if node.id == own {
                    (node.kind, node.phase) = (kind, Phase::Succeeded);
                }
            }
            run.cache = Default::default();
            let run = run.ends(Phase::Succeeded);
            assert_eq!(run.pods, 2);
            assert!(run.workflow.status.nodes.values().any(|node| node.display_name == "b"));
        }
    }
}

#[test]
fn a_workflow_that_the_engine_cannot_end_is_ended_without_it() {
    let (mut reconciler, mut version) =
        (reconciler_of(object(json!({"steps": [[{"name": "a", "template": "pod"}]]}), &[])), 1);
    let (create, mut pod) = settle(&mut reconciler, &mut version).pop().unwrap();
    assert!(matches!(create, RequestKind::CreatePod(_)), "{create:?}");
    (pod["metadata"]["uid"], pod["metadata"]["resourceVersion"]) = ("p".into(), "1".into());
    pod["status"] = json!({"phase": "Pending"});
    reconciler.handle(Event::Done(create, Ok(pod.clone())), NOW);

    // The engine takes a node's id for its key, also while it ends a workflow.
    let mut edited = reconciler.workflow().unwrap().to_json().unwrap();
    version += 1;
    edited["metadata"]["resourceVersion"] = version.to_string().into();
    edited["status"]["nodes"]["w"]["id"] = "elsewhere".into();
    reconciler.handle(Event::Workflow(edited), NOW);
    let requests = settle(&mut reconciler, &mut version);
    assert!(
        requests.iter().any(|(kind, _)| matches!(kind, RequestKind::Pod(_, PodVerb::Delete))),
        "{requests:?}"
    );
    assert_eq!(reconciler.workflow().unwrap().status.phase, Some(Phase::Running));

    (pod["status"]["phase"], pod["metadata"]["resourceVersion"]) = ("Failed".into(), "2".into());
    reconciler.handle(Event::Pod(Arc::new(serde_json::from_value(pod).unwrap())), NOW);
    settle(&mut reconciler, &mut version);
    let Workflow { status, metadata, .. } = reconciler.workflow().unwrap();
    assert_eq!(
        (status.phase, &*metadata.labels["workflows.argoproj.io/completed"]),
        (Some(Phase::Error), "true")
    );
    assert!(status.message.contains("a fault of its own"), "{}", status.message);
}

#[test]
fn pods_that_wait_to_be_created_share_a_limit_over_all_passes() {
    let branch = |name: &str, seconds: &str| {
        let pause = json!({"name": "pause", "inline": {"suspend": {"duration": seconds}}});
        json!({"name": name, "steps": [[pause], [repeat(750, "large")]]})
    };
    let large = json!({"name": "large", "container": {"image": "busybox", "command": ["echo", LARGE]}});
    let main = json!({"steps": [[{"name": "a", "template": "a"}, {"name": "b", "template": "b"}]]});
    let mut reconciler = reconciler_of(object(main, &[branch("a", "0"), branch("b", "5"), large]));
    settle(&mut reconciler, &mut 1);
    let aborted = reconciler.workflow().unwrap().state.aborted.clone().unwrap_or_default();
    assert!(aborted.contains("past the limit of 128 MiB"), "{aborted:?}");
}

#[test]
fn a_running_workflow_follows_the_setting_for_its_pod_requests_in_flight() {
    let (mut reconciler, mut version) =
        (reconciler_of(object(json!({"steps": [[repeat(100, "pod")]]}), &[])), 1);
    // No create is answered, so each count is of those beyond the earlier ones.
    let mut creates = |data: Value| {
        let (config, _) = Config::from_config_map(&json!({"data": data})).unwrap();
        let requests = settle_with(config, &mut reconciler, &mut version);
        requests.iter().filter(|(kind, _)| matches!(kind, RequestKind::CreatePod(_))).count()
    };
    assert_eq!(creates(json!({"maxPodRequestsInFlight": "1"})), 1);
    assert_eq!(creates(json!({})), MAX_POD_REQUESTS_IN_FLIGHT - 1);
    assert_eq!(creates(json!({"maxPodRequestsInFlight": "50"})), 50 - MAX_POD_REQUESTS_IN_FLIGHT);
    assert_eq!(creates(json!({"maxPodRequestsInFlight": "10"})), 0);
}

#[test]
fn a_workflow_too_large_to_store_with_any_status_still_ends() {
    let mut large = object(json!({"suspend": {}}), &[]);
    large["spec"]["arguments"]["parameters"][0]["value"] = "x".repeat(1_400_000).into();
    let mut reconciler = reconciler_of(large);
    settle(&mut reconciler, &mut 1);
    let status = &reconciler.workflow().unwrap().status;
    assert!(
        status.phase == Some(Phase::Error) && status.message.contains("past the limit"),
        "{}",
        status.message
    );
}

#[test]
fn a_loop_keeps_its_items_when_the_label_that_it_reads_is_edited() {
    for list in ["workflow.labels.list", "workflow['labels'].list"] {
        let step =
            json!({"name": "s", "template": "pod", "withParam": format!("{{{{= split({list}, '-') }}}}")});
        let mut run = Run::new(json!({"parallelism": 1, "steps": [[step]]}), &[]);
        run.workflow.metadata.labels.insert("list".into(), "a-b-c".into());
        run.pass(&|| false);
        run.workflow.metadata.labels.insert("list".into(), "a".into());
        run.cache = Default::default();
        assert_eq!(run.ends(Phase::Succeeded).pods, 3, "{list}");
    }
}
