//! How a pod's containers follow each other, through the folder that they share.
//!
//! `NAME.lock` is absent before a container starts, locked while its executor lives, and free once
//! that has ended, however it ended. `NAME.record` appears when its command has ended.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, BufWriter, ErrorKind, Write};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use podreeve_protocol::{Record, Spec};
use tokio::sync::Notify;

use super::folder_watch::{FolderWatch, SpareInstances};
use super::place;

/// The polling interval, used only on a node where inotify instances or threads have run out.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Written whenever a container that watches for a stall is at work.
pub const ACTIVE: &str = "active";
/// Written when a snapshot of the checkpoint is ready to be uploaded.
pub const SNAPSHOT: &str = "snapshot";

/// Written when a container of a pod that was made ahead takes its start.
pub const STARTED: &str = "started";
/// Begins the name of an item's folder, in a reused pod.
pub const ITEM_PREFIX: &str = "item-";

/// One container's view of the shared folder.
#[derive(Clone)]
pub struct SharedVolume {
    folder: PathBuf,
    name: String,
    /// Only in a reused pod, since a user has just 128 inotify instances on the whole node.
    spare: Option<Rc<SpareInstances>>,
}

#[derive(Debug, thiserror::Error)]
pub enum SharedError {
    #[error("{0:?} is not a container's name")]
    Name(String),
    #[error("container {0:?} cannot wait for itself")]
    Itself(String),
    #[error("waiting for another container needs a shared folder")]
    NoFolder,
    #[error("container {0:?} has been started before, and its command is not run twice")]
    SecondStart(String),
    #[error("cannot use {0:?}: {1}")]
    File(PathBuf, io::Error),
}

/// Says that this container is running, until it is dropped.
pub struct RunningLock {
    _file: File,
}

pub fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\0'])
}

impl SharedVolume {
    /// `None` if the container has nothing to do with others.
    pub fn of(spec: &Spec) -> Result<Option<Self>, SharedError> {
        let mut awaited = spec.after.iter().chain(&spec.follow).chain(&spec.behind);
        let Some(folder) = &spec.shared else {
            return awaited.next().map_or(Ok(None), |_| Err(SharedError::NoFolder));
        };
        if let Some(name) = awaited.clone().chain([&spec.container]).find(|name| !is_name(name)) {
            return Err(SharedError::Name(name.clone()));
        }
        if awaited.any(|name| *name == spec.container) {
            return Err(SharedError::Itself(spec.container.clone()));
        }
        Ok(Some(Self { folder: folder.clone(), name: spec.container.clone(), spare: None }))
    }

    pub fn with_spare(self, spare: Rc<SpareInstances>) -> Self {
        Self { spare: Some(spare), ..self }
    }

    pub fn lock(&self) -> Result<RunningLock, SharedError> {
        let path = self.lock_path(&self.name);
        match place::locked(&path) {
            Ok(file) => Ok(RunningLock { _file: file }),
            // Whatever the error, as the disk may have filled up since the first start.
            Err(_) if path.exists() => Err(SharedError::SecondStart(self.name.clone())),
            Err(error) => Err(SharedError::File(path, error)),
        }
    }

    /// Leaves `record` for dependants, and for a second start.
    pub fn publish(&self, record: &Record) -> Result<(), SharedError> {
        let path = self.record_path(&self.name);
        let written = place::replace(&path, place::DATA, |file| {
            let mut writer = BufWriter::new(file);
            serde_json::to_writer(&mut writer, record)?;
            writer.flush()
        });
        written.map_err(|error| SharedError::File(path, error))
    }

    /// The record that container `name` has left, if any.
    pub fn record(&self, name: &str) -> Option<Record> {
        serde_json::from_reader(BufReader::new(File::open(self.record_path(name)).ok()?)).ok()
    }

    /// Waits until all of `names` have started and ended.
    pub async fn ended(&self, names: &[String]) -> Result<(), SharedError> {
        self.wait(names, || {
            let ended = names.iter().try_fold(true, |all, name| Ok(all && self.has_ended(name)?));
            ended.map(|all| all.then_some(()))
        })
        .await
    }

    /// Waits until all of `names` have succeeded, or returns the first that is known not to have. A
    /// record is enough, so this does not wait for their executors to deliver it.
    pub async fn first_failure<'a>(&self, names: &'a [String]) -> Result<Option<&'a str>, SharedError> {
        self.wait(names, || {
            let mut all_succeeded = true;
            for name in names {
                // In this order, or a container that records and ends between the two would have failed.
                let (ended, record) = (self.has_ended(name)?, self.record(name));
                match record {
                    Some(record) if record.has_succeeded() => {}
                    None if !ended => all_succeeded = false,
                    Some(_) | None => return Ok(Some(Some(name.as_str()))),
                }
            }
            Ok(all_succeeded.then_some(None))
        })
        .await
    }

    /// The other containers that have started.
    pub fn others(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let names = entries.filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(".lock")?.to_owned()));
        names.filter(|name| *name != self.name).collect()
    }

    /// Whether another container has taken a start that this one, which waits, has not had.
    pub fn has_missed_a_start(&self) -> bool {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut items = entries.filter(|it| it.file_name().to_string_lossy().starts_with(ITEM_PREFIX));
        let is_missed =
            |folder: PathBuf| folder.is_dir() && !Self { folder, ..self.clone() }.has_started(&self.name);
        self.folder.join(STARTED).exists() || items.any(|item| is_missed(item.path()))
    }

    /// Waits until all of `names` have started this folder's item, except those that have ended in the `pod`'s folder.
    pub async fn all_started(&self, names: &[String], pod: &Self) {
        let is_awaited = |name: &String| !self.has_started(name) && matches!(pod.has_ended(name), Ok(false));
        let _ = self.wait(&[], || Ok((!names.iter().any(is_awaited)).then_some(()))).await;
    }

    /// Leaves an empty file for the other containers, in place of any of that name.
    pub fn post(&self, name: &str) {
        let _ = place::replace(&self.folder.join(name), place::DATA, |_| Ok(()));
    }

    /// Waits until such a file has been posted, and removes it.
    pub async fn take(&self, name: &str) {
        let _ = self.wait(&[], || Ok(fs::remove_file(self.folder.join(name)).ok())).await;
    }

    /// How long ago such a file was last posted.
    pub fn age(&self, name: &str) -> Option<Duration> {
        fs::metadata(self.folder.join(name)).ok()?.modified().ok()?.elapsed().ok()
    }

    /// Calls `decide` until it has an answer: at once, and whenever one of `names` may have changed.
    async fn wait<T>(
        &self,
        names: &[String],
        decide: impl Fn() -> Result<Option<T>, SharedError>,
    ) -> Result<T, SharedError> {
        if let Some(answer) = decide()? {
            return Ok(answer);
        }
        let arrivals = FolderWatch::new(&self.folder, self.spare.as_deref());
        let released = Arc::new(Notify::new());
        let mut unwatched: BTreeSet<_> = names.iter().collect();
        let mut blind = arrivals.is_none();
        loop {
            unwatched.retain(|name| match File::open(self.lock_path(name)) {
                Ok(lock) => {
                    blind |= notify_on_release(lock, released.clone()).is_err();
                    false
                }
                Err(_) => true,
            });
            if let Some(answer) = decide()? {
                return Ok(answer);
            }
            let arrival = async { arrivals.as_ref()?.arrival().await };
            tokio::select! {
                () = released.notified() => {}
                Some(()) = arrival => {}
                () = tokio::time::sleep(POLL_INTERVAL), if blind => {}
            }
        }
    }

    pub fn has_started(&self, name: &str) -> bool {
        self.lock_path(name).exists()
    }

    fn has_ended(&self, name: &str) -> Result<bool, SharedError> {
        let path = self.lock_path(name);
        match File::open(&path).map_err(TryLockError::Error).and_then(|lock| lock.try_lock_shared()) {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(TryLockError::Error(error)) => Err(SharedError::File(path, error)),
        }
    }

    fn lock_path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.lock"))
    }

    fn record_path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.record"))
    }
}

/// A lock cannot be polled, so a thread sleeps on it. Followers' locks are shared, and never in each
/// other's way.
fn notify_on_release(lock: File, released: Arc<Notify>) -> io::Result<()> {
    let sleeper = move || {
        while lock.lock_shared().is_err_and(|error| error.kind() == ErrorKind::Interrupted) {}
        released.notify_one();
    };
    thread::Builder::new().spawn(sleeper).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn view(folder: PathBuf, name: &str) -> SharedVolume {
        SharedVolume { folder, name: name.into(), spare: None }
    }

    #[test]
    fn a_container_has_missed_a_start_that_only_another_has_taken() {
        let (ahead, reused) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let helper = view(ahead.path().into(), "helper");
        assert!(!helper.has_missed_a_start());
        view(ahead.path().into(), "main").post(STARTED);
        assert!(helper.has_missed_a_start());

        let (helper, item) = (view(reused.path().into(), "helper"), reused.path().join("item-a"));
        view(reused.path().into(), "item-sidecar").lock().unwrap();
        assert!(!helper.has_missed_a_start());
        view(item.clone(), "main").lock().unwrap();
        assert!(helper.has_missed_a_start());
        view(item, "helper").lock().unwrap();
        assert!(!helper.has_missed_a_start());
    }
}
