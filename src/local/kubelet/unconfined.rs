//! Adapts a container's plan to a run with no mount namespace, in which nothing can be mounted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use podreeve_engine::pod::PRIVATE_PATH;
use podreeve_protocol::{Channel, PROGRESS_VARIABLE, SPEC_VARIABLE, Spec, SpecError};

use super::error::PodError;
use crate::local::sandbox::{ContainerPlan, Mount};

/// A socket's address holds 108 bytes, with its final NUL.
const MAX_SOCKET_PATH_LENGTH: usize = 107;

/// Rewrites the paths in the executor's spec to where the files really are. The paths in the user's command
/// cannot be rewritten, so a volume that only the command uses is refused.
pub fn relocate(plan: &mut ContainerPlan, mounts: &[Mount], own_folder: &Path) -> Result<(), PodError> {
    if plan.working_directory.parent().is_none() {
        plan.working_directory = own_folder.into();
    }
    let invalid = |error: SpecError| PodError::invalid("executor spec", error.to_string());
    let spec = Spec::from_variables(|name| plan.environment.get(name).cloned()).map_err(invalid)?;

    // The pod's own files are single files; a volume is a folder.
    let mut unused: BTreeSet<_> =
        mounts.iter().filter(|mount| mount.source.is_dir()).map(|m| &m.target).collect();
    let mut relocate = |path: &mut PathBuf| {
        let holders = mounts.iter().filter_map(|mount| Some((mount, path.strip_prefix(&mount.target).ok()?)));
        if let Some((mount, rest)) = holders.max_by_key(|(mount, _)| mount.target.components().count()) {
            unused.remove(&mount.target);
            *path = mount.source.iter().chain(&mount.sub_path).chain(rest).collect();
        }
    };
    if let Some(mut spec) = spec {
        spec.shared.iter_mut().chain(&mut spec.message_path).chain(&mut spec.log).for_each(&mut relocate);
        let outputs = spec.outputs.iter_mut().map(|output| &mut output.path);
        outputs.filter(|path| path.starts_with(PRIVATE_PATH)).for_each(&mut relocate);
        if let Some(script) = &mut spec.script {
            let written = script.path.clone();
            relocate(&mut script.path);
            for argument in
                plan.arguments.iter_mut().flatten().filter(|argument| written == Path::new(argument))
            {
                *argument = script.path.to_string_lossy().into();
            }
        }
        if let Some(file) = plan.environment.get_mut(PROGRESS_VARIABLE) {
            let mut path = PathBuf::from(&*file);
            relocate(&mut path);
            *file = path.to_string_lossy().into();
        }
        if let Some(Channel::Socket { path }) = &mut spec.channel {
            relocate(path);
            if path.as_os_str().len() > MAX_SOCKET_PATH_LENGTH {
                return Err(PodError::Unconfined("a $TMPDIR as long as this one".into()));
            }
        }
        plan.environment.retain(|name, _| !name.starts_with(SPEC_VARIABLE));
        plan.environment.extend(spec.to_variables().map_err(invalid)?);
    }
    unused
        .first()
        .map_or(Ok(()), |target| Err(PodError::Unconfined(format!("the volume at {}", target.display()))))
}
