//! Drives the engine alone: each pod that it asks for succeeds at once.

use std::collections::BTreeMap;

use jiff::Timestamp;
use podreeve_engine::workflow::{
    Answer, Cache, ObjectKind, ObjectRequest, Observation, Plan, Verb, World, advance_cached,
};
use podreeve_model::config::Config;
use podreeve_model::status::{AttemptId, Node, Outcome, Phase, Workflow};
use serde_json::{Value, json};

pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
/// A tag for 100 KB.
pub const LARGE: &str = "{{workflow.parameters.large}}";

/// A workflow whose entrypoint is `main`. It may call `pod`, `takes` with a parameter `p`, and `nap`, which has no pod.
pub fn object(mut main: Value, others: &[Value]) -> Value {
    main["name"] = "main".into();
    let container = json!({"image": "busybox", "command": ["true"]});
    let mut templates = vec![
        main,
        json!({"name": "pod", "container": container}),
        json!({"name": "takes", "inputs": {"parameters": [{"name": "p"}]}, "container": container}),
        json!({"name": "nap", "suspend": {"duration": "0"}}),
    ];
    templates.extend_from_slice(others);
    let arguments = json!({"parameters": [{"name": "large", "value": "x".repeat(100_000)}]});
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Workflow",
        "metadata": {"name": "w", "namespace": "n", "uid": "1", "resourceVersion": "1"},
        "spec": {"entrypoint": "main", "arguments": arguments, "templates": templates},
    })
}

/// A step called `s` that calls `template` so many times.
pub fn repeat(count: usize, template: &str) -> Value {
    json!({"name": "s", "template": template, "withSequence": {"count": count.to_string()}})
}

/// As [`repeat`], for `takes`.
pub fn pass_to(count: usize, value: &str) -> Value {
    let mut step = repeat(count, "takes");
    step["arguments"] = json!({"parameters": [{"name": "p", "value": value}]});
    step
}

/// A steps template and a DAG, each with this one step.
pub fn in_both(step: &Value) -> [Value; 2] {
    [json!({"steps": [[step]]}), json!({"dag": {"tasks": [step]}})]
}

pub struct Run {
    pub workflow: Workflow,
    /// Of all passes so far.
    pub steps: usize,
    pub pods: usize,
    pub cache: Cache,
    attempts: BTreeMap<AttemptId, Observation>,
}

impl Run {
    pub fn new(main: Value, others: &[Value]) -> Self {
        let workflow = Workflow::decode(object(main, others)).unwrap();
        Self { workflow, steps: 0, pods: 0, cache: Cache::default(), attempts: BTreeMap::new() }
    }

    pub fn pass(&mut self, is_interrupted: &dyn Fn() -> bool) -> Plan {
        let repositories = ObjectRequest {
            verb: Verb::Read,
            kind: ObjectKind::ConfigMap,
            name: "artifact-repositories".into(),
        };
        let world = World {
            now: NOW,
            config: &Config::default(),
            attempts: &self.attempts,
            answers: &BTreeMap::from([(repositories, Answer::Absent)]),
            grants: &BTreeMap::new(),
            queued: None,
            has_services: false,
        };
        let plan = advance_cached(&mut self.workflow, &world, &mut self.cache, is_interrupted);
        let succeed = |id: &AttemptId| (id.clone(), Observation::ended(Outcome::SUCCESS, true));
        self.attempts = plan.launch.iter().map(|attempt| succeed(&attempt.id)).collect();
        self.steps += plan.steps;
        self.pods += plan.launch.len();
        plan
    }

    #[track_caller]
    pub fn ends(mut self, phase: Phase) -> Self {
        while !self.pass(&|| false).launch.is_empty() {}
        assert_eq!(self.workflow.status.phase, Some(phase), "{}", self.workflow.status.message);
        self
    }

    /// The refusal must be one that can be stored.
    #[track_caller]
    pub fn ends_past(self, words: &str) -> Self {
        let run = self.ends(Phase::Error);
        assert!(run.workflow.status.message.contains(words), "{}", run.workflow.status.message);
        run.workflow.encode().unwrap();
        run
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> &Node {
        self.workflow.node(name).unwrap()
    }
}
