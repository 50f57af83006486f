//! The controller's speed and memory on the test cluster, each beside a baseline from the same run.
//!
//! `benches/run` builds it, deploys, and runs it. `docs/performance.md` says what each measure does.

mod controller;
mod executors;
mod harness;
mod kubelets;
mod local;
mod many;
mod node;
mod wide;

use std::process::ExitCode;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use self::harness::Harness;

type Measure = for<'a> fn(&'a Harness) -> LocalBoxFuture<'a, ()>;

const MEASURES: [(&str, Measure); 9] = [
    ("chain", |harness| kubelets::chain(harness).boxed_local()),
    ("stop", |harness| kubelets::stop(harness).boxed_local()),
    ("fan-out", |harness| kubelets::fan_out(harness).boxed_local()),
    ("wide", |harness| wide::growth(harness).boxed_local()),
    ("too-large", |harness| wide::too_large(harness).boxed_local()),
    ("many", |harness| many::at_once(harness).boxed_local()),
    ("idle", |harness| many::idle(harness).boxed_local()),
    ("executors", |harness| executors::connected(harness).boxed_local()),
    ("local", |harness| local::steps(harness).boxed_local()),
];

fn main() -> ExitCode {
    let (flags, chosen): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this too, without that flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        println!("nothing was measured: use benches/run");
        return ExitCode::SUCCESS;
    }
    let names = MEASURES.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("there is no measure {unknown:?}; there are {}", names.join(", "));
        return 2.into();
    }
    podreeve::network::tls::install_provider();
    podreeve::network::open_files::raise_limit();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let harness = Harness::connect().await;
        for (name, measure) in MEASURES {
            if chosen.is_empty() || chosen.iter().any(|word| word == name) {
                println!("{name}");
                measure(&harness).await;
            }
        }
        u8::from(harness.missed.get()).into()
    })
}
