//! What a command that serves until it is stopped needs around it: its logs, its runtime and its signals.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use podreeve_engine::workflow;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::command::CommandResult;
use crate::controller::LogCounter;

#[derive(clap::Args)]
pub struct LogFlags {
    /// RUST_LOG sets the level
    #[arg(long, env = "PODREEVE_LOG_FORMAT", value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// Runs `work` to its end, and logs its error.
pub fn serve(flags: &LogFlags, work: impl Future<Output = CommandResult<()>>) -> ExitCode {
    start_logging(flags.log_format);
    crate::network::tls::install_provider();
    // Each running container keeps a connection to the controller open, and each stream one to the server.
    #[cfg(target_os = "linux")]
    crate::network::open_files::raise_limit();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(workflow::STACK_SIZE)
        .enable_all()
        .build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(work);
        runtime.shutdown_background();
        result
    });
    result.inspect_err(|error| tracing::error!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn start_logging(format: LogFormat) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,podreeve=info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).with_target(false);
    // kube's client logs the whole of an answer that it cannot parse, which may hold users' specs. Its callers log
    // those errors themselves.
    let without_kube_client = filter_fn(|line| line.target() != "kube_client::client");
    match format {
        LogFormat::Text => logs
            .with_ansi(io::stderr().is_terminal())
            .finish()
            .with(without_kube_client)
            .with(LogCounter)
            .init(),
        LogFormat::Json => {
            let logs = logs.json().flatten_event(true).with_span_list(false);
            logs.finish().with(without_kube_client).with(LogCounter).init()
        }
    }
}

#[cfg(unix)]
pub fn shutdown() -> io::Result<impl Future<Output = ()>> {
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
pub fn shutdown() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
