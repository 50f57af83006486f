//! Tests that disturb the whole cluster. They run last, one at a time.

mod channel;
mod controller;
mod nodes;
mod restart;
mod settings;
mod why;
