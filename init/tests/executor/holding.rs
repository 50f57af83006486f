//! Holds: from the spec, from a directive and from Argo's variables, and each way in which one ends.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use nix::sys::signal::Signal;
use podreeve_protocol::{Cause, Directive, Held, Hold, Millis, Point};

use crate::controller::{Peer, Socket};
use crate::pod::{Container, FOR_EVER_MILLIS, Pod, output, value};

fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as Millis
}

fn for_ever() -> Option<Millis> {
    Some(now() + FOR_EVER_MILLIS as Millis)
}

fn holding<'a>(pod: &'a Pod, socket: &Socket, hold: Hold) -> Container<'a> {
    pod.main().with(|spec| (spec.channel, spec.hold) = (socket.channel.clone(), hold))
}

#[track_caller]
fn held_at(peer: &mut Peer, point: Point) -> Held {
    peer.report_where(|report| report.held.is_some_and(|held| held.point() == point)).held.unwrap()
}

#[test]
fn a_command_is_held_on_each_side_and_its_outputs_are_read_last() {
    let pod = Pod::new();
    let (socket, hold) =
        (Socket::new(&pod), Hold { before: for_ever(), after: for_ever(), on_failure: None });
    let container = holding(&pod, &socket, hold).with(|spec| spec.outputs = vec![output("out", None)]);
    let running = container.shell("echo written >out");
    let mut peer = socket.accept();
    assert_eq!(Some(held_at(&mut peer, Point::Before).until), hold.before);
    assert!(!pod.has("out"));
    peer.direct(Directive::Release { point: Point::Before });

    assert_eq!(held_at(&mut peer, Point::After).exit_code, Some(0));
    pod.write("out", "mended");
    peer.direct(Directive::Hold(Hold::default()));
    let last = peer.report_where(|report| report.record.is_some());
    assert_eq!((last.held, last.hold), (None, Hold::default()));
    assert_eq!(running.end().expect(Cause::Exited, 0).record().outputs["out"], value("mended"));
}

#[test]
fn a_running_command_is_held_only_if_it_fails_and_a_stop_leaves_its_own_end() {
    for code in [0, 3] {
        let pod = Pod::new();
        let (socket, hold) = (Socket::new(&pod), Hold { on_failure: for_ever(), ..Hold::default() });
        let script = format!("until test -e go; do sleep 0.01; done; exit {code}");
        let running = holding(&pod, &socket, Hold::default()).shell(&script);
        let mut peer = socket.accept();
        peer.direct(Directive::Hold(hold));
        peer.report_where(|report| report.hold == hold);
        pod.write("go", "");
        if code != 0 {
            assert_eq!(held_at(&mut peer, Point::After).exit_code, Some(code));
            running.signal(Signal::SIGTERM);
        }
        assert_eq!(running.end().expect(Cause::Exited, code).record().signals, [0; 0]);
    }
}

#[test]
fn a_stop_ends_a_hold_and_the_command_never_starts() {
    let pod = Pod::new();
    let (socket, hold) =
        (Socket::new(&pod), Hold { before: for_ever(), after: for_ever(), on_failure: None });
    let running = holding(&pod, &socket, hold).start(&["true"]);
    let mut peer = socket.accept();
    held_at(&mut peer, Point::Before);
    peer.direct(Directive::Terminate);
    running.end().expect_untried(Cause::Stopped, 143);
}

#[test]
fn a_hold_expires_and_yields_to_the_deadline_with_no_controller() {
    let (pod, until) = (Pod::new(), now() + 300);
    let ended = pod.main().with(|spec| spec.hold.before = Some(until)).start(&["true"]).end();
    assert!(ended.expect(Cause::Exited, 0).record().started_at >= Some(until));

    let pod = Pod::new();
    let container =
        pod.main().with(|spec| (spec.hold.before, spec.deadline_millis) = (for_ever(), Some(100)));
    container.start(&["true"]).end().expect_untried(Cause::Deadline, 143);
}

#[test]
fn argos_variables_pause_until_its_marker_or_a_release() {
    let pod = Pod::new();
    let socket = Socket::new(&pod);
    let setting =
        "mount -t tmpfs tmpfs /var/run; export ARGO_DEBUG_PAUSE_BEFORE=true ARGO_DEBUG_PAUSE_AFTER=true";
    let running = holding(&pod, &socket, Hold::default()).prepared(setting).start(&["true"]);
    let mut peer = socket.accept();
    held_at(&mut peer, Point::Before);
    // A link in that root would be followed in ours.
    let run = fs::canonicalize("/var/run").unwrap();
    fs::write(format!("/proc/{}/root{}/argo/ctr/main/before", running.pid(), run.display()), "").unwrap();
    held_at(&mut peer, Point::After);
    peer.direct(Directive::Release { point: Point::After });
    running.end().expect(Cause::Exited, 0);
}
