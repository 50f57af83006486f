//! Takes `podreeve restart --local` to a run that is under way, through a datagram socket in its folder.

use std::fs::{self, File};
use std::future::pending;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use podreeve_model::status::AttemptId;

use super::{HistoryError, Run, unreadable};

const SOCKET: &str = "restarts";

/// A socket's address holds 108 bytes, so the folder is named by a descriptor.
fn with_address<T>(folder: &Path, work: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    work(&format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()))
}

impl Run {
    pub fn restart(&self, AttemptId { node, epoch, replacement }: &AttemptId) -> Result<(), HistoryError> {
        let request = serde_json::json!([node, epoch, replacement]).to_string();
        let sent = with_address(&self.folder, |address| {
            UnixDatagram::unbound()?.send_to(request.as_bytes(), address)
        });
        sent.map(drop).map_err(unreadable(&self.folder.join(SOCKET)))
    }
}

/// The run's end. It never yields anything if the run is not recorded.
pub struct Restarts(Option<tokio::net::UnixDatagram>);

impl Restarts {
    pub fn listen(folder: Option<&Path>) -> Self {
        Self(folder.and_then(|folder| {
            // In a retry, it is there already.
            let _ = fs::remove_file(folder.join(SOCKET));
            with_address(folder, |address| tokio::net::UnixDatagram::bind(address)).ok()
        }))
    }

    /// Safe to cancel.
    pub async fn next(&self) -> AttemptId {
        let mut request = [0; 1024];
        while let Some(socket) = &self.0
            && let Ok(length) = socket.recv(&mut request).await
        {
            if let Ok((node, epoch, replacement)) = serde_json::from_slice(&request[..length]) {
                return AttemptId { node, epoch, replacement };
            }
        }
        pending().await
    }
}
