//! Writes a run into the history. A write that fails is reported once, and the run goes on.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use jiff::Timestamp;
use podreeve_model::status::Workflow;
use serde_json::Value;

use super::{
    ARTIFACTS, FLAGS, HEADER, Header, History, LogWriter, PODS, ReopenedRun, VERSION, WORKFLOW, is_live, log,
};
use crate::local::console::Console;
use crate::local::{RunFlags, folder};

/// When a run begins, the oldest are removed until the history is within both of these.
const MAX_RUNS: usize = 50;
const MAX_BYTES: u64 = 1 << 30;

pub struct Recorder {
    files: Option<Files>,
    console: Console,
    has_failed: AtomicBool,
    log_bytes: Arc<AtomicU64>,
}

struct Files {
    folder: PathBuf,
    pods: File,
    _lock: File,
}

impl Recorder {
    pub fn begin(workflow: &Workflow, flags: &RunFlags, console: Console) -> Self {
        let history = History::open().map_err(|error| error.to_string());
        let files = history.and_then(|history| {
            Files::create(&history, workflow, flags)
                .map_err(|error| format!("cannot write in {}: {error}", history.folder.display()))
        });
        let files = files.inspect_err(|reason| console.note(format!("this run is not recorded: {reason}")));
        Self::new(files.ok(), console)
    }

    /// Goes on with an earlier run's record, which keeps the pods and logs of the steps that do not run again.
    pub fn resume(run: ReopenedRun, workflow: &Workflow, console: Console) -> io::Result<Self> {
        write_workflow(&run.folder, workflow)?;
        run.delete_rerun_pods()?;
        let pods = File::options().append(true).open(run.folder.join(PODS))?;
        Ok(Self::new(Some(Files { folder: run.folder, pods, _lock: run.lock }), console))
    }

    fn new(files: Option<Files>, console: Console) -> Self {
        Self { files, console, has_failed: false.into(), log_bytes: Arc::default() }
    }

    /// `None` if the run is not recorded.
    pub fn folder(&self) -> Option<&Path> {
        self.files.as_ref().map(|files| &*files.folder)
    }

    pub fn artifact_folder(&self, path: &Path) {
        self.try_write(|files| {
            // In a retry, the link exists already.
            let _ = fs::remove_file(files.folder.join(ARTIFACTS));
            symlink(path, files.folder.join(ARTIFACTS))
        });
    }

    pub fn workflow(&self, workflow: &Workflow) {
        self.try_write(|files| write_workflow(&files.folder, workflow));
    }

    pub fn pod(&self, pod: &Value) {
        self.try_write(|files| (&files.pods).write_all(format!("{pod}\n").as_bytes()));
    }

    pub fn open_log(&self, pod: &str, container: &str) -> Option<LogWriter> {
        let path = self.files.as_ref()?.folder.join(log::file_name(pod, container));
        Some(LogWriter::new(path, self.log_bytes.clone()))
    }

    /// A log that cannot be written, or cut, ends there.
    pub fn log(&self, writer: &mut Option<LogWriter>, bytes: &[u8]) {
        writer.take_if(|writer| !self.try_write(|_| writer.write(bytes)));
    }

    fn try_write(&self, write: impl FnOnce(&Files) -> io::Result<()>) -> bool {
        let Some(files) = &self.files else { return false };
        let Err(error) = write(files) else { return true };
        if !self.has_failed.swap(true, Ordering::Relaxed) {
            let folder = files.folder.display();
            self.console
                .note(format!("the record of this run is incomplete: cannot write in {folder}: {error}"));
        }
        false
    }
}

impl Files {
    fn create(history: &History, workflow: &Workflow, flags: &RunFlags) -> io::Result<Self> {
        let name = format!("{}-{:08x}", Timestamp::now().as_microsecond(), fastrand::u32(..));
        let folder = history.folder.join(name);
        // Parameters and logs may be secret.
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        write_workflow(&folder, workflow)?;
        // JSON cannot hold a path that is not UTF-8. Such a run is still recorded, but cannot be retried.
        if let Ok(flags) = serde_json::to_vec(flags) {
            fs::write(folder.join(FLAGS), flags)?;
        }
        let pods = File::create(folder.join(PODS))?;

        // The header is written last, and is locked before it gets its name, so that no reader takes the run
        // for a killed one.
        let draft = folder.join("draft");
        let lock = File::create(&draft)?;
        lock.lock()?;
        (&lock)
            .write_all(&serde_json::to_vec(&Header { version: VERSION, name: workflow.name().into() })?)?;
        fs::rename(draft, folder.join(HEADER))?;
        prune(history, MAX_RUNS, MAX_BYTES);
        Ok(Self { folder, pods, _lock: lock })
    }
}

fn write_workflow(folder: &Path, workflow: &Workflow) -> io::Result<()> {
    let draft = folder.join("draft");
    fs::write(&draft, workflow.to_json().map_err(io::Error::other)?.to_string())?;
    fs::rename(draft, folder.join(WORKFLOW))
}

/// Another run may be doing the same, so what has already gone is no error.
fn prune(history: &History, max_runs: usize, max_bytes: u64) {
    let mut bytes = 0;
    for (newer, run) in history.folders().unwrap_or_default().into_iter().enumerate() {
        bytes += disk_usage(&run);
        if (newer >= max_runs || bytes > max_bytes) && !is_live(&run) {
            let _ = fs::remove_file(run.join(HEADER));
            let _ = folder::remove(&run);
        }
    }
}

/// Links are not followed.
fn disk_usage(folder: &Path) -> u64 {
    let (mut bytes, mut pending) = (0, vec![folder.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            bytes += metadata.blocks() * 512;
            pending.extend(metadata.is_dir().then(|| entry.path()));
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::HistoryError;
    use super::*;

    fn begin(history: &History, name: &str) -> Files {
        let workflow = Workflow::decode(json!({"metadata": {"name": name}})).unwrap();
        Files::create(history, &workflow, &RunFlags::default()).unwrap()
    }

    fn names(history: &History) -> Vec<String> {
        history.runs().unwrap().into_iter().map(|run| run.name).collect()
    }

    #[test]
    fn the_oldest_runs_go_first_but_never_a_live_one() {
        let folder = tempfile::tempdir().unwrap();
        let history = History { folder: folder.path().into() };
        fs::create_dir(folder.path().join("not-a-run")).unwrap();
        let _live = begin(&history, "live");
        for name in ["old", "large", "new"] {
            let files = begin(&history, name);
            fs::create_dir(files.folder.join("claims")).unwrap();
            fs::write(files.folder.join("claims/x"), vec![1; if name == "large" { 2 << 20 } else { 1 }])
                .unwrap();
            // Another test's child may have a copy of the descriptor for an instant.
            files._lock.unlock().unwrap();
        }
        prune(&history, 2, u64::MAX);
        assert_eq!(names(&history), ["new", "large", "live"]);
        prune(&history, 50, 1 << 20);
        assert_eq!(names(&history), ["new", "live"]);
        assert!(folder.path().join("not-a-run").exists());
    }

    #[test]
    fn a_later_format_is_listed_and_refused() {
        let folder = tempfile::tempdir().unwrap();
        let history = History { folder: folder.path().into() };
        fs::write(begin(&history, "w").folder.join(HEADER), r#"{"version": 2, "name": "w"}"#).unwrap();
        assert!(matches!(history.find("w").unwrap().unwrap().workflow(), Err(HistoryError::Version(_, 2))));
    }
}
