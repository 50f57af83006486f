//! Tells what a workflow's running steps use now, and what its templates have used beside what they asked for.
//!
//! The live figures come from the kernel, through each container's executor, so they need no metrics server.

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use podreeve_engine::diagnosis::outline::Outline;
use podreeve_engine::pod::{Pod, Role};
use podreeve_model::manifest::memory_quantity;
use podreeve_model::status::{Node, NodeId, NodeProgress, Phase, Workflow};
use podreeve_protocol::{Inspection, Usage};
use serde::{Deserialize, Serialize};

use super::exec::ExecError;
use super::server_client::escape;
use super::{Cluster, Error, Source};

/// Rates need two samples, at least this far apart.
pub const INTERVAL: Duration = Duration::from_secs(1);
const MAX_CONCURRENT_INSPECTIONS: usize = 16;

/// Scripts rely on these fields, so they may only be added to.
#[derive(Serialize, Deserialize)]
pub struct Top {
    pub name: String,
    pub phase: Phase,
    pub steps: Vec<RunningStep>,
    pub templates: Vec<TemplateUsage>,
}

/// Of a step's main containers together.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunningStep {
    pub name: String,
    pub pod: String,
    pub cpu_cores: Option<f64>,
    pub memory_bytes: Option<u64>,
    pub memory_limit_bytes: Option<u64>,
    pub read_bytes_per_second: Option<u64>,
    pub written_bytes_per_second: Option<u64>,
    pub idle_seconds: Option<f64>,
    pub progress: Option<String>,
    /// Why it could not be measured.
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TemplateUsage {
    pub name: String,
    pub attempts: u32,
    pub out_of_memory: u32,
    pub peak_memory_bytes: u64,
    pub memory_request_bytes: Option<u64>,
    pub memory_limit_bytes: Option<u64>,
    pub cpu_cores: f64,
    pub cpu_request_cores: Option<f64>,
    pub suggested_requests: Requests,
}

/// As Kubernetes' quantities.
#[derive(Serialize, Deserialize)]
pub struct Requests {
    pub cpu: String,
    pub memory: String,
}

/// Measures one workflow, again and again.
#[derive(Default)]
pub struct Sampler {
    /// The last sample of each step, by its pod's UID and its node, since a reused pod runs several.
    earlier: HashMap<(String, NodeId), Usage>,
}

impl Sampler {
    /// The first call takes two samples, and so takes [`INTERVAL`].
    pub async fn top(&mut self, source: &Source, workflow: &Workflow) -> Result<Top, Error> {
        if let Some(server) = source.cluster().and_then(Cluster::through_server) {
            let [namespace, name] = [&*workflow.metadata.namespace, workflow.name()].map(escape);
            return server.get(&format!("/api/v1/workflows/{namespace}/{name}/top")).await;
        }
        let (is_first, mut steps) = (self.earlier.is_empty(), Vec::new());
        if !workflow.status.is_finished() {
            let pods = source.pods(workflow).await?;
            steps = self.sample(source, workflow, &pods).await;
            if is_first && !self.earlier.is_empty() {
                tokio::time::sleep(INTERVAL).await;
                steps = self.sample(source, workflow, &pods).await;
            }
        }
        let phase = workflow.status.phase.unwrap_or_default();
        Ok(Top { name: workflow.name().into(), phase, steps, templates: templates(workflow) })
    }

    pub(super) async fn sample(
        &mut self,
        source: &Source,
        workflow: &Workflow,
        pods: &[Pod],
    ) -> Vec<RunningStep> {
        let outline = Outline::new(workflow, pods);
        let unfinished = outline.in_order().into_iter().filter(|node| !node.phase.is_finished());
        let with_pods = unfinished.filter_map(|node| Some((node, outline.pod(node)?)));
        let running: Vec<_> = with_pods.filter(|(_, pod)| !running_mains(pod).is_empty()).collect();
        let samples: Vec<_> = running.iter().map(|(_, pod)| measure(source, pod)).collect();
        let samples: Vec<_> = stream::iter(samples).buffered(MAX_CONCURRENT_INSPECTIONS).collect().await;

        let earlier = std::mem::take(&mut self.earlier);
        let step = |((node, pod), sample): ((&Node, &Pod), Result<Usage, ExecError>)| {
            let limits = running_mains(pod).into_iter().map(|main| Some(pod.memory(&main)?.limit));
            let step = RunningStep {
                name: outline.label(node),
                pod: pod.metadata.name.clone(),
                memory_limit_bytes: limits.sum(),
                progress: NodeProgress::parse(&node.progress)
                    .filter(|it| it.total > 1)
                    .map(|it| it.to_string()),
                ..RunningStep::default()
            };
            match sample {
                Ok(now) => {
                    let key = (pod.metadata.uid.clone(), node.id.clone());
                    self.earlier.insert(key.clone(), now);
                    step.with(now, earlier.get(&key))
                }
                Err(error) => RunningStep { error: Some(error.to_string()), ..step },
            }
        };
        running.into_iter().zip(samples).map(step).collect()
    }
}

impl RunningStep {
    fn with(self, now: Usage, earlier: Option<&Usage>) -> Self {
        let per_second = |total: fn(&Usage) -> u64| {
            let earlier = earlier?;
            let millis = u64::try_from(now.time.checked_sub(earlier.time)?).ok()?;
            total(&now).saturating_sub(total(earlier)).saturating_mul(1000).checked_div(millis)
        };
        Self {
            cpu_cores: per_second(|it| it.cpu_millis).map(thousandths),
            memory_bytes: Some(now.memory_bytes),
            read_bytes_per_second: per_second(|it| it.read_bytes),
            written_bytes_per_second: per_second(|it| it.written_bytes),
            idle_seconds: now.idle_millis.map(thousandths),
            ..self
        }
    }
}

fn running_mains(pod: &Pod) -> Vec<String> {
    let runs = |name: &String| pod.container(name).is_some_and(|status| status.state.running.is_some());
    let roles = pod.attempt_info().unwrap_or_default().roles.into_iter();
    roles.filter(|(name, role)| *role == Role::Main && runs(name)).map(|(name, _)| name).collect()
}

async fn measure(source: &Source, pod: &Pod) -> Result<Usage, ExecError> {
    let mut sum = Usage::default();
    for container in running_mains(pod) {
        let usage = usage_of(&source.inspect(pod, &container).await?);
        sum = Usage {
            time: usage.time,
            cpu_millis: sum.cpu_millis.saturating_add(usage.cpu_millis),
            memory_bytes: sum.memory_bytes.saturating_add(usage.memory_bytes),
            read_bytes: sum.read_bytes.saturating_add(usage.read_bytes),
            written_bytes: sum.written_bytes.saturating_add(usage.written_bytes),
            idle_millis: sum.idle_millis.into_iter().chain(usage.idle_millis).min(),
        };
    }
    Ok(sum)
}

/// The executor of a pod that an earlier release started gives only each process's figures.
fn usage_of(inspection: &Inspection) -> Usage {
    let processes = || inspection.processes.iter();
    inspection.usage.unwrap_or_else(|| Usage {
        time: Timestamp::now().as_millisecond(),
        cpu_millis: processes().map(|it| it.cpu_millis).fold(0, u64::saturating_add),
        memory_bytes: processes().map(|it| it.resident_bytes).fold(0, u64::saturating_add),
        ..Usage::default()
    })
}

/// Each template of which an attempt has ended.
pub fn templates(workflow: &Workflow) -> Vec<TemplateUsage> {
    let all = workflow.state.usage.iter().map(|(name, usage)| TemplateUsage {
        name: name.clone(),
        attempts: usage.attempts,
        out_of_memory: usage.out_of_memory,
        peak_memory_bytes: usage.peak_memory_bytes,
        memory_request_bytes: usage.memory_request_bytes,
        memory_limit_bytes: usage.memory_limit_bytes,
        cpu_cores: thousandths(usage.cpu_millicores),
        cpu_request_cores: usage.cpu_request_millicores.map(thousandths),
        suggested_requests: Requests {
            cpu: format!("{}m", usage.suggested_cpu_millicores()),
            memory: memory_quantity(usage.suggested_memory_bytes()),
        },
    });
    all.collect()
}

fn thousandths(count: u64) -> f64 {
    count as f64 / 1000.0
}
