//! The rules for deadlines, retries, parallelism and clean-up times.

use super::scope::VisibleNames;
use super::{Validator, has_tag};
use crate::manifest::problem::Quoted;
use crate::manifest::{Path, ProblemKind, RetryStrategy, Template, WorkflowSpec, parse_duration};

const RETRY_POLICIES: [&str; 4] = ["Always", "OnFailure", "OnError", "OnTransientError"];

impl Validator<'_> {
    pub(super) fn workflow_timing(&mut self, spec: &WorkflowSpec, path: &Path, scope: &VisibleNames) {
        self.parallelism(spec.parallelism, path);
        self.retry(spec.retry_strategy.as_ref(), path, scope);
        if let Some(gc) = &spec.pod_gc {
            let path = path.field("podGC").field("deleteDelayDuration");
            self.duration(&gc.delete_delay_duration, path, ProblemKind::Doubtful);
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
                self.doubtful(path, "a negative time has always passed already");
            }
        }
    }

    pub(super) fn template_timing(&mut self, template: &Template, path: &Path, scope: &VisibleNames) {
        self.parallelism(template.parallelism, path);
        self.retry(template.retry_strategy.as_ref(), path, scope);
        for (field, timeout) in
            [("timeout", &template.timeout), ("pendingTimeout", &template.pending_timeout)]
        {
            if let Ok(seconds) = timeout.parse::<i64>() {
                self.invalid(path.field(field), "a timeout needs a unit").help(format!("write `{seconds}s`"));
            } else {
                self.duration(timeout, path.field(field), ProblemKind::Invalid);
            }
        }
        if let Some(seconds) = &template.active_deadline_seconds {
            self.count(seconds, path.field("activeDeadlineSeconds"), ProblemKind::Invalid);
        }
        if let Some(duration) = template.suspend.as_ref().and_then(|suspend| suspend.duration.as_ref()) {
            self.duration(duration, path.field("suspend").field("duration"), ProblemKind::Doubtful);
        }
    }

    fn parallelism(&mut self, limit: Option<i64>, path: &Path) {
        if limit.is_some_and(|limit| limit < 1) {
            self.invalid(path.field("parallelism"), "with a parallelism below 1 nothing could start")
                .help("leave it out to have no limit");
        }
    }

    /// Only a step that fails reads its limit and its back-off.
    fn retry(&mut self, strategy: Option<&RetryStrategy>, path: &Path, scope: &VisibleNames) {
        let Some(strategy) = strategy else { return };
        let path = path.field("retryStrategy");
        if !strategy.retry_policy.is_empty() {
            self.one_of(&strategy.retry_policy, &RETRY_POLICIES, path.field("retryPolicy"));
        }
        if let Some(limit) = &strategy.limit {
            self.count(limit, path.field("limit"), ProblemKind::Doubtful);
        }
        self.expression(&strategy.expression, &path.field("expression"), scope);

        let Some(backoff) = &strategy.backoff else { return };
        let path = path.field("backoff");
        if let Some(factor) = &backoff.factor {
            self.count(factor, path.field("factor"), ProblemKind::Doubtful);
        }
        for (field, duration) in
            [("duration", &backoff.duration), ("cap", &backoff.cap), ("maxDuration", &backoff.max_duration)]
        {
            self.duration(duration.as_deref().unwrap_or_default(), path.field(field), ProblemKind::Doubtful);
        }
    }

    fn duration(&mut self, written: &str, path: Path, kind: ProblemKind) {
        if !written.is_empty() && !has_tag(written) && parse_duration(written).is_err() {
            self.report(kind, path, format!("{} is not a duration", Quoted(written)))
                .help("write a form such as 90s or 1h30m");
        }
    }

    pub(super) fn count(&mut self, written: &str, path: Path, kind: ProblemKind) {
        if !has_tag(written) && written.parse::<u64>().is_err() {
            self.report(
                kind,
                path,
                format!("expected a whole number of 0 or more, found {}", Quoted(written)),
            );
        }
    }
}
