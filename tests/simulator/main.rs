//! A deterministic simulator: the real reconciler, engine and pod code against a model of Kubernetes.
//!
//! One seed decides the workflow, the faults and every delay. `docs/guarantees.md` says what is
//! modelled and what is checked.
//!
//! ```sh
//! SEEDS=4711 cargo test --test simulator every_seed                        # one seed, with its trace
//! SEEDS=0..100000 cargo test --profile dist --test simulator every_seed    # a range
//! SEEDS=4711 STORE=what-it-shows cargo test --test simulator every_seed    # keep it, before the mend
//! ```

mod api;
mod artifacts;
mod channel;
mod checks;
mod controller;
mod dice;
mod executor;
mod kubelet;
mod requests;
mod schedule;
mod sharing;
mod users;
mod warm_pods;
mod watch;
mod weather;
mod workflows;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use self::checks::{Promise, WARM_TALLIES};
use self::schedule::Schedule;
use self::world::World;

const QUICK: Range<u64> = 0..200;

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is a number, or a range such as 0..1000");
    Some(match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

fn trace(seed: u64) -> String {
    let mut world = World::new(Schedule::of_seed(seed), true);
    world.run();
    world.trace.unwrap_or_default()
}

#[test]
fn every_seed_keeps_every_promise() {
    let seeds: Vec<_> = chosen_seeds().map_or_else(|| QUICK.collect(), Iterator::collect);
    assert!(!seeds.is_empty(), "SEEDS is an empty range");
    if let Ok(name) = std::env::var("STORE") {
        Schedule::store(seeds[0], &name);
    }
    let mut broken: BTreeMap<Promise, Vec<(u64, String)>> = BTreeMap::new();
    let mut totals: BTreeMap<&str, u64> = BTreeMap::new();
    for &seed in &seeds {
        let mut world = World::new(Schedule::of_seed(seed), false);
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
    let unmet: Vec<_> = WARM_TALLIES.iter().filter(|what| !totals.contains_key(*what)).collect();
    assert!(seeds.len() < QUICK.count() || unmet.is_empty(), "no seed has met these: {unmet:?}");
}

#[test]
fn every_stored_schedule_keeps_every_promise() {
    let stored = Schedule::stored();
    assert!(!stored.is_empty());
    for (name, schedule) in stored {
        let mut world = World::new(schedule, true);
        world.run();
        assert_eq!(world.broken, None, "{name}\n{}", world.trace.unwrap_or_default());
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..8 {
        assert!(trace(seed) == trace(seed), "seed {seed} gave two different traces");
    }
}
