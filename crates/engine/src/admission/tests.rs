//! The order of admission, and its cost.

use serde_json::json;

use super::*;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn written_by(manager: &str, phase: &str) -> Value {
    let label = podreeve_model::status::names::PHASE;
    let fields = json!({"f:status": {}, "f:metadata": {"f:labels": {format!("f:{label}"): {}}}});
    let entry = json!({"manager": manager, "time": NOW, "fieldsV1": fields});
    let metadata = json!({"uid": "a", "namespace": "x", "labels": {label: phase}, "managedFields": [entry]});
    json!({"metadata": metadata, "status": {"phase": phase}})
}

#[test]
fn a_freed_slot_goes_to_the_highest_priority_whose_namespace_has_room() {
    let config = Config { parallelism: Some(2), namespace_parallelism: Some(1), ..Config::default() };
    let mut admission = Admission::default();
    for (uid, namespace, priority, phase) in [
        ("a", "x", 0, "Running"),
        ("b", "y", 0, "Running"),
        ("c", "x", 9, ""),
        ("d", "y", 1, ""),
        ("e", "z", 5, ""),
    ] {
        admission.see(&json!({"metadata": {"uid": uid, "namespace": namespace}, "spec": {"priority": priority}, "status": {"phase": phase}}), true);
    }
    let mut changed = admission.review(&config, &ArgoControllers::new(), NOW);
    changed.sort();
    assert_eq!(changed, ["c", "d", "e"]);
    admission.forget("b");
    admission.review(&config, &ArgoControllers::new(), NOW);
    assert_eq!(admission.reason("e"), None);
    assert!(admission.reason("c").unwrap().message.ends_with("namespaceParallelism is 1"));
    assert!(admission.reason("d").unwrap().message.ends_with("'s parallelism is 2"));
}

#[test]
fn a_phase_that_a_client_has_set_must_be_taken_back_even_where_there_is_room() {
    let mut admission = Admission::default();
    for (manager, phase, expected) in [
        ("podreeve", "Running", Some(Wait::Unadmitted)),
        ("podreeve", "Pending", None),
        ("kubectl", "Running", Some(Wait::Unadmitted)),
        ("podreeve", "Pending", None),
        ("podreeve", "Running", None),
    ] {
        admission.see(&written_by(manager, phase), false);
        admission.review(&Config::default(), &ArgoControllers::new(), NOW);
        assert_eq!(admission.reason("a").map(|it| it.wait), expected, "{phase} by {manager}");
    }
}

#[test]
fn a_write_by_argo_counts_for_a_minute() {
    let mut admission = Admission::default();
    admission.see(&written_by("podreeve", "Running"), true);
    admission.see_writers(&written_by(managed_fields::ARGO_CONTROLLER, "Pending"), NOW);
    assert_eq!(admission.wake(), Some(NOW + WRITE_COUNTS_FOR));
    for (now, expected) in [(NOW, Some(Wait::ArgoController)), (NOW + WRITE_COUNTS_FOR, None)] {
        assert_eq!(admission.review(&Config::default(), &ArgoControllers::new(), now), ["a"]);
        assert_eq!(admission.reason("a").map(|it| it.wait), expected);
    }
}

/// Submits `count` workflows one by one, and then ends them one by one. Returns how many were looked at.
fn visits(count: usize, namespaces: usize) -> usize {
    let config = Config { parallelism: Some(3), namespace_parallelism: Some(2), ..Config::default() };
    let mut admission = Admission::default();
    for number in 0..count {
        let metadata = json!({"uid": format!("{number:05}"), "namespace": (number % namespaces).to_string()});
        admission.see(&json!({"metadata": metadata}), false);
        admission.review(&config, &ArgoControllers::new(), NOW);
    }
    for number in 0..count {
        let uid = format!("{number:05}");
        assert!(admission.admitted.contains_key(&uid) && admission.admitted.len() <= 3, "{uid}");
        admission.forget(&uid);
        admission.review(&config, &ArgoControllers::new(), NOW);
    }
    assert!(admission.namespaces.is_empty() && admission.heads.is_empty());
    admission.visits
}

#[test]
fn the_work_for_each_workflow_does_not_grow_with_the_queue() {
    for namespaces in [1, 2, 1000] {
        let visits = visits(4000, namespaces);
        assert!(visits <= 4000 * 4 * FRONT, "{visits} visits in {namespaces} namespaces");
    }
}

#[test]
fn a_changed_limit_reaches_the_whole_queue() {
    let mut admission = Admission::default();
    for number in 0..100 {
        admission.see(&json!({"metadata": {"uid": format!("{number:02}"), "namespace": "x"}}), false);
    }
    for limit in [1, 2] {
        admission.review(
            &Config { parallelism: Some(limit), ..Config::default() },
            &ArgoControllers::new(),
            NOW,
        );
        assert!(admission.reason("99").unwrap().message.ends_with(&format!("parallelism is {limit}")));
    }
}
