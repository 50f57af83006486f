//! An attempt's Pod, as JSON.

use std::collections::{BTreeMap, BTreeSet};

use podreeve_model::config::{Config, Image};
use podreeve_model::json::items;
use podreeve_model::manifest::strategic_merge;
use podreeve_model::status::{Holds, Workflow, names};
use podreeve_protocol::{AUDIENCE, Channel};
use serde_json::{Value, json};

use super::containers::{self, append, name_of};
use super::patches::{self, Patches};
use super::task::Task;
use super::{
    ATTEMPT_ANNOTATION, AttemptInfo, EXECUTOR_FOLDER, EXECUTOR_PATH, FINALIZER, INIT, MAIN, SHARED_PATH,
    SHARED_VOLUME, TOKEN_PATH, WATCH_LABEL, wrap,
};
use crate::workflow::Attempt;

const EXECUTOR_VOLUME: &str = "podreeve-executor";
const TOKEN_VOLUME: &str = "podreeve-token";
/// etcd takes 1.5 MiB, and the pod has yet to gain its status.
const POD_LIMIT: usize = 1280 * 1024;

/// Where pods run.
pub struct PodEnvironment<'a> {
    pub config: &'a Config,
    pub delivery: &'a Delivery,
    /// The image that holds this program, at [`PROGRAM_PATH`](super::PROGRAM_PATH).
    pub own_image: &'a str,
    pub channel: &'a Channel,
    /// The images that have been looked up in their registry.
    pub images: &'a BTreeMap<String, Image>,
}

/// How the executor gets to [`EXECUTOR_PATH`].
#[derive(Clone, Debug)]
pub enum Delivery {
    /// An init container of this image copies it there.
    Image(String),
    /// The driver puts it there.
    Provided,
}

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// Look the image up, add it to the environment's `images`, and build again.
    #[error("container {container} has no command, and the entrypoint of image {image} is not known")]
    UnknownImage {
        container: String,
        image: String,
        /// The pod's `serviceAccountName` and `imagePullSecrets`.
        access: Value,
    },
    #[error("{0}")]
    Invalid(String),
}

pub fn build(
    attempt: &Attempt,
    workflow: &Workflow,
    environment: &PodEnvironment,
) -> Result<Value, BuildError> {
    let mut containers = containers::of(&attempt.template, environment.config);
    let mut spec = settings(attempt);
    if let Some(task) = Task::of(attempt, workflow) {
        let (main, container) = task.container(&spec, environment);
        containers.mains.push(main);
        containers.containers.insert(0, container);
    }
    spec["containers"] = containers.containers.into();
    spec["initContainers"] = containers.init_containers.into();
    // A patch may change these volumes, or supply one that is missing.
    let volumes = missing_volumes(&spec, attempt, template_volumes(attempt)).flatten().collect();
    spec["volumes"] = volumes;
    let patches = Patches::of(attempt).map_err(BuildError::Invalid)?;
    patches.apply(&mut spec);
    if let Some(ceiling) = attempt.annotations.memory_ceiling {
        let mains: Vec<_> = containers.mains.iter().map(|main| main.name.as_str()).collect();
        super::memory::raise(&mut spec, &attempt.out_of_memory, &mains, ceiling)
            .map_err(BuildError::Invalid)?;
    }
    let host_executor = host_executor(attempt, environment);
    place_installer(&mut spec, &containers.mains, environment, host_executor.is_some());
    if let Some(lost) = containers
        .mains
        .iter()
        .find(|main| !items(&spec["containers"]).any(|kept| name_of(kept) == main.name))
    {
        return Err(BuildError::Invalid(format!("podSpecPatch removes container {}", lost.name)));
    }
    // A restarted container would run its step twice.
    spec["restartPolicy"] = "Never".into();
    avoid_hosts(&mut spec, &attempt.avoid_hosts);

    let mut info = AttemptInfo {
        workflow_uid: workflow.metadata.uid.clone(),
        pod_name: attempt.pod_name.clone(),
        epoch: attempt.id.epoch,
        replacement: attempt.id.replacement,
        keys: super::artifacts::keys(&attempt.artifacts),
        executor: EXECUTOR_PATH.into(),
        tolerated: tolerated(&spec),
        fallback: attempt.fallback.as_ref().map(ToString::to_string).unwrap_or_default(),
        ..AttemptInfo::default()
    };
    let duties = super::artifacts::add(
        &mut spec,
        &containers.mains,
        &patches,
        attempt,
        &workflow.metadata.uid,
        environment,
    )?;
    for main in containers.mains.iter().filter(|main| main.script.is_some()) {
        containers::private_mount(&mut spec, &main.name);
    }
    let volumes: Vec<_> = missing_volumes(&spec, attempt, []).collect::<Result<_, _>>()?;
    append(&mut spec["volumes"], volumes);
    let hold = Holds::of(workflow).unwrap_or_default().on(workflow, &attempt.id);
    wrap::wrap_all(&mut spec, &containers.mains, &duties, hold, attempt, environment, &mut info)?;
    add_own_volumes(&mut spec, environment, &info, host_executor);

    super::trace_context::add(&mut spec, &info, &attempt.id.node, environment.config.trace_ratio);
    let metadata = metadata(attempt, workflow, environment, &containers.mains);
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    add_identity(&mut pod, &info, Some(attempt));
    match pod.to_string().len() {
        size if size > POD_LIMIT => Err(BuildError::Invalid(format!(
            "the pod would have {size} bytes, past the limit of {POD_LIMIT}; its script or its arguments are too large"
        ))),
        _ => Ok(pod),
    }
}

fn tolerated(spec: &Value) -> BTreeSet<String> {
    let tolerations: Vec<super::Toleration> =
        serde_json::from_value(spec["tolerations"].clone()).unwrap_or_default();
    let taints = [super::NOT_READY_TAINT, super::UNREACHABLE_TAINT].into_iter();
    taints.filter(|taint| tolerations.iter().any(|it| it.covers(taint))).map(str::to_owned).collect()
}

/// The fields that pass through. Where both have one, the template's replaces the workflow's.
fn settings(attempt: &Attempt) -> Value {
    let (template, workflow) = (&attempt.template, &attempt.workflow);
    let aliases: Vec<_> = workflow.host_aliases.iter().chain(&template.host_aliases).collect();
    let fields = [
        ("serviceAccountName", json!([template.service_account_name, workflow.service_account_name])),
        (
            "automountServiceAccountToken",
            json!([template.automount_service_account_token, workflow.automount_service_account_token]),
        ),
        ("nodeSelector", json!([template.node_selector, workflow.node_selector])),
        ("affinity", json!([template.affinity, workflow.affinity])),
        ("tolerations", json!([template.tolerations, workflow.tolerations])),
        ("schedulerName", json!([template.scheduler_name, workflow.scheduler_name])),
        ("priorityClassName", json!([template.priority_class_name, workflow.pod_priority_class_name])),
        ("securityContext", json!([template.security_context, workflow.security_context])),
        ("resources", json!([template.pod_resources, workflow.pod_resources])),
        ("resourceClaims", json!([template.resource_claims, workflow.resource_claims])),
        ("hostAliases", json!([aliases])),
        ("imagePullSecrets", json!([workflow.image_pull_secrets])),
        ("hostNetwork", json!([workflow.host_network])),
        ("dnsPolicy", json!([workflow.dns_policy])),
        ("dnsConfig", json!([workflow.dns_config])),
    ];
    let empty = [Value::Null, json!(""), json!([]), json!({})];
    let first_given = |(field, choices): (&str, Value)| {
        Some((field.to_owned(), items(&choices).find(|choice| !empty.contains(choice))?.clone()))
    };
    Value::Object(fields.into_iter().filter_map(first_given).collect())
}

/// The node's own copy of the executor, if the pod is to use that. One with artifacts has `init` anyway.
fn host_executor<'a>(attempt: &Attempt, environment: &PodEnvironment<'a>) -> Option<&'a str> {
    let path = environment.config.executor_host_path.as_str();
    (!path.is_empty() && matches!(environment.delivery, Delivery::Image(_)) && attempt.artifacts.is_empty())
        .then_some(path)
}

/// Puts our init container first, with whatever a patch has said of it.
fn place_installer(
    spec: &mut Value,
    mains: &[containers::Main],
    environment: &PodEnvironment,
    node_has_executor: bool,
) {
    let (patched, others): (Vec<_>, Vec<_>) =
        items(&spec["initContainers"]).cloned().partition(|init| name_of(init) == INIT);
    let installer = match environment.delivery {
        Delivery::Image(image) if !node_has_executor => {
            Some(containers::installer(image, spec, mains, environment.config))
        }
        Delivery::Image(_) | Delivery::Provided => None,
    };
    let installer = installer.map(|mut installer| {
        patched.iter().for_each(|entry| patches::apply_to_installer(&mut installer, entry));
        installer
    });
    spec["initContainers"] = installer.into_iter().chain(others).collect();
}

/// Prefers other nodes. A requirement would leave a retry waiting for ever once each node has had a turn.
fn avoid_hosts(spec: &mut Value, hosts: &[String]) {
    if !hosts.is_empty() {
        let fields: Vec<_> = hosts
            .iter()
            .map(|host| json!({"key": "metadata.name", "operator": "NotIn", "values": [host]}))
            .collect();
        let preference =
            fields.into_iter().map(|field| json!({"weight": 100, "preference": {"matchFields": [field]}}));
        const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
        let mut terms = spec["affinity"]["nodeAffinity"].get(PREFERRED).cloned().unwrap_or_default();
        append(&mut terms, preference);
        strategic_merge(spec, &json!({"affinity": {"nodeAffinity": {PREFERRED: terms}}}));
    }
}

/// The template's volumes, which its pod has even if only an injected container mounts them.
fn template_volumes(attempt: &Attempt) -> impl Iterator<Item = &str> {
    attempt.template.volumes.iter().filter_map(|volume| volume.get("name")?.as_str())
}

/// The volumes that `spec` lacks, of those that it mounts and those that are `wanted` in any case. The workflow's
/// other volumes may not be ready, or be in use elsewhere.
fn missing_volumes<'a>(
    spec: &'a Value,
    attempt: &'a Attempt,
    wanted: impl IntoIterator<Item = &'a str>,
) -> impl Iterator<Item = Result<Value, BuildError>> {
    let containers = items(&spec["initContainers"]).chain(items(&spec["containers"]));
    let uses = containers
        .flat_map(|container| items(&container["volumeMounts"]).chain(items(&container["volumeDevices"])));
    let mut missing: BTreeSet<_> = uses.map(name_of).chain(wanted).collect();
    for present in items(&spec["volumes"]) {
        missing.remove(name_of(present));
    }
    missing.into_iter().map(|name| match attempt.volumes.get(name) {
        Some(Ok(volume)) => Ok(Value::Object(volume.clone())),
        Some(Err(reason)) => Err(BuildError::Invalid(format!("volume '{name}': {reason}"))),
        None => Err(BuildError::Invalid(format!("volume '{name}' not found in workflow spec"))),
    })
}

fn add_own_volumes(
    spec: &mut Value,
    environment: &PodEnvironment,
    info: &AttemptInfo,
    host_executor: Option<&str>,
) {
    let mut volumes = vec![json!({"name": SHARED_VOLUME, "emptyDir": {}})];
    let mut mounts = vec![json!({"name": SHARED_VOLUME, "mountPath": SHARED_PATH})];
    let mut installers = Vec::new();
    if let (Channel::Https { .. }, Some((folder, file))) = (environment.channel, TOKEN_PATH.rsplit_once('/'))
    {
        let token =
            json!({"serviceAccountToken": {"audience": AUDIENCE, "path": file, "expirationSeconds": 3600}});
        volumes.push(json!({"name": TOKEN_VOLUME, "projected": {"sources": [token]}}));
        mounts.push(json!({"name": TOKEN_VOLUME, "mountPath": folder, "readOnly": true}));
    }
    if let Some(path) = host_executor {
        // With this type, the kubelet of a new node waits until the file is there.
        volumes.push(json!({"name": EXECUTOR_VOLUME, "hostPath": {"path": path, "type": "File"}}));
        mounts.push(json!({"name": EXECUTOR_VOLUME, "mountPath": EXECUTOR_PATH, "readOnly": true}));
    } else if matches!(environment.delivery, Delivery::Image(_)) {
        volumes.push(json!({"name": EXECUTOR_VOLUME, "emptyDir": {}}));
        mounts.push(json!({"name": EXECUTOR_VOLUME, "mountPath": EXECUTOR_FOLDER, "readOnly": true}));
        installers.push(json!({"name": EXECUTOR_VOLUME, "mountPath": EXECUTOR_FOLDER}));
    }
    append(&mut spec["volumes"], volumes);
    for list in ["initContainers", "containers"] {
        for container in spec[list].as_array_mut().into_iter().flatten() {
            let wanted = match name_of(container) {
                name if info.roles.contains_key(name) => &mounts[..],
                INIT => &installers[..],
                _ => continue,
            };
            append(&mut container["volumeMounts"], wanted.iter().cloned());
        }
    }
}

/// Names the pod, and says which attempt it runs, if it runs just one.
///
/// With the keys of a thousand artifacts, the attempt's info is too long for a variable and is only in the annotation.
pub(super) fn add_identity(pod: &mut Value, info: &AttemptInfo, attempt: Option<&Attempt>) {
    pod["metadata"]["name"] = info.pod_name.clone().into();
    let (annotations, info) = (&mut pod["metadata"]["annotations"], json!(info).to_string());
    annotations[ATTEMPT_ANNOTATION] = info.clone().into();
    let mut variables = vec![(super::ATTEMPT_VARIABLE, info)];
    if let Some(attempt) = attempt {
        annotations[names::NODE_NAME] = attempt.node_name.clone().into();
        annotations[names::NODE_ID] = attempt.id.node.clone().into();
        variables.push((super::NODE_VARIABLE, attempt.id.node.clone()));
    }
    let fitting = variables.into_iter().filter(|(_, value)| value.len() < wrap::STRING_LIMIT / 2);
    if let Some(last) = pod["spec"]["containers"].as_array_mut().and_then(|all| all.last_mut()) {
        append(&mut last["env"], fitting.map(|(name, value)| json!({"name": name, "value": value})));
    }
}

fn metadata(
    attempt: &Attempt,
    workflow: &Workflow,
    environment: &PodEnvironment,
    mains: &[containers::Main],
) -> Value {
    let given = [&attempt.workflow.pod_metadata, &attempt.template.metadata];
    let mut labels: BTreeMap<_, _> = given.iter().flat_map(|given| given.labels.clone()).collect();
    let mut annotations: BTreeMap<_, _> = given.iter().flat_map(|given| given.annotations.clone()).collect();
    let default =
        mains.iter().find(|main| main.name == MAIN).or(mains.first()).map_or(MAIN, |main| &main.name);
    annotations.entry(super::DEFAULT_CONTAINER.into()).or_insert_with(|| default.into());
    labels.insert(names::WORKFLOW.into(), workflow.name().into());
    labels.insert(names::COMPLETED.into(), "false".into());
    labels.insert(WATCH_LABEL.into(), workflow.metadata.uid.clone());
    if attempt.exit_handler {
        labels.insert(names::ON_EXIT.into(), "true".into());
    }
    names::set_instance(&mut labels, &environment.config.instance_id);
    json!({
        "namespace": workflow.metadata.namespace,
        "labels": labels,
        "annotations": annotations,
        "ownerReferences": [workflow.owner_reference()],
        "finalizers": [FINALIZER],
    })
}
