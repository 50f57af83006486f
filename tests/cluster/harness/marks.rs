//! A folder that a test shares with its steps: the witness of what really ran, whatever the status says.
//!
//! In a step, `mark NAME [TEXT]` adds a line to a file, and `await NAME` waits for one to exist.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::{Value, json};

pub struct Marks(PathBuf);

impl Marks {
    pub(super) fn new(namespace: &str) -> Self {
        let folder = super::state().join("marks").join(namespace);
        fs::create_dir_all(&folder).unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        Self(folder)
    }

    pub(super) fn volume(&self) -> Value {
        json!({"name": "marks", "hostPath": {"path": self.0}})
    }

    /// Lets `await NAME` go on.
    pub fn set(&self, name: &str) {
        fs::write(self.0.join(name), "").unwrap();
    }

    pub fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.0.join(name)).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    pub fn count(&self, name: &str) -> usize {
        self.lines(name).len()
    }

    /// Waits until the file has this many lines.
    #[track_caller]
    pub fn wait(&self, name: &str, count: usize) -> Vec<String> {
        super::wait_for(&format!("{count} of mark {name}"), || {
            Some(self.lines(name)).filter(|lines| lines.len() >= count)
        })
    }

    /// When the file was last written.
    #[track_caller]
    pub fn time(&self, name: &str) -> Timestamp {
        fs::metadata(self.0.join(name)).unwrap().modified().unwrap().try_into().unwrap()
    }

    /// How many processes the test's `sh` containers have, on any node. They all work in this folder.
    pub fn processes(&self) -> usize {
        let identity = |path: &Path| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
        let own = identity(&self.0);
        fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter(|entry| identity(&entry.path().join("cwd")) == own)
            .count()
    }
}
