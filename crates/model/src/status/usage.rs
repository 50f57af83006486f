//! What each template's attempts have used of the memory and CPU that they asked for.
//!
//! It is stored with the workflow, so that it outlasts the pods, and by template, so that a wide loop adds nothing.

use super::StateAnnotation;
use crate::argo_types;

/// Templates beyond this many are not measured, which bounds the state annotation.
const MAX_TEMPLATES: usize = 500;
const MEBIBYTE: u64 = 1 << 20;

argo_types! {
    /// Of the main containers, for one attempt or the most demanding of several.
    #[derive(Copy)]
    pub struct Usage {
        pub attempts: u32,
        pub out_of_memory: u32,
        pub peak_memory_bytes: u64,
        /// The average over an attempt.
        pub cpu_millicores: u64,
        pub memory_request_bytes: Option<u64>,
        pub memory_limit_bytes: Option<u64>,
        pub cpu_request_millicores: Option<u64>,
    }
}

impl Usage {
    /// A quarter above the peak. If the peak was cut off by a kill for memory, the real need is unknown.
    pub fn suggested_memory_bytes(&self) -> u64 {
        let was_cut_off = self.out_of_memory > 0 && self.out_of_memory == self.attempts;
        let margin = self.peak_memory_bytes / if was_cut_off { 1 } else { 4 };
        let step = if self.peak_memory_bytes < 1024 * MEBIBYTE { 16 * MEBIBYTE } else { 128 * MEBIBYTE };
        self.peak_memory_bytes.saturating_add(margin).div_ceil(step).max(1).saturating_mul(step)
    }

    /// CPU needs no margin, since a container may use more than it requests.
    pub fn suggested_cpu_millicores(&self) -> u64 {
        self.cpu_millicores.div_ceil(10).max(1).saturating_mul(10)
    }

    /// The requests stay the first attempt's, which `memory-ceiling` has not raised.
    fn add(&mut self, other: Self) {
        self.attempts = self.attempts.saturating_add(other.attempts);
        self.out_of_memory = self.out_of_memory.saturating_add(other.out_of_memory);
        self.peak_memory_bytes = self.peak_memory_bytes.max(other.peak_memory_bytes);
        self.cpu_millicores = self.cpu_millicores.max(other.cpu_millicores);
    }
}

impl StateAnnotation {
    pub fn add_usage(&mut self, template: &str, usage: Usage) {
        if let Some(known) = self.usage.get_mut(template) {
            known.add(usage);
        } else if self.usage.len() < MAX_TEMPLATES {
            self.usage.insert(template.into(), usage);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_suggestion_has_a_margin_and_is_a_round_number() {
        let suggested = |mebibytes: u64, out_of_memory| {
            let usage =
                Usage { attempts: 2, out_of_memory, peak_memory_bytes: mebibytes << 20, ..Usage::default() };
            usage.suggested_memory_bytes() >> 20
        };
        assert_eq!(
            [suggested(0, 0), suggested(100, 1), suggested(100, 2), suggested(3000, 0)],
            [16, 128, 208, 3840]
        );
    }
}
