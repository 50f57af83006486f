//! What goes into a template and what comes out. The status holds the same shapes, with values.

use super::{Artifact, Object, Text, argo_types};

argo_types! {
    /// A call's arguments, or a template's inputs.
    pub struct Arguments {
        pub parameters: Vec<Parameter>,
        pub artifacts: Vec<Artifact>,
    }

    pub struct Outputs {
        pub parameters: Vec<Parameter>,
        pub artifacts: Vec<Artifact>,
        pub result: Option<String>,
        pub exit_code: Option<String>,
    }

    /// The fields are in Argo's order, which shows in `{{inputs.parameters}}`.
    pub struct Parameter {
        pub name: String [required: true],
        pub default: Option<Text>,
        pub value: Option<Text>,
        pub value_from: Option<Box<ValueFrom>>,
        pub global_name: String,
        #[serde(rename = "enum")]
        pub choices: Vec<Text>,
        pub description: Option<Text>,
    }

    pub struct ValueFrom {
        pub path: String,
        pub parameter: String,
        pub expression: String,
        pub config_map_key_ref: Option<ConfigMapKeyRef>,
        pub supplied: Option<Object>,
        pub default: Option<Text>,
        pub json_path: String,
        pub jq_filter: String,
        pub event: String,
    }

    pub struct ConfigMapKeyRef {
        pub name: String,
        pub key: String [required: true],
        pub optional: bool,
    }
}

impl Parameter {
    pub fn new(name: impl Into<String>, value: impl Into<Text>) -> Self {
        Self { name: name.into(), value: Some(value.into()), ..Self::default() }
    }
}

/// The parameter of that name.
pub fn parameter<'a>(parameters: &'a [Parameter], name: &str) -> Option<&'a Parameter> {
    parameters.iter().find(|parameter| parameter.name == name)
}
