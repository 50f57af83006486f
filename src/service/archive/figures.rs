//! A step's history as text, for a terminal and for a page.

use jiff::SignedDuration;
use podreeve_engine::history::StepHistory;
use podreeve_engine::timeline::format_duration;
use podreeve_model::text::bytes;

/// Its attempts, success rate, median and 95th percentile times, peak memory and memory request.
pub fn figures(step: &StepHistory) -> [Option<String>; 6] {
    let time = |seconds: Option<f64>| seconds.map(|it| format_duration(SignedDuration::from_secs_f64(it)));
    let memory = |count: Option<u64>| count.map(|it| bytes(it.into()));
    [
        Some(step.attempts.to_string()),
        // Rounded down, so that a step which has failed never shows 100%.
        Some(format!("{}%", (step.success_rate * 100.0).floor())),
        time(step.median_seconds),
        time(step.p95_seconds),
        memory(step.peak_memory_bytes),
        memory(step.memory_request_bytes),
    ]
}

/// The commonest causes of its failures, each with its count.
pub fn failures(step: &StepHistory) -> Option<String> {
    step.causes.iter().map(|it| format!("{} ({})", it.cause, it.count)).reduce(|a, b| a + ", " + &b)
}
