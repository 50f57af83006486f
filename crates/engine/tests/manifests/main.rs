//! What a manifest's fields do to the pods, the requests and the status. The engine runs alone.

mod driver;
mod fields;
mod pods;
