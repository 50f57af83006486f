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
        Self::of(client, collection.list("", &format!("metadata.name={name}"))).await
    }

    /// Watches what the request would list.
    pub async fn of(client: &Client, list: super::Request) -> Result<Self, Error> {
        Ok(Self { body: client.open(list.query("watch", "true")).await?, unread: Vec::new() })
    }

    /// The next event, with its `type` and its `object`. `None` once the watch has ended, for whatever reason.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                // Splitting gives back the room that a large event took.
                let rest = self.unread.split_off(end + 1);
                return serde_json::from_slice(&std::mem::replace(&mut self.unread, rest)).ok();
            }
            let frame = self.body.frame().await?.ok()?;
            self.unread.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
    }
}
