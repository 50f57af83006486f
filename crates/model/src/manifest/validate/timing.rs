//! The rules for deadlines, retries, parallelism and clean-up times.

use super::collector::Problems;
use super::scope::VisibleNames;
use super::{tags, values};
use crate::manifest::{Path, ProblemKind, RetryStrategy, Template, WorkflowSpec};

const RETRY_POLICIES: [&str; 4] = ["Always", "OnFailure", "OnError", "OnTransientError"];

pub(super) fn check_workflow(
    problems: &mut Problems,
    spec: &WorkflowSpec,
    path: &Path,
    scope: &VisibleNames,
) {
    check_parallelism(problems, spec.parallelism, path);
    check_retry_strategy(problems, spec.retry_strategy.as_ref(), path, scope);
    if let Some(gc) = &spec.pod_gc {
        let path = path.field("podGC").field("deleteDelayDuration");
        values::check_duration(problems, &gc.delete_delay_duration, path, ProblemKind::Doubtful);
    }
    let ttl = spec.ttl_strategy.clone().unwrap_or_default();
    let in_ttl = |field| path.field("ttlStrategy").field(field);
    for (seconds, path) in [
        (spec.active_deadline_seconds, path.field("activeDeadlineSeconds")),
        (ttl.seconds_after_completion, in_ttl("secondsAfterCompletion")),
        (ttl.seconds_after_success, in_ttl("secondsAfterSuccess")),
        (ttl.seconds_after_failure, in_ttl("secondsAfterFailure")),
    ] {
        if seconds.is_some_and(i64::is_negative) {
            problems.doubtful(path, "a negative time has always passed already");
        }
    }
}

pub(super) fn check_template(
    problems: &mut Problems,
    template: &Template,
    path: &Path,
    scope: &VisibleNames,
) {
    check_parallelism(problems, template.parallelism, path);
    check_retry_strategy(problems, template.retry_strategy.as_ref(), path, scope);
    for (field, timeout) in [("timeout", &template.timeout), ("pendingTimeout", &template.pending_timeout)] {
        if let Ok(seconds) = timeout.parse::<i64>() {
            problems.invalid(path.field(field), "a timeout needs a unit").help(format!("write `{seconds}s`"));
        } else {
            values::check_duration(problems, timeout, path.field(field), ProblemKind::Invalid);
        }
    }
    if let Some(seconds) = &template.active_deadline_seconds {
        values::check_count(problems, seconds, path.field("activeDeadlineSeconds"), ProblemKind::Invalid);
    }
    if let Some(duration) = template.suspend.as_ref().and_then(|suspend| suspend.duration.as_ref()) {
        values::check_duration(
            problems,
            duration,
            path.field("suspend").field("duration"),
            ProblemKind::Doubtful,
        );
    }
}

fn check_parallelism(problems: &mut Problems, limit: Option<i64>, path: &Path) {
    if limit.is_some_and(|limit| limit < 1) {
        problems
            .invalid(path.field("parallelism"), "with a parallelism below 1 nothing could start")
            .help("leave it out to have no limit");
    }
}

/// A bad limit or backoff is only doubtful, because a run reads them only once a step has failed.
fn check_retry_strategy(
    problems: &mut Problems,
    strategy: Option<&RetryStrategy>,
    path: &Path,
    scope: &VisibleNames,
) {
    let Some(strategy) = strategy else { return };
    let path = path.field("retryStrategy");
    if !strategy.retry_policy.is_empty() {
        values::check_one_of(problems, &strategy.retry_policy, &RETRY_POLICIES, path.field("retryPolicy"));
    }
    if let Some(limit) = &strategy.limit {
        values::check_count(problems, limit, path.field("limit"), ProblemKind::Doubtful);
    }
    tags::check_expression(problems, &strategy.expression, &path.field("expression"), scope);

    let Some(backoff) = &strategy.backoff else { return };
    let path = path.field("backoff");
    if let Some(factor) = &backoff.factor {
        values::check_count(problems, factor, path.field("factor"), ProblemKind::Doubtful);
    }
    for (field, duration) in
        [("duration", &backoff.duration), ("cap", &backoff.cap), ("maxDuration", &backoff.max_duration)]
    {
        values::check_duration(
            problems,
            duration.as_deref().unwrap_or_default(),
            path.field(field),
            ProblemKind::Doubtful,
        );
    }
}
