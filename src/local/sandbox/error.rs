//! Which step of a sandbox's set-up failed, and what the user can do about it.

use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SetupStep {
    Process,
    Namespaces,
    Identity,
    Hostname,
    Root,
    Image,
    Bind(String),
    Proc,
    Volume(String),
    WorkingDirectory(String),
    Privileges,
}

impl fmt::Display for SetupStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Process => f.write_str("start the container's process"),
            Self::Namespaces => f.write_str("create user, mount and PID namespaces"),
            Self::Identity => f.write_str("map your user id into a user namespace"),
            Self::Hostname => f.write_str("set the step's host name"),
            Self::Root => f.write_str("mount the step's root"),
            Self::Image => f.write_str("mount the image as an overlay file system"),
            Self::Bind(path) => write!(f, "bind {path} read-only"),
            Self::Proc => f.write_str("mount a private /proc"),
            Self::Volume(path) => write!(f, "mount the volume at {path}"),
            Self::WorkingDirectory(path) => write!(f, "enter the workingDir {path}"),
            Self::Privileges => f.write_str("drop the step's capabilities"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("cannot {step}: {cause}")]
pub struct SetupError {
    step: SetupStep,
    cause: String,
    errno: Option<i32>,
}

/// The kernel settings that forbid namespaces: the name, the value that forbids, and one that allows.
const SETTINGS: [(&str, &str, &str); 5] = [
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
    ("user.max_mnt_namespaces", "0", "15000"),
    ("user.max_pid_namespaces", "0", "15000"),
];

impl SetupError {
    pub(super) fn at<E: Into<io::Error>>(step: SetupStep) -> impl FnOnce(E) -> Self {
        move |error| {
            let error = error.into();
            Self { step, cause: error.to_string(), errno: error.raw_os_error() }
        }
    }

    /// What would let a sandbox start on this machine.
    pub fn remedy(&self) -> String {
        self.remedy_given(|name| fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok())
    }

    fn remedy_given(&self, setting: impl Fn(&str) -> Option<String>) -> String {
        if self.errno == Some(libc::ENOSYS) {
            return "Sandboxes need Linux 5.12 or later, with no filter on its mount calls.".into();
        }
        // AppArmor lets the namespace be made and denies what follows, so the failed step does not show the cause.
        let forbidding = SETTINGS.iter().find(|(name, no, _)| setting(name).is_some_and(|v| v.trim() == *no));
        match (forbidding, &self.step) {
            (Some((name, no, yes)), _) => {
                format!(
                    "This machine sets {name} to {no}. Allow namespaces with `sudo sysctl -w {name}={yes}`."
                )
            }
            (None, SetupStep::Proc) => {
                "Parts of /proc are masked, as they are in a container. Start the container \
                with `--security-opt systempaths=unconfined`."
                    .into()
            }
            (None, _) => {
                "A seccomp, AppArmor or SELinux policy may forbid it. In a container, start it with \
                `--security-opt seccomp=unconfined --security-opt apparmor=unconfined \
                --security-opt systempaths=unconfined`."
                    .into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use nix::errno::Errno;

    use super::*;

    #[test]
    fn apparmor_is_named_whichever_stage_it_denies() {
        let ubuntu = |name: &str| name.contains("apparmor").then(|| "1\n".to_owned());
        for step in [SetupStep::Namespaces, SetupStep::Identity, SetupStep::Root, SetupStep::Proc] {
            let remedy = SetupError::at(step)(Errno::EACCES).remedy_given(ubuntu);
            assert!(remedy.contains("kernel.apparmor_restrict_unprivileged_userns=0"), "{remedy}");
        }
    }

    #[test]
    fn a_missing_system_call_names_the_kernel_that_has_it() {
        let remedy = SetupError::at(SetupStep::Bind("/usr".into()))(Errno::ENOSYS).remedy_given(|_| None);
        assert!(remedy.contains("Linux 5.12"), "{remedy}");
    }
}
