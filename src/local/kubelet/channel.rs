//! The run's end of the channel to one pod's executors.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use futures::future::{BoxFuture, OptionFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use podreeve_protocol::{Directive, LINE_LIMIT, Point, Report};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::prepare::Prepared;
use super::{DesiredState, PodChange, PodWorker, desired_at_least};

/// A socket's address holds 108 bytes, so the folder is named by a descriptor, whatever `$TMPDIR` is.
pub fn listen(folder: &Path, name: &str) -> io::Result<UnixListener> {
    let folder = File::open(folder)?;
    UnixListener::bind(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()))
}

/// Serves executors until it is dropped.
pub async fn serve(listener: UnixListener, worker: &PodWorker, pod: &Prepared) -> Infallible {
    let mut connections = FuturesUnordered::new();
    let mut is_listening = true;
    loop {
        tokio::select! {
            accepted = listener.accept(), if is_listening => match accepted {
                Ok((connection, _)) => connections.push(serve_connection(connection, worker, pod)),
                // The executors still leave their records in their termination messages.
                Err(_) => is_listening = false,
            },
            Some(_) = connections.next() => {}
            else => std::future::pending().await,
        }
    }
}

async fn serve_connection(mut connection: UnixStream, worker: &PodWorker, pod: &Prepared) -> io::Result<()> {
    let PodWorker { reporter, desired, machine, .. } = worker;
    let executor = connection.peer_cred()?.pid();
    let (mut shell, mut last_hold): (Option<BoxFuture<Point>>, _) = (None, None);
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
                if let Some(held) = report.held.filter(|held| last_hold.replace(held.point()) != Some(held.point()))
                    && let Some((container, executor)) = pod.container(&report.container).zip(executor)
                {
                    let session = machine.debug_shells.open(&container.label, held, &container.plan, executor);
                    shell = Some(session.map(move |()| held.point()).boxed());
                }
                let has_record = report.record.is_some();
                let seen = reporter.send(PodChange::Reported(Box::new(report)));
                if has_record {
                    send(&mut writer, Directive::Received).await?;
                    let _ = seen.await;
                    send(&mut writer, Directive::Stored).await?;
                }
            }
            Some(point) = OptionFuture::from(shell.as_mut()) => {
                shell = None;
                send(&mut writer, Directive::Release { point }).await?;
            }
            () = desired_at_least(desired.subscribe(), DesiredState::Stop), if !told_to_stop => {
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
