//! The runs that this user has made on this machine, in the form in which a cluster would keep them.
//!
//! Each run has a folder, whose name starts with the time:
//!
//! | File | Content |
//! |---|---|
//! | `run.json` | The format's version and the workflow's name. It is locked while the run lives |
//! | `flags.json` | The [`RunFlags`](super::RunFlags), for a retry |
//! | `workflow.json` | The Workflow object, replaced whole |
//! | `pods.jsonl` | A Pod on each line, which takes the place of an earlier one of its name |
//! | `log-*` | A container's [`Log`] |
//! | `artifacts` | A link to the folder for artifacts, once a step has used it |
//! | `restarts` | The socket at which the run takes `podreeve restart` |
//! | `claims/` | A folder for each PersistentVolumeClaim, unless the run has succeeded |

mod killed;
mod log;
mod recorder;
mod reopen;
mod restarts;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use podreeve_model::status::Workflow;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::log::Log;
pub(super) use self::log::LogWriter;
pub(super) use self::recorder::Recorder;
pub use self::reopen::ReopenedRun;
pub(super) use self::restarts::Restarts;
use super::folder;

/// The format's version. Raise it only if an earlier Podreeve would misread a new run.
const VERSION: u32 = 1;
const HEADER: &str = "run.json";
const FLAGS: &str = "flags.json";
const ARTIFACTS: &str = "artifacts";
const WORKFLOW: &str = "workflow.json";
const PODS: &str = "pods.jsonl";

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    #[serde(default)]
    name: String,
}

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("local runs are kept under XDG_STATE_HOME or HOME, and neither is set to an absolute path")]
    NoPlace,
    #[error("cannot read {}: {reason}", .0.display(), reason = .1)]
    Unreadable(PathBuf, io::Error),
    #[error("the run in {} has format {version}, which only a later Podreeve can read", .0.display(), version = .1)]
    Version(PathBuf, u32),
    #[error("it is still running; wait for its end, or stop it first")]
    Live,
    #[error(
        "its record lacks the flags that a retry needs, as one from an earlier Podreeve does; use `podreeve run`"
    )]
    NoFlags,
}

#[derive(Clone, Debug)]
pub struct History {
    folder: PathBuf,
}

/// One recorded run. Each call reads it afresh, so it may be followed while it goes on.
#[derive(Clone, Debug)]
pub struct Run {
    folder: PathBuf,
    version: u32,
    name: String,
}

impl History {
    /// This user's history. Nothing is made until a run is recorded.
    pub fn open() -> Result<Self, HistoryError> {
        let state = folder::of_user("XDG_STATE_HOME", ".local/state").ok_or(HistoryError::NoPlace)?;
        Ok(Self::within(&state))
    }

    pub fn within(state: &Path) -> Self {
        Self { folder: state.join("runs") }
    }

    /// Newest first. Several may have one name.
    pub fn runs(&self) -> Result<Vec<Run>, HistoryError> {
        // A run that is just beginning, or is being removed, has no header.
        let run = |folder: PathBuf| {
            let Header { version, name } =
                serde_json::from_slice(&fs::read(folder.join(HEADER)).ok()?).ok()?;
            Some(Run { folder, version, name })
        };
        Ok(self.folders().map_err(unreadable(&self.folder))?.into_iter().filter_map(run).collect())
    }

    /// The newest run of that name.
    pub fn find(&self, name: &str) -> Result<Option<Run>, HistoryError> {
        Ok(self.runs()?.into_iter().find(|run| run.name == name))
    }

    /// The runs' folders, newest first. A folder whose name does not start with a time is ignored.
    fn folders(&self) -> io::Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let began = |entry: fs::DirEntry| {
            Some((entry.file_name().to_str()?.split_once('-')?.0.parse::<u64>().ok()?, entry.path()))
        };
        let mut folders: Vec<_> = entries.flatten().filter_map(began).collect();
        folders.sort();
        Ok(folders.into_iter().rev().map(|(_, path)| path).collect())
    }
}

impl Run {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether its `podreeve run` process is still running.
    pub fn is_live(&self) -> bool {
        is_live(&self.folder)
    }

    /// The workflow, a moment behind while it runs. One whose run was killed is an Error that says so.
    pub fn workflow(&self) -> Result<Workflow, HistoryError> {
        // The lock is checked before the file is read. Otherwise a run that ends in between would look killed.
        self.read_workflow(self.is_live())
    }

    fn read_workflow(&self, live: bool) -> Result<Workflow, HistoryError> {
        let object = serde_json::from_slice(&self.read(WORKFLOW)?).map_err(io::Error::other);
        let decoded = object.and_then(|object| Workflow::decode(object).map_err(io::Error::other));
        let mut workflow = decoded.map_err(unreadable(&self.folder.join(WORKFLOW)))?;
        if !live && !workflow.status.is_finished() {
            killed::end_workflow(&mut workflow, self.last_seen());
        }
        Ok(workflow)
    }

    /// The pods that were started, in that order, as Kubernetes' objects with no commands or variables.
    /// The executor's record is the `message` of a container that has terminated.
    pub fn pods(&self) -> Result<Vec<Value>, HistoryError> {
        self.read_pods(self.is_live())
    }

    fn read_pods(&self, live: bool) -> Result<Vec<Value>, HistoryError> {
        let (mut pods, mut indexes) = (Vec::new(), BTreeMap::new());
        // The last line may be half written.
        let journal = self.read(PODS)?;
        for pod in journal.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Value>) {
            let Some(name) = pod["metadata"]["name"].as_str() else { continue };
            match *indexes.entry(name.to_owned()).or_insert(pods.len()) {
                known if known < pods.len() => pods[known] = pod,
                _ => pods.push(pod),
            }
        }
        if !live {
            let end = self.last_seen();
            pods.iter_mut().for_each(|pod| killed::end_pod(pod, end));
        }
        Ok(pods)
    }

    /// What a container has written to both of its streams.
    pub fn log(&self, pod: &str, container: &str) -> Result<Log, HistoryError> {
        self.check_version()?;
        let path = self.folder.join(log::file_name(pod, container));
        log::read(&path).map_err(unreadable(&path))
    }

    fn read(&self, file: &str) -> Result<Vec<u8>, HistoryError> {
        self.check_version()?;
        let path = self.folder.join(file);
        fs::read(&path).map_err(unreadable(&path))
    }

    fn check_version(&self) -> Result<(), HistoryError> {
        match self.version {
            ..=VERSION => Ok(()),
            later => Err(HistoryError::Version(self.folder.clone(), later)),
        }
    }

    /// When it last wrote anything.
    fn last_seen(&self) -> Timestamp {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let latest = files.filter_map(|file| file.metadata().ok()?.modified().ok()).max();
        latest.and_then(|time| time.try_into().ok()).unwrap_or_default()
    }
}

/// A run holds a lock on its header, which the kernel releases however the run ends.
fn is_live(folder: &Path) -> bool {
    File::open(folder.join(HEADER))
        .is_ok_and(|header| matches!(header.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> HistoryError {
    move |error| HistoryError::Unreadable(path.into(), error)
}
