//! Tests that disturb the whole cluster. They run last, one at a time.

mod brief_node_faults;
mod channel;
mod controller;
mod docs;
mod faults;
mod memory;
mod nodes;
mod outage;
mod registry;
mod restart;
mod restrictions;
mod rights;
mod service;
mod settings;
mod throttling;
mod trust;
mod upgrade;
mod watches;
