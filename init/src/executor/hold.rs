//! Waits while the container is held: by its spec, by a directive, or by one of Argo's variables.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use podreeve_protocol::{Held, Millis, PAUSE_FOLDER, PAUSE_VARIABLES, Point, Report};
use tokio::sync::watch;
use tokio::time::timeout;

use super::environment::Environment;
use super::mailbox::Directives;
use super::now;

/// Argo's pause has no end. Here no pod may linger.
const PAUSE_MILLIS: Millis = 3_600_000;
const MARKER_PACE: Duration = Duration::from_millis(200);

/// Returns once nothing holds the container, which is usually at once. `exit_code` is the command's,
/// if it has ended. The caller takes `held` out of the report, since it may also give this up.
pub async fn wait(
    exit_code: Option<i32>,
    container: &str,
    environment: &Environment,
    mut heard: watch::Receiver<Directives>,
    report: &watch::Sender<Report>,
) {
    let point = Held { until: 0, exit_code }.point();
    let marker = marker(point, container, environment);
    let pause = marker.as_ref().map(|_| now() + PAUSE_MILLIS);
    loop {
        let Directives { hold, released, .. } = *heard.borrow_and_update();
        let asked = match exit_code {
            None => hold.before,
            Some(0) => hold.after,
            Some(_) => hold.after.max(hold.on_failure),
        };
        let is_released = released == Some(point) || marker.as_deref().is_some_and(Path::exists);
        let Some(until) = asked.max(pause).filter(|until| *until > now() && !is_released) else { return };
        let held = Some(Held { until, exit_code });
        report.send_if_modified(|report| std::mem::replace(&mut report.held, held) != held);

        let left = Duration::from_millis((until - now()).try_into().unwrap_or(0));
        drop(timeout(if marker.is_some() { left.min(MARKER_PACE) } else { left }, heard.changed()).await);
    }
}

/// All the files that would end this container's pauses.
pub fn markers(container: &str, environment: &Environment) -> Vec<PathBuf> {
    PAUSE_VARIABLES.iter().filter_map(|(point, _)| marker(*point, container, environment)).collect()
}

/// The file that ends Argo's pause at `point`, if the container's variables ask for one.
fn marker(point: Point, container: &str, environment: &Environment) -> Option<PathBuf> {
    PAUSE_VARIABLES
        .iter()
        .find(|(at, name)| *at == point && environment.get(name).is_some_and(|it| it == "true"))?;
    let folder = Path::new(PAUSE_FOLDER).join("ctr").join(container);
    // Where it cannot be made, a directive can still end the pause.
    let _ = fs::create_dir_all(&folder);
    Some(folder.join(if point == Point::Before { "before" } else { "after" }))
}
