//! What `inspect` needs to know of a warm container's start, which `/proc` would otherwise not tell it.
//!
//! The executor holds it open as a file in memory, so it needs no folder and leaves nothing behind.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use podreeve_protocol::Spec;
use serde::{Deserialize, Serialize};

const NAME: &str = "podreeve-start";

#[derive(Default, Serialize, Deserialize)]
pub struct StartSummary {
    pub variables: BTreeMap<String, String>,
    /// The step's shared folder, if the executor watches for a stall.
    pub watched_in: Option<PathBuf>,
    /// What earlier items have used.
    pub earlier_cpu_millis: u64,
}

impl StartSummary {
    pub fn new(spec: &Spec, variables: BTreeMap<String, String>) -> Self {
        let earlier = getrusage(UsageWho::RUSAGE_CHILDREN).map(|it| it.user_time() + it.system_time());
        Self {
            variables,
            watched_in: spec.stall_millis.and(spec.shared.clone()),
            earlier_cpu_millis: earlier.map_or(0, |time| time.num_milliseconds() as u64),
        }
    }

    /// The step runs all the same if this fails.
    pub fn publish(&self) -> Option<File> {
        let mut file = File::from(memfd_create(NAME, MFdFlags::MFD_CLOEXEC).ok()?);
        file.write_all(&serde_json::to_vec(self).ok()?).ok()?;
        Some(file)
    }

    /// `None` unless that process is a warm executor with a step.
    pub fn of(executor: i32) -> Option<Self> {
        let target = format!("/memfd:{NAME} (deleted)");
        let mut descriptors =
            fs::read_dir(format!("/proc/{executor}/fd")).ok()?.flatten().map(|it| it.path());
        let path = descriptors.find(|path| fs::read_link(path).is_ok_and(|it| it == Path::new(&target)))?;
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }
}
