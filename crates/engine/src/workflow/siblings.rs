//! The `steps.*` and `tasks.*` variables.

use std::collections::BTreeMap;

use podreeve_model::manifest::{
    Outputs, Parameter, Step, {self},
};
use podreeve_model::status::{Node, NodeType};
use podreeve_template::go_json;
use serde_json::Value;

use super::Pass;
use super::frame::Frame;
use super::item::{Item, escape_html};
use super::library::Callee;

const FIELDS: [&str; 9] = [
    "id",
    "ip",
    "status",
    "exitCode",
    "startedAt",
    "finishedAt",
    "hostNodeName",
    "outputs.result",
    "outputs.parameters",
];

impl Pass<'_> {
    /// With `only`, a step's name and a node's, no other step is known and that node stands for it.
    pub(super) fn sibling(&self, frame: &Frame, name: &str, only: Option<(&str, &str)>) -> Option<Value> {
        let (step_name, field) = name.strip_prefix(frame.prefix())?.strip_prefix('.')?.split_once('.')?;
        let (step, node_name) = frame.step(step_name)?;
        let node = match only {
            Some((own, node)) => Some(self.find(node).filter(|_| own == step_name)?),
            None => self.find(&node_name),
        };
        let whole_loop = node.is_none_or(|node| node.kind == NodeType::TaskGroup || node.name == node_name);
        if step.loops() && whole_loop && field.starts_with("outputs.") {
            let group = node.or_else(|| self.find(&frame.group_name(step_name)?))?;
            let prefix = format!("{node_name}(");
            let items =
                self.members(group).filter(|item| item.name.starts_with(&prefix) && !item.node_flag.hooked);
            let mut items: Vec<_> = items.collect();
            if !items.is_empty() || node.is_none() {
                items.sort_by_key(|item| item.name[prefix.len()..].split(':').next()?.parse::<usize>().ok());
                return aggregate(&items, field).map(Value::from);
            }
            // A loop over nothing has an empty list of everything, unless its template says otherwise.
            let declared = self.field(frame, step, node?, field).filter(|value| !value.is_null());
            return declared.or_else(|| Some("[]".into()));
        }
        self.field(frame, step, node?, field)
    }

    fn field(&self, frame: &Frame, step: &Step, node: &Node, field: &str) -> Option<Value> {
        let filled = |text: &str| (!text.is_empty()).then(|| text.into());
        let outputs = node.outputs.as_deref();
        // What a step that never ran would have given is absent; what a failed one left out is empty.
        let lacking = || match node.phase {
            phase if phase.is_passed_over() => Some(Value::Null),
            phase => phase.is_failure().then(|| "".into()),
        };
        match field {
            "id" => filled(&node.id),
            "ip" => filled(&node.pod_ip),
            "status" => Some(node.phase.to_string().into()),
            "hostNodeName" => filled(&node.host_node_name).or_else(lacking),
            "startedAt" => Some(node.started_at?.to_string().into()),
            "finishedAt" => Some(node.finished_at?.to_string().into()),
            "exitCode" => {
                outputs.and_then(|outputs| outputs.exit_code.clone()).map(Value::from).or_else(lacking)
            }
            "outputs.result" => {
                outputs.and_then(|outputs| outputs.result.clone()).map(Value::from).or_else(lacking)
            }
            _ if field.starts_with("outputs.artifacts.") => {
                super::artifacts::variable(outputs, field.strip_prefix("outputs.artifacts.")?)
            }
            _ => {
                let name = field.strip_prefix("outputs.parameters.")?;
                let given =
                    outputs.and_then(|outputs| manifest::parameter(&outputs.parameters, name)?.value.clone());
                if let Some(value) = given {
                    return Some(value.0.into());
                }
                let lacking = lacking()?;
                let declared = self
                    .declared_outputs(frame, step, node)
                    .into_iter()
                    .find(|output| output.name == name)?;
                let default = declared.value_from.and_then(|source| source.default).or(declared.default);
                Some(default.map_or(lacking, |default| default.0.into()))
            }
        }
    }

    fn declared_outputs(&self, frame: &Frame, step: &Step, node: &Node) -> Vec<Parameter> {
        let template = self.template_of(Callee::of_step(step), node, frame.origin.clone());
        template.map(|(template, _)| template.outputs.parameters.clone()).unwrap_or_default()
    }

    /// The names under `prefix` that [`Self::sibling`] may know.
    pub(super) fn sibling_names(&self, frame: &Frame, prefix: &str) -> Vec<String> {
        let mut parts = prefix.split('.');
        if parts.next() != Some(frame.prefix()) {
            return Vec::new();
        }
        let wanted = parts.next();
        let mut names = Vec::new();
        self.budget.scan(frame.template.calls().count());
        for step in frame.template.calls().filter(|step| wanted.is_none_or(|wanted| wanted == step.name)) {
            let Some((_, name)) = frame.step(&step.name) else { continue };
            let item = || {
                self.members(self.find(&frame.group_name(&step.name)?)?)
                    .find(|item| item.name.starts_with(&format!("{name}(")))
            };
            let Some(node) = self.find(&name).or_else(item) else { continue };
            let outputs = self.declared_outputs(frame, step, node);
            let outputs = outputs.iter().map(|output| format!("outputs.parameters.{}", output.name));
            let artifacts = node.outputs.iter().flat_map(|outputs| &outputs.artifacts);
            let artifacts = artifacts.map(|output| format!("outputs.artifacts.{}", output.name));
            let fields = FIELDS.iter().map(|field| (*field).to_owned()).chain(outputs).chain(artifacts);
            names.extend(fields.map(|field| format!("{}.{}.{field}", frame.prefix(), step.name)));
        }
        names
    }
}

/// One output of all of a loop's items that did not fail, as a JSON list.
fn aggregate(items: &[&Node], field: &str) -> Option<String> {
    let outputs =
        items.iter().filter(|item| !item.phase.is_failure()).filter_map(|item| item.outputs.as_deref());
    let json = |text: &str| serde_json::from_str::<Value>(text).ok();
    Some(match field {
        "outputs.result" => {
            let results = outputs.filter_map(|outputs| outputs.result.as_deref());
            let items: Vec<_> = results.map(|text| Item::of_result(text).0).collect();
            escape_html(&format!("[{}]", items.join(",")))
        }
        "outputs.parameters" => {
            go_json(&outputs.map(values).filter(|values| !values.is_empty()).collect::<Vec<_>>())
        }
        _ => {
            let name = field.strip_prefix("outputs.parameters.")?;
            let texts: Vec<_> = outputs.filter_map(|outputs| values(outputs).remove(name)).collect();
            // They are taken as JSON only if every one is a list or a map.
            let nested = |text: &&str| json(text).filter(|value| value.is_array() || value.is_object());
            texts
                .iter()
                .map(nested)
                .collect::<Option<Vec<_>>>()
                .map_or_else(|| go_json(&texts), |all| go_json(&all))
        }
    })
}

fn values(outputs: &Outputs) -> BTreeMap<&str, &str> {
    outputs
        .parameters
        .iter()
        .filter_map(|output| Some((output.name.as_str(), output.value.as_deref()?)))
        .collect()
}
