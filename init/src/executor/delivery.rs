//! Hands the record over: to the termination message at once, and to the controller for as long as
//! that is worth the wait.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use podreeve_protocol::{Record, Report, Spec};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::mailbox::Directives;
use super::place;
use super::supervisor::Supervisor;

/// If the kubelet will bring the whole record, the channel can only save the second or two that it takes.
pub const SHORTCUT_LIMIT: Duration = Duration::from_secs(1);
/// Long enough for a controller to be replaced.
pub const OFFER_LIMIT: Duration = Duration::from_secs(600);

/// Puts `record` in the report, and returns when the executor may exit.
pub async fn deliver(
    record: Record,
    spec: &Spec,
    supervisor: &mut Supervisor<'_>,
    report: &watch::Sender<Report>,
    mut heard: watch::Receiver<Directives>,
) {
    let message_is_whole = write_message(&record, spec);
    report.send_modify(|report| report.record = Some(record));
    if spec.channel.is_none() {
        return;
    }
    if message_is_whole {
        let settled = heard.wait_for(|heard| heard.received || heard.stored || heard.failure.is_some());
        drop(timeout(SHORTCUT_LIMIT, supervisor.during(settled, |_| false)).await);
        return;
    }

    let at_least = Instant::now() + SHORTCUT_LIMIT;
    let offer = async {
        let mut stored = std::pin::pin!(async { drop(heard.wait_for(|heard| heard.stored).await) });
        if supervisor.during(&mut stored, |supervisor| supervisor.killed_at.is_some()).await.is_none()
            && let Some(killed_at) = supervisor.killed_at
        {
            drop(timeout_at(killed_at.max(at_least), supervisor.during(stored, |_| false)).await);
        }
    };
    let _ = timeout(OFFER_LIMIT, offer).await;

    // The termination message is now all that the controller will have, so it should say why.
    if let Directives { stored: false, failure, .. } = &*heard.borrow() {
        let reason = failure.as_deref().unwrap_or("the controller did not confirm it");
        report.send_modify(|report| {
            if let Some(record) = &mut report.record {
                record.message.get_or_insert(format!("the record was not stored: {reason}"));
                write_message(record, spec);
            }
        });
    }
}

/// Says whether the termination message now holds all of `record`. Its `message` may have been shortened, which
/// is no reason to keep a failed step waiting.
fn write_message(record: &Record, spec: &Spec) -> bool {
    let Some(path) = &spec.message_path else { return false };
    let message = record.to_message(spec.message_limit);
    // In place, as the kubelet mounts the file itself. Any part of it that gets written is true.
    let mut options = File::options();
    options.write(true).create(true).truncate(true).mode(place::DATA).custom_flags(libc::O_NONBLOCK);
    let written = options.open(path).and_then(|mut file| file.write_all(message.as_bytes()));
    let read = Record::from_message(&message).map(|read| Record { message: record.message.clone(), ..read });
    written.is_ok() && read.as_ref() == Some(record)
}
