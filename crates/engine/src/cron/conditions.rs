//! A CronWorkflow's `when` and `stopStrategy`, and the `cronworkflow.*` variables that they read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use podreeve_model::manifest::CronWorkflowSpec;
use podreeve_template::{self, Context, TagBody};
use serde_json::{Value, json};

use super::Cron;

const LAST: &str = "cronworkflow.lastScheduledTime";

pub fn may_run(spec: &CronWorkflowSpec, cron: &Cron, now: Timestamp) -> Result<bool, String> {
    let mut when = spec.when.clone();
    // Expressions need `lastScheduledTime` as a time, which a JSON variable cannot hold. So each use of it
    // is replaced with a call of `date`.
    if let Some(last) = cron.status.last_scheduled_time {
        let expressions: Vec<_> = podreeve_template::tags(&spec.when)
            .filter(|tag| matches!(tag.body, TagBody::Expression(_)))
            .collect();
        for tag in expressions.into_iter().rev() {
            when.replace_range(
                tag.range.clone(),
                &spec.when[tag.range].replace(LAST, &format!("date('{last}')")),
            );
        }
    }
    let text = podreeve_template::render(
        &when,
        Context { variables: &variables(cron), now, seed: now.as_second().unsigned_abs() },
    );
    text.and_then(|text| podreeve_template::when(&text)).map_err(|error| format!("when: {error}"))
}

pub fn must_stop(spec: &CronWorkflowSpec, cron: &Cron, now: Timestamp) -> Result<bool, String> {
    let Some(strategy) = spec.stop_strategy.as_ref().filter(|strategy| !strategy.expression.is_empty())
    else {
        return Ok(false);
    };
    let context = Context { variables: &variables(cron), now, seed: 0 };
    podreeve_template::evaluate_bool(&strategy.expression, context)
        .map_err(|error| format!("stopStrategy: {error}"))
}

fn variables(Cron { metadata, status }: &Cron) -> BTreeMap<String, Value> {
    let mut own = BTreeMap::from([
        ("name".to_owned(), json!(metadata.name)),
        ("namespace".to_owned(), json!(metadata.namespace)),
        ("lastScheduledTime".to_owned(), json!(status.last_scheduled_time)),
        ("succeeded".to_owned(), json!(status.succeeded)),
        ("failed".to_owned(), json!(status.failed)),
    ]);
    for (kind, entries) in [("labels", &metadata.labels), ("annotations", &metadata.annotations)] {
        own.insert(format!("{kind}.json"), podreeve_template::go_json(entries).into());
        own.extend(entries.iter().map(|(key, value)| (format!("{kind}.{key}"), json!(value))));
    }
    own.into_iter().map(|(name, value)| (format!("cronworkflow.{name}"), value)).collect()
}
