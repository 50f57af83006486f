//! Passes artifacts between templates, and gives each of a pod's artifacts its location in a store.
//!
//! As in Argo, the status has only the key of an artifact that is in the workflow's repository.

mod locations;
pub mod references;
mod repository;
mod repository_choice;

pub use self::locations::{pod_artifacts, stored_artifacts};
pub use self::repository::ArtifactRepository;
pub use self::repository_choice::choose_repository;
