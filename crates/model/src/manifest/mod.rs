//! Argo's four kinds: their types, how they are read, and what makes them valid.

mod annotations;
mod artifact;
mod artifact_gc;
mod decode;
pub mod depth;
mod files;
mod flags;
mod fragments;
mod io;
mod location;
mod merge;
mod object;
mod path;
mod policies;
mod problem;
mod quantity;
mod repository;
mod resource;
mod scalar;
mod schedule;
mod step;
mod template;
mod unsupported;
mod validate;
mod warm;
mod workflow;

pub use annotations::*;
pub use artifact::*;
pub use artifact_gc::*;
pub use decode::{decode_spec, read_spec, unknown_fields};
pub use files::*;
pub use flags::{FlagError, Flags};
pub use io::*;
pub use location::*;
pub use merge::{join_specs, strategic_merge, with_defaults};
pub use object::CheckOptions;
pub use path::Path;
pub use policies::*;
pub use problem::{Problem, ProblemKind};
pub use quantity::quantity_millis;
pub use repository::*;
pub use resource::*;
pub use scalar::*;
pub use schedule::Schedule;
pub use step::*;
pub use template::*;
pub use unsupported::{refused_in_patch, unsupported_in};
pub use validate::{FAN_OUT_LIMIT, validate_default_warm_pods, validate_submitted};
pub use warm::*;
pub use workflow::*;

/// A JSON object that Kubernetes defines. It is kept as JSON, since a typed copy would drop the fields of a
/// newer cluster.
pub type Object = serde_json::Map<String, serde_json::Value>;

pub const API_VERSION: &str = "argoproj.io/v1alpha1";

/// Declares structs as Argo writes them: in camel case, with every field optional and left out
/// when it is empty. One that Argo's full CRDs require is marked `[required: true]`, and is always written.
#[macro_export]
macro_rules! argo_types {
    ($($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $type:ty $([required: $required:tt])?,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {$(
            $(#[$field_meta])*
            #[serde(deserialize_with = "podreeve_model::manifest::null_as_default")]
            #[cfg_attr(not(any($($required)?)), serde(skip_serializing_if = "podreeve_model::manifest::is_default"))]
            pub $field: $type,
        )*}
    )*};
}
pub use argo_types;

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A key with nothing after it, such as `arguments:`, is null in YAML and absent to Kubernetes.
pub fn null_as_default<'de, T, D>(deserializer: D) -> Result<T, D::Error>
where
    T: Default + serde::Deserialize<'de>,
    D: serde::Deserializer<'de>,
{
    <Option<T> as serde::Deserialize>::deserialize(deserializer).map(Option::unwrap_or_default)
}
