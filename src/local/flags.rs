//! How a run was asked for. The history keeps it, so that a retry goes on in the same way.

use std::path::{self, Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunFlags {
    /// The files and folders that stand in for the namespace. Only their paths are kept, because they may hold
    /// Secrets.
    pub files: Vec<PathBuf>,
    /// The file with the controller's ConfigMap.
    pub config: Option<PathBuf>,
    /// The folder for artifacts, if the user has chosen one.
    pub artifacts: Option<PathBuf>,
    pub unconfined: bool,
    /// Whether steps run in their images. That needs the sandbox.
    pub pull: bool,
    /// The context with which resource templates act. With none, they are refused.
    pub kube_context: Option<String>,
}

impl RunFlags {
    /// The same flags, with paths that hold in any working folder.
    pub(super) fn with_absolute_paths(mut self) -> Self {
        let paths = self.files.iter_mut().chain(&mut self.config).chain(&mut self.artifacts);
        for path in paths.filter(|path| !is_stream(path)) {
            *path = path::absolute(&path).unwrap_or_else(|_| path.clone());
        }
        self
    }

    /// Removes the files that cannot be read a second time, and returns them.
    pub fn take_missing_files(&mut self) -> Vec<PathBuf> {
        let is_missing = |path: &mut PathBuf| is_stream(path) || !(path.is_file() || path.is_dir());
        let config = self.config.take_if(is_missing);
        self.files.extract_if(.., is_missing).chain(config).collect()
    }
}

/// Whether the path names one of a process's own streams, and so means something else to the next process.
fn is_stream(path: &Path) -> bool {
    ["-", "/dev/stdin", "/dev/fd", "/proc/self"].iter().any(|stream| path.starts_with(stream))
}
