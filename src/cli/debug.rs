//! `podreeve debug`: holds a workflow's steps, enters one, and lets them go.

use std::process::ExitCode;

use jiff::SignedDuration;
use podreeve_model::status::{HoldRule, HoldWhen, Node, Workflow, short_name};
use podreeve_model::text::printable;

use super::command::CommandResult;
use super::source::ClusterFlags;
use super::{output, selection, shell};
use crate::service::Cluster;
use crate::service::debug::{self, HoldList, HoldsAdded, Released, ShellTarget};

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
    cluster: ClusterFlags,
}

fn duration(text: &str) -> Result<SignedDuration, &'static str> {
    let duration = selection::duration(text).ok().filter(SignedDuration::is_positive);
    duration.ok_or("write it as 90s, 30m or 8h")
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let cluster = arguments.cluster.open().await?;
    let workflow = debug::workflow_with_step(&cluster, &arguments.workflow, arguments.step()).await?;
    match arguments.cases()[..] {
        _ if arguments.shell => return arguments.open_shell(&cluster, &workflow).await,
        _ if arguments.release => arguments.release(&cluster, workflow).await?,
        [] => arguments.list(&workflow)?,
        _ => arguments.hold(&cluster, workflow).await?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Arguments {
    fn step(&self) -> &str {
        self.step.as_deref().unwrap_or_default()
    }

    fn cases(&self) -> Vec<HoldWhen> {
        let asked = [
            (self.before, HoldWhen::Before),
            (self.after, HoldWhen::After),
            (self.on_failure, HoldWhen::OnFailure),
        ];
        asked.into_iter().filter_map(|(is_asked, when)| is_asked.then_some(when)).collect()
    }

    fn list(&self, workflow: &Workflow) -> CommandResult<()> {
        let HoldList { rules, held } = debug::list(workflow, self.step())?;
        if rules.is_empty() && held.is_empty() {
            let name = workflow.name();
            output::note(format!("{name} has no holds; set one with --on-failure, --before or --after"));
        }
        let describe_held = |node: &Node| format!("{} is {}\n", short_name(node), printable(&node.message));
        let lines = rules.iter().map(describe).chain(held.into_iter().map(describe_held));
        Ok(output::print(lines.collect::<String>())?)
    }

    async fn hold(&self, cluster: &Cluster, workflow: Workflow) -> CommandResult<()> {
        let HoldsAdded { rules, warning } =
            debug::hold(cluster, workflow, self.step(), &self.cases(), self.lasting).await?;
        output::print(rules.iter().map(describe).collect::<String>())?;
        warning.into_iter().for_each(output::warn);
        Ok(())
    }

    async fn release(&self, cluster: &Cluster, workflow: Workflow) -> CommandResult<()> {
        let name = workflow.name().to_owned();
        let Released { steps, rules } = debug::release(cluster, workflow, self.step(), &self.cases()).await?;
        if steps.is_empty() && rules.is_empty() {
            output::note(format!("there was nothing to release; `podreeve debug {name}` lists the holds"));
        }
        let steps = steps.iter().map(|step| format!("released {step}\n"));
        let rules = rules.iter().map(|rule| format!("no longer holding {} {}\n", subject(rule), rule.when));
        Ok(output::print(steps.chain(rules).collect::<String>())?)
    }

    async fn open_shell(&self, cluster: &Cluster, workflow: &Workflow) -> CommandResult {
        let ShellTarget { node, pod, container } =
            debug::shell_target(cluster, workflow, self.step(), self.container.as_deref()).await?;
        output::note(format!(
            "entering {} (pod {}, container {container})",
            short_name(node),
            pod.metadata.name
        ));
        let code = shell::attach(cluster, &pod, &container).await?;
        if node.held_at().is_some() {
            output::note("leaving the shell does not end the hold; --release does");
        }
        Ok(code.into())
    }
}

fn subject(rule: &HoldRule) -> String {
    if rule.step.is_empty() { "each step".into() } else { printable(&rule.step) }
}

fn describe(rule: &HoldRule) -> String {
    format!("holding {} {}, until {}\n", subject(rule), rule.when, rule.until)
}
