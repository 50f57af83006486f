//! `podreeve perform`: the command of a `resource` or an `http` template's pod. It is not for people.

use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    task: PathBuf,
    #[arg(long)]
    kube_context: Option<String>,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    crate::helper::resource::perform(&arguments.task, arguments.kube_context.as_deref())
}
