//! The templates whose work Podreeve does itself: an action on Kubernetes objects, and an HTTP request.

use super::{Object, argo_types};

argo_types! {
    pub struct Resource {
        pub action: String [required: true],
        pub merge_strategy: String,
        pub manifest: String,
        pub manifest_from: Option<ManifestFrom>,
        pub set_owner_reference: bool,
        pub success_condition: String,
        pub failure_condition: String,
        /// As for kubectl. [`Flags`](super::Flags) reads them.
        pub flags: Vec<String>,
    }

    pub struct ManifestFrom {
        /// Names an input artifact. An attempt's copy also has that input's `path`.
        pub artifact: Object [required: true],
    }

    pub struct Http {
        pub method: String,
        pub url: String [required: true],
        pub headers: Vec<Header>,
        pub timeout_seconds: Option<i64>,
        pub success_condition: String,
        pub body: String,
        pub body_from: Option<BodyFrom>,
        pub insecure_skip_verify: bool,
    }

    pub struct Header {
        pub name: String [required: true],
        pub value: String,
        pub value_from: Option<HeaderFrom>,
    }

    pub struct HeaderFrom {
        pub secret_key_ref: Option<SecretKeyRef>,
    }

    pub struct SecretKeyRef {
        pub name: String,
        pub key: String [required: true],
        pub optional: bool,
    }

    pub struct BodyFrom {
        /// In base64.
        pub bytes: String,
    }
}

impl Header {
    pub fn secret(&self) -> Option<&SecretKeyRef> {
        self.value_from.as_ref()?.secret_key_ref.as_ref()
    }
}
