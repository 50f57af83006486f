//! The rules for volumes, for where they are mounted, and for `volumeClaimTemplates`.

use std::collections::HashSet;

use super::collector::Problems;
use super::pod::containers_of;
use super::{RuleContext, has_tag, items, metadata, text, values};
use crate::manifest::problem::Quoted;
use crate::manifest::{Object, Path, Template, WorkflowSpec};

const ACCESS_MODES: [&str; 4] = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];
/// Podreeve's own volumes have names that start with this.
const VOLUME_PREFIX: &str = "podreeve-";

pub(super) fn check_names(problems: &mut Problems, volumes: &[Object], path: &Path) {
    for (index, volume) in volumes.iter().enumerate() {
        let name = text(volume.get("name"));
        check_name(problems, name, || path.item(index, name).field("name"));
    }
}

pub(super) fn check_mount_paths(
    problems: &mut Problems,
    container: &Object,
    template: &Template,
    path: &Path,
) {
    let mounts = items(container.get("volumeMounts")).map(|(index, mount)| {
        let item = path.field("container").field("volumeMounts").item(index, text(mount.get("name")));
        (text(mount.get("mountPath")), item.field("mountPath"))
    });
    let artifacts = template.inputs.artifacts.iter().enumerate().map(|(index, input)| {
        let item = path.field("inputs").field("artifacts").item(index, &input.name);
        (input.path.as_str(), item.field("path"))
    });
    check_distinct_paths(problems, mounts.chain(artifacts));
}

pub(super) fn check_distinct_paths<'t>(
    problems: &mut Problems,
    mounts: impl Iterator<Item = (&'t str, Path)>,
) {
    let mut taken = HashSet::new();
    for (mounted, path) in mounts.filter(|(mounted, _)| !mounted.is_empty() && !taken.insert(*mounted)) {
        problems.invalid(path, format!("something else is already mounted at {}", Quoted(mounted)));
    }
}

pub(super) fn check_mounts(problems: &mut Problems, context: RuleContext, template: &Template, path: &Path) {
    let spec = context.subject.spec;
    let layers = context.defaults().chain([template]);
    let volumes =
        layers.flat_map(|layer| &layer.volumes).chain(&spec.volumes).map(|volume| volume.get("name"));
    let claims = spec.volume_claim_templates.iter().map(|claim| claim.get("metadata")?.get("name"));
    let names: HashSet<_> = volumes.chain(claims).map(text).collect();
    if names.iter().any(|name| has_tag(name)) {
        return;
    }
    for (_, container, path) in containers_of(template, path) {
        for (index, mount) in items(container.get("volumeMounts")) {
            let name = text(mount.get("name"));
            if !names.contains(name) && !has_tag(name) {
                let path = path.field("volumeMounts").item(index, name).field("name");
                let others = names.iter().take(problems.suggestion_limit());
                problems
                    .doubtful(path, format!("there is no volume named {}", Quoted(name)))
                    .suggest(name, others);
            }
        }
    }
}

/// Reports what the API server would refuse when the PersistentVolumeClaims are created, before any step.
pub(super) fn check_claim_templates(problems: &mut Problems, spec: &WorkflowSpec, path: &Path) {
    for (index, claim) in spec.volume_claim_templates.iter().enumerate() {
        let path = path.item(index, "");
        let name = text(claim.get("metadata").map(|metadata| &metadata["name"]));
        check_name(problems, name, || path.field("metadata").field("name"));
        if name.is_empty() {
            problems.invalid(path.clone(), "a claim needs `metadata.name`, by which containers mount it");
        }
        for (index, mode) in items(claim.get("spec").map(|spec| &spec["accessModes"])) {
            let path = path.field("spec").field("accessModes").item(index, "");
            values::check_one_of(problems, text(Some(mode)), &ACCESS_MODES, path);
        }
    }
}

fn check_name(problems: &mut Problems, name: &str, path: impl Fn() -> Path) {
    if name.starts_with(VOLUME_PREFIX) {
        problems.invalid(path(), format!("volume names that start with `{VOLUME_PREFIX}` are reserved"));
    }
    metadata::check_dns_label(problems, name, path);
}
