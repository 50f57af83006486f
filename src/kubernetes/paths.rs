//! The URL paths of objects, which no name from a manifest can lead out of.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

use super::Error;
use super::kinds::Kind;

/// The objects of one kind, in one namespace or in all. Its methods in `request.rs` build requests for them.
#[derive(Clone, Debug)]
pub struct Collection {
    path: String,
}

impl Collection {
    /// An empty `namespace` means all namespaces, or a kind that has none.
    pub fn new(kind: Kind, namespace: &str) -> Self {
        Self::at(&kind.api_version(), kind.plural, Some(namespace).filter(|it| !it.is_empty()))
    }

    pub(super) fn at(api_version: &str, plural: &str, namespace: Option<&str>) -> Self {
        let scope = namespace.map(|it| format!("/namespaces/{}", escape(it))).unwrap_or_default();
        Self { path: format!("{}{scope}/{plural}", api_root(api_version)) }
    }

    pub(super) fn path(&self) -> String {
        self.path.clone()
    }

    /// Refuses the names that Kubernetes refuses, since a proxy may decode a path and resolve `..` in it.
    pub(super) fn object_path(&self, name: &str) -> Result<String, Error> {
        match matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
            true => Err(Error::InvalidName(name.into())),
            false => Ok(format!("{}/{}", self.path, escape(name))),
        }
    }
}

/// `/api/v1` for the core group, and `/apis/GROUP/VERSION` for any other.
pub(super) fn api_root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

/// Escapes one segment of a path, or one value of a query.
pub(super) fn escape(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::kinds::{NODES, PODS, WORKFLOWS};

    #[test]
    fn a_path_has_the_group_and_the_namespace_if_there_are_any() {
        assert_eq!(Collection::new(NODES, "").path(), "/api/v1/nodes");
        assert_eq!(
            Collection::new(WORKFLOWS, "a/b").object_path("w?x").unwrap(),
            "/apis/argoproj.io/v1alpha1/namespaces/a%2Fb/workflows/w%3Fx"
        );
    }

    #[test]
    fn a_name_cannot_lead_out_of_its_collection() {
        for name in ["", ".", "..", "../secrets/s", "p%2Fexec"] {
            assert!(
                matches!(Collection::new(PODS, "n").object_path(name), Err(Error::InvalidName(_))),
                "{name}"
            );
        }
    }
}
