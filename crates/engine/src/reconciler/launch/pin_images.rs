//! Ties a pod to the images whose entrypoints were looked up for it: by digest, and by platform.

use std::collections::BTreeMap;

use podreeve_model::config::Image;
use podreeve_model::json::items;
use podreeve_model::manifest::argo_types;
use serde_json::Value;

use crate::pod::BuildError;

/// Those that the executor is built for, the preferred one first.
pub const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];
const ARCHITECTURE_LABEL: &str = "kubernetes.io/arch";

argo_types! {
    /// What a registry has said of an image.
    pub struct ResolvedImage {
        pub digest: String,
        /// By architecture. An image that has no index is the same for each.
        pub platforms: BTreeMap<String, Image>,
    }
}

/// The pod that `build` makes, given the entrypoints that it turns out to need.
pub(super) fn build_pinned(
    resolved: &BTreeMap<String, ResolvedImage>,
    build: impl Fn(&BTreeMap<String, Image>) -> Result<Value, BuildError>,
) -> Result<Value, BuildError> {
    // Where a pod may run shows only once it is built, so any platform does for a draft.
    let mut needed = BTreeMap::new();
    let draft = loop {
        let built = build(&needed);
        let Err(BuildError::UnknownImage { image, .. }) = &built else { break built? };
        match resolved.get(image).and_then(|found| found.platforms.values().next()) {
            Some(any) if !needed.contains_key(image) => needed.insert(image.clone(), any.clone()),
            _ => return built,
        };
    };
    if needed.is_empty() {
        return Ok(draft);
    }
    let on = |architecture: &str| -> Option<BTreeMap<_, _>> {
        needed
            .keys()
            .map(|name| Some((name.clone(), resolved[name].platforms.get(architecture)?.clone())))
            .collect()
    };
    let allowed = ARCHITECTURES.into_iter().filter(|it| may_run_on(&draft["spec"], it));
    let choices: Vec<_> = allowed.filter_map(|it| Some((it, on(it)?))).collect();
    let Some((architecture, images)) = choices.first() else {
        let names = needed.into_keys().collect::<Vec<_>>().join(" and ");
        return Err(BuildError::Invalid(format!(
            "no platform of image {names} fits the pod's {ARCHITECTURE_LABEL}"
        )));
    };
    let mut pod = if *images == needed { draft } else { build(images)? };
    if choices.iter().any(|(_, others)| others != images) {
        let mut selector = pod["spec"]["nodeSelector"].as_object().cloned().unwrap_or_default();
        selector.insert(ARCHITECTURE_LABEL.into(), (*architecture).into());
        pod["spec"]["nodeSelector"] = selector.into();
    }
    for container in pod["spec"]["containers"].as_array_mut().into_iter().flatten() {
        if let Some(name) =
            container["image"].as_str().filter(|it| images.contains_key(*it) && !it.contains('@'))
        {
            container["image"] = format!("{name}@{}", resolved[name].digest).into();
        }
    }
    Ok(pod)
}

/// Whether the pod's `nodeSelector` and required node affinity leave it this architecture.
fn may_run_on(pod: &Value, architecture: &str) -> bool {
    let selected = pod["nodeSelector"][ARCHITECTURE_LABEL].as_str();
    let required = &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let fits = |term: &Value| {
        items(&term["matchExpressions"]).filter(|rule| rule["key"] == ARCHITECTURE_LABEL).all(|rule| {
            let is_listed = items(&rule["values"]).any(|value| value == architecture);
            match rule["operator"].as_str() {
                Some("In") => is_listed,
                Some("NotIn") => !is_listed,
                _ => true,
            }
        })
    };
    selected.is_none_or(|selected| selected == architecture)
        && (required.is_null() || items(&required["nodeSelectorTerms"]).any(fits))
}
