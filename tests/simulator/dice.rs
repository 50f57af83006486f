//! Seeded choices.

use std::ops::Range;

pub struct Dice(fastrand::Rng);

impl Dice {
    /// Each `stream` of a seed is independent, so that a change in the controller's behaviour
    /// leaves a seed's workflow and weather as they were.
    pub fn new(seed: u64, stream: u64) -> Self {
        Self(fastrand::Rng::with_seed(fastrand::Rng::with_seed(seed << 8 | stream).u64(..)))
    }

    pub fn percent(&mut self, chance: u64) -> bool {
        self.within(0..100) < chance
    }

    pub fn within(&mut self, range: Range<u64>) -> u64 {
        self.0.u64(range)
    }

    pub fn index(&mut self, range: Range<usize>) -> usize {
        self.within(range.start as u64..range.end as u64) as usize
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.index(0..choices.len())].clone()
    }
}
