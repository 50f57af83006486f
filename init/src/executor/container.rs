//! One container's life: take the lock, run a step or wait for starts, and deliver the record.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::future::pending;
use std::path::PathBuf;
use std::{env, io};

use nix::sys::stat::Mode;
use podreeve_protocol::{Record, Report, Spec, Warm};

use super::children::Children;
use super::endpoint::Endpoint;
use super::environment::Environment;
use super::mailbox::Mailboxes;
use super::shared::SharedVolume;
use super::signals::Signals;
use super::step::{self, Step};
use super::{channel, items, warm};

/// What outlasts a step, in a warm pod.
pub struct Container {
    pub spec: Spec,
    pub signals: Signals,
    pub mailboxes: Mailboxes,
    pub umask: Mode,
    pub working_directory: Option<PathBuf>,
}

/// Returns the record, once it has been delivered as far as it can be.
pub async fn run(spec: Spec, awaited: &[Endpoint], command: &[OsString], umask: Mode) -> io::Result<Record> {
    let container = Container {
        signals: Signals::open()?,
        mailboxes: Mailboxes::new(&spec),
        working_directory: spec.warm.and_then(|_| env::current_dir().ok()),
        spec,
        umask,
    };
    let channel = async {
        match &container.spec.channel {
            Some(channel) => channel::keep(channel, &container.mailboxes).await,
            None => pending().await,
        }
    };
    // The command is started before the channel is first polled.
    tokio::select! {
        biased;
        () = container.live(awaited, command) => {}
        never = channel => match never {},
    }
    Ok(container.mailboxes.own.report.send_replace(Report::default()).record.unwrap_or_else(step::blank))
}

impl Container {
    async fn live(&self, awaited: &[Endpoint], command: &[OsString]) {
        let children = Children::adopt(self.umask, Environment::with(&BTreeMap::new()));
        let shared = SharedVolume::of(&self.spec);
        let volume = shared.as_ref().ok().cloned().flatten();
        let mut step = Step::new(&self.spec, volume.as_ref(), &children, &self.signals, &self.mailboxes.own);
        step.awaited = awaited;
        // The lock is held through delivery, so that the sidecars that delivery may need are still there.
        let _lock = match shared.and_then(|shared| shared.as_ref().map(SharedVolume::lock).transpose()) {
            Ok(lock) => lock,
            Err(error) => {
                let record = step.refuse(error);
                return step.deliver(record).await;
            }
        };
        self.mailboxes.set_waiting(self.spec.warm.is_some());
        match self.spec.warm {
            None => {
                let record = step.perform(command).await;
                step.deliver(record).await;
            }
            Some(Warm::Ahead) => warm::run_one(self, step).await,
            Some(Warm::Reused) => items::run_all(self, step).await,
        }
    }
}
