//! One container's instructions, and how they travel in environment variables.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::{Hold, Warm};

/// The spec is in `PODREEVE_SPEC_0`, `PODREEVE_SPEC_1` and so on. The child inherits none of them.
pub const SPEC_VARIABLE: &str = "PODREEVE_SPEC_";

/// Names the file to which a command writes its progress.
pub const PROGRESS_VARIABLE: &str = "ARGO_PROGRESS_FILE";
/// Added to the helper's command, to have it upload the checkpoint's snapshot and nothing else.
pub const SNAPSHOT_FLAG: &str = "--snapshot";

/// The kernel refuses one environment string of 128 KiB or more.
const CHUNK: usize = 96 * 1024;

/// Everything about a container's step but its command, which stays on the command line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub version: u32,
    /// This container's name, under which the others of its pod follow it.
    pub container: String,
    /// A folder that all of the pod's containers share. It holds their locks and records.
    pub shared: Option<PathBuf>,
    /// Containers that must all have succeeded before the command starts.
    pub after: Vec<String>,
    /// The command is stopped once all of these containers have ended.
    pub follow: Vec<String>,
    /// Containers that must all have ended, in any way, before the command starts. Such a command cleans up
    /// after them, so it starts even if the step is being stopped, and is signalled only after a grace
    /// period.
    pub behind: Vec<String>,
    /// Addresses that should accept a connection before the command starts. The wait is bounded.
    pub reachable: Vec<SocketAddr>,
    /// A file to write before the command starts.
    pub script: Option<Script>,
    /// Input artifacts to put in place, as this container's user, before the command starts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Input>,
    /// Whether standard output is captured as `result`.
    pub result: bool,
    pub outputs: Vec<Output>,
    /// Files and folders to leave in the shared folder once the command has ended.
    pub stages: Vec<OutputArtifact>,
    /// A file that gets a copy of both standard output and standard error.
    pub log: Option<PathBuf>,
    /// The most bytes that one captured value may have.
    pub value_limit: usize,
    /// The command is stopped this long after the executor's start.
    pub deadline_millis: Option<u64>,
    /// The command is stopped once it has been idle for this long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall_millis: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
    /// Whether the command is also run, with [`SNAPSHOT_FLAG`], for each snapshot that is taken before its turn.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub uploads_snapshots: bool,
    /// Whether the executor explains itself on standard error.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub verbose: bool,
    /// The time from the stop signal to KILL.
    pub grace_millis: u64,
    /// The signal that asks the command to end, by name or number, as images write it. TERM if absent.
    pub stop_signal: Option<String>,
    #[serde(skip_serializing_if = "Hold::is_empty")]
    pub hold: Hold,
    /// With no probe, the container is ready as soon as its command has started.
    pub readiness: Option<Probe>,
    /// Whether listening ports are reported.
    pub ports: bool,
    /// Where the kubelet looks for the termination message.
    pub message_path: Option<PathBuf>,
    /// The most bytes of that message that are sure to reach the API server.
    pub message_limit: usize,
    /// Whether the end of the log explains a failure for which the command has written no termination message.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub message_from_log: bool,
    pub channel: Option<Channel>,
    /// Set if there is no command yet. The spec then only says how to wait, and a [`Start`](super::Start) has the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warm: Option<Warm>,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            version: super::VERSION,
            container: "main".into(),
            shared: None,
            after: Vec::new(),
            follow: Vec::new(),
            behind: Vec::new(),
            reachable: Vec::new(),
            script: None,
            inputs: Vec::new(),
            result: false,
            outputs: Vec::new(),
            stages: Vec::new(),
            log: None,
            value_limit: 256 * 1024,
            deadline_millis: None,
            stall_millis: None,
            checkpoint: None,
            uploads_snapshots: false,
            verbose: false,
            // Kubernetes' own default.
            grace_millis: 30_000,
            stop_signal: None,
            hold: Hold::default(),
            readiness: None,
            ports: false,
            message_path: None,
            message_limit: 4096,
            message_from_log: false,
            channel: None,
            warm: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Script {
    pub path: PathBuf,
    pub source: String,
}

/// An output parameter that is read from a file once the command has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub path: PathBuf,
    /// The value if there is no such file.
    pub default: Option<String>,
}

/// An input artifact that another user may have fetched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub path: PathBuf,
    /// Where the artifact is if the fetching container could not write to `path`. Its [`modes`](super::modes)
    /// are beside this path in either case.
    pub copy: PathBuf,
}

/// An output artifact, which the executor makes readable for the container that uploads it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OutputArtifact {
    pub path: PathBuf,
    pub copy: PathBuf,
    /// Whether that container mounts the volume that holds it, so that it may need no copy.
    pub in_volume: bool,
    /// Whether that container may run as another user. Files that not everyone can read are then copied and
    /// opened up, with their [`modes`](super::modes) beside them.
    pub open_up: bool,
    /// Whether the read-only folders are the host's, as in a local run, and not an image's. Files in them
    /// that the user may not read are left out.
    pub borrowed_root: bool,
}

/// The folder in which a step keeps its state for the next attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    /// It is created before the command starts, and treated as an output artifact unless the command succeeds.
    pub folder: OutputArtifact,
    /// Where a copy is kept while the command runs, if there is an interval.
    pub snapshot: PathBuf,
    pub interval_millis: Option<u64>,
}

/// The file that is locked while a [`Checkpoint`]'s snapshot is written or read.
pub fn snapshot_lock(snapshot: &Path) -> PathBuf {
    snapshot.with_added_extension("lock")
}

/// What the executor did with an [`OutputArtifact`] or a log. It writes this to a file beside the copy.
#[derive(Clone, Debug, PartialEq)]
pub enum ArtifactCopy {
    Copied,
    InVolume,
    Absent,
    Failed(String),
}

impl ArtifactCopy {
    pub fn path(copy: &Path) -> PathBuf {
        copy.with_added_extension("staged")
    }

    pub fn to_text(&self) -> &str {
        match self {
            Self::Copied => "copied",
            Self::InVolume => "in volume",
            Self::Absent => "absent",
            Self::Failed(reason) => reason,
        }
    }

    pub fn from_text(text: String) -> Self {
        let mut plain = [Self::Copied, Self::InVolume, Self::Absent].into_iter();
        plain.find(|staged| staged.to_text() == text).unwrap_or(Self::Failed(text))
    }
}

/// A readiness probe, with named ports already looked up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    pub check: Check,
    pub initial_delay_millis: u64,
    pub timeout_millis: u64,
}

/// `host` is an IP address. Without one, the probe goes to the pod's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Check {
    Exec { command: Vec<String> },
    Http { host: Option<String>, port: u16, path: String, tls: bool, headers: Vec<(String, String)> },
    Tcp { host: Option<String>, port: u16 },
}

/// Where reports go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Channel {
    /// The controller, behind an HTTP upgrade. `authority` is its CA certificate, as PEM, and
    /// `token` is a file that is read anew for each connection, since the kubelet rotates it.
    Https { address: SocketAddr, authority: String, token: PathBuf },
    /// A local run's Unix socket, on which the lines start at once.
    Socket { path: PathBuf },
}

#[derive(Debug, thiserror::Error)]
pub enum SpecError {
    #[error("the {SPEC_VARIABLE}* variables are not base64: {0}")]
    Encoding(#[from] base64::DecodeError),
    #[error("the {SPEC_VARIABLE}* variables do not hold a spec: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the spec has version {0}, and this executor reads up to version {max}", max = super::VERSION)]
    Version(u32),
}

impl Spec {
    /// The spec as names and values. Base64 keeps the kubelet from expanding `$(VAR)` and `$$` in it.
    pub fn to_variables(&self) -> Result<Vec<(String, String)>, SpecError> {
        let text = STANDARD.encode(serde_json::to_vec(self)?);
        let chunks = text.as_bytes().chunks(CHUNK).map(|chunk| String::from_utf8_lossy(chunk).into_owned());
        Ok(chunks.enumerate().map(|(index, chunk)| (format!("{SPEC_VARIABLE}{index}"), chunk)).collect())
    }

    /// The spec that `variable` finds, or `None` if there is none.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, SpecError> {
        let text: String = (0..).map_while(|index| variable(&format!("{SPEC_VARIABLE}{index}"))).collect();
        if text.is_empty() {
            return Ok(None);
        }
        let spec: Self = serde_json::from_slice(&STANDARD.decode(text)?)?;
        if spec.version > super::VERSION {
            return Err(SpecError::Version(spec.version));
        }
        Ok(Some(spec))
    }
}
