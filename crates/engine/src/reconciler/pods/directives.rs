//! What to tell a pod's executors: that their record is stored, to terminate, or to hold and release.

use jiff::Timestamp;
use podreeve_protocol::{Directive, Report};

use super::TrackedPod;
use crate::pod::{HELPER, Role};
use crate::reconciler::Executor;
use crate::reconciler::context::{Context, Poll};

impl TrackedPod {
    /// Each directive is sent once for each report, since an executor that reconnects reports again.
    pub(super) fn send_directives(&mut self, context: &Context, is_obsolete: bool, poll: &mut Poll) {
        let mut directives = Vec::new();
        for report in self.reports.values() {
            let directive = self.next_directive(context, report, is_obsolete, poll.now);
            directives.extend(directive.map(|directive| (&report.container, directive)));
        }
        for report in self.reports.values().filter(|report| report.record.is_none() && !report.stopping) {
            directives.extend(
                self.hold_directives(context, report).map(|directive| (&report.container, directive)),
            );
        }
        for (container, directive) in directives {
            let told = self.told.entry(container.clone()).or_default();
            if !told.contains(&directive) {
                told.push(directive.clone());
                let executor =
                    Executor { pod_uid: self.pod.metadata.uid.clone(), container: container.clone() };
                poll.output.directives.push((executor, directive));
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
            let must_stop = is_obsolete || context.stops.contains(&self.attempt) || is_overdue;
            return (must_stop && !report.stopping).then_some(Directive::Terminate);
        };
        let node = context.workflow().and_then(|workflow| workflow.status.nodes.get(&self.attempt.node));
        let outputs = node.and_then(|node| node.outputs.as_deref());
        let is_stored =
            outputs.is_some_and(|outputs| report.container != HELPER || !outputs.artifacts.is_empty());
        let has_nothing_to_store = record.result.is_none() && record.outputs.is_empty();
        (is_obsolete || is_stored || has_nothing_to_store).then_some(Directive::Stored)
    }

    /// A new pod has the workflow's holds in its spec, and its executor reports them, so it is told only of a change.
    fn hold_directives(&self, context: &Context, report: &Report) -> impl Iterator<Item = Directive> + use<> {
        let (mut hold, mut release) = (None, None);
        if let (Some(workflow), Ok(holds)) = (context.workflow(), context.store.holds()) {
            let is_main = self.info.roles.get(&report.container) == Some(&Role::Main);
            hold = Some(holds.on(workflow, &self.attempt)).filter(|wanted| is_main && *wanted != report.hold);
            release =
                report.held.map(|held| held.point()).filter(|point| holds.releases(&self.attempt, *point));
        }
        hold.map(Directive::Hold).into_iter().chain(release.map(|point| Directive::Release { point }))
    }
}
