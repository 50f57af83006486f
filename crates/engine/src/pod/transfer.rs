//! One container's artifacts, how that list travels in its environment, and what comes back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use podreeve_model::manifest::{Artifact, SecretKey};
use podreeve_protocol::{Captured, Record};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use crate::workflow::CheckpointResult;

/// The spec is in `PODREEVE_JOB_0`, `PODREEVE_JOB_1` and so on.
pub const JOB_VARIABLE: &str = "PODREEVE_JOB_";
const SECRET_VARIABLE: &str = "PODREEVE_SECRET_";
/// The kernel refuses one environment string of 128 KiB or more.
const CHUNK: usize = 96 * 1024;

/// Where the step's volumes are mounted, each under a number.
pub const VOLUMES_PATH: &str = "/podreeve-volumes";
/// Where each Secret that is a file is mounted, under its number.
const SECRETS_PATH: &str = "/podreeve-secrets";
/// Where a local run mounts the folder that holds the artifacts which name no bucket.
pub const FOLDER_PATH: &str = "/podreeve-artifacts";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TransferSpec {
    pub transfers: Vec<Transfer>,
    /// Whether the step may run as another user, so that its inputs are opened to all.
    pub open_up: bool,
    /// The workflow run whose objects it stores or deletes.
    pub uploader: Option<Uploader>,
    secrets: Vec<SecretKey>,
}

/// One run of a workflow. Each `retry` has the next epoch.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Uploader {
    pub workflow_uid: String,
    pub epoch: u32,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Transfer {
    /// A log has no path.
    pub artifact: Artifact,
    /// Its place under [`VOLUMES_PATH`], if it has one.
    pub in_volume: Option<PathBuf>,
    /// Its path there if it must be copied: by the executor for an output, and for the executor for an input.
    pub staged: Option<PathBuf>,
    /// When its step ran, for one that is to be deleted.
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// Set if it is the step's checkpoint.
    pub checkpoint: Option<CheckpointTransfer>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckpointTransfer {
    /// Where the executor leaves a copy while the command runs.
    pub snapshot: PathBuf,
    /// A `preStop` hook can make a disrupted command exit with 0, so such a step's checkpoint is always saved.
    pub has_pre_stop: bool,
}

/// One line of the helper's standard output, which its executor puts in its record.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Receipt {
    Stored { name: String },
    Failed(String),
    Checkpoint(CheckpointResult),
}

impl TransferSpec {
    pub fn new(transfers: Vec<Transfer>, open_up: bool) -> Self {
        let locations: Vec<_> = transfers.iter().map(|transfer| transfer.artifact.location()).collect();
        let secrets: BTreeSet<_> = locations.iter().flat_map(|location| location.secrets()).collect();
        Self { transfers, open_up, uploader: None, secrets: secrets.into_iter().cloned().collect() }
    }

    pub fn by(self, workflow_uid: &str, epoch: u32) -> Self {
        Self { uploader: Some(Uploader { workflow_uid: workflow_uid.into(), epoch }), ..self }
    }

    /// A container's `env`. Every Secret is optional to the kubelet, which would wait for a missing one
    /// for ever; the container says which artifact lacks it.
    pub fn variables(&self) -> Vec<Value> {
        let text = STANDARD.encode(json!(self).to_string());
        let chunks = text.as_bytes().chunks(CHUNK).map(String::from_utf8_lossy).enumerate();
        let chunks =
            chunks.map(|(index, chunk)| json!({"name": format!("{JOB_VARIABLE}{index}"), "value": chunk}));
        let secrets = self.numbered_secrets(false).map(|(index, SecretKey { name, key, .. })| {
            let source = json!({"secretKeyRef": {"name": name, "key": key, "optional": true}});
            json!({"name": format!("{SECRET_VARIABLE}{index}"), "valueFrom": source})
        });
        chunks.chain(secrets).collect()
    }

    /// A volume and its mount for each `caSecret`, since a bundle of certificates may be too long for a variable.
    pub fn secret_volumes(&self, container: &str) -> (Vec<Value>, Vec<Value>) {
        let both = self.numbered_secrets(true).map(|(index, SecretKey { name, key, .. })| {
            let volume = format!("podreeve-ca-{index}-{container}");
            let source =
                json!({"secretName": name, "items": [{"key": key, "path": "value"}], "optional": true});
            let mount =
                json!({"name": volume, "mountPath": format!("{SECRETS_PATH}/{index}"), "readOnly": true});
            (json!({"name": volume, "secret": source}), mount)
        });
        both.unzip()
    }

    /// The Secrets that are mounted as files or, without `files`, those that are variables.
    fn numbered_secrets(&self, files: bool) -> impl Iterator<Item = (usize, &SecretKey)> {
        let authorities: BTreeSet<_> =
            self.transfers.iter().filter_map(|it| it.artifact.s3.as_ref()?.ca_secret.as_ref()).collect();
        self.secrets.iter().enumerate().filter(move |(_, secret)| authorities.contains(secret) == files)
    }

    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let text: String = (0..).map_while(|index| variable(&format!("{JOB_VARIABLE}{index}"))).collect();
        let invalid = |reason: String| format!("the {JOB_VARIABLE}* variables hold no job: {reason}");
        let json = STANDARD.decode(text).map_err(|error| invalid(error.to_string()))?;
        serde_json::from_slice(&json).map_err(|error| invalid(error.to_string()))
    }

    /// The values that the kubelet found for these Secrets.
    pub fn secrets(
        &self,
        variable: impl Fn(&str) -> Option<String>,
        file: impl Fn(&str) -> Option<String>,
    ) -> BTreeMap<SecretKey, String> {
        let value = |index| {
            variable(&format!("{SECRET_VARIABLE}{index}"))
                .or_else(|| file(&format!("{SECRETS_PATH}/{index}/value")))
        };
        self.secrets
            .iter()
            .enumerate()
            .filter_map(|(index, key)| Some((key.clone(), value(index)?)))
            .collect()
    }
}

impl Receipt {
    /// The receipts in the helper's record.
    pub fn all(record: &Record) -> impl Iterator<Item = Self> {
        let text = if let Some(Captured::Value(text)) = &record.result { text.as_str() } else { "" };
        text.lines().filter_map(|line| serde_json::from_str(line).ok())
    }

    pub fn stored(self) -> Option<String> {
        match self {
            Self::Stored { name } => Some(name),
            Self::Failed(_) | Self::Checkpoint(_) => None,
        }
    }

    pub fn checkpoint(self) -> Option<CheckpointResult> {
        if let Self::Checkpoint(result) = self { Some(result) } else { None }
    }

    pub fn failure(self) -> Option<String> {
        match self {
            Self::Stored { .. } | Self::Checkpoint(_) => None,
            Self::Failed(reason) => Some(reason),
        }
    }
}
