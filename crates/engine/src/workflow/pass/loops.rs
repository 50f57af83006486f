//! Expands a step's loop into members of its group, and pins the items if `loops/` decides so.

use jiff::Timestamp;
use podreeve_model::manifest::Step;

use super::Pass;
use crate::workflow::error::WaitOrError;
use crate::workflow::loops::{self, Item};
use crate::workflow::steps::{Member, MemberKind};
use crate::workflow::variables::Env;

impl Pass<'_> {
    /// The items of the step whose node is named `name`. Expressions read `started_at` as the current time, so
    /// that every pass gets the same items.
    pub(super) fn loop_items(
        &mut self,
        step: &Step,
        name: &str,
        env: &Env,
        started_at: Timestamp,
    ) -> Result<Vec<Item>, WaitOrError> {
        if let Some(pinned) = self.nodes.workflow.state.loops.get(name) {
            return Ok(pinned.iter().cloned().map(Item).collect());
        }
        self.budget.next_step();
        let before = self.budget.steps();
        let renderer = self.renderer(env, name).at(started_at);
        let items = loops::expand(step, &renderer)?;
        let is_volatile = renderer.has_parameter_read(loops::path_is_volatile);
        let pinned = &mut self.nodes.workflow.state.loops;
        if is_volatile || loops::should_pin(step, name, &items, self.budget.steps() - before, pinned) {
            pinned.insert(name.to_owned(), items.iter().map(|item| item.0.clone()).collect());
            self.nodes.mark_urgent();
        }
        Ok(items)
    }

    /// A member for each item. Its name counts against the budget, since a name grows with every level of nesting.
    pub(super) fn item_members(&self, step: usize, name: &str, items: Vec<Item>) -> Vec<Member> {
        let member = |(index, item): (usize, Item)| {
            let name = item.name(name, index);
            self.budget.prepare(2 * size_of::<Member>() + name.len());
            self.budget.scan(name.len());
            Member { step, name, kind: MemberKind::Item(item) }
        };
        items.into_iter().enumerate().take_while(|_| !self.nodes.is_over_budget()).map(member).collect()
    }
}
