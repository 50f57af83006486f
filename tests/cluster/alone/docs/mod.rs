//! The docs' commands that install, upgrade and uninstall.

mod installing;
mod migrating;
