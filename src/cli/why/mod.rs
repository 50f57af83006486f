//! `podreeve why`: what a workflow or a pod waits for, or why it failed. It changes nothing.

use std::process::ExitCode;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use podreeve_engine::diagnosis::{Finding, SuggestedFlags, processes};
use podreeve_model::text::printable;
use serde_json::{Value, json};

use super::command::CommandResult;
use super::format::ReportFormat;
use super::output;
use super::source::{ArchivedSourceFlags, SourceFlags};
use crate::service::why::{self, Evidence, LingeringPods, PodDiagnosis, WorkflowDiagnosis};
use crate::service::{Cluster, Source};
use crate::terminal::findings::{self, Clock, LookupResult};

#[derive(clap::Args)]
pub struct Arguments {
    /// A workflow's name, @latest, or pod/NAME for any pod
    #[arg(value_name = "WORKFLOW", required_unless_present = "lingering")]
    subject: Option<String>,

    /// Find the pods that are still there though their work is done, whoever made them
    #[arg(long, conflicts_with_all = ["subject", "local"])]
    lingering: bool,

    /// With --lingering, look in every namespace
    #[arg(short = 'A', long, conflicts_with = "subject")]
    all_namespaces: bool,

    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: ReportFormat,

    #[command(flatten)]
    source: ArchivedSourceFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let source = arguments.source.open().await?;
    let flags = suggested_flags(&arguments.source.live);
    let subject = arguments.subject.as_deref();
    let pod =
        subject.and_then(|it| it.split_once('/')).filter(|(kind, _)| matches!(*kind, "po" | "pod" | "pods"));
    let report = match (subject, pod, source.cluster()) {
        (Some(name), None, _) => workflow(&source, name, flags).await?,
        (_, Some((_, name)), Some(cluster)) => one_pod(cluster, name, flags).await?,
        (None, _, Some(cluster)) if arguments.all_namespaces => {
            lingering(&cluster.everywhere(), flags).await?
        }
        (None, _, Some(cluster)) => lingering(cluster, flags).await?,
        (.., None) => return Err("with --local, name a run; only a cluster has pods to ask about".into()),
    };
    let Report { heading, mut summary, findings } = report;
    match arguments.output {
        ReportFormat::Text => {
            output::print(heading)?;
            print_findings(&source, findings).await?;
        }
        ReportFormat::Json => {
            summary["findings"] = why::json::findings(&why::look_up(&source, findings).await);
            output::print_json(&summary)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

struct Report {
    /// What was examined, as text.
    heading: String,
    /// The same, as the fields of a JSON object.
    summary: Value,
    findings: Vec<Finding>,
}

async fn workflow(source: &Source, name: &str, flags: SuggestedFlags) -> CommandResult<Report> {
    let WorkflowDiagnosis { workflow, findings, pods_forbidden } = why::workflow(source, name, flags).await?;
    pods_forbidden.into_iter().for_each(output::warn_pods_forbidden);
    let mut heading = findings::heading(&workflow, &clock());
    if findings.is_empty() && !workflow.status.is_finished() {
        heading += "No step is waiting. The controller's next move is due.\n";
    }
    let summary = why::json::summary(&workflow);
    Ok(Report { heading, summary, findings })
}

async fn one_pod(cluster: &Cluster, name: &str, flags: SuggestedFlags) -> CommandResult<Report> {
    let PodDiagnosis { pod, findings, unreadable_owners } = why::pod(cluster, name, flags).await?;
    warn_of_unreadable_owners(unreadable_owners);
    let phase = pod.pod.status.phase.to_string();
    let owner = pod.owner.map(|owner| format!(", and belongs to {:?} {}", owner.kind, owner.name));
    let heading = printable(&format!("Pod {name} is {phase}{}.", owner.unwrap_or_default())) + "\n";
    let summary = json!({"name": name, "namespace": cluster.namespace(), "phase": phase});
    Ok(Report { heading, summary, findings })
}

async fn lingering(cluster: &Cluster, flags: SuggestedFlags) -> CommandResult<Report> {
    let LingeringPods { mut findings, reserved, examined, unreadable_owners } =
        why::lingering(cluster, flags).await?;
    warn_of_unreadable_owners(unreadable_owners);
    // A cluster may have thousands of such pods, so their logs and processes are not fetched.
    findings.iter_mut().for_each(|finding| finding.lookups.clear());
    let place = match cluster.namespace() {
        "" => "the cluster".into(),
        namespace => format!("namespace {namespace}"),
    };
    let total = Some(reserved.parts().join(", ")).filter(|parts| !parts.is_empty());
    let total = total.map(|parts| format!(" Reserved by them: {parts}.")).unwrap_or_default();
    let heading = format!("Pods that linger in {place}: {} of {examined}.{total}", findings.len());
    Ok(Report { heading: printable(&heading) + "\n", summary: json!({"examined": examined}), findings })
}

fn warn_of_unreadable_owners(count: usize) {
    if count > 0 {
        output::warn(format!("{count} of the pods' owners cannot be read, and are taken to be unfinished"));
    }
}

async fn print_findings(source: &Source, findings: Vec<Finding>) -> CommandResult<()> {
    let (findings, clock) = (why::look_up(source, findings).await, clock());
    for (finding, evidence) in findings {
        let results: Vec<_> = evidence.iter().map(describe).collect();
        output::print(findings::finding(&finding, &results, &clock))?;
    }
    Ok(())
}

fn describe(evidence: &Evidence) -> LookupResult {
    let under_heading = |container: &str, lines: Vec<String>| {
        let indented = lines.iter().map(|line| format!("  {line}"));
        std::iter::once(format!("of container {container}:")).chain(indented).collect()
    };
    match evidence {
        Evidence::Log { container, text } => {
            let without_colours = |line| anstream::adapter::strip_str(line).to_string();
            let lines = match text {
                Ok(text) if text.trim().is_empty() => vec![format!("container {container} wrote nothing")],
                Ok(text) => under_heading(container, text.lines().map(without_colours).collect()),
                Err(error) => vec![format!("not shown: {error}")],
            };
            LookupResult { title: "Log", lines }
        }
        Evidence::Processes { container, inspection } => {
            let lines = match inspection {
                Ok(inspection) => under_heading(container, processes::tree(inspection)),
                Err(error) => vec![format!("not shown: {error}")],
            };
            LookupResult { title: "Processes", lines }
        }
    }
}

fn clock() -> Clock {
    Clock { now: Timestamp::now(), zone: TimeZone::system() }
}

/// The flags that make a suggested command look at the same cluster as this one.
fn suggested_flags(source: &SourceFlags) -> SuggestedFlags {
    let file = source.cluster.kubeconfig.as_ref().map(|path| path.display().to_string());
    let given = [("--context", source.cluster.context.clone()), ("--kubeconfig", file)];
    let given = given.into_iter().filter_map(|(flag, value)| Some(format!(" {flag}={}", quoted(&value?))));
    if source.local { SuggestedFlags::Local } else { SuggestedFlags::Cluster(given.collect()) }
}

/// Quotes the text, if a shell would not take it as one word.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
