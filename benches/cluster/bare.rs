//! The baseline on real kubelets: plain pods, with no workflow engine.

use std::collections::HashSet;

use futures::{StreamExt, future};
use podreeve::kubernetes::kinds;
use podreeve_engine::pod::Pod;
use serde_json::{Value, json};

use crate::harness::{Harness, container, in_time, quiet, seconds};

pub const CHAIN: usize = 20;
/// The two nodes have room for about twice as many, so none waits for the scheduler to try it again.
pub const SIDE_BY_SIDE: usize = 100;

pub fn spec() -> Value {
    json!({"restartPolicy": "Never", "containers": [container("true")]})
}

/// The seconds for [`CHAIN`] pods in a row. They are run once, however many measures ask.
pub async fn chain(harness: &Harness) -> f64 {
    let took = *harness.bare_chain.get_or_init(async || pods(harness, CHAIN, 1, &spec()).await).await;
    harness.report("20 bare pods in a row, s", took);
    took
}

/// The seconds for `count` pods, of which `at_once` are unfinished at any time.
pub async fn pods(harness: &Harness, count: usize, at_once: usize, spec: &Value) -> f64 {
    let space = harness.space().await;
    let mut versions = space.watch::<Pod>(kinds::PODS, Default::default());
    let (pods, pod) = (space.of(kinds::PODS), json!({"metadata": {"generateName": "bare-"}, "spec": spec}));
    quiet().await;
    let took = seconds(async {
        let (mut made, mut ended) = (0, HashSet::new());
        while ended.len() < count {
            let due = made..count.min(ended.len() + at_once);
            made += future::try_join_all(due.map(|_| pods.create(&pod))).await.unwrap().len();
            let version = in_time(versions.next()).await.unwrap();
            assert_ne!(version.status.phase, "Failed", "{}/{}", space.name, version.metadata.name);
            if version.is_terminal() {
                ended.insert(version.metadata.name);
            }
        }
    })
    .await;
    space.clear().await;
    took
}
