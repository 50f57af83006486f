//! Takes snapshots of a step's checkpoint folder while its command runs, and has the helper upload each.
//!
//! The step's executor copies the folder, since only it can read every file, and since a local copy is quick
//! enough to fall between two of the step's writes. A copy counts only if the folder did not change meanwhile.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::{self, File};
use std::future::pending;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use podreeve_protocol::{ArtifactCopy, Checkpoint, OutputArtifact, SNAPSHOT_FLAG, modes, snapshot_lock};
use tokio::time::sleep;

use super::children::Children;
use super::shared::{SNAPSHOT, SharedVolume};
use super::{in_thread, place, stage};

/// How often a copy is tried in each interval.
const TRIES: usize = 3;
const BACKOFF: Duration = Duration::from_secs(10);

/// Runs in the step's executor, for as long as the command does.
pub async fn take_snapshots(checkpoint: Option<&Checkpoint>, shared: Option<&SharedVolume>) -> Infallible {
    let (Some(Checkpoint { folder, snapshot, interval_millis: Some(millis) }), Some(shared)) =
        (checkpoint, shared)
    else {
        return pending().await;
    };
    let folder = OutputArtifact { copy: snapshot.clone(), in_volume: false, ..folder.clone() };
    let mut saved = None;
    loop {
        sleep(Duration::from_millis(*millis)).await;
        let folder = folder.clone();
        if let Some(taken) = in_thread(move || take(&folder, saved)).await.flatten() {
            tracing::debug!("took a snapshot of the checkpoint");
            saved = Some(taken);
            shared.post(SNAPSHOT);
        }
    }
}

/// Runs in the helper's executor, until the step has ended. `command` is the helper's.
pub async fn upload_snapshots(
    command: &[OsString],
    shared: &SharedVolume,
    children: &Children,
) -> Infallible {
    let command = [command, &[SNAPSHOT_FLAG.into()]].concat();
    loop {
        shared.take(SNAPSHOT).await;
        let upload = async || children.spawn(&command, [None; 3]).ok()?.ended().await;
        while upload().await != Some(0) {
            sleep(BACKOFF).await;
        }
    }
}

/// Returns the fingerprint of what was copied. There is none if the folder still has the fingerprint `saved`,
/// if it keeps changing, or if the last snapshot is still being uploaded.
fn take(folder: &OutputArtifact, saved: Option<u64>) -> Option<u64> {
    let lock = File::options().append(true).create(true).mode(place::DATA).open(snapshot_lock(&folder.copy));
    let _lock = lock.ok().filter(|lock| lock.try_lock().is_ok())?;
    (0..TRIES).find_map(|_| {
        let before = fingerprint(&folder.path).filter(|before| Some(*before) != saved)?;
        // The note goes first, since it is what says that a copy is whole.
        let _ = fs::remove_file(ArtifactCopy::path(&folder.copy));
        let _ = fs::remove_file(modes::path(&folder.copy));
        let _ = fs::remove_dir_all(&folder.copy);
        let is_whole =
            stage::one(folder) == ArtifactCopy::Copied && fingerprint(&folder.path) == Some(before);
        is_whole.then(|| stage::note(&folder.copy, &ArtifactCopy::Copied))?;
        Some(before)
    })
}

/// Changes whenever anything in the folder is written, added, removed or renamed.
fn fingerprint(folder: &Path) -> Option<u64> {
    fn add(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
        let found = path.symlink_metadata()?;
        (path, found.ino(), found.len(), found.ctime(), found.ctime_nsec()).hash(hasher);
        match found.is_dir() {
            true => fs::read_dir(path)?.try_for_each(|entry| add(&entry?.path(), hasher)),
            false => Ok(()),
        }
    }
    let mut hasher = DefaultHasher::new();
    add(folder, &mut hasher).ok().map(|()| hasher.finish())
}
