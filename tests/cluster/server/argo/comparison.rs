//! The same requests to the stock Argo Server and to ours, which share a namespace and an archive.

use crate::archive::{Archive, Kind, finished, names, uid};
use crate::harness::*;
use crate::server::{Client, Server, template_spec};

/// They say how an object is stored, and not what it is.
const IGNORED: [&str; 3] = ["managedFields", "resourceVersion", "podreeve.dev/state"];

/// In a request, `{own}` stands for a word that differs between the servers, so that each changes its own objects.
struct Pair {
    theirs: Client,
    ours: Client,
    differences: Vec<String>,
}

impl Pair {
    fn both(&self) -> [(&Client, &'static str); 2] {
        [(&self.theirs, "theirs"), (&self.ours, "ours")]
    }

    fn note(&mut self, request: &str, [theirs, ours]: [Value; 2]) {
        if theirs != ours {
            self.differences.push(format!("{request}\n  Argo: {theirs}\n  ours: {ours}"));
        }
    }

    /// Compares the statuses, the codes of failures, and these parts of successes. An empty pointer means all.
    fn compare(&mut self, request: &str, body: &Value, pointers: &[&str]) {
        let (method, path) = request.split_once(' ').unwrap();
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let answers = self.both().map(|(client, own)| {
            let answer = client.send(method, &path.replace("{own}", own), body.replace("{own}", own));
            let body: Value = serde_json::from_str(&answer.body.replace(own, "{own}")).unwrap_or_default();
            if answer.status != 200 {
                return json!([
                    answer.status,
                    body["code"],
                    body["message"].is_string(),
                    body["error"]["grpc_code"]
                ]);
            }
            pointers.iter().map(|pointer| essence(body.pointer(pointer).unwrap_or(&Value::Null))).collect()
        });
        self.note(request, answers);
    }

    fn compare_whole(&mut self, path: &str) {
        self.compare(&format!("GET {path}"), &Value::Null, &[""]);
    }
}

/// Without the ignored fields, and those that a client cannot tell from absent ones.
fn essence(value: &Value) -> Value {
    match value {
        Value::Array(all) => all.iter().map(essence).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, _)| !IGNORED.contains(&key.as_str()));
            let kept = kept.map(|(key, value)| (key.clone(), essence(value)));
            Value::Object(
                kept.filter(|(_, value)| ![Value::Null, json!({}), json!(""), json!(false)].contains(value))
                    .collect(),
            )
        }
        other => other.clone(),
    }
}

#[test]
fn both_servers_give_the_same_answers() {
    let archive = Archive::new(Kind::Postgres);
    let ns = &archive.ns;
    archive.name_database_in_settings();
    let at = |day: u8, team: &str| {
        let times = json!({"startedAt": format!("2024-05-0{day}T07:00:00Z"), "finishedAt": format!("2024-05-0{day}T08:00:00Z")});
        json!({"metadata": {"labels": {"team": team}}, "status": times})
    };
    let gone = archive.add_finished("gone-1", at(1, "red"));
    archive.add_finished("gone-2", at(2, "blue"));
    archive.add_finished("kept", at(3, "red"));
    for (name, mut patch) in [("live-1", at(4, "red")), ("live-2", at(5, "blue"))] {
        patch["metadata"]["labels"]["workflows.argoproj.io/workflow-archiving-status"] = Value::Null;
        ns.all("Workflow").create(finished(name, patch));
    }
    let mut ours = Server::start(ns, &["--managed-namespace", &ns.name]);
    archive.settle(&mut ours.process);
    ["gone-1", "gone-2"].into_iter().for_each(|name| archive.remove(name));
    let theirs = Server::start_argo(ns);
    let user = ours.editor(ns);
    let stock = theirs.anonymous(ns).with_header("authorization", user.credential());
    wait_until("Argo's list", || items(&stock.get("/api/v1/workflows/{ns}").json()["items"]).count() == 5);

    let mut pair = Pair { theirs: stock, ours: user, differences: Vec::new() };
    reads(&mut pair, uid(&gone));
    pages(&mut pair);
    streams(&mut pair);
    definitions(&mut pair);
    actions(&mut pair, ns);
    assert!(pair.differences.is_empty(), "{}", pair.differences.join("\n"));
}

fn reads(pair: &mut Pair, uid: &str) {
    for rest in [
        "/live-1",
        "/gone-1",
        "/absent",
        "/live-1?fields=metadata.name,status.phase",
        "/live-1?fields=-status.nodes,spec",
        "?listOptions.limit=2&listOptions.fieldSelector=ext.showRemainingItemCount%3Dtrue",
        "?listOptions.continue=x",
        "?listOptions.limit=x",
    ] {
        pair.compare_whole(&format!("/api/v1/workflows/{{ns}}{rest}"));
    }
    // Argo gives a list that has no limit a `continue`, though nothing follows.
    for rest in [
        "",
        "?fields=items.metadata.name,items.status.phase",
        "?fields=-items.spec,items.status.nodes",
        "?listOptions.labelSelector=team%3Dred",
        "?listOptions.labelSelector=team+notin+(red)",
        "?listOptions.labelSelector=team%3Dnone",
        "?listOptions.fieldSelector=metadata.name%3Dlive-1",
        "?listOptions.fieldSelector=metadata.name%3Dgone&nameFilter=Prefix",
        "?listOptions.fieldSelector=metadata.name%3D-2&nameFilter=Contains",
        "?listOptions.fieldSelector=spec.startedAt>2024-05-02T07:00:00Z",
        "?listOptions.fieldSelector=status.phase%3DFailed",
    ] {
        pair.compare(&format!("GET /api/v1/workflows/{{ns}}{rest}"), &Value::Null, &["/items"]);
    }
    for rest in [
        "?namespace={ns}",
        "?namespace={ns}&namePrefix=gone",
        "?namespace={ns}&listOptions.limit=1&listOptions.continue=1",
        &format!("/{uid}?namespace={{ns}}"),
        "/?namespace={ns}&name=gone-2",
        "/00000000-0000-0000-0000-000000000000?namespace={ns}",
        "-label-values?namespace={ns}&listOptions.labelSelector=workflows.argoproj.io/phase",
    ] {
        pair.compare_whole(&format!("/api/v1/archived-workflows{rest}"));
    }
    pair.compare("GET /api/v1/info", &Value::Null, &["/managedNamespace"]);
    pair.compare_whole("/api/v1/absent");
    pair.compare("PATCH /api/v1/workflows/{ns}/live-1", &Value::Null, &[]);
    let keys = |(client, _): (&Client, _)| {
        client
            .get("/api/v1/version")
            .json()
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect::<std::collections::BTreeSet<_>>()
    };
    pair.note("the version's fields", pair.both().map(|it| json!(keys(it))));
}

/// Argo's list ends early unless it is asked to count, so the pages are compared one by one and not by following it.
fn pages(pair: &mut Pair) {
    let path =
        |from: &str| format!("/api/v1/workflows/{{ns}}?listOptions.limit=2&listOptions.continue={from}");
    let (mut seen, mut from) = (Vec::new(), Some(String::new()));
    while let Some(token) = from {
        pair.compare(&format!("GET {}", path(&token)), &Value::Null, &["/items"]);
        let page = pair.ours.get(&path(&token)).json();
        seen.extend(names(items(&page["items"])));
        from = page["metadata"]["continue"].as_str().map(String::from);
    }
    assert_eq!(seen, ["live-2", "live-1", "kept", "gone-2", "gone-1"]);
}

fn streams(pair: &mut Pair) {
    let watch = "/api/v1/workflow-events/{ns}?listOptions.fieldSelector=metadata.name%3Dlive-1";
    for (accept, rest) in [
        ("*/*", ""),
        ("text/event-stream", "&listOptions.resourceVersion=0"),
        ("*/*", "&fields=result.type,result.object.status.phase"),
    ] {
        let firsts = pair.both().map(|(client, _)| {
            let mut stream = client.with_header("accept", accept).stream(&format!("{watch}{rest}"));
            let line = stream.line().unwrap();
            let (before, message) = line.split_at(line.find('{').unwrap());
            let kind = stream.response.headers()["content-type"].to_str().unwrap();
            json!([kind, before, essence(&serde_json::from_str(message).unwrap())])
        });
        pair.note(&format!("a watch as {accept} with {rest:?}"), firsts);
    }
    let ends = pair.both().map(|(client, _)| {
        let mut stream = client.stream(&format!("{watch}&listOptions.timeoutSeconds=1"));
        std::iter::from_fn(|| stream.line()).last().map(|line| serde_json::from_str(&line).unwrap()).unwrap()
    });
    pair.note("the end of a watch", ends);
    pair.compare_whole("/api/v1/workflows/{ns}/absent/log");
}

fn definitions(pair: &mut Pair) {
    let cron = json!({"schedules": ["0 0 1 1 *"], "workflowSpec": template_spec()});
    for (route, key, spec, broken) in [
        ("workflow-templates", "template", template_spec(), json!({"entrypoint": "absent"})),
        (
            "cron-workflows",
            "cronWorkflow",
            cron,
            json!({"schedules": ["never"], "workflowSpec": template_spec()}),
        ),
    ] {
        let (path, parts) = (format!("/api/v1/{route}/{{ns}}"), ["/metadata/name", "/spec", "/kind"]);
        let body = |spec: &Value| json!({key: {"metadata": {"name": "{own}"}, "spec": spec}});
        pair.compare_whole(&path);
        for (method, rest, body) in [
            ("POST", "/lint", body(&spec)),
            ("POST", "/lint", body(&broken)),
            ("POST", "", body(&broken)),
            ("GET", "/{own}", Value::Null),
            ("POST", "", body(&spec)),
            ("POST", "", body(&spec)),
            ("GET", "/{own}", Value::Null),
            ("DELETE", "/absent", Value::Null),
        ] {
            pair.compare(&format!("{method} {path}{rest}"), &body, &parts);
        }
    }
    for action in ["suspend", "resume"] {
        pair.compare(
            &format!("PUT /api/v1/cron-workflows/{{ns}}/{{own}}/{action}"),
            &json!({}),
            &["/metadata/name"],
        );
    }
    pair.compare("DELETE /api/v1/cron-workflows/{ns}/{own}", &Value::Null, &[""]);
    let stale =
        json!({"template": {"metadata": {"name": "{own}", "resourceVersion": "1"}, "spec": template_spec()}});
    pair.compare("PUT /api/v1/workflow-templates/{ns}/{own}", &stale, &[]);
}

fn actions(pair: &mut Pair, ns: &Namespace) {
    let body = |entrypoint: &str| {
        let spec = json!({"entrypoint": entrypoint, "templates": [{"name": "main", "suspend": {}}]});
        json!({"workflow": {"metadata": {"name": "{own}"}, "spec": spec}})
    };
    let from = |kind: &str, name: &str| {
        let options =
            json!({"name": "{own}-run", "parameters": ["word=given"], "labels": "a=b", "annotations": "c=d"});
        json!({"resourceKind": kind, "resourceName": name, "submitOptions": options})
    };
    let parts = ["/metadata/name", "/metadata/labels/a", "/metadata/annotations/c", "/spec", "/kind"];
    for (rest, body) in [
        ("/lint", body("main")),
        ("/lint", body("absent")),
        ("", body("absent")),
        ("", json!({})),
        ("", json!({"workflow": 3})),
        ("", body("main")),
        ("", body("main")),
        ("/submit", from("Pod", "{own}")),
        ("/submit", from("WorkflowTemplate", "{own}")),
    ] {
        pair.compare(&format!("POST /api/v1/workflows/{{ns}}{rest}"), &body, &parts);
    }
    let workflows = ["theirs", "ours"].map(|name| Workflow::named(ns, name));
    workflows.iter().for_each(|workflow| _ = workflow.reaches("", "Running"));
    let parts = ["/metadata/name", "/spec/suspend", "/spec/shutdown"];
    for (rest, body) in [
        ("absent/suspend", json!({})),
        ("{own}/retry", json!({})),
        ("{own}/set", json!({"nodeFieldSelector": "templateName=main", "message": "seen"})),
        ("{own}/suspend", json!({})),
        ("{own}/terminate", json!({})),
    ] {
        pair.compare(&format!("PUT /api/v1/workflows/{{ns}}/{rest}"), &body, &parts);
    }
    workflows.iter().for_each(|workflow| _ = workflow.ends("Failed"));
    let origin = "/metadata/labels/workflows.argoproj.io~1resubmitted-from-workflow";
    pair.compare(
        "PUT /api/v1/workflows/{ns}/{own}/resubmit",
        &json!({}),
        &["/metadata/generateName", origin],
    );
    for name in ["{own}", "absent"] {
        pair.compare(&format!("DELETE /api/v1/workflows/{{ns}}/{name}"), &Value::Null, &[""]);
    }
}
