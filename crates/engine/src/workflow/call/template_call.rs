//! One call of a template, before and after its inputs are bound.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use podreeve_model::manifest::{Arguments, Template};
use podreeve_model::status::{Memory, Node, NodeFlag, NodeId};

use super::control::Control;
use crate::workflow::nodes::NodePosition;
use crate::workflow::templates::{Callee, Frame, TemplateOwner};
use crate::workflow::variables::{Env, Locals};

#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The name of its node.
    pub name: &'a str,
    pub callee: Callee<'a>,
    /// `None` stands for the workflow's own arguments, which the entrypoint and some exit handlers get.
    pub arguments: Option<&'a Arguments>,
    /// What the arguments' tags may read, beside the workflow's variables.
    pub env: Option<&'a Env<'a>>,
    /// The steps or DAG that makes the call, and the step's name there.
    pub caller: Option<(&'a Frame<'a>, &'a str)>,
    pub parents: &'a [NodeId],
    pub control: &'a Control,
    pub flag: NodeFlag,
    /// Set if this is one attempt under a Retry node.
    pub retry: Option<&'a RetryContext>,
    /// Whether this is one of a daemon's replicas.
    pub replica: bool,
}

/// What an attempt knows of those before it.
#[derive(Default)]
pub struct RetryContext {
    pub variables: Locals,
    pub avoid_hosts: Vec<String>,
    /// The containers that were killed for memory, with what each had the last time.
    pub out_of_memory: BTreeMap<String, Memory>,
    /// Whether the strategy's `limit` allows no attempt after this one.
    pub is_last: bool,
    /// The end of the strategy's `maxDuration`.
    pub deadline: Option<Timestamp>,
}

/// A call with its template found and its inputs bound.
pub struct BoundCall {
    pub template: Arc<Template>,
    /// Where the template's own calls are looked up.
    pub owner: TemplateOwner,
    /// The variables that are the template's own.
    pub locals: Locals,
    /// The call's node, if it is yet to be added.
    pub draft: Option<Node>,
}

impl<'a> Call<'a> {
    pub fn frame(&self) -> Option<&'a Frame<'a>> {
        self.caller.map(|(frame, _)| frame)
    }

    /// Whether its node stands for the whole call, and not for one attempt or replica in it.
    pub fn is_whole(&self) -> bool {
        self.retry.is_none() && !self.replica
    }

    /// The id of the node that stands for all attempts of the step whose attempt has the id `own`.
    pub fn step_id(&self, own: &'a str) -> &'a str {
        self.parents.first().filter(|_| self.retry.is_some()).map_or(own, |retry| retry)
    }

    /// Where the caller looks up the names of templates.
    pub fn caller_owner(&self) -> TemplateOwner {
        self.frame().map_or(TemplateOwner::Workflow, |frame| frame.owner.clone())
    }

    pub fn position(&self) -> NodePosition<'a> {
        NodePosition {
            name: self.name,
            boundary: self.frame().map_or("", |frame| frame.id),
            parents: self.parents,
        }
    }

    /// An inline template is written inside its caller, and sees the caller's variables too.
    pub fn inline_env(&self) -> Option<&'a Env<'a>> {
        self.env.filter(|_| matches!(self.callee, Callee::Inline(_)))
    }

    /// The variables of the template's body.
    pub fn body_env(&self, bound: &'a BoundCall) -> Env<'a> {
        Env::values(&bound.locals, self.inline_env())
    }
}
