//! A deterministic simulator: the real warden, engine and pod code against a model of Kubernetes.
//!
//! One seed decides the workflow, the faults and every delay. `docs/guarantees.md` says what is
//! modelled and what is checked.
//!
//! ```sh
//! SEEDS=4711 cargo test --test simulator every_seed                        # one seed, with its trace
//! SEEDS=0..100000 cargo test --profile dist --test simulator every_seed    # a range
//! ```

mod api;
mod checks;
mod controller;
mod dice;
mod executor;
mod kubelet;
mod requests;
mod sharing;
mod users;
mod watch;
mod weather;
mod workflows;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use self::checks::Promise;
use self::world::World;

const QUICK: Range<u64> = 0..200;
/// Seeds that show a fault if its mend is undone. A change to the generator gives them other runs.
const TELLING: &[u64] = &[
    1353, // an init container is stopped
    2227, // `argo retry` keeps one of two replicas
    2524, // a step has its mutex but no slot, and the slot's holder wants that mutex
    3814, // a leader exits cleanly while it is still in doubt
    4446, // the same, and the command would start twice
];

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is a number, or a range such as 0..1000");
    Some(match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

fn trace(seed: u64) -> String {
    let mut world = World::new(seed, true);
    world.run();
    world.trace.unwrap_or_default()
}

#[test]
fn every_seed_keeps_every_promise() {
    let seeds: Vec<_> =
        chosen_seeds().map_or_else(|| QUICK.chain(TELLING.iter().copied()).collect(), Iterator::collect);
    assert!(!seeds.is_empty(), "SEEDS is an empty range");
    let mut broken: BTreeMap<Promise, Vec<(u64, String)>> = BTreeMap::new();
    let mut totals: BTreeMap<&str, u64> = BTreeMap::new();
    for &seed in &seeds {
        let mut world = World::new(seed, false);
        world.run();
        world.tally.iter().for_each(|(what, count)| *totals.entry(what).or_default() += count);
        if let Some((promise, detail)) = world.broken {
            broken.entry(promise).or_default().push((seed, detail));
        }
    }
    let first = broken.values().map(|failures| failures[0].0).min();
    if let Some(seed) = first.or((seeds.len() == 1).then_some(seeds[0])) {
        println!("seed {seed}\n{}", trace(seed));
    }
    println!("{} seeds: {totals:#?}", seeds.len());
    for (promise, failures) in &broken {
        println!("{promise:?} is broken by {} of {} seeds", failures.len(), seeds.len());
        failures.iter().take(5).for_each(|(seed, detail)| println!("    {seed}: {detail}"));
    }
    if let Some(seed) = first {
        panic!("to replay the first failure: SEEDS={seed} cargo test --test simulator every_seed");
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..8 {
        assert!(trace(seed) == trace(seed), "seed {seed} gave two different traces");
    }
}
