//! One executor's connection: its reports go to its workflow's worker, and directives come back.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use podreeve_engine::pod::Pod;
use podreeve_engine::reconciler::MAX_UNSTORED_ITEMS;
use podreeve_protocol::{Directive, LINE_LIMIT, Report};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::controller::workflows::worker::{Mailbox, Message};

/// The time limit for the first line, for the rest of any line that has begun, and for a write.
const LINE_TIMEOUT: Duration = Duration::from_secs(30);
/// An executor sends a handful of reports for each command. Any beyond these are spaced out.
const BURST: usize = 16;
const SPACING: Duration = Duration::from_millis(200);
/// Bounds a record's message, since it is copied into the node's status.
const MESSAGE_LIMIT: usize = 8 * 1024;
/// A connection that has been lost can take a while to be noticed, so each container may have a few.
const CONNECTIONS_PER_CONTAINER: usize = 4;

/// How many connections each pod has, by UID.
#[derive(Clone, Default)]
pub(super) struct ConnectionCounts(Arc<Mutex<HashMap<String, usize>>>);

pub(super) struct Session {
    mailbox: Mailbox,
    pod_uid: String,
    containers: BTreeSet<String>,
    /// How many more reports are read without a pause.
    burst: usize,
    connection_counts: ConnectionCounts,
    /// What has been read and is not yet a whole line.
    pub unread: Vec<u8>,
}

impl Session {
    /// `None` if the pod has too many connections already, or is not a step's pod.
    pub fn new(mailbox: Mailbox, pod: &Pod, connection_counts: &ConnectionCounts) -> Option<Self> {
        let info = pod.attempt_info()?;
        let containers: BTreeSet<_> = info.roles.into_keys().collect();
        // A reused pod begins with the items that it has run and that are not stored yet.
        let burst = BURST + info.reuse.map_or(0, |_| MAX_UNSTORED_ITEMS);
        let pod_uid = pod.metadata.uid.clone();
        let mut counts = connection_counts.0.lock().unwrap_or_else(PoisonError::into_inner);
        let count = counts.get(&pod_uid).copied().unwrap_or(0);
        (count < containers.len() * CONNECTIONS_PER_CONTAINER).then(|| {
            counts.insert(pod_uid.clone(), count + 1);
            Self {
                mailbox,
                pod_uid,
                containers,
                burst,
                connection_counts: connection_counts.clone(),
                unread: Vec::new(),
            }
        })
    }

    pub async fn run(mut self, mut stream: impl AsyncRead + AsyncWrite + Unpin) {
        if let Err(error) = self.relay(&mut stream).await {
            tracing::debug!(pod = self.pod_uid, %error, "an executor's connection has ended");
        }
    }

    async fn relay(&mut self, stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<()> {
        let (replies, mut directives) = mpsc::unbounded_channel();
        let mut is_first = true;
        loop {
            let directive = tokio::select! {
                line = next_line(stream, &mut self.unread, is_first) => {
                    let report = self.check(&line?)?;
                    let has_record = report.record.is_some() && report.attempt.is_none();
                    let message = Message::Report { pod_uid: self.pod_uid.clone(), report: report.into(), replies: replies.clone() };
                    self.mailbox.send(message).map_err(io::Error::other)?;
                    is_first = false;
                    match self.burst.checked_sub(1) {
                        Some(burst) => self.burst = burst,
                        None => tokio::time::sleep(SPACING).await,
                    }
                    if has_record { Directive::Received } else { continue }
                }
                Some(directive) = directives.recv() => directive,
                // The worker has exited. The executor reconnects, and is routed to the new one.
                () = self.mailbox.closed() => return Ok(()),
            };
            if matches!(directive, Directive::Start(_)) {
                self.burst = self.burst.max(BURST);
            }
            let mut line = serde_json::to_vec(&directive)?;
            line.push(b'\n');
            timeout(LINE_TIMEOUT, async { stream.write_all(&line).await.and(stream.flush().await) })
                .await??;
        }
    }

    fn check(&self, line: &[u8]) -> io::Result<Report> {
        let report: Report = serde_json::from_slice(line)?;
        let message = report.record.as_ref().and_then(|record| record.message.as_ref());
        match self.containers.contains(&report.container)
            && message.is_none_or(|message| message.len() <= MESSAGE_LIMIT)
        {
            true => Ok(report),
            false => Err(io::Error::other("the report is not one that an executor of this pod would send")),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut counts = self.connection_counts.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(count) = counts.remove(&self.pod_uid).filter(|count| *count > 1) {
            counts.insert(self.pod_uid.clone(), count - 1);
        }
    }
}

/// Safe to cancel: what has been read stays in `unread`, which holds no memory between lines.
async fn next_line(
    stream: &mut (impl AsyncRead + Unpin),
    unread: &mut Vec<u8>,
    expected: bool,
) -> io::Result<Vec<u8>> {
    if unread.is_empty() && !expected {
        read_more(stream, unread).await?;
    }
    let rest_of_line = async {
        let mut searched = 0;
        loop {
            let end = unread[searched..].iter().position(|byte| *byte == b'\n');
            searched = end.map_or(unread.len(), |end| searched + end);
            if searched > LINE_LIMIT {
                return Err(io::Error::other("a line is too long"));
            }
            if end.is_some() {
                let rest = unread.split_off(searched + 1);
                return Ok(std::mem::replace(unread, rest));
            }
            read_more(stream, unread).await?;
        }
    };
    timeout(LINE_TIMEOUT, rest_of_line).await?
}

async fn read_more(stream: &mut (impl AsyncRead + Unpin), unread: &mut Vec<u8>) -> io::Result<()> {
    unread.reserve(256);
    match stream.read_buf(unread).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(()),
    }
}
