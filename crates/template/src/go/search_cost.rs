//! What one search for a regular expression costs, which the `regex` crate does not tell.
//!
//! A search may read to the end of the text and then settle for a short match, as `.*z|a` does, so finding all
//! matches can be quadratic. It may also need a new state for each byte, as `[ab]*a[ab]{20}z` does, which is a
//! hundred times slower. So the crate's own lazy DFA is first run by hand, and both are counted.

use std::cell::RefCell;

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};

use crate::error::Evaluated;
use crate::limits::{EvaluationLimit, Meter};

const BYTES_PER_STEP: usize = 8;
/// The bytes of new states that count as one step.
const STATE_BYTES_PER_STEP: usize = 2;
/// How many bytes are read between two charges to the meter.
const CHUNK: usize = 256;

pub struct SearchCost {
    dfa: DFA,
    cache: RefCell<Cache>,
}

impl SearchCost {
    /// `pattern` has been compiled by the crate, and so is valid and within its bounds.
    pub fn new(pattern: &str) -> Evaluated<Self> {
        let config = DFA::config().skip_cache_capacity_check(true).unicode_word_boundary(true);
        let dfa = DFA::builder().configure(config).build(pattern).map_err(|_| EvaluationLimit::Regex)?;
        Ok(Self { cache: RefCell::new(dfa.create_cache()), dfa })
    }

    /// Pays for the search that begins at `from`.
    pub fn pay(&self, text: &str, from: usize, meter: &mut Meter) -> Evaluated<()> {
        let cache = &mut *self.cache.borrow_mut();
        let mut state = self.dfa.start_state_forward(cache, &Input::new(text).range(from..)).ok();
        for chunk in text.as_bytes()[from..].chunks(CHUNK) {
            let (before, mut read) = (cache.memory_usage(), 0);
            while let (Some(current), Some(&byte)) = (state.filter(|it| !it.is_dead()), chunk.get(read)) {
                state = self.dfa.next_state(cache, current, byte).ok().filter(|it| !it.is_quit());
                read += 1;
            }
            // The cache is emptied when it is full.
            let after = cache.memory_usage();
            let made = after.saturating_sub(before);
            meter.step(read / BYTES_PER_STEP + made / STATE_BYTES_PER_STEP)?;
            match state {
                Some(state) if state.is_dead() => break,
                Some(_) => {}
                // The DFA cannot go on, so the slowest engine may read all the rest.
                None => return meter.step(text.len() - from),
            }
        }
        Ok(())
    }
}
