//! The controller's speed and memory on the test cluster, each beside a baseline from the same run.
//!
//! `benches/run` builds it, deploys, and runs it. `docs/performance.md` says what each measure does.

mod bare;
mod breakdown;
mod controller;
mod executors;
mod harness;
mod kubelets;
mod local;
mod many;
mod namespace;
mod node;
mod pod_requests;
mod warm;
mod webhook;
mod wide;

use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::time::Instant;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use tokio::signal::unix::{SignalKind, signal};

use self::harness::Harness;

type Measure = (&'static str, for<'a> fn(&'a Harness) -> LocalBoxFuture<'a, ()>);

/// `reuse` comes last, because the kubelets take longest to clear its baseline away.
const MEASURES: [Measure; 12] = [
    ("chain", |harness| kubelets::chain(harness).boxed_local()),
    ("warm", |harness| warm::ahead(harness).boxed_local()),
    ("stop", |harness| kubelets::stop(harness).boxed_local()),
    ("fan-out", |harness| kubelets::fan_out(harness).boxed_local()),
    ("webhook", |harness| pod_requests::in_flight(harness).boxed_local()),
    ("wide", |harness| wide::growth(harness).boxed_local()),
    ("too-large", |harness| wide::too_large(harness).boxed_local()),
    ("many", |harness| many::at_once(harness).boxed_local()),
    ("idle", |harness| many::idle(harness).boxed_local()),
    ("executors", |harness| executors::connected(harness).boxed_local()),
    ("local", |harness| local::steps(harness).boxed_local()),
    ("reuse", |harness| warm::reused(harness).boxed_local()),
];

fn main() -> ExitCode {
    let (flags, words): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this too, without that flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        println!("nothing was measured: use benches/run");
        return ExitCode::SUCCESS;
    }
    if let Some(unknown) = flags.iter().find(|flag| !["--bench", "--no-baseline"].contains(&flag.as_str())) {
        eprintln!("there is no option {unknown:?}; there is --no-baseline");
        return 2.into();
    }
    let find = |word| MEASURES.into_iter().find(|(name, _)| word == name).ok_or(word);
    let chosen = match words.iter().map(find).collect::<Result<Vec<_>, _>>() {
        Ok(chosen) if chosen.is_empty() => MEASURES.into(),
        Ok(chosen) => chosen,
        Err(unknown) => {
            let names = MEASURES.map(|(name, _)| name);
            eprintln!("there is no measure {unknown:?}; there are {}", names.join(", "));
            return 2.into();
        }
    };
    podreeve::network::tls::install_provider();
    podreeve::network::open_files::raise_limit();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let harness = Harness::connect(!flags.iter().any(|flag| flag == "--no-baseline")).await;
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()];
        let [mut interrupt, mut terminate] = kinds.map(|kind| signal(kind).unwrap());
        let has_passed = tokio::select! {
            has_passed = run(&harness, &chosen) => has_passed,
            _ = interrupt.recv() => false,
            _ = terminate.recv() => false,
        };
        harness.restore().await;
        harness.remove_namespaces().await;
        u8::from(!has_passed).into()
    })
}

/// Whether every measure met its targets. One that misses a target, or fails, does not keep the rest from running.
async fn run(harness: &Harness, measures: &[Measure]) -> bool {
    let mut faults = Vec::new();
    for (name, measure) in measures {
        println!("{name}");
        let began = Instant::now();
        if AssertUnwindSafe(measure(harness)).catch_unwind().await.is_err() {
            faults.push(format!("{name} failed"));
        }
        faults.extend(harness.missed.take().iter().map(|what| format!("{name} missed a target: {what}")));
        harness.restore().await;
        println!("  (measured in {} s)", began.elapsed().as_secs());
    }
    faults.iter().for_each(|fault| println!("{fault}"));
    faults.is_empty()
}
