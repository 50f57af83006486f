//! The run's end of the channel to one pod's executors.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use podreeve_init::protocol::{Directive, LINE_LIMIT, Report};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Change, Demand, Reporter, demanded};

/// A socket's address holds 108 bytes, so the folder is named by a descriptor, whatever `$TMPDIR` is.
pub fn listen(folder: &Path, name: &str) -> io::Result<UnixListener> {
    let folder = File::open(folder)?;
    UnixListener::bind(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()))
}

/// Serves executors until it is dropped.
pub async fn serve(listener: UnixListener, reporter: Reporter, stop: watch::Receiver<Demand>) -> Infallible {
    let mut connections = JoinSet::new();
    // If this fails, the executors still leave their records in their termination messages.
    while let Ok((connection, _)) = listener.accept().await {
        connections.spawn(converse(connection, reporter.clone(), stop.clone()));
        while connections.try_join_next().is_some() {}
    }
    std::future::pending().await
}

async fn converse(
    mut connection: UnixStream,
    reporter: Reporter,
    stop: watch::Receiver<Demand>,
) -> io::Result<()> {
    let (reader, mut writer) = connection.split();
    let mut reader = BufReader::new(reader).take(LINE_LIMIT as u64);
    let (mut line, mut told_to_stop) = (Vec::new(), false);
    loop {
        tokio::select! {
            read = reader.read_until(b'\n', &mut line) => {
                if read? == 0 {
                    return Ok(());
                }
                let report: Report = serde_json::from_slice(&std::mem::take(&mut line))?;
                reader.set_limit(LINE_LIMIT as u64);
                let has_record = report.record.is_some();
                let seen = reporter.send(Change::Reported(Box::new(report)));
                if has_record {
                    send(&mut writer, Directive::Received).await?;
                    let _ = seen.await;
                    send(&mut writer, Directive::Stored).await?;
                }
            }
            () = demanded(stop.clone(), Demand::Stop), if !told_to_stop => {
                told_to_stop = true;
                send(&mut writer, Directive::Terminate).await?;
            }
        }
    }
}

async fn send(writer: &mut (impl AsyncWrite + Unpin), directive: Directive) -> io::Result<()> {
    let mut line = serde_json::to_vec(&directive)?;
    line.push(b'\n');
    writer.write_all(&line).await
}
