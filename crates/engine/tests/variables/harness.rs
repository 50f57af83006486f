//! Drives the engine alone, and stores the workflow between passes as a controller would.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use podreeve_engine::workflow::{
    self, Answer, Attempt, Collected, Ending, Observation, Sample, State, World,
};
use podreeve_model::config::Config;
use podreeve_model::manifest::parse_text;
use podreeve_model::status::{Cause, Node, Phase, Workflow};
use podreeve_protocol::Captured;
use serde_json::{Value, json};

const CREATED: &str = "2030-01-02T03:04:05Z";

pub struct Run {
    pub workflow: Workflow,
    pub config: Config,
    pub attempts: Vec<Attempt>,
    pub samples: Vec<Sample>,
    pub now: Timestamp,
    objects: BTreeMap<String, Value>,
}

/// A workflow with this spec, which may call `say`. That template's result and its output `said` are its input
/// `text`, and it fails if that starts with `fail`.
pub fn workflow(spec: &str) -> Run {
    let mut spec = parse_text(spec).unwrap();
    if spec["workflowTemplateRef"].is_null() {
        complete(&mut spec);
    }
    let metadata = json!({"name": "w", "uid": "1", "creationTimestamp": CREATED});
    Run {
        workflow: Workflow::decode(json!({"metadata": metadata, "spec": spec})).unwrap(),
        config: Config::default(),
        attempts: Vec::new(),
        samples: Vec::new(),
        now: CREATED.parse().unwrap(),
        objects: BTreeMap::new(),
    }
}

/// A step that calls `say`, as YAML.
pub fn say(name: &str, text: &str) -> String {
    json!({"name": name, "template": "say", "arguments": {"parameters": [{"name": "text", "value": text}]}})
        .to_string()
}

fn complete(spec: &mut Value) {
    let say = json!({
        "name": "say",
        "inputs": {"parameters": [{"name": "text", "default": "nothing"}]},
        "container": {"image": "i", "command": ["{{inputs.parameters.text}}"]},
        "outputs": {"parameters": [{"name": "said", "valueFrom": {"path": "/said"}}]},
    });
    let spec = spec.as_object_mut().unwrap();
    spec.entry("templates").or_insert(json!([])).as_array_mut().unwrap().push(say);
    spec.entry("entrypoint").or_insert("main".into());
}

impl Run {
    pub fn with_config_map(mut self, name: &str, data: Value) -> Self {
        let labels = json!({"workflows.argoproj.io/configmap-type": "Parameter"});
        self.objects.insert(name.into(), json!({"metadata": {"labels": labels}, "data": data}));
        self
    }

    pub fn with_template(mut self, name: &str, spec: &str) -> Self {
        let mut spec = parse_text(spec).unwrap();
        complete(&mut spec);
        self.objects.insert(name.into(), json!({"spec": spec}));
        self
    }

    /// Edits the stored object, as another client would.
    pub fn edit(&mut self, change: impl FnOnce(&mut Value)) {
        let mut object = serde_json::from_slice(&self.workflow.encode().unwrap()).unwrap();
        change(&mut object);
        self.workflow = Workflow::decode(object).unwrap();
    }

    /// Runs it for up to 50 passes, a second apart, after which it must have this phase.
    #[track_caller]
    pub fn reaches(mut self, phase: Phase) -> Self {
        let (mut observed, mut answers) = (BTreeMap::new(), BTreeMap::new());
        self.attempts.clear();
        for _ in 0..50 {
            let world = World {
                now: self.now,
                config: &self.config,
                attempts: &observed,
                answers: &answers,
                grants: &BTreeMap::new(),
                queued: None,
                has_services: false,
            };
            let plan = workflow::advance(&mut self.workflow, &world);
            self.edit(|_| {});
            for request in plan.object_requests.into_keys() {
                let answer = self.objects.get(&request.name).cloned().map_or(Answer::Absent, Answer::Found);
                answers.insert(request, answer);
            }
            observed.extend(plan.launch.iter().map(|attempt| (attempt.id.clone(), ended(attempt))));
            self.attempts.extend(plan.launch);
            self.samples.extend(plan.samples);
            self.now += SignedDuration::from_secs(1);
        }
        let status = &self.workflow.status;
        assert_eq!(status.phase, Some(phase), "{}\n{:#?}", status.message, status.nodes);
        self
    }

    /// The first word of each pod's command, in the order of their starts.
    pub fn said(&self) -> Vec<String> {
        self.attempts.iter().map(text).collect()
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> &Node {
        self.workflow.node(name).unwrap()
    }
}

fn text(attempt: &Attempt) -> String {
    json!(attempt.template)["container"]["command"][0].as_str().unwrap().to_owned()
}

fn ended(attempt: &Attempt) -> Observation {
    let code = i32::from(text(attempt).starts_with("fail"));
    let cause = if code == 0 { Cause::Completed } else { Cause::Exited { container: "main".into(), code } };
    let said = Captured::Value(text(attempt));
    Observation {
        state: State::Ended(Ending { outcome: cause.into(), exit_code: Some(code), ran: true }),
        outputs: Some(Collected {
            result: Some(said.clone()),
            parameters: BTreeMap::from([("said".into(), said)]),
            ..Collected::default()
        }),
        ..Observation::default()
    }
}
