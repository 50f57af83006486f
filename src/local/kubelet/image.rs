//! What a container takes from its image: a root, a command, variables, a folder and a user.

use std::path::PathBuf;
use std::sync::Arc;

use super::error::PodError;
use super::spec::{Container, Pod};
use super::{Machine, OWN_IMAGE};
use crate::local::images::Image;
use crate::local::sandbox;

/// The user of a step that sets `runAsNonRoot`, if neither the pod nor an image names one.
const NOBODY: u32 = 65534;

/// The settings of a container's image. In a run that uses no images, they describe this machine.
pub struct Base {
    pub root: Option<PathBuf>,
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
    /// Of two with one name, the first counts.
    pub variables: Vec<(String, String)>,
    pub working_dir: String,
    pub user: u32,
    pub group: u32,
}

impl Base {
    pub fn of(container: &Container, pod: &Pod, machine: &Machine) -> Result<Self, PodError> {
        let (own, shared) = (&container.security_context, &pod.spec.security_context);
        let (user, group) =
            (own.run_as_user.or(shared.run_as_user), own.run_as_group.or(shared.run_as_group));
        let not_root = own.run_as_non_root.or(shared.run_as_non_root) == Some(true);
        let Some(image) = pulled(container, machine) else {
            return Ok(Self {
                root: None,
                entrypoint: Vec::new(),
                cmd: Vec::new(),
                variables: vec![
                    ("PATH".into(), machine.search_path.clone()),
                    ("HOME".into(), "/root".into()),
                ],
                working_dir: String::new(),
                user: user.unwrap_or(if not_root { NOBODY } else { 0 }),
                group: group.unwrap_or(0),
            });
        };
        let invalid = |reason| PodError::invalid(format!("container {}", container.name), reason);
        let user = image.user(user).map_err(invalid)?;
        if not_root && user.id == 0 {
            return Err(invalid("it has runAsNonRoot, and would run as root".into()));
        }
        let settings = image.settings.clone();
        let set = settings.env.iter().rev().filter_map(|variable| variable.split_once('='));
        let usable =
            set.filter(|(name, value)| !name.is_empty() && !name.contains('\0') && !value.contains('\0'));
        let fallbacks = [("PATH".into(), sandbox::STANDARD_PATH.join(":")), ("HOME".into(), user.home)];
        Ok(Self {
            root: Some(image.root()),
            variables: usable.map(|(name, value)| (name.into(), value.into())).chain(fallbacks).collect(),
            entrypoint: settings.entrypoint,
            cmd: settings.cmd,
            working_dir: settings.working_dir,
            user: user.id,
            group: group.unwrap_or(user.group),
        })
    }
}

/// Podreeve's own containers run this program, which needs this machine's libraries.
fn pulled(container: &Container, machine: &Machine) -> Option<Arc<Image>> {
    machine.images.as_ref().filter(|_| container.image != OWN_IMAGE)?.get(&container.image)
}
