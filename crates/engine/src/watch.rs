//! What a watch of the API server tells.

use podreeve_model::manifest::{Metadata, argo_types};

pub enum WatchEvent<T> {
    /// All that there are: first, and again whenever the watch has had to start over. It must stay a
    /// consistent read: a listing that missed a workflow would give its locks away.
    Listed(Vec<T>),
    Applied(T),
    /// It was deleted, or no longer fits the selector.
    Left(T),
}

argo_types! {
    /// An object's metadata alone.
    pub struct PartialObjectMetadata {
        pub metadata: Metadata,
    }
}
