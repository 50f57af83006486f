//! A step or a task that is about to call its template, and the fields of a step that its caller acts on.

use podreeve_model::manifest::Step;
use podreeve_model::status::{NodeFlag, NodeId, Phase};

use super::control::Control;
use super::template_call::Call;
use crate::workflow::templates::{Callee, Frame};
use crate::workflow::variables::{Env, Renderer, Resolver};

/// One step, or one item of a step's loop.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub frame: &'a Frame<'a>,
    pub step: &'a Step,
    /// The name of its node.
    pub name: &'a str,
    pub env: &'a Env<'a>,
    pub parents: &'a [NodeId],
    pub control: &'a Control,
}

impl<'a> Invocation<'a> {
    pub fn call(self) -> Call<'a> {
        Call {
            name: self.name,
            callee: Callee::of_step(self.step),
            arguments: Some(&self.step.arguments),
            env: Some(self.env),
            caller: Some((self.frame, &self.step.name)),
            parents: self.parents,
            control: self.control,
            flag: NodeFlag::default(),
            retry: None,
            replica: false,
        }
    }

    /// Why the step's `when` keeps it from running, if it does.
    pub fn skip_reason(self, resolver: Resolver) -> Result<Option<String>, String> {
        let invalid = |error| format!("when: {error}");
        let renderer = Renderer::new(resolver, Some(self.env), self.name);
        let when = renderer.render(&self.step.when).map_err(invalid)?;
        Ok((!renderer.when(&when).map_err(invalid)?).then(|| format!("when '{when}' evaluated false")))
    }
}

/// Whether a hook of the step may yet start, long after the step has ended.
pub fn has_conditional_hook(step: &Step) -> bool {
    step.hooks.values().any(|hook| !hook.expression.is_empty())
}

/// Whether `continueOn` lets the workflow go on after this phase.
pub fn continues_on(step: &Step, phase: Phase) -> bool {
    let on = step.continue_on.clone().unwrap_or_default();
    !phase.is_failure() || (phase == Phase::Failed && on.failed) || (phase == Phase::Error && on.error)
}
