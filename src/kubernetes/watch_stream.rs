//! A single watch request, for a caller that starts over in its own way. `watcher.rs` has the watch that lasts.

use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;

use super::{Client, Collection, Error};

pub struct WatchStream {
    body: Body,
    /// What has been received and is not yet a whole line.
    unread: Vec<u8>,
}

impl WatchStream {
    /// Watches the object called `name`. Returns once the server has accepted the watch.
    pub async fn open(client: &Client, collection: &Collection, name: &str) -> Result<Self, Error> {
        let request = collection.list("", &format!("metadata.name={name}")).query("watch", "true");
        Ok(Self { body: client.open(request).await?, unread: Vec::new() })
    }

    /// The next event, with its `type` and its `object`. `None` once the watch has ended, for whatever reason.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return serde_json::from_slice(self.unread.drain(..=end).as_slice()).ok();
            }
            let frame = self.body.frame().await?.ok()?;
            self.unread.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
    }
}
