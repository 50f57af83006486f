//! An executor and a controller of different versions understand each other.
//!
//! Each version's folder has a workflow in the second of its three steps and that step's pod, as the API server had
//! them, and what that version's executor (`>`) and controller (`<`) then said to each other.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use podreeve_engine::reconciler::{Event, Reconciler, RequestKind, WorkflowRef};
use podreeve_model::status::Phase;
use podreeve_protocol::{self, Channel, Directive, Report, Spec};
use serde_json::{Value, json};

use crate::{fixture, object, shared_state};

pub fn versions() -> Vec<PathBuf> {
    assert!(fixture(env!("CARGO_PKG_VERSION")).is_dir(), "this version has no folder");
    let folders = fs::read_dir(fixture("")).unwrap().map(|entry| entry.unwrap().path());
    folders.filter(|folder| folder.join("exchange.txt").exists()).collect()
}

/// The lines of one side.
fn said(version: &Path, side: &str) -> Vec<String> {
    let exchange = fs::read_to_string(version.join("exchange.txt")).unwrap();
    exchange.lines().filter_map(|line| line.strip_prefix(side)).map(|line| line.trim().to_owned()).collect()
}

#[test]
fn an_executor_understands_an_older_controller() {
    for version in versions() {
        let pod = object(&version, "pod.json");
        let variables = pod["spec"]["containers"][0]["env"].as_array().unwrap();
        let variable =
            |name: &str| Some(variables.iter().find(|it| it["name"] == name)?["value"].as_str()?.into());
        let spec = Spec::from_variables(variable).unwrap().unwrap();
        assert_eq!((&*spec.container, &*spec.outputs[0].name), ("main", "word"));
        assert!(matches!(spec.channel, Some(Channel::Https { .. })));
        for line in said(&version, "<").iter().filter(|line| line.starts_with('{')) {
            assert_ne!(serde_json::from_str::<Directive>(line).unwrap(), Directive::Unknown, "{line}");
        }
    }
}

#[test]
fn an_older_executor_asks_for_what_is_served() {
    for version in versions() {
        let head = said(&version, ">");
        for line in [
            format!("GET {} HTTP/1.1", podreeve_protocol::CHANNEL_PATH),
            format!("host: {}", podreeve_protocol::SERVER_NAME),
            format!("upgrade: {}", podreeve_protocol::CHANNEL_UPGRADE),
        ] {
            assert!(head.contains(&line), "{line} is not in {head:?}");
        }
        assert!(
            object(&version, "pod.json")["spec"]["volumes"].to_string().contains(podreeve_protocol::AUDIENCE)
        );
    }
}

#[test]
fn a_running_workflow_goes_on_from_its_older_executors_record_and_repeats_no_step() {
    for version in versions() {
        let (mut stored, pod) = (object(&version, "workflow.json"), object(&version, "pod.json"));
        let text = |object: &Value, field: &str| object["metadata"][field].as_str().unwrap().to_owned();
        let [namespace, name, uid] = ["namespace", "name", "uid"].map(|field| text(&stored, field));
        let now: Timestamp = text(&pod, "creationTimestamp").parse().unwrap();
        let mut events = vec![
            Event::Workflow(stored.clone()),
            Event::Pod(Arc::new(serde_json::from_value(pod.clone()).unwrap())),
        ];
        for line in said(&version, ">").iter().filter(|line| line.starts_with('{')) {
            let report: Report = serde_json::from_str(line).unwrap();
            events.push(Event::Report { pod_uid: text(&pod, "uid"), report: report.into() });
        }

        let mut reconciler = Reconciler::new(WorkflowRef { namespace, name, uid }, now);
        let (mut created, mut directives) = (Vec::<Value>::new(), Vec::new());
        while !events.is_empty() {
            events.drain(..).for_each(|event| reconciler.handle(event, now));
            let output = reconciler.poll(&shared_state(), now);
            directives
                .extend(output.directives.into_iter().map(|(_, directive)| json!(directive).to_string()));
            for request in output.requests {
                let body = || serde_json::from_slice(&request.body).unwrap();
                match request.kind {
                    RequestKind::CreatePod(_) => created.push(body()),
                    RequestKind::SaveWorkflow => {
                        let next = text(&stored, "resourceVersion").parse::<u64>().unwrap() + 1;
                        stored = body();
                        stored["metadata"]["resourceVersion"] = next.to_string().into();
                        events.push(Event::Done(RequestKind::SaveWorkflow, Ok(stored.clone())));
                    }
                    _ => {}
                }
            }
        }

        let arguments: Vec<_> = created.iter().map(|pod| &pod["spec"]["containers"][0]["args"]).collect();
        assert_eq!(arguments, [&json!(["before", "after"])]);
        assert_eq!(directives.last(), said(&version, "<").last());
        assert_eq!(reconciler.workflow().unwrap().status.phase, Some(Phase::Running));
    }
}
