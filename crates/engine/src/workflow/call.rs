//! Calling a template: finding it, binding its inputs, and handing its node to its kind.

use std::sync::Arc;

use jiff::Timestamp;
use podreeve_model::manifest::{Arguments, REPLICAS, Synchronization, Template, TemplateKind};
use podreeve_model::status::{LockWait, Node, NodeFlag, NodeId, NodeType, Outcome, Phase, StatedWait, names};

use super::control::Control;
use super::frame::Frame;
use super::library::{Callee, TemplateOwner};
use super::tree::NodePosition;
use super::variables::{Env, Locals};
use super::{Pass, WaitOrError};

/// Argo's bound on recursion.
pub(super) const DEPTH_LIMIT: usize = 100;
/// What a call costs, and each of its template's parameters.
const CALL_STEPS: usize = 20;

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    /// The name of its node.
    pub name: &'a str,
    pub callee: Callee<'a>,
    pub arguments: &'a Arguments,
    /// What the arguments' tags may read. Without it they are values already, and are not scanned.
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
pub(super) struct RetryContext {
    pub variables: Locals,
    pub avoid_hosts: Vec<String>,
    /// The end of the strategy's `maxDuration`.
    pub deadline: Option<Timestamp>,
}

/// Where a call stands.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Progress {
    /// It has no node yet, for this reason.
    Held(StatedWait),
    /// It has no node and will get none.
    Dropped(Outcome),
    Running,
    /// It is a daemon, and is up.
    Serving,
    Finished(Phase),
}

impl Progress {
    pub fn of(node: &Node) -> Self {
        match node.phase {
            phase if phase.is_finished() => Self::Finished(phase),
            _ if node.daemoned => Self::Serving,
            _ => Self::Running,
        }
    }
}

/// A call with its template found and its inputs bound.
pub(super) struct BoundCall {
    pub template: Arc<Template>,
    /// Where the template's own calls are looked up.
    pub origin: TemplateOwner,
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

    pub fn place(&self) -> NodePosition<'a> {
        NodePosition {
            name: self.name,
            boundary: self.frame().map_or("", |frame| &frame.id),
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

impl Pass<'_> {
    pub(super) fn call(&mut self, call: Call) -> Progress {
        if self.is_over_budget() {
            return Progress::Running;
        }
        let known = match self.find(call.name) {
            Some(node) if node.phase.is_finished() && self.workflow.state.uncached.is_empty() => {
                return Progress::of(node);
            }
            Some(node) if node.phase.is_finished() => return self.progress(call.name),
            Some(node) => Some(node.id.clone()),
            None => None,
        };
        if known.is_none() {
            if let Some(reason) = &self.workflow.state.aborted {
                return Progress::Dropped(Outcome::error(reason));
            }
            if let Some(hindered) = self.hindrance(call.frame(), call.control) {
                return hindered;
            }
        }
        let snag = self.run(call).err();
        match (snag, known.or_else(|| self.find_id(call.name))) {
            (Some(WaitOrError::Wait(reason)), None) => return Progress::Held(reason),
            (Some(WaitOrError::Wait(reason)), Some(id)) => self.explain(&id, Some(reason)),
            (Some(WaitOrError::Fault(message)), Some(id)) => self.finish(&id, Outcome::error(message)),
            (Some(WaitOrError::Fault(message)), None) => self.skip(call, Outcome::error(message)),
            (None, Some(id)) => self.update_index(&id),
            (None, None) => {}
        }
        self.budget.next_step();
        self.progress(call.name)
    }

    /// What comes after a memoized node waits for its cache, since it may have the same key.
    fn progress(&mut self, name: &str) -> Progress {
        match self.find_id(name) {
            Some(id) if self.remember(&id) => Progress::of(self.node(&id)),
            _ => Progress::Running,
        }
    }

    /// Gives a call a node that does not run.
    pub(super) fn skip(&mut self, call: Call, verdict: Outcome) {
        let draft = self.draft(call).unwrap_or_default();
        self.add_unrun(call.place(), verdict, draft);
    }

    fn run(&mut self, call: Call) -> Result<(), WaitOrError> {
        let mut bound = self.bind(call)?;
        let id = match bound.draft.take() {
            Some(draft) => self.add(call.place(), draft),
            None => self.id_for(call.name),
        };
        let ran = self.run_node(&id, call, &bound);
        // Each attempt is measured, and not the node that holds them.
        if let Some(metrics) = &bound.template.metrics
            && !matches!(self.node(&id).kind, NodeType::Retry | NodeType::TaskGroup)
        {
            self.measure_node(&id, metrics, &call.body_env(&bound));
        }
        ran
    }

    fn run_node(&mut self, id: &NodeId, call: Call, bound: &BoundCall) -> Result<(), WaitOrError> {
        if self.node(id).memoization_status.as_ref().is_some_and(|memo| memo.hit) {
            self.finish(id, Outcome::SUCCESS);
            return Ok(());
        }
        // That includes a node that `argo retry` has reopened, whose locks were given up.
        let locked = call.is_whole()
            && bound.template.synchronization.as_ref().is_some_and(Synchronization::has_locks);
        if locked && !self.has_locks(id) && !self.take_locks(id, call, bound)? {
            return Ok(());
        }
        match self.node(id).kind {
            NodeType::Retry => self.retry(id, call, bound),
            NodeType::Steps | NodeType::Dag => self.scope(id, call, bound),
            NodeType::TaskGroup => self.replicas(id, call, bound),
            NodeType::Pod => self.pod(id, call, bound),
            NodeType::Suspend => self.suspend(id, call, bound),
            other => Err(WaitOrError::Fault(format!("a node of type {other:?} is in this step's place"))),
        }
    }

    /// Finds a call's template and inputs. Once its node exists, both come from there.
    pub(super) fn bind(&mut self, call: Call) -> Result<BoundCall, WaitOrError> {
        if call.control.depth >= DEPTH_LIMIT {
            return Err(WaitOrError::Fault(format!(
                "Maximum recursion depth exceeded: templates may nest {DEPTH_LIMIT} deep"
            )));
        }
        if let Some(node) = self.find(call.name) {
            let (template, origin) = self.template_of(call.callee, node, TemplateOwner::of(call.frame()))?;
            self.budget.scan(super::index::size(node));
            let mut locals = self.own_variables(call, &template, node);
            locals.set_inputs(node.inputs.as_deref());
            self.name_output_paths(call, &template, &mut locals);
            return Ok(BoundCall { template, origin, locals, draft: None });
        }
        let mut node = self.draft(call)?;
        if let Some(reference) = &node.template_ref {
            self.store_late_reference(reference)?;
        }
        let (template, origin) = self.template_of(call.callee, &node, TemplateOwner::of(call.frame()))?;
        let retried = call.retry.is_none() && self.retry_strategy(&template).is_some();
        (node.kind, node.phase) = match template.kind() {
            _ if retried => (NodeType::Retry, Phase::Running),
            Some(TemplateKind::Steps) => (NodeType::Steps, Phase::Running),
            Some(TemplateKind::Dag) => (NodeType::Dag, Phase::Running),
            Some(TemplateKind::Suspend) => (NodeType::Suspend, Phase::Running),
            Some(
                TemplateKind::Container
                | TemplateKind::Script
                | TemplateKind::ContainerSet
                | TemplateKind::Resource
                | TemplateKind::Http,
            ) => (NodeType::Pod, Phase::Pending),
            Some(kind @ (TemplateKind::Data | TemplateKind::Plugin)) => {
                return Err(WaitOrError::Fault(format!("{} templates are not supported", kind.field())));
            }
            None => {
                return Err(WaitOrError::Fault(format!("template {:?} has nothing to run", template.name)));
            }
        };
        let mut locals = self.own_variables(call, &template, &node);
        node.inputs = self.bind_inputs(call, &template, &mut locals)?.map(Box::new);
        let env = Env::values(&locals, call.inline_env());
        if let Some(name) = template.annotations.get(names::DISPLAY_NAME) {
            node.display_name = self.variables(Some(&env), call.name).render(name)?;
        }
        let whole = call.is_whole();
        if whole && super::replicas::count(&template, &self.variables(Some(&env), call.name))? > 1 {
            if !self.world.has_services {
                return Err(WaitOrError::Fault(format!("{REPLICAS}: more than one replica needs a cluster")));
            }
            (node.kind, node.phase) = (NodeType::TaskGroup, Phase::Running);
        }
        if let Some(memoize) = template.memoize.as_ref().filter(|_| whole) {
            self.recall(memoize, &env, call.name, &mut node).map_err(|snag| snag.within("memoize"))?;
        }
        if whole && template.synchronization.as_ref().is_some_and(Synchronization::has_locks) {
            (node.phase, node.synchronization_status) = (Phase::Pending, Some(LockWait::default()));
        }
        Ok(BoundCall { template, origin, locals, draft: Some(node) })
    }

    /// A node that says which template the call names.
    pub(super) fn draft(&self, call: Call) -> Result<Node, WaitOrError> {
        let scope = self.variables(call.env, call.name);
        let mut node = Node {
            template_scope: TemplateOwner::of(call.frame()).scope(self.workflow.name()),
            node_flag: call.flag,
            ..Node::default()
        };
        match call.callee {
            Callee::Local(name) => node.template_name = scope.render(name)?,
            Callee::Reference(reference) => node.template_ref = Some(scope.render_all(reference)?),
            Callee::Inline(_) => {}
        }
        Ok(node)
    }

    /// The variables that a template has by being called, apart from its inputs.
    fn own_variables(&self, call: Call, template: &Template, node: &Node) -> Locals {
        self.budget
            .step(CALL_STEPS * (1 + template.inputs.parameters.len() + template.outputs.parameters.len()));
        let mut locals = call.retry.map(|retry| retry.variables.clone()).unwrap_or_default();
        if node.kind == NodeType::Retry {
            locals = super::retry::variables(0, None);
        }
        locals.set("node.name", call.name);
        if let Some((frame, step)) = call.caller {
            locals.set(format!("{}.name", frame.prefix()), step);
        }
        if template.steps.is_none() && template.dag.is_none() {
            let called = node.template();
            locals.set(
                "pod.name",
                names::pod_name_of(self.workflow.name(), &self.id_for(call.name), call.name, called),
            );
        }
        for output in &template.outputs.parameters {
            if let Some(source) = output.value_from.as_ref().filter(|source| !source.path.is_empty()) {
                locals.set(format!("outputs.parameters.{}.path", output.name), source.path.as_str());
            }
        }
        locals
    }
}
