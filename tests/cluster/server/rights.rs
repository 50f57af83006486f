//! Nobody reads or changes through the server what the cluster would refuse them.

use std::thread;

use super::{Client, Server, account, template_spec};
use crate::archive::{Archive, Kind, finished, names, uid};
use crate::harness::*;

const INSTANCE_ID: &str = "workflows.argoproj.io/controller-instanceid";
/// It is in every object that the test makes, and must be in no refusal.
const SECRET: &str = "confidential";

/// Each is a method, a path below `/api/v1`, and the name of a body. Someone with the rights may send them in this order.
const IN_NAMESPACE: &[&str] = &[
    "GET workflows/{ns}",
    "GET workflows/{ns}/live",
    "GET workflows/{ns}/@latest",
    "GET workflows/{ns}/gone",
    "GET workflows/{ns}/gone?uid={uid}",
    "GET workflows/{ns}/live/log",
    "GET workflows/{ns}/gone/log",
    "GET workflows/{ns}/live/pod/log",
    "GET workflows/{ns}/live/why",
    "GET workflows/{ns}/gone/why",
    "GET workflows/{ns}/live/timeline",
    "GET workflows/{ns}/gone/timeline",
    "GET workflows/{ns}/live/top",
    "GET history/{ns}/library",
    "GET workflow-events/{ns}",
    "GET stream/events/{ns}",
    "GET archived-workflows?namespace={ns}",
    "GET archived-workflows?listOptions.fieldSelector=metadata.namespace%3D{ns}",
    "GET archived-workflows/{uid}",
    "GET archived-workflows/{uid}?namespace={elsewhere}",
    "GET archived-workflows/?namespace={ns}&name=gone",
    "GET archived-workflows-label-keys?namespace={ns}",
    "GET archived-workflows-label-values?namespace={ns}&listOptions.labelSelector=team",
    "GET workflow-templates/{ns}",
    "GET workflow-templates/{ns}/library",
    "GET cron-workflows/{ns}",
    "GET cron-workflows/{ns}/library",
    "POST workflows/{ns} workflow",
    "POST workflows/{ns} dry-run",
    "POST workflows/{ns}/submit submit",
    "PUT workflows/{ns}/live/set step",
    "PUT workflows/{ns}/live/suspend",
    "PUT workflows/{ns}/live/resume",
    "PUT workflows/{ns}/live/stop",
    "PUT workflows/{ns}/live/terminate",
    "PUT workflows/{ns}/live/resubmit",
    "PUT workflows/{ns}/failed/retry",
    "DELETE workflows/{ns}/live",
    "PUT archived-workflows/{uid}/resubmit",
    "PUT archived-workflows/{uid}/retry",
    "DELETE archived-workflows/{uid}",
    "POST workflow-templates/{ns} template",
    "PUT workflow-templates/{ns}/library stored-template",
    "DELETE workflow-templates/{ns}/library",
    "POST cron-workflows/{ns} cron",
    "PUT cron-workflows/{ns}/library stored-cron",
    "PUT cron-workflows/{ns}/library/suspend",
    "PUT cron-workflows/{ns}/library/resume",
    "DELETE cron-workflows/{ns}/library",
];

/// Rights in one namespace are not enough for these.
const CLUSTER_WIDE: &[&str] = &[
    "GET workflows/",
    "GET workflow-events/",
    "GET stream/events/",
    "GET workflow-templates/",
    "GET cron-workflows/",
    "GET archived-workflows",
    "GET archived-workflows/?name=gone",
    "GET archived-workflows-label-keys",
    "GET archived-workflows-label-values?listOptions.labelSelector=team",
    "GET cluster-workflow-templates",
    "GET cluster-workflow-templates/library",
    "POST cluster-workflow-templates template",
    "PUT cluster-workflow-templates/library stored-template",
    "DELETE cluster-workflow-templates/library",
];

/// These tell nothing of the cluster, and are for anyone whom it knows.
const FOR_ANY_USER: &[&str] = &[
    "GET info",
    "GET version",
    "GET userinfo",
    "POST workflows/{ns}/lint workflow",
    "POST workflow-templates/{ns}/lint template",
    "POST cluster-workflow-templates/lint template",
    "POST cron-workflows/{ns}/lint cron",
];

/// The status, and the body of a refusal. A stream that is allowed does not end.
fn send(client: &Client, request: &str, bodies: &Value) -> (u16, String) {
    let mut words = request.split(' ');
    let (method, path) = (words.next().unwrap(), format!("/api/v1/{}", words.next().unwrap()));
    let path = path.replace("{uid}", text(&bodies["uid"])).replace("{elsewhere}", text(&bodies["elsewhere"]));
    let body = words.next().map(|name| bodies[name].to_string()).unwrap_or_default();
    let response = client.request(method, &path, body).unwrap();
    match response.status().as_u16() {
        200 => (200, String::new()),
        status => (status, RUNTIME.block_on(response.text()).unwrap()),
    }
}

/// The server has an administrator's client certificate, so each refusal also shows that it does not lend that.
#[test]
fn every_route_is_refused_to_those_who_lack_the_right() {
    let kubeconfig = std::fs::read_to_string(state().join("kubeconfig")).unwrap();
    assert_contains(&kubeconfig, "client-certificate");
    let (archive, elsewhere) = (Archive::new(Kind::Sqlite), Namespace::new());
    let ns = &archive.ns;
    // It serves every namespace. The ID keeps its archiver from other tests' workflows, and the controller from these.
    archive.configure("instanceID", &ns.name);
    let mut server = Server::start(ns, &[&archive.database_flag()]);
    let labels =
        json!({INSTANCE_ID: ns.name, "team": SECRET, "workflows.argoproj.io/workflow-template": "library"});
    let in_phase = |name: &str, phase: &str| json!({"metadata": {"labels": labels}, "status": {"phase": phase, "message": SECRET, "nodes": {name: {"phase": phase}}}});
    let gone = archive.add_finished("gone", in_phase("gone", "Failed"));
    archive.add_finished("failed", in_phase("failed", "Failed"));
    let mut live = finished("live", in_phase("live", "Running"));
    live["metadata"]["labels"] = labels.clone();
    json_patch::merge(
        &mut live,
        &json!({"status": {"finishedAt": null, "nodes": {"live": {"finishedAt": null}}}}),
    );
    ns.all("Workflow").create(live);
    archive.settle(&mut server.process);
    archive.remove("gone");
    let cron = json!({"schedules": ["0 0 1 1 *"], "workflowSpec": template_spec()});
    let store = |kind, spec| {
        ns.all(kind).create(json!({"metadata": {"name": "library", "labels": labels}, "spec": spec}))
    };
    let new = |spec| json!({"metadata": {"generateName": "new-"}, "spec": spec});
    let bodies = json!({
        "uid": uid(&gone),
        "elsewhere": elsewhere.name,
        "workflow": {"workflow": new(template_spec())},
        "dry-run": {"workflow": new(template_spec()), "createOptions": {"dryRun": ["All"]}},
        "submit": {"resourceKind": "WorkflowTemplate", "resourceName": "library"},
        "step": {"nodeFieldSelector": "templateName=main", "message": "seen", "step": "main"},
        "template": {"template": new(template_spec())},
        "cron": {"cronWorkflow": new(cron.clone())},
        "stored-template": {"template": store("WorkflowTemplate", template_spec())},
        "stored-cron": {"cronWorkflow": store("CronWorkflow", cron)},
    });

    let mut wrong = Vec::new();
    let mut expect = |who: &str, client: &Client, requests: &[&str], status: u16| {
        for request in requests {
            let (actual, body) = send(client, request, &bodies);
            if actual != status || body.contains(SECRET) {
                wrong.push(format!("{who}: {request}: {actual} and not {status}: {body}"));
            }
        }
    };
    let (nobody, stranger) = (server.anonymous(ns), server.stranger(ns));
    let neighbour = nobody.with_header("authorization", server.editor(&elsewhere).credential());
    let guarded = [IN_NAMESPACE, CLUSTER_WIDE, &["PUT workflows/{ns}/live/restart step"]].concat();
    let all = [&guarded, FOR_ANY_USER, &["GET archived-workflows/absent"]].concat();
    let before = ns.all("Workflow").list();
    expect("no credential", &nobody, &all, 401);
    expect("a bad token", &nobody.with_token("bad"), &all, 401);
    expect("an empty token", &nobody.with_token(""), &all, 401);
    expect("a token after two spaces", &nobody.with_token(" bad"), &all, 401);
    expect("a password", &nobody.with_header("authorization", "Basic YTpi"), &all, 401);
    expect("no rights", &stranger, &guarded, 403);
    expect("rights elsewhere", &neighbour, &guarded, 403);
    let pretender =
        stranger.with_header("impersonate-group", "system:masters").with_header("impersonate-user", "admin");
    expect("another's name", &pretender, &IN_NAMESPACE[..2], 403);
    expect("no rights", &stranger, FOR_ANY_USER, 200);

    let rules =
        json!([{"apiGroups": ["argoproj.io"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    let changes: Vec<_> =
        IN_NAMESPACE.iter().copied().filter(|it| !it.starts_with("GET") || it.ends_with("/log")).collect();
    expect("a reader", &nobody.with_token(&account(ns, rules)), &changes, 403);
    assert_eq!(ns.all("Workflow").list(), before);

    let editor = server.editor(ns);
    expect("an editor", &editor, CLUSTER_WIDE, 403);
    expect("an editor", &editor, IN_NAMESPACE, 200);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_large_namespace_is_listed_from_memory_only_to_those_who_may_list_it() {
    const COUNT: usize = 504;
    let ns = Namespace::new();
    let add = |name: &str| {
        let labels = json!({"workflows.argoproj.io/workflow-archiving-status": null, "name": name});
        ns.all("Workflow").create(finished(name, json!({"metadata": {"labels": labels}})))
    };
    thread::scope(|scope| {
        for part in 0..4 {
            scope.spawn(move || (0..COUNT / 4).for_each(|index| _ = add(&format!("w-{part}-{index}"))));
        }
    });
    let server = Server::start(&ns, &[]);
    let (editor, stranger) = (server.editor(&ns), server.stranger(&ns));
    let path = "/api/v1/workflows/{ns}?fields=items.metadata.name";
    let listed = |rest: &str| names(items(&editor.get(&format!("{path}{rest}")).json()["items"]));
    stranger.get(path).has_status(403);
    assert_eq!(listed("").len(), COUNT);

    stranger.get(path).has_status(403);
    stranger.with_token("bad").get(path).has_status(401);
    editor.get("/api/v1/workflows/").has_status(403);
    assert_eq!(listed("&listOptions.labelSelector=name%3Dw-1-1"), ["w-1-1"]);
    add("later");
    ns.all("Workflow").delete("w-1-1");
    wait_until("the list to follow", || {
        listed("&listOptions.labelSelector=name+in+(later,w-1-1)") == ["later"]
    });

    for binding in names(&ns.all("RoleBinding").list()) {
        ns.all("RoleBinding").delete(&binding);
    }
    wait_until("the right to be gone", || editor.get(path).status == 403);
}
