//! Where an artifact is stored, with the settings of each kind of store.

use serde_json::Value;

use super::{Object, argo_types};

argo_types! {
    /// A template's `archiveLocation`.
    pub struct Location {
        pub archive_logs: Option<bool>,
        pub s3: Option<Box<S3>>,
        pub gcs: Option<Box<Gcs>>,
        pub azure: Option<Box<Azure>>,
        pub git: Option<Box<Git>>,
        pub http: Option<Box<HttpSource>>,
        pub raw: Option<Raw>,
        pub artifactory: Option<Value>,
        pub hdfs: Option<Value>,
        pub oss: Option<Value>,
        pub plugin: Option<Value>,
    }

    #[derive(Eq, PartialOrd, Ord)]
    pub struct SecretKey {
        pub name: String,
        pub key: String [required: true],
        pub optional: bool,
    }

    pub struct S3 {
        pub endpoint: String,
        pub bucket: String,
        pub key: String,
        pub region: String,
        pub insecure: Option<bool>,
        pub addressing_style: String,
        pub access_key_secret: Option<SecretKey>,
        pub secret_key_secret: Option<SecretKey>,
        pub session_token_secret: Option<SecretKey>,
        pub ca_secret: Option<SecretKey>,
        #[serde(rename = "useSDKCreds")]
        pub use_sdk_creds: bool,
        #[serde(rename = "roleARN")]
        pub role_arn: String,
        pub create_bucket_if_not_present: Option<Object>,
        pub encryption_options: Option<Encryption>,
    }

    pub struct Encryption {
        pub enable_encryption: bool,
        pub kms_key_id: String,
        pub kms_encryption_context: String,
        pub server_side_customer_key_secret: Option<SecretKey>,
    }

    pub struct Gcs {
        pub bucket: String,
        pub key: String [required: true],
        pub service_account_key_secret: Option<SecretKey>,
    }

    pub struct Azure {
        pub endpoint: String [required: true],
        pub container: String [required: true],
        pub blob: String [required: true],
        pub account_key_secret: Option<SecretKey>,
        #[serde(rename = "useSDKCreds")]
        pub use_sdk_creds: bool,
    }

    pub struct Git {
        pub repo: String [required: true],
        pub revision: String,
        pub branch: String,
        pub single_branch: bool,
        pub depth: Option<u64>,
        pub fetch: Vec<String>,
        pub disable_submodules: bool,
        pub username_secret: Option<SecretKey>,
        pub password_secret: Option<SecretKey>,
        pub ssh_private_key_secret: Option<SecretKey>,
        pub insecure_ignore_host_key: bool,
        #[serde(rename = "insecureSkipTLS")]
        pub insecure_skip_tls: bool,
    }

    pub struct HttpSource {
        pub url: String [required: true],
        pub headers: Vec<SourceHeader>,
        pub auth: Option<HttpAuth>,
    }

    pub struct SourceHeader {
        pub name: String [required: true],
        pub value: String [required: true],
    }

    pub struct HttpAuth {
        pub basic_auth: Option<BasicAuth>,
        pub client_cert: Option<Value>,
        pub oauth2: Option<Value>,
    }

    pub struct BasicAuth {
        pub username_secret: Option<SecretKey>,
        pub password_secret: Option<SecretKey>,
    }

    pub struct Raw {
        pub data: String [required: true],
    }
}

impl Location {
    /// A key in whichever repository the workflow has.
    pub fn of_key(key: String) -> Self {
        Self { s3: Some(S3 { key, ..S3::default() }.into()), ..Self::default() }
    }

    /// The bucket and the key, either of which may be empty, if this is in an object store.
    fn object(&self) -> Option<(&str, &str)> {
        match self {
            Self { s3: Some(s3), .. } => Some((&s3.bucket, &s3.key)),
            Self { gcs: Some(gcs), .. } => Some((&gcs.bucket, &gcs.key)),
            Self { azure: Some(azure), .. } => Some((&azure.container, &azure.blob)),
            _ => None,
        }
    }

    pub fn key(&self) -> &str {
        self.object().map_or("", |(_, key)| key)
    }

    pub fn has_bucket(&self) -> bool {
        self.object().is_some_and(|(bucket, _)| !bucket.is_empty())
    }

    /// Whether it has a key and no bucket, so that the workflow's repository supplies the bucket.
    pub fn is_key_only(&self) -> bool {
        self.object().is_some_and(|(bucket, _)| bucket.is_empty())
    }

    pub fn with_key(mut self, key: &str) -> Self {
        self.s3.iter_mut().for_each(|s3| s3.key = key.into());
        self.gcs.iter_mut().for_each(|gcs| gcs.key = key.into());
        self.azure.iter_mut().for_each(|azure| azure.blob = key.into());
        self
    }

    /// The same kind of store, with nothing but the key.
    pub fn key_only(&self) -> Self {
        let kind = Self {
            s3: self.s3.as_ref().map(|_| Box::default()),
            gcs: self.gcs.as_ref().map(|_| Box::default()),
            azure: self.azure.as_ref().map(|_| Box::default()),
            ..Self::default()
        };
        kind.with_key(self.key())
    }

    pub fn secrets(&self) -> Vec<&SecretKey> {
        let mut all = Vec::new();
        if let Some(s3) = &self.s3 {
            all.extend([
                &s3.access_key_secret,
                &s3.secret_key_secret,
                &s3.session_token_secret,
                &s3.ca_secret,
            ]);
            all.extend(s3.encryption_options.iter().map(|options| &options.server_side_customer_key_secret));
        }
        all.extend(self.gcs.iter().map(|gcs| &gcs.service_account_key_secret));
        all.extend(self.azure.iter().map(|azure| &azure.account_key_secret));
        if let Some(git) = &self.git {
            all.extend([&git.username_secret, &git.password_secret, &git.ssh_private_key_secret]);
        }
        if let Some(basic) = self.http.as_ref().and_then(|http| http.auth.as_ref()?.basic_auth.as_ref()) {
            all.extend([&basic.username_secret, &basic.password_secret]);
        }
        all.into_iter().flatten().filter(|secret| !secret.name.is_empty()).collect()
    }
}
