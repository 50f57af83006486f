//! One function a budget. Rivals take turns, so that a busy machine slows both alike.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use podreeve_protocol::{Directive, PROGRESS_VARIABLE, SERVER_NAME, Spec, Start, Warm};
use rustls::version::TLS13;

use crate::controller::{Peer, Server, Socket, item, start};
use crate::pod::Pod;

const EXECUTOR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/dist/podreeve-init");
const TINI: &str = "/usr/bin/tini-static";
const MEGABYTE: f64 = 1e6;
/// Long enough for several of the channel's keep-alives.
const IDLE: Duration = Duration::from_secs(20);

pub fn all() -> ExitCode {
    assert!(Path::new(EXECUTOR).exists(), "run deploy/build-executor first");
    assert!(Path::new(TINI).exists(), "install Debian's package tini");
    println!("| Measure | Executor | Beside it | Budget | Met |\n|---|---|---|---|---|");
    let met = [size(), wrapping(), resident(), throughput(), items()];
    if met.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn row(measure: &str, ours: String, theirs: String, budget: &str, met: bool) -> bool {
    println!("| {measure} | {ours} | {theirs} | {budget} | {} |", if met { "yes" } else { "NO" });
    met
}

fn size() -> bool {
    let [ours, tini] = [EXECUTOR, TINI].map(|file| fs::metadata(file).unwrap().len() as f64 / MEGABYTE);
    row("Binary", format!("{ours:.2} MB"), format!("tini {tini:.2} MB"), "3 MB", ours <= 3.0)
}

fn wrapping() -> bool {
    let pod = Pod::new();
    let mut in_a_pod = |round: usize| {
        let (shared, message_path) = (Some(pod.path("shared")), Some(pod.path("message")));
        let spec = Spec { container: round.to_string(), shared, message_path, ..Spec::default() };
        executor(&spec, &["/bin/true"])
    };
    let [bare, tini, ours, with_files] = medians(
        2000,
        [
            &mut |_| command("/bin/true", &[]),
            &mut |_| command(TINI, &["-s", "--", "/bin/true"]),
            &mut |_| command(EXECUTOR, &["--", "/bin/true"]),
            &mut in_a_pod,
        ],
    );
    let beside_tini = |time: f64| format!("{:.2} ms, {:.2} times tini", time * 1e3, time / tini);
    let theirs = format!("tini {:.2} ms, unwrapped {:.2} ms", tini * 1e3, bare * 1e3);
    let met = row("Wrapping `/bin/true`", beside_tini(ours), theirs, "1.5 times", ours <= 1.5 * tini);
    println!(
        "| The same with a lock, a record and a termination message | {} | | none | |",
        beside_tini(with_files)
    );
    met
}

/// One executor with all that an idle one can have: a TLS channel, captured output, a followed container
/// and a progress file.
fn resident() -> bool {
    let (pod, server) = (Pod::new(), Server::tls(SERVER_NAME, &TLS13));
    let followed = Spec { shared: Some(pod.path("shared")), ..Spec::default() };
    let _main = Process::start(executor(&followed, &["cat"]));
    pod.wait_for("shared/main.lock");
    let spec = Spec {
        container: "measured".into(),
        follow: vec!["main".into()],
        result: true,
        channel: server.channel(&pod),
        ..followed
    };
    let script = r#"while read -r megabytes; do
        dd if=/dev/zero bs=1000000 count="$megabytes" status=none; : >"$0/$megabytes"; done"#;
    let mut ours = executor(&spec, &["sh", "-c", script, pod.path("").to_str().unwrap()]);
    ours.env(PROGRESS_VARIABLE, pod.path("shared/progress"));
    let mut ours = Process::start(ours);
    let tini = Process::start(command(TINI, &["-s", "--", "cat"]));
    let mut peer: Peer = server.accept().upgrade();
    peer.report_where(|report| report.ready);
    sleep(Duration::from_secs(1));

    let (open, tinis) = (ours.peak_megabytes(), tini.peak_megabytes());
    let before = (ours.wake_ups(), tini.wake_ups());
    sleep(IDLE);
    let woken = (ours.wake_ups() - before.0, tini.wake_ups() - before.1);

    let [early, late] = ["10", "10000"].map(|megabytes| {
        writeln!(ours.0.stdin.as_ref().unwrap(), "{megabytes}").unwrap();
        while !pod.has(megabytes) {
            assert!(ours.0.try_wait().unwrap().is_none(), "the executor has exited");
            sleep(Duration::from_millis(100));
        }
        ours.peak_megabytes()
    });

    let idle = format!("Wake-ups in {} s idle", IDLE.as_secs());
    let flat = late <= 4.0 && late - early < 0.1;
    row("Resident, channel open", format!("{open:.2} MB"), format!("tini {tinis:.2} MB"), "4 MB", open <= 4.0)
        & row(
            "Resident after 10 MB and 10 GB of output",
            format!("{early:.2} and {late:.2} MB"),
            "".into(),
            "flat",
            flat,
        )
        & row(&idle, woken.0.to_string(), format!("tini {}", woken.1), "0", woken.0 == 0)
}

fn throughput() -> bool {
    let source = "dd if=/dev/zero bs=1000000 count=1000 status=none";
    let captured = Spec { result: true, ..Spec::default() };
    let [ours, tee] = medians(
        7,
        [&mut |_| executor(&captured, &["sh", "-c", source]), &mut |_| {
            command("sh", &["-c", &format!("{source} | tee")])
        }],
    );
    let speed = format!("{:.2} GB/s, {:.2} times tee", 1.0 / ours, tee / ours);
    row("Captured output", speed, format!("tee {:.2} GB/s", 1.0 / tee), "0.5 times", ours <= 2.0 * tee)
}

/// A reused container, from each start to its record: alone, and then with a helper behind it.
fn items() -> bool {
    const ITEMS: usize = 2000;
    let pod = Pod::new();
    let wait = |name: &str| {
        let socket = Socket::named(&pod, name);
        let (shared, channel) =
            (Some(pod.path(&format!("shared-{}", name != "alone"))), socket.channel.clone());
        let spec =
            Spec { container: name.into(), shared, channel, warm: Some(Warm::Reused), ..Spec::default() };
        (Process::start(executor(&spec, &[])), socket.accept_waiting())
    };
    let median = |containers: &mut [(Process, Peer)]| {
        let mut times: Vec<_> = (0..ITEMS)
            .map(|number| {
                let (attempt, began) = (number.to_string(), Instant::now());
                for (index, (_, peer)) in containers.iter_mut().enumerate() {
                    let spec = Spec { behind: vec!["main".into(); index], ..Spec::default() };
                    peer.start(Start { command: vec!["/bin/true".into()], spec, ..start(&attempt, "") });
                }
                for (_, peer) in containers.iter_mut() {
                    assert!(peer.item_record(&attempt).has_succeeded());
                    peer.direct(item(&attempt, Directive::Stored));
                }
                began.elapsed()
            })
            .collect();
        times.sort();
        times[ITEMS / 2].as_secs_f64() * 1e3
    };
    let mut alone = [wait("alone")];
    let (one, two) = (median(&mut alone), median(&mut [wait("main"), wait("helper")]));
    let [bare] = medians(ITEMS, [&mut |_| command("/bin/true", &[])]).map(|seconds| seconds * 1e3);
    let before = alone[0].0.wake_ups();
    sleep(IDLE);
    let woken = alone[0].0.wake_ups() - before;

    let theirs = format!("unwrapped {bare:.2} ms");
    let met = row("An item of `/bin/true`", format!("{one:.2} ms"), theirs, "2 ms more", one <= bare + 2.0);
    println!("| The same with a second container behind it | {two:.2} ms | | none | |");
    met & row("Wake-ups between items", woken.to_string(), "".into(), "0", woken == 0)
}

/// The median seconds from start to exit of each rival's command.
fn medians<const N: usize>(rounds: usize, rivals: [&mut dyn FnMut(usize) -> Command; N]) -> [f64; N] {
    let mut times = [(); N].map(|()| Vec::new());
    // Each round has another order, since a run is affected by the one before it.
    for (round, turn) in (0..rounds).flat_map(|round| (0..N).map(move |turn| (round, turn))) {
        let rival = (round + if (round / N).is_multiple_of(2) { turn } else { N - 1 - turn }) % N;
        let mut command = rivals[rival](round);
        let began = Instant::now();
        assert!(command.status().unwrap().success());
        times[rival].push(began.elapsed());
    }
    times.map(|mut times| {
        times.sort();
        times[rounds / 2].as_secs_f64()
    })
}

/// Cargo's library path would slow the loading of `/bin/true`, and flatter every ratio.
fn command(program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env_clear().env("PATH", "/usr/bin:/bin").stdout(Stdio::null());
    command
}

fn executor(spec: &Spec, words: &[&str]) -> Command {
    let mut command = command(EXECUTOR, &["--"]);
    command.args(words).envs(spec.to_variables().unwrap());
    command
}

/// A process that ends when its standard input is closed.
struct Process(Child);

impl Process {
    fn start(mut command: Command) -> Self {
        Self(command.stdin(Stdio::piped()).spawn().unwrap())
    }

    fn peak_megabytes(&self) -> f64 {
        field(Path::new(&format!("/proc/{}", self.0.id())), "VmHWM:") as f64 * 1024.0 / MEGABYTE
    }

    fn wake_ups(&self) -> u64 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0.id())).unwrap();
        let switches = |thread: &Path| {
            field(thread, "voluntary_ctxt_switches:") + field(thread, "nonvoluntary_ctxt_switches:")
        };
        threads.map(|thread| switches(&thread.unwrap().path())).sum()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn field(task: &Path, name: &str) -> u64 {
    let status = fs::read_to_string(task.join("status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok()).unwrap()
}
