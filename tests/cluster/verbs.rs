//! The daily verbs, against the real API server, kubelets and controller.

use std::fs;
use std::io::{BufRead, BufReader, Read};

use crate::artifacts::with_store;
use crate::harness::*;

fn submit<'a>(ns: &'a Namespace, flags: &[&str], spec: &str) -> Workflow<'a> {
    let words = [&["submit", "-", "-o", "name"], flags].concat();
    Workflow::named(ns, ns.podreeve_reading(&words, &ns.manifest(spec).to_string()).succeeds().trim())
}

#[test]
fn a_workflow_is_followed_and_retried_with_a_new_daemon() {
    let ns = Namespace::new();
    let workflow = submit(
        &ns,
        &["-p", "word=hello"],
        r#"
        arguments: {parameters: [{name: word}]}
        templates:
          - name: main
            steps:
              - [{name: db, template: db}, {name: once, template: once}]
              - [{name: flaky, template: flaky, arguments: {parameters: [{name: at, value: "{{steps.db.ip}}"}]}}]
          - {name: db, daemon: true, container: {sh: "mark db; exec httpd -f -p 8080 -h /marks"}}
          - {name: once, container: {sh: "mark once; printf 'no line end'"}}
          - name: flaky
            inputs: {parameters: [{name: at}]}
            retryStrategy: {limit: 1}
            container:
              sh: >-
                echo {{workflow.parameters.word}} {{retries}}; await go; echo bye;
                [ -e mended ] && until wget -qO- {{inputs.parameters.at}}:8080/mended; do sleep 1; done
        "#,
    );
    let mut follower = ns.command(&["logs", "-f", "@latest"]).spawn().unwrap();
    let (mut lines, mut logs) = (BufReader::new(follower.stdout.take().unwrap()), String::new());
    while !logs.contains("flaky(0): hello 0\n") {
        assert_ne!(lines.read_line(&mut logs).unwrap(), 0, "the logs ended with {logs:?}");
    }
    let page = ns.podreeve(&["get", "@latest", "-o", "wide"]).succeeds();
    assert_contains(&page, &format!("daemon, up at {}", text(&workflow.node("db")["podIP"])));
    assert_contains(&page, &workflow.pod_name("flaky(0)"));
    assert_contains(&ns.podreeve(&["retry", "@latest"]).exits(2).errors, "it is still Running");

    ns.marks.set("go");
    assert_contains(&ns.podreeve(&["wait", "@latest"]).exits(1).output, "child 'flaky' failed");
    lines.read_to_string(&mut logs).unwrap();
    Ran::from(follower.wait_with_output().unwrap()).succeeds();
    let all = "once: no line end\nflaky(0): hello 0\nflaky(0): bye\nflaky(1): hello 1\nflaky(1): bye\n";
    // The streams of two pods may cross.
    assert!(logs.len() == all.len() && all.lines().all(|line| logs.contains(line)), "{logs}");
    assert_eq!(ns.podreeve(&["logs", "@latest"]).succeeds(), all);
    assert_eq!(
        ns.podreeve(&["logs", "@latest", &workflow.pod_name("flaky(1)"), "--tail=1"]).succeeds(),
        "bye\n"
    );

    ns.marks.set("mended");
    let watched = ns.podreeve(&["retry", "@latest", "--watch"]).succeeds();
    assert_contains(&watched, "flaky(0) Succeeded");
    assert_eq!((ns.marks.count("once"), ns.marks.count("db")), (1, 2));
}

#[test]
fn workflows_are_suspended_resumed_ended_resubmitted_and_deleted() {
    let ns = Namespace::new();
    ns.create(
        r#"
        apiVersion: argoproj.io/v1alpha1
        kind: WorkflowTemplate
        metadata: {name: gate}
        spec:
          entrypoint: main
          onExit: moment
          templates:
            - name: main
              steps: [[{name: first, template: moment}], [{name: ask, template: ask}], [{name: last, template: moment}]]
            - {name: ask, suspend: {}, outputs: {parameters: [{name: answer, valueFrom: {supplied: {}}}]}}
            - {name: moment, suspend: {duration: "0"}}
        "#,
    );
    let run = |line: &str| ns.podreeve(&line.split(' ').collect::<Vec<_>>());
    assert_contains(&run("submit --from wftmpl/gate --entrypoint mian").exits(2).errors, "did you mean");
    run("submit --from wftmpl/gate --server-dry-run").succeeds();
    let [resumed, stopped, terminated, refused] =
        ["resumed", "stopped", "terminated", "refused"].map(|name| {
            run(&format!("submit --from workflowtemplate/gate --name {name} -l fate={name}")).succeeds();
            Workflow::named(&ns, name)
        });
    assert_contains(&run("submit --from wftmpl/gate --name stopped").exits(2).errors, "there is already");
    assert_eq!(run("list -o name").succeeds(), "refused\nterminated\nstopped\nresumed\n");
    for workflow in [&resumed, &stopped, &terminated, &refused] {
        workflow.reaches("ask", "Running");
    }

    run("suspend resumed").succeeds();
    assert_contains(&run("resume resumed").exits(2).errors, "pass -p answer=VALUE");
    run("resume resumed --node-field-selector displayName=ask -p answer=fine").succeeds();
    resumed.says("", "the workflow is suspended");
    assert_eq!(run("resume resumed").succeeds(), "workflow resumed resumed\n");
    assert_contains(&run("stop stopped absent").exits(2).errors, "there is no workflow \"absent\"");
    run("terminate -l fate=terminated").succeeds();
    run("stop refused --node-field-selector templateName=ask --message never").succeeds();
    assert_eq!(run("wait resumed stopped terminated refused").exits(1).output.lines().count(), 4);
    resumed.succeeds();
    assert_eq!((stopped.has_node(".onExit"), terminated.has_node(".onExit")), (true, false));
    refused.assert_node("ask", "Failed", "never");

    let again = Workflow::named(&ns, run("resubmit stopped --memoized -o name").succeeds().trim());
    again.reaches("ask", "Running");
    assert_eq!(again.node("first")["startedAt"], stopped.node("first")["startedAt"]);
    assert_eq!(run("delete --status Failed --dry-run").succeeds().lines().count(), 3);
    assert_eq!(run("delete --completed").succeeds().lines().count(), 4);
    assert_eq!(run("list -o name").succeeds().trim(), again.name);

    let mut watcher = ns.command(&["resubmit", "@latest", "--watch"]).spawn().unwrap();
    let mut lines = BufReader::new(watcher.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("ask Running")));
    run("delete --all").succeeds();
    assert_contains(&lines.last().unwrap(), "was deleted before it ended");
    Ran::from(watcher.wait_with_output().unwrap()).exits(1);
}

#[test]
fn logs_come_from_the_archive_once_the_pod_has_gone() {
    let ns = with_store("password");
    let manifest = ns.manifest(
        r#"
        podGC: {strategy: OnWorkflowCompletion}
        templates:
          - {name: main, steps: [[{name: kept, template: kept}, {name: lost, template: lost}]]}
          - {name: kept, archiveLocation: {archiveLogs: true}, container: {sh: "echo one; echo two"}}
          - {name: lost, container: {sh: "true"}}
        "#,
    );
    let followed = ns.podreeve_reading(&["submit", "-", "--log"], &manifest.to_string()).succeeds();
    assert_contains(&followed, "kept: one\nkept: two\n");
    wait_until("the pods to go", || ns.all("Pod").list().is_empty());

    let logs = |words: &[&str]| {
        ns.podreeve(&[&["logs", "@latest", "--archive-endpoint", "127.0.0.1:19000"], words].concat())
    };
    let all = logs(&[]).exits(0);
    assert_eq!(all.output, "kept: one\nkept: two\n");
    assert_contains(&all.errors, "the pod of lost has gone, and its log is not archived");
    assert_eq!(logs(&["kept", "--tail", "1", "--follow"]).succeeds(), "two\n");
    logs(&["lost"]).exits(2);
}

#[test]
fn a_user_without_permission_is_told_what_is_lacking() {
    let ns = Namespace::new();
    let mut config =
        podreeve_model::manifest::parse_text(&fs::read_to_string(state().join("kubeconfig")).unwrap())
            .unwrap();
    config["users"][0]["user"]["as"] = format!("system:serviceaccount:{}:default", ns.name).into();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();
    let errors = ns.podreeve(&["list", "--kubeconfig", file.path().to_str().unwrap()]).exits(2).errors;
    assert_contains(&errors, "no permission: user \"system:serviceaccount:");
    assert_contains(&errors, "cannot list resource \"workflows\"");
    assert_eq!(errors.lines().count(), 1);
}

/// The shared cluster cannot lose its CRDs, so this asks for a kind of Argo's that they leave out.
#[tokio::test]
async fn a_missing_crd_is_told_from_a_missing_object() {
    use podreeve::kubernetes::kinds::{Kind, WORKFLOWS};
    use podreeve::service::{Cluster, ClusterOptions};
    let options =
        ClusterOptions { kubeconfig: Some(state().join("kubeconfig")), ..ClusterOptions::default() };
    let cluster = Cluster::open(&options).await.unwrap();
    let absent = Kind { plural: "workflowtasksets", ..WORKFLOWS };
    assert_contains(&cluster.get(absent, "a").await.unwrap_err().to_string(), "has no CRD for");
    assert_contains(
        &cluster.list(absent, &Default::default()).await.unwrap_err().to_string(),
        "has no CRD for",
    );
    assert_contains(
        &cluster.get(WORKFLOWS, "a").await.unwrap_err().to_string(),
        "there is no workflow \"a\"",
    );
}

#[test]
fn templates_are_checked_against_each_other_and_the_cluster_before_any_is_stored() {
    let ns = Namespace::new();
    let template = |kind: &str, name: &str, body: Value| {
        let spec = json!({"entrypoint": "main", "templates": [body]});
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
    };
    let calling = |own: &str, other: &str, cluster_scope: bool| {
        let step = json!({"name": "a", "templateRef": {"name": other, "template": "main", "clusterScope": cluster_scope}});
        template("WorkflowTemplate", own, json!({"name": "main", "steps": [[step]]}))
    };
    let both = json!([calling("outer", "inner", false), calling("inner", &ns.name, true)]).to_string();
    let refused = ns.podreeve_reading(&["template", "create", "-"], &both).exits(2).errors;
    assert!(refused.contains("<stdin>:1:") && refused.contains(&ns.name), "{refused}");
    assert!(ns.all("WorkflowTemplate").list().is_empty());

    let shared =
        template("ClusterWorkflowTemplate", &ns.name, json!({"name": "main", "suspend": {"duration": "0"}}));
    ns.podreeve_reading(&["cluster-template", "create", "-"], &shared.to_string()).succeeds();
    let created = ns.podreeve_reading(&["template", "create", "-"], &both).succeeds();
    assert_eq!(created, "workflowtemplate outer created\nworkflowtemplate inner created\n");
    ns.podreeve(&["submit", "--from", "workflowtemplate/outer", "--wait"]).succeeds();
    assert_contains(
        &ns.podreeve_reading(&["template", "create", "-"], &both).exits(2).errors,
        "there is already",
    );

    let changed = calling("outer", &ns.name, true);
    ns.podreeve_reading(&["template", "update", "-"], &changed.to_string()).succeeds();
    let stored: Value =
        serde_json::from_str(&ns.podreeve(&["template", "get", "outer", "-o", "json"]).succeeds()).unwrap();
    assert_eq!(stored["spec"], changed["spec"]);
    assert_eq!(ns.podreeve(&["template", "list", "-o", "name"]).succeeds(), "inner\nouter\n");
    assert_contains(&ns.podreeve(&["cwft", "list"]).succeeds(), &ns.name);

    let partly = ns.podreeve(&["template", "delete", "absent", "inner"]).exits(2);
    assert_eq!(partly.output, "workflowtemplate inner deleted\n");
    assert_eq!(ns.podreeve(&["template", "delete", "--all", "--instanceid=other"]).succeeds(), "");
    assert_eq!(ns.podreeve(&["template", "delete", "--all"]).succeeds(), "workflowtemplate outer deleted\n");
    ns.podreeve(&["cluster-template", "delete", &ns.name]).succeeds();
    assert!(Collection::cluster_wide("ClusterWorkflowTemplate").find(&ns.name).is_none());
}

#[test]
fn an_instance_id_limits_the_verbs_and_leads_why_to_its_controller_in_any_namespace() {
    let (ns, installed) = (Namespace::new(), Namespace::new());
    let (flag, spec) = (&*format!("--instanceid={}", ns.name), "templates: [{name: wait, suspend: {}}]");
    let (theirs, ours) = (submit(&ns, &[flag], spec), submit(&ns, &[], spec));
    assert_eq!(ns.podreeve(&["list", "-o", "name"]).succeeds().lines().count(), 2);
    for words in [["list", "--running"], ["get", "@latest"]] {
        assert_eq!(ns.podreeve(&[&words[..], &["-o", "name", flag]].concat()).succeeds().trim(), theirs.name);
    }
    assert_contains(
        &ns.podreeve(&["delete", &ours.name, flag]).exits(2).errors,
        "does not have the instance ID",
    );

    // What a controller with that ID leaves behind when it stops.
    installed
        .all("ConfigMap")
        .create(json!({"metadata": {"name": "podreeve"}, "data": {"instanceID": ns.name}}));
    let lease = json!({"holderIdentity": "gone", "renewTime": "2020-01-01T00:00:00.000000Z"});
    installed.all("Lease").create(json!({"metadata": {"name": "podreeve"}, "spec": lease}));
    let report: Value =
        serde_json::from_str(&ns.podreeve(&["why", "@latest", flag, "-o", "json"]).succeeds()).unwrap();
    let finding = &report["findings"][0];
    assert_eq!([&finding["cause"], &finding["since"]], ["no-controller", "2020-01-01T00:00:00Z"]);
    assert_contains(text(&finding["advice"][0]), &format!("-n {}", installed.name));
}

#[test]
fn artifacts_are_copied_as_they_are_stored() {
    let ns = with_store("password");
    let workflow = ns.submit(
        r#"
        templates:
          - name: make
            container: {sh: "mkdir -p /tmp/site/css; echo red >/tmp/site/css/a; echo one >/tmp/note"}
            outputs:
              artifacts:
                - {name: note, path: /tmp/note}
                - {name: site, path: /tmp/site, archive: {none: {}}}
                - {name: absent, path: /tmp/absent, optional: true}
        "#,
    );
    workflow.succeeds();
    let folder = tempfile::TempDir::new().unwrap();
    let top = folder.path().to_str().unwrap();
    let cp = |flags: &[&str]| {
        ns.podreeve(&[&["cp", "@latest", top, "--archive-endpoint=127.0.0.1:19000"], flags].concat())
            .succeeds()
    };
    let outputs = format!("{top}/{}/{1}/{1}/outputs", ns.name, workflow.name);
    assert_eq!(cp(&[]), format!("{outputs}/note/note.tgz\n{outputs}/site/site\n"));
    assert_eq!(tool(&["tar", "-xzOf", &format!("{outputs}/note/note.tgz")]).succeeds(), "one\n");
    assert_eq!(fs::read_to_string(format!("{outputs}/site/site/css/a")).unwrap(), "red\n");
    assert_eq!(cp(&["--artifact-name=note", "--path={templateName}"]), format!("{top}/make/note.tgz\n"));
}
