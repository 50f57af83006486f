//! Reports when the command is ready, and from then on the ports that it opens.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use podreeve_protocol::{Report, Spec};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::children::Children;
use super::ports::Ports;
use super::probe::Readiness;

/// The kernel tells no unprivileged process of a new port, so the tables are read at growing intervals.
const PORT_INTERVAL: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(2));

/// Runs for as long as the command does.
pub async fn announce(
    spec: &Spec,
    readiness: Option<Readiness>,
    children: &Children,
    report: &watch::Sender<Report>,
) -> Infallible {
    if let Some(readiness) = readiness {
        readiness.passed(children).await;
    }
    if !spec.ports {
        report.send_modify(|report| report.ready = true);
        return pending().await;
    }
    // The first look goes out with `ready`, so that a dependant's address has its ports from the start.
    let mut ports = Ports::default();
    let began = Instant::now();
    loop {
        let open = ports.look();
        report.send_if_modified(|report| {
            let changed = !report.ready || report.ports != open;
            (report.ready, report.ports) = (true, open);
            changed
        });
        sleep((began.elapsed() / 8).clamp(PORT_INTERVAL.0, PORT_INTERVAL.1)).await;
    }
}
