//! A timeline as `timeline -o json` prints it. Scripts rely on these fields, so they may only be added to.

use podreeve_engine::timeline::{Attempt, Span, Stage, Timeline};
use serde_json::{Map, Value, json};

pub fn timeline(timeline: &Timeline) -> Value {
    let shares = timeline.critical_shares().into_iter();
    let shares =
        shares.map(|(stage, time)| (stage.map_or("between", Stage::label).into(), time.as_secs_f64().into()));
    json!({
        "name": timeline.name,
        "phase": timeline.phase,
        "start": timeline.start,
        "end": timeline.end,
        "seconds": timeline.duration().as_secs_f64(),
        "criticalPathSeconds": shares.collect::<Map<_, _>>(),
        "attempts": timeline.attempts.iter().map(attempt).collect::<Vec<_>>(),
    })
}

fn attempt(attempt: &Attempt) -> Value {
    let stage = |span: &Span| json!({"stage": span.stage.label(), "start": span.from, "end": span.to, "seconds": span.duration().as_secs_f64()});
    json!({
        "name": attempt.label,
        "phase": attempt.phase,
        "cause": attempt.cause,
        "message": attempt.message,
        "critical": attempt.critical,
        "stages": attempt.spans.iter().map(stage).collect::<Vec<_>>(),
        "peakMemoryBytes": attempt.usage.map(|usage| usage.peak_memory_bytes),
        "cpuSeconds": attempt.usage.map(|usage| usage.cpu.as_secs_f64()),
        "warm": attempt.pod.label(),
        "fallback": attempt.pod.fallback(),
    })
}
