//! Seeded choices, which can be kept and played again.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// What was rolled, in order, for each kind of choice. A new kind of choice does not shift the others.
pub type Rolls = BTreeMap<String, VecDeque<u64>>;

pub struct Dice {
    rng: fastrand::Rng,
    /// These come first.
    pub replayed: Rolls,
    /// `Some` if the rolls are to be kept.
    pub kept: Option<Rolls>,
}

impl Dice {
    /// Each `stream` of a seed is independent, so that a change in the controller's behaviour
    /// leaves a seed's workflow and weather as they were.
    pub fn new(seed: u64, stream: u64) -> Self {
        let rng = fastrand::Rng::with_seed(fastrand::Rng::with_seed(seed << 8 | stream).u64(..));
        Self { rng, replayed: Rolls::new(), kept: None }
    }

    pub fn percent(&mut self, chance: u64) -> bool {
        self.within(0..100) < chance
    }

    pub fn within(&mut self, range: Range<u64>) -> u64 {
        self.roll(&(), range)
    }

    /// A choice that is told from others in the same range by what it is `about`.
    pub fn roll(&mut self, about: &dyn std::fmt::Debug, range: Range<u64>) -> u64 {
        if self.replayed.is_empty() && self.kept.is_none() {
            return self.rng.u64(range);
        }
        let kind = format!("{about:?} {range:?}");
        let replayed = self.replayed.get_mut(&kind).and_then(VecDeque::pop_front);
        let rolled = replayed.unwrap_or_else(|| self.rng.u64(range));
        if let Some(kept) = &mut self.kept {
            kept.entry(kind).or_default().push_back(rolled);
        }
        rolled
    }

    pub fn index(&mut self, range: Range<usize>) -> usize {
        self.within(range.start as u64..range.end as u64) as usize
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.index(0..choices.len())].clone()
    }
}
