//! Putting a container's command under the executor.

use jiff::SignedDuration;
use podreeve_model::json::items;
use podreeve_protocol::{Hold, Output, PAUSE_FOLDER, PAUSE_VARIABLES, PROGRESS_VARIABLE, Script, Spec};
use serde_json::{Value, json};

use super::artifacts::{self, ArtifactDuties};
use super::build::{BuildError, Delivery, PodEnvironment};
use super::containers::{Main, SCRIPT_PATH, append, name_of, strings};
use super::{AttemptInfo, DEFAULT_GRACE_SECONDS, EXECUTOR_PATH, INIT, MAIN, Role, SHARED_PATH, probe};
use crate::workflow::Attempt;

/// The kernel's bound on one argument or one `NAME=value`, with its closing NUL.
pub(super) const STRING_LIMIT: usize = 128 * 1024;
/// What the kubelet keeps of a container's termination message, and of all of a pod's together.
const MESSAGE_LIMITS: (usize, usize) = (4096, 12 * 1024);
/// A service mesh adds about this many containers, and each takes its share of the messages.
const INJECTED: usize = 2;
pub(super) const NODE_ID_VARIABLE: &str = "ARGO_NODE_ID";
const PAUSE_VOLUME: &str = "podreeve-pause";

/// Wraps every container of `pod`, a pod's spec, that should be, and notes which in `info`.
pub(super) fn wrap_all(
    pod: &mut Value,
    mains: &[Main],
    duties: &ArtifactDuties,
    hold: Hold,
    attempt: &Attempt,
    environment: &PodEnvironment,
    info: &mut AttemptInfo,
) -> Result<(), BuildError> {
    let count = items(&pod["initContainers"]).count() + items(&pod["containers"]).count();
    let grace = pod["terminationGracePeriodSeconds"].as_i64().unwrap_or(DEFAULT_GRACE_SECONDS);
    let access =
        json!({"serviceAccountName": pod["serviceAccountName"], "imagePullSecrets": pod["imagePullSecrets"]});
    let common = Spec {
        shared: Some(SHARED_PATH.into()),
        grace_millis: executor_grace(grace),
        deadline_millis: attempt.time_limit.map(millis),
        verbose: attempt.annotations.verbose,
        message_limit: MESSAGE_LIMITS.0.min(MESSAGE_LIMITS.1 / (count + INJECTED)),
        channel: Some(environment.channel.clone()),
        reachable: attempt.reachable.clone(),
        ..Spec::default()
    };
    let mut pauses = false;
    for list in ["initContainers", "containers"] {
        for container in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            let name = name_of(container).to_owned();
            let main = mains.iter().find(|main| main.name == name);
            let role = match main {
                // The kubelet looks after native sidecars, and ends an init container well enough
                // that it is not worth a look-up in the registry.
                _ if list == "initContainers" => {
                    let plain = container["restartPolicy"] != "Always"
                        && items(&container["command"]).next().is_some();
                    if name == INIT || !plain { continue } else { Role::Init }
                }
                Some(_) => Role::Main,
                None if duties.is_helper(&name) => Role::Helper,
                None => Role::Sidecar,
            };
            let mut spec = Spec { container: name.clone(), ..common.clone() };
            if let Some(main) = main {
                instruct_main(&mut spec, main, attempt);
                spec.hold = hold;
                info.pre_stop |= !container["lifecycle"]["preStop"].is_null();
            } else if role == Role::Sidecar {
                spec.follow = mains.iter().map(|main| main.name.clone()).collect();
            }
            if attempt.template.daemon == Some(true) && matches!(role, Role::Main | Role::Sidecar) {
                (spec.readiness, spec.ports) = (probe::readiness(container), true);
                if spec.readiness.is_none() && !container["readinessProbe"].is_null() {
                    info.kubelet_probed.insert(name.clone());
                }
            }
            spec.message_from_log =
                role != Role::Helper && container["terminationMessagePolicy"] == "FallbackToLogsOnError";
            duties.instruct(&mut spec, mains);
            add_argo_variables(container, attempt);
            pauses |= add_pause_folder(container, environment);
            wrap(container, spec, environment, &access)?;
            if role == Role::Helper {
                artifacts::use_own_executor(container, environment);
            }
            info.roles.insert(name, role);
        }
    }
    append(&mut pod["volumes"], pauses.then(|| json!({"name": PAUSE_VOLUME, "emptyDir": {}})));
    Ok(())
}

pub(super) fn millis(duration: SignedDuration) -> u64 {
    duration.as_millis().try_into().unwrap_or(0)
}

/// The kubelet kills the container when the grace period is up, or after 2 s if that is longer. The
/// executor kills the command just before, to have time for its record.
fn executor_grace(seconds: i64) -> u64 {
    let millis = seconds.max(0).unsigned_abs().saturating_mul(1000);
    millis.min(millis.max(2000) - 300)
}

/// Scripts written for Argo read these.
fn add_argo_variables(container: &mut Value, attempt: &Attempt) {
    let variables = [
        json!({"name": "ARGO_CONTAINER_NAME", "value": name_of(container)}),
        json!({"name": NODE_ID_VARIABLE, "value": attempt.id.node}),
        json!({"name": PROGRESS_VARIABLE, "value": format!("{SHARED_PATH}/progress")}),
    ];
    let own = |variable: &Value| items(&container["env"]).any(|own| own["name"] == variable["name"]);
    let missing: Vec<_> = variables.into_iter().filter(|variable| !own(variable)).collect();
    append(&mut container["env"], missing);
}

/// Argo's pause is ended by a file in its own folder, which must be writable whoever the user is.
/// Returns whether the container has been given that folder.
fn add_pause_folder(container: &mut Value, environment: &PodEnvironment) -> bool {
    let pauses =
        items(&container["env"]).any(|set| PAUSE_VARIABLES.iter().any(|(_, name)| set["name"] == *name));
    let is_taken = items(&container["volumeMounts"]).any(|mount| mount["mountPath"] == PAUSE_FOLDER);
    let is_needed = pauses && !is_taken && !matches!(environment.delivery, Delivery::Provided);
    if is_needed {
        append(&mut container["volumeMounts"], [json!({"name": PAUSE_VOLUME, "mountPath": PAUSE_FOLDER})]);
    }
    is_needed
}

fn instruct_main(spec: &mut Spec, main: &Main, attempt: &Attempt) {
    spec.after.clone_from(&main.after);
    spec.stall_millis = attempt.annotations.stall_timeout.map(millis);
    spec.script = main.script.clone().map(|source| Script { path: SCRIPT_PATH.into(), source });
    if let Some(outputs) = &main.task_outputs {
        spec.outputs.clone_from(outputs);
    } else if main.name == MAIN {
        spec.result = attempt.capture_result;
        let outputs = attempt.template.outputs.parameters.iter().filter_map(|output| {
            let source = output.value_from.as_ref()?;
            let default =
                source.default.as_ref().or(output.default.as_ref()).map(|default| default.0.clone());
            Some(Output { name: output.name.clone(), path: source.path.clone().into(), default })
        });
        spec.outputs = outputs.collect();
    }
}

fn wrap(
    container: &mut Value,
    mut spec: Spec,
    environment: &PodEnvironment,
    access: &Value,
) -> Result<(), BuildError> {
    let image = container["image"].as_str().unwrap_or_default().to_owned();
    let known = environment.config.images.get(&image).or(environment.images.get(&image));
    let (mut command, mut args) = (strings(&container["command"]), strings(&container["args"]));
    if command.is_empty() {
        let known = known.ok_or_else(|| BuildError::UnknownImage {
            container: spec.container.clone(),
            image: image.clone(),
            access: access.clone(),
        })?;
        // The kubelet expands `$(VAR)` in a pod's words, but not in an image's.
        let literal = |words: &[String]| words.iter().map(|word| word.replace('$', "$$")).collect();
        command = literal(&known.entrypoint);
        if args.is_empty() {
            args = literal(&known.cmd);
        }
        if command.is_empty() && args.is_empty() {
            return Err(BuildError::Invalid(format!(
                "container {} has no command, and nor has image {image}",
                spec.container
            )));
        }
    }
    let stop_signal = container["lifecycle"]["stopSignal"].as_str().map(str::to_owned);
    spec.stop_signal = stop_signal.or_else(|| known?.stop_signal.clone());
    spec.message_path =
        Some(container["terminationMessagePath"].as_str().unwrap_or("/dev/termination-log").into());
    check_lengths(container)?;

    let variables = spec.to_variables().map_err(|error| BuildError::Invalid(error.to_string()))?;
    append(
        &mut container["env"],
        variables.into_iter().map(|(name, value)| json!({"name": name, "value": value})),
    );
    container["command"] = [EXECUTOR_PATH.to_owned(), "--".to_owned()].into_iter().chain(command).collect();
    container["args"] = args.into();
    Ok(())
}

/// Refuses a string that `execve` would, which the kubelet would only report as a failed start.
fn check_lengths(container: &Value) -> Result<(), BuildError> {
    let length = |text: &Value| text.as_str().map_or(0, str::len);
    let words = ["command", "args"].into_iter().flat_map(|field| {
        items(&container[field])
            .enumerate()
            .map(move |(index, word)| (format!("{field}[{index}]"), length(word)))
    });
    let variables = items(&container["env"]).map(|variable| {
        (format!("env {}", name_of(variable)), name_of(variable).len() + 1 + length(&variable["value"]))
    });
    match words.chain(variables).find(|(_, length)| *length >= STRING_LIMIT) {
        None => Ok(()),
        Some((field, length)) => Err(BuildError::Invalid(format!(
            "container {}: {field} has {length} bytes, and the kernel takes fewer than {STRING_LIMIT}; \
             use the value in a script's source instead",
            name_of(container)
        ))),
    }
}
