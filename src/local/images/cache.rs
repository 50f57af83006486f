//! Unpacked images on disk, which any number of runs may share.
//!
//! `roots/KEY/files` is what one list of layers comes to. It gets its name only when it is whole, and a
//! run locks `roots/KEY` while it uses it. `names/KEY` is what an image's name last stood for.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{Contents, Image};
use crate::local::folder::{self, name_for};

/// Whenever an image is downloaded, those that no run has used for this long are removed.
const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);
/// An unlocked draft of this age was abandoned. A newer one may belong to a run that is about to lock it.
const DRAFTS_KEPT_FOR: Duration = Duration::from_secs(60);
const DRAFT: &str = "draft-";

#[derive(Clone)]
pub struct Cache(PathBuf);

pub struct Root {
    directory: PathBuf,
    _lock: File,
}

impl Root {
    fn open(directory: PathBuf) -> io::Result<Self> {
        let lock = File::open(&directory)?;
        lock.lock_shared()?;
        // It may have been removed while we waited for the lock.
        fs::metadata(directory.join("files"))?;
        // A cache that cannot be written can still be read.
        let _ = lock.set_modified(SystemTime::now());
        Ok(Self { directory, _lock: lock })
    }

    pub fn path(&self) -> PathBuf {
        self.directory.join("files")
    }
}

/// A root that is being unpacked. It is removed unless it is passed to [`Cache::keep`].
pub struct PartialRoot(Root);

impl PartialRoot {
    pub fn path(&self) -> PathBuf {
        self.0.path()
    }
}

impl Drop for PartialRoot {
    fn drop(&mut self) {
        let _ = folder::remove(&self.0.directory);
    }
}

impl Cache {
    /// The number is the layout's version.
    pub fn within(folder: &Path) -> Self {
        Self(folder.join("images-1"))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn root(&self, layers: &[String]) -> Option<Root> {
        Root::open(self.directory(layers)).ok()
    }

    pub(super) fn find_by_name(&self, name: &str) -> Option<Image> {
        let entry = fs::read(self.0.join("names").join(name_for(name))).ok()?;
        let Contents { layers, settings } = serde_json::from_slice(&entry).ok()?;
        Some(Image { root: self.root(&layers)?, settings })
    }

    pub(super) fn record_name(&self, name: &str, contents: &Contents) -> io::Result<()> {
        let names = self.0.join("names");
        fs::create_dir_all(&names)?;
        let entry = tempfile::NamedTempFile::new_in(&names)?;
        fs::write(&entry, serde_json::to_vec(contents)?)?;
        Ok(entry.persist(names.join(name_for(name))).map(drop)?)
    }

    pub fn draft(&self) -> io::Result<PartialRoot> {
        // An image may be private.
        DirBuilder::new().recursive(true).mode(0o700).create(self.0.join("roots"))?;
        let directory = self.draft_name();
        fs::create_dir_all(directory.join("files"))?;
        Root::open(directory).map(PartialRoot)
    }

    pub fn keep(&self, draft: PartialRoot, layers: &[String]) -> io::Result<Root> {
        // Without this, a crash of the machine could leave empty files in a root that looks complete.
        nix::unistd::syncfs(&draft.0._lock)?;
        // The rename fails if another run has unpacked the same layers first, and then its copy is used.
        let renamed = fs::rename(&draft.0.directory, self.directory(layers));
        let root = Root::open(self.directory(layers)).map_err(|error| renamed.err().unwrap_or(error))?;
        self.prune();
        Ok(root)
    }

    fn prune(&self) {
        for entry in fs::read_dir(self.0.join("roots")).into_iter().flatten().flatten() {
            let is_draft = entry.file_name().to_string_lossy().starts_with(DRAFT);
            let idle =
                entry.metadata().and_then(|it| it.modified()).ok().and_then(|used| used.elapsed().ok());
            let trash = self.draft_name();
            if idle > Some(if is_draft { DRAFTS_KEPT_FOR } else { KEPT_FOR })
                && let Ok(lock) = File::open(entry.path())
                && lock.try_lock().is_ok()
                // It is renamed first, so that no run finds a half-removed image.
                && fs::rename(entry.path(), &trash).is_ok()
            {
                let _ = folder::remove(&trash);
            }
        }
    }

    fn directory(&self, layers: &[String]) -> PathBuf {
        self.0.join("roots").join(name_for(&layers.join(" ")))
    }

    fn draft_name(&self) -> PathBuf {
        self.0.join("roots").join(format!("{DRAFT}{:016x}", fastrand::u64(..)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_image_is_removed_unless_a_run_is_using_it() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::within(folder.path());
        let keep = |layer: &str| cache.keep(cache.draft().unwrap(), &[layer.into()]).unwrap();
        let [idle, used, recent] = ["idle", "used", "recent"].map(keep);
        for root in [&idle, &used] {
            root._lock.set_modified(SystemTime::now() - 2 * KEPT_FOR).unwrap();
        }
        for root in [&idle, &recent] {
            root._lock.unlock().unwrap();
        }
        keep("new");
        assert_eq!([idle, used, recent].map(|root| root.path().exists()), [false, true, true]);
    }
}
