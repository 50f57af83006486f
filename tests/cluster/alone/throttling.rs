//! An API server that answers 429 is left in peace for as long as it asks.

use std::process::Child;

use crate::harness::*;

/// Has the API server's own flow control turn away the controller's pod creates in one namespace.
struct Jail {
    name: String,
    /// A level with no seats still serves one request at a time. This is that one, whose body never ends.
    sitter: Child,
}

impl Jail {
    fn new(namespace: &Namespace) -> Self {
        let name = &namespace.name;
        let limited = json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
        Collection::cluster_wide("PriorityLevelConfiguration")
            .create(json!({"metadata": {"name": name}, "spec": {"type": "Limited", "limited": limited}}));
        let controller = json!({
            "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": "podreeve", "name": "podreeve"}}],
            "resourceRules": [{"verbs": ["create"], "apiGroups": [""], "resources": ["pods"], "namespaces": [name]}],
        });
        let sitter = json!({
            "subjects": [{"kind": "User", "user": {"name": "sitter"}}],
            "resourceRules": [{"verbs": ["create"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": true}],
        });
        let spec = json!({"priorityLevelConfiguration": {"name": name}, "matchingPrecedence": 100, "rules": [controller, sitter]});
        let schemas = Collection::cluster_wide("FlowSchema");
        schemas.create(json!({"metadata": {"name": name}, "spec": spec}));
        wait_until("the schema to be in force", || {
            schemas.get(name)["status"]["conditions"][0]["status"] == "False"
        });

        let review = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
        let sitter = start_tool(&["kubectl", "--as", "sitter", "create", "--raw", review, "-f", "-"]);
        wait_until("the seat to be taken", || {
            let levels =
                tool(&["kubectl", "get", "--raw", "/debug/api_priority_and_fairness/dump_priority_levels"]);
            // The third column is `IsIdle`.
            let is_busy = |line: &str| line.split(',').nth(2).map(str::trim) == Some("false");
            levels.output.lines().any(|line| line.starts_with(name) && is_busy(line))
        });
        Self { name: name.clone(), sitter }
    }
}

impl Drop for Jail {
    fn drop(&mut self) {
        for kind in ["FlowSchema", "PriorityLevelConfiguration"] {
            Collection::cluster_wide(kind).delete(&self.name);
        }
        _ = self.sitter.wait();
    }
}

#[test]
fn after_a_429_nothing_is_asked_until_retry_after_has_passed_and_no_retry_is_used() {
    let cluster = Cluster::alone();
    let jail = Jail::new(&cluster);
    let workflow = cluster.submit("templates: [{name: work, container: {sh: mark ran}}]");
    workflow.says("", "waiting to create its pod");
    let refused = wait_for("three refusals", || Some(cluster.pod_creates()).filter(|all| all.len() >= 3));
    drop(jail);
    workflow.succeeds();
    assert_eq!(cluster.marks.count("ran"), 1);
    assert!(metric(r#"podreeve_api_errors_total{code="429",resource="pods"}"#) >= 3.0);

    // By itself, a failed request would rest for 0.1 s and then for 0.2 s.
    for pair in refused[..3].windows(2) {
        let pause = time(&pair[1]["requestReceivedTimestamp"])
            .duration_since(time(&pair[0]["requestReceivedTimestamp"]));
        assert!(
            pair[0]["responseStatus"]["code"] == 429 && pause.as_secs() >= 1,
            "{pause:#} after {}",
            pair[0]
        );
    }
}

/// Checks that a namespace whose creates hang leaves the controller room for the others.
pub fn check_hanging_creates_leave_room(slow: &Namespace, other: &Namespace) {
    let webhook = Webhook::silent(slow, 30);
    slow.limit(json!({"pods": "0"}));
    let wide = "templates: [{name: main, steps: [[{name: s, template: w, withItems: [a, b]}]]}, {name: w, container: {sh: 'true'}}]";
    let stuck: Vec<_> = (0..160).map(|_| slow.submit(wide)).collect();
    // Which of them start first is a race. The rest cannot start until a create is answered.
    wait_until("16 workflows to fill the namespace's 32 requests", || {
        slow.all("Workflow").list().iter().filter(|it| it["status"]["nodes"].is_object()).count() >= 16
    });
    let status = other.submit("templates: [{name: nothing, suspend: {duration: '0'}}]").succeeds();
    // A create that has been answered is in the audit log.
    assert!(slow.pod_creates().is_empty(), "it ended at {}, behind a create", status["finishedAt"]);

    // A create that outlasted the namespace would leave a pod that nobody can change.
    drop(webhook);
    for workflow in stuck {
        workflow.says("s(1:b)", "quota");
    }
}
