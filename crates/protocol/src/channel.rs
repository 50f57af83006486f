//! What passes between an executor and its controller while the container runs.
//!
//! The executor sends `GET` [`CHANNEL_PATH`] with its token and `Upgrade:` [`CHANNEL_UPGRADE`]. After the
//! 101, each side writes one JSON value per line. Each line states the current state and not a change, so a
//! lost or repeated line does no harm, and a new connection starts by sending the state again.

use serde::{Deserialize, Serialize};

use super::{Held, Hold, Millis, Point, Record, Start};

/// The name in the controller's certificate, whatever its address.
pub const SERVER_NAME: &str = "controller.podreeve.internal";
/// The audience of the pod's service account token.
pub const AUDIENCE: &str = "podreeve.dev/executor";
pub const CHANNEL_PATH: &str = "/v1/channel";
pub const CHANNEL_UPGRADE: &str = "podreeve/1";
/// The most bytes that a line may have.
pub const LINE_LIMIT: usize = 4 * 1024 * 1024;

/// An executor's current state. It is sent on connecting, and again whenever it changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub container: String,
    /// In a reused pod, the item that this report is about. On a new connection the executor first reports every
    /// item that is not yet stored, and then itself. So an item with no report by then has not been started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<String>,
    /// In a pod that was made ahead, that it has taken no start. In a reused pod, that it is fit for another item.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub waiting: bool,
    /// When the command started.
    pub started_at: Option<Millis>,
    /// Whether the readiness probe has passed, once.
    pub ready: bool,
    /// The ports that have been seen listening on more than loopback.
    pub ports: Vec<Port>,
    /// Whether the command is being stopped. This acknowledges a terminate directive.
    pub stopping: bool,
    /// The hold in force: the spec's, or that of the last directive. This acknowledges a hold directive.
    #[serde(skip_serializing_if = "Hold::is_empty")]
    pub hold: Hold,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Held>,
    /// The last `N/M` that the command has written to its progress file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    pub record: Option<Record>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Port {
    pub number: u16,
    pub transport: Transport,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Transport {
    Tcp,
    Udp,
}

/// What the controller tells an executor to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "directive", rename_all = "camelCase")]
pub enum Directive {
    /// Stop the command: the stop signal, the spec's grace period, then KILL.
    Terminate,
    /// Takes the place of the spec's hold, or of an earlier directive's.
    Hold(Hold),
    /// Go on from this point, whatever holds the container there.
    Release { point: Point },
    /// The controller has the record. The executor may exit if its termination message holds all of that
    /// record.
    Received,
    /// The record's outputs are in the workflow's status, or are not wanted. The executor may exit.
    Stored,
    /// Run this command. An executor ignores it unless it is waiting, runs no item and has never had this attempt.
    Start(Box<Start>),
    /// A directive for one item of a reused pod. A `Stored` that is not for an item, or a `Terminate`, is for the
    /// executor itself.
    Item { attempt: String, item: Box<Directive> },
    /// A directive of a later version, which the executor ignores.
    #[serde(other)]
    Unknown,
}
