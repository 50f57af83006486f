//! Artifacts against real servers and emulators on loopback. `tests/stores/run` installs them, and runs these.

mod azure;
mod gcs;
mod git;
#[path = "../local/harness.rs"]
#[expect(dead_code, reason = "the tests of local runs use the rest")]
mod harness;
mod s3;
mod servers;
mod steps;
