//! Every file in `examples/` runs, and prints what it sets out to.

use std::fs;

use crate::harness::run;

const EXPECTED: [(&str, &str); 4] = [
    ("fan-out.yaml", "total: 19 letters in all"),
    ("hello.yaml", ": Hello, world!"),
    ("retry.yaml", ": the workflow ended as Succeeded"),
    ("sidecar.yaml", ": NO POD LINGERS"),
];

#[test]
fn every_example_succeeds() {
    let mut checked = 0;
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).unwrap().flatten() {
        let outcome = run(&fs::read_to_string(entry.path()).unwrap()).exits(0);
        assert!(!outcome.errors.contains("warning"), "{}", outcome.errors);
        if let Some((_, line)) = EXPECTED.iter().find(|(name, _)| entry.file_name() == *name) {
            outcome.says(line);
            checked += 1;
        }
    }
    assert_eq!(checked, EXPECTED.len());
}
