//! Adapts the containers that transfer artifacts to a local run, in which a folder is the repository.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use podreeve_engine::pod::PROGRAM_PATH;
use podreeve_engine::pod::transfer::FOLDER_PATH;

use super::Machine;
use super::error::PodError;
use crate::local::sandbox::{Mount, THIS_PROGRAM};

/// The folder for artifacts, which outlasts the run. It is made when a step first needs it.
#[derive(Default)]
pub struct ArtifactFolder {
    chosen: Option<PathBuf>,
    made: OnceLock<PathBuf>,
}

impl ArtifactFolder {
    /// With no choice, it is a new one under `$TMPDIR`.
    pub fn new(chosen: Option<PathBuf>) -> Self {
        Self { chosen, made: OnceLock::new() }
    }

    /// The folder, if any step has needed it.
    pub fn used(&self) -> Option<&PathBuf> {
        self.made.get()
    }

    fn make(&self) -> std::io::Result<&PathBuf> {
        let path = match (self.made.get(), &self.chosen) {
            (Some(made), _) => return Ok(made),
            (None, Some(chosen)) => std::fs::create_dir_all(chosen).map(|()| chosen.clone())?,
            (None, None) => {
                let private = Permissions::from_mode(0o700);
                tempfile::Builder::new().prefix("podreeve-artifacts-").permissions(private).tempdir()?.keep()
            }
        };
        let path = path.canonicalize()?;
        Ok(self.made.get_or_init(|| path))
    }
}

/// Mounts the artifact folder, and runs this program in place of the one in Podreeve's image.
pub fn adapt(machine: &Machine, arguments: &mut [String], mounts: &mut Vec<Mount>) -> Result<(), PodError> {
    if !machine.confined {
        return Err(PodError::Unconfined("a step with artifacts".into()));
    }
    arguments.iter_mut().filter(|word| *word == PROGRAM_PATH).for_each(|word| *word = THIS_PROGRAM.into());
    let is_first_use = machine.artifacts.used().is_none();
    let source = machine.artifacts.make()?.clone();
    if is_first_use {
        machine.recorder.artifact_folder(&source);
    }
    mounts.push(Mount { source, sub_path: PathBuf::new(), target: FOLDER_PATH.into(), read_only: false });
    Ok(())
}
