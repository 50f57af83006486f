//! Moves artifacts between files and stores: `fetch` runs before a step, and `store` after it.
//!
//! One plain thread reads, writes, packs and unpacks, while a small runtime keeps requests under way.

mod azure;
mod browse;
mod bucket;
mod checkpoint;
mod client;
mod copy;
mod delete;
mod fetch;
mod folder;
mod folder_objects;
mod gcs;
mod git;
mod http;
mod keys;
mod multipart;
mod pack;
mod permissions;
mod s3;
mod store;
mod token;
mod unpack;
mod upload_record;

use std::collections::BTreeMap;
use std::io;

use podreeve_engine::pod::transfer::TransferSpec;
use podreeve_model::manifest::SecretKey;
use tokio::runtime::Runtime;

pub use self::browse::{Content, FileContent, FolderEntry, StoredKey};
pub use self::copy::{copy, copy_artifact, move_copy};
use crate::network::errors::{explain, hide};

/// Enough of a store's answer to tell the cause, and little enough for a termination message.
const MESSAGE_LIMIT: usize = 600;

/// Runs the transfers of one [`TransferSpec`].
pub struct ArtifactTransfer {
    job: TransferSpec,
    secrets: BTreeMap<SecretKey, String>,
    runtime: Runtime,
    /// False when the command line reads a stored log or artifact on the user's machine.
    in_pod: bool,
    /// True when the server reads a store whose address a workflow chose, which could be its cloud's metadata service.
    is_guarded: bool,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    /// The one failure that `optional: true` excuses.
    #[error("{0} does not exist")]
    Missing(String),
    #[error("{0} was stored by an earlier step, and has been deleted")]
    Deleted(String),
    #[error("Secret {:?} does not exist, or has no key {:?}", .0.name, .0.key)]
    Secret(SecretKey),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Remote(String),
    #[error("{}", explain(.0))]
    Store(#[from] object_store::Error),
    #[error("{}", explain(.0))]
    Files(#[from] io::Error),
}

impl ArtifactTransfer {
    pub fn from_environment() -> Result<Self, String> {
        let variable = |name: &str| std::env::var(name).ok();
        let job = TransferSpec::from_variables(variable)?;
        let secrets = job.secrets(variable, |path| std::fs::read_to_string(path).ok());
        Ok(Self { in_pod: true, ..Self::new(job, secrets)? })
    }

    fn new(job: TransferSpec, secrets: BTreeMap<SecretKey, String>) -> Result<Self, String> {
        crate::network::tls::install_provider();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.map_err(|error| format!("cannot set up the event loop: {error}"))?;
        Ok(Self { job, secrets, runtime, in_pod: false, is_guarded: false })
    }

    /// A Secret's value, less the newline that often ends it.
    fn secret(&self, reference: Option<&SecretKey>) -> Result<Option<String>, Error> {
        Ok(self.whole_secret(reference)?.map(|value| value.trim_end_matches(['\r', '\n']).to_owned()))
    }

    fn whole_secret(&self, reference: Option<&SecretKey>) -> Result<Option<&str>, Error> {
        let Some(reference) = reference.filter(|reference| !reference.name.is_empty()) else {
            return Ok(None);
        };
        match self.secrets.get(reference) {
            None if !reference.optional => Err(Error::Secret(reference.clone())),
            value => Ok(value.map(String::as_str)),
        }
    }
}

impl Error {
    fn missing(key: impl AsRef<str>) -> Self {
        Self::Missing(format!("the key {:?}", keys::as_written(key.as_ref())))
    }

    /// For an artifact that a step is known to have stored. If that is missing it was deleted, which `optional` does
    /// not excuse.
    fn into_deleted(self) -> Self {
        if let Self::Missing(what) = self { Self::Deleted(what) } else { self }
    }

    /// The message for a node.
    fn about(&self, side: &str, name: &str, transfer: &ArtifactTransfer) -> String {
        self.message(&format!("{side} artifact {name}"), transfer.secrets.values())
    }

    /// A long one is shortened in the middle, since the cause is at the end.
    fn message<'a>(&self, subject: &str, secrets: impl IntoIterator<Item = &'a String>) -> String {
        let text = hide(&format!("{subject}: {self}"), secrets);
        let text = keys::as_written(&text).split_whitespace().collect::<Vec<_>>().join(" ");
        // After its code and its message, a store's XML has only identifiers.
        let text = text.split_inclusive("</Message>").next().unwrap_or_default().to_owned();
        if text.len() <= MESSAGE_LIMIT {
            return text;
        }
        let (head, tail) = (MESSAGE_LIMIT / 2, text.len() - MESSAGE_LIMIT / 2);
        format!("{} ... {}", &text[..text.floor_char_boundary(head)], &text[text.floor_char_boundary(tail)..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_a_server_echoes_is_hidden() {
        let secrets = [(SecretKey::default(), "open-sesame\n".to_owned())].into();
        let transfer = ArtifactTransfer::new(TransferSpec::new(Vec::new(), false), secrets).unwrap();
        let said = Error::Remote("open-sesame is wrong".into()).about("input", "a", &transfer);
        assert_eq!(said, "input artifact a: [secret] is wrong");
    }
}
