//! The memory that one costly workflow has taken serves the next.

use crate::harness::*;

#[test]
fn costly_workflows_in_a_row_take_no_more_memory_than_one() {
    let cluster = Cluster::alone();
    // Memory is kept only if something that lives on lies above it, as these waiting workflows do.
    for _ in 0..8 {
        let step = "{name: s, template: work, withSequence: {count: '7000'}}";
        let work = format!("{{name: work, container: {{sh: 'echo {}'}}}}", "x".repeat(100_000));
        let costly = cluster.submit(&format!("templates: [{{name: main, steps: [[{step}]]}}, {work}]"));
        cluster.submit("templates: [{name: wait, suspend: {}}]");
        assert_contains(text(&costly.ends("Error")["message"]), "the limit of 128 MiB");
        let held = cluster.leader().heap_megabytes();
        assert!(held < 300, "the controller holds {held} MB");
    }
}
