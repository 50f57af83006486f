//! Tests of the deployed controller and executor, on real kubelets. `tests/cluster/run` runs them.
#![cfg(target_os = "linux")]

mod harness;

mod access;
mod admission;
mod alone;
mod archive;
mod artifacts;
mod basics;
mod charts;
mod cleaning;
mod clients;
mod cron;
mod daemons;
mod derived;
mod disruption;
mod docs;
mod executor;
mod holds;
mod images;
mod language;
mod limits;
mod metrics;
mod pages;
mod pushback;
mod resources;
mod retry;
mod server;
mod sharing;
mod sidecars;
mod soak;
mod stopping;
mod tenancy;
mod traces;
mod trust;
mod verbs;
mod waiting;
mod warm;
mod warm_logs;
mod watching;
mod why;
