//! Waits for names to appear in a folder, with inotify.

use std::cell::RefCell;
use std::path::Path;

use super::sys::{self, EventFd};

/// Instances that are kept for the next item. The kernel takes several milliseconds to close one, which is longer
/// than a short item runs. A folder that was watched before costs at most a needless look, until it is removed.
pub type SpareInstances = RefCell<Vec<EventFd>>;

pub struct FolderWatch<'a> {
    instance: Option<EventFd>,
    spare: Option<&'a SpareInstances>,
}

impl<'a> FolderWatch<'a> {
    /// `None` if the node has run out of instances or watches.
    pub fn new(folder: &Path, spare: Option<&'a SpareInstances>) -> Option<Self> {
        let instance = spare.and_then(|spare| spare.borrow_mut().pop()).or_else(|| sys::inotify().ok())?;
        sys::watch_folder(&instance, folder).ok()?;
        Some(Self { instance: Some(instance), spare })
    }

    /// Which name has appeared does not matter.
    pub async fn arrival(&self) -> Option<()> {
        self.instance.as_ref()?.read(&mut [0; 1024]).await.ok().map(drop)
    }
}

impl Drop for FolderWatch<'_> {
    fn drop(&mut self) {
        if let Some(spare) = self.spare {
            spare.borrow_mut().extend(self.instance.take());
        }
    }
}
