//! The artifact repository, which holds the artifacts that name no location of their own.

use serde_json::Value;

use super::{Location, Object, argo_types};

/// The default format for the keys of a pod's outputs. Unlike Argo's it has the UID, so that workflows with
/// the same name do not overwrite each other's artifacts.
pub const DEFAULT_KEY_FORMAT: &str = "{{workflow.name}}/{{workflow.uid}}/{{pod.name}}";

/// The ConfigMap that lists a namespace's repositories, unless the workflow names another.
pub const REPOSITORIES: &str = "artifact-repositories";

argo_types! {
    /// Each store is as in a [`Location`], with a format for keys in place of a key.
    pub struct Repository {
        pub archive_logs: bool,
        pub s3: Option<Object>,
        pub gcs: Option<Object>,
        pub azure: Option<Object>,
        pub artifactory: Option<Value>,
        pub hdfs: Option<Value>,
        pub oss: Option<Value>,
        pub plugin: Option<Value>,
    }

    pub struct RepositoryRef {
        pub config_map: String,
        pub key: String,
    }
}

impl Repository {
    /// Its store, whose key is the format for keys. `None` if it names no store.
    pub fn location(&self) -> Result<Option<Location>, String> {
        let mut written = serde_json::to_value(self).map_err(|error| error.to_string())?;
        if let Some(problem) = super::unsupported::in_location(&written).first() {
            return Err(problem.to_string());
        }
        for (store, format, key) in
            [("s3", "keyFormat", "key"), ("gcs", "keyFormat", "key"), ("azure", "blobNameFormat", "blob")]
        {
            if let Some(store) = written.get_mut(store) {
                let text = |field| store[field].as_str().filter(|text| !text.is_empty());
                let prefix = text("keyPrefix").unwrap_or_default();
                store[key] = text(format).map_or(join_key(prefix, DEFAULT_KEY_FORMAT), str::to_owned).into();
            }
        }
        let location: Location =
            serde_path_to_error::deserialize(&written).map_err(|error| error.to_string())?;
        match location.is_key_only() {
            true => Err("it names no bucket".into()),
            false => Ok(Some(location).filter(Location::has_bucket)),
        }
    }
}

/// Joins keys as Go's `path.Join` does, so that they are the keys that Argo would use.
pub fn join_key(first: &str, second: &str) -> String {
    let mut parts = Vec::new();
    for part in first.split('/').chain(second.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    parts.join("/")
}
