//! Manifests as files: reading them, and reporting their problems at the place where they were written.

mod diagnostic;
mod dialect;
mod document;
mod documents;
mod positions;
mod scalars;
mod source;
mod yaml;

pub use diagnostic::{Diagnostic, Place, Severity};
pub use document::Document;
pub use documents::Documents;
pub use yaml::{parse_documents, parse_text};
