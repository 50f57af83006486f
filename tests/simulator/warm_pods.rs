//! Asks for warm pods in a workflow, and gives it the loops, inputs and skipped steps that put those to the test.

use podreeve_model::manifest::REUSE_PODS;
use serde_json::{Value, json};

use crate::checks::text;
use crate::dice::Dice;
use crate::workflows::Sample;

/// A pod with this annotation is right only for the step whose input it names.
pub const INPUT_ANNOTATION: &str = "input";
const INPUT: &str = "{{inputs.parameters.input}}";

/// None of it changes whether the workflow succeeds.
pub fn adorn(sample: &mut Sample, mut dice: Dice) {
    let (is_ahead, reuses) = dice.pick(&[(true, false), (true, false), (false, true), (true, true)]);
    sample.warm_pods = if is_ahead { dice.pick(&[1, 1, 2, 4]) } else { 0 };
    if dice.percent(20) {
        sample.spec["parallelism"] = dice.within(1..4).into();
    }
    let templates = sample.spec["templates"].as_array_mut().expect("it has templates");
    for index in 0..templates.len() {
        // A template comes after those that it calls, and only one step calls each.
        let (called, [scope, ..]) = templates.split_at_mut(index) else { continue };
        if !scope["steps"].is_null() || !scope["dag"].is_null() {
            Scope { called, dice: &mut dice, is_dag: scope["steps"].is_null(), reuses }.adorn(scope);
        }
    }
}

struct Scope<'a> {
    called: &'a mut [Value],
    dice: &'a mut Dice,
    is_dag: bool,
    reuses: bool,
}

impl Scope<'_> {
    fn adorn(&mut self, scope: &mut Value) {
        let (exported, mut groups) = (scope["outputs"].to_string(), self.take_groups(scope));
        // The names of the steps that have an output, with their groups.
        let mut sources: Vec<(usize, String)> = Vec::new();
        let mut skipped = None;
        for (number, group) in groups.iter_mut().enumerate() {
            for step in group {
                let name = text(&step["name"]).to_owned();
                let Some(template) = self.called.iter_mut().find(|it| is_called_pod(it, step)) else {
                    continue;
                };
                let waits_for = |(group, name): &&(usize, String)| match self.is_dag {
                    true => step["dependencies"][0] == *name,
                    false => *group < number,
                };
                let source = sources.iter().find(waits_for).map(|(_, name)| name.clone());
                // An item that waits for its turn is pending.
                let may_loop = !exported.contains(&format!(".{name}."))
                    && step["hooks"].is_null()
                    && template["pendingTimeout"] != "8s";
                if self.reuses && may_loop && self.dice.percent(60) {
                    share_pods(step, template, self.dice);
                } else if let Some(source) = source.filter(|_| self.dice.percent(70)) {
                    pass_input(step, template, &output_of(&source, self.is_dag), self.dice);
                }
                if step["withItems"].is_null() && !template["outputs"]["parameters"].is_null() {
                    sources.push((number, name));
                    skipped = Some(skipped_after(step, self.is_dag));
                }
            }
        }
        groups.extend(skipped.filter(|_| self.dice.percent(50)).map(|step| vec![step]));
        match self.is_dag {
            true => scope["dag"]["tasks"] = groups.concat().into(),
            false => scope["steps"] = groups.into(),
        }
    }

    fn take_groups(&self, scope: &mut Value) -> Vec<Vec<Value>> {
        let groups = if self.is_dag { json!([scope["dag"]["tasks"]]) } else { scope["steps"].take() };
        serde_json::from_value(groups).expect("steps come in groups")
    }
}

fn is_called_pod(template: &Value, step: &Value) -> bool {
    template["name"] == step["template"] && !template["container"].is_null() && template["daemon"] != true
}

fn output_of(step: &str, is_dag: bool) -> String {
    format!("{{{{{}.{step}.outputs.parameters.out}}}}", if is_dag { "tasks" } else { "steps" })
}

fn share_pods(step: &mut Value, template: &mut Value, dice: &mut Dice) {
    step["withItems"] = ["a", "b", "c", "d", "e"][..dice.index(2..6)].into();
    if dice.percent(15) {
        step["when"] = "{{item}} != b".into();
    }
    template["annotations"][REUSE_PODS] = dice.pick(&["1", "2", "2", "3"]).into();
    pass_input(step, template, "{{item}}", dice);
}

fn pass_input(step: &mut Value, template: &mut Value, value: &str, dice: &mut Dice) {
    step["arguments"] = json!({"parameters": [{"name": "input", "value": value}]});
    template["inputs"] = json!({"parameters": [{"name": "input"}]});
    template["container"]["args"].as_array_mut().expect("it has arguments").push(INPUT.into());
    if dice.percent(15) {
        template["metadata"] = json!({"annotations": {INPUT_ANNOTATION: INPUT}});
    }
}

/// A second call of a step's template, which only the first one's real output shows to be needless.
fn skipped_after(step: &Value, is_dag: bool) -> Value {
    let when = format!("'{}' !~ '/'", output_of(text(&step["name"]), is_dag));
    let mut skipped = json!({"name": "skipped", "template": step["template"], "when": when});
    if !step["arguments"].is_null() {
        skipped["arguments"] = json!({"parameters": [{"name": "input", "value": "none"}]});
    }
    if is_dag {
        skipped["dependencies"] = json!([step["name"]]);
    }
    skipped
}
