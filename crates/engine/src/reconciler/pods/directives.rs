//! What to tell a pod's executors: that their record is stored, to terminate, or to hold and release.

use jiff::Timestamp;
use podreeve_model::status::AttemptId;
use podreeve_protocol::{Directive, Report};

use super::TrackedPod;
use crate::pod::{HELPER, Role};
use crate::reconciler::context::{Context, Poll};

impl TrackedPod {
    /// Each directive is sent once for each report, since an executor that reconnects reports again.
    pub(super) fn send_directives(&mut self, context: &Context, is_obsolete: bool, poll: &mut Poll) {
        let mut directives = Vec::new();
        for report in self.reports.values() {
            let directive = self.next_directive(context, report, is_obsolete, poll.now);
            directives.extend(directive.map(|directive| (&report.container, directive)));
        }
        let is_running =
            |report: &&Report| self.unbound.is_none() && report.record.is_none() && !report.stopping;
        for report in self.reports.values().filter(is_running) {
            let is_main = self.info.roles.get(&report.container) == Some(&Role::Main);
            let holds = hold_directives(context, &self.attempt, is_main, report);
            directives.extend(holds.map(|directive| (&report.container, directive)));
        }
        for (container, directive) in directives {
            let told = self.told.entry(container.clone()).or_default();
            if !told.contains(&directive) {
                told.push(directive.clone());
                poll.tell(&self.pod.metadata.uid, container, directive);
            }
        }
    }

    fn next_directive(
        &self,
        context: &Context,
        report: &Report,
        is_obsolete: bool,
        now: Timestamp,
    ) -> Option<Directive> {
        let Some(record) = &report.record else {
            // A working kubelet has killed a deleted pod by its `deletionTimestamp`. This one's has not.
            let is_overdue = self.pod.metadata.deletion_timestamp.is_some_and(|due| due <= now);
            // A pod that was made ahead is bound with an executor still waiting only if that will get no start.
            let is_left_out = report.waiting && self.unbound.is_none();
            let must_stop = is_obsolete || self.must_stop(context) || is_overdue || is_left_out;
            return (must_stop && !report.stopping).then_some(Directive::Terminate);
        };
        let node = context.workflow().and_then(|workflow| workflow.status.nodes.get(&self.attempt.node));
        let outputs = node.and_then(|node| node.outputs.as_deref());
        let is_stored =
            outputs.is_some_and(|outputs| report.container != HELPER || !outputs.artifacts.is_empty());
        let has_nothing_to_store = record.result.is_none() && record.outputs.is_empty();
        (is_obsolete || is_stored || has_nothing_to_store).then_some(Directive::Stored)
    }
}

/// A command starts with the workflow's holds in its spec, and its executor reports them, so it is told only of a change.
pub(in crate::reconciler) fn hold_directives(
    context: &Context,
    attempt: &AttemptId,
    is_main: bool,
    report: &Report,
) -> impl Iterator<Item = Directive> + use<> {
    let (mut hold, mut release) = (None, None);
    if let (Some(workflow), Ok(holds)) = (context.workflow(), context.store.holds()) {
        hold = Some(holds.on(workflow, attempt)).filter(|wanted| is_main && *wanted != report.hold);
        release = report.held.map(|held| held.point()).filter(|point| holds.releases(attempt, *point));
    }
    hold.map(Directive::Hold).into_iter().chain(release.map(|point| Directive::Release { point }))
}
