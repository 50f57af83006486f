//! `podreeve why` names the right cause of each wait, failure and lingering pod.

use crate::harness::*;

/// Waits until `why` has a finding with this first line, and all of these words in it.
#[track_caller]
pub fn finds(ns: &Namespace, words: &[&str], heading: &str, expected: &[&str]) -> String {
    let mut last = String::new();
    wait_for(&format!("`why {}` to find {heading:?} with {expected:?}", words.join(" ")), || {
        let report = ns.podreeve(&[&["why"], words].concat()).succeeds();
        let is_it =
            |finding: &&str| finding.starts_with(heading) && expected.iter().all(|it| finding.contains(it));
        let found = report.split("\n\n").any(|finding| is_it(&finding));
        // Shown only if the test fails. Times aside, each report is there once.
        let headings: String = report.lines().filter(|line| !line.starts_with([' ', 'W'])).collect();
        if found || std::mem::replace(&mut last, headings) != last {
            eprintln!("{report}");
        }
        found.then_some(report)
    })
}

/// In order, and with no reason twice in a row.
fn event_reasons(ns: &Namespace, workflow: &Workflow) -> Vec<String> {
    let mut events = ns.all("Event").list();
    events.retain(|event| {
        event["involvedObject"]["name"] == workflow.name && event["source"]["component"] == "podreeve"
    });
    events.sort_by_key(|event| text(&event["metadata"]["resourceVersion"]).parse::<u64>().unwrap());
    let mut reasons: Vec<_> = events.iter().map(|event| text(&event["reason"]).to_owned()).collect();
    reasons.dedup();
    reasons
}

#[test]
fn each_step_of_one_workflow_has_its_own_cause() {
    let ns = Namespace::new();
    let holder =
        ns.submit("{synchronization: {mutexes: [{name: door}]}, templates: [{name: hold, suspend: {}}]}");
    holder.reaches("", "Running");
    let workflow = ns.submit(&format!(
        r#"
        podSpecPatch: "terminationGracePeriodSeconds: 1"
        volumes: [{{name: secret, secret: {{secretName: unmade}}}}]
        templates:
          - name: main
            dag:
              tasks:
                - {{name: unplaced, template: unplaced}}
                - {{name: unpulled, template: unpulled}}
                - {{name: variable, template: variable}}
                - {{name: volume, template: volume}}
                - {{name: server, template: server}}
                - {{name: flaky, template: flaky}}
                - {{name: locked, template: locked}}
                - {{name: narrow, template: narrow}}
                - {{name: approve, template: approve}}
                - {{name: last, template: approve, depends: approve}}
          - {{name: unplaced, pendingTimeout: 1h, nodeSelector: {{pool: absent}}, container: {{sh: "true"}}}}
          - {{name: unpulled, container: {{sh: "true", image: "{ABSENT_IMAGE}"}}}}
          - name: variable
            container: {{sh: "true", env: [{{name: A, valueFrom: {{secretKeyRef: {{name: unmade, key: a}}}}}}]}}
          - {{name: volume, container: {{sh: "true", volumeMounts: [{{name: secret, mountPath: /secret}}]}}}}
          - {{name: server, daemon: true, container: {{sh: await go, readinessProbe: {{tcpSocket: {{port: 81}}}}}}}}
          - {{name: flaky, retryStrategy: {{limit: 1, backoff: {{duration: 1h}}}}, container: {{sh: exit 3}}}}
          - {{name: locked, synchronization: {{mutexes: [{{name: door}}]}}, container: {{sh: "true"}}}}
          - {{name: narrow, parallelism: 1, steps: [[{{name: one, template: work}}, {{name: two, template: work}}]]}}
          - {{name: work, container: {{sh: "sleep 600 & await one"}}}}
          - {{name: approve, suspend: {{}}}}
        "#
    ));
    let check = |heading, expected: &[&str]| finds(&ns, &[&workflow.name], heading, expected);
    check("scheduling: unplaced", &["node affinity/selector", "when its pendingTimeout fails it"]);
    check("image: unpulled", &["cannot be pulled", ABSENT_IMAGE, "no deadline is set"]);
    check("configuration: variable", &[r#"secret "unmade" not found"#]);
    check("configuration: volume", &["FailedMount", r#"secret "unmade" not found"#]);
    check("readiness: server", &["readinessProbe"]);
    check("back-off: flaky", &["exit code 3", ", in 5", "when the next attempt starts"]);
    check("lock: locked", &["Mutex/door", &format!("held by workflow {}/{}", ns.name, holder.name)]);
    check("parallelism: narrow", &["template's parallelism of 1"]);
    check("running: narrow/one", &["─sleep 600"]);
    check("suspension: approve", &[&format!("podreeve resume {} -n {}", workflow.name, ns.name)]);
    check("not-started: ", &["last", "narrow/two"]);
    finds(&ns, &[&format!("pod/{}", workflow.pod_name("unplaced"))], "scheduling: unplaced", &[]);

    ns.podreeve(&["debug", &workflow.name, "two", "--before"]).succeeds();
    ns.marks.set("one");
    check("hold: narrow/two", &["before its command", "when the hold expires", "--release"]);
    workflow.edit(json!({"suspend": true}));
    check("suspension: the workflow", &["Since", "podreeve resume"]);
    let reasons = event_reasons(&ns, &workflow);
    for reason in ["WorkflowRunning", "WorkflowNodeWaiting", "WorkflowNodeFailed", "WorkflowSuspended"] {
        assert!(reasons.iter().any(|told| told == reason), "{reason} is not among {reasons:?}");
    }
}

#[test]
fn a_full_quota_is_one_finding_and_a_stop_shows_who_ignores_it() {
    let ns = Namespace::new();
    ns.limit(json!({"pods": "1"}));
    let workflow = ns.submit(
        r#"
        podSpecPatch: "terminationGracePeriodSeconds: 600"
        templates:
          - {name: main, steps: [[{name: work, template: work, withSequence: {count: 9}}]]}
          - {name: work, container: {sh: "trap '' TERM; mark started; await go"}}
        "#,
    );
    ns.marks.wait("started", 1);
    finds(&ns, &[&workflow.name], "quota: work(", &["and 5 more", "limited: pods=1"]);
    workflow.edit(json!({"shutdown": "Stop"}));
    finds(
        &ns,
        &[&workflow.name],
        "stopping: work(",
        &["has been stopped", "IGNORES SIGTERM", "when they are killed"],
    );

    ns.marks.set("go");
    workflow.ends("Failed");
    finds(&ns, &[&workflow.name], "stopped: the workflow", &["cut short"]);
    wait_until("the last Event", || {
        event_reasons(&ns, &workflow).last().is_some_and(|it| it == "WorkflowFailed")
    });
    assert_eq!(
        event_reasons(&ns, &workflow),
        ["WorkflowRunning", "WorkflowNodeWaiting", "WorkflowStopping", "WorkflowFailed"]
    );
    let chart = ns.podreeve(&["timeline", &workflow.name]).succeeds();
    ["9 attempts", "QUEUED", "RUNNING", "STOPPING", "iB", "stopped"]
        .iter()
        .for_each(|it| assert_contains(&chart, it));
}

#[test]
fn a_failure_comes_with_its_last_log_lines() {
    let ns = Namespace::new();
    let workflow =
        ns.submit("templates: [{name: work, container: {sh: 'seq 100; echo disk is full; exit 7'}}]");
    workflow.ends("Failed");
    let report = finds(&ns, &["@latest"], "exited: w-", &["exit code 7", "100\n", "disk is full"]);
    assert!(!report.contains(" 50\n"), "{report}");
}

#[test]
fn pods_that_others_made_are_found_lingering_and_left_as_they_are() {
    let ns = Namespace::new();
    let container = |name: &str, script: &str| {
        let resources = json!({"requests": {"cpu": "5m", "memory": "8Mi"}});
        json!({"name": name, "image": "busybox:test", "command": ["sh", "-c", script], "resources": resources})
    };
    let spec = |containers: &[Value]| json!({"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": containers});
    let pods = ns.all("Pod");
    let template = json!({"spec": spec(&[container("work", "true"), container("proxy", "sleep 600")])});
    ns.all("Job").create(json!({"metadata": {"name": "job"}, "spec": {"template": template}}));
    let labels = json!({"workflows.argoproj.io/workflow": "theirs"});
    let argos = spec(&[container("wait", "sleep 600"), container("main", "exit 4")]);
    pods.create(json!({"metadata": {"name": "argos", "labels": labels}, "spec": argos}));
    let done = ns.submit("templates: [{name: nothing, suspend: {duration: '0'}}]");
    done.succeeds();
    let owner = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": done.name, "uid": done.object()["metadata"]["uid"]});
    let sleeper = spec(&[container("main", "sleep 600")]);
    pods.create(json!({"metadata": {"name": "orphan", "ownerReferences": [owner]}, "spec": sleeper}));
    pods.create(json!({"metadata": {"name": "busy"}, "spec": sleeper}));
    let mut unplaced = sleeper.clone();
    unplaced["nodeSelector"] = json!({"pool": "absent"});
    pods.create(json!({"metadata": {"name": "kept", "finalizers": ["example.com/keep"]}, "spec": unplaced}));
    pods.delete("kept");

    let check = |heading: &str, pod: &str, expected: &[&str]| {
        finds(&ns, &["--lingering"], &format!("{heading}: {}/{pod}", ns.name), expected)
    };
    check("main-ended", "job-", &["work exited with code 0", "still run: proxy", "0.01 cpu, 16 MiB memory"]);
    check("main-ended", "argos", &["main exited with code 4", "kubectl logs argos -c wait"]);
    check("owner-finished", "orphan", &[&format!("its Workflow, {}, is Succeeded", done.name)]);
    let report = check("stuck-terminating", "kept", &["example.com/keep"]);
    assert_contains(&report, "4 of 5");
    finds(&ns, &["--lingering", "-A"], &format!("main-ended: {}/argos", ns.name), &[]);
    finds(&ns, &["pod/argos"], "main-ended", &["still run: wait"]);
    finds(&ns, &["pod/busy"], "running", &["0.005 cpu, 8 MiB memory"]);
    assert_eq!(running_containers(&pods.get("argos")), ["wait"]);
    pods.patch("kept", json!({"metadata": {"finalizers": null}}));
}
