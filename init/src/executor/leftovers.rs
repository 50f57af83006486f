//! The files that an item of a reused pod leaves, which are removed when the next item comes.
//!
//! They cannot go sooner, since another container may still be uploading them.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{self, Component, Path, PathBuf};

use podreeve_protocol::{ArtifactCopy, Spec, modes};

use super::environment::Environment;
use super::step::StepError;
use super::{hold, progress};

#[derive(Default)]
pub struct Leftovers {
    shared: Option<PathBuf>,
    /// The executor's own files and folders.
    own: Vec<PathBuf>,
    /// Files in which the command speaks to the executor. They are emptied in place, as they may be mounted.
    messages: Vec<PathBuf>,
    scratch: Vec<Scratch>,
    /// A declared output held something before the item, which cannot be put back once the item has changed it.
    has_original: bool,
}

/// A declared output, as it was before the item.
struct Scratch {
    /// It is absolute, and had no link in it.
    path: PathBuf,
    /// The nearest folder above it that existed.
    base: PathBuf,
    /// Its mode if it was an empty folder. Otherwise it was absent.
    folder_mode: Option<u32>,
}

impl Leftovers {
    pub fn of(spec: &Spec, environment: &Environment) -> Self {
        let mut own = hold::markers(&spec.container, environment);
        own.extend(spec.script.as_ref().map(|script| script.path.clone()));
        for copy in spec.stages.iter().map(|stage| &stage.copy).chain(&spec.log) {
            own.extend([ArtifactCopy::path(copy), modes::path(copy), copy.clone()]);
        }
        let messages = spec.message_path.clone().into_iter().chain(progress::file(environment)).collect();
        Self { shared: spec.shared.clone(), own, messages, ..Self::default() }
    }

    /// Notes how `paths` are before the item runs.
    pub fn add_scratch(&mut self, paths: &[PathBuf]) {
        self.scratch = paths.iter().filter_map(|path| Scratch::find(path)).collect();
        self.has_original = self.scratch.len() < paths.len();
    }

    pub fn can_be_removed(&self) -> bool {
        !self.has_original
    }

    /// Removes all that it can, so that little is taken for the next item's, and returns the first failure.
    pub fn remove(&self) -> Result<(), StepError> {
        // Every container tries, and no later item looks into it.
        let _ = self.shared.as_ref().map(fs::remove_dir_all);
        // The kernel starts a child's peak memory at its parent's, which an earlier item's values may have raised.
        let _ = fs::write("/proc/self/clear_refs", "5");

        let mut outcome = Ok(());
        let mut note = |path: &Path, removed: io::Result<()>| {
            if let (Ok(()), Err(error)) = (&outcome, removed) {
                outcome = Err(StepError::Leftover(path.into(), error));
            }
        };
        self.own.iter().for_each(|path| note(path, remove(path)));
        self.messages.iter().for_each(|path| note(path, truncate(path)));
        self.scratch.iter().for_each(|scratch| note(&scratch.path, scratch.restore()));
        outcome
    }
}

impl Scratch {
    /// `None` if there is anything but an empty folder at `path`, or if that cannot be told.
    fn find(path: &Path) -> Option<Self> {
        let path = path::absolute(path).ok()?;
        let above = path.ancestors().skip(1).find(|above| above.symlink_metadata().is_ok())?;
        let rest = path.strip_prefix(above).ok().filter(|rest| rest.components().all(is_plain))?;
        let base = above.canonicalize().ok()?;
        let path = base.join(rest);
        let folder_mode = match path.symlink_metadata() {
            Err(error) if is_absent(&error) => None,
            Ok(found) if found.is_dir() && fs::read_dir(&path).ok()?.next().is_none() => {
                Some(found.permissions().mode() & 0o7777)
            }
            Ok(_) | Err(_) => return None,
        };
        Some(Self { path, base, folder_mode })
    }

    fn restore(&self) -> io::Result<()> {
        // A link on the way is the item's. It goes, and what it points to stays.
        if let Some(link) = self.path.ancestors().filter(|part| part.is_symlink()).last() {
            fs::remove_file(link)?;
        }
        let Some(mode) = self.folder_mode else {
            remove(&self.path)?;
            // The next item may make these with a plain `mkdir`. One that holds something else stays.
            let made = self.path.ancestors().skip(1).take_while(|folder| *folder != self.base);
            made.for_each(|folder| drop(fs::remove_dir(folder)));
            return Ok(());
        };
        if !self.path.is_dir() {
            remove(&self.path)?;
            return DirBuilder::new().recursive(true).mode(mode).create(&self.path);
        }
        // The folder may be a volume that is not this user's, and then the item has not changed its mode either.
        let _ = fs::set_permissions(&self.path, Permissions::from_mode(mode));
        fs::read_dir(&self.path)?.try_for_each(|entry| remove(&entry?.path()))
    }
}

fn is_plain(component: Component) -> bool {
    matches!(component, Component::Normal(_))
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Removes whatever is at `path`, and follows no link.
fn remove(path: &Path) -> io::Result<()> {
    let removed = path.symlink_metadata().and_then(|found| match found.is_dir() {
        true => fs::remove_dir_all(path).or_else(|_| {
            make_writable(path);
            fs::remove_dir_all(path)
        }),
        false => fs::remove_file(path),
    });
    // Another container may have removed it from a volume that they share.
    removed.or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) })
}

/// Only root can empty a folder that is read-only, as those of Go's module cache are.
fn make_writable(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()))
        .for_each(|it| make_writable(&it.path()));
}

/// The file may be another container's user's, and then it can only be removed.
fn truncate(path: &Path) -> io::Result<()> {
    if !fs::metadata(path).is_ok_and(|found| found.is_file() && found.len() > 0) {
        return Ok(());
    }
    File::options().write(true).truncate(true).open(path).map(drop).or_else(|_| remove(path))
}
