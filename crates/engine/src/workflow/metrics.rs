//! `metrics`: turns a workflow's or a template's into samples, when it ends and while it runs.

use jiff::Timestamp;
use podreeve_model::manifest::{GaugeOperation, Metric, Metrics, is_metric_name};
use podreeve_model::status::Phase;
use podreeve_template::{
    TagBody, {self},
};

use super::variables::{Env, Locals, Scope};
use super::{Measure, Pass, Sample, WaitOrError};

impl Pass<'_> {
    /// Measures a node that was unfinished when this walk came to it.
    pub(super) fn measure_node(&mut self, id: &str, metrics: &Metrics, env: &Env) {
        let node = self.node(id);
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
        self.measure(metrics, (node.phase, node.started_at), locals, Some(env));
    }

    pub(super) fn measure_workflow(&mut self) {
        let (spec, status) = (self.spec.clone(), &self.workflow.status);
        if let (Some(metrics), Some(phase), Some(_)) = (&spec.metrics, status.phase, status.started_at) {
            self.outcome = Some(phase).filter(|phase| phase.is_finished()).or(self.outcome);
            self.measure(metrics, (phase, self.workflow.status.started_at), Locals::default(), None);
        }
    }

    fn measure(
        &mut self,
        metrics: &Metrics,
        (phase, started): (Phase, Option<Timestamp>),
        mut locals: Locals,
        env: Option<&Env>,
    ) {
        let started = started.unwrap_or(self.world.now);
        locals.set("status", phase.to_string());
        locals.set("duration", format!("{:.6}", self.world.now.duration_since(started).as_secs_f64()));
        let env = Env::values(&locals, env);
        let due = |metric: &&Metric| {
            phase.is_finished() || metric.gauge.as_ref().is_some_and(|gauge| gauge.realtime)
        };
        for metric in metrics.prometheus.iter().filter(due) {
            match sample(
                metric,
                &self.variables(Some(&env), &metric.name),
                Some(started).filter(|_| !phase.is_finished()),
            ) {
                Ok(None) => {}
                Ok(Some(sample)) => {
                    let labels = sample.labels.iter().map(|(key, value)| key.len() + value.len());
                    let texts = sample.name.len() + sample.help.len() + labels.sum::<usize>();
                    let buckets = metric.histogram.as_ref().map_or(0, |it| size_of_val(&it.buckets[..]));
                    self.budget.prepare(size_of::<Sample>() + texts + buckets);
                    self.plan.samples.push(sample);
                }
                // A gauge's labels may name an output that is still to come.
                Err(_) if !phase.is_finished() => {}
                Err(snag) => {
                    let reason = snag.into_message();
                    self.workflow
                        .status
                        .set_condition("MetricsError", format!("metric {}: {reason}", metric.name));
                }
            }
        }
    }
}

/// `None` if its `when` is false. `running` is the start of what is measured, unless that has ended.
fn sample(metric: &Metric, scope: &Scope, running: Option<Timestamp>) -> Result<Option<Sample>, WaitOrError> {
    if !scope.when(&scope.render(&metric.when)?)? {
        return Ok(None);
    }
    let number = |text: &str| {
        let number = scope.number::<f64>("value", Some(text))?.filter(|number| number.is_finite());
        number.ok_or_else(|| WaitOrError::Fault("its value is not a number".into()))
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
            step if step < 0.0 => return Err(WaitOrError::Fault("a counter cannot go down".into())),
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
            return Err(WaitOrError::Fault("it needs `counter`, `gauge` or `histogram`".into()));
        }
    };
    let label = |label: &podreeve_model::manifest::MetricLabel| {
        Ok((scope.render(&label.key)?, scope.render(&label.value)?))
    };
    let labels = metric.labels.iter().map(label).collect::<Result<_, WaitOrError>>()?;
    let sample = Sample { name: scope.render(&metric.name)?, help: metric.help.clone(), labels, measure };
    if let Some(name) = sample.labels.keys().chain([&sample.name]).find(|name| !is_metric_name(name)) {
        return Err(WaitOrError::Fault(format!("{name:?} is not a valid name")));
    }
    Ok(Some(sample))
}
