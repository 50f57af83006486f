//! Makes a pod's volumes, as folders.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use podreeve_model::manifest::Object;
use serde_json::Value;

use super::downward;
use super::error::PodError;
use super::spec::{Item, Pod, VolumeSource};
use crate::local::claims::Claims;
use crate::local::objects::{DataKind, LookupError, Objects};

#[derive(Clone, Debug)]
pub struct Volume {
    pub path: PathBuf,
    pub read_only: bool,
}

/// What the volumes of one pod are made from, and where.
pub struct Volumes<'a> {
    pub pod: &'a Pod,
    pub objects: &'a Objects,
    /// Is removed with the pod.
    pub pod_folder: &'a Path,
    pub claims: &'a Claims,
}

impl Volumes<'_> {
    /// Makes the volume of that name. Each is made once for a pod.
    pub fn make(&self, name: &str) -> Result<Volume, PodError> {
        let named = |volume: &&Object| volume.get("name").is_some_and(|known| known == name);
        let (index, volume) = (self.pod.spec.volumes.iter().enumerate().find(|(_, volume)| named(volume)))
            .ok_or_else(|| PodError::invalid("volumeMounts", format!("there is no volume {name:?}")))?;
        // Folders are numbered, so that no name in a manifest becomes part of a path.
        let own = self.pod_folder.join(format!("volume-{index}"));
        let (kind, source) = kind_of(volume, name)?;
        let (path, read_only) = match kind {
            "emptyDir" | "ephemeral" => (own, false),
            "persistentVolumeClaim" => (self.persistent_volume_claim(&source.claim_name)?, source.read_only),
            "configMap" | "secret" | "downwardAPI" | "projected" => {
                self.project(kind, &source, &own, source.default_mode.unwrap_or(0o644), name)?;
                (own, true)
            }
            other => return Err(PodError::Unsupported(format!("the {other} volume {name:?}"))),
        };
        fs::create_dir_all(&path)?;
        Ok(Volume { path, read_only })
    }

    fn persistent_volume_claim(&self, name: &str) -> Result<PathBuf, PodError> {
        self.claims
            .path(name)
            .ok_or_else(|| PodError::invalid("claimName", format!("{name:?} is not a name")))
    }

    /// Writes the files of one source into `folder`.
    fn project(
        &self,
        kind: &str,
        source: &VolumeSource,
        folder: &Path,
        mode: u32,
        volume: &str,
    ) -> Result<(), PodError> {
        let files = match kind {
            "projected" => {
                return source.sources.iter().try_for_each(|inner| {
                    let (kind, inner) = kind_of(inner, volume)?;
                    self.project(kind, &inner, folder, mode, volume)
                });
            }
            "configMap" => self.keys(DataKind::ConfigMap, &source.name, source)?,
            // A projected source has `name` where a volume has `secretName`.
            "secret" if source.secret_name.is_empty() => self.keys(DataKind::Secret, &source.name, source)?,
            "secret" => self.keys(DataKind::Secret, &source.secret_name, source)?,
            "downwardAPI" => {
                source.items.iter().map(|item| self.own_field(item)).collect::<Result<_, _>>()?
            }
            other => return Err(PodError::Unsupported(format!("the {other} in the volume {volume:?}"))),
        };
        for (item, content) in files {
            let path = folder.join(within(&item.path, &format!("volume {volume:?}"))?);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            // A later source replaces an earlier one's file, whatever its mode.
            let _ = fs::remove_file(&path);
            fs::write(&path, content)?;
            fs::set_permissions(&path, Permissions::from_mode(item.mode.unwrap_or(mode) & 0o777))?;
        }
        Ok(())
    }

    fn keys(
        &self,
        data_kind: DataKind,
        name: &str,
        source: &VolumeSource,
    ) -> Result<Vec<(Item, Vec<u8>)>, PodError> {
        let data = self.objects.data(data_kind, name, source.optional)?.unwrap_or_default();
        if source.items.is_empty() {
            return Ok(data
                .into_iter()
                .map(|(path, value)| (Item { path, ..Item::default() }, value))
                .collect());
        }
        let chosen = source.items.iter().filter_map(|item| match data.get(&item.key) {
            Some(value) => Some(Ok((item.clone(), value.clone()))),
            None if source.optional => None,
            None => Some(Err(LookupError::NoKey(data_kind, name.into(), item.key.clone()).into())),
        });
        chosen.collect()
    }

    fn own_field(&self, item: &Item) -> Result<(Item, Vec<u8>), PodError> {
        let text = match (&item.field_ref, &item.resource_field_ref) {
            (Some(field), _) => downward::field(self.pod, &field.field_path)?,
            (None, Some(selector)) => downward::resource(self.pod, "", selector)?,
            (None, None) => {
                return Err(PodError::invalid("downwardAPI", format!("{:?} names no field", item.path)));
            }
        };
        Ok((item.clone(), text.into_bytes()))
    }
}

/// The field that says what kind of volume this is, and its value. With none, it is an emptyDir.
fn kind_of<'a>(volume: &'a Object, name: &str) -> Result<(&'a str, VolumeSource), PodError> {
    match volume.iter().find(|(field, value)| *field != "name" && **value != Value::Null) {
        Some((kind, value)) => match serde_path_to_error::deserialize(value) {
            Ok(source) => Ok((kind, source)),
            Err(error) => Err(PodError::invalid(format!("volume {name:?}"), error.to_string())),
        },
        None => Ok(("emptyDir", VolumeSource::default())),
    }
}

/// `path`, if it stays within the folder that it is joined to.
pub fn within(path: &str, field: &str) -> Result<PathBuf, PodError> {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    if parts.clone().all(|part| matches!(part, Component::Normal(_))) {
        return Ok(parts.collect());
    }
    Err(PodError::invalid(field, format!("{path:?} must be relative, with no `..`")))
}
