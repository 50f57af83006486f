//! Finds a call's template and variables, and drafts the node that it will get.

use podreeve_model::manifest::{Arguments, REPLICAS, Synchronization, Template, TemplateKind};
use podreeve_model::status::{LockWait, Node, NodeType, Phase, names};

use super::artifacts::{bind_artifacts, set_output_paths};
use super::parameters::{bind_parameters, rebind_parameters};
use crate::workflow::budget::MAX_DEPTH;
use crate::workflow::call::{BoundCall, Call};
use crate::workflow::daemon::replicas;
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::requests::ObjectRequests;
use crate::workflow::interface::world::World;
use crate::workflow::nodes::{NodeStore, node_size};
use crate::workflow::templates::{Callee, Library, references};
use crate::workflow::variables::{Env, Locals, Renderer, Resolver};
use crate::workflow::{memoize, retry};

/// What a call costs, and each of its template's parameters, in the budget's steps.
const CALL_STEPS: usize = 20;

/// Finds a call's template and inputs. Once its node exists, both come from there.
pub fn bind(
    call: Call,
    nodes: &mut NodeStore,
    library: &Library,
    requests: &mut ObjectRequests,
    world: &World,
) -> Result<BoundCall, WaitOrError> {
    if call.control.depth >= MAX_DEPTH {
        return Err(WaitOrError::Error(format!(
            "Maximum recursion depth exceeded: templates may nest {MAX_DEPTH} deep"
        )));
    }
    if nodes.reopened.remove(call.name) {
        rebind(call, nodes, library)?;
    }
    if let Some(node) = nodes.find(call.name) {
        return bind_existing(call, node, Resolver::new(nodes, library));
    }
    let node = draft(call, Resolver::new(nodes, library))?;
    if let Some(reference) = &node.template_ref {
        references::store_late(reference, &mut nodes.workflow.status, requests)?;
    }
    bind_new(call, node, Resolver::new(nodes, library), requests, world)
}

/// A node that says only which template the call names.
pub fn draft(call: Call, resolver: Resolver) -> Result<Node, WaitOrError> {
    let renderer = Renderer::new(resolver, call.env, call.name);
    let mut node = Node {
        template_scope: call.caller_owner().scope(resolver.nodes.workflow.name()),
        node_flag: call.flag,
        ..Node::default()
    };
    match call.callee {
        Callee::Local(name) => node.template_name = renderer.render(name)?,
        Callee::Reference(reference) => node.template_ref = Some(renderer.render_all(reference)?),
        Callee::Inline(_) => {}
    }
    Ok(node)
}

fn bind_existing(call: Call, node: &Node, resolver: Resolver) -> Result<BoundCall, WaitOrError> {
    let Resolver { nodes, library } = resolver;
    let (template, owner) =
        library.template_of(&nodes.workflow.status, call.callee, node, call.caller_owner())?;
    nodes.budget.scan(node_size(node));
    let mut locals = own_variables(call, &template, node, nodes);
    locals.set_inputs(node.inputs.as_deref());
    set_output_paths(call, &template, &mut locals, resolver);
    Ok(BoundCall { template, owner, locals, draft: None })
}

/// Brings the inputs of a node that a retry has reopened up to date with the workflow's parameters.
fn rebind(call: Call, nodes: &mut NodeStore, library: &Library) -> Result<(), WaitOrError> {
    let resolver = Resolver::new(nodes, library);
    let Some(node) = nodes.find(call.name) else { return Ok(()) };
    let (id, Some(mut inputs)) = (node.id.clone(), node.inputs.clone()) else { return Ok(()) };
    let BoundCall { template, mut locals, .. } = bind_existing(call, node, resolver)?;
    rebind_parameters(call, &template.inputs.parameters, &mut inputs.parameters, &mut locals, resolver);
    nodes.get_mut(&id).inputs = Some(inputs);
    Ok(())
}

fn bind_new(
    call: Call,
    mut node: Node,
    resolver: Resolver,
    requests: &mut ObjectRequests,
    world: &World,
) -> Result<BoundCall, WaitOrError> {
    let Resolver { nodes, library } = resolver;
    let (template, owner) =
        library.template_of(&nodes.workflow.status, call.callee, &node, call.caller_owner())?;
    let is_retried = call.retry.is_none() && library.retry_strategy(&template).is_some();
    (node.kind, node.phase) =
        if is_retried { (NodeType::Retry, Phase::Running) } else { kind_and_phase(&template)? };

    let mut locals = own_variables(call, &template, &node, nodes);
    let mut inputs = template.inputs.clone();
    bind_parameters(call, &mut inputs.parameters, &mut locals, resolver, requests)?;
    locals.set_inputs(Some(&inputs));
    set_output_paths(call, &template, &mut locals, resolver);
    inputs.artifacts = bind_artifacts(call, &template, &locals, resolver)?;
    locals.set_input_artifacts(&inputs.artifacts);
    node.inputs = (inputs != Arguments::default()).then(|| inputs.into());

    let env = Env::values(&locals, call.inline_env());
    let renderer = || Renderer::new(resolver, Some(&env), call.name);
    if let Some(name) = template.annotations.get(names::DISPLAY_NAME) {
        node.display_name = renderer().render(name)?;
    }
    if call.is_whole() {
        if replicas::count(&template, &renderer())? > 1 {
            if !world.has_services {
                return Err(WaitOrError::Error(format!("{REPLICAS}: more than one replica needs a cluster")));
            }
            (node.kind, node.phase) = (NodeType::TaskGroup, Phase::Running);
        }
        if template.synchronization.as_ref().is_some_and(Synchronization::has_locks) {
            (node.phase, node.synchronization_status) = (Phase::Pending, Some(LockWait::default()));
        } else if let Some(written) = &template.memoize {
            memoize::look_up(written, &renderer(), resolver, requests)?.apply(&mut node);
        }
    }
    Ok(BoundCall { template, owner, locals, draft: Some(node) })
}

/// The kind of the node that runs `template`, and the phase that it starts in.
fn kind_and_phase(template: &Template) -> Result<(NodeType, Phase), WaitOrError> {
    Ok(match template.kind() {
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
            return Err(WaitOrError::Error(format!("{} templates are not supported", kind.field())));
        }
        None => {
            return Err(WaitOrError::Error(format!("template {:?} has nothing to run", template.name)));
        }
    })
}

/// The variables that a template has by being called, apart from its inputs.
fn own_variables(call: Call, template: &Template, node: &Node, nodes: &NodeStore) -> Locals {
    nodes
        .budget
        .step(CALL_STEPS * (1 + template.inputs.parameters.len() + template.outputs.parameters.len()));
    let mut locals = call.retry.map(|retry| retry.variables.clone()).unwrap_or_default();
    if node.kind == NodeType::Retry {
        locals = retry::variables(0, None);
    }
    locals.set("node.name", call.name);
    // In Argo the entrypoint and every hook are steps with no name.
    if call.caller.is_none() || call.flag.hooked {
        locals.set("steps.name", "");
    }
    // Only steps and DAGs pass their inputs on to other places.
    locals.has_workflow_arguments = call.arguments.is_none() && template.calls().next().is_some();
    if let Some((frame, step)) = call.caller {
        locals.set(format!("{}.name", frame.prefix()), step);
    }
    if template.steps.is_none() && template.dag.is_none() {
        let called = node.template();
        locals.set(
            "pod.name",
            names::pod_name_of(nodes.workflow.name(), &nodes.id_for(call.name), call.name, called),
        );
    }
    for output in &template.outputs.parameters {
        if let Some(source) = output.value_from.as_ref().filter(|source| !source.path.is_empty()) {
            locals.set(format!("outputs.parameters.{}.path", output.name), source.path.as_str());
        }
    }
    locals
}
