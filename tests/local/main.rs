//! Black-box tests of `podreeve run`, always as a user who is not root.
#![cfg(target_os = "linux")]

mod artifacts;
mod command_line;
mod containers;
mod control;
mod data;
mod debugging;
mod environment;
mod examples;
mod failures;
mod harness;
mod history;
mod http;
mod references;
mod render;
mod retry;
mod sandbox;
mod sharing;
mod stopping;
mod ui;
mod volumes;
mod watching;
mod why;
