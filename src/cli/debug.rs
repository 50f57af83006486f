//! `podreeve debug`: holds a workflow's steps, enters one, and lets them go.

use std::collections::BTreeSet;
use std::process::ExitCode;

use jiff::{SignedDuration, Timestamp};
use podreeve_engine::pod::{
    Pod, {self},
};
use podreeve_model::manifest::Template;
use podreeve_model::status::{
    HOLDS, Holds, Node, NodeType, Phase, Rule, When, Workflow, short_name, whole_seconds,
};
use podreeve_model::text::printable;
use serde_json::json;

use super::output;
use super::verb::CommandResult;
use crate::service::{
    Cluster, KubeconfigFlags, Source, exec, {self},
};

/// The controller writes a busy workflow several times a second.
const TRIES: usize = 20;
const MAX_NAMED: usize = 10;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("case").multiple(true))]
pub struct Arguments {
    /// Its name, or @latest
    workflow: String,

    /// A step's or a template's name [default: every step]
    step: Option<String>,

    /// Hold the step if its command fails
    #[arg(long, group = "case")]
    on_failure: bool,

    /// Hold the step before its command starts
    #[arg(long, group = "case")]
    before: bool,

    /// Hold the step after its command has ended
    #[arg(long, group = "case")]
    after: bool,

    /// The hold expires this long from now
    #[arg(long = "for", value_name = "DURATION", default_value = "1h", value_parser = duration)]
    #[arg(requires = "case", conflicts_with = "release")]
    lasting: SignedDuration,

    /// Let the step go, and remove its holds; only those of the cases given, if any are
    #[arg(long)]
    release: bool,

    /// Open a shell in the step that is held, or that runs
    #[arg(long, conflicts_with_all = ["case", "release"])]
    shell: bool,

    /// The container for the shell [default: the step's own]
    #[arg(short, long, requires = "shell")]
    container: Option<String>,

    #[command(flatten)]
    cluster: KubeconfigFlags,
}

fn duration(text: &str) -> Result<SignedDuration, &'static str> {
    let duration = super::targets::duration(text).ok().filter(SignedDuration::is_positive);
    duration.ok_or("write it as 90s, 30m or 8h")
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let cluster = Cluster::open(&arguments.cluster).await?;
    let workflow = cluster.workflow(&arguments.workflow).await?;
    check_step(&workflow, arguments.step())?;
    match &arguments.cases()[..] {
        _ if arguments.shell => return arguments.enter(cluster, &workflow).await,
        [] if arguments.release => arguments.release(&cluster, workflow, &When::ALL).await?,
        cases if arguments.release => arguments.release(&cluster, workflow, cases).await?,
        [] => arguments.show(&workflow)?,
        cases => arguments.hold(&cluster, workflow, cases).await?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Arguments {
    fn step(&self) -> &str {
        self.step.as_deref().unwrap_or_default()
    }

    fn cases(&self) -> Vec<When> {
        let asked =
            [(self.before, When::Before), (self.after, When::After), (self.on_failure, When::OnFailure)];
        asked.into_iter().filter_map(|(is_asked, when)| is_asked.then_some(when)).collect()
    }

    /// The unfinished attempts that the step stands for.
    fn attempts<'w>(&self, workflow: &'w Workflow) -> Vec<&'w Node> {
        let pods = workflow.status.nodes.values().filter(|node| node.kind == NodeType::Pod);
        pods.filter(|node| !node.phase.is_finished() && workflow.is_meant(node, self.step())).collect()
    }

    fn show(&self, workflow: &Workflow) -> CommandResult<()> {
        let mut holds = Holds::of(workflow)?;
        holds.tidy(workflow, Timestamp::now());
        let held = self.attempts(workflow).into_iter().filter(|node| node.held_at().is_some());
        let held = held.map(|node| format!("{} is {}\n", short_name(node), printable(&node.message)));
        let lines: String = holds.holds.iter().map(describe).chain(held).collect();
        if lines.is_empty() {
            output::note(format!(
                "{} has no holds; set one with --on-failure, --before or --after",
                workflow.name()
            ));
        }
        Ok(output::print(lines)?)
    }

    async fn hold(&self, cluster: &Cluster, workflow: Workflow, cases: &[When]) -> CommandResult<()> {
        let until = whole_seconds(Timestamp::now()).checked_add(self.lasting)?;
        let rules = || cases.iter().map(|when| Rule { step: self.step().into(), when: *when, until });
        let (workflow, ()) =
            edit(cluster, workflow, |holds, workflow| rules().for_each(|rule| holds.add(workflow, rule)))
                .await?;
        output::print(rules().map(|rule| describe(&rule)).collect::<String>())?;

        let mut late = self.attempts(&workflow);
        late.retain(|node| self.before && node.held_at().is_none());
        late.retain(|node| node.has_had_pod());
        if workflow.status.is_finished() {
            output::warn(format!(
                "{} has ended, so this has an effect only if it is retried",
                workflow.name()
            ));
        } else if !late.is_empty() {
            output::warn(format!("--before comes too late for a step that has its pod: {}", listed(&late)));
        }
        Ok(())
    }

    async fn release(&self, cluster: &Cluster, workflow: Workflow, cases: &[When]) -> CommandResult<()> {
        let release = |holds: &mut Holds, workflow: &Workflow| {
            let before = holds.holds.clone();
            let freed = holds.release(workflow, self.step(), cases).into_iter();
            let freed = freed.map(|node| format!("released {}\n", short_name(node)));
            let removed = before.iter().filter(|rule| !holds.holds.contains(rule));
            let removed = removed.map(|rule| format!("no longer holding {} {}\n", subject(rule), rule.when));
            freed.chain(removed).collect::<String>()
        };
        let (workflow, lines) = edit(cluster, workflow, release).await?;
        if lines.is_empty() {
            output::note(format!(
                "there was nothing to release; `podreeve debug {}` lists the holds",
                workflow.name()
            ));
        }
        Ok(output::print(lines)?)
    }

    async fn enter(&self, cluster: Cluster, workflow: &Workflow) -> CommandResult {
        let (held, mut running): (Vec<_>, Vec<_>) =
            self.attempts(workflow).into_iter().partition(|node| node.held_at().is_some());
        running.retain(|node| node.phase == Phase::Running);
        let node = match (&held[..], &running[..]) {
            ([node], _) | ([], [node]) => node,
            ([], []) => {
                Err("no such step is held or running; --on-failure keeps a step from ending when it fails")?
            }
            ([], several) | (several, _) => Err(format!("name one step of these: {}", listed(several)))?,
        };
        let (client, attempt) = (cluster.client().clone(), workflow.state.attempt(&node.id));
        let is_its = |pod: &Pod| pod.stamp().is_some_and(|stamp| pod.attempt(&stamp) == attempt);
        let pod = Source::Cluster(cluster).pods(workflow).await?.into_iter().find(is_its);
        let pod = pod.ok_or_else(|| format!("the pod of {} has gone", short_name(node)))?;

        let wrapped = pod.stamp().unwrap_or_default().roles;
        let default = pod.metadata.annotations.get(pod::DEFAULT_CONTAINER).map_or(pod::MAIN, String::as_str);
        let container = self.container.as_deref().unwrap_or(default);
        if !wrapped.contains_key(container) {
            let names = wrapped.into_keys().collect::<Vec<_>>().join(", ");
            Err(format!(
                "container {container:?} is not one that Podreeve runs in this step; those are {names}"
            ))?;
        }
        output::note(format!(
            "entering {} (pod {}, container {container})",
            short_name(node),
            pod.metadata.name
        ));
        let code = exec::shell(&client, &pod, container).await?;
        if node.held_at().is_some() {
            output::note("leaving the shell does not end the hold; --release does");
        }
        Ok(code.into())
    }
}

/// Stores a change of the annotation, and makes it afresh if the workflow has changed meanwhile.
async fn edit<T>(
    cluster: &Cluster,
    mut workflow: Workflow,
    change: impl Fn(&mut Holds, &Workflow) -> T,
) -> CommandResult<(Workflow, T)> {
    for _ in 0..TRIES {
        let mut holds =
            Holds::of(&workflow).map_err(|error| format!("{error}; correct it or remove it first"))?;
        holds.tidy(&workflow, Timestamp::now());
        holds.uid.clone_from(&workflow.metadata.uid);
        let result = change(&mut holds, &workflow);
        let (version, annotation) = (&workflow.metadata.resource_version, holds.to_annotation());
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": {HOLDS: annotation}}});
        match cluster.patch_workflow(&workflow, &patch).await {
            Err(service::Error::Conflict(_)) => workflow = cluster.workflow(workflow.name()).await?,
            stored => return Ok((stored?, result)),
        }
    }
    Err(format!("{} changed {TRIES} times while its holds were being written; try again", workflow.name())
        .into())
}

/// A slip in the name would otherwise hold nothing, in silence.
fn check_step(workflow: &Workflow, step: &str) -> Result<(), String> {
    let own = workflow.running_spec().into_iter().flat_map(|spec| &spec.templates);
    let mut templates: Vec<&Template> =
        own.chain(workflow.status.stored_templates.values().map(|it| &**it)).collect();
    let mut names = BTreeSet::new();
    while let Some(template) = templates.pop() {
        names.extend(template.calls().map(|call| call.name.as_str()).chain([template.name.as_str()]));
        names.extend(template.calls().filter_map(|call| Some(call.template_ref.as_ref()?.template.as_str())));
        templates.extend(template.calls().filter_map(|call| call.inline.as_deref()));
    }
    names.remove("");
    let stem = step.split('(').next().unwrap_or_default();
    // Until it starts, the templates that it refers to are not known.
    let refers = || workflow.written_spec().to_string().to_lowercase().contains("templateref");
    if step.is_empty()
        || names.contains(stem)
        || workflow.status.nodes.values().any(|node| workflow.is_meant(node, step))
        || (workflow.status.nodes.is_empty() && refers())
    {
        return Ok(());
    }
    let mut names: Vec<_> = names.into_iter().collect();
    names.sort_by_key(|name| strsim::levenshtein(name, stem));
    names.truncate(MAX_NAMED);
    Err(format!("{} has no step or template {step:?}; the nearest are {}", workflow.name(), names.join(", ")))
}

fn subject(rule: &Rule) -> String {
    if rule.step.is_empty() { "each step".into() } else { printable(&rule.step) }
}

fn describe(rule: &Rule) -> String {
    format!("holding {} {}, until {}\n", subject(rule), rule.when, rule.until)
}

/// Steps in different places can have one name, and then only their ids tell them apart.
fn listed(nodes: &[&Node]) -> String {
    let is_shared =
        |node: &Node| nodes.iter().filter(|other| other.display_name == node.display_name).count() > 1;
    let name = |node: &&Node| if is_shared(node) { node.id.clone() } else { node.display_name.clone() };
    let names = nodes.iter().take(MAX_NAMED).map(name).collect::<Vec<_>>().join(", ");
    match nodes.len().saturating_sub(MAX_NAMED) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}
