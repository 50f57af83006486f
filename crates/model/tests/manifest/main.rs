//! Reading and validating manifests, through the module's public functions.

mod files;
mod limits;
mod properties;
mod rules;
mod schema;

use podreeve_model::manifest::{CheckOptions, Diagnostic, Documents};

/// All that `lint` reports of one file.
fn lint(file: impl AsRef<[u8]>) -> Vec<Diagnostic> {
    let (documents, mut diagnostics) = Documents::from_bytes("test.yaml", file.as_ref());
    diagnostics.extend(documents.check_all(CheckOptions::default()));
    diagnostics
}

fn messages(file: impl AsRef<[u8]>) -> Vec<String> {
    lint(file).into_iter().map(|diagnostic| diagnostic.problem.message).collect()
}
