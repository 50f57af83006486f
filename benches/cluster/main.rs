//! The controller's speed and memory on the test cluster, each beside a baseline from the same run.
//!
//! `benches/run` builds it, deploys, and runs it. `docs/performance.md` says what each measure does.

mod controller;
mod executors;
mod kubelets;
mod local;
mod many;
mod node;
mod rig;
mod wide;

use std::process::ExitCode;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use self::rig::Rig;

type Measure = for<'a> fn(&'a Rig) -> LocalBoxFuture<'a, ()>;

const MEASURES: [(&str, Measure); 9] = [
    ("chain", |rig| kubelets::chain(rig).boxed_local()),
    ("stop", |rig| kubelets::stop(rig).boxed_local()),
    ("fan-out", |rig| kubelets::fan_out(rig).boxed_local()),
    ("wide", |rig| wide::growth(rig).boxed_local()),
    ("too-large", |rig| wide::too_large(rig).boxed_local()),
    ("many", |rig| many::at_once(rig).boxed_local()),
    ("idle", |rig| many::idle(rig).boxed_local()),
    ("executors", |rig| executors::connected(rig).boxed_local()),
    ("local", |rig| local::steps(rig).boxed_local()),
];

fn main() -> ExitCode {
    let (flags, chosen): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `artifacts test --all-targets` runs this too, without that flag.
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
        let rig = Rig::connect().await;
        for (name, measure) in MEASURES {
            if chosen.is_empty() || chosen.iter().any(|word| word == name) {
                println!("{name}");
                measure(&rig).await;
            }
        }
        u8::from(rig.missed.get()).into()
    })
}
