//! What each value of `maxPodRequestsInFlight` gains for a wide workflow, and what it costs other workflows.

use std::time::Duration;

use futures::future;
use serde_json::json;

use crate::controller;
use crate::harness::{Harness, quiet, seconds, until, workflow};
use crate::namespace::Namespace;
use crate::node::{self, Pods};
use crate::webhook::Webhook;
use crate::wide::{Neighbours, small_workflow};

const LIMITS: [usize; 5] = [2, 4, 8, 16, 32];
const DELAY: Duration = Duration::from_millis(20);
const STEPS: usize = 500;
/// A run lasts about ten seconds, and a worst delay needs more than a handful of samples.
const NEIGHBOUR_PAUSE: Duration = Duration::from_millis(400);

pub async fn in_flight(harness: &Harness) {
    let (delayed, plain, other) = future::join3(harness.space(), harness.space(), harness.space()).await;
    let webhook = Webhook::register(&delayed, DELAY).await;
    let measure = async {
        until(async || {
            small_workflow(&delayed).await;
            webhook.take_reviews() > 0
        })
        .await;
        delayed.clear().await;
        quiet().await;
        let neighbours = Neighbours::measure_alone(&other, NEIGHBOUR_PAUSE).await;
        for limit in LIMITS {
            controller::configure(harness, json!({"maxPodRequestsInFlight": limit.to_string()})).await;
            fan_out(harness, &format!("{limit} in flight, no webhook"), &plain, &neighbours).await;
            fan_out(harness, &format!("{limit} in flight, 20 ms"), &delayed, &neighbours).await;
            // The API server lets a write through if it cannot reach the webhook.
            assert!(webhook.take_reviews() >= 2 * STEPS, "each pod's creation and release was delayed");
        }
    };
    let measure = node::serve(&other, Pods::Succeed, measure);
    node::serve(&delayed, Pods::Succeed, node::serve(&plain, Pods::Succeed, measure)).await;
}

async fn fan_out(harness: &Harness, label: &str, space: &Namespace, neighbours: &Neighbours<'_>) {
    let wide = workflow(1, STEPS, node::step());
    // This also leaves the controller ample time to see its new setting.
    quiet().await;
    let run = async {
        let took = seconds(future::join(space.submit(&wide), space.completions(1))).await;
        space.settle().await;
        took
    };
    let (took, delays) = neighbours.beside(run).await;
    harness.report(&format!("{label}: steps a second"), STEPS as f64 / took);
    harness.report(&format!("{label}: small workflows' worst delay, s"), delays.worst);
    harness.report(&format!("{label}: their median delay, s"), delays.median);
    space.clear().await;
}
