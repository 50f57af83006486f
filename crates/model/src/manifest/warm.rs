//! The annotations that ask for warm pods, and what keeps a step from having one.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Object, Template};
use crate::json::items;

/// On a workflow: how many pods are made ahead for the steps that come next.
pub const WARM_PODS: &str = "podreeve.dev/warm-pods";
/// On a template: how many pods the items of a loop share.
pub const REUSE_PODS: &str = "podreeve.dev/reuse-pods";
pub const MAX_WARM_PODS: usize = 100;

/// Reads the value of either annotation. Zero turns it off.
pub fn pod_count(text: &str) -> Result<usize, String> {
    let count = text.trim().parse().ok().filter(|count| *count <= MAX_WARM_PODS);
    count.ok_or(format!("{text:?} is not a number from 0 to {MAX_WARM_PODS}"))
}

/// Why a step that was to have a warm pod gets an ordinary one.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fallback {
    #[error("it is a daemon")]
    Daemon,
    #[error("its input artifacts are fetched when its pod starts")]
    InputArtifacts,
    #[error("its checkpoint is fetched when its pod starts")]
    Checkpoint,
    #[error("its init containers run when its pod starts")]
    InitContainers,
    #[error("the kubelet acts on its `{0}` from the start of its pod")]
    Field(&'static str),
    #[error("its pod depends on an earlier step, in more than its command, arguments, script and variables")]
    DependsOnStep,
    #[error(
        "its pod differs from the other items', in more than its command, arguments, script and variables"
    )]
    DependsOnItem,
    #[error("it is not an item of a loop")]
    NoLoop,
    #[error("it was not among the next steps while an earlier step ran")]
    NotForeseen,
    #[error("its warm pod gave way to a step that was short of room")]
    GaveWay,
    #[error("the executor of a warm pod did not reach the controller")]
    Unheard,
    #[error("its warm pod was lost, or could not be started")]
    Lost,
}

impl Template {
    /// What keeps any step of this template from having a warm pod. A `podSpecPatch` may add to that.
    pub fn fallback(&self) -> Option<Fallback> {
        let members = self.container_set.iter().flat_map(|set| &set.containers);
        let mut containers = self.container.iter().chain(&self.script).chain(members).chain(&self.sidecars);
        let own = [
            (self.daemon == Some(true), Fallback::Daemon),
            (!self.inputs.artifacts.is_empty(), Fallback::InputArtifacts),
            (self.has_checkpoint(), Fallback::Checkpoint),
            (!self.init_containers.is_empty(), Fallback::InitContainers),
        ];
        let own = own.into_iter().find_map(|(applies, fallback)| applies.then_some(fallback));
        own.or_else(|| containers.find_map(Fallback::of_container))
    }
}

impl Fallback {
    /// What keeps a pod from being warm, given its spec or a patch of that. The container `init` is Podreeve's own.
    pub fn of_pod(spec: &Value) -> Option<Self> {
        if items(&spec["initContainers"]).any(|init| init["name"] != "init") {
            return Some(Self::InitContainers);
        }
        let deadline =
            (!spec["activeDeadlineSeconds"].is_null()).then_some(Self::Field("activeDeadlineSeconds"));
        deadline.or_else(|| items(&spec["containers"]).find_map(|it| Self::of_container(it.as_object()?)))
    }

    /// The kubelet would run a probe or a hook against a container that only waits. It would also create a
    /// `subPath` or a `workingDir` in a volume before an earlier step has had its turn there.
    pub fn of_container(container: &Object) -> Option<Self> {
        let field = |name: &str| container.get(name).unwrap_or(&Value::Null);
        let mounts = || items(field("volumeMounts"));
        let is_set = |value: &Value| !value.is_null() && *value != "";
        let is_in_volume = |folder: &str| {
            let mut paths = mounts().filter_map(|mount| mount["mountPath"].as_str());
            paths.any(|path| std::path::Path::new(folder).ancestors().skip(1).any(|above| above == path))
        };
        let run = ["lifecycle", "startupProbe", "livenessProbe", "readinessProbe"].into_iter();
        let created = ["subPath", "subPathExpr"].into_iter();
        let mut found = (run.filter(|name| is_set(field(name))))
            .chain(created.filter(|name| mounts().any(|mount| is_set(&mount[name]))))
            .chain(field("workingDir").as_str().is_some_and(is_in_volume).then_some("workingDir"));
        found.next().map(Self::Field)
    }
}

/// The names in a container's `env` whose values a start cannot give. The kubelet fills one variable in from others,
/// so those on both sides of a reference stay with it.
pub fn linked_variables(env: &Value) -> BTreeSet<String> {
    let (mut seen, mut linked) = (BTreeSet::new(), BTreeSet::new());
    for variable in items(env) {
        let [name, value] = ["name", "value"].map(|field| variable[field].as_str().unwrap_or_default());
        let names = variable_references(value);
        if !seen.insert(name) || !names.is_empty() {
            linked.extend(names.into_iter().chain([name.to_owned()]));
        }
    }
    linked
}

/// The names in `$(NAME)` that a variable could have. A shell's `$(date +%s)` is not one.
pub fn variable_references(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    podreeve_protocol::expand(text, |name| {
        let is_name =
            !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it));
        names.extend(is_name.then(|| name.to_owned()));
        None
    });
    names
}
