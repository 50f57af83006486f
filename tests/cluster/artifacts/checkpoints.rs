//! A step's checkpoint: saved when an attempt fails or is disrupted, restored for the next, and deleted in the end.

use super::{delete, keys_under, with_store};
use crate::harness::*;

fn checkpoints(workflow: &Workflow) -> impl Fn() -> Vec<String> + use<> {
    let folder = format!("podreeve-checkpoints/{}", text(&workflow.object()["metadata"]["uid"]));
    move || keys_under(&folder)
}

#[test]
fn each_attempt_goes_on_from_the_last_and_success_leaves_nothing() {
    let ns = with_store("password");
    let workflow = ns.submit(
        r#"
        templates:
          - name: count
            retryStrategy: {limit: 2}
            metadata: {annotations: {podreeve.dev/checkpoint: /state}}
            container:
              sh: |
                umask 077
                mark found "[$(cat /state/* 2>/dev/null)]"
                trap 'echo -n b >>/state/letters; exit 0' TERM
                case {{retries}} in
                  0) echo -n a >/state/letters; exit 1 ;;
                  1) mark waiting; while :; do sleep 0.1; done ;;
                esac
        "#,
    );
    let stored = checkpoints(&workflow);
    ns.marks.wait("waiting", 1);
    assert_eq!(stored().len(), 1);
    ns.evict(&workflow.pod_name("(1)")).unwrap();
    workflow.succeeds();
    assert_eq!(ns.marks.lines("found"), ["[]", "[a]", "[ab]"]);
    workflow.assert_node("(0)", "Failed", "its checkpoint is saved");
    assert_eq!((stored().len(), &workflow.object()["metadata"]["finalizers"]), (0, &Value::Null));
}

#[test]
fn an_interval_saves_it_while_the_step_runs_and_it_goes_with_a_running_workflow() {
    let ns = with_store("password");
    let workflow = ns.submit(
        r#"
        templates:
          - name: count
            metadata: {annotations: {podreeve.dev/checkpoint: /state, podreeve.dev/checkpoint-interval: 1s}}
            container: {sh: "umask 077; echo 1 >/state/count; trap 'sleep 3; exit 1' TERM; while :; do sleep 0.1; done"}
        "#,
    );
    let stored = checkpoints(&workflow);
    wait_until("a checkpoint", || stored().len() == 1);
    assert!(!workflow.is_finished());
    delete(&ns, &workflow.name);
    wait_until("its pod to go", || workflow.pods().is_empty());
    assert_eq!(stored(), [""; 0]);
}

#[test]
fn a_checkpoint_with_no_repository_is_refused_before_any_step() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        "templates: [{name: a, annotations: {podreeve.dev/checkpoint: /state}, container: {sh: 'true'}}]",
    );
    let message = workflow.ends("Error")["message"].take();
    assert_contains(text(&message), "podreeve.dev/checkpoint: there is no artifact repository");
    assert!(workflow.pods().is_empty());
}
