//! The folders that stand in for PersistentVolumeClaims. They outlast a run that fails, for its retry.

use std::path::{Path, PathBuf};

use super::folder;

pub struct Claims(PathBuf);

impl Claims {
    /// `parent` is the run's folder in the history or, if it has none, its temporary folder.
    pub fn within(parent: &Path) -> Self {
        Self(parent.join("claims"))
    }

    /// The claim's folder, which may not exist yet. `None` if `name` cannot be a claim's.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        (!name.is_empty() && !name.contains('/')).then(|| self.0.join(format!("_{name}")))
    }

    /// What cannot be removed now goes when the run leaves the history.
    pub fn delete(&self, name: &str) {
        let _ = self.path(name).map(|path| folder::remove(&path));
    }

    pub fn delete_all(&self) {
        let _ = folder::remove(&self.0);
    }
}
