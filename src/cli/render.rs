//! `podreeve render`: prints the pods that a workflow would create.

use std::collections::BTreeSet;
use std::process::ExitCode;

use podreeve_model::status::{Cause, Node, NodeType, Phase, Workflow, short_name};
use serde_json::json;

use super::command::CommandResult;
use super::{files, output};
use crate::local::dry_run::{MAX_PODS, RenderedPod, UNKNOWN, render_pods};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    files: files::FileFlags,

    /// YAML documents, or one JSON List
    #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub fn run(arguments: &Arguments) -> CommandResult {
    let files::Loaded { mut workflow, config, objects } = arguments.files.load()?;
    let pods = render_pods(&mut workflow, config, objects);
    if pods.is_empty() && workflow.status.phase.is_some_and(Phase::is_failure) {
        return Err(workflow.status.message.into());
    }
    match arguments.output {
        Format::Yaml => pods.iter().try_for_each(print_document)?,
        Format::Json => {
            let items: Vec<_> = pods.iter().map(|rendered| &rendered.pod).collect();
            output::print_json(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
        }
    }
    warn_of_missing_pods(&workflow, &pods);
    Ok(ExitCode::SUCCESS)
}

fn print_document(RenderedPod { step, script, pod }: &RenderedPod) -> CommandResult<()> {
    let mut text = format!("---\n# Step: {}\n", comment(step));
    if let Some(script) = script {
        text += "# Script:\n";
        text.extend(script.lines().map(|line| format!("#   {}\n", comment(line))));
    }
    Ok(output::print_bytes((text + &serde_saphyr::to_string(pod)?).as_bytes())?)
}

/// Replaces the characters that could end a YAML comment, or that a terminal would act on.
fn comment(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ")
}

fn warn_of_missing_pods(workflow: &Workflow, pods: &[RenderedPod]) {
    let nodes = || workflow.status.nodes.values();
    // A node that failed only because its child did would repeat the child's reason.
    let is_gap = |node: &&Node| match node.phase {
        Phase::Skipped => node.message.contains(UNKNOWN),
        phase => phase.is_failure() && !node.message.is_empty() && node.cause != Some(Cause::ChildFailed),
    };
    // The message of a steps or DAG node already names the step, and an outer node may repeat that message.
    let gap = |node: &Node| match node.kind {
        NodeType::Steps | NodeType::StepGroup | NodeType::Dag => node.message.clone(),
        _ => format!("{}: {}", short_name(node), node.message),
    };
    for gap in nodes().filter(is_gap).map(gap).collect::<BTreeSet<_>>() {
        output::warn(format!("no pods for {gap}"));
    }
    match workflow.status.phase {
        Some(Phase::Succeeded) => {}
        _ if pods.len() == MAX_PODS => output::warn(format!("only the first {MAX_PODS} pods are shown")),
        _ => output::warn("the steps that come after these may have more pods"),
    }
    let mut seen = pods.iter().map(|it| format!("{}{:?}", it.pod, it.script));
    if seen.any(|text| text.contains(UNKNOWN)) || nodes().any(|node| node.message.contains(UNKNOWN)) {
        output::note(format!(
            "each step is taken to succeed, and {UNKNOWN}* stands for what only a run can tell"
        ));
    }
}
