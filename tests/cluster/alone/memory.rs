//! The memory that one costly workflow has taken serves the next.

use crate::harness::*;

/// Checks that costly workflows in a row take no more memory than one.
pub fn check_reuse(ns: &Namespace, heap_megabytes: impl Fn() -> u64) {
    // Memory is kept only if something that lives on lies above it, as these waiting workflows do.
    for _ in 0..8 {
        let step = "{name: s, template: work, withSequence: {count: '7000'}}";
        let work = format!("{{name: work, container: {{sh: 'echo {}'}}}}", "x".repeat(100_000));
        let costly = ns.submit(&format!("templates: [{{name: main, steps: [[{step}]]}}, {work}]"));
        ns.submit("templates: [{name: wait, suspend: {}}]");
        assert_contains(text(&costly.ends("Error")["message"]), "the limit of 128 MiB");
        let held = heap_megabytes();
        assert!(held < 300, "the controller holds {held} MB");
    }
}
