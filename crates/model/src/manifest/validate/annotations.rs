//! The rules for the `podreeve.dev/` annotations of a template.

use serde_json::Value;

use super::collector::Problems;
use super::{RuleContext, has_tag, items, text, warm};
use crate::manifest::{
    CHECKPOINT, CHECKPOINT_INTERVAL, MEMORY_CEILING, Object, Path, REPLICAS, REPLICAS_LIMIT, STABLE_ADDRESS,
    StepAnnotations, Template, TemplateKind, memory_bytes,
};

const PREFIX: &str = "podreeve.dev/";

pub(super) fn check(problems: &mut Problems, context: RuleContext, template: &Template, path: &Path) {
    check_replicas(problems, template, path);
    warm::check_template(problems, template, path);
    let own = check_values(problems, template, path);
    for key in StepAnnotations::KEYS.into_iter().filter(|key| template.annotation(key).is_some()) {
        if !template.takes(key) {
            let kind = template.kind().map_or("", TemplateKind::field);
            problems.invalid(place(template, path, key), format!("a {kind} template cannot have `{key}`"));
        }
    }

    let layers = || context.defaults().chain([template]);
    let has = |key| template.takes(key) && layers().any(|layer| layer.annotation(key).is_some());
    let at = |key| place(template, path, key);
    if template.annotation(CHECKPOINT_INTERVAL).is_some() && template.takes(CHECKPOINT) && !has(CHECKPOINT) {
        problems.invalid(at(CHECKPOINT_INTERVAL), format!("`{CHECKPOINT_INTERVAL}` needs `{CHECKPOINT}`"));
    }
    if has(CHECKPOINT) && context.subject.lacks_repository {
        problems
            .invalid(
                at(CHECKPOINT),
                format!("`{CHECKPOINT}` needs an artifact repository, and there is none"),
            )
            .help("set artifactRepository in the controller's ConfigMap");
    }
    let mut mounts = main_containers(template).flat_map(|container| items(container.get("volumeMounts")));
    if let Some(folder) = &own.checkpoint
        && mounts.any(|(_, mount)| text(mount.get("mountPath")).trim_end_matches('/') == folder)
    {
        problems
            .invalid(at(CHECKPOINT), format!("`{CHECKPOINT}` names a folder at which a volume is mounted"))
            .help("remove the mount, since Podreeve provides the folder, or name a folder inside the volume");
    }
    let Some(ceiling) = own.memory_ceiling.filter(|_| template.takes(MEMORY_CEILING)) else { return };
    let mut limits =
        main_containers(template).filter_map(|it| it.get("resources")?.pointer("/limits/memory"));
    let quantity = |limit: &Value| limit.as_str().map_or_else(|| limit.to_string(), str::to_owned);
    if let Some(limit) = limits.find(|limit| memory_bytes(&quantity(limit)) > Some(ceiling)) {
        let message = format!("`{MEMORY_CEILING}` is below the memory limit of {}", quantity(limit));
        problems.invalid(at(MEMORY_CEILING), message);
    } else if layers().all(|it| it.retry_strategy.is_none()) && context.subject.spec.retry_strategy.is_none()
    {
        problems.doubtful(
            at(MEMORY_CEILING),
            format!("`{MEMORY_CEILING}` has no effect without a retryStrategy"),
        );
    }
}

/// Checks each annotation by itself, and returns those that are known before the run.
pub(super) fn check_values(problems: &mut Problems, template: &Template, path: &Path) -> StepAnnotations {
    let mut known = StepAnnotations::default();
    let written = template.metadata.annotations.iter().chain(&template.annotations);
    let has_own_rules =
        |key: &str| [REPLICAS, STABLE_ADDRESS].contains(&key) || warm::meant_annotation(key).is_some();
    for (key, value) in written.filter(|(key, _)| key.starts_with(PREFIX) && !has_own_rules(key)) {
        let path = place(template, path, key);
        if !StepAnnotations::KEYS.contains(&key.as_str()) {
            let all = StepAnnotations::KEYS.into_iter().chain([REPLICAS, STABLE_ADDRESS]);
            problems.fails_later(path, "Podreeve has no such annotation for a template").suggest(key, all);
        } else if let Some(Err(reason)) = (!has_tag(value)).then(|| known.set(key, value)) {
            problems.invalid(path, format!("{key}: {reason}"));
        }
    }
    known
}

fn check_replicas(problems: &mut Problems, template: &Template, path: &Path) {
    let Some(count) = template.annotation(REPLICAS) else { return };
    let path = place(template, path, REPLICAS);
    if template.daemon != Some(true) {
        problems.invalid(path, "only a daemon can have replicas").help("set `daemon: true`");
    } else if !has_tag(count)
        && !count.trim().parse().is_ok_and(|count| (1..=REPLICAS_LIMIT).contains(&count))
    {
        problems.invalid(path, format!("{count:?} is not a number from 1 to {REPLICAS_LIMIT}"));
    }
}

pub(super) fn place(template: &Template, path: &Path, key: &str) -> Path {
    let holder = if template.annotations.contains_key(key) { path.clone() } else { path.field("metadata") };
    holder.field("annotations").field(key)
}

fn main_containers(template: &Template) -> impl Iterator<Item = &Object> {
    let members = template.container_set.iter().flat_map(|set| &set.containers);
    template.container.iter().chain(&template.script).chain(members)
}
