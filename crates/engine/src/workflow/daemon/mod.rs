//! A daemon's stable address, which is a Service that follows whichever of its pods are up, and its replicas.

mod address;
mod reachability;
pub mod replicas;
mod service;

pub use self::address::{Addresses, set_ip};
pub use self::reachability::addresses_in;
pub use self::service::delete_services;
