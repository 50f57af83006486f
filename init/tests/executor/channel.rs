//! Reports, directives and delivery.

use nix::sys::signal::Signal;
use podreeve_protocol::{Captured, Cause, Channel, Directive, SERVER_NAME};
use rustls::version::{TLS12, TLS13};

use crate::controller::{Server, Socket, line, switching};
use crate::pod::{Container, Pod, value};

/// A container whose result of 200,000 zeroes cannot fit in its termination message.
fn large(pod: &Pod, channel: Option<Channel>) -> Container<'_> {
    pod.main().with(|spec| (spec.channel, spec.result, spec.message_limit) = (channel, true, 4096))
}

const LARGE: &str = "printf %0200000d 0";

#[test]
fn reports_go_over_tls_with_the_token() {
    let (pod, server) = (Pod::new(), Server::tls(SERVER_NAME, &TLS13));
    let running =
        large(&pod, server.channel(&pod)).shell(&format!("until test -e go; do sleep 0.01; done; {LARGE}"));
    let mut peer = server.accept();
    let head = peer.head().unwrap();
    for expected in [
        "GET /v1/channel HTTP/1.1",
        "authorization: Bearer first",
        "connection: upgrade",
        "upgrade: podreeve/1",
    ] {
        assert!(head.lines().any(|line| line == expected), "{expected} in {head}");
    }
    peer.say(&switching());

    let ready = peer.report_where(|report| report.ready);
    assert_eq!((&*ready.container, ready.stopping, ready.record), ("main", false, None));
    pod.write("go", "");
    let record = peer.record();
    assert!(record.result == Some(value(&"0".repeat(200_000))));
    assert_eq!(record.started_at, ready.started_at);
    peer.direct(Directive::Stored);

    let ended = running.end().expect(Cause::Exited, 0);
    assert_eq!((&ended.record().result, ended.note(), &*ended.stderr), (&Some(Captured::Withheld), "", ""));
}

#[test]
fn a_directive_that_comes_with_the_upgrade_is_heard() {
    let (pod, server) = (Pod::new(), Server::tls(SERVER_NAME, &TLS13));
    let running = pod.main().with(|spec| spec.channel = server.channel(&pod)).start(&["sleep", "600"]);
    let mut peer = server.accept();
    peer.head().unwrap();
    peer.say(&(switching() + &line(Directive::Terminate)));
    peer.report_where(|report| report.stopping);
    drop((peer, server));
    running.end().expect(Cause::Stopped, 143);
}

#[test]
fn the_token_goes_to_no_server_but_the_controller() {
    let other_authority =
        Server { authority: Server::tls(SERVER_NAME, &TLS13).authority, ..Server::tls(SERVER_NAME, &TLS13) };
    for server in [other_authority, Server::tls("other.internal", &TLS13), Server::tls(SERVER_NAME, &TLS12)] {
        let pod = Pod::new();
        let _running = pod.main().with(|spec| spec.channel = server.channel(&pod)).start(&["sleep", "600"]);
        assert_eq!(server.accept().head(), None);
    }
}

#[test]
fn each_new_connection_has_the_current_token_and_says_it_all_again() {
    let (pod, server) = (Pod::new(), Server::tls(SERVER_NAME, &TLS13));
    let _running = pod.main().with(|spec| spec.channel = server.channel(&pod)).start(&["sleep", "600"]);
    let before = server.accept().upgrade().report_where(|report| report.ready);

    let mut peer = server.accept();
    peer.head().unwrap();
    pod.write("token", "second");
    peer.say("HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\n\r\n");

    let mut peer = server.accept();
    assert!(peer.head().unwrap().contains("Bearer second\r\n"));
    peer.say(&switching());
    assert_eq!(peer.report_where(|_| true), before);
}

#[test]
fn lines_that_are_not_understood_are_passed_over() {
    let pod = Pod::new();
    let socket = Socket::new(&pod);
    let _running = pod.main().with(|spec| spec.channel = socket.channel.clone()).start(&["sleep", "600"]);
    let mut peer = socket.accept();
    peer.say("{\"directive\":\"hold\"}\n\nnonsense\n{\"directive\":\"terminate\",\"later\":1}\n");
    assert_eq!(peer.record().cause, Cause::Stopped);
}

#[test]
fn a_whole_record_needs_no_controller_and_the_log_says_nothing_of_that() {
    let pod = Pod::new();
    let silent = Server::tls(SERVER_NAME, &TLS13);
    let no_authority = Server::plain();
    let absent = Some(Channel::Socket { path: pod.path("absent") });
    for channel in [silent.channel(&pod), no_authority.channel(&pod), absent] {
        let container =
            pod.main().with(|spec| (spec.channel, spec.result, spec.shared) = (channel, true, None));
        let ended = container.shell("echo x").end().expect(Cause::Exited, 0);
        assert_eq!((&ended.record().result, ended.log(), &*ended.stderr), (&Some(value("x")), "x\n", ""));
    }
}

#[test]
fn a_large_record_is_offered_until_it_is_stored() {
    let pod = Pod::new();
    let running = large(&pod, Some(Channel::Socket { path: pod.path("socket") })).shell(LARGE);
    // The termination message comes first, and the controller only now.
    pod.wait_for("main.message");
    let socket = Socket::new(&pod);
    let mut peer = socket.accept();
    let record = peer.record();
    peer.direct(Directive::Received);
    peer.direct(Directive::Terminate);
    peer.report_where(|report| report.stopping);
    drop(peer);

    let mut peer = socket.accept();
    assert!(peer.record() == record);
    peer.direct(Directive::Stored);
    running.end().expect(Cause::Exited, 0);
}

#[test]
fn after_the_kubelets_signal_the_offer_ends_with_the_grace_period_and_says_why() {
    let pod = Pod::new();
    let container = large(&pod, Some(Channel::Socket { path: pod.path("absent") }));
    let running = container.with(|spec| spec.grace_millis = 100).shell(LARGE);
    pod.wait_for("main.message");
    running.signal(Signal::SIGTERM);
    let ended = running.end().expect(Cause::Exited, 0);
    assert!(ended.record().signals.is_empty());
    assert_eq!(ended.note(), "the record was not stored: No such file or directory (os error 2)");
}

#[test]
fn a_directive_is_heard_though_its_sender_hangs_up_before_a_report_is_written() {
    let pod = Pod::new();
    let socket = Socket::new(&pod);
    // A record that takes long to encode, so that the peer has gone by the time that it is written.
    let container = large(&pod, socket.channel.clone()).with(|spec| spec.value_limit = 3_000_000);
    let running = container.shell("printf %03000000d 0");
    pod.wait_for("main.message");
    drop(socket.accept());
    socket.accept().direct(Directive::Stored);
    running.end().expect(Cause::Exited, 0);
}
