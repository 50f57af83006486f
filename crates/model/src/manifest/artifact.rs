//! Artifacts, the places that hold them, and the repository that holds those which name no place.

use serde_json::Value;

use super::{ArtifactGc, Object, argo_types};

argo_types! {
    /// Argo writes a [`Location`]'s fields among the artifact's own.
    pub struct Artifact {
        pub name: String [required: true],
        pub path: String,
        pub mode: Option<u32>,
        pub recurse_mode: bool,
        pub optional: bool,
        pub from: String,
        pub from_expression: String,
        pub sub_path: String,
        pub global_name: String,
        pub archive: Option<Archive>,
        #[serde(rename = "artifactGC")]
        pub artifact_gc: Option<Box<ArtifactGc>>,
        pub deleted: bool,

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

    pub struct Archive {
        pub none: Option<Object>,
        pub tar: Option<Tar>,
        pub zip: Option<Object>,
    }

    pub struct Tar {
        pub compression_level: Option<i32>,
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
        pub insecure: bool,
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

/// Where in a repository a pod's outputs go, unless the repository says. Argo's has no UID, so its
/// workflows of one name overwrite each other's.
pub const DEFAULT_KEY_FORMAT: &str = "{{workflow.name}}/{{workflow.uid}}/{{pod.name}}";

/// What an artifact is packed as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    None,
    /// With its compression level, if it has one.
    Tar(Option<i32>),
    Zip,
}

impl Artifact {
    pub fn location(&self) -> Location {
        let Self { s3, gcs, azure, git, http, raw, artifactory, hdfs, oss, plugin, .. } = self.clone();
        Location { archive_logs: None, s3, gcs, azure, git, http, raw, artifactory, hdfs, oss, plugin }
    }

    /// The same artifact in another place.
    pub fn at(self, location: Location) -> Self {
        let Location { archive_logs: _, s3, gcs, azure, git, http, raw, artifactory, hdfs, oss, plugin } =
            location;
        Self { s3, gcs, azure, git, http, raw, artifactory, hdfs, oss, plugin, ..self }
    }

    /// This one as it refers to `source`: in its place, and with what is known of how it was stored.
    pub fn referring_to(self, source: &Self) -> Self {
        let archive = self.archive.clone().or(source.archive.clone());
        Self { archive, artifact_gc: source.artifact_gc.clone(), ..self.at(source.location()) }
    }

    /// The last part of its path, which names it in an archive.
    pub fn base_name(&self) -> &str {
        self.path.rsplit('/').find(|part| !matches!(*part, "" | "." | "..")).unwrap_or(&self.name)
    }

    /// Whether this is a step's `output`, or a part of it.
    pub fn is_part_of(&self, output: &Self) -> bool {
        let (own, outer) = (self.location(), output.location());
        let (own, outer) = (own.key().trim_matches('/'), outer.key().trim_matches('/'));
        let is_within = own.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        !outer.is_empty()
            && is_within
            && self.upload_record().is_none_or(|record| output.upload_record() == Some(record))
    }

    pub fn has_location(&self) -> bool {
        self.location() != Location::default()
    }

    /// `None` leaves an output to be a tar, and an input to be told by its content.
    pub fn packing(&self) -> Option<Packing> {
        match self.archive.as_ref()? {
            Archive { none: Some(_), .. } => Some(Packing::None),
            Archive { tar: Some(tar), .. } => Some(Packing::Tar(tar.compression_level)),
            Archive { zip, .. } => zip.as_ref().map(|_| Packing::Zip),
        }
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

    /// Whether it leaves the bucket to the repository.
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
