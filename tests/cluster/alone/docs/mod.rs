//! The docs' commands that install, upgrade and uninstall, or that look at the controller's own pods.

mod first_workflow;
mod installing;
mod migrating;
mod monitoring;
