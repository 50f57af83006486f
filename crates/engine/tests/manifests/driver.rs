//! Runs a workflow to its end, and writes down all that the engine decides on the way.
//!
//! A pod is pending for one pass and runs for one more. Then it fails if its image is `fails`, is an Error if that
//! is `errs`, and otherwise succeeds with all of its outputs.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use podreeve_engine::pod::{self, Delivery, Pod, PodEnvironment, artifact_gc, gc};
use podreeve_engine::workflow::{
    Answer, Attempt, Collected, Grant, ObjectRequest, Observation, Plan, State, Verb, World, advance,
};
use podreeve_model::config::Config;
use podreeve_model::manifest::{API_VERSION, parse_documents};
use podreeve_model::status::{AttemptId, Cause, Outcome, Wait, Workflow};
use podreeve_protocol::{Captured, Channel};
use serde_json::{Value, json};

pub const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
/// The WorkflowTemplates and ConfigMaps that every workflow finds.
pub const OBJECTS: &str = include_str!("objects.yaml");
const IMAGE: &str = "podreeve:test";
const MAX_PASSES: usize = 100;

pub fn object(kind: &str, spec: &Value) -> Value {
    let metadata = json!({"name": "w", "namespace": "ns", "uid": "1", "creationTimestamp": START});
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec})
}

pub struct Run {
    pub workflow: Workflow,
    pub pods: Vec<Value>,
    /// Everything else that a driver would act on, in order.
    decisions: Vec<String>,
    config: Config,
    now: Timestamp,
    attempts: BTreeMap<AttemptId, Observation>,
    /// What each running pod will have done when it ends, and whether it waits to be stopped.
    endings: BTreeMap<AttemptId, (Observation, bool)>,
    answers: BTreeMap<ObjectRequest, Answer>,
}

impl Run {
    pub fn of(spec: &Value) -> Self {
        let settings = json!({"data": {"artifactRepository": "s3: {endpoint: store.test, bucket: shared}"}});
        let mut run = Self {
            workflow: Workflow::decode(object("Workflow", spec)).unwrap(),
            pods: Vec::new(),
            decisions: Vec::new(),
            config: Config::from_config_map(&settings).unwrap().0,
            now: START,
            attempts: BTreeMap::new(),
            endings: BTreeMap::new(),
            answers: BTreeMap::new(),
        };
        for _ in 0..MAX_PASSES {
            if run.workflow.status.is_finished() {
                break;
            }
            let plan = run.pass();
            run.carry_out(plan);
        }
        run
    }

    /// All that can be seen of the run from outside, but for the copies of its spec and its templates.
    pub fn effects(mut self) -> Value {
        for pod in &self.pods {
            let pod: Pod = serde_json::from_value(pod.clone()).unwrap();
            self.decisions.push(format!("{:?}", gc::decide(&self.workflow, &pod, pod.node_id().unwrap())));
        }
        self.workflow.mark_expiry();
        let collector = self.workflow.garbage();
        let collector = collector.map(|it| artifact_gc::build(&self.workflow, &it, &self.config, IMAGE));
        let Workflow { metadata, status, .. } = &self.workflow;
        let ending = json!([metadata, status.phase, status.message, status.outputs, status.nodes]);
        json!([self.pods, self.decisions, collector, ending])
    }

    fn pass(&mut self) -> Plan {
        let state = &self.workflow.state;
        let requests = state.lock_requests.iter();
        let grants = requests.map(|(holder, it)| ((state.epoch, holder.clone(), it.turn), Grant::Granted));
        let world = World {
            now: self.now,
            config: &self.config,
            attempts: &self.attempts,
            answers: &self.answers,
            grants: &grants.collect(),
            queued: None,
            has_services: false,
        };
        advance(&mut self.workflow, &world)
    }

    fn carry_out(&mut self, plan: Plan) {
        let Plan { stop, object_requests, samples, wake, .. } = &plan;
        let locks = &self.workflow.state.lock_requests;
        self.decisions.push(format!("{stop:?} {object_requests:?} {samples:?} {wake:?} {locks:?}"));
        self.now += SignedDuration::from_secs(1);
        for (id, seen) in &mut self.attempts {
            if let State::Waiting(_) = seen.state {
                (seen.state, seen.admitted_at) = (State::Running { ready: true }, Some(self.now));
                (seen.host, seen.ip) = ("host".into(), "127.0.0.1".into());
            } else if self.endings.get(id).is_some_and(|(_, is_daemon)| !is_daemon || stop.contains(id)) {
                *seen = self.endings.remove(id).unwrap().0;
            }
        }
        plan.launch.iter().for_each(|attempt| self.launch(attempt));
        for (request, body) in plan.object_requests {
            let answer = answer(&request, body);
            self.answers.insert(request, answer);
        }
    }

    fn launch(&mut self, attempt: &Attempt) {
        let environment = PodEnvironment {
            config: &self.config,
            delivery: &Delivery::Image(IMAGE.into()),
            own_image: IMAGE,
            channel: &Channel::Socket { path: "/channel".into() },
            images: &BTreeMap::new(),
        };
        let seen = match pod::build(attempt, &self.workflow, &environment) {
            Ok(pod) => {
                let is_daemon = attempt.template.daemon == Some(true);
                self.endings.insert(attempt.id.clone(), (ending(attempt, &pod), is_daemon));
                self.pods.push(pod);
                Observation::waiting(Wait::Initializing)
            }
            Err(error) => Observation::ended(Outcome::error(error.to_string()), false),
        };
        self.attempts.insert(attempt.id.clone(), seen);
    }
}

/// Each output parameter's value is its own name.
fn ending(attempt: &Attempt, pod: &Value) -> Observation {
    let outcome = match pod["spec"]["containers"][0]["image"].as_str() {
        Some("fails") => Cause::Exited { container: "main".into(), code: 1 }.into(),
        Some("errs") => Outcome::error("it erred"),
        _ => Outcome::SUCCESS,
    };
    let parameters = attempt.template.outputs.parameters.iter();
    let outputs = Collected {
        result: Some(Captured::Value("result".into())),
        parameters: parameters.map(|it| (it.name.clone(), Captured::Value(it.name.clone()))).collect(),
        artifacts: serde_json::from_value::<Pod>(pod.clone()).unwrap().attempt_info().unwrap().keys,
        ..Collected::default()
    };
    Observation { outputs: Some(outputs), host: "host".into(), ..Observation::ended(outcome, true) }
}

fn answer(request: &ObjectRequest, body: Value) -> Answer {
    let is_asked_for =
        |it: &Value| it["kind"] == format!("{:?}", request.kind) && it["metadata"]["name"] == request.name;
    match request.verb {
        Verb::Read => parse_documents(OBJECTS)
            .unwrap()
            .into_iter()
            .find(is_asked_for)
            .map_or(Answer::Absent, Answer::Found),
        Verb::Delete => Answer::Absent,
        _ => Answer::Found(body),
    }
}
