//! A call of one template from another: a step, a task or a hook.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Arguments, Template, Text, argo_types};

/// The hook that runs when its step or workflow has ended.
pub const EXIT_HOOK: &str = "exit";

argo_types! {
    /// A step, or a task of a DAG. Only tasks have `depends` and `dependencies`.
    pub struct Step {
        pub name: String [required: true],
        pub template: String,
        pub template_ref: Option<TemplateRef>,
        pub inline: Option<Box<Template>>,
        pub arguments: Arguments,

        pub depends: String,
        pub dependencies: Vec<String>,
        pub when: Text,
        pub continue_on: Option<ContinueOn>,

        pub with_items: Vec<Value>,
        pub with_param: String,
        pub with_sequence: Option<Sequence>,

        pub on_exit: String,
        pub hooks: BTreeMap<String, Hook>,
    }

    pub struct Dag {
        pub tasks: Vec<Step> [required: true],
        /// Names of tasks, separated by spaces.
        pub target: String,
        pub fail_fast: Option<bool>,
    }

    pub struct TemplateRef {
        pub name: String,
        pub template: String,
        pub cluster_scope: bool,
    }

    pub struct ContinueOn {
        pub error: bool,
        pub failed: bool,
    }

    pub struct Sequence {
        pub count: Option<Text>,
        pub start: Option<Text>,
        pub end: Option<Text>,
        pub format: String,
    }

    pub struct Hook {
        pub template: String,
        pub template_ref: Option<TemplateRef>,
        pub arguments: Arguments,
        pub expression: Text,
    }
}

impl Step {
    /// Whether it has `withItems`, `withParam` or `withSequence`.
    pub fn loops(&self) -> bool {
        !self.with_items.is_empty() || !self.with_param.is_empty() || self.with_sequence.is_some()
    }
}
