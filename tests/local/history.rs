//! What a run leaves in the history.

use nix::sys::signal::Signal;
use podreeve::local::history::{History, Run};
use podreeve_model::status::Phase;
use podreeve_protocol::Record;

use crate::harness::{Running, Scratch, eventually, script};

fn runs(scratch: &Scratch) -> Vec<Run> {
    History::within(&scratch.path().join(".local/state/podreeve")).runs().unwrap()
}

#[test]
fn a_run_keeps_its_workflow_its_pods_and_their_logs() {
    let scratch = Scratch::new();
    scratch.start(&script("echo first"), &[]).finish().exits(0);
    let outcome = scratch.start(&script("echo second >&2; exit 3"), &["-o", "json"]).finish().exits(1);
    let [newest, oldest] = &runs(&scratch)[..] else { panic!("there are two runs") };
    assert_eq!(newest.workflow().unwrap().to_json().unwrap(), outcome.workflow);
    assert_eq!(newest.log("w", "main").unwrap().bytes, b"second\n");
    assert_eq!(oldest.log("w", "main").unwrap().bytes, b"first\n");

    let [pod] = &newest.pods().unwrap()[..] else { panic!("there is one pod") };
    let pod: k8s_openapi::api::core::v1::Pod = serde_json::from_value(pod.clone()).unwrap();
    let end = pod.status.unwrap().container_statuses.unwrap().remove(0).state.unwrap().terminated.unwrap();
    assert!(end.started_at.is_some() && end.started_at <= end.finished_at);
    assert_eq!(Record::from_message(&end.message.unwrap()).unwrap().exit_code, Some(3));
}

#[test]
fn a_run_can_be_read_while_it_goes_on_and_after_it_is_killed() {
    let scratch = Scratch::new();
    let mut running = scratch.start(&script("echo up; sleep 9999"), &["-o", "json"]);
    running.wait_for("w: up");
    let run = runs(&scratch).remove(0);
    let phases = || run.workflow().unwrap().status.nodes.values().map(|node| node.phase).collect::<Vec<_>>();
    eventually("the step is recorded as running", || phases() == [Phase::Running]);
    assert_eq!(run.log("w", "main").unwrap().bytes, b"up\n");

    running.signal(Signal::SIGKILL);
    running.finish();
    assert_eq!((run.is_live(), phases()), (false, vec![Phase::Error]));
    assert!(run.workflow().unwrap().status.message.contains("was killed"));
    assert_eq!(run.pods().unwrap()[0]["status"]["phase"], "Failed");
    eventually("the run's folder is swept", || scratch.is_swept());
}

#[test]
fn a_history_that_cannot_be_written_does_not_stop_a_run() {
    let scratch = Scratch::new();
    let file = scratch.write("w.yaml", script("echo hello"));
    let running = Running::start(scratch.podreeve(&["w.yaml", "-o", "json"]).env("XDG_STATE_HOME", file));
    running.finish().exits(0).says("this run is not recorded: cannot write in").says("w: hello");
}
