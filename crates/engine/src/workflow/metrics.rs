//! `metrics`: turns a workflow's or a template's metrics into samples, when it ends and while it runs.

use jiff::Timestamp;
use podreeve_model::manifest::{GaugeOperation, Metric, MetricLabel, Metrics, is_metric_name};
use podreeve_model::status::{Node, Phase};
use podreeve_template::TagBody;

use crate::workflow::error::WaitOrError;
use crate::workflow::interface::plan::{Measure, Sample};
use crate::workflow::nodes::NodeStore;
use crate::workflow::templates::Library;
use crate::workflow::variables::{Env, Locals, Renderer, Resolver};

pub struct MetricRecorder<'p, 'a> {
    pub nodes: &'p mut NodeStore<'a>,
    pub library: &'p Library<'a>,
    pub samples: &'p mut Vec<Sample>,
}

impl MetricRecorder<'_, '_> {
    /// Measures a node that was unfinished when this walk came to it.
    pub fn measure_node(&mut self, id: &str, metrics: &Metrics, env: &Env) {
        let node = self.nodes.get(id);
        let locals = output_variables(node);
        self.measure(metrics, (node.phase, node.started_at), locals, Some(env));
    }

    pub fn measure_workflow(&mut self) {
        let (spec, status) = (&self.library.spec, &self.nodes.workflow.status);
        if let (Some(metrics), Some(phase), Some(_)) = (&spec.metrics, status.phase, status.started_at) {
            self.nodes.entrypoint_phase =
                Some(phase).filter(|phase| phase.is_finished()).or(self.nodes.entrypoint_phase);
            let entrypoint = self.nodes.find(self.nodes.workflow.name());
            let mut locals = entrypoint.map(output_variables).unwrap_or_default();
            locals.set_inputs(entrypoint.and_then(|node| node.inputs.as_deref()));
            self.measure(metrics, (phase, self.nodes.workflow.status.started_at), locals, None);
        }
    }

    fn measure(
        &mut self,
        metrics: &Metrics,
        (phase, started): (Phase, Option<Timestamp>),
        mut locals: Locals,
        env: Option<&Env>,
    ) {
        let started = started.unwrap_or(self.nodes.now);
        locals.set("status", phase.to_string());
        locals.set("duration", format!("{:.6}", self.nodes.now.duration_since(started).as_secs_f64()));
        let env = Env::values(&locals, env);
        let due = |metric: &&Metric| {
            phase.is_finished() || metric.gauge.as_ref().is_some_and(|gauge| gauge.realtime)
        };
        for metric in metrics.prometheus.iter().filter(due) {
            let renderer = Renderer::new(Resolver::new(self.nodes, self.library), Some(&env), &metric.name);
            match sample(metric, &renderer, Some(started).filter(|_| !phase.is_finished())) {
                Ok(None) => {}
                Ok(Some(sample)) => {
                    let labels = sample.labels.iter().map(|(key, value)| key.len() + value.len());
                    let texts = sample.name.len() + sample.help.len() + labels.sum::<usize>();
                    let buckets = metric.histogram.as_ref().map_or(0, |it| size_of_val(&it.buckets[..]));
                    self.nodes.budget.prepare(size_of::<Sample>() + texts + buckets);
                    self.samples.push(sample);
                }
                // A gauge's labels may name an output that is still to come.
                Err(_) if !phase.is_finished() => {}
                Err(error) => {
                    let reason = error.into_message();
                    self.nodes
                        .workflow
                        .status
                        .set_condition("MetricsError", format!("metric {}: {reason}", metric.name));
                }
            }
        }
    }
}

fn output_variables(node: &Node) -> Locals {
    let mut locals = Locals::default();
    if let Some(outputs) = &node.outputs {
        outputs.exit_code.iter().for_each(|code| locals.set("exitCode", code.as_str()));
        outputs.result.iter().for_each(|result| locals.set("outputs.result", result.as_str()));
        for output in &outputs.parameters {
            locals.set(
                format!("outputs.parameters.{}", output.name),
                output.value.as_deref().unwrap_or_default(),
            );
        }
    }
    locals
}

/// `None` if its `when` is false. `running` is the start of what is measured, unless that has ended.
fn sample(
    metric: &Metric,
    renderer: &Renderer,
    running: Option<Timestamp>,
) -> Result<Option<Sample>, WaitOrError> {
    if !renderer.when(&renderer.render(&metric.when)?)? {
        return Ok(None);
    }
    let number = |text: &str| {
        let number = renderer.number::<f64>("value", Some(text))?.filter(|number| number.is_finite());
        number.ok_or_else(|| WaitOrError::Error("its value is not a number".into()))
    };
    let is_duration = |text: &str| {
        matches!(
            podreeve_template::tags(text).next().map(|tag| tag.body),
            Some(TagBody::Variable("duration" | "workflow.duration"))
        )
    };
    let measure = match (&metric.counter, &metric.gauge, &metric.histogram, running) {
        (_, Some(gauge), _, Some(started)) if is_duration(&gauge.value) => Measure::Running(started),
        (_, _, _, Some(_)) => return Ok(None),
        (Some(counter), _, _, None) => match number(&counter.value)? {
            step if step < 0.0 => return Err(WaitOrError::Error("a counter cannot go down".into())),
            step => Measure::Count(step),
        },
        (_, Some(gauge), _, None) => match gauge.operation {
            GaugeOperation::Set => Measure::Set(number(&gauge.value)?),
            GaugeOperation::Add => Measure::Add(number(&gauge.value)?),
            GaugeOperation::Sub => Measure::Add(-number(&gauge.value)?),
        },
        (_, _, Some(histogram), None) => {
            Measure::Observe(number(&histogram.value)?, histogram.buckets.clone())
        }
        (None, None, None, None) => {
            return Err(WaitOrError::Error("it needs `counter`, `gauge` or `histogram`".into()));
        }
    };
    let label = |label: &MetricLabel| Ok((renderer.render(&label.key)?, renderer.render(&label.value)?));
    let labels = metric.labels.iter().map(label).collect::<Result<_, WaitOrError>>()?;
    let sample = Sample { name: renderer.render(&metric.name)?, help: metric.help.clone(), labels, measure };
    if let Some(name) = sample.labels.keys().chain([&sample.name]).find(|name| !is_metric_name(name)) {
        return Err(WaitOrError::Error(format!("{name:?} is not a valid name")));
    }
    Ok(Some(sample))
}
