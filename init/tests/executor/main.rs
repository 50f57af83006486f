//! The executor as a real process: as PID 1 of a namespace, and as a subreaper.
//!
//! These need `unshare`, `nsenter`, `setpriv` and `setsid` from util-linux, and either root or user namespaces.

#![cfg(target_os = "linux")]

mod ahead;
mod channel;
mod command_line;
mod controller;
mod following;
mod holding;
mod inspecting;
mod leftovers;
mod outputs;
mod pod;
mod processes;
mod readiness;
mod reusing;
mod standalone;
mod stopping;
mod termination_log;
mod watching;
