//! What the cluster tests are written with. `docs/testing.md` shows how.

mod api;
mod caller;
mod cli;
mod cluster;
mod controller;
mod hub;
mod manifest;
mod marks;
mod namespace;
mod policy;
mod process;
mod shell;
mod viewer;
mod workflow;

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, thread};

pub use jiff::Timestamp;
pub use serde_json::{Value, json};

pub use self::api::{Collection, RUNTIME, items, text, time};
pub use self::caller::Caller;
pub use self::cli::Ran;
pub use self::cluster::Cluster;
pub use self::controller::{Signal, executor_image, log_since, metric, metrics, registry};
pub use self::hub::{Admission, Webhook, listen_on_hub, listen_on_hub_at};
pub use self::namespace::Namespace;
pub use self::policy::Policy;
pub use self::process::{Process, free_port};
pub use self::shell::{PROJECT, Shell, start_tool, tool};
pub use self::workflow::{Workflow, container_end, nodes, running_containers};

/// An image that the test registry lacks, named so that nobody asks another registry for it.
pub const ABSENT_IMAGE: &str = "10.200.0.1:5000/absent:test";

/// Far longer than anything takes on a loaded machine, and shorter than the steps that must be stopped.
pub const PATIENCE: Duration = Duration::from_secs(240);

/// Waits until `look` finds something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(250));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Checks a bound that the product promises. The times come from the cluster or from a step's side
/// effects, never from when a test happened to look. The cluster shares this machine's clock.
#[track_caller]
pub fn assert_within(seconds: i64, from: Timestamp, to: Timestamp, what: &str) {
    let taken = to.duration_since(from);
    assert!(taken.as_secs_f64() <= seconds as f64, "{what} took {taken:#}, and the bound is {seconds} s");
}

#[track_caller]
pub fn assert_contains(whole: &str, part: &str) {
    assert!(whole.contains(part), "{part:?} is not in {whole:?}");
}

#[expect(deprecated, reason = "ring is the workspace's one provider")]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// The test cluster's own folder.
pub fn state() -> PathBuf {
    env::var_os("CLUSTER_STATE").map_or("/var/lib/test-cluster".into(), PathBuf::from)
}
