//! The bounds on parsing and evaluation, and the meter that counts against them.

use super::error::Evaluated;

const MIB: usize = 1 << 20;

/// Bytes in one expression or condition. A `when` may hold whole outputs.
pub(super) const MAX_SOURCE: usize = MIB;
/// Levels of syntax, and of a value. Recursion this deep fits a 2 MB stack in a debug build.
pub(super) const MAX_DEPTH: usize = 100;
/// Steps in one call of this module, however many tags it replaces.
pub(super) const MAX_STEPS: usize = 5_000_000;
/// Bytes that one expression allocates in all, whether or not it frees them.
pub(super) const MAX_MEMORY: usize = 64 * MIB;
/// Bytes in one value, with shared parts counted each time, and bytes that one rendering inserts.
pub(super) const MAX_VALUE: usize = 16 * MIB;
/// Bytes in one compiled regular expression.
pub(super) const MAX_REGEX: usize = 2 * MIB;
/// Reading this much data counts as one step.
const BYTES_PER_STEP: usize = 32;

/// A bound that an input went past.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvaluationLimit {
    #[error("it is longer than {} MiB", MAX_SOURCE / MIB)]
    Source,
    #[error("it nests more than {MAX_DEPTH} levels deep")]
    Depth,
    #[error("it takes more than {MAX_STEPS} steps")]
    Steps,
    #[error("it allocates more than {} MiB", MAX_MEMORY / MIB)]
    Memory,
    #[error("it makes a value of more than {} MiB", MAX_VALUE / MIB)]
    Value,
    #[error("its regular expression is too large")]
    Regex,
    /// The caller's own bound on all of its evaluations.
    #[error("the workflow has gone past one of its limits")]
    Workflow,
}

impl EvaluationLimit {
    /// Fails with this limit unless the input is `within` it.
    pub(super) fn unless(self, within: bool) -> Evaluated<()> {
        if within { Ok(()) } else { Err(self.into()) }
    }
}

/// Counts work and memory.
#[derive(Default)]
pub(super) struct Meter {
    steps: usize,
    memory: usize,
}

impl Meter {
    /// The steps taken so far. Work that was refused for passing the limit is not counted.
    pub fn spent(&self) -> usize {
        self.steps.min(MAX_STEPS)
    }

    pub fn step(&mut self, steps: usize) -> Evaluated<()> {
        self.steps = self.steps.saturating_add(steps);
        EvaluationLimit::Steps.unless(self.steps <= MAX_STEPS)
    }

    /// Pays for one pass over `bytes` of data.
    pub fn scan(&mut self, bytes: usize) -> Evaluated<()> {
        self.step(1 + bytes / BYTES_PER_STEP)
    }

    pub fn allocate(&mut self, bytes: usize) -> Evaluated<()> {
        self.memory = self.memory.saturating_add(bytes);
        EvaluationLimit::Memory.unless(self.memory <= MAX_MEMORY)?;
        self.scan(bytes)
    }

    /// Starts another expression: the memory of the last one is free again, but its steps stay spent.
    pub fn release(&mut self) {
        self.memory = 0;
    }
}
