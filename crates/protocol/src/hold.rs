//! Holding a container still, before or after its command, so that a person can look into it.

use serde::{Deserialize, Serialize};

use super::Millis;

/// The variables that Argo pauses a container for, if their value is `true`.
pub const PAUSE_VARIABLES: [(Point, &str); 2] =
    [(Point::Before, "ARGO_DEBUG_PAUSE_BEFORE"), (Point::After, "ARGO_DEBUG_PAUSE_AFTER")];
/// Such a pause ends when `ctr/CONTAINER/before` or `after` appears in this folder.
pub const PAUSE_FOLDER: &str = "/var/run/argo";

/// Until when a container is to be held, in each of three cases. The default holds it in none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hold {
    pub before: Option<Millis>,
    pub after: Option<Millis>,
    /// After the command, if its exit code is not 0.
    pub on_failure: Option<Millis>,
}

impl Hold {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Where a container is held: before its command or after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Point {
    Before,
    After,
}

/// A container that is being held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Held {
    pub until: Millis,
    /// The command's exit code, if it has ended.
    pub exit_code: Option<i32>,
}

impl Held {
    pub fn point(&self) -> Point {
        if self.exit_code.is_some() { Point::After } else { Point::Before }
    }
}
