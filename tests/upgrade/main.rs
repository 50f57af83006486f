//! What each release has stored and said, which every later one must take up. A folder is never edited.

mod exchange;
#[cfg(target_os = "linux")]
mod local;
mod stored;

use std::fs;
use std::path::{Path, PathBuf};

use podreeve_engine::pod::Delivery;
use podreeve_engine::reconciler::SharedState;
use podreeve_protocol::Channel;
use serde_json::Value;

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/upgrade").join(path)
}

fn object(folder: &Path, name: &str) -> Value {
    serde_json::from_slice(&fs::read(folder.join(name)).unwrap()).unwrap()
}

fn shared_state() -> SharedState {
    SharedState {
        config: Default::default(),
        delivery: Delivery::Image("podreeve-init".into()),
        own_image: "podreeve".into(),
        channel: Channel::Socket { path: "unused".into() },
        unready_nodes: Default::default(),
    }
}
