//! Manifests as files: reading them, and reporting their problems at the place where they were written.

mod plain;
mod positions;
mod yaml;

pub use yaml::parse_text;
