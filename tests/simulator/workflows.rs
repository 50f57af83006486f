//! Makes up a small workflow, and works out by itself whether that would succeed undisturbed.
//!
//! The answer never hangs on timing: a deadline is put only on what cannot end, or is sure to be met.

use podreeve_model::manifest::{MEMORY_CEILING, STALL_TIMEOUT};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::dice::Dice;
use crate::weather::Weather;

/// No kubelet can pull it.
pub const MISSING_IMAGE: &str = "missing";
/// No node has room for it.
pub const UNSCHEDULABLE_IMAGE: &str = "huge";
const IMAGE: &str = "tool";

/// What a container's command does. It travels in the container's first argument; the second is
/// the number of the attempt, and a third is the step's input.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Script {
    /// `None` if it runs until it is stopped.
    pub millis: Option<u64>,
    /// How many of the first attempts fail.
    pub failures: u64,
    pub output_bytes: usize,
    pub on_stop: OnStop,
    /// With a lower limit, it is killed for memory.
    #[serde(default)]
    pub mebibytes: u64,
}

impl Script {
    /// The items of one loop differ: some fail with a code of their own, and the others never do.
    pub fn exit_code(&self, retries: u64, input: &str) -> i32 {
        match input {
            _ if retries >= self.failures => 0,
            "b" | "d" => 0,
            "c" => 2,
            "e" => 3,
            _ => 1,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum OnStop {
    Dies,
    ExitsZero,
    Ignores,
    /// Its image has a stop signal of which the executor was not told, and on which it exits with 0.
    OwnSignal,
    /// A `preStop` hook makes it exit with 0 before any signal is sent.
    PreStop,
}

#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub spec: Value,
    pub succeeds: bool,
    /// The value of its annotation `podreeve.dev/warm-pods`, or 0 if it has none.
    #[serde(default)]
    pub warm_pods: u64,
}

/// A template that has been added.
struct Part {
    name: String,
    succeeds: bool,
    has_output: bool,
}

struct Author {
    dice: Dice,
    templates: Vec<Value>,
    /// Once these pods are spent, every further template is a single pod.
    budget: i64,
    channel_blocked: bool,
    /// Nothing keeps a pod from starting within a few seconds.
    is_prompt: bool,
    /// It is to have warm pods, which need several steps in a row that get far.
    is_long: bool,
    has_deadline: bool,
    has_claim: bool,
}

pub fn sample(dice: Dice, weather: &Weather, is_long: bool) -> Sample {
    let (channel_blocked, is_prompt) =
        (weather.channel_blocked, weather.is_fair() && weather.quota.is_none() && weather.holding.is_none());
    let (templates, has_deadline, has_claim) = Default::default();
    let budget = if is_long { 4 } else { 3 };
    let mut author =
        Author { dice, templates, budget, channel_blocked, is_prompt, is_long, has_deadline, has_claim };
    author.has_claim = author.dice.percent(12);
    let entrypoint = author.template(0);
    let (mut spec, mut succeeds) = (json!({"entrypoint": entrypoint.name}), entrypoint.succeeds);
    if author.dice.percent(25) {
        let handler = author.pod(false);
        spec["onExit"] = handler.name.into();
        succeeds &= handler.succeeds;
    }
    if author.dice.percent(6) {
        spec["hooks"] =
            json!({"on": {"expression": "workflow.status == 'Running'", "template": author.hook()}});
    }
    let dice = &mut author.dice;
    if author.has_deadline {
        spec["activeDeadlineSeconds"] = dice.within(1..30).into();
    }
    if author.has_claim {
        spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "work"}, "spec": {}}]);
    }
    if dice.percent(15) {
        spec["parallelism"] = dice.within(1..3).into();
    }
    if dice.percent(25) {
        let strategies = ["OnPodCompletion", "OnPodSuccess", "OnWorkflowCompletion", "OnWorkflowSuccess"];
        let (strategy, delay) = (dice.pick(&strategies), dice.pick(&["0s", "5s"]));
        spec["podGC"] = json!({"strategy": strategy, "deleteDelayDuration": delay});
    }
    if dice.percent(50) {
        spec["podSpecPatch"] = "terminationGracePeriodSeconds: 3".into();
    }
    spec["templates"] = author.templates.into();
    Sample { spec, succeeds, warm_pods: 0 }
}

impl Author {
    fn add(&mut self, mut template: Value) -> String {
        let name = format!("t{}", self.templates.len());
        template["name"] = name.clone().into();
        self.templates.push(template);
        name
    }

    fn template(&mut self, depth: u32) -> Part {
        let chance = match (depth, self.is_long) {
            (0, true) => 97,
            (0, false) => 80,
            _ => 20,
        };
        let nests = self.budget > 1 && depth < 3 && self.dice.percent(chance);
        match nests {
            true => self.scope(depth),
            false if self.dice.percent(5) => self.suspend(),
            false => self.pod(true),
        }
    }

    fn script(&mut self, millis: Option<u64>) -> Script {
        use OnStop::*;
        let on_stop = self.dice.pick(&[Dies, Dies, ExitsZero, ExitsZero, Ignores, OwnSignal, PreStop]);
        // A hook rules a warm pod out.
        let on_stop =
            if on_stop == PreStop && self.is_long && self.dice.percent(70) { Dies } else { on_stop };
        Script { millis, failures: 0, output_bytes: 8, on_stop, mebibytes: 0 }
    }

    fn container(&mut self, script: Script, attempt: &str) -> Value {
        let mut container = json!({"image": IMAGE, "args": [json!(script).to_string(), attempt]});
        if self.dice.percent(92) {
            container["command"] = json!(["run"]);
        }
        if script.on_stop == OnStop::PreStop {
            container["lifecycle"] = json!({"preStop": {"exec": {"command": ["quit"]}}});
        }
        if self.has_claim {
            container["volumeMounts"] = json!([{"name": "work", "mountPath": "/work"}]);
        }
        container
    }

    fn companion(&mut self, name: &str, millis: Option<u64>) -> Value {
        let script =
            Script { on_stop: self.dice.pick(&[OnStop::Dies, OnStop::Ignores]), ..self.script(millis) };
        let mut container = self.container(script, "0");
        (container["name"], container["command"]) = (name.into(), json!(["run"]));
        json!([container])
    }

    fn retry_strategy(&mut self) -> (Value, u64) {
        let limit = self.dice.within(1..3);
        let mut strategy = json!({"limit": limit, "retryPolicy": self.dice.pick(&["Always", "OnFailure"])});
        if self.dice.percent(40) {
            strategy["backoff"] = json!({"duration": "2s", "factor": 2, "cap": "3s"});
        }
        if self.dice.percent(20) {
            strategy["affinity"] = json!({"nodeAntiAffinity": {}});
        }
        (strategy, limit)
    }

    /// Only a pod `in_entrypoint` is ended by the workflow's own deadline.
    fn pod(&mut self, in_entrypoint: bool) -> Part {
        self.budget -= 1;
        let millis = self.dice.pick(&[1, 200, 1500, 4000, 9000]);
        let mut script = self.script(Some(millis));
        let (mut template, mut retries, mut image) = (json!({}), 0, IMAGE);
        if self.dice.percent(30) {
            (template["retryStrategy"], retries) = self.retry_strategy();
        }
        if self.dice.percent(if retries > 0 { 50 } else { 8 }) {
            script.failures = self.dice.within(1..3);
        }
        let has_output = self.dice.percent(40);
        if has_output {
            template["outputs"] = json!({"parameters": [{"name": "out", "valueFrom": {"path": "/out"}}]});
            script.output_bytes = self.dice.pick(&[8, 8, 3200]);
        }
        if self.is_prompt && millis == 9000 && self.dice.percent(30) {
            template["pendingTimeout"] = "8s".into();
        } else if self.dice.percent(if self.is_long { 6 } else { 10 }) {
            script.millis = None;
            image = self.dice.pick(&[IMAGE, IMAGE, MISSING_IMAGE, UNSCHEDULABLE_IMAGE]);
            let seconds = self.dice.within(1..8);
            match (image, self.dice.within(0..4)) {
                (IMAGE, 3) => template["annotations"][STALL_TIMEOUT] = format!("{seconds}s").into(),
                (_, 0) if in_entrypoint => self.has_deadline = true,
                (_, 0 | 1) => template["timeout"] = format!("{seconds}s").into(),
                (IMAGE, _) => template["activeDeadlineSeconds"] = seconds.into(),
                _ => template["pendingTimeout"] = format!("{seconds}s").into(),
            }
        }
        // It starts with 64 MiB, and the ceiling allows two doublings.
        let doublings = if retries > 0 && self.dice.percent(25) { self.dice.within(1..4) } else { 0 };
        script.mebibytes = 60 << doublings;
        template["container"] = self.container(script, if retries > 0 { "{{retries}}" } else { "0" });
        template["container"]["image"] = image.into();
        if doublings > 0 {
            template["container"]["resources"] = json!({"limits": {"memory": "64Mi"}});
            template["annotations"][MEMORY_CEILING] = "250Mi".into();
        }
        if self.dice.percent(12) {
            template["sidecars"] = self.companion("side", None);
        }
        if self.dice.percent(if self.is_long { 3 } else { 8 }) {
            template["initContainers"] = self.companion("prepare", Some(700));
        }
        let delivers = script.output_bytes == 8 || !self.channel_blocked;
        let succeeds =
            script.millis.is_some() && script.failures <= retries && doublings <= retries.min(2) && delivers;
        Part { name: self.add(template), succeeds, has_output }
    }

    fn hook(&mut self) -> String {
        self.budget -= 1;
        let script = self.script(Some(500));
        let template = json!({"container": self.container(script, "0")});
        self.add(template)
    }

    fn daemon(&mut self) -> Part {
        self.budget -= 1;
        let script = self.script(None);
        let mut template = json!({"daemon": true, "container": self.container(script, "0")});
        if self.dice.percent(50) {
            template["retryStrategy"] = self.retry_strategy().0;
        }
        if self.dice.percent(50) {
            template["container"]["readinessProbe"] = json!({"tcpSocket": {"port": 80}});
        }
        if self.dice.percent(20) {
            template["annotations"] = json!({podreeve_model::manifest::REPLICAS: "2"});
        }
        Part { name: self.add(template), succeeds: true, has_output: false }
    }

    fn suspend(&mut self) -> Part {
        let suspend = self.dice.pick(&[json!({}), json!({"duration": "3"})]);
        Part { name: self.add(json!({"suspend": suspend})), succeeds: true, has_output: false }
    }

    fn scope(&mut self, depth: u32) -> Part {
        let (is_dag, mut succeeds) = (self.dice.percent(50), true);
        let fails_fast = self.dice.percent(15);
        let (mut groups, mut output) = (Vec::<Vec<Value>>::new(), None);
        for index in 0..self.dice.within(2..if self.is_long && depth == 0 { 5 } else { 4 }) {
            let is_daemon = index == 0 && self.dice.percent(if self.is_long { 8 } else { 20 });
            let part = if is_daemon { self.daemon() } else { self.template(depth + 1) };
            let name = format!("s{index}");
            let mut step = json!({"name": name, "template": part.name});
            match self.dice.within(0..20) {
                0..3 if self.budget > 0 => {
                    (step["withItems"], self.budget) = (json!(["a", "b"]), self.budget - 1)
                }
                3 => step["hooks"] = json!({"exit": {"template": self.hook()}}),
                _ if part.has_output && part.succeeds => {
                    let siblings = if is_dag { "tasks" } else { "steps" };
                    output = Some(format!("{{{{{siblings}.{name}.outputs.parameters.out}}}}"));
                }
                _ => {}
            }
            succeeds &= part.succeeds;
            if index == 0 || self.dice.percent(if self.is_long { 75 } else { 50 }) {
                groups.push(Vec::new());
            }
            if let (true, [.., before, _]) = (is_dag, &groups[..]) {
                step["dependencies"] = json!([self.dice.pick(before)["name"]]);
            }
            groups.last_mut().expect("the first step opens a group").push(step);
        }
        let mut template =
            if is_dag { json!({"dag": {"tasks": groups.concat()}}) } else { json!({"steps": groups}) };
        if let Some(source) = &output {
            template["outputs"] =
                json!({"parameters": [{"name": "out", "valueFrom": {"parameter": source}}]});
        }
        if fails_fast {
            template["failFast"] = true.into();
        }
        if self.dice.percent(15) {
            template["parallelism"] = 1.into();
        }
        if self.dice.percent(8) {
            template["retryStrategy"] = json!({"limit": 1});
        }
        Part { name: self.add(template), succeeds, has_output: output.is_some() }
    }
}
