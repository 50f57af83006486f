//! A template's containers, as the user means them: before any patch, and before the executor.

use std::collections::BTreeSet;

use podreeve_model::config::Config;
use podreeve_model::json::items;
use podreeve_model::manifest::{Object, Template, strategic_merge};
use podreeve_protocol::Output;
use serde_json::{Value, json};

use super::{EXECUTOR_FOLDER, INIT, MAIN, PRIVATE_PATH};

pub(super) const SCRIPT_PATH: &str = "/var/run/podreeve-main/script";

const MIRROR: &str = "mirrorVolumeMounts";

/// A container that is the step itself, as against its sidecars.
pub(super) struct Main {
    pub name: String,
    /// The members of its `containerSet` that it comes after.
    pub after: Vec<String>,
    pub script: Option<String>,
    /// The files to collect, if it does a [`Task`](super::task::Task).
    pub task_outputs: Option<Vec<Output>>,
}

pub(super) struct Containers {
    pub mains: Vec<Main>,
    pub containers: Vec<Value>,
    pub init_containers: Vec<Value>,
}

pub(super) fn name_of(item: &Value) -> &str {
    item["name"].as_str().unwrap_or_default()
}

pub(super) fn strings(list: &Value) -> Vec<String> {
    items(list).map(|item| item.as_str().map_or_else(|| item.to_string(), str::to_owned)).collect()
}

/// Adds to a list that may be absent.
pub(super) fn append(list: &mut Value, more: impl IntoIterator<Item = Value>) {
    let all: Vec<_> = items(list).cloned().chain(more).collect();
    *list = all.into();
}

/// Gives a main container its volume at [`PRIVATE_PATH`], if it has none yet. Returns the mount.
pub(super) fn private_mount(pod: &mut Value, container: &str) -> Value {
    let index = items(&pod["containers"]).position(|it| name_of(it) == container).unwrap_or(0);
    let name = format!("podreeve-main-{index}");
    let mount = json!({"name": name, "mountPath": PRIVATE_PATH});
    if !items(&pod["containers"][index]["volumeMounts"]).any(|known| *known == mount) {
        append(&mut pod["containers"][index]["volumeMounts"], [mount.clone()]);
        append(&mut pod["volumes"], [json!({"name": name, "emptyDir": {}})]);
    }
    mount
}

pub(super) fn of(template: &Template, config: &Config) -> Containers {
    let mut all = Containers { mains: Vec::new(), containers: Vec::new(), init_containers: Vec::new() };
    let single = template.container.iter().chain(&template.script).map(|container| (container, true));
    let members = template.container_set.iter().flat_map(|set| &set.containers).map(|member| (member, false));
    for (written, is_single) in single.chain(members) {
        let mut own = written.clone();
        let after = strings(&own.remove("dependencies").unwrap_or_default());
        let script = own
            .remove("source")
            .and_then(|source| source.as_str().map(str::to_owned))
            .filter(|source| !source.is_empty());
        let mut container = Value::Object(config.main_container.clone().unwrap_or_default());
        strategic_merge(&mut container, &Value::Object(own));
        if is_single {
            container["name"] = MAIN.into();
        }
        if script.is_some() {
            append(&mut container["args"], [SCRIPT_PATH.into()]);
        }
        if let Some(set) = &template.container_set {
            append(&mut container["volumeMounts"], set.volume_mounts.iter().cloned().map(Value::Object));
        }
        all.mains.push(Main { name: name_of(&container).to_owned(), after, script, task_outputs: None });
        all.containers.push(container);
    }
    let mounts: Vec<_> =
        all.containers.iter().flat_map(|main| items(&main["volumeMounts"])).cloned().collect();
    all.containers.extend(template.sidecars.iter().map(|sidecar| companion(sidecar, &mounts)));
    all.init_containers.extend(template.init_containers.iter().map(|init| companion(init, &mounts)));
    all
}

/// A sidecar or an init container, with the main container's mounts if it asks for them.
fn companion(written: &Object, main_mounts: &[Value]) -> Value {
    let mut own = written.clone();
    own.remove(MIRROR);
    let mut container = Value::Object(own);
    if mirrors(written) {
        add_mounts(&mut container, main_mounts);
    }
    container
}

fn mirrors(written: &Object) -> bool {
    written.get(MIRROR) == Some(&Value::Bool(true))
}

/// Gives mounts that the main container has gained to the containers that mirror it.
pub(super) fn mirror_mounts(pod: &mut Value, template: &Template, mounts: &[Value]) {
    for (list, written) in [("initContainers", &template.init_containers), ("containers", &template.sidecars)]
    {
        let names: BTreeSet<_> =
            written.iter().filter(|it| mirrors(it)).filter_map(|it| it.get("name")?.as_str()).collect();
        let containers = pod[list].as_array_mut().into_iter().flatten();
        containers.filter(|it| names.contains(name_of(it))).for_each(|it| add_mounts(it, mounts));
    }
}

/// A container keeps its own mount at a path.
fn add_mounts(container: &mut Value, mounts: &[Value]) {
    let path = |mount: &Value| mount["mountPath"].to_string();
    let mut taken: BTreeSet<_> = items(&container["volumeMounts"]).map(path).collect();
    append(&mut container["volumeMounts"], mounts.iter().filter(|mount| taken.insert(path(mount))).cloned());
}

/// The place of `main` among the pod's containers, or else that of the first of its `containerSet`. A patch may
/// have put others ahead of it.
pub(super) fn main_index(pod: &Value, mains: &[Main]) -> usize {
    let place = |name: &str| items(&pod["containers"]).position(|it| name_of(it) == name);
    place(MAIN).or_else(|| place(&mains.first()?.name)).unwrap_or(0)
}

/// The init container that copies the executor into its volume.
pub(super) fn installer(image: &str, pod: &Value, mains: &[Main], config: &Config) -> Value {
    // It asks for the main container's resources. That costs the pod nothing, since they never run together. It
    // also passes any quota or LimitRange that the step passes, and keeps the pod's QoS class.
    let mut resources = Object::new();
    for side in ["requests", "limits"] {
        let given = &pod["containers"][main_index(pod, mains)]["resources"][side];
        let amounts = ["cpu", "memory", "ephemeral-storage"]
            .map(|kind| Some((kind.to_owned(), given.get(kind)?.clone())));
        resources.insert(side.into(), Value::Object(amounts.into_iter().flatten().collect()));
    }
    let mut container = json!({
        "name": INIT,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["/podreeve-init", "install", EXECUTOR_FOLDER],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": resources,
    });
    apply_own_settings(&mut container, pod, config);
    container
}

/// The `securityContext` of a container that needs no privilege.
pub(super) fn restricted(non_root: bool) -> Value {
    json!({
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": true,
        "runAsNonRoot": non_root,
        "seccompProfile": {"type": "RuntimeDefault"},
    })
}

/// Fits a container of Podreeve's own to the restricted Pod Security level, and to the ConfigMap.
pub(super) fn apply_own_settings(container: &mut Value, pod: &Value, config: &Config) {
    container["securityContext"] = restricted(pod["securityContext"]["runAsUser"] != 0);
    if let Some(settings) = &config.executor {
        // Argo's `args` are flags of its own executor.
        let ours = settings.iter().filter(|(key, _)| !["name", "command", "args"].contains(&key.as_str()));
        for (key, value) in ours {
            container[key] = value.clone();
        }
    }
}
