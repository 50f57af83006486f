//! Works out a workflow's pods with nothing run: the engine is told that each pod has succeeded.
//!
//! Each value that only a real run could give is replaced with a word that starts with `unknown`.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use jiff::Timestamp;
use podreeve_engine::pod::{self, BuildError, Delivery, PodEnvironment};
use podreeve_engine::workflow::{Attempt, Collected, Ending, Observation, State};
use podreeve_model::config::{Config, Image};
use podreeve_model::manifest::{Parameter, Repository};
use podreeve_model::status::{Cause, Outcome, Workflow, short_name};
use podreeve_protocol::{Captured, Channel};
use serde_json::{Value, json};

use super::approval::{self, Suspended};
use super::namespace::Namespace;

/// Outputs are not real here, so a recursion that depends on one might otherwise never end.
pub const MAX_PODS: usize = 1000;
pub const UNKNOWN: &str = "unknown_";
/// An address that RFC 5737 reserves for documentation. It stands for the controller and for each daemon.
const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

pub struct RenderedPod {
    pub step: String,
    /// Its `script`, which the pod has only in encoded form.
    pub script: Option<String>,
    pub pod: Value,
}

/// The pods, in the order of their creation. `workflow` is left as far as it got.
pub fn render_pods(workflow: &mut Workflow, mut config: Config, objects: Vec<Value>) -> Vec<RenderedPod> {
    let bucket = json!({"bucket": "unknown-bucket", "endpoint": "unknown-endpoint"}).as_object().cloned();
    config.artifact_repository.get_or_insert(Repository { s3: bucket, ..Repository::default() });
    if workflow.running_spec().is_some_and(|spec| spec.suspend == Some(true)) {
        approval::apply(workflow, &Suspended::Workflow, Ok(Vec::new()));
    }
    let objects = objects.into_iter().collect();
    let mut namespace = Namespace::new(&config, &objects);
    let (mut pods, mut attempts, mut now) = (Vec::new(), BTreeMap::new(), Timestamp::now());
    // Attempts whose pod cannot be built count too, since they may be retried without limit.
    let mut tried = 0;
    loop {
        let plan = namespace.advance(workflow, &attempts, now, &|| false);
        attempts.retain(|id, seen: &mut Observation| seen.alive || workflow.awaits(id));
        let unwanted = attempts
            .iter()
            .filter(|(id, seen)| seen.alive && (plan.stop.contains(id) || !workflow.awaits(id)));
        let stopped: Vec<_> = unwanted.map(|(id, _)| id.clone()).chain(plan.seek).collect();
        if stopped.is_empty() && plan.launch.is_empty() && plan.resumable.is_empty() {
            // The workflow waits only for a time, as in a `suspend` with a duration, so the clock jumps to it.
            match plan.wake.filter(|wake| *wake > now) {
                Some(wake) if !workflow.status.is_finished() => now = wake,
                _ => return pods,
            }
        }
        attempts.extend(stopped.into_iter().map(|id| (id, Observation::ended(Cause::Stopped, true))));
        for attempt in plan.launch {
            tried += 1;
            if tried > MAX_PODS {
                return pods;
            }
            let step = workflow.status.nodes.get(&attempt.id.node).map(short_name).unwrap_or_default();
            let seen = match build(&attempt, workflow, &config) {
                Ok(pod) => {
                    let source =
                        attempt.template.script.as_ref().and_then(|script| script.get("source")?.as_str());
                    pods.push(RenderedPod { step: step.clone(), script: source.map(Into::into), pod });
                    success(&attempt, &step)
                }
                Err(reason) => Observation::ended(Outcome::error(reason), false),
            };
            attempts.insert(attempt.id, seen);
        }
        for id in plan.resumable {
            let Some(node) = workflow.status.nodes.get(&id) else { continue };
            let supply = |output: &Parameter| {
                let value =
                    output.value.clone().or_else(|| Some(unknown(&short_name(node), &output.name).into()));
                Parameter { value, value_from: None, ..output.clone() }
            };
            let outputs = node.outputs.iter().flat_map(|outputs| &outputs.parameters).map(supply).collect();
            approval::apply(workflow, &Suspended::Node(id), Ok(outputs));
        }
    }
}

/// Builds the pod as the controller would, with the image names that `deploy/` uses.
fn build(attempt: &Attempt, workflow: &Workflow, config: &Config) -> Result<Value, String> {
    let (address, authority) = (SocketAddr::from((ADDRESS, 443)), unknown("controller", "authority"));
    let channel = &Channel::Https { address, authority, token: pod::TOKEN_PATH.into() };
    let delivery = &Delivery::Image(concat!("podreeve-init:", env!("CARGO_PKG_VERSION")).into());
    let (own_image, mut images) = (concat!("podreeve:", env!("CARGO_PKG_VERSION")), BTreeMap::new());
    loop {
        match pod::build(
            attempt,
            workflow,
            &PodEnvironment { config, delivery, own_image, channel, images: &images },
        ) {
            Err(BuildError::UnknownImage { image, .. }) => {
                images.insert(
                    image,
                    Image { entrypoint: vec![unknown("image", "entrypoint")], ..Image::default() },
                );
            }
            built => return built.map_err(|error| error.to_string()),
        }
    }
}

/// A daemon is ready, and anything else has ended.
fn success(attempt: &Attempt, step: &str) -> Observation {
    if attempt.template.daemon == Some(true) {
        let state = State::Running { ready: true };
        return Observation { state, alive: true, ip: ADDRESS.to_string(), ..Observation::default() };
    }
    let value = |name: &str| Captured::Value(unknown(step, name));
    let (parameters, artifacts) = (&attempt.template.outputs.parameters, &attempt.artifacts);
    let artifacts = artifacts.outputs.iter().chain(artifacts.logs.values());
    let outputs = Collected {
        result: Some(value("result")),
        parameters: parameters.iter().map(|output| (output.name.clone(), value(&output.name))).collect(),
        artifacts: artifacts
            .map(|artifact| (artifact.name.clone(), artifact.location().key().into()))
            .collect(),
        ..Collected::default()
    };
    let state = State::Ended(Ending { outcome: Outcome::SUCCESS, exit_code: Some(0), ran: true });
    Observation { state, outputs: Some(outputs), ..Observation::default() }
}

/// A placeholder for a value. It is one word, so that a `when` can compare it.
fn unknown(owner: &str, name: &str) -> String {
    let words = [owner, name].into_iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric()));
    UNKNOWN.to_owned() + &words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}
