//! Argo's `--node-field-selector`: conditions such as `displayName=approve,phase!=Failed`, which must all hold.

use std::str::FromStr;

use podreeve_model::manifest;
use podreeve_model::status::Node;

const FIELDS: &str = "displayName, name, id, phase, templateName, templateRef.name, templateRef.template \
                      and inputs.parameters.NAME.value";

#[derive(Clone, Debug)]
pub struct NodeSelector(Vec<Condition>);

#[derive(Clone, Debug)]
struct Condition {
    field: String,
    value: String,
    equal: bool,
}

impl NodeSelector {
    pub fn by_id(id: &str) -> Self {
        Self(vec![Condition { field: "id".into(), value: id.into(), equal: true }])
    }

    pub fn selects(&self, node: &Node) -> bool {
        self.0.iter().all(|it| (read(node, &it.field).as_ref() == Some(&it.value)) == it.equal)
    }
}

impl FromStr for NodeSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A comma in a value, as in a loop item's name, is written `\,`.
        let terms = text.replace("\\,", "\0");
        let condition = |term: &str| {
            let term = term.replace('\0', ",");
            let (field, value) = term.split_once('=').ok_or("write each condition as FIELD=VALUE")?;
            let (field, equal) = field.strip_suffix('!').map_or((field, true), |field| (field, false));
            let (field, value) = (field.trim().to_owned(), value.strip_prefix('=').unwrap_or(value).into());
            match read(&Node::default(), &field) {
                Some(_) => Ok(Condition { field, value, equal }),
                None => Err(format!("a node has no field {field:?}; there are {FIELDS}")),
            }
        };
        terms.split(',').map(condition).collect::<Result<_, _>>().map(Self)
    }
}

/// `None` if no node has such a field.
fn read(node: &Node, field: &str) -> Option<String> {
    let reference = node.template_ref.as_ref();
    Some(match field {
        "displayName" => node.display_name.clone(),
        "name" => node.name.clone(),
        "id" => node.id.clone(),
        "phase" => node.phase.to_string(),
        "templateName" => node.template_name.clone(),
        "templateRef.name" => reference.map(|it| it.name.clone()).unwrap_or_default(),
        "templateRef.template" => reference.map(|it| it.template.clone()).unwrap_or_default(),
        _ => {
            let name = field.strip_prefix("inputs.parameters.")?.strip_suffix(".value")?;
            let input = node.inputs.as_ref().and_then(|it| manifest::parameter(&it.parameters, name));
            input.and_then(|it| it.value.as_deref()).unwrap_or_default().into()
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_condition_must_hold() {
        let inputs = json!({"parameters": [{"name": "a.b", "value": "x=1"}]});
        let node = json!({"displayName": "each(0:a,b)", "phase": "Failed", "inputs": inputs});
        let node = serde_json::from_value(node).unwrap();
        let selects = |text: &str| text.parse::<NodeSelector>().unwrap().selects(&node);
        assert!(selects(r"displayName=each(0:a\,b),phase==Failed"));
        assert!(selects("inputs.parameters.a.b.value=x=1,templateRef.name!=lib"));
        assert!(!selects("inputs.parameters.a.b.value=x=1,phase!=Failed"));
    }

    #[test]
    fn a_typo_is_refused_instead_of_selecting_all_or_nothing() {
        for text in ["", "approve", "displayname=approve", "phase=Failed,"] {
            assert!(text.parse::<NodeSelector>().is_err(), "{text:?} was accepted");
        }
    }
}
