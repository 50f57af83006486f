//! Brings running executors into line with the workflow's holds. A new pod has them in its spec.

use podreeve_protocol::Directive;

use super::pods::TrackedPod;
use super::{Poll, Reconciler};
use crate::pod::Role;

impl Reconciler {
    /// An executor reports the hold that it has, so it is told only of a difference.
    pub(super) fn direct_holds(&self, tracked: &mut TrackedPod, round: &mut Poll) {
        let (Some(workflow), Ok(holds)) = (self.workflow(), &self.holds) else { return };
        let wanted = holds.on(workflow, &tracked.attempt);
        let mut directives = Vec::new();
        for report in tracked.reports.values().filter(|report| report.record.is_none() && !report.stopping) {
            let mut tell = |directive| directives.push((report.container.clone(), directive));
            if report.hold != wanted && tracked.stamp.roles.get(&report.container) == Some(&Role::Main) {
                tell(Directive::Hold(wanted));
            }
            let point = report.held.map(|held| held.point());
            if let Some(point) = point.filter(|point| holds.releases(&tracked.attempt, *point)) {
                tell(Directive::Release { point });
            }
        }
        for (container, directive) in directives {
            tracked.tell(&container, directive, round);
        }
    }
}
