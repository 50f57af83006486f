//! Argo's own programs: its command line against our server, and its server beside ours.

mod command_line;
mod comparison;
