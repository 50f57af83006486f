//! The page of one workflow. The first argument of `workflow.py` names what it does.

use podreeve_model::status::{self, Node, NodeType, Phase, names};

use super::browse;
use crate::artifacts::with_store;
use crate::harness::*;

#[test]
fn a_workflow_is_followed_approved_explained_and_retried_on_its_page() {
    let ns = with_store("password");
    let workflow = ns.submit(
        r#"
        templates:
        - name: main
          steps:
          - - {name: db, template: db}
            - {name: work, template: work}
          - - {name: gate, template: gate}
          - - name: check
              template: check
              arguments: {parameters: [{name: colour, value: "{{item}} {{steps.gate.outputs.parameters.colour}}"}]}
              withItems: [good, bad]
        - {name: db, daemon: true, container: {sh: "echo serving; exec sleep 600", ports: [{containerPort: 5432}]}}
        - name: work
          archiveLocation: {archiveLogs: true}
          container:
            sh: mark work; printf '\033[31mred\033[0m <img src=x>\n'; await go; echo last; echo report >/tmp/r.txt
          outputs: {artifacts: [{name: report, path: /tmp/r.txt, archive: {none: {}}}]}
        - name: gate
          suspend: {}
          inputs: {parameters: [{name: colour, default: blue, enum: [blue, green], description: "<b>Which</b>"}]}
          outputs: {parameters: [{name: colour, valueFrom: {supplied: {}}}]}
        - name: check
          inputs: {parameters: [{name: colour}]}
          container: {sh: "set -- {{inputs.parameters.colour}}; echo checking $1; [ $1 = good -o -e mended ]"}
        "#,
    );
    let name = workflow.name.as_str();
    browse(&ns, "workflow.py", &["live", name]);
    assert_eq!(ns.marks.count("work"), 2, "the step was restarted once");
    let pod = workflow.pod_name("work");
    ns.all("Pod").delete(&pod);
    wait_until("the pod to go", || ns.all("Pod").find(&pod).is_none());
    // The server runs on this machine, which reaches the store at another address than pods do.
    let status = workflow.succeeds().to_string().replace("10.200.0.1:9000", "127.0.0.1:19000");
    ns.all("Workflow").patch(name, json!({"status": serde_json::from_str::<Value>(&status).unwrap()}));
    browse(&ns, "workflow.py", &["ended", name]);
}

#[test]
fn a_workflow_is_suspended_stopped_resubmitted_terminated_and_deleted_on_its_page() {
    let ns = Namespace::new();
    let workflow = ns.submit("templates: [{name: main, suspend: {}}]");
    browse(&ns, "workflow.py", &["actions", &workflow.name]);
}

#[test]
fn the_page_of_ten_thousand_steps_is_small_and_shows_the_failure() {
    let ns = Namespace::new();
    // A loop among steps, and a DAG of 100 layers.
    ns.submit_object(finished("wide", NodeType::Steps, |at| (format!("wide[0].fit({at}:{at})"), None)));
    ns.submit_object(finished("deep", NodeType::Dag, |at| (format!("deep.t{at}"), at.checked_sub(100))));
    browse(&ns, "workflow.py", &["large"]);
}

/// A workflow of 10,000 steps, of which the one numbered 7,777 has failed. `step` gives a step's name, and the number of
/// the one that it follows.
fn finished(name: &str, kind: NodeType, step: impl Fn(usize) -> (String, Option<usize>)) -> Value {
    let labels = json!({names::COMPLETED: "true", names::PHASE: "Failed"});
    let spec = json!({"entrypoint": "main", "templates": [{"name": "main", "suspend": {}}]});
    let object = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "spec": spec,
        "metadata": {"name": name, "labels": labels}, "status": {"phase": "Failed"}});
    let mut workflow = status::Workflow::decode(object).unwrap();
    let (nodes, now) = (&mut workflow.status.nodes, Some(status::whole_seconds(Timestamp::now())));
    let root = Node { phase: Phase::Failed, started_at: now, finished_at: now, ..Node::default() };
    nodes.insert(name.into(), Node { id: name.into(), name: name.into(), kind, ..root.clone() });
    let mut ids: Vec<String> = Vec::new();
    for at in 0..10_000 {
        let (step, before) = step(at);
        let id = names::node_ids(name, &step).find(|id| !nodes.contains_key(id)).unwrap();
        nodes.get_mut(before.map_or(name, |before| &ids[before])).unwrap().children.push(id.clone());
        let node = Node {
            id: id.clone(),
            display_name: status::node_name::display_name(&step, name).into(),
            name: step,
            boundary: name.into(),
            phase: if at == 7777 { Phase::Failed } else { Phase::Succeeded },
            ..root.clone()
        };
        nodes.insert(id.clone(), node);
        ids.push(id);
    }
    serde_json::from_slice(&workflow.encode().unwrap()).unwrap()
}
