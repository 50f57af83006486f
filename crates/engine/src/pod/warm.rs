//! Splits an attempt's Pod into a pod that only waits, and the starts that make it that attempt's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use podreeve_model::json::items;
use podreeve_model::manifest::{Fallback, linked_variables, variable_references};
use podreeve_model::status::names;
use podreeve_protocol::{SPEC_VARIABLE, Spec, Start, VALUE_VARIABLE, Warm, expand};
use serde_json::{Value, json};

use super::build::add_identity;
use super::containers::{append, name_of, strings};
use super::transfer::JOB_VARIABLE;
use super::{ATTEMPT_ANNOTATION, AttemptInfo, trace_context, wrap};
use crate::names::digest;
use crate::workflow::{ASSUMED_VALUE, Attempt};

const DIGEST_LENGTH: usize = 24;
/// The executor and `--`.
const OWN_WORDS: usize = 2;

/// What an attempt needs of a warm pod, and what it tells that pod.
#[derive(Debug)]
pub struct Starts {
    /// It must be the pod's [`AttemptInfo::warm`].
    pub digest: String,
    /// As [`AttemptInfo::keys`].
    pub keys: BTreeMap<String, String>,
    pub by_container: BTreeMap<String, Start>,
}

pub struct SplitPod {
    pub starts: Starts,
    /// It has no name, no identity and no specs.
    pod: Value,
    info: AttemptInfo,
    /// How each container waits.
    specs: Vec<Spec>,
}

impl SplitPod {
    /// `pod` is what [`build`](super::build()) has made of `attempt`.
    pub fn of(mut pod: Value, attempt: &Attempt) -> Result<Self, Fallback> {
        // The template has been checked already, but a patch or the controller's settings may have added something.
        if let Some(fallback) = Fallback::of_pod(&pod["spec"]) {
            return Err(fallback);
        }
        let info = pod["metadata"]["annotations"][ATTEMPT_ANNOTATION].as_str().unwrap_or_default();
        let mut info: AttemptInfo = serde_json::from_str(info).or(Err(Fallback::Lost))?;
        pod["metadata"]["name"].take();
        if let Some(annotations) = pod["metadata"]["annotations"].as_object_mut() {
            annotations
                .retain(|key, _| ![ATTEMPT_ANNOTATION, names::NODE_ID, names::NODE_NAME].contains(&&**key));
        }
        let kind = if attempt.reuse.is_some() { Warm::Reused } else { Warm::Ahead };
        let lasting = lasting_volumes(&pod["spec"]);
        let (mut by_container, mut specs) = (BTreeMap::new(), Vec::new());
        for container in pod["spec"]["containers"].as_array_mut().into_iter().flatten() {
            let mut start = take_start(container, attempt).ok_or(Fallback::Lost)?;
            if kind == Warm::Reused {
                start.scratch = scratch(container, &start.spec, &lasting);
            }
            specs.push(waiting_spec(&mut start.spec, kind));
            by_container.insert(start.spec.container.clone(), start);
        }
        let keys = info.keys.clone();
        if kind == Warm::Reused {
            info.keys.clear();
        }
        let fixed = format!("{pod}{:?}", info.keys);
        if kind == Warm::Ahead && fixed.contains(ASSUMED_VALUE) {
            return Err(Fallback::DependsOnStep);
        }
        info.warm = digest(&fixed, DIGEST_LENGTH);
        info.reuse = attempt.reuse.as_ref().map(|(reuse, _)| reuse.clone());
        Ok(Self { starts: Starts { digest: info.warm.clone(), keys, by_container }, pod, info, specs })
    }

    /// The pod to create. One that is made ahead has its attempt's identity, and a reused one has none.
    pub fn into_pod(self, attempt: &Attempt, name: &str) -> Value {
        let Self { mut pod, info, specs, .. } = self;
        for (container, spec) in pod["spec"]["containers"].as_array_mut().into_iter().flatten().zip(specs) {
            let variables = spec.to_variables().into_iter().flatten();
            append(
                &mut container["env"],
                variables.map(|(name, value)| json!({"name": name, "value": value})),
            );
        }
        let node = info.reuse.is_none().then_some(attempt);
        add_identity(&mut pod, &AttemptInfo { pod_name: name.into(), ..info }, node);
        pod
    }
}

/// Takes the command, the spec and the variables that may differ out of a container.
fn take_start(container: &mut Value, attempt: &Attempt) -> Option<Start> {
    let env = container["env"].take();
    let value_of =
        |name: &str| Some(items(&env).find(|it| name_of(it) == name)?["value"].as_str()?.to_owned());
    let spec = Spec::from_variables(value_of).ok()??;

    let linked = linked_variables(&env);
    let may_differ = |name: &str| {
        attempt.tagged_variables.contains(name)
            || [wrap::NODE_ID_VARIABLE, trace_context::VARIABLE].contains(&name)
            || name.starts_with(JOB_VARIABLE)
    };
    let (mut kept, mut variables) = (Vec::new(), BTreeMap::new());
    for variable in items(&env).filter(|variable| !name_of(variable).starts_with(SPEC_VARIABLE)) {
        match (name_of(variable), variable["value"].as_str()) {
            (name, Some(value))
                if may_differ(name) && !linked.contains(name) && variable["valueFrom"].is_null() =>
            {
                variables.insert(name.to_owned(), expand(value, |_| None));
            }
            _ => kept.push(variable.clone()),
        }
    }

    let mut own = strings(&container["command"]);
    let mut command = own.split_off(OWN_WORDS.min(own.len()));
    command.extend(strings(&container["args"]));
    let asked: BTreeSet<_> = command.iter().flat_map(|word| variable_references(word)).collect();
    let asked = asked.into_iter().filter(|name| !variables.contains_key(name));
    kept.extend(
        asked.map(|name| json!({"name": format!("{VALUE_VARIABLE}{name}"), "value": format!("$({name})")})),
    );
    (container["command"], container["args"], container["env"]) = (own.into(), json!([]), kept.into());

    let name = attempt.node_name.clone();
    Some(Start { attempt: attempt.id.to_string(), name, command, variables, spec, scratch: Vec::new() })
}

/// Moves the channel from a start's spec to the one with which its container waits.
fn waiting_spec(started: &mut Spec, kind: Warm) -> Spec {
    Spec {
        container: started.container.clone(),
        shared: started.shared.clone(),
        verbose: started.verbose,
        grace_millis: started.grace_millis,
        stop_signal: started.stop_signal.clone(),
        message_path: started.message_path.clone(),
        message_limit: started.message_limit,
        channel: started.channel.take(),
        warm: Some(kind),
        ..Spec::default()
    }
}

/// The names of the volumes whose files outlast the pod.
fn lasting_volumes(pod: &Value) -> BTreeSet<String> {
    let lasts = |volume: &&Value| volume["emptyDir"].is_null() && volume["ephemeral"].is_null();
    let is_written = |volume: &&Value| {
        ["configMap", "secret", "projected", "downwardAPI"].iter().all(|source| volume[source].is_null())
    };
    items(&pod["volumes"]).filter(lasts).filter(is_written).map(|volume| name_of(volume).to_owned()).collect()
}

/// A declared output in a volume that outlasts the pod is left alone, since a later step may read it there.
fn scratch(container: &Value, spec: &Spec, lasting: &BTreeSet<String>) -> Vec<PathBuf> {
    let mounts = items(&container["volumeMounts"]);
    let mounts = mounts.filter(|mount| lasting.contains(name_of(mount)) && mount["readOnly"] != true);
    let mounts: Vec<_> = mounts.filter_map(|mount| mount["mountPath"].as_str()).collect();
    let folder = Path::new(container["workingDir"].as_str().unwrap_or_default());
    let may_last = |path: &Path| {
        let is_plain = path.is_absolute() && path.iter().all(|name| name != "..");
        mounts.iter().any(|mount| !is_plain || path.starts_with(mount))
    };
    let declared = spec.outputs.iter().map(|it| &it.path).chain(spec.stages.iter().map(|it| &it.path));
    declared.map(|path| folder.join(path)).filter(|path| !may_last(path)).collect()
}
