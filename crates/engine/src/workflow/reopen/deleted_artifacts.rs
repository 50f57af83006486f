//! Which finished steps must run again, because what is still to run reads artifacts that `artifactGC` has deleted.
//!
//! What has yet to run has no node, so its needs are read from its template. In doubt, a step runs again.

use std::collections::{BTreeMap, BTreeSet};

use podreeve_model::manifest::{Artifact, EXIT_HOOK, GcStrategy, Step, Template};
use podreeve_model::status::{Node, NodeType, Pruning, Workflow, node_name};

/// The stored artifacts that a workflow which starts again cannot rely on.
pub struct DeletedArtifacts(ByKey);

struct ByKey(BTreeMap<String, Vec<Artifact>>);

/// The artifacts that some `from`s and `fromExpression`s may refer to.
#[derive(Default)]
struct References<'w> {
    /// Each word of a reference, paired with each later word. However a reference is written, the step's name and
    /// the artifact's name are among these pairs.
    pairs: BTreeSet<(&'w str, &'w str)>,
    /// Any artifact may be meant, because a name is worked out later or the template is not known.
    any: bool,
}

impl DeletedArtifacts {
    /// An artifact counts even if it is not marked as deleted, since its deletion may be under way. So does one
    /// that another workflow stored, since it is deleted with that workflow.
    pub fn of(workflow: &Workflow) -> Self {
        let lasting =
            workflow.collectable().filter(|(_, _, rule)| rule.strategy == GcStrategy::OnWorkflowDeletion);
        let lasting = ByKey::of(lasting.map(|(_, artifact, _)| artifact));
        let all = workflow.status.nodes.values().flat_map(outputs);
        Self(ByKey::of(all.filter(|artifact| artifact.deletion_rule().is_some() && !lasting.holds(artifact))))
    }

    /// The steps that must run again because an unfinished node reads their artifacts. Those steps may read
    /// deleted artifacts too, so the caller repeats this until it gives `None`.
    pub fn pruning(&self, workflow: &Workflow) -> Option<Pruning> {
        if self.0.0.is_empty() {
            return None;
        }
        let is_lost = |artifact: &&Artifact| self.0.holds(artifact);
        let (finished, open): (Vec<_>, Vec<_>) =
            workflow.status.nodes.values().partition(|node| node.phase.is_finished());
        let pending: BTreeMap<_, _> =
            open.iter().map(|node| (&node.id, References::pending(workflow, node))).collect();
        let everywhere = References::all(workflow);

        // A node keeps its inputs, and the new artifact may have another key. So it starts over.
        let mut again = open;
        again.retain(|node| {
            let inputs = node.inputs.iter().flat_map(|inputs| &inputs.artifacts);
            inputs.filter(is_lost).any(|input| pending[&node.id].include("inputs", &input.name))
        });
        let is_needed = |node: &Node, output: &Artifact| {
            let is_read_by = |caller: &References| {
                caller.include(workflow.tree().step_name(node).unwrap_or_default(), &output.name)
            };
            pending.get(&node.boundary).is_some_and(is_read_by)
                || (!output.global_name.is_empty() && everywhere.include("workflow", &output.global_name))
                || has_own_key(workflow, node, output)
        };
        let in_failed_attempt =
            |node| workflow.tree().ancestors(node).any(|it| it.node_flag.retried && it.phase.is_failure());
        let mut holders = Vec::new();
        for node in finished {
            if !outputs(node).filter(is_lost).any(|output| is_needed(node, output)) || in_failed_attempt(node)
            {
                continue;
            }
            let is_hit = node.memoization_status.as_ref().is_some_and(|cache| cache.hit);
            match node.kind {
                NodeType::Steps | NodeType::Dag if !is_hit => {
                    holders.extend(workflow.tree().ancestors(node).filter(|outer| outer.holds_others()));
                }
                // It has the outputs of its last attempt, which this loop visits too.
                NodeType::Retry if !is_hit => {}
                _ => again.push(node),
            }
        }
        (!again.is_empty() || !holders.is_empty()).then(|| Pruning::plan(workflow, again, holders))
    }
}

impl ByKey {
    fn of<'a>(artifacts: impl Iterator<Item = &'a Artifact>) -> Self {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for artifact in artifacts {
            by_key
                .entry(artifact.location().key().trim_matches('/').into())
                .or_default()
                .push(artifact.clone());
        }
        Self(by_key)
    }

    fn holds(&self, artifact: &Artifact) -> bool {
        let key = format!("{}/", artifact.location().key().trim_matches('/'));
        let around = key.match_indices('/').filter_map(|(end, _)| self.0.get(&key[..end]));
        around.flatten().any(|output| artifact.is_part_of(output))
    }
}

impl<'w> References<'w> {
    /// Those in the part of an unfinished node's template that is still to run.
    fn pending(workflow: &'w Workflow, node: &Node) -> Self {
        let Some(template) = workflow.template_of(node).filter(|it| it.calls().next().is_some()) else {
            return Self { any: true, ..Self::default() };
        };
        let is_done = |name: &str| workflow.node(name).is_some_and(|node| node.phase.is_finished());
        let groups = template.steps.iter().flatten().enumerate();
        let groups = groups.map(|(index, steps)| (node_name::step_group(&node.name, index), steps));
        let mut found = Self::default();
        found.add(&template.outputs.artifacts);
        for (holder, steps) in groups.chain(template.dag.iter().map(|dag| (node.name.clone(), &dag.tasks))) {
            for step in steps {
                let name = node_name::child(&holder, &step.name);
                if !is_done(&holder) && !is_done(&name) {
                    found.add_step(step);
                }
                for (key, hook) in &step.hooks {
                    let own = if key == EXIT_HOOK {
                        node_name::exit_handler(&name)
                    } else {
                        node_name::hook(&name, key)
                    };
                    if !is_done(&own) {
                        found.add(&hook.arguments.artifacts);
                    }
                }
            }
        }
        found
    }

    fn all(workflow: &'w Workflow) -> Self {
        let mut found = Self::default();
        for spec in workflow.running_spec().iter().copied() {
            spec.hooks.values().for_each(|hook| found.add(&hook.arguments.artifacts));
            spec.templates.iter().for_each(|template| found.add_template(template));
        }
        workflow.status.stored_templates.values().for_each(|template| found.add_template(template));
        found
    }

    fn add_template(&mut self, template: &'w Template) {
        self.add(&template.outputs.artifacts);
        template.calls().for_each(|step| self.add_step(step));
    }

    fn add_step(&mut self, step: &'w Step) {
        self.add(&step.arguments.artifacts);
        step.hooks.values().for_each(|hook| self.add(&hook.arguments.artifacts));
        step.inline.iter().for_each(|inline| self.add_template(inline));
    }

    fn add(&mut self, artifacts: &'w [Artifact]) {
        /// The pairs grow as the square of this.
        const MAX_WORDS: usize = 64;
        for text in artifacts.iter().flat_map(|artifact| [&artifact.from, &artifact.from_expression]) {
            let words = text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c));
            let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
            self.any |= words.len() > MAX_WORDS
                || text.matches("{{").count() > 1
                || text.split('[').skip(1).any(|index| !index.starts_with(['\'', '"']));
            for (at, first) in words.iter().enumerate().filter(|_| !self.any) {
                self.pairs.extend(words[at + 1..].iter().map(|later| (*first, *later)));
            }
        }
    }

    /// `owner` is a step's name, `inputs` or `workflow`.
    fn include(&self, owner: &str, artifact: &str) -> bool {
        self.any || self.pairs.contains(&(owner, artifact))
    }
}

fn outputs(node: &Node) -> impl Iterator<Item = &Artifact> {
    node.outputs.iter().flat_map(|outputs| &outputs.artifacts)
}
/// Any step may read a key that the manifest chose, with no `from`.
fn has_own_key(workflow: &Workflow, node: &Node, output: &Artifact) -> bool {
    let mut declared =
        workflow.template_of(node).into_iter().flat_map(|template| &template.outputs.artifacts);
    declared.any(|it| it.name == output.name && !it.location().key().is_empty())
}
