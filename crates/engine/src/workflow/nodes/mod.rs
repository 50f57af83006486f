//! The workflow's nodes during a pass: finding, adding and finishing them, and the counts over them.

mod counts;
mod edges;
mod global_outputs;
mod index;
mod store;

pub use self::edges::outbound;
pub use self::index::{Index, node_size};
pub use self::store::{NodePosition, NodeStore};
