//! `podreeve controller`: the process around the controller, with its logs, its client and its signals.

use std::error::Error;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use podreeve_engine::workflow;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::controller;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: controller::Options,
    /// RUST_LOG sets the level
    #[arg(long, env = "PODREEVE_LOG_FORMAT", value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,podreeve=info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).with_target(false);
    // kube's client logs the whole of an answer that it cannot parse, which may hold users' specs. The
    // controller logs those errors itself.
    let without_kube_client = filter_fn(|line| line.target() != "kube_client::client");
    match arguments.log_format {
        LogFormat::Text => logs
            .with_ansi(io::stderr().is_terminal())
            .finish()
            .with(without_kube_client)
            .with(controller::LogCounter)
            .init(),
        LogFormat::Json => logs
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .finish()
            .with(without_kube_client)
            .with(controller::LogCounter)
            .init(),
    }
    match serve(&arguments.options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn serve(options: &controller::Options) -> Result<(), Box<dyn Error>> {
    crate::network::tls::install_provider();
    // Each running container keeps a connection to the controller open.
    #[cfg(target_os = "linux")]
    crate::network::open_files::raise_limit();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(workflow::STACK_SIZE)
        .enable_all()
        .build()?;
    let result = runtime
        .block_on(async { Ok(controller::run(kube::Config::infer().await?, options, shutdown()?).await?) });
    runtime.shutdown_background();
    result
}

#[cfg(unix)]
fn shutdown() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn shutdown() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
