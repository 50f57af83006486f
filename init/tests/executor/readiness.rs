//! Readiness probes, open ports, and the addresses that a command waits for.

use std::net::{SocketAddr, TcpListener, UdpSocket};

use nix::sys::signal::Signal;
use podreeve_protocol::{Cause, Check, Port, Probe, Transport};
use rustls::version::{TLS12, TLS13};
use socket2::{Domain, Type};

use crate::controller::{Peer, Server, Socket};
use crate::pod::{FOR_EVER_MILLIS, Pod, Running, children, wait_for};

fn probe(check: Check) -> Probe {
    Probe { check, initial_delay_millis: 0, timeout_millis: FOR_EVER_MILLIS }
}

fn exec(script: &str) -> Check {
    Check::Exec { command: ["sh", "-c", script].map(String::from).into() }
}

/// A daemon that has reported its start, and is not yet ready.
fn daemon(pod: &Pod, probe: Probe) -> (Running<'_>, Peer) {
    let socket = Socket::new(pod);
    let container =
        pod.main().with(|spec| (spec.channel, spec.readiness) = (socket.channel.clone(), Some(probe)));
    let running = container.start(&["sleep", "600"]);
    let mut peer = socket.accept();
    assert!(!peer.report_where(|report| report.started_at.is_some()).ready);
    (running, peer)
}

/// A port that is ours, and refuses connections until it is told to listen.
fn closed_port() -> (socket2::Socket, SocketAddr) {
    let socket = socket2::Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

#[test]
fn an_exec_probe_runs_until_it_passes_and_stays_out_of_the_log() {
    let pod = Pod::new();
    let script = "echo noise; echo noise >&2; test -e ready || { echo >>tries; exit 1; }";
    let (running, mut peer) = daemon(&pod, probe(exec(script)));
    pod.wait_for("tries");
    wait_for("a second try", || (pod.read("tries").len() > 1).then_some(()));
    pod.write("ready", "");
    peer.report_where(|report| report.ready);
    drop(peer);
    running.signal(Signal::SIGTERM);
    let ended = running.end().expect(Cause::Signalled, 143);
    assert_eq!((ended.log(), &*ended.stderr), ("", ""));
}

#[test]
fn an_exec_probe_that_hangs_is_killed_and_tried_again() {
    let pod = Pod::new();
    let hanging = exec("test -e ready || { sleep 600 & : >hung; wait; }");
    let (running, mut peer) = daemon(&pod, Probe { timeout_millis: 300, ..probe(hanging) });
    pod.wait_for("hung");
    pod.write("ready", "");
    peer.report_where(|report| report.ready);
    let executor = running.pid();
    wait_for("only the command to be left", || (children(executor).len() == 1).then_some(()));
}

#[test]
fn a_tcp_probe_passes_once_the_port_is_open() {
    let (pod, (port, address)) = (Pod::new(), closed_port());
    let (_running, mut peer) = daemon(&pod, probe(Check::Tcp { host: None, port: address.port() }));
    port.listen(8).unwrap();
    peer.report_where(|report| report.ready);
}

#[test]
fn an_http_probe_passes_on_the_first_good_status() {
    for server in [Server::plain(), Server::tls("any.name", &TLS12), Server::tls("any.name", &TLS13)] {
        let pod = Pod::new();
        let headers = vec![("Host".into(), "db.example".into()), ("X-Probe".into(), "yes".into())];
        let (port, tls) = (server.port(), server.tls.is_some());
        let check = Check::Http { host: None, port, path: "health?deep=1".into(), tls, headers };
        let (_running, mut peer) = daemon(&pod, probe(check));
        for answer in [
            "HTTP/1.1 503 Later\r\n\r\n",
            "nonsense\r\n\r\n",
            "HTTP/1.1 404 No\r\n\r\n",
            "HTTP/1.0 200 OK\r\n\r\n",
        ] {
            let mut client = server.accept();
            let head = client.head().unwrap();
            assert!(
                head.starts_with("GET /health?deep=1 HTTP/1.1\r\nhost: db.example\r\nx-probe: yes\r\n"),
                "{head}"
            );
            client.say(answer);
        }
        peer.report_where(|report| report.ready);
    }
}

#[test]
fn a_probe_that_would_need_a_name_resolved_is_refused() {
    let check = Check::Tcp { host: Some("db.example".into()), port: 1 };
    let ended = Pod::new().main().with(|spec| spec.readiness = Some(probe(check))).start(&["true"]).end();
    assert!(ended.expect_untried(Cause::Failed, 125).note().contains(r#""db.example" is not an IP address"#));
}

#[test]
fn a_command_that_ends_unready_does_not_wait_for_its_probe() {
    let pod = Pod::new();
    let container =
        pod.main().with(|spec| spec.readiness = Some(probe(exec("trap '' TERM; : >probing; sleep 600"))));
    container.shell("until test -e probing; do sleep 0.01; done; exit 4").end().expect(Cause::Exited, 4);
}

#[test]
fn ports_are_reported_with_readiness_and_then_as_they_open() {
    let pod = Pod::new();
    let socket = Socket::new(&pod);
    let (early, private) =
        (TcpListener::bind("0.0.0.0:0").unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let tcp = |listener: &TcpListener| Port {
        number: listener.local_addr().unwrap().port(),
        transport: Transport::Tcp,
    };
    let container = pod.main().with(|spec| (spec.channel, spec.ports) = (socket.channel.clone(), true));
    let _running = container.start(&["sleep", "600"]);
    let mut peer = socket.accept();
    let ports = peer.report_where(|report| report.ready).ports;
    assert!(ports.contains(&tcp(&early)) && !ports.contains(&tcp(&private)), "{ports:?}");

    let late = UdpSocket::bind("0.0.0.0:0").unwrap();
    let udp = Port { number: late.local_addr().unwrap().port(), transport: Transport::Udp };
    assert!(peer.report_where(|report| report.ports.contains(&udp)).ports.contains(&tcp(&early)));
}

#[test]
fn the_command_waits_for_its_addresses_and_can_be_stopped_meanwhile() {
    let (pod, (port, address)) = (Pod::new(), closed_port());
    let waiting = |name: &str| {
        let running = pod.container(name).with(|spec| spec.reachable = vec![address]).start(&["cat", "open"]);
        pod.wait_for(&format!("shared/{name}.lock"));
        running
    };
    let (patient, stopped) = (waiting("patient"), waiting("stopped"));
    stopped.signal(Signal::SIGTERM);
    stopped.end().expect_untried(Cause::Signalled, 143);

    pod.write("open", "");
    port.listen(8).unwrap();
    assert_eq!(patient.end().expect(Cause::Exited, 0).note(), "");
}
