//! `podreeve ui`: the web pages on loopback, with the user's own rights and nothing installed in the cluster.

use std::net::SocketAddr;
use std::process::ExitCode;

use super::output;
use super::process::{self, LogFlags};
use super::source::ArchivedSourceFlags;
use crate::server;

#[derive(clap::Args)]
pub struct Arguments {
    /// A loopback address; port 0 is any that is free
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Only print the address
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    logs: LogFlags,
    #[command(flatten)]
    source: ArchivedSourceFlags,
}

pub fn run(Arguments { listen, no_browser, logs, source }: &Arguments) -> ExitCode {
    let started = |lasting: &str, single_use: &str| {
        drop(output::print(format!("{lasting}\n")));
        output::note("Anyone who has this address acts with your rights. Press Ctrl-C to stop.");
        if !no_browser {
            let url = single_use.to_owned();
            // A browser for the terminal would keep the thread until it ends.
            std::thread::spawn(move || {
                webbrowser::open(&url).inspect_err(|_| output::note("Open it in a browser."))
            });
        }
    };
    process::serve(logs, async {
        tokio::select! {
            stopped = server::run_ui(source.open_directly().await?, *listen, started) => Ok(stopped?),
            () = process::shutdown()? => Ok(()),
        }
    })
}
