//! Manifests as files: parsing them, and reporting their problems at the place where they were written.

mod diagnostic;
mod dialect;
mod document;
mod documents;
mod positions;
mod scalars;
mod source;
mod yaml;

pub use diagnostic::{CONTEXT_BYTES, Diagnostic, Severity, SourceSpan};
pub use document::Document;
pub use documents::Documents;
pub use source::{SourceFile, Unreadable};
pub use yaml::{FILE_SIZE_LIMIT, parse_documents, parse_text};
