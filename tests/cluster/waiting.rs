//! Every wait has a stated reason, uses no retry, and ends when its cause does.

use crate::harness::*;

/// One step that may be retried, so that a test can see that it was not.
const RETRIABLE: &str =
    "templates: [{name: work, retryStrategy: {limit: 3, retryPolicy: Always}, container: {sh: mark ran}}]";

#[test]
fn twenty_steps_under_a_two_pod_quota_all_succeed_without_hammering() {
    let ns = Namespace::new();
    ns.limit(json!({"pods": "2"}));
    let workflow = ns.submit(
        r#"
        templates:
          - name: main
            steps: [[{name: work, template: work, withSequence: {count: 20}}]]
          - {name: work, container: {sh: "mark ran; await go"}}
        "#,
    );
    ns.marks.wait("ran", 2);
    workflow.wait_for("18 steps to give the quota as their reason", |status| {
        let waiting = |node: &&Value| node["type"] == "Pod" && text(&node["message"]).contains("quota");
        (nodes(status).iter().filter(waiting).count() == 18).then_some(())
    });
    ns.marks.set("go");
    let status = workflow.succeeds();

    assert_eq!(ns.marks.count("ran"), 20);
    let creates = ns.pod_creates();
    let refused = creates.iter().filter(|create| create["responseStatus"]["code"] != 201).count();
    assert_eq!(creates.len() - refused, 20);
    // Each pod's end starts the rests anew, which double from 0.1 s to 5 s. A slow node thus allows a few more.
    let seconds = time(&status["finishedAt"]).duration_since(time(&status["startedAt"])).as_secs() as usize;
    let doublings = (1 + 10 * seconds / 20).ilog2() as usize;
    assert!(refused <= 20 * (2 + doublings) + seconds / 5, "{refused} creates were refused in {seconds} s");
}

/// Checks that a step waits, and backs off, for as long as its pod is refused in this way.
#[track_caller]
fn check_waits_for(admission: Admission, words: &str) {
    let ns = Namespace::new();
    let webhook = Webhook::refusing(&ns, admission);
    let workflow = ns.submit(RETRIABLE);
    assert_eq!(workflow.says("(0)", words)["phase"], "Pending");
    let creates = wait_for("four creates", || Some(ns.pod_creates()).filter(|creates| creates.len() >= 4));
    let span =
        time(&creates[3]["requestReceivedTimestamp"]).duration_since(time(&creates[0]["stageTimestamp"]));
    // The rests are of 100, 200 and 400 ms.
    assert!(span.as_millis() >= 700, "four creates came within {span:#}");

    webhook.allow();
    workflow.succeeds();
    assert_eq!((workflow.has_node("(1)"), ns.marks.count("ran")), (false, 1));
}

#[test]
fn a_webhook_that_times_out_is_a_wait() {
    check_waits_for(Admission::NeverAnswer, "webhook");
}

#[test]
fn a_throttled_create_is_a_wait() {
    check_waits_for(
        Admission::Refuse { code: 429, reason: "TooManyRequests", message: "slow down" },
        "slow down",
    );
}

#[test]
fn a_conflict_on_the_quota_is_a_wait() {
    let message = r#"Operation cannot be fulfilled on resourcequotas "quota": the object has been modified"#;
    check_waits_for(Admission::Refuse { code: 409, reason: "Conflict", message }, "resourcequotas");
}

#[test]
fn an_unschedulable_pod_shows_why() {
    let ns = Namespace::new();
    let workflow =
        ns.submit("{nodeSelector: {pool: absent}, templates: [{name: work, container: {sh: 'true'}}]}");
    let node = workflow.says("", "Unschedulable");
    assert_contains(text(&node["message"]), "node affinity/selector");
    assert_eq!(node["phase"], "Pending");
}

#[test]
fn a_bad_image_shows_why() {
    let ns = Namespace::new();
    let workflow = ns
        .submit(&format!("templates: [{{name: work, container: {{sh: 'true', image: '{ABSENT_IMAGE}'}}}}]"));
    let node = workflow.says("", "ImagePull");
    assert_contains(text(&node["message"]), ABSENT_IMAGE);
    assert_eq!(node["phase"], "Pending");
}

#[test]
fn a_missing_secret_shows_why_and_the_step_runs_once_it_is_there() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        volumes: [{name: secret, secret: {secretName: late}}]
        templates:
          - name: main
            steps: [[{name: variable, template: variable}, {name: volume, template: volume}]]
          - name: variable
            container: {sh: echo $WORD, env: [{name: WORD, valueFrom: {secretKeyRef: {name: late, key: word}}}]}
          - name: volume
            container: {sh: cat /secret/word, volumeMounts: [{name: secret, mountPath: /secret}]}
        "#,
    );
    workflow.says("variable", r#"secret "late" not found"#);
    workflow.says("volume", r#"secret "late" not found"#);
    ns.create("{kind: Secret, metadata: {name: late}, stringData: {word: open}}");
    workflow.succeeds();
    assert_eq!((workflow.log("variable"), workflow.log("volume")), ("open\n".into(), "open".into()));
}

#[test]
fn a_volume_that_a_webhook_adds_shows_why_and_no_events_are_listed_for_that() {
    let ns = Namespace::new();
    let patch = r#"[
        JSONPatch{op: "add", path: "/spec/volumes/-", value: {"name": dyn("theirs"), "secret": dyn({"secretName": "late"})}},
        JSONPatch{op: "add", path: "/spec/containers/0/volumeMounts/-", value: {"name": "theirs", "mountPath": "/theirs"}}]"#;
    let _policy =
        ns.mutate_pods(&["CREATE"], patch, |pod| pod["spec"]["volumes"].to_string().contains("theirs"));
    let workflow =
        ns.submit("templates: [{name: work, container: {image: 'busybox:test', command: ['true']}}]");
    workflow.says("", r#"FailedMount: MountVolume.SetUp failed for volume "theirs""#);
    ns.create("{kind: Secret, metadata: {name: late}}");
    workflow.succeeds();
    assert!(
        !ns.controller_requests()
            .iter()
            .any(|it| it["verb"] == "list" && it["objectRef"]["resource"] == "events")
    );
}

#[test]
fn a_sandbox_that_cannot_be_made_shows_why_in_the_place_of_an_older_warning() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        securityContext: {sysctls: [{name: net.ipv4.ip_local_port_range, value: none}]}
        volumes: [{name: secret, secret: {secretName: late}}]
        templates: [{name: work, container: {sh: 'true', volumeMounts: [{name: secret, mountPath: /secret}]}}]
        "#,
    );
    workflow.says("", "FailedMount");
    ns.create("{kind: Secret, metadata: {name: late}}");
    workflow.says("", "FailedCreatePodSandBox");
    assert_contains(&ns.podreeve(&["why", &workflow.name]).succeeds(), "cannot give its pod a sandbox");
}

#[test]
fn a_mount_is_no_longer_the_reason_once_the_image_is_being_pulled() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        volumes: [{name: secret, secret: {secretName: late}}]
        templates: [{name: work, container: {sh: 'true', volumeMounts: [{name: secret, mountPath: /secret}]}}]
        "#,
    );
    workflow.says("", "FailedMount");
    // A real pull that lasts would hold up every other test's, since a kubelet pulls one image at a time.
    let pod = workflow.pod("")["metadata"].take();
    ns.all("Event").create(json!({
        "metadata": {"name": "pull"}, "type": "Normal", "reason": "Pulling", "lastTimestamp": "2100-01-01T00:00:00Z",
        "involvedObject": {"kind": "Pod", "namespace": ns.name, "name": pod["name"], "uid": pod["uid"]},
    }));
    workflow.says("", "PodInitializing");
}

#[test]
fn a_pod_that_is_invalid_is_an_error_with_the_api_servers_words() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        "templates: [{name: work, container: {sh: 'true', resources: {requests: {cpu: 2}, limits: {cpu: 1}}}}]",
    );
    workflow.ends("Error");
    workflow.assert_node("", "Error", "must be less than or equal to cpu limit");
    assert_eq!(ns.pod_creates().len(), 1);
}

#[test]
fn parallelism_bounds_what_runs_at_once_in_a_workflow_and_in_a_template() {
    for (workflow_limit, template_limit) in [(json!(2), Value::Null), (Value::Null, json!(2))] {
        let ns = Namespace::new();
        let mut manifest = ns.manifest(
            r#"
            templates:
              - name: main
                dag: {tasks: [{name: work, template: work, withSequence: {count: 5}}]}
              - {name: work, container: {sh: "mark change 1; await go; mark change -1"}}
            "#,
        );
        manifest["spec"]["parallelism"] = workflow_limit;
        manifest["spec"]["templates"][0]["parallelism"] = template_limit;
        let workflow = ns.submit_object(manifest);
        ns.marks.wait("change", 2);
        workflow.wait_for("the reason", |status| {
            nodes(status).iter().any(|node| text(&node["message"]).contains("parallelism is 2")).then_some(())
        });
        assert_eq!(workflow.pods().len(), 2);
        ns.marks.set("go");
        workflow.succeeds();

        let changes = ns.marks.lines("change");
        let running = changes.iter().scan(0, |running, change| {
            *running += change.parse::<i32>().unwrap();
            Some(*running)
        });
        assert_eq!((changes.len(), running.max()), (10, Some(2)));
    }
}
