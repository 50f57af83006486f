//! Tests that disturb the whole cluster. They run last, one at a time.

mod channel;
mod controller;
mod docs;
mod memory;
mod nodes;
mod overdue;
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
mod why;
