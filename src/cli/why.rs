//! `podreeve why`: what a workflow or a pod waits for, or why it failed. It changes nothing.

use std::process::ExitCode;

use futures::future::join_all;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use podreeve_engine::diagnosis::lingering::{ExaminedPod, OwnerKind, PATIENCE, Reserved};
use podreeve_engine::diagnosis::{
    Facts, Finding, Lookup, SuggestedFlags, processes, {self},
};
use podreeve_protocol::Inspection;

use super::output;
use super::verb::{CommandResult, SourceFlags};
use crate::kubernetes::kinds::PODS;
use crate::service::{
    Cluster, Selector, Source, {self},
};
use crate::terminal::findings::{
    Clock, LookupResult, {self},
};

const LOG_LINES: usize = 10;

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

    #[command(flatten)]
    place: SourceFlags,
}

pub async fn run(arguments: Arguments) -> CommandResult {
    let source = arguments.place.open().await?;
    let facts = Facts { now: Timestamp::now(), flags: flags(&arguments.place), ..Facts::default() };
    let subject = arguments.subject.as_deref();
    let pod =
        subject.and_then(|it| it.split_once('/')).filter(|(kind, _)| matches!(*kind, "po" | "pod" | "pods"));
    match (subject, pod, source.cluster()) {
        (Some(name), None, _) => workflow(&source, name, facts).await?,
        (_, Some((_, name)), Some(cluster)) => one_pod(&source, cluster, name, facts).await?,
        (None, _, Some(cluster)) if arguments.all_namespaces => {
            lingering(&cluster.everywhere(), facts).await?
        }
        (None, _, Some(cluster)) => lingering(cluster, facts).await?,
        (.., None) => return Err("with --local, name a run; only a cluster has pods to ask about".into()),
    }
    Ok(ExitCode::SUCCESS)
}

async fn workflow(source: &Source, name: &str, mut facts: Facts) -> CommandResult<()> {
    let workflow = source.workflow(name).await?;
    let pods = super::timeline::pods_if_allowed(source, &workflow).await?;
    if let Some(cluster) = source.cluster() {
        cluster.investigate(&workflow, &pods, &mut facts).await;
    }
    let findings = diagnosis::of_workflow(&workflow, &pods, &facts);
    output::print(findings::heading(&workflow, &clock()))?;
    if findings.is_empty() && !workflow.status.is_finished() {
        output::print("No step is waiting. The controller's next move is due.\n")?;
    }
    show(source, findings).await
}

async fn one_pod(source: &Source, cluster: &Cluster, name: &str, mut facts: Facts) -> CommandResult<()> {
    let resident = ExaminedPod::read(&cluster.get(PODS, name).await?)?;
    let (pod, mut findings) = (&resident.pod, Vec::new());
    let ours =
        resident.owner.as_ref().filter(|owner| owner.kind == OwnerKind::Workflow && pod.stamp().is_some());
    if let Some(owner) = ours
        && let Ok(workflow) = cluster.workflow(&owner.name).await
        && workflow.metadata.uid == owner.uid
    {
        cluster.investigate(&workflow, std::slice::from_ref(pod), &mut facts).await;
        findings = diagnosis::of_step(&workflow, pod, &facts);
    }
    let residents = std::slice::from_ref(&resident);
    findings.extend(lingerers(cluster, residents, &mut facts).await.into_iter().map(|(_, finding)| finding));
    if findings.is_empty() {
        findings.push(resident.describe());
    }
    let owner =
        resident.owner.as_ref().map(|owner| format!(", and belongs to {:?} {}", owner.kind, owner.name));
    let heading = format!("Pod {name} is {}{}.", pod.status.phase, owner.unwrap_or_default());
    output::print(podreeve_model::text::printable(&heading) + "\n")?;
    show(source, findings).await
}

async fn lingering(cluster: &Cluster, mut facts: Facts) -> CommandResult<()> {
    let pods = cluster.list(PODS, &Selector::default()).await?;
    let residents = pods.iter().map(ExaminedPod::read).collect::<Result<Vec<_>, _>>()?;
    let mut found = lingerers(cluster, &residents, &mut facts).await;
    found
        .retain(|(_, finding)| finding.since.is_none_or(|since| facts.now.duration_since(since) >= PATIENCE));
    found.sort_by_key(|(_, finding)| finding.since);

    let mut reserved = Reserved::default();
    found.iter().for_each(|(resident, _)| reserved.add(&resident.reserved));
    let place = match cluster.namespace() {
        "" => "the cluster".into(),
        namespace => format!("namespace {namespace}"),
    };
    let total = Some(reserved.parts().join(", ")).filter(|parts| !parts.is_empty());
    let total = total.map(|parts| format!(" Reserved by them: {parts}.")).unwrap_or_default();
    let heading = format!("Pods that linger in {place}: {} of {}.{total}", found.len(), residents.len());
    output::print(podreeve_model::text::printable(&heading) + "\n")?;
    let clock = clock();
    Ok(found.iter().try_for_each(|(_, finding)| output::print(findings::finding(finding, &[], &clock)))?)
}

async fn lingerers<'a>(
    cluster: &Cluster,
    residents: &'a [ExaminedPod],
    facts: &mut Facts,
) -> Vec<(&'a ExaminedPod, Finding)> {
    let deleted = residents.iter().map(|resident| &resident.pod).filter(|pod| pod.is_deleted());
    let (hosts, (fates, unread), refusals) =
        tokio::join!(cluster.hosts(deleted), cluster.fates(residents), cluster.refusal_events());
    facts.add_events(&refusals);
    facts.hosts = hosts;
    if unread > 0 {
        output::warn(format!("{unread} of the pods' owners cannot be read, and are taken to be unfinished"));
    }
    let fate = |resident: &ExaminedPod| fates.get(&resident.owner.as_ref()?.uid);
    residents.iter().filter_map(|it| Some((it, it.lingers(fate(it), facts)?))).collect()
}

async fn show(source: &Source, findings: Vec<Finding>) -> CommandResult<()> {
    let looks =
        findings.iter().map(|finding| join_all(finding.probes.iter().map(|probe| look(source, probe))));
    let (looks, clock) = (join_all(looks).await, clock());
    for (mut finding, looks) in findings.into_iter().zip(looks) {
        let (lookup_results, inspections): (Vec<_>, Vec<_>) = looks.into_iter().unzip();
        processes::reconsider(&mut finding, &inspections.iter().map(Option::as_ref).collect::<Vec<_>>());
        output::print(findings::finding(&finding, &lookup_results, &clock))?;
    }
    Ok(())
}

/// A look that fails is shown as such, and the diagnosis stands without it.
async fn look(source: &Source, probe: &Lookup) -> (LookupResult, Option<Inspection>) {
    let headed = |container: &str, lines: Vec<String>| {
        std::iter::once(format!("of container {container}:"))
            .chain(lines.iter().map(|line| format!("  {line}")))
            .collect()
    };
    match (probe, source.cluster()) {
        (Lookup::Log { pod, container }, _) => {
            let lines = match source.log(pod, container, Some(LOG_LINES)).await {
                Ok(log) if log.trim().is_empty() => vec![format!("container {container} wrote nothing")],
                Ok(log) => headed(
                    container,
                    log.lines().map(|line| anstream::adapter::strip_str(line).to_string()).collect(),
                ),
                Err(error) => vec![format!("not shown: {error}")],
            };
            (LookupResult { title: "Log", lines }, None)
        }
        (Lookup::Processes { pod, container }, Some(cluster)) => {
            let inspection = service::exec::inspect(cluster.client(), pod, container).await;
            let lines = match &inspection {
                Ok(inspection) => headed(container, processes::tree(inspection)),
                Err(error) => vec![format!("not shown: {error}")],
            };
            (LookupResult { title: "Processes", lines }, inspection.ok())
        }
        (Lookup::Processes { .. }, None) => (LookupResult { title: "Processes", lines: Vec::new() }, None),
    }
}

fn clock() -> Clock {
    Clock { now: Timestamp::now(), zone: TimeZone::system() }
}

fn flags(place: &SourceFlags) -> SuggestedFlags {
    let file = place.cluster.kubeconfig.as_ref().map(|path| path.display().to_string());
    let given = [("--context", place.cluster.context.clone()), ("--kubeconfig", file)];
    let given = given.into_iter().filter_map(|(flag, value)| Some(format!(" {flag}={}", quoted(&value?))));
    if place.local { SuggestedFlags::Local } else { SuggestedFlags::Cluster(given.collect()) }
}

/// As one word of a shell's.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
