//! How many of some steps are in each phase.

use std::fmt;

use podreeve_model::status::Phase;

/// In the order in which they are told.
const PHASES: [Phase; 7] = [
    Phase::Failed,
    Phase::Error,
    Phase::Running,
    Phase::Pending,
    Phase::Succeeded,
    Phase::Skipped,
    Phase::Omitted,
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts([u32; PHASES.len()]);

impl Counts {
    pub fn total(&self) -> u32 {
        self.0.iter().sum()
    }

    /// The phases that some step is in, failures first.
    pub fn by_phase(&self) -> impl Iterator<Item = (Phase, u32)> + use<> {
        PHASES.into_iter().zip(self.0).filter(|(_, count)| *count > 0)
    }

    /// The phase of the steps together.
    pub fn phase(&self) -> Phase {
        let phases = || self.by_phase().map(|(phase, _)| phase);
        if phases().all(|phase| phase == Phase::Pending) {
            Phase::Pending
        } else if phases().all(Phase::is_finished) {
            phases().next().unwrap_or_default()
        } else {
            Phase::Running
        }
    }
}

impl FromIterator<Phase> for Counts {
    fn from_iter<I: IntoIterator<Item = Phase>>(phases: I) -> Self {
        let mut counts = Self::default();
        for phase in phases {
            counts.0.iter_mut().zip(PHASES).for_each(|(count, of)| *count += u32::from(of == phase));
        }
        counts
    }
}

/// Such as `2 failed, 98 succeeded`.
impl fmt::Display for Counts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.by_phase().map(|(phase, count)| format!("{count} {phase}")).collect();
        formatter.write_str(&parts.join(", ").to_lowercase())
    }
}
