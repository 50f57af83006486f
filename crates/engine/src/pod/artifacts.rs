//! What a pod gains by having artifacts: an `init` that fetches, and a helper that stores.
//!
//! Only those two containers get the stores' Secrets. `docs/artifacts.md` has the whole sequence.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use podreeve_model::json::items;
use podreeve_model::manifest::{Artifact, CHECKPOINT, join_key};
use podreeve_protocol::{Checkpoint, Input, OutputArtifact, Spec};
use serde_json::{Value, json};

use super::build::{BuildError, Delivery, PodEnvironment};
use super::containers::{Main, append, main_index, mirror_mounts, name_of, private_mount};
use super::patches::{Patches, WAIT};
use super::user::User;
use super::wrap::millis;
use super::{EXECUTOR_FOLDER, HELPER, INIT, MAIN, OWN_EXECUTOR_PATH, PRIVATE_PATH, PROGRAM_PATH, resources};
use crate::names::upload_record_name;
use crate::pod::transfer::{CheckpointTransfer, Transfer, TransferSpec, VOLUMES_PATH};
use crate::workflow::{Attempt, PodArtifacts};

const INPUTS_VOLUME: &str = "podreeve-inputs";
const SNAPSHOT: &str = "snapshot";
const SCRATCH_VOLUME: &str = "podreeve-scratch";

/// What the pod's executors must do for its artifacts: copy outputs and logs, and take inputs over.
#[derive(Default)]
pub(super) struct ArtifactDuties {
    has_helper: bool,
    /// The container that has the inputs, and those that its executor is to take over.
    inputs: (String, Vec<Input>),
    stages: Vec<OutputArtifact>,
    logs: BTreeMap<String, PathBuf>,
    checkpoint: Option<Checkpoint>,
}

/// The step's volumes that `init` or the helper mounts too, under [`VOLUMES_PATH`].
#[derive(Default)]
struct BorrowedVolumes(Vec<Value>);

/// The key under which the helper stores each artifact, by the name in its receipt.
pub(super) fn keys(artifacts: &PodArtifacts) -> BTreeMap<String, String> {
    let mut keys = BTreeMap::new();
    for artifact in artifacts.outputs.iter().chain(artifacts.logs.values()) {
        keys.insert(artifact.name.clone(), artifact.location().key().to_owned());
        keys.extend(artifact.upload_record().map(|key| (upload_record_name(&artifact.name), key.to_owned())));
    }
    keys
}

pub(super) fn add(
    pod: &mut Value,
    mains: &[Main],
    patches: &Patches,
    attempt: &Attempt,
    workflow_uid: &str,
    environment: &PodEnvironment,
) -> Result<ArtifactDuties, BuildError> {
    let artifacts = &attempt.artifacts;
    if artifacts.is_empty() {
        return Ok(ArtifactDuties::default());
    }
    if items(&pod["containers"]).any(|container| name_of(container) == HELPER) {
        return Err(BuildError::Invalid(format!("the container name {HELPER} is taken by Podreeve")));
    }
    let main = main_index(pod, mains);
    let mounts: Vec<_> = items(&pod["containers"][main]["volumeMounts"]).map(mount_path).collect();
    if artifacts.checkpoint.as_ref().is_some_and(|it| mounts.contains(&PathBuf::from(&it.path))) {
        return Err(BuildError::Invalid(format!("{CHECKPOINT} names a folder at which a volume is mounted")));
    }
    let user = User::of(pod, &pod["containers"][main], environment.delivery);
    let mut duties = ArtifactDuties::default();
    if !artifacts.inputs.is_empty() {
        duties.inputs = add_fetcher(pod, main, user, patches, attempt, environment)?;
    } else if matches!(environment.delivery, Delivery::Image(_)) {
        // If this image cannot be pulled, that shows before the step has run.
        pod["initContainers"][0]["image"] = environment.own_image.into();
    }
    match artifacts.outputs.is_empty() && artifacts.logs.is_empty() && artifacts.checkpoint.is_none() {
        true => Ok(duties),
        false => Ok(ArtifactDuties {
            inputs: duties.inputs,
            ..add_helper(pod, main, user, patches, attempt, workflow_uid, environment)?
        }),
    }
}

fn add_fetcher(
    pod: &mut Value,
    main: usize,
    user: User,
    patches: &Patches,
    attempt: &Attempt,
    environment: &PodEnvironment,
) -> Result<(String, Vec<Input>), BuildError> {
    let (mut borrowed, mut mounts, mut transfers) = (BorrowedVolumes::default(), Vec::new(), Vec::new());
    let (step, mut inputs) = (&pod["containers"][main].clone(), Vec::new());
    for (index, artifact) in attempt.artifacts.inputs.iter().enumerate() {
        let path = absolute(artifact, step);
        if path.parent().is_none() {
            return Err(BuildError::Invalid(format!(
                "input artifact {}: its path cannot be /",
                artifact.name
            )));
        }
        let held =
            holder(step, &path).filter(|(mount, rest)| mount["readOnly"] != true && *rest != Path::new(""));
        let place = match held {
            Some((mount, rest)) => borrowed.reach(mount, false).join(rest),
            None => {
                mounts.push(json!({"name": INPUTS_VOLUME, "mountPath": path, "subPath": index.to_string()}));
                borrowed.reach(&json!({"name": INPUTS_VOLUME}), false).join(index.to_string())
            }
        };
        let staged = (user == User::Other).then(|| {
            let copy = format!("input-{index}");
            inputs.push(Input { path, copy: Path::new(PRIVATE_PATH).join(&copy) });
            borrowed.reach(&private_mount(pod, name_of(step)), false).join(copy)
        });
        transfers.push(Transfer {
            artifact: artifact.clone(),
            in_volume: Some(place),
            staged,
            ..Transfer::default()
        });
    }
    let job = TransferSpec::new(transfers, user == User::Other);
    borrowed.0.push(json!({"name": SCRATCH_VOLUME, "mountPath": "/tmp"}));
    let mut fetcher = container(INIT, &job, borrowed, user, pod, main, environment);
    let command = [PROGRAM_PATH, "artifacts", "fetch"];
    fetcher["command"] = match environment.delivery {
        Delivery::Image(_) => [OWN_EXECUTOR_PATH, "--"]
            .into_iter()
            .chain(command)
            .chain(["--install", EXECUTOR_FOLDER])
            .collect(),
        Delivery::Provided => json!(command),
    };
    patches.apply_as(&mut fetcher, "initContainers", INIT);
    mirror_mounts(pod, &attempt.template, &mounts);
    append(&mut pod["containers"][main]["volumeMounts"], mounts);
    append(
        &mut pod["volumes"],
        [INPUTS_VOLUME, SCRATCH_VOLUME].map(|name| json!({"name": name, "emptyDir": {}})),
    );
    let others = items(&pod["initContainers"]).filter(|init| name_of(init) != INIT).cloned();
    pod["initContainers"] = [fetcher].into_iter().chain(others).collect();
    Ok((name_of(step).into(), inputs))
}

fn add_helper(
    pod: &mut Value,
    main: usize,
    user: User,
    patches: &Patches,
    attempt: &Attempt,
    workflow_uid: &str,
    environment: &PodEnvironment,
) -> Result<ArtifactDuties, BuildError> {
    let mut duties = ArtifactDuties { has_helper: true, ..ArtifactDuties::default() };
    let (mut borrowed, mut transfers) = (BorrowedVolumes::default(), Vec::new());
    let step = &pod["containers"][main].clone();
    // Logs come first: they are small, and matter most when there is little time left.
    for (container, artifact) in &attempt.artifacts.logs {
        let file = PathBuf::from(format!("{container}.log"));
        duties.logs.insert(container.clone(), Path::new(PRIVATE_PATH).join(&file));
        let staged = Some(borrowed.reach(&private_mount(pod, container), true).join(file));
        transfers.push(Transfer { artifact: artifact.clone(), staged, ..Transfer::default() });
    }
    for (index, artifact) in
        attempt.artifacts.outputs.iter().chain(attempt.artifacts.checkpoint.as_deref()).enumerate()
    {
        let (path, staged) = (absolute(artifact, step), PathBuf::from(format!("output-{index}")));
        if path.parent().is_none() {
            return Err(BuildError::Invalid(format!(
                "output artifact {}: its path cannot be /",
                artifact.name
            )));
        }
        let has_inner_mount =
            items(&step["volumeMounts"]).map(mount_path).any(|at| at != path && at.starts_with(&path));
        let held = holder(step, &path).filter(|_| !has_inner_mount);
        let in_volume = held.map(|(mount, rest)| borrowed.reach(mount, true).join(rest));
        let stage = OutputArtifact {
            // A relative path is from the image's working directory, if the pod names none.
            path: if step["workingDir"].is_null() { artifact.path.clone().into() } else { path },
            copy: Path::new(PRIVATE_PATH).join(&staged),
            in_volume: in_volume.is_some(),
            open_up: user == User::Other,
            borrowed_root: matches!(environment.delivery, Delivery::Provided),
        };
        let private = borrowed.reach(&private_mount(pod, name_of(step)), true);
        let mut checkpoint = None;
        if index < attempt.artifacts.outputs.len() {
            duties.stages.push(stage);
        } else {
            let interval_millis = attempt.annotations.checkpoint_interval.map(millis);
            let (snapshot, has_pre_stop) = (private.join(SNAPSHOT), !step["lifecycle"]["preStop"].is_null());
            checkpoint = Some(CheckpointTransfer { snapshot, has_pre_stop });
            let snapshot = Path::new(PRIVATE_PATH).join(SNAPSHOT);
            duties.checkpoint = Some(Checkpoint { folder: stage, snapshot, interval_millis });
        }
        let (artifact, staged) = (artifact.clone(), Some(private.join(staged)));
        transfers.push(Transfer { artifact, in_volume, staged, checkpoint, ..Transfer::default() });
    }
    let job = TransferSpec::new(transfers, false).by(workflow_uid, attempt.id.epoch);
    let mut helper = container(HELPER, &job, borrowed, user, pod, main, environment);
    helper["command"] = json!([PROGRAM_PATH, "artifacts", "store"]);
    patches.apply_as(&mut helper, "containers", WAIT);
    append(&mut pod["containers"], [helper]);
    Ok(duties)
}

impl ArtifactDuties {
    /// Adds this container's artifacts to its executor's spec.
    pub fn instruct(&self, spec: &mut Spec, mains: &[Main]) {
        spec.log = self.logs.get(&spec.container).cloned();
        if spec.container == self.inputs.0 {
            spec.inputs.clone_from(&self.inputs.1);
        }
        if spec.container == HELPER && self.has_helper {
            spec.behind = mains.iter().map(|main| main.name.clone()).collect();
            (spec.result, spec.deadline_millis) = (true, None);
            spec.reachable.clear();
            spec.uploads_snapshots = self.checkpoint.as_ref().is_some_and(|it| it.interval_millis.is_some());
        } else if spec.container == MAIN {
            spec.stages.clone_from(&self.stages);
            spec.checkpoint.clone_from(&self.checkpoint);
            if spec.checkpoint.is_some() {
                // The last third of the grace period is for saving it.
                spec.grace_millis = spec.grace_millis / 3 * 2;
            }
        } else if self.has_helper && !spec.follow.is_empty() {
            spec.follow.push(HELPER.into());
        }
    }

    pub fn is_helper(&self, container: &str) -> bool {
        self.has_helper && container == HELPER
    }
}

/// Makes the wrapped helper run the executor from its own image, which the step cannot replace.
pub(super) fn use_own_executor(helper: &mut Value, environment: &PodEnvironment) {
    if matches!(environment.delivery, Delivery::Image(_)) {
        helper["command"][0] = OWN_EXECUTOR_PATH.into();
    }
}

impl BorrowedVolumes {
    /// Mounts the step's `mount` under [`VOLUMES_PATH`], and returns its path there.
    fn reach(&mut self, mount: &Value, read_only: bool) -> PathBuf {
        let same = |known: &Value| ["name", "subPath"].iter().all(|field| known[field] == mount[field]);
        let index = self.0.iter().position(same).unwrap_or(self.0.len());
        if index == self.0.len() {
            let at = format!("{VOLUMES_PATH}/{index}");
            let mut own = json!({"name": mount["name"], "mountPath": at, "readOnly": read_only});
            if let Some(sub_path) = mount.get("subPath") {
                own["subPath"] = sub_path.clone();
            }
            self.0.push(own);
        }
        index.to_string().into()
    }
}

fn container(
    name: &str,
    job: &TransferSpec,
    borrowed: BorrowedVolumes,
    user: User,
    pod: &mut Value,
    main: usize,
    environment: &PodEnvironment,
) -> Value {
    let namespace = resources::Namespace::default();
    let resources = if name == INIT { namespace.fetcher(pod) } else { namespace.helper(pod) };
    let mut container = json!({
        "name": name,
        "image": environment.own_image,
        "imagePullPolicy": "IfNotPresent",
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": resources,
        "securityContext": user.context(&pod["containers"][main]),
    });
    for key in ["imagePullPolicy", "resources", "securityContext", "env", "envFrom", "volumeMounts"] {
        if let Some(value) = environment.config.executor.as_ref().and_then(|settings| settings.get(key)) {
            container[key] = value.clone();
        }
    }
    append(&mut container["env"], job.variables());
    let (volumes, mounts) = job.secret_volumes(name);
    append(&mut container["volumeMounts"], borrowed.0.into_iter().chain(mounts));
    append(&mut pod["volumes"], volumes);
    container
}

fn absolute(artifact: &Artifact, step: &Value) -> PathBuf {
    let from = step["workingDir"].as_str().filter(|_| !artifact.path.starts_with('/'));
    Path::new("/").join(join_key(from.unwrap_or_default(), &artifact.path))
}

fn mount_path(mount: &Value) -> PathBuf {
    Path::new("/").join(join_key("", mount["mountPath"].as_str().unwrap_or_default()))
}

/// The step's mount in which `path` lies, and the rest of the path.
fn holder<'a>(step: &'a Value, path: &'a Path) -> Option<(&'a Value, &'a Path)> {
    let holders = items(&step["volumeMounts"])
        .filter_map(|mount| Some((mount, path.strip_prefix(mount_path(mount)).ok()?)));
    // Only the kubelet knows what a `subPathExpr` stands for.
    holders
        .min_by_key(|(_, rest)| rest.components().count())
        .filter(|(mount, _)| mount["subPathExpr"].is_null())
}
