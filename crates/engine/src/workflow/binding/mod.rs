//! Binds a call: finds its template, gives its inputs their values, and drafts its node. Once steps or a DAG
//! have succeeded, `outputs` works out what they give back.

mod artifacts;
mod draft;
pub mod outputs;
mod parameters;

pub use self::draft::{bind, draft};
pub use self::parameters::config_map_value;
