//! An artifact: a file or folder that a step reads or writes, and how it is packed.

use serde_json::Value;

use super::{ArtifactGc, Azure, Gcs, Git, HttpSource, Location, Object, Raw, S3, argo_types};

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

    pub struct Archive {
        pub none: Option<Object>,
        pub tar: Option<Tar>,
        pub zip: Option<Object>,
    }

    pub struct Tar {
        pub compression_level: Option<i32>,
    }
}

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

    /// This artifact as a reference to `source`: it takes that one's location, its GC rule and, if it has
    /// none itself, its `archive` setting.
    pub fn referring_to(self, source: &Self) -> Self {
        let archive = self.archive.clone().or(source.archive.clone());
        Self { archive, artifact_gc: source.artifact_gc.clone(), ..self.at(source.location()) }
    }

    /// The last part of its path, which is its name inside a tarball or a zip file.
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

    /// `None` if the manifest does not say. An output is then a tarball, and an input's format is detected
    /// from its content.
    pub fn packing(&self) -> Option<Packing> {
        match self.archive.as_ref()? {
            Archive { none: Some(_), .. } => Some(Packing::None),
            Archive { tar: Some(tar), .. } => Some(Packing::Tar(tar.compression_level)),
            Archive { zip, .. } => zip.as_ref().map(|_| Packing::Zip),
        }
    }
}
