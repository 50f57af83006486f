//! Events that start workflows, from senders with a token and from signed webhooks.

use ring::hmac;

use super::{Server, account};
use crate::harness::*;

const PUSH: &str = r#"{"ref": "main", "commit": "4f2a9c1", "files": ["a", "b"]}"#;

/// A namespace in which a push to `main` starts a workflow that needs no pod.
fn with_binding() -> Namespace {
    let ns = Namespace::new();
    ns.create(
        "{apiVersion: argoproj.io/v1alpha1, kind: WorkflowTemplate, metadata: {name: build}, spec: {
           entrypoint: wait, arguments: {parameters: [{name: files}]}, templates: [{name: wait, suspend: {}}]}}",
    );
    bind(&ns, "on-push", r#"payload.ref == "main" && discriminator != "quiet""#, "build");
    ns
}

fn bind(ns: &Namespace, name: &str, selector: &str, template: &str) {
    let submit = json!({
        "workflowTemplateRef": {"name": template},
        "metadata": {"labels": {"commit": "payload.commit"}, "annotations": {"headers": "toJSON(metadata)"}},
        "arguments": {"parameters": [{"name": "files", "valueFrom": {"event": "payload.files"}}]},
    });
    ns.all("WorkflowEventBinding").create(json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "WorkflowEventBinding",
        "metadata": {"name": name}, "spec": {"event": {"selector": selector}, "submit": submit},
    }));
}

/// The token of a new account with the Role that `docs/events.md` gives.
fn sender(ns: &Namespace) -> String {
    let page = include_str!("../../../docs/events.md");
    let role = page.split("```").find(|block| block.contains("kind: Role")).unwrap();
    let role: Value = serde_saphyr::from_str(role.trim_start_matches("yaml")).unwrap();
    account(ns, role["rules"].clone())
}

#[test]
fn an_event_starts_what_its_bindings_say_with_the_senders_rights() {
    let (ns, elsewhere) = (with_binding(), Namespace::new());
    let server = Server::start(&ns, &[]);
    let anonymous = server.anonymous(&ns);
    let neighbour = anonymous.with_token(&sender(&elsewhere));
    for (client, status) in [(&anonymous, 401), (&server.stranger(&ns), 403), (&neighbour, 403)] {
        client.send("POST", "/api/v1/events/{ns}/", PUSH).has_status(status);
        client.get("/api/v1/workflow-event-bindings/{ns}").has_status(status);
        client.get("/api/v1/workflow-event-bindings/").has_status(status);
    }
    let sender = anonymous.with_token(&sender(&ns)).with_header("x-kind", "push");
    assert_eq!(
        sender.get("/api/v1/workflow-event-bindings/{ns}").json()["items"][0]["metadata"]["name"],
        "on-push"
    );
    assert_eq!(sender.send("POST", "/api/v1/events/{ns}/quiet", PUSH).json(), json!({}));
    sender.send("POST", "/api/v1/events/{ns}/", "not JSON").has_status(400);
    assert_eq!(ns.all("Workflow").list(), [] as [Value; 0]);

    bind(&ns, "broken", "true", "absent");
    assert_contains(&sender.send("POST", "/api/v1/events/{ns}/", PUSH).has_status(500), "binding broken: ");
    let [started] = &ns.all("Workflow").list()[..] else {
        panic!("the other binding did not start one workflow")
    };
    let metadata = &started["metadata"];
    assert_eq!(metadata["labels"]["workflows.argoproj.io/workflow-event-binding"], "on-push");
    assert_eq!(metadata["labels"]["commit"], "4f2a9c1");
    assert_eq!(metadata["annotations"]["headers"].as_str().map(parsed), Some(json!({"x-kind": ["push"]})));
    assert_eq!(
        started["spec"]["arguments"]["parameters"],
        json!([{"name": "files", "value": r#"["a","b"]"#}])
    );
    Workflow::named(&ns, text(&metadata["name"])).reaches("", "Running");
    let events = ns.all("Event").list();
    let failure = events.iter().find(|event| event["reason"] == "WorkflowEventBindingError").unwrap();
    assert_eq!(failure["involvedObject"]["name"], "broken");
    assert_contains(text(&failure["message"]), "absent");
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

#[test]
fn a_signed_webhook_acts_as_the_account_whose_secret_it_knows() {
    let (ns, elsewhere) = (with_binding(), Namespace::new());
    sender(&ns);
    let role =
        ns.all("Role").list().into_iter().find(|role| text(&role["metadata"]["name"]).starts_with("user-"));
    let name = text(&role.unwrap()["metadata"]["name"]).to_owned();
    ns.all("ServiceAccount").create(json!({"metadata": {"name": "idle"}}));
    let clients = json!({&name: "type: github\nsecret: first", "idle": "type: gitlab\nsecret: second"});
    ns.all("Secret")
        .create(json!({"metadata": {"name": "argo-workflows-webhook-clients"}, "stringData": clients}));
    let server = Server::start(&ns, &[]);
    let signed = |secret: &str| {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), PUSH.as_bytes());
        let signature = format!("sha256={}", data_encoding::HEXLOWER.encode(tag.as_ref()));
        server.anonymous(&ns).with_header("x-hub-signature-256", &signature)
    };
    let here = "/api/v1/events/{ns}/";
    signed("second").send("POST", here, PUSH).has_status(401);
    signed("first").send("POST", here, PUSH.replace("4f2a", "0000")).has_status(401);
    signed("first").send("POST", here, " ".repeat((2 << 20) + 1)).has_status(413);
    signed("first").send("POST", &format!("/api/v1/events/{}/", elsewhere.name), PUSH).has_status(403);
    signed("first").get("/api/v1/workflow-event-bindings/{ns}").has_status(401);
    let idle = server.anonymous(&ns).with_header("x-gitlab-token", "second");
    assert_contains(&idle.send("POST", here, PUSH).has_status(403), ":idle");
    assert_eq!(ns.all("Workflow").list(), [] as [Value; 0]);

    signed("first").with_header("x-hook-uuid", "private").send("POST", here, PUSH).has_status(200);
    let metadata = &ns.all("Workflow").list()[0]["metadata"];
    assert!(text(&metadata["labels"]["workflows.argoproj.io/creator"]).ends_with(&name));
    assert!(!text(&metadata["annotations"]["headers"]).contains("private"));
}
