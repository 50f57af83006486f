//! Runs a workflow on this machine, with the engine and the executor that a cluster uses.
//!
//! [`driver`] calls the engine, [`pods`] builds each attempt's Pod, [`kubelet`] runs it, and
//! [`sandbox`] gives each of its containers namespaces of its own. [`history`] keeps what happened.

mod approval;
mod capacity;
mod claims;
mod console;
mod debug_shell;
mod driver;
pub mod dry_run;
mod flags;
mod folder;
pub mod history;
mod images;
mod interrupts;
mod kube_context;
mod kubelet;
mod namespace;
mod objects;
mod pods;
mod pulls;
mod run_folder;
mod sandbox;
mod status;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::{env, fs, io};

use podreeve_model::config::Config;
use podreeve_model::status::{Phase, Workflow};
use serde_json::Value;

use self::claims::Claims;
use self::console::Console;
pub use self::console::Stream;
use self::debug_shell::DebugShells;
use self::driver::Driver;
pub use self::flags::RunFlags;
use self::history::{Recorder, ReopenedRun};
use self::images::Images;
use self::interrupts::Interrupts;
use self::kubelet::{ArtifactFolder, Machine};
use self::run_folder::RunFolder;
use self::sandbox::{Confinement, ContainerPlan, Sandbox, SetupError};
pub use self::status::inspect;

pub struct Options {
    pub config: Config,
    /// The templates, ConfigMaps and Secrets that the workflow may use.
    pub objects: Vec<Value>,
    pub flags: RunFlags,
    /// For a retry, the recorded run that goes on.
    pub reopened: Option<ReopenedRun>,
    /// Where the steps' standard output goes.
    pub step_output: Stream,
}

/// Why a run could not begin.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] kube_context::KubeContextError),
    #[error("cannot make the run's folder in {0}: {1}; set TMPDIR to a folder that you can write")]
    Folder(PathBuf, io::Error),
    #[error("cannot write to the run's history: {0}")]
    History(io::Error),
    #[error("cannot set up the event loop: {0}")]
    Runtime(#[from] io::Error),
    #[error(
        "steps cannot be sandboxed here: {0}\n{remedy}\n\
         Or pass --unconfined, which lets steps read and write whatever you can.",
        remedy = .0.remedy()
    )]
    Sandbox(#[from] SetupError),
}

/// A run starts this program again as a shim, a cleaner or a shell. If this process is one of those, this
/// does its work and returns its exit status. Call it first in `main`, before any thread exists.
pub fn run_if_subprocess() -> Option<ExitCode> {
    match env::args_os().nth(1)?.to_str()? {
        sandbox::SHIM_ARGUMENT => Some(sandbox::shim_main()),
        sandbox::EXEC_ARGUMENT => Some(sandbox::exec_main()),
        run_folder::CLEANER_ARGUMENT => {
            Some(run_folder::cleaner_main().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
        }
        _ => None,
    }
}

/// Runs `workflow` to its end. On return, its processes and temporary files are gone and its output is written.
pub fn run(workflow: &mut Workflow, options: Options) -> Result<(), Error> {
    let Options { config, objects, flags, reopened, step_output } = options;
    let flags = flags.with_absolute_paths();
    let RunFlags { artifacts, unconfined, pull, kube_context, .. } = flags.clone();
    let confined = !unconfined;
    kube_context::check(workflow, &objects, &config, kube_context.as_deref())?;
    let config = Config { keeps_artifacts_locally: true, ..config };
    // Made first and so dropped last: the cleaner waits for the containers, which end with the runtime.
    let folder = RunFolder::create().map_err(|error| Error::Folder(env::temp_dir(), error))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let console = Console::new(step_output);
        if confined {
            try_sandbox(folder.path()).await?;
        }
        if !pull {
            let place = if confined { "in a sandbox" } else { "with no sandbox" };
            console.note(format!("images are not used: each step runs this machine's programs, {place}"));
        }
        let recorder = match reopened {
            Some(run) => Recorder::resume(run, workflow, console.clone()).map_err(Error::History)?,
            None => Recorder::begin(workflow, &flags, console.clone()),
        };
        let machine = Arc::new(Machine {
            objects: objects.into_iter().collect(),
            console: console.clone(),
            claims: Claims::within(recorder.folder().unwrap_or(folder.path())),
            recorder,
            debug_shells: DebugShells::new(console.clone()),
            images: pull.then(|| Images::new(&config, console.clone(), folder.path().into()).into()),
            folder: folder.path().into(),
            artifacts: ArtifactFolder::new(artifacts),
            confined,
            kube_context,
            search_path: sandbox::search_path(),
        });
        let interrupts = Interrupts::listen(console.clone())?;
        Driver::run(workflow, &config, &machine, &interrupts).await;
        interrupts.end_run();
        if workflow.status.phase == Some(Phase::Succeeded) {
            machine.claims.delete_all();
        }
        if let Some(folder) = machine.artifacts.used() {
            console.note(format!("the artifacts are in {}", folder.display()));
        }
        console.flush().await;
        Ok(())
    })
}

/// Sets up a sandbox with no command, so that a machine that forbids sandboxes is not reported as a failed step.
async fn try_sandbox(run_folder: &Path) -> Result<(), Error> {
    let root = run_folder.join("trial");
    fs::create_dir(&root).map_err(|error| Error::Folder(env::temp_dir(), error))?;
    let plan = ContainerPlan {
        arguments: None,
        environment: Default::default(),
        working_directory: "/".into(),
        run_folder: run_folder.into(),
        confinement: Some(Confinement { root, hostname: "trial".into(), ..Confinement::default() }),
    };
    Sandbox::start(&plan).await?;
    Ok(())
}
